//! Halting, resuming and closing a run, and passing it from one process to the next.

use musher_worker::StopReason;

use super::outcomes::Cause;
use super::txn::{Effect, RunTxn};
use crate::model::{Ending, EventKind, Interruption, Payload, Stall, StallKind};
use crate::projection::{OFFLINE_BUILD, Phase, Place};

impl RunTxn<'_> {
    /// Holds the run where it is, with a reason. The same reason is not recorded twice.
    pub(super) fn stall(&mut self, stall: Stall) {
        self.run.code.is_on_trial = false;
        if !self.run.is_open() {
            return;
        }
        // A reason that a new build lifts must not hide one that needs an operator.
        let stands = |old: &Stall| *old == stall || old.kind == StallKind::Interrupted;
        if !self.run.stall.as_ref().is_some_and(stands) {
            tracing::error!(run = &*self.run.id, reason = %stall, "a run has stalled");
            self.halt(EventKind::Stalled { stall, seen: self.run.code.handled });
        }
        self.emit(Effect::Stalled);
    }

    pub(super) fn halt(&mut self, event: EventKind) {
        self.record(event);
        self.drop_future();
        for op in self.run.operations.calls_where(|call| !call.has_attempt_out()) {
            self.release_call(op);
        }
    }

    pub(super) fn resume_halted(&mut self) {
        (self.run.code.has_news, self.run.code.is_on_trial) = (true, false);
        self.lift_halt();
    }

    /// Records that the run is neither paused nor stalled any more.
    pub(super) fn lift_halt(&mut self) {
        self.record(EventKind::Resumed);
        self.emit(Effect::Resumed);
        self.reconcile_calls();
    }

    pub(super) fn close(&mut self, ending: Ending) {
        let reason =
            if ending == Ending::TimedOut { StopReason::TimedOut } else { StopReason::Cancelled };
        for op in self.run.operations.calls_where(|_| true) {
            self.give_up_call(op, reason);
        }
        self.record(EventKind::Closed(ending));
        self.drop_future();
        // The feed holds only deliveries, but a query now needs the ending too.
        self.run.trim();
        self.emit(Effect::Closed);
    }

    /// Holds the run back until its queue has a place for it.
    pub(super) fn enqueue(&mut self) {
        self.halt(EventKind::Enqueued { seen: self.run.code.handled });
    }

    /// Hears that its queue has a place for it.
    pub(crate) fn admit(&mut self) {
        if self.run.place == Place::Awaited {
            self.record(EventKind::Admitted);
            self.run.code.has_news = true;
            self.reconcile_calls();
            // Its start was due when it was queued, even if the clock has gone back since.
            if !self.fire_timer() && !self.run.begun {
                self.record(EventKind::Began);
            }
        }
    }

    /// Ends a run that has just been made, and has nothing to do.
    pub(crate) fn end_unbegun(&mut self) {
        self.close(Ending::Completed(Payload::null()));
    }

    /// Takes up a run that has just been loaded. If it is stalled, and this process has not tried it
    /// yet, it gets another try.
    pub(crate) fn recover(&mut self, is_untried: bool) {
        let (stalled_before, is_new_build) =
            (self.run.stall.clone(), self.run.build != self.registry.build);
        // Requests that were recorded while the service was down are yet to reach the code.
        let has_offline_requests = self.run.is_open() && *self.run.build == *OFFLINE_BUILD;
        if has_offline_requests {
            self.note_build();
            self.run.code.has_news = true;
        }
        self.resume_lagging_turn();
        self.resume_job_stops();
        // A run with an attempt running never leaves memory, so this one's process has died.
        for op in self.run.operations.calls_where(|call| matches!(call.phase, Phase::Running)) {
            self.interrupt(op, Interruption::Crash, Cause::Left);
        }
        self.reconcile_calls();
        if has_offline_requests {
            self.resume_to_cancel();
        }
        let standing = stalled_before.filter(|stall| self.run.stall.as_ref() == Some(stall));
        let is_worth_trying = standing.is_some_and(|stall| match stall.kind {
            StallKind::Interrupted => false,
            StallKind::Crashing => is_new_build,
            _ => true,
        });
        if is_untried && is_worth_trying && !self.run.paused {
            match self.registry.check_run(self.run) {
                Ok(()) => (self.run.code.is_on_trial, self.run.code.has_news) = (true, true),
                Err(stall) => self.stall(stall),
            }
        }
    }

    /// Gives up on the attempts that are still running at the end of a shutdown. Jobs go on elsewhere.
    pub(crate) fn interrupt_attempts(&mut self) {
        for op in self.run.operations.calls_where(|call| matches!(call.phase, Phase::Running)) {
            self.interrupt(op, Interruption::Shutdown, Cause::Stopped(StopReason::Shutdown));
        }
    }
}
