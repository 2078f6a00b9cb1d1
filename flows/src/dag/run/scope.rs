//! All that one try of a task knows, and the values that it is launched with.

use std::collections::BTreeMap;
use std::sync::Arc;

use musher::schedule::ScheduledRun;
use musher::{Attempt, Failure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::xcom;
use crate::dag::data::Data;
use crate::dag::model::{About, Bash, Task};
use crate::dag::template::Renderer;
use crate::dag::variables::Variables;

/// It is recorded, so it holds neither secrets nor other tasks' values.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::dag) struct Scope {
    pub(super) run: ScheduledRun,
    pub(super) dag: About,
    pub(super) task: Task,
    pub(super) try_number: u32,
}

impl Scope {
    /// The task's settings as its file has them, to tell which secrets it names.
    pub(super) fn source(&self) -> String {
        serde_json::json!([self.task.operator, self.dag.params, self.task.params]).to_string()
    }
}

/// Puts the environment's variables into a task's settings, and then renders them.
pub(super) struct Settings<'a> {
    attempt: &'a Attempt,
    variables: Variables,
    renderer: Renderer,
}

impl<'a> Settings<'a> {
    pub(super) fn new(attempt: &'a Attempt, scope: &Scope) -> Self {
        let (Scope { run, dag, task, try_number }, asker) = (scope, attempt.clone());
        let pull = move |task: Option<&str>, key: Option<&str>| {
            Ok(xcom::pull(&asker, task, key)?.as_ref().map(Data::decode))
        };
        let renderer = Renderer::new(run, dag, task, *try_number, Arc::new(pull));
        Self { attempt, variables: Variables::of(dag), renderer }
    }

    pub(super) fn command(&self, bash: &Bash) -> Result<String, Failure> {
        self.unless_stopped(self.renderer.command(&self.variables.command(bash)))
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
