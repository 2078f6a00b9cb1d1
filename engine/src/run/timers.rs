//! Durable timers and deadlines.

use musher_storage::Timestamp;

use super::txn::RunTxn;
use crate::model::{Ending, EventKind, Timeout, invariant};
use crate::projection::{Operation, Phase};

impl RunTxn<'_> {
    /// A request takes its place after whatever was already due.
    pub(crate) fn fire_due_timers(&mut self) {
        while self.fire_timer() {}
    }

    /// Acts on the run's earliest timer, if it is due. One at a time lets the code cancel the next.
    pub(crate) fn fire_timer(&mut self) -> bool {
        if !self.is_due(self.run.next_alarm()) {
            return false;
        }
        if self.is_due(self.run.start.deadline) {
            self.close_by_force(Ending::TimedOut);
        } else if self.run.needs_place() {
            self.enqueue();
        } else if !self.run.begun {
            self.record(EventKind::Began);
        } else {
            let (_, op) = invariant(self.run.operations.next_alarm(), "a due timer has a cause");
            self.fire_operation_timer(op);
        }
        true
    }

    fn fire_operation_timer(&mut self, op: u32) {
        match invariant(self.run.operations.get(op), "only an open operation has a timer") {
            operation if self.is_due(operation.wait_deadline()) => self.stop_waiting(op),
            Operation::Activity(call) if self.is_due(call.total_deadline()) => {
                self.time_out(op, Timeout::Total)
            }
            Operation::Activity(call) if matches!(call.phase, Phase::Backoff { .. }) => {
                self.record(EventKind::RetryDue { op });
                self.reconcile_call(op);
            }
            Operation::Activity(_) => self.time_out(op, Timeout::Attempt),
            _ => self.record(EventKind::TimerFired { op }),
        }
    }

    fn is_due(&self, time: Option<Timestamp>) -> bool {
        time.is_some_and(|time| time <= self.clock.now)
    }
}
