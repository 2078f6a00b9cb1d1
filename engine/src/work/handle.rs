//! What the engine shares with one piece of work, across threads.

use std::sync::Arc;

use musher_worker::{Control, Heartbeat};
use parking_lot::Mutex;

use super::Work;
use super::items::Items;
use crate::model::Payload;
use crate::model::uptime::Uptime;

/// The shard keeps it until the work has reported, and so mostly frees it on the thread that made it.
pub(crate) struct WorkHandle {
    pub(crate) work: Work,
    pub(crate) control: Control,
    /// Stopped when not even a late result is waited for, which drops an async attempt.
    pub(crate) interest: Control,
    pub(crate) heartbeat: Heartbeat<Uptime, Payload>,
    pub(crate) items: Items,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    phase: Phase,
    kept: Option<Box<dyn Send>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Waiting,
    Running,
    Over,
}

impl WorkHandle {
    pub(crate) fn new(work: Work) -> Arc<Self> {
        let (control, interest, heartbeat, items, state) = Default::default();
        Arc::new(Self { work, control, interest, heartbeat, items, state })
    }

    /// Returns false if the work has been taken back, and must not run.
    pub(crate) fn begin(&self) -> bool {
        self.leave_waiting(Phase::Running)
    }

    /// Returns true if the work has not begun. It then never does, and reports nothing.
    pub(crate) fn take_back(&self) -> bool {
        self.leave_waiting(Phase::Over)
    }

    #[cfg(all(test, feature = "postgres"))]
    pub(crate) fn is_waiting(&self) -> bool {
        self.state.lock().phase == Phase::Waiting
    }

    /// Whether it is yet to end, and has not been written off.
    #[cfg(all(test, feature = "postgres"))]
    pub(crate) fn is_awaited(&self) -> bool {
        let state = self.state.lock();
        state.phase != Phase::Over && state.kept.is_none()
    }

    pub(crate) fn end(&self) {
        let ended = State { phase: Phase::Over, kept: None };
        let earlier = std::mem::replace(&mut *self.state.lock(), ended);
        // Outside the lock, since what it kept may take others.
        drop(earlier);
    }

    /// Drops `guard` when the work ends, even if its shard has gone by then.
    pub(crate) fn keep_until_end(&self, guard: impl Send + 'static) {
        let mut state = self.state.lock();
        if state.phase != Phase::Over {
            state.kept = Some(Box::new(guard));
        }
    }

    /// Drops an async attempt at its next `await`, if it has been told to stop.
    pub(crate) fn lose_interest(&self) {
        if let Some(reason) = self.control.stop_reason() {
            self.interest.stop(reason);
        }
    }

    fn leave_waiting(&self, next: Phase) -> bool {
        let mut state = self.state.lock();
        let was_waiting = state.phase == Phase::Waiting;
        if was_waiting {
            state.phase = next;
        }
        was_waiting
    }
}
