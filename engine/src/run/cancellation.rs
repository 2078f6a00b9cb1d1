//! Cancelling a run, and the operations that its code no longer wants.

use musher_worker::StopReason;

use super::outcomes::Cause;
use super::txn::{Effect, RunTxn};
use crate::model::{AttemptEnd, Ending, EventKind, Failure, OnCancel, OnParentClose, StallKind};
use crate::projection::Operation;
use crate::work::Role;

impl RunTxn<'_> {
    /// Asks the run to cancel. Asking again, or after it has ended, records no second request.
    pub(crate) fn cancel(&mut self) {
        if self.run.is_open() && !self.run.cancel_requested {
            let has_done_nothing = !self.run.begun && self.run.start.origin.is_none();
            self.record(EventKind::CancelRequested);
            if has_done_nothing {
                self.close_by_force(Ending::Cancelled);
            }
        }
        self.resume_to_cancel();
    }

    /// Lets a cancelled run that waits for an operator wind up, if its workflow asks for that.
    pub(super) fn resume_to_cancel(&mut self) {
        let is_interrupted =
            self.run.stall.as_ref().is_some_and(|it| it.kind == StallKind::Interrupted);
        let awaits_operator = self.run.is_open() && (self.run.paused || is_interrupted);
        let workflow = self.registry.workflows.get(&*self.run.start.workflow);
        if awaits_operator
            && self.run.cancel_requested
            && workflow.is_some_and(|it| it.resumes_on_cancel)
        {
            self.resume_halted();
        }
    }

    /// Cancels an operation for the code. One that has ended, or is being cancelled, is left be.
    pub(super) fn cancel_operation(&mut self, op: u32) {
        match self.run.operations.get(op) {
            Some(Operation::Timer { .. }) => {}
            Some(Operation::Child { start, cancelled_at: None, .. }) => {
                let action = start.on_cancel;
                if action != OnCancel::Abandon {
                    self.record(EventKind::OperationCancelling { op });
                }
                if action.waits() {
                    return;
                }
            }
            Some(Operation::Activity(call)) if !call.is_cancelling() => {
                let may_have_effect = call.has_attempt_out() || call.interrupted;
                if call.policy().cancel_action().waits() && may_have_effect {
                    return self.ask_to_stop(op);
                }
            }
            _ => return,
        }
        self.stop_waiting(op);
    }

    fn ask_to_stop(&mut self, op: u32) {
        self.record(EventKind::OperationCancelling { op });
        self.stop_job(op);
        let work = self.run.calls.get(op).and_then(|live| live.work.as_ref());
        if let Some(attempt) = work.filter(|work| work.id.role == Role::Attempt) {
            self.emit(Effect::Stop(attempt.handle.clone(), StopReason::Cancelled));
        }
    }

    /// Ends an operation as cancelled, whatever becomes of its work.
    pub(super) fn stop_waiting(&mut self, op: u32) {
        self.give_up_call(op, StopReason::Cancelled);
        self.fail_operation(op, Failure::cancelled());
    }

    /// For a run that is about to end, which stops all that it has open but such a child.
    pub(super) fn cancel_surviving_child(&mut self, op: u32) {
        if let Some(Operation::Child { start, cancelled_at: None, .. }) =
            self.run.operations.get(op)
            && start.on_parent_close == OnParentClose::Abandon
            && start.on_cancel != OnCancel::Abandon
        {
            self.record(EventKind::OperationCancelling { op });
        }
    }

    /// Stops waiting for a call, and tells its attempt unless its policy is to abandon it.
    pub(super) fn give_up_call(&mut self, op: u32, reason: StopReason) {
        let action = self.run.operations.activity(op).map(|call| call.policy().cancel_action());
        let cause =
            if action == Some(OnCancel::Abandon) { Cause::Left } else { Cause::Stopped(reason) };
        self.end_any_attempt(op, AttemptEnd::Cancelled, cause);
        self.release_call(op);
    }
}
