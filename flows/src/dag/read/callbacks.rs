//! Callbacks, and mail for a task that fails.

use serde_json::json;

use super::keys::{Keys, Setting};
use super::signature::module_file;
use super::task::TaskReader;
use super::unsupported::{THROUGH_AIRFLOW, in_effect};
use crate::dag::data::encode_map;
use crate::dag::model::{Callbacks, Python, Reactions, Steering};
use crate::mail::addresses;

pub(super) const KEYS: &str = "on_success_callback on_success_callback_name on_success_callback_file \
    on_failure_callback on_failure_callback_name on_failure_callback_file \
    on_retry_callback on_retry_callback_name on_retry_callback_file";

impl TaskReader<'_> {
    pub(super) fn reactions(&self, keys: &Keys<'_>) -> Option<Box<Reactions>> {
        let to = in_effect(keys.get("email")).map(|it| recipients(&it)).unwrap_or_default();
        let told_of = |name| if keys.flag(name).unwrap_or(true) { to.clone() } else { Vec::new() };
        let reactions = Reactions {
            on_success: self.callback(keys, "on_success_callback"),
            on_failure: self.callback(keys, "on_failure_callback"),
            on_retry: self.callback(keys, "on_retry_callback"),
            told_of_failure: told_of("email_on_failure"),
            told_of_retry: told_of("email_on_retry"),
        };
        (reactions != Reactions::default()).then(|| reactions.into())
    }

    pub(super) fn callbacks_of_dag(&self, keys: &Keys<'_>) -> Callbacks {
        let [on_success, on_failure] =
            ["on_success_callback", "on_failure_callback"].map(|it| self.callback(keys, it));
        let (has_success, has_failure) = (on_success.is_some(), on_failure.is_some());
        let functions = Reactions { on_success, on_failure, ..Reactions::default() };
        let functions = (has_success || has_failure).then(|| functions.into());
        Callbacks { on_success: has_success, on_failure: has_failure, functions }
    }

    /// It is `module.function`, a map with that under `callback`, or `NAME_name` and `NAME_file`.
    fn callback(&self, keys: &Keys<'_>, name: &'static str) -> Option<Python> {
        let (file, function, named) = match in_effect(keys.get(name)) {
            Some(given) if given.node.entries().is_some() => {
                let function = given.keys()?.require("callback", &format!("`{name}`"))?;
                let mut named = given.map()?;
                named.retain(|(key, _)| *key != "callback".into());
                (None, self.dotted(&function)?, named)
            }
            Some(given) => (None, self.dotted(&given)?, Vec::new()),
            None => {
                let function = in_effect(keys.find(&format!("{name}_name")))?;
                let file = keys.find(&format!("{name}_file")).or_else(|| {
                    function.refuse("missing-key", "it has no file", format!("add `{name}_file`"))
                });
                (Some(self.path(&file?)?), function.text()?, Vec::new())
            }
        };
        let arguments =
            json!({"op_args": [], "op_kwargs": encode_map(&named), "templates_dict": null});
        let (results, result_keys, is_decorated) = Default::default();
        Some(Python {
            file,
            function,
            arguments,
            results,
            result_keys,
            steering: Steering::Callback,
            is_decorated,
        })
    }

    fn dotted(&self, setting: &Setting<'_>) -> Option<String> {
        let path = setting.text()?;
        let (module, _) =
            path.rsplit_once('.').or_else(|| setting.expected("`module.function`"))?;
        if module.starts_with("airflow.") {
            let remedy = format!("give `musher serve` an --alert-url, or {THROUGH_AIRFLOW}");
            return setting.refuse("unsupported", "Airflow's notifiers need Airflow", remedy);
        }
        module_file(setting.reader, module, self.folders);
        Some(path)
    }
}

fn recipients(setting: &Setting<'_>) -> Vec<String> {
    let check = |item: &Setting<'_>| {
        let list = item.text()?.replace(';', ",");
        let is_valid = addresses(std::slice::from_ref(&list)).is_ok();
        is_valid.then_some(list).or_else(|| item.expected("a mail address"))
    };
    setting.items().iter().filter_map(check).collect()
}
