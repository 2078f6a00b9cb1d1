//! The rules for one run.
//!
//! Each rule is a method of [`RunTxn`], which sees that run, the time and the registry, and nothing
//! else. A rule appends events to a [`Journal`], and leaves [`Effect`]s for its shard to carry out.

mod attempts;
mod cancellation;
mod code;
mod control;
mod copies;
mod endings;
mod job_stops;
mod lag;
mod late_results;
mod messages;
mod outcomes;
mod state;
#[cfg(test)]
mod tests;
mod timers;
mod txn;
mod unread;

pub(crate) use copies::{Rewinding, run_before};
pub(crate) use messages::NewSignal;
pub(crate) use state::{Asked, RunState, WaitingCall};
pub(crate) use txn::{Abandoned, Clock, Effect, Effects, Journal, RunTxn};
pub(crate) use unread::carried_to;
