//! All that one try of a task knows, and the values that it is launched with.

use std::collections::BTreeMap;
use std::sync::Arc;

use musher::schedule::ScheduledRun;
use musher::{Attempt, Failure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::mapping::Item;
use super::xcom;
use crate::dag::data::Data;
use crate::dag::model::{About, Bash, Task, is_default};
use crate::dag::template::Renderer;
use crate::dag::variables::Variables;
use crate::secrets::{Vault, reveal_in};

/// It is recorded, so it holds no secrets, and of other tasks' values only what it is mapped over.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::dag) struct Scope {
    pub(in crate::dag) run: ScheduledRun,
    pub(in crate::dag) dag: About,
    pub(in crate::dag) task: Task,
    pub(in crate::dag) try_number: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::dag) map_index: Option<u32>,
    /// What this instance has for each key of `expand`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::dag) items: BTreeMap<String, Item>,
    /// For a callback, the failure or the end that it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::dag) reason: Option<String>,
}

impl Scope {
    /// Its instance's name, such as `load` or `load[3]`.
    pub(super) fn name(&self) -> String {
        let index = self.map_index.map(|index| format!("[{index}]"));
        self.task.id.clone() + &index.unwrap_or_default()
    }

    /// The secrets that its settings may hold.
    pub(super) fn vault(&self) -> Vault {
        Vault::of_environment().without_coincidences(&self.source())
    }

    /// The task's settings as its file has them, to tell which secrets it names.
    pub(super) fn source(&self) -> String {
        let written = self.items.values().filter(|it| matches!(it, Item::Written(_)));
        let Self { dag, task, .. } = self;
        serde_json::json!([task.operator, dag.params, task.params, Vec::from_iter(written)])
            .to_string()
    }
}

/// Puts the environment's variables into a task's settings, and then renders them.
pub(super) struct Settings<'a> {
    attempt: &'a Attempt,
    variables: Variables,
    renderer: Renderer,
    items: BTreeMap<String, Item>,
}

impl<'a> Settings<'a> {
    pub(super) fn new(attempt: &'a Attempt, scope: &Scope) -> Self {
        let (Scope { run, dag, task, try_number, .. }, asker) = (scope, attempt.clone());
        let pull = move |task: Option<&str>, key: Option<&str>| {
            Ok(xcom::pull(&asker, task, key)?.as_ref().map(Data::decode))
        };
        let renderer =
            Renderer::new(run, dag, task, (*try_number, scope.map_index), Arc::new(pull));
        Self { attempt, variables: Variables::of(dag), renderer, items: scope.items.clone() }
    }

    pub(super) fn command(&self, bash: &Bash) -> Result<String, Failure> {
        let render =
            |bash| self.unless_stopped(self.renderer.command(&self.variables.command(bash)));
        match self.items.get("bash_command") {
            Some(Item::Written(command)) => {
                render(&Bash { command: Data::decode(command).to_name(), ..bash.clone() })
            }
            Some(passed) => Ok(self.item(passed)?.to_name()),
            None => render(bash),
        }
    }

    /// What this instance has for a key, if the task is mapped over it.
    pub(super) fn mapped(&self, key: &str) -> Result<Option<Data>, Failure> {
        self.items.get(key).map(|item| self.item(item)).transpose()
    }

    /// Like [`mapped`](Self::mapped), for a map of texts.
    pub(super) fn mapped_texts(
        &self,
        key: &str,
    ) -> Result<Option<BTreeMap<String, String>>, Failure> {
        match self.mapped(key)? {
            None => Ok(None),
            Some(Data::Map(all)) => {
                Ok(Some(all.iter().map(|(a, b)| (a.to_name(), b.to_name())).collect()))
            }
            Some(_) => {
                Err(Failure::permanent(format!("`{key}` is mapped over items that are no maps")))
            }
        }
    }

    /// A map of arguments, with this instance's items in it.
    pub(super) fn with_items(&self, arguments: Data) -> Result<Data, Failure> {
        let Data::Map(mut members) = arguments else { return Ok(arguments) };
        for (key, item) in &self.items {
            members.retain(|(name, _)| name.to_name() != *key);
            members.push((key.as_str().into(), self.item(item)?));
        }
        Ok(Data::Map(members))
    }

    /// As in Airflow, another task's value is no template.
    fn item(&self, item: &Item) -> Result<Data, Failure> {
        match item {
            Item::Written(value) => self.data(value),
            Item::Passed { value, is_concealed: true } => {
                Ok(Data::decode(&reveal_in(value.clone())?))
            }
            Item::Passed { value, .. } => Ok(Data::decode(value)),
        }
    }

    pub(super) fn text(&self, text: &str) -> Result<String, Failure> {
        self.render(&self.variables.text(text))
    }

    pub(super) fn texts(
        &self,
        texts: &BTreeMap<String, String>,
    ) -> Result<BTreeMap<String, String>, Failure> {
        texts.iter().map(|(name, it)| Ok((self.variables.text(name), self.text(it)?))).collect()
    }

    pub(super) fn data(&self, stored: &Value) -> Result<Data, Failure> {
        let mut data = self.variables.data(stored);
        data.change_texts(&mut |text| self.render(text)).map(|()| data)
    }

    fn render(&self, template: &str) -> Result<String, Failure> {
        self.unless_stopped(self.renderer.text(template))
    }

    /// A shutdown can cut a pull short, which is no fault of the template's.
    fn unless_stopped(&self, rendered: Result<String, Failure>) -> Result<String, Failure> {
        rendered.or_else(|failure| self.attempt.heartbeat().and(Err(failure)))
    }
}
