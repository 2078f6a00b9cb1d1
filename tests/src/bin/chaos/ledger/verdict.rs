//! Broken promises.

use std::fmt;

use serde::Serialize;

/// The things that are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    /// The store holds every acknowledged commit, all or none of the next, and nothing else.
    DurableCommits,
    /// Whatever a client or an activity was told is in the history.
    DurableReplies,
    /// No attempt runs twice, and none runs after its call's outcome.
    NoRepeats,
    /// A call's attempts share a key that no other call has.
    IdempotencyKeys,
    /// Attempts are numbered in order, end for a stated reason, and stay within their policy.
    Attempts,
    /// An operation has one outcome, which comes from the attempt that history credits.
    OneOutcome,
    /// Each of the bank's charges reaches the code or is shown, and comes before its refund.
    Bank,
    /// A timer fires once, and not early.
    Timers,
    /// Results and answers are the right ones.
    Results,
    /// Every run finishes.
    Progress,
    /// The store opens, and the engine's verification passes.
    Integrity,
    /// A backup restores to the store as one commit left it, no earlier than it was asked for.
    Backups,
    /// A storage failure stops the engine, and not its host.
    CleanStop,
    /// New runs are refused before the disk is full.
    Headroom,
    /// A signal from one run to another comes once, and in order.
    Messages,
    /// A schedule runs once for each logical date.
    Schedules,
    /// A queue's limits hold for a whole group.
    Queues,
}

#[derive(Clone, Debug, Serialize)]
pub struct Violation {
    pub check: Check,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.check, self.detail)
    }
}

pub type Verdict<T = ()> = Result<T, Violation>;

/// Returns a violation of a [`Check`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $check:ident, $($detail:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::ledger::violation!($check, $($detail)+));
        }
    };
}

macro_rules! violation {
    ($check:ident, $($detail:tt)+) => {
        $crate::ledger::Violation {
            check: $crate::ledger::Check::$check,
            detail: format!($($detail)+),
        }
    };
}

pub(crate) use {require, violation};
