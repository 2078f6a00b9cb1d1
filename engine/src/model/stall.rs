//! Why an open run cannot go on.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::failure::cut;

const MESSAGE_BYTES_MAX: usize = 2000;
const SKIP_SIGNAL: &str = "skip signal";

/// Why a run is stalled. It stays open, and loses nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stall {
    /// The kind of trouble.
    pub kind: StallKind,
    /// What happened, where, and what to do about it.
    pub message: String,
}

/// The kinds of [`Stall`]. An engine tries each stalled run again when it opens, unless noted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StallKind {
    /// Workflow code panicked.
    Panicked,
    /// Workflow code asked for something other than what history records.
    Diverged,
    /// A workflow, activity or queue is not registered.
    Unregistered,
    /// A stored value does not decode as the type that the code expects.
    Undecodable,
    /// Workflow code made a call with an invalid policy, name or value.
    InvalidCall,
    /// Workflow code awaited something that the engine does not record.
    ForeignFuture,
    /// Workflow code blocked its thread.
    Blocked,
    /// The history has reached its limit.
    HistoryFull,
    /// An attempt was interrupted, and its policy leaves the decision to an operator.
    Interrupted,
    /// Its work keeps killing the process. It waits for an operator or a build of another name.
    Crashing,
}

impl Stall {
    /// The position of the signal that the code cannot read, if that is the trouble. It is what
    /// [`RunHandle::skip_signal`](crate::RunHandle::skip_signal) takes.
    pub(crate) fn signal(&self) -> Option<u32> {
        let (_, position) = self.message.rsplit_once(SKIP_SIGNAL)?;
        position.trim().parse().ok().filter(|_| self.kind == StallKind::Undecodable)
    }

    pub(crate) fn new(kind: StallKind, message: impl fmt::Display) -> Self {
        Self { kind, message: cut(message.to_string(), MESSAGE_BYTES_MAX) }
    }

    pub(crate) fn harms_the_process(&self) -> bool {
        matches!(self.kind, StallKind::Blocked | StallKind::Crashing)
    }

    pub(crate) fn unregistered(what: &str, name: &str) -> Self {
        let message = format!("no {what} named `{name}` is registered; deploy a build that has it");
        Self::new(StallKind::Unregistered, message)
    }

    pub(crate) fn undecodable(cause: impl fmt::Display) -> Self {
        let message = format!("{cause}; deploy a build that reads the stored value");
        Self::new(StallKind::Undecodable, message)
    }

    pub(crate) fn unreadable_signal(position: u32, cause: impl fmt::Display) -> Self {
        let message = format!(
            "{cause}; it may have been valid when it was accepted, so deploy a build that reads \
             it, or have the run {SKIP_SIGNAL} {position}"
        );
        Self::new(StallKind::Undecodable, message)
    }

    pub(crate) fn panicked(message: &str) -> Self {
        // Off a runtime, tokio's timers and sockets panic before they can be seen to be foreign.
        let remedy = match message.contains("Tokio") {
            true => Self::foreign_future().message,
            false => "deploy corrected code".into(),
        };
        Self::new(StallKind::Panicked, format_args!("the workflow panicked: {message}; {remedy}"))
    }

    pub(crate) fn foreign_future() -> Self {
        let message = "the workflow awaits a future that the engine does not record, such as a \
                       runtime's timer, a channel or I/O; use `Context::sleep`, a signal or an \
                       activity instead";
        Self::new(StallKind::ForeignFuture, message)
    }

    pub(crate) fn blocked() -> Self {
        let message =
            "the workflow's code blocked its thread; move slow or blocking work into an activity";
        Self::new(StallKind::Blocked, message)
    }

    pub(crate) fn history_full(limit: u32) -> Self {
        let message = format!(
            "the history has reached its limit of {limit} events; raise \
             `Limits::history_events`, and have the workflow continue as new"
        );
        Self::new(StallKind::HistoryFull, message)
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
