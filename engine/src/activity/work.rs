//! The messages between the core and whatever runs activities.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use musher_worker::{Control, Heartbeat};

use super::ActivityDef;
use crate::model::seed::Seed;
use crate::model::uptime::Uptime;
use crate::{Failure, Payload, RunKey, StopReason, Timestamp};

/// An operation of some run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OpId {
    pub(crate) run: RunKey,
    pub(crate) op: u32,
}

/// Names one piece of work. Serials are not reused, so a report of superseded work matches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WorkId {
    pub(crate) call: OpId,
    pub(crate) serial: u64,
}

/// What the core shares with work in progress.
#[derive(Debug, Default)]
pub(crate) struct Line {
    pub(crate) control: Arc<Control>,
    /// Set when nobody waits for the outcome any more, so that there is no point in beginning.
    is_unwanted: AtomicBool,
    /// Stopped when not even a late result is waited for, which drops an async attempt.
    pub(crate) interest: Control,
    pub(crate) heartbeat: Heartbeat<Uptime, Payload>,
}

impl Line {
    /// Carries out an [`Effect::Stop`](crate::core::Effect::Stop).
    pub(crate) fn stop(&self, reason: Option<StopReason>, abandoned: bool) {
        let Some(reason) = reason else { return };
        self.is_unwanted.fetch_or(abandoned, Ordering::Relaxed);
        self.control.stop(reason);
    }

    pub(super) fn is_unwanted(&self) -> bool {
        self.is_unwanted.load(Ordering::Relaxed)
    }

    /// Drops an async attempt at its next `await`, if it has been told to stop.
    pub(crate) fn lose_interest(&self) {
        self.control.stop_reason().into_iter().for_each(|reason| self.interest.stop(reason));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Attempt,
    PollJob,
    CancelJob,
}

/// A function of the service's, to be run once its commit is durable.
pub(crate) struct Work {
    pub(crate) id: WorkId,
    pub(crate) role: Role,
    pub(crate) def: Arc<ActivityDef>,
    /// The activity's input, or the job's handle.
    pub(crate) argument: Payload,
    pub(crate) run_id: Arc<str>,
    pub(crate) attempt: u32,
    pub(crate) round: u32,
    pub(crate) submission: u32,
    pub(crate) seed: Seed,
    pub(crate) token_key: Seed,
    pub(crate) progress: Option<Payload>,
    pub(crate) line: Arc<Line>,
    /// Whether a timeout runs from its beginning, which the core must therefore hear of.
    pub(crate) timed: bool,
}

impl Work {
    pub(crate) fn is_async(&self) -> bool {
        self.role == Role::Attempt && self.def.is_async()
    }
}

#[derive(Debug)]
pub(crate) enum Report {
    Began { work: WorkId, at: Timestamp, uptime: Uptime },
    Progressed { work: WorkId },
    Ended { work: WorkId, began: Timestamp, at: Timestamp, outcome: Outcome },
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Done(Payload),
    Failed(Failure),
    /// A job was submitted, under this handle.
    Submitted(Payload),
    /// A poll brought no news, or an async attempt was dropped.
    Undecided,
    /// It was told to stop before it began.
    NotBegun,
    /// Its stored argument no longer decodes.
    Undecodable(String),
    /// The host's runtime went away under it.
    #[cfg_attr(not(feature = "tokio"), expect(dead_code))]
    RuntimeGone,
}
