//! What a store knows about a run without reading its events.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Timestamp, Wake};

/// Numbers a run within its store. Keys rise in order of start and are never reused.
///
/// One id has several runs once it continues as new or is reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RunKey(pub u64);

impl fmt::Display for RunKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Accepted, and waiting for its time to begin.
    Scheduled,
    /// Working, or waiting for a timer or a message.
    Running,
    /// An activity has failed and is being tried again.
    Retrying,
    /// Held by an operator.
    Paused,
    /// Open, but unable to go on until its code is corrected or an operator steps in.
    Stalled,
    /// Returned a value.
    Completed,
    /// Returned a failure.
    Failed,
    /// Ended in answer to a request to cancel.
    Cancelled,
    /// Ended by force.
    Terminated,
    /// Passed its deadline.
    TimedOut,
    /// Handed over to a new run under the same id.
    Continued,
    /// Waiting for a place in its queue.
    Queued,
}

impl Status {
    /// Every status, the open ones first.
    pub const ALL: &[Self] = &[
        Self::Scheduled,
        Self::Queued,
        Self::Running,
        Self::Retrying,
        Self::Paused,
        Self::Stalled,
        Self::Completed,
        Self::Failed,
        Self::Cancelled,
        Self::Terminated,
        Self::TimedOut,
        Self::Continued,
    ];

    /// Its name in JSON, metrics and SQL, such as `timed_out`. It never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Scheduled => "scheduled",
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Retrying => "retrying",
            Self::Paused => "paused",
            Self::Stalled => "stalled",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Terminated => "terminated",
            Self::TimedOut => "timed_out",
            Self::Continued => "continued",
        }
    }

    /// Whether the run has yet to end.
    pub fn is_open(self) -> bool {
        matches!(
            self,
            Self::Scheduled
                | Self::Queued
                | Self::Running
                | Self::Retrying
                | Self::Paused
                | Self::Stalled
        )
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name().replace('_', " "))
    }
}

/// A run's row in the indexes: a pure fold of its history, written whenever it changes.
///
/// `key`, `id`, `workflow` and `started_at` never change, and labels are only ever added. A store
/// keeps every field, so none will be added: whatever else the engine needs goes in `detail`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// The run's number.
    pub key: RunKey,
    /// The id that it was started under.
    pub id: Arc<str>,
    /// The workflow's name.
    pub workflow: Arc<str>,
    /// Labels to list it by.
    pub labels: BTreeMap<String, String>,
    /// When it was accepted. This follows the clock, so it does not always rise with `key`.
    pub started_at: Timestamp,
    /// When it ended.
    pub closed_at: Option<Timestamp>,
    /// Where it stands.
    pub status: Status,
    /// When an engine must next look at it; [`Timestamp::EPOCH`] while it has work in hand.
    pub wake_at: Option<Timestamp>,
    /// A few bytes that only the engine reads.
    pub detail: Vec<u8>,
}

impl Summary {
    /// The label that a run gains when one of its outcomes reaches no code.
    #[doc(hidden)]
    pub const DROPPED_OUTCOMES: (&str, &str) = ("musher.dropped_outcomes", "true");
    /// The label that names the queue in which a run waits for its turn.
    #[doc(hidden)]
    pub const QUEUE: &str = "musher.queue";

    /// Its entry in the wake index, if it has one.
    pub fn wake(&self) -> Option<Wake> {
        self.wake_at.map(|time| (time, self.key))
    }
}

#[cfg(test)]
mod tests {
    use serde::de::value::{Error, StrDeserializer};

    use super::*;

    #[test]
    fn each_status_reads_back_from_its_name() {
        for &status in Status::ALL {
            assert_eq!(
                Status::deserialize(StrDeserializer::<Error>::new(status.name())),
                Ok(status)
            );
        }
    }
}
