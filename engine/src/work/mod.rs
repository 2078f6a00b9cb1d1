//! What the engine hands to whatever runs activities, and what comes back.

mod handle;
mod items;
mod token;

use std::sync::Arc;

use musher_storage::{RunKey, Timestamp};

pub(crate) use self::handle::WorkHandle;
pub use self::token::Token;
use crate::model::seed::Seed;
use crate::model::uptime::Uptime;
use crate::model::{EarlierCall, Failure, Payload};

/// An operation of some run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OpId {
    pub(crate) run: RunKey,
    pub(crate) op: u32,
}

/// Names one piece of work. A shard does not give a serial to other work, so a report of
/// superseded work matches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WorkId {
    pub(crate) call: OpId,
    pub(crate) role: Role,
    pub(crate) serial: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Attempt,
    PollJob,
    StopJob,
}

/// A function of the service's, to be run once its commit is durable.
pub(crate) struct Work {
    pub(crate) id: WorkId,
    /// Its [index](crate::registry::Registry::activities).
    pub(crate) activity: usize,
    pub(crate) is_async: bool,
    /// The activity's input, or the job's handle.
    pub(crate) argument: Payload,
    pub(crate) run_id: Arc<str>,
    pub(crate) attempt: u32,
    pub(crate) round: u32,
    pub(crate) submission: u32,
    pub(crate) priority: i32,
    pub(crate) seed: Seed,
    /// The call that it takes the place of, if its run has been rewound.
    pub(crate) earlier: Option<Arc<EarlierCall>>,
    pub(crate) token_key: Seed,
    pub(crate) progress: Option<Payload>,
    /// Whether no earlier attempt of its call can have had an effect.
    pub(crate) is_first: bool,
    /// Whether a timeout runs from its beginning, which its run must therefore hear of.
    pub(crate) is_timed: bool,
}

#[derive(Debug)]
pub(crate) enum Report {
    Began { work: WorkId, at: Timestamp, uptime: Uptime },
    Progressed { work: WorkId },
    Emitted { work: WorkId },
    Ended { work: WorkId, began: Timestamp, at: Timestamp, outcome: Outcome },
}

impl Report {
    pub(crate) fn work(&self) -> WorkId {
        let (Self::Began { work, .. }
        | Self::Progressed { work }
        | Self::Emitted { work }
        | Self::Ended { work, .. }) = self;
        *work
    }
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Done(Payload),
    Failed(Failure),
    /// A job was submitted, under this handle.
    Submitted(Payload),
    /// A poll brought no news, or an async attempt was dropped.
    Undecided,
    /// A poll brought no news, and has chosen the pause before the next.
    AskAgainIn(std::time::Duration),
    /// It was told to stop, or taken back, before it began.
    NotBegun,
    /// Its stored argument no longer decodes.
    Undecodable(String),
    /// The host's runtime went away under it.
    #[cfg_attr(not(feature = "tokio"), expect(dead_code))]
    RuntimeGone,
}
