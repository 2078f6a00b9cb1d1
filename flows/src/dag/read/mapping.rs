//! `expand` and `partial`.

use std::rc::Rc;

use super::keys::{Keys, Setting};
use super::standard::Shape;
use super::task::TaskReader;
use super::tree::{Entry, Node, Style};
use crate::dag::model::{Expansion, Items, Length, Task};
use crate::offer;

/// A task's own keys, with those of its `partial`.
pub(super) fn with_partial<'a>(own: &Keys<'a>) -> Keys<'a> {
    let keys = own.clone().over(&own.nested("partial"));
    // Each instance has its own command, so the task needs none.
    let Some(command) =
        own.get("expand").and_then(|it| it.node.entries()?.get("bash_command").cloned())
    else {
        return keys;
    };
    let none = Entry::new(command.key.clone(), Node::of_text(command.key.place, "", Style::Other));
    keys.over(&Keys::of(own.reader, own.place, Rc::new([("bash_command".into(), none)].into())))
}

impl TaskReader<'_> {
    /// The results that it names are yet to be looked up.
    pub(super) fn mapped(
        &self,
        task: &Task,
        class: &str,
        own: &Keys<'_>,
    ) -> Option<Vec<(String, Items)>> {
        let read = |setting: Setting<'_>| {
            let name = setting.name().to_owned();
            if let Some(keys) = mappable(class).filter(|keys| !keys.contains(&&*name)) {
                let message = format!("Musher cannot map a `{class}` over `{name}`");
                return setting.refuse("bad-value", message, offer(&name, keys));
            }
            Some((name, self.items(task, setting)?))
        };
        own.get("expand").iter().flat_map(Setting::members).map(read).collect()
    }

    fn items(&self, task: &Task, setting: Setting<'_>) -> Option<Items> {
        if setting.node.items().is_none() && setting.value_as_yaml().is_none() {
            let source =
                setting.node.scalar().and_then(source_in).map(|it| Items::ResultOf(it.into()));
            return source
                .or_else(|| setting.expected("a list, or a task's result as `NAME.output`"));
        }
        let item = |item: Setting<'_>| {
            match item.name() {
                "env" | "op_kwargs" | "templates_dict" | "properties" => _ = item.map()?,
                "op_args" => _ = item.list()?,
                "bash_command" | "cwd" => {
                    return Some(self.templated(task, item)?.verbatim()?.into());
                }
                _ => {}
            }
            Some(self.templated(task, item)?.data()?.encode())
        };
        setting.items().into_iter().map(item).collect::<Option<_>>().map(Items::Written)
    }
}

/// A decorated function can be mapped over any of its parameters.
fn mappable(class: &str) -> Option<Vec<&'static str>> {
    Some(match class {
        "task" => return None,
        "BashOperator" | "BashSensor" => vec!["bash_command", "env", "cwd"],
        "PythonOperator" | "PythonSensor" | "BranchPythonOperator" | "ShortCircuitOperator" => {
            vec!["op_args", "op_kwargs", "templates_dict"]
        }
        "Activity" | "Workflow" => vec!["input"],
        "Oozie" => vec!["properties"],
        _ => Shape::of(class)?.keys().collect(),
    })
}

/// The task in dag-factory's `task.output`, `XcomArg(task)` or `+task`.
fn source_in(text: &str) -> Option<&str> {
    let in_call =
        || ["XcomArg(", "XComArg("].iter().find_map(|it| text.strip_prefix(it))?.strip_suffix(')');
    text.strip_suffix(".output").or(text.strip_prefix('+')).or_else(in_call)
}

pub(super) fn expansion(mapped: &[(String, Items)]) -> Option<Expansion> {
    let mut sources = Vec::new();
    let length = |(_, items): &(String, Items)| match items {
        Items::Written(all) => Length::Fixed(all.len() as u32),
        Items::ResultOf(task) => {
            sources.push(task.clone());
            Length::Of(task.clone())
        }
    };
    let length = Length::Product(mapped.iter().map(length).collect());
    (!mapped.is_empty()).then_some(Expansion { group: None, length, sources })
}
