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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) keeps_references: bool,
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Operator {
    Empty,
    Bash(Bash),
    Python(Python),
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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Retries {
    pub(super) count: u32,
    pub(super) delay: Duration,
    pub(super) backoff: Option<f64>,
    pub(super) delay_max: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct PoolUse {
    pub(super) name: String,
    pub(super) size: u32,
    pub(super) slots: u32,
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
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Bash(_) => "bash",
            Self::Python(_) => "python",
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
