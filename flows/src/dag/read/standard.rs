//! The settings of sensors, `TriggerDagRunOperator` and `EmailOperator`.

use std::time::Duration;

use super::keys::{Keys, Setting};
use super::task::TaskReader;
use super::unsupported::THROUGH_AIRFLOW;
use crate::dag::data::{Data, encode_map};
use crate::dag::model::{Class, Operator, Sensor, Task};

const MINUTE: Duration = Duration::from_secs(60);
const WEEK: Duration = Duration::from_secs(7 * 86_400);

/// One of Airflow's operators, and its keys.
pub(super) struct Shape {
    pub(super) name: &'static str,
    class: Class,
    required: &'static str,
    optional: &'static str,
    /// Those that would need Python, or Airflow.
    refused: &'static str,
}

const fn shape(
    name: &'static str,
    class: Class,
    required: &'static str,
    optional: &'static str,
) -> Shape {
    Shape { name, class, required, optional, refused: "" }
}

pub(super) const SHAPES: [Shape; 9] = [
    shape("FileSensor", Class::FileSensor, "filepath", "fs_conn_id recursive"),
    Shape {
        refused: "response_check response_check_name response_check_lambda extra_options request_kwargs",
        ..shape(
            "HttpSensor",
            Class::HttpSensor,
            "endpoint",
            "http_conn_id method request_params headers response_error_codes_allowlist",
        )
    },
    Shape {
        refused: "execution_date_fn execution_date_fn_name",
        ..shape(
            "ExternalTaskSensor",
            Class::ExternalTaskSensor,
            "external_dag_id",
            "external_task_id external_task_ids external_task_group_id execution_delta \
             check_existence allowed_states skipped_states failed_states",
        )
    },
    shape("DateTimeSensor", Class::DateTimeSensor, "target_time", ""),
    shape("TimeSensor", Class::TimeSensor, "target_time", ""),
    shape("TimeDeltaSensor", Class::TimeDeltaSensor, "delta", ""),
    shape("WaitSensor", Class::WaitSensor, "time_to_wait", ""),
    Shape {
        refused: "run_after fail_when_dag_is_paused",
        ..shape(
            "TriggerDagRunOperator",
            Class::TriggerDagRun,
            "trigger_dag_id",
            "trigger_run_id conf logical_date execution_date reset_dag_run \
             skip_when_already_exists allowed_states failed_states",
        )
    },
    Shape {
        refused: "conn_id custom_headers",
        ..shape("EmailOperator", Class::Email, "to subject html_content", "cc bcc from_email files")
    },
];

/// Those that every sensor may have.
pub(super) const SENSOR_KEYS: &str = "poke_interval timeout soft_fail never_fail silent_fail mode \
    deferrable exponential_backoff max_wait";
const SWITCHES: &str = "recursive check_existence reset_dag_run skip_when_already_exists";
const STATES: &str = "success failed skipped upstream_failed running queued up_for_retry \
    up_for_reschedule deferred scheduled removed restarting none";

impl Shape {
    pub(super) fn of(class: &str) -> Option<&'static Self> {
        SHAPES.iter().find(|shape| shape.name == class.trim_end_matches("Async"))
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &'static str> + Clone + use<> {
        self.required.split_whitespace().chain(self.optional.split_whitespace())
    }
}

impl TaskReader<'_> {
    pub(super) fn standard(&self, task: &Task, shape: &Shape, keys: &Keys<'_>) -> Option<Operator> {
        for setting in shape.refused.split_whitespace().filter_map(|name| keys.get(name)) {
            let message = format!("Musher's `{}` has no `{}`", shape.name, setting.name());
            setting.refuse::<()>(
                "unsupported",
                message,
                format!("use a Python task, or {THROUGH_AIRFLOW}"),
            );
        }
        let mut arguments = Vec::new();
        for name in shape.keys().filter(|name| task.mapped.iter().all(|it| it.0 != *name)) {
            let is_required = shape.required.split(' ').any(|it| it == name);
            let owner = || format!("task `{}`", task.id);
            let setting =
                if is_required { Some(keys.require(name, &owner())?) } else { keys.get(name) };
            if let Some(setting) = setting {
                arguments.push((Data::from(name), self.argument(task, shape.class, setting)?));
            }
        }
        let parts = ["external_task_id", "external_task_ids", "external_task_group_id"];
        if let Some(second) = parts
            .iter()
            .filter(|_| shape.class == Class::ExternalTaskSensor)
            .filter_map(|it| keys.get(it))
            .nth(1)
        {
            return second.refuse("bad-value", "it names tasks in two ways", "keep one of them");
        }
        Some(Operator::Standard { class: shape.class, arguments: encode_map(&arguments).into() })
    }

    fn argument(&self, task: &Task, class: Class, setting: Setting<'_>) -> Option<Data> {
        let is_among = |names: &str| names.split(' ').any(|it| it == setting.name());
        match setting.name() {
            _ if is_among(SWITCHES) => setting.flag().map(Data::Bool),
            "delta" | "time_to_wait" | "execution_delta" => length(&setting).map(Data::TimeDelta),
            "target_time" if class == Class::TimeSensor => time_of_day(&setting).map(Data::Text),
            "method" if !["GET", "HEAD"].contains(&&*setting.text()?.to_uppercase()) => {
                setting.expected("`GET` or `HEAD`, since a wait must change nothing")
            }
            name if name.ends_with("_states") => {
                setting.items().iter().map(state).collect::<Option<_>>().map(Data::List)
            }
            "conf" | "target_time" | "logical_date" | "execution_date" => {
                self.templated(task, setting)?.data()
            }
            // An id or a subject may look like a number.
            _ if setting.node.scalar().is_some() => {
                self.templated(task, setting)?.by_reference().map(Data::Text)
            }
            _ => self.templated(task, setting)?.data(),
        }
    }
}

/// How a task of this class waits, if it does.
pub(super) fn sensor(class: &str, keys: &Keys<'_>) -> Option<Sensor> {
    let is_trigger = class == "TriggerDagRunOperator";
    let waits = is_trigger && keys.flag("wait_for_completion") == Some(true);
    let interval = || keys.get("poke_interval").and_then(|it| it.duration()).unwrap_or(MINUTE);
    let (soft_fail, never_fail, silent_fail, retry_code) = Default::default();
    let plain = |interval, timeout| Sensor {
        interval,
        timeout,
        soft_fail,
        never_fail,
        silent_fail,
        retry_code,
    };
    if is_trigger {
        _ = keys.get("deferrable");
        return Some(plain(interval(), 520 * WEEK)).filter(|_| waits);
    }
    class.contains("Sensor").then_some(())?;
    if let Some(backoff) = keys.get("exponential_backoff").filter(|it| it.flag() == Some(true)) {
        backoff.differs("Musher looks at every `poke_interval`, with no backoff", "remove it");
    }
    _ = keys.get("max_wait");
    let is_on = |name| keys.flag(name) == Some(true);
    Some(Sensor {
        soft_fail: is_on("soft_fail"),
        never_fail: is_on("never_fail"),
        silent_fail: is_on("silent_fail"),
        retry_code: keys.get("retry_exit_code").and_then(|it| it.number(1..=255)),
        ..plain(interval(), keys.get("timeout").and_then(|it| it.duration()).unwrap_or(WEEK))
    })
}

/// Whether Airflow would have it give up its pool's slots between two looks.
pub(super) fn frees_slots(keys: &Keys<'_>) -> bool {
    let mode = keys.get("mode").and_then(|mode| match &*mode.text()? {
        "poke" => Some(false),
        "reschedule" => Some(true),
        _ => mode.expected("`poke` or `reschedule`"),
    });
    (keys.flag("deferrable") == Some(true)) | (mode == Some(true))
}

/// Airflow's time sensors take a bare number for minutes.
fn length(setting: &Setting<'_>) -> Option<jiff::SignedDuration> {
    if let Some(typed) = setting.typed() {
        return typed.length();
    }
    let is_minutes =
        setting.name() != "execution_delta" && setting.numeral()?.parse::<f64>().is_ok();
    setting.duration()?.checked_mul(if is_minutes { 60 } else { 1 })?.try_into().ok()
}

fn time_of_day(setting: &Setting<'_>) -> Option<String> {
    let text = match setting.typed() {
        Some(typed) => {
            let parts = typed.arguments(["hour", "minute", "second"])?;
            let [hour, minute, second] = parts.map(|it| it.map_or(Some(0), |it| it.number(0..=59)));
            format!("{}:{:02}:{:02}", hour?, minute?, second?)
        }
        None => setting.text()?,
    };
    let padded = if text.find(':') == Some(1) { format!("0{text}") } else { text };
    let time = padded.parse::<jiff::civil::Time>().ok().filter(|_| padded.contains(':'));
    time.map(|it| it.to_string()).or_else(|| setting.expected("a time of day such as `09:30`"))
}

fn state(setting: &Setting<'_>) -> Option<Data> {
    let name = setting.text()?.to_lowercase();
    if STATES.split(' ').any(|it| it == name) {
        return Some(Data::Text(name));
    }
    setting.refuse(
        "bad-value",
        format!("`{name}` is no state"),
        crate::offer(&name, STATES.split(' ')),
    )
}
