//! Stalling and closing runs.

use super::Core;
use super::residents::Resident;
use crate::model::start::Edition;
use crate::workflow::{Continuation, SetAside};
use crate::{Ending, EventKind, Stall, StallKind, Start, StopReason};

impl Core {
    /// Holds a run where it is, with a reason. The same reason is not recorded twice.
    pub(super) fn stall(&mut self, run: &mut Resident, stall: Stall) {
        run.on_trial = false;
        if !run.is_open() {
            return;
        }
        self.recovery.note_tried(run.key);
        // A reason that a new build lifts must not hide one that needs an operator.
        let stands = run
            .stall
            .as_ref()
            .is_some_and(|old| *old == stall || old.kind == StallKind::Interrupted);
        if !stands {
            tracing::error!(run = &*run.id, reason = %stall, "a run has stalled");
            let was_halted = run.is_halted();
            self.record(run, EventKind::Stalled { stall, seen: run.handled });
            self.turns.drop_future(run);
            if !was_halted {
                self.dismiss_queued(run);
            }
        }
        self.notify_waiters(run);
    }

    pub(super) fn dismiss_queued(&mut self, run: &mut Resident) {
        for op in run.operations.calls_where(|call| !call.has_attempt_out()) {
            self.tend(run, op);
        }
    }

    /// Records that the run is neither paused nor stalled any more.
    pub(super) fn lift_halt(&mut self, run: &mut Resident) {
        self.record(run, EventKind::Resumed);
        self.recovery.forget(run.key);
        self.tend_all(run);
    }

    pub(super) fn close(&mut self, run: &mut Resident, ending: Ending) {
        let reason =
            if ending == Ending::TimedOut { StopReason::TimedOut } else { StopReason::Cancelled };
        for op in run.operations.calls_where(|_| true) {
            self.give_up_call(run, op, reason);
        }
        self.record(run, EventKind::Closed(ending));
        self.turns.drop_future(run);
        // The feed holds only deliveries, but a query now needs the ending too.
        run.feed = Vec::new();
        self.recovery.forget(run.key);
        self.retention.note_closed(&run.start.workflow, self.now);
        self.notify_waiters(run);
    }

    /// Both runs have the same id, so they always live together and can share a commit. The new
    /// one begins on a later step, or a workflow that only continues would never yield.
    pub(super) fn continue_as_new(&mut self, run: &mut Resident, next: Continuation) {
        self.close(run, Ending::Continued(self.coming_key()));
        let start = Start {
            workflow: next.workflow,
            input: next.input,
            build: self.registry.build.clone(),
            not_before: Some(self.now),
            previous: Some(run.key),
            origin: Some(run.origin()),
            seed: self.next_seed(),
            edition: Edition::LATEST,
            ..run.start.clone()
        };
        let mut successor = self.begin_history(run.id.clone(), start, run.last_at);
        next.carried.into_iter().for_each(|event| self.record(&mut successor, event));
        successor.set_aside = SetAside::from(successor.length);
        self.put_back(successor);
    }
}
