//! A DAG, with every default filled in. A run carries one, so an edit changes only later runs.
//!
//! Replay compares what is written now with what an earlier release wrote, so a field that is added
//! must be left out while it has its default.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use musher::Timestamp;
use musher::schedule::Timetable;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::TriggerRule;
use super::airflow::runs::Links;
use crate::pool::PoolUse;

/// The key under which a task's result is passed on.
pub(super) const RESULT_KEY: &str = "return_value";

/// Tasks, their order and their timetable. [`DagFile`](super::DagFile) reads one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dag {
    pub(super) about: About,
    pub(super) timetable: Timetable,
    pub(super) states_catchup: bool,
    pub(super) begins_paused: bool,
    pub(super) max_active_runs: usize,
    pub(super) max_active_tasks: usize,
    pub(super) depends_on_past: bool,
    pub(super) timeout: Option<Duration>,
    pub(super) tasks: Vec<Task>,
    /// Whether a task's failure stops all others but the teardowns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) fails_fast: bool,
    /// Whether its file has rules for `params`, which a run's values are checked against.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) checks_params: bool,
    /// Those of a Python file, masked. They are only shown, since its tasks read the file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) param_defaults: serde_json::Map<String, serde_json::Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) callbacks: Callbacks,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) links: Links,
    /// `max_consecutive_failed_dag_runs`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) failures_max: u32,
    /// How long after it is due a run is late.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) deadline: Option<Duration>,
}

/// The ends of a run for which its file has a callback.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Callbacks {
    pub(super) on_success: bool,
    pub(super) on_failure: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) functions: Option<Box<Reactions>>,
}

/// What a YAML file has done when a try or a run ends. Airflow sees to those of a Python file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Reactions {
    pub(super) on_success: Option<Python>,
    pub(super) on_failure: Option<Python>,
    pub(super) on_retry: Option<Python>,
    /// Who gets mail.
    pub(super) told_of_failure: Vec<String>,
    pub(super) told_of_retry: Vec<String>,
}

/// The Airflow that read a Python file, and that runs its tasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Runtime {
    pub(super) python: PathBuf,
    /// Whether the file has the meaning that Airflow 2 gives it, and not Airflow 3's.
    pub(super) is_legacy: bool,
}

/// What a task may know of its DAG.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct About {
    pub(super) id: String,
    /// An absolute path.
    pub(super) file: PathBuf,
    pub(super) description: Option<String>,
    pub(super) tags: Vec<String>,
    pub(super) params: Map<String, Value>,
    /// `user_defined_macros`, as plain values.
    pub(super) constants: Map<String, Value>,
    /// The folder that it was served from, as an absolute path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) root: Option<PathBuf>,
    /// Whether what its tasks are launched with still has `$NAME` in it, and is encoded
    /// [`Data`](super::data::Data). Either way, [`Variables`](super::variables::Variables) reads it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) keeps_references: bool,
    /// `None` for a YAML file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) airflow: Option<Runtime>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Task {
    /// With its groups in front, as in `load.europe`.
    pub(super) id: String,
    pub(super) operator: Operator,
    /// Positions in [`Dag::tasks`].
    pub(super) upstream: Vec<usize>,
    pub(super) rule: TriggerRule,
    pub(super) retries: Retries,
    pub(super) timeout: Option<Duration>,
    pub(super) pool: Option<PoolUse>,
    pub(super) priority: i32,
    pub(super) owner: String,
    pub(super) params: Map<String, Value>,
    pub(super) pushes_result: bool,
    /// Whether each entry of its result is also passed on under its own key. If the file does not
    /// say, that is so for a decorated function which is annotated as returning a mapping.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) multiple_outputs: Option<bool>,
    /// The first logical date that it runs for, if that is after its DAG's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) start: Option<Timestamp>,
    /// The last, if that is before its DAG's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) end: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) expansion: Option<Expansion>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) role: Role,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) past: Option<Past>,
    /// How many of its instances may run at once, in all runs together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) active_max: Option<u32>,
    /// The same, within one run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) active_in_run_max: Option<u32>,
    /// How many tasks of its DAG may run at once, in all runs together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) active_in_dag_max: Option<u32>,
    /// How it waits, if it is a YAML file's sensor, or waits for a run that it triggers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) sensor: Option<Sensor>,
    /// A YAML file's `expand`. The last key varies fastest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) mapped: Vec<(String, Items)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) reactions: Option<Box<Reactions>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sensor {
    pub(super) interval: Duration,
    pub(super) timeout: Duration,
    /// Whether a timeout or a final failure skips it.
    pub(super) soft_fail: bool,
    /// Whether any failure does.
    pub(super) never_fail: bool,
    /// Whether a look that fails counts as one that finds nothing.
    pub(super) silent_fail: bool,
    /// If a command has one, its other codes fail it.
    pub(super) retry_code: Option<i32>,
}

/// The values that one key of a mapped task takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Items {
    Written(Vec<Value>),
    ResultOf(String),
}

/// Those of Airflow's operators that Musher carries out itself, with no program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Class {
    FileSensor,
    HttpSensor,
    ExternalTaskSensor,
    DateTimeSensor,
    TimeSensor,
    TimeDeltaSensor,
    WaitSensor,
    TriggerDagRun,
    Email,
}

/// What makes a task a mapped one. As in Airflow, mappings do not nest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Expansion {
    /// The mapped group that it is in, unless it is mapped by itself.
    pub(super) group: Option<String>,
    pub(super) length: Length,
    /// All tasks whose values it is expanded with.
    pub(super) sources: Vec<String>,
}

/// How many instances a mapped task has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Length {
    Fixed(u32),
    /// That of this task's result, or for a mapped task, the number of its results.
    Of(String),
    /// `expand` with several arguments.
    Product(Vec<Length>),
    /// `zip`.
    Shortest(Vec<Length>),
    /// `zip` with a `fillvalue`.
    Longest(Vec<Length>),
    /// `concat`.
    Sum(Vec<Length>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    #[default]
    Work,
    Setup,
    /// Its failure fails the run only with `on_failure_fail_dagrun`.
    Teardown {
        fails_run: bool,
    },
}

/// What must have succeeded, or been skipped, in the run before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Past {
    /// `depends_on_past`.
    Itself,
    /// `wait_for_downstream`: also the tasks straight after it.
    Downstream,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Operator {
    Empty,
    Bash(Bash),
    Python(Python),
    /// Any operator of a Python file, which Airflow runs. One that Airflow's scheduler would only
    /// mark as done is [`Empty`](Self::Empty).
    Airflow {
        /// Its `operator_name`, such as `BashOperator` or `@task`.
        name: String,
        /// Whether it has a callback or mail for a failure or a retry.
        has_callbacks: bool,
    },
    Standard {
        class: Class,
        /// Under Airflow's names. A length of time is a `timedelta`.
        arguments: Value,
    },
    Activity {
        name: String,
        input: Value,
    },
    Workflow {
        name: String,
        input: Value,
    },
    Oozie {
        application: PathBuf,
        /// A file of properties, under `properties`. The job reads it as it begins.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        config: Option<PathBuf>,
        properties: BTreeMap<String, String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Bash {
    pub(super) command: String,
    pub(super) env: Option<BTreeMap<String, String>>,
    pub(super) appends_env: bool,
    pub(super) folder: Option<String>,
    pub(super) skip_codes: Vec<i32>,
    /// Whether `command` is the text of a script, in which `$NAME` is left to the shell.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) is_from_file: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Python {
    /// Without one, `function` is `module.name`.
    pub(super) file: Option<PathBuf>,
    pub(super) function: String,
    /// `op_args`, `op_kwargs` and `templates_dict`.
    pub(super) arguments: Value,
    /// Keyword arguments that are the results of these tasks. `op_kwargs` may keep their places.
    pub(super) results: BTreeMap<String, String>,
    /// For those of `results` that are written `+task['key']`, the key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) result_keys: BTreeMap<String, String>,
    pub(super) steering: Steering,
    /// Whether the task has a `decorator`, and not an `operator`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) is_decorated: bool,
}

/// What a function's result does to the tasks after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Steering {
    None,
    /// It names those to follow.
    Branch,
    /// If it is false, all are skipped.
    StopAll,
    /// If it is false, the next are skipped, and trigger rules decide the rest.
    StopNext,
    /// While it is false, the function is called again.
    Sense,
    /// It is not used. The function is given the context as one value.
    Callback,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Retries {
    pub(super) count: u32,
    pub(super) delay: Duration,
    pub(super) backoff: Option<f64>,
    pub(super) delay_max: Option<Duration>,
}

impl About {
    /// The folder that relative paths start from.
    pub(super) fn folder(&self) -> PathBuf {
        self.file.parent().map(Into::into).unwrap_or_default()
    }
}

impl Task {
    pub(super) fn runs_for(&self, date: Timestamp) -> bool {
        self.start.is_none_or(|start| start <= date) && self.end.is_none_or(|end| date <= end)
    }
}

impl Operator {
    /// Whether Musher launches it, and so conceals the secrets in what it passes on.
    pub(super) fn is_program(&self) -> bool {
        matches!(self, Self::Bash(_) | Self::Python(_))
    }

    pub(super) fn kind(&self) -> &str {
        match self {
            Self::Airflow { name, .. } => name,
            Self::Empty => "empty",
            Self::Bash(_) => "bash",
            Self::Python(_) => "python",
            Self::Standard { class: Class::TriggerDagRun, .. } => "trigger",
            Self::Standard { class: Class::Email, .. } => "email",
            Self::Standard { .. } => "sensor",
            Self::Activity { .. } => "activity",
            Self::Workflow { .. } => "workflow",
            Self::Oozie { .. } => "oozie",
        }
    }
}

impl Retries {
    /// The wait after try `number`. `chance` is uniform in `0.0..1.0`.
    pub(super) fn delay_after(&self, number: u32, chance: f64) -> Duration {
        const DAY: f64 = 86_400.0;
        let Some(factor) = self.backoff else { return self.delay };
        let growth = factor.powf(number.saturating_sub(1).into());
        let base = (self.delay.as_secs_f64() * growth).ceil().clamp(1.0, DAY);
        let delay = Duration::from_secs((base + base * chance).min(DAY) as u64);
        delay.min(self.delay_max.unwrap_or(delay))
    }
}

/// For each task, the positions of those that come straight after it.
pub(super) fn downstream(tasks: &[Task]) -> Vec<Vec<usize>> {
    let mut after = vec![Vec::new(); tasks.len()];
    for (position, task) in tasks.iter().enumerate() {
        task.upstream.iter().for_each(|before| after[*before].push(position));
    }
    after
}

/// Marks `from`, and all that `next` leads to from there.
pub(super) fn reach<'a>(
    count: usize,
    mut from: Vec<usize>,
    next: impl Fn(usize) -> &'a [usize],
) -> Vec<bool> {
    let mut reached = vec![false; count];
    while let Some(position) = from.pop() {
        if !std::mem::replace(&mut reached[position], true) {
            from.extend(next(position));
        }
    }
    reached
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
