//! What passes between a DAG's run and the code that has Airflow run its tasks.
//!
//! The run calls the activities. The Execution API sends the queries and updates, which are also
//! answered by a run that has ended, or refused by it.

use std::time::Duration;

use musher::schedule::ScheduledRun;
use musher::{Activity, Query, Timestamp, Update};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scope::Scope;
use crate::dag::model::About;
use crate::launch::Logged;

/// Runs one turn of a try. The turns of a try share its log.
///
/// A turn that Musher stops runs no callback for that. The run calls [`CALLBACK`] if one is due.
pub(in crate::dag) const TASK: Activity<Logged<Turn>, TurnEnd> =
    Activity::new("musher.dag.airflow.task");
/// Waits for a deferred try's trigger, or for its timeout. It gives the next turn's
/// [`resume`](Turn::resume), which may be one that has Airflow fail the try.
pub(in crate::dag) const TRIGGER: Activity<Logged<Deferral>, Value> =
    Activity::new("musher.dag.airflow.trigger");
/// Runs callbacks, and sends mail, where no task's runner has done so.
pub(in crate::dag) const CALLBACK: Activity<Logged<Callback>, ()> =
    Activity::new("musher.dag.airflow.callback");
/// Fails if a run's values break the rules of its DAG's `params`.
pub(in crate::dag) const CHECK_PARAMS: Activity<ScheduledRun<About>, ()> =
    Activity::new("musher.dag.airflow.check-params");
/// Records the asset events of a try that has succeeded. The task ends only after it.
pub(in crate::dag) const ANNOUNCE: Activity<Announcement, ()> =
    Activity::new("musher.dag.airflow.announce");

/// The run's dates, and its DAG.
pub(in crate::dag) const ABOUT: Query<(), ScheduledRun<About>> = Query::new("about");
/// The instances of these tasks, or with `None` of all, in the order of the file and by index.
pub(in crate::dag) const INSTANCES: Query<Option<Vec<String>>, Vec<InstanceInfo>> =
    Query::new("instances");
/// Reads values that were passed on.
pub(in crate::dag) const SELECT: Query<Selection, Selected> = Query::new("select");
/// Passes a value on, unless its try has been cleared or given up on.
pub(in crate::dag) const PUSH: Update<Push, ()> = Update::new("push");
/// Takes back what a try passed on under a key.
pub(in crate::dag) const FORGET: Update<(TryId, String), ()> = Update::new("forget");
/// Skips these instances, for a branch or a short circuit, unless they have begun.
pub(in crate::dag) const SKIP: Update<(TryId, Vec<InstanceId>), ()> = Update::new("skip");
/// Changes an instance's state store, which lasts from try to try.
pub(in crate::dag) const STORE: Update<(TryId, StoreChange), ()> = Update::new("store");
/// Reads a key of that store.
pub(in crate::dag) const STORED: Query<(InstanceId, String), Option<Value>> = Query::new("stored");

/// A task, or one index of a mapped task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::dag) struct InstanceId {
    pub(in crate::dag) task: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::dag) map_index: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::dag) struct TryId {
    pub(in crate::dag) instance: InstanceId,
    pub(in crate::dag) number: u32,
}

/// One start of a task's process. A try has several if it reschedules or defers.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::dag) struct Turn {
    pub(in crate::dag) scope: Scope,
    /// As Airflow counts: a try whose number is at most this is followed by another if it fails.
    pub(in crate::dag) max_tries: u32,
    /// When the try's first turn began.
    pub(in crate::dag) began_at: Timestamp,
    pub(in crate::dag) reschedules: u32,
    /// What [`TRIGGER`] gave.
    pub(in crate::dag) resume: Option<Value>,
}

/// A failure of the call, such as a process that vanished, counts as an unreported `Failed`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::dag) enum TurnEnd {
    Succeeded {
        /// For [`ANNOUNCE`], if the task has outlets.
        outlets: Option<Value>,
    },
    Skipped,
    Failed {
        message: String,
        /// Whether the task asked for no further try, as `AirflowFailException` does.
        is_final: bool,
        /// What its retry policy chose in place of its `retry_delay`.
        retry_delay: Option<Duration>,
        /// Whether Airflow's runner has seen to its callbacks and mail.
        was_reported: bool,
    },
    Rescheduled {
        until: Timestamp,
    },
    Deferred {
        /// For [`TRIGGER`].
        trigger: Value,
    },
}

#[derive(Serialize, Deserialize)]
pub(in crate::dag) struct Deferral {
    /// The turn that deferred.
    pub(in crate::dag) turn: Turn,
    pub(in crate::dag) trigger: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::dag) enum Callback {
    /// For a try that failed with no word from its runner.
    Task { turn: Box<Turn>, message: String, will_retry: bool },
    /// For the run's end.
    Dag {
        run: Box<ScheduledRun<About>>,
        has_succeeded: bool,
        /// Airflow's word: `success`, `task_failure` or `timed_out`.
        reason: String,
        /// The instance that the context is made for: the last to fail, or else the last to end.
        last: Option<Box<InstanceInfo>>,
    },
}

#[derive(Serialize, Deserialize)]
pub(in crate::dag) struct Announcement {
    pub(in crate::dag) scope: Scope,
    pub(in crate::dag) outlets: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::dag) struct InstanceInfo {
    pub(in crate::dag) id: InstanceId,
    /// Airflow's name for it, such as `success` or `up_for_retry`. `None` before it has begun.
    pub(in crate::dag) state: Option<String>,
    pub(in crate::dag) operator: String,
    pub(in crate::dag) try_number: u32,
    pub(in crate::dag) max_tries: u32,
    pub(in crate::dag) started_at: Option<Timestamp>,
    pub(in crate::dag) ended_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub(in crate::dag) struct Push {
    pub(in crate::dag) task: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::dag) map_index: Option<u32>,
    pub(in crate::dag) try_number: u32,
    pub(in crate::dag) key: String,
    /// From Airflow's tasks it is the text of their JSON, which keeps order and long numbers.
    pub(in crate::dag) value: Value,
    /// The value's length, if tasks are mapped over it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::dag) length: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub(in crate::dag) struct Selection {
    /// `None` stands for the task that last passed a value on under the key.
    pub(in crate::dag) task: Option<String>,
    /// An empty one stands for the last that a value was passed on under.
    pub(in crate::dag) key: String,
    pub(in crate::dag) part: Part,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::dag) enum Part {
    /// The value of the instance with this index.
    Index(Option<u32>),
    /// Of the instances that have a value, in order of index, those from one place up to another.
    Range(usize, usize),
}

#[derive(Serialize, Deserialize)]
pub(in crate::dag) struct Selected {
    /// How many of the task's instances have a value under the key.
    pub(in crate::dag) total: usize,
    pub(in crate::dag) values: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::dag) enum StoreChange {
    Set(String, Value),
    Remove(String),
    Clear,
}
