//! What a shard does without being asked: work that falls due, and recovery.

use musher_storage::{Timestamp, Wake};

use super::Shard;
use super::retention::{Retention, Runs};
use crate::dispatch::Decision;
use crate::work::{Outcome, Report};

/// Work.
impl Shard {
    pub(super) fn start_assigned_work(&mut self) {
        for decision in self.dispatch.take_decisions() {
            match decision {
                Decision::Start { work, is_surplus } => {
                    self.update_ticket_holder(work.call.run, |txn| txn.start_work(work));
                    self.work.add_surplus(is_surplus.then_some(work));
                }
                Decision::Hold(call) => {
                    self.update_ticket_holder(call.run, |txn| txn.note_held(call.op))
                }
            }
        }
    }

    /// Hears from work that was handed out.
    pub(crate) fn handle_report(&mut self, report: Report) {
        let id = report.work();
        let has_ended = matches!(report, Report::Ended { .. });
        let abandoned = if has_ended { self.work.note_end(id.serial) } else { None };
        match (abandoned, report) {
            (
                Some(work),
                Report::Ended { outcome: it @ (Outcome::Done(_) | Outcome::Submitted(_)), .. },
            ) => {
                if let Err(error) =
                    self.with_run(id.call.run, |txn| txn.handle_late_outcome(&work, it))
                {
                    tracing::error!(%error, op = id.call.op, "a late result could not be recorded");
                }
            }
            (None, report) => self.update_cached(id.call.run, |txn| txn.handle_report(report)),
            _ => {}
        }
    }

    pub(super) fn take_back_surplus(&mut self) -> bool {
        let Some(overdue) = self.work.take_overdue_surplus(self.clock.uptime) else { return false };
        for work in overdue {
            if self.cache.get(work.call.run).is_some_and(|run| run.current_work(work).is_some()) {
                self.update_cached(work.call.run, |txn| txn.take_back(work));
            }
        }
        true
    }

    pub(super) fn fire_call_alarm(&mut self) -> bool {
        let due =
            self.cache.timers.next_call_alarm().filter(|(time, _)| *time <= self.clock.uptime);
        due.map(|(_, run)| self.update(run, |txn| txn.fire_call_alarm())).is_some()
    }
}

/// Timers and retention.
impl Shard {
    pub(super) fn next_wake(&self) -> Option<Wake> {
        self.cache.timers.next_wake(self.has_room_for_runs())
    }

    pub(super) fn has_room_for_runs(&self) -> bool {
        let is_too_busy = self.cache.timers.busy_runs * 5 >= self.registry.limits.busy_runs * 4;
        !is_too_busy && !self.dispatch.is_draining()
    }

    /// Attends to the run whose time came first, if any has.
    pub(super) fn wake_run(&mut self) -> bool {
        if self.cache.fill_wake_window(&mut self.log) {
            return true;
        }
        let Some(wake) = self.next_wake().filter(|(time, _)| *time <= self.clock.now) else {
            return false;
        };
        self.cache.timers.window.remove(wake);
        self.update(wake.1, |txn| _ = txn.fire_timer());
        true
    }

    pub(super) fn admit_run(&mut self) -> bool {
        if self.places.list_some(&self.cache, &mut self.log) {
            return true;
        }
        let run = self.places.next_admitted(self.has_room_for_runs());
        run.map(|run| self.update(run, |txn| txn.admit())).is_some()
    }

    pub(super) fn purge_some(&mut self) -> bool {
        self.with_retention(Retention::step)
    }

    pub(super) fn with_retention<T>(
        &mut self,
        act: impl FnOnce(&mut Retention, &mut Runs<'_>) -> T,
    ) -> T {
        let is_resending = !self.registry.is_offline()
            && (self.outbox.is_resending() || self.is_loading_busy_runs());
        let mut runs = Runs {
            cache: &self.cache,
            log: &mut self.log,
            registry: &self.registry,
            now: self.clock.now,
            is_partition: self.partition.is_some(),
            is_awaited: &|run| {
                is_resending || self.outbox.is_taker(run) || self.work.has_grace(run)
            },
        };
        act(&mut self.retention, &mut runs)
    }
}

/// Recovery.
impl Shard {
    /// Loading a stalled run gives it another try.
    pub(super) fn retry_stalled(&mut self) -> bool {
        let Some(runs) = self.recovery.next_stalled(&mut self.log) else { return false };
        runs.into_iter().for_each(|run| self.update(run, |_| {}));
        true
    }

    pub(super) fn is_loading_busy_runs(&self) -> bool {
        self.recovery.under_way_since().is_some()
            && self.cache.timers.window.has_any_due(Timestamp::EPOCH)
    }

    pub(super) fn note_recovery(&mut self) {
        let Some(opened_at) = self.recovery.under_way_since() else { return };
        let is_quiet = self.log.is_blank() && self.outbox.is_empty();
        if !self.cache.timers.window.has_any_due(opened_at)
            && !self.turns.is_any_delayed()
            && self.recovery.has_survived(is_quiet, &self.log)
        {
            self.mark_recovered();
        }
    }

    pub(super) fn mark_recovered(&mut self) {
        if let Some(opened_at) = self.recovery.under_way_since() {
            self.meters.recovery.set(self.clock.now.since(opened_at));
            self.recovery.finish(&mut self.log);
        }
    }
}
