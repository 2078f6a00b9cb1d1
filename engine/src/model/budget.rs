//! The engine's one budget of memory, which its shards share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Payload;
use super::payload::Large;

/// Waiting calls may fill one part in this many of the budget with their inputs, and futures are
/// sure of as much.
pub(crate) const SHARES: usize = 4;

/// What has been spent of [`Limits::memory_bytes`](super::Limits::memory_bytes).
#[derive(Default)]
pub(crate) struct Budget {
    on_runs: AtomicUsize,
    on_waiting_calls: AtomicUsize,
}

/// Keeps the input of a waiting call in memory, which spares its attempt a read.
pub(crate) struct HeldInput {
    value: Arc<Large>,
    budget: Arc<Budget>,
}

impl Budget {
    pub(crate) fn spent(&self) -> usize {
        self.on_runs.load(Relaxed) + self.on_waiting_calls.load(Relaxed)
    }

    /// Hears that a cached run's size has changed.
    pub(crate) fn recount(&self, old_bytes: usize, new_bytes: usize) {
        self.on_runs.fetch_add(new_bytes.wrapping_sub(old_bytes), Relaxed);
    }

    /// Hears the same of the tickets of runs that have left memory. They leave less room for inputs.
    pub(crate) fn recount_tickets(&self, old_bytes: usize, new_bytes: usize) {
        self.on_waiting_calls.fetch_add(new_bytes.wrapping_sub(old_bytes), Relaxed);
    }

    /// Those that come first keep their room, as they are also the first to be needed.
    pub(crate) fn hold(self: &Arc<Self>, input: &Payload, limit: usize) -> Option<HeldInput> {
        let value = input.copy_in_memory()?;
        let spend =
            |spent: usize| Some(spent + value.bytes().len()).filter(|it| *it <= limit / SHARES);
        self.on_waiting_calls.fetch_update(Relaxed, Relaxed, spend).ok()?;
        Some(HeldInput { value, budget: self.clone() })
    }
}

impl Drop for HeldInput {
    fn drop(&mut self) {
        self.budget.on_waiting_calls.fetch_sub(self.value.bytes().len(), Relaxed);
    }
}
