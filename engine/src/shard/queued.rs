//! Runs that have left memory while their calls wait for a turn.
//!
//! Their tickets keep their places in the dispatcher, and their timers stay filed. Whatever next
//! concerns such a run loads it, and gives it those back.

use std::sync::Arc;

use musher_storage::RunKey;
use smallvec::SmallVec;

use super::timers::Filed;
use crate::model::budget::Budget;
use crate::model::maps::SerialMap;
use crate::run::WaitingCall;

/// What a waiting call takes of memory, here and in the dispatcher.
const TICKET_BYTES: usize = 600;

pub(super) struct QueuedRuns {
    runs: SerialMap<RunKey, QueuedRun>,
    budget: Arc<Budget>,
}

pub(super) struct QueuedRun {
    /// One call needs no allocation, which would split the free room that large values need.
    pub(super) calls: SmallVec<[WaitingCall; 1]>,
    pub(super) filed: Filed,
    /// That of its history. One that has grown since is another engine's, and the calls may be over.
    pub(super) length: u32,
}

impl QueuedRuns {
    pub(super) fn new(budget: Arc<Budget>) -> Self {
        Self { runs: SerialMap::default(), budget }
    }

    pub(super) fn contains(&self, key: RunKey) -> bool {
        self.runs.contains_key(&key)
    }

    pub(super) fn insert(&mut self, key: RunKey, run: QueuedRun) {
        self.budget.recount_tickets(0, run.bytes());
        self.runs.insert(key, run);
    }

    pub(super) fn remove(&mut self, key: RunKey) -> Option<QueuedRun> {
        self.runs.remove(&key).inspect(|run| self.budget.recount_tickets(run.bytes(), 0))
    }
}

impl Drop for QueuedRuns {
    fn drop(&mut self) {
        self.budget.recount_tickets(self.runs.values().map(QueuedRun::bytes).sum(), 0);
    }
}

impl QueuedRun {
    fn bytes(&self) -> usize {
        TICKET_BYTES * self.calls.len()
    }
}
