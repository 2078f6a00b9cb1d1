//! Airflow's keys that Musher does not act on. One that would change what happens is an error.

use super::keys::{Keys, Setting};
use super::values::truth;

const CALLBACKS: [&str; 3] = ["on_execute_callback", "on_skipped_callback", "sla_miss_callback"];

/// The remedy for all that only Airflow can do.
pub(super) const THROUGH_AIRFLOW: &str =
    "have Airflow load this file, with the call of `load_yaml_dags` that docs/dags.md shows";

/// Each with its remedy.
const REFUSED_IN_TASKS: [(&str, &str); 6] = [
    ("pre_execute", "do that work in the function, or in a task before this one"),
    ("post_execute", "do that work in the function, or in a task after this one"),
    ("output_processor", "process the output in the command, or in the task that reads it"),
    ("run_as_user", "serve the folder as that user, or use `sudo -u` in the command"),
    ("templates_exts", "read the file in the function"),
    ("variables_as_arguments", "write `{{ var.value.NAME }}` where the value is needed"),
];

/// Each with what Musher does.
const PASSED_OVER_IN_TASKS: [(&str, &str); 6] = [
    ("queue", "runs every task where the DAG is served"),
    ("executor", "runs every task where the DAG is served"),
    ("executor_config", "runs every task where the DAG is served"),
    ("resources", "sets no resources aside for a task"),
    ("sla", "times only whole runs, by the DAG's `deadline`"),
    ("outlets", "has no datasets, so no other DAG is started"),
];

/// Older versions of dag-factory had these. Each is with what replaced it.
const RETIRED: [(&str, &str); 3] = [
    ("retry_delay_sec", "retry_delay"),
    ("execution_timeout_secs", "execution_timeout"),
    ("dagrun_timeout_sec", "dagrun_timeout"),
];

/// Whether this module speaks for a task's key.
pub(super) fn covers(name: &str) -> bool {
    let mut listed = REFUSED_IN_TASKS.iter().chain(&PASSED_OVER_IN_TASKS);
    listed.any(|(key, _)| *key == name) || CALLBACKS.iter().any(|key| name.starts_with(key))
}

pub(super) fn check_dag(keys: &Keys<'_>) {
    refuse_callbacks(keys);
    if let Some(native) = in_effect(keys.get("render_template_as_native_obj")) {
        let remedy = "remove it, and convert the text in the function, or pass `+task`";
        native.refuse::<()>("unsupported", "Musher renders every template as text", remedy);
    }
    if let Some(access) = in_effect(keys.get("access_control")) {
        let message = "Musher has no roles: whoever may start runs may start this DAG's";
        access.differs(message, "remove it, and see docs/console.md for tokens");
    }
}

pub(super) fn check_task(keys: &Keys<'_>) {
    refuse_callbacks(keys);
    // The task would do only part of its work.
    if let Some(mapping) = keys.get("expand_kwargs") {
        let remedy = "give `expand` a list of maps under `op_kwargs`, `env` or `input`";
        mapping.refuse::<()>(
            "unsupported",
            "dag-factory and Musher have no `expand_kwargs`",
            remedy,
        );
    }
    for (name, remedy) in REFUSED_IN_TASKS {
        if let Some(setting) = in_effect(keys.get(name)) {
            setting.refuse::<()>("unsupported", format!("Musher has no `{name}`"), remedy);
        }
    }
    for (name, instead) in PASSED_OVER_IN_TASKS {
        if let Some(setting) = in_effect(keys.get(name)) {
            setting.differs(format!("`{name}` has no effect: Musher {instead}"), "remove it");
        }
    }
}

/// Gives the setting back.
pub(super) fn warn_if_retired(setting: Setting<'_>) -> Setting<'_> {
    if let Some((old, new)) = RETIRED.iter().find(|(old, _)| *old == setting.name()) {
        let message = format!("Musher heeds `{old}`, but dag-factory has not since version 1");
        setting.differs(message, format!("give `{new}` as a `datetime.timedelta`"));
    }
    setting
}

/// A callback may also be given as `NAME_name` and `NAME_file`.
fn refuse_callbacks(keys: &Keys<'_>) {
    for callback in CALLBACKS {
        let given = keys.get(callback).or_else(|| keys.find(&format!("{callback}_name")));
        if let Some(setting) = in_effect(given) {
            setting.refuse::<()>(
                "unsupported",
                format!("Musher calls no `{callback}`"),
                format!("do that work in a task, or {THROUGH_AIRFLOW}"),
            );
        }
    }
}

/// Unless it is null, false or empty.
pub(super) fn in_effect(setting: Option<Setting<'_>>) -> Option<Setting<'_>> {
    setting.filter(|it| {
        let is_empty = it.node.items().is_some_and(<[_]>::is_empty)
            || it.node.entries().is_some_and(|entries| entries.is_empty())
            || it.node.scalar() == Some("");
        let is_false = it.node.bare().and_then(|_| truth(&it.expanded()?)) == Some(false);
        !it.is_null() && !is_empty && !is_false
    })
}
