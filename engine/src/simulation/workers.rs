//! The attempts and jobs that are under way.

use std::sync::Arc;

use musher_storage::Timestamp;

use super::ledger::Source;
use crate::activity::Attempt;
use crate::model::Failure;
use crate::work::{Outcome, Token};

pub(super) struct Worker {
    pub(super) attempt: Attempt,
    /// Its place in the ledger.
    pub(super) execution: usize,
    pub(super) began: Option<Timestamp>,
    /// Whether its policy does not let it wait in the pool.
    pub(super) needs_free_thread: bool,
    pub(super) is_written_off: bool,
}

impl Worker {
    pub(super) fn has_thread(&self) -> bool {
        self.began.is_some() && !self.is_written_off && !self.attempt.work().is_async
    }
}

/// An attempt that holds its result back until the next attempt of its call is handed out.
pub(super) struct Straggler {
    pub(super) attempt: Attempt,
    pub(super) began: Timestamp,
    pub(super) outcome: Outcome,
}

/// A job in the other system. Its place in the list is its handle.
pub(super) struct Job {
    pub(super) id: Arc<str>,
    pub(super) token: Token,
    pub(super) source: Source,
    pub(super) result: Option<Result<u64, Failure>>,
    pub(super) calls_back: bool,
    /// The exchange of its latest callback.
    pub(super) callback: Option<usize>,
}
