//! Durable timers and deadlines.

use musher_storage::Wake;

use super::residents::Resident;
use super::{Core, agenda};
use crate::projection::{Operation, Phase};
use crate::{Ending, EventKind, Timeout, Timestamp};

impl Core {
    pub(super) fn next_wake(&self) -> Option<Timestamp> {
        self.next_run_to_wake().map(|(time, _)| time)
    }

    /// Waking an idle run adds to the load, so that waits while there is too much already. One that
    /// the last process left busy does not wait: it may hold a place in a queue, or owe a message.
    fn next_run_to_wake(&self) -> Option<Wake> {
        let idle =
            [self.residents.next_idle_alarm(), self.agenda.first()].into_iter().flatten().min();
        let has_room = !self.is_too_busy_to_wake() && !self.calls.dispatch.is_draining();
        let idle = idle.filter(|(time, _)| has_room || *time == Timestamp::EPOCH);
        idle.into_iter().chain(self.residents.next_busy_alarm()).min()
    }

    fn is_too_busy_to_wake(&self) -> bool {
        self.residents.busy() * 5 >= self.registry.limits.busy_runs * 4
    }

    /// Attends to the run whose time came first, if any has.
    pub(super) fn wake_run(&mut self) -> bool {
        if let Some(after) = self.agenda.wanted() {
            match self.log.wakes(after, agenda::PAGE) {
                Ok(page) => self.agenda.extend(page, |(_, key)| self.residents.get(*key).is_some()),
                Err(error) => self.log.fail(error),
            }
            return true;
        }
        let Some(wake) = self.next_run_to_wake().filter(|(time, _)| *time <= self.now) else {
            return false;
        };
        self.agenda.remove(wake);
        self.attend(wake.1, |core, run| _ = core.ring_run_alarm(run));
        true
    }

    /// Acts on the run's earliest alarm, if it is due. One at a time lets the code cancel the next.
    pub(super) fn ring_run_alarm(&mut self, run: &mut Resident) -> bool {
        let now = self.now;
        let is_due = |time: Option<Timestamp>| time.is_some_and(|time| time <= now);
        if !is_due(run.next_alarm()) || self.fault().is_some() {
            return false;
        }
        if is_due(run.start.deadline) {
            self.close_by_force(run, Ending::TimedOut);
        } else if !run.begun {
            self.record(run, EventKind::Began);
        } else if let Some((due, op)) = run.operations.next_alarm() {
            self.meters.timer_lag.record(now.since(due));
            match run.operations.get(op) {
                Some(operation) if is_due(operation.wait_deadline()) => self.stop_waiting(run, op),
                Some(Operation::Activity(call)) if is_due(call.total_deadline()) => {
                    self.time_out(run, op, Timeout::Total);
                }
                Some(Operation::Activity(call)) if matches!(call.phase, Phase::Backoff { .. }) => {
                    self.record(run, EventKind::RetryDue { op });
                    self.tend(run, op);
                }
                Some(Operation::Activity(_)) => self.time_out(run, op, Timeout::Attempt),
                _ => self.record(run, EventKind::TimerFired { op }),
            }
        }
        true
    }
}
