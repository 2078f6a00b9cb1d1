//! The settings of the Python operators, and of decorated functions.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use super::keys::{Keys, Setting};
use super::signature::{Signature, module_file, signatures};
use super::task::{TaskReader, is_common_key};
use crate::Source;
use crate::dag::data::{Data, encode_map};
use crate::dag::model::{Python, Steering, Task};

/// dag-factory's own keys, which are no function's arguments.
const RESERVED: [&str; 8] = [
    "decorator",
    "operator",
    "task_id",
    "dependencies",
    "task_group_name",
    "python_callable",
    "python_callable_file",
    "python_callable_name",
];

/// The keys of a task with a `decorator`, told apart by its function's parameters.
pub(super) struct Call<'a> {
    pub(super) settings: Keys<'a>,
    arguments: Vec<Setting<'a>>,
    /// The `default_args` that the function names.
    defaults: Vec<Setting<'a>>,
}

pub(super) fn short_circuit(keys: &Keys<'_>) -> Steering {
    match keys.flag("ignore_downstream_trigger_rules") {
        Some(false) => Steering::StopNext,
        _ => Steering::StopAll,
    }
}

impl<'a> TaskReader<'a> {
    pub(super) fn python(
        &self,
        task: &Task,
        keys: &Keys<'_>,
        steering: Steering,
    ) -> Option<Python> {
        let named = self.named_arguments(task, keys)?;
        self.with_arguments(task, keys, keys, &named).map(|python| Python { steering, ..python })
    }

    /// A key is an argument if the function names it, or if no task has such a setting.
    pub(super) fn call(&self, id: &str, own: &Keys<'a>, args: &Keys<'a>) -> Option<Call<'a>> {
        let signature = self.signature(id, &own.clone().over(args))?;
        let names = signature.as_ref().map_or(&[][..], |it| &it.names);
        let is_named = |key: &str| names.iter().any(|name| name == key) && !RESERVED.contains(&key);
        let is_setting = |key: &str| {
            is_common_key(key)
                || RESERVED.contains(&key)
                || ["op_args", "op_kwargs", "templates_dict"].contains(&key)
        };
        let is_argument = |key: &str| is_named(key) || !is_setting(key);
        let arguments: Vec<_> =
            own.names().filter(|key| is_argument(key)).filter_map(|key| own.find(key)).collect();
        if signature.as_ref().is_some_and(|it| !it.takes_any) {
            for stray in arguments.iter().filter(|it| !is_named(it.name())) {
                let message = format!("the function has no parameter `{}`", stray.name());
                let remedy = crate::offer(stray.name(), names.iter().map(String::as_str));
                stray.warn("unknown-argument", message, remedy);
            }
        }
        // Airflow has moved `params` out of the defaults by then.
        let is_left =
            |name: &&String| is_named(name) && *name != "params" && own.find(name).is_none();
        let defaults = names.iter().filter(is_left).filter_map(|name| args.find(name)).collect();
        Some(Call { settings: own.without(is_argument), arguments, defaults })
    }

    pub(super) fn decorated(
        &self,
        task: &Task,
        call: Call<'_>,
        keys: &Keys<'_>,
        is_task: &dyn Fn(&str) -> bool,
    ) -> Option<Python> {
        let mut named = self.named_arguments(task, &call.settings)?;
        let (mut results, mut result_keys) = (BTreeMap::new(), BTreeMap::new());
        for argument in call.arguments {
            let name = argument.name().to_owned();
            let mut value = Data::Null;
            match result_of(&argument, is_task) {
                Some((source, key)) => {
                    results.insert(name.clone(), source);
                    result_keys.extend(key.map(|key| (name.clone(), key)));
                }
                None => value = self.templated(task, argument)?.data()?,
            }
            named.push((Data::Text(name), value));
        }
        for default in call.defaults {
            let name = Data::from(default.name());
            if named.iter().all(|(given, _)| *given != name) {
                named.push((name, self.templated(task, default)?.data()?));
            }
        }
        let python = self.with_arguments(task, keys, &call.settings, &named)?;
        Some(Python { results, result_keys, is_decorated: true, ..python })
    }

    fn named_arguments(&self, task: &Task, keys: &Keys<'_>) -> Option<Vec<(Data, Data)>> {
        let Some(given) = keys.get("op_kwargs") else { return Some(Vec::new()) };
        let named = self.templated(task, given.clone())?.map()?;
        match named.iter().position(|(name, _)| !matches!(name, Data::Text(_) | Data::Plain(_))) {
            Some(odd) => {
                given.members().get(odd)?.of_key().expected("an argument's name in quotes")
            }
            None => Some(named),
        }
    }

    /// `positional` are the keys that `op_args` may be among.
    fn with_arguments(
        &self,
        task: &Task,
        keys: &Keys<'_>,
        positional: &Keys<'_>,
        named: &[(Data, Data)],
    ) -> Option<Python> {
        let (file, function) = self.function(&task.id, keys)?;
        let args = positional.get("op_args").and_then(|it| self.templated(task, it)?.list());
        let templates = keys.get("templates_dict").and_then(|it| self.templated(task, it)?.map());
        let arguments = json!({
            "op_args": Data::List(args.unwrap_or_default()).encode(),
            "op_kwargs": encode_map(named),
            "templates_dict": templates.map(|members| encode_map(&members)),
        });
        Some(Python {
            file,
            function,
            arguments,
            results: BTreeMap::new(),
            result_keys: BTreeMap::new(),
            steering: Steering::None,
            is_decorated: false,
        })
    }

    /// Its file and name, or else `module.name`.
    fn function(&self, id: &str, keys: &Keys<'_>) -> Option<(Option<PathBuf>, String)> {
        let require = |name| keys.require(name, &format!("task `{id}`"));
        match keys.any(&["python_callable", "python_callable_name"]) {
            Some(dotted) if dotted.name() == "python_callable" => {
                let path = dotted.text().filter(|path| path.contains('.'));
                let path = path.or_else(|| dotted.expected("`module.function`"))?;
                // Looking for it tells a folder that the module is not a DAG file.
                module_file(keys.reader, path.rsplit_once('.')?.0, self.folders);
                Some((None, path))
            }
            _ => {
                let file = self.path(&require("python_callable_file")?)?;
                Some((Some(file), require("python_callable_name")?.text()?))
            }
        }
    }

    /// It is unknown if the function's `def` is not in a file of the DAG's.
    fn signature(&self, id: &str, keys: &Keys<'_>) -> Option<Option<Signature>> {
        let (file, function) = self.function(id, keys)?;
        let (module, name) = function.rsplit_once('.').unwrap_or(("", &function));
        let Some(file) = file.or_else(|| module_file(keys.reader, module, self.folders)) else {
            return Some(None);
        };
        let mut known = self.signatures.borrow_mut();
        let of_file = known.entry(file).or_insert_with_key(|file| {
            Source::read(file, self.limits).map(|it| signatures(it.text())).unwrap_or_default()
        });
        Some(of_file.get(name).cloned())
    }
}

/// The task and the key that `+task` or `+task['key']` names.
fn result_of(
    argument: &Setting<'_>,
    is_task: &dyn Fn(&str) -> bool,
) -> Option<(String, Option<String>)> {
    static RESULT: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"^\+([\w.-]+)(?:\[['"](.*)['"]\])?$"#).ok());
    argument.node.scalar().filter(|text| text.starts_with('+'))?;
    let text = argument.text()?;
    let is_number = argument.node.bare().is_some() && argument.numeral()? != text;
    let found = RESULT.as_ref()?.captures(&text).filter(|_| !is_number)?;
    if found[1].contains(['.', '-']) {
        is_task(&found[1]).then_some(())?;
        let message = "this is that task's result, but dag-factory would pass it as text";
        argument.differs(message, "name the task with letters, digits and `_` alone");
    }
    let key = found.get(2).map(|key| key.as_str().to_owned()).filter(|key| !key.is_empty());
    Some((found[1].into(), key))
}
