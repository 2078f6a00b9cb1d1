//! Telling jobs to stop, until they have been told.
//!
//! History says that a job is to be stopped, and later that it has been. In between its run counts
//! as busy, so every restart finds it and tries again.

use super::state::{Alarm, LiveStop};
use super::txn::{Effect, RunTxn};
use crate::model::{EventKind, Failure, Retry, invariant};
use crate::projection::{JobStop, Phase};
use crate::work::{Outcome, Report, Role, Work, WorkHandle, WorkId};

impl RunTxn<'_> {
    /// Has the call's job told to stop, if it has one out that has not been.
    pub(super) fn stop_job(&mut self, op: u32) {
        let call = self.run.call(op);
        let Phase::Elsewhere { handle, .. } = &call.phase else { return };
        // If this build lacks the job's code, a later one may have its `on_stop`.
        let may_have_on_stop = self.registry.activity(&call.name).map_or(true, |it| it.has_on_stop);
        if may_have_on_stop && !call.is_job_stopping {
            let (activity, handle) = (call.name.clone(), handle.clone());
            let stop = JobStop { activity, handle, round: call.round, submission: call.submission };
            self.record_job_stop(op, call.attempt, stop);
        }
    }

    pub(super) fn record_job_stop(&mut self, op: u32, attempt: u32, stop: JobStop) {
        let JobStop { activity, handle, round, submission } = stop;
        self.record(EventKind::JobStopping { op, attempt, activity, handle, round, submission });
        if !self.registry.is_offline() {
            self.enqueue_job_stop(op, attempt, 0);
        }
    }

    /// Takes up the stops that an earlier process left unfinished.
    pub(super) fn resume_job_stops(&mut self) {
        let unfinished: Vec<_> = self.run.job_stops.keys().copied().collect();
        unfinished.into_iter().for_each(|(op, attempt)| self.enqueue_job_stop(op, attempt, 0));
    }

    pub(super) fn retry_job_stop(&mut self, serial: u64) {
        let last = invariant(self.run.stops.remove(&serial), "only a failed stop is retried");
        self.enqueue_job_stop(last.op, last.attempt, last.failures);
    }

    fn enqueue_job_stop(&mut self, op: u32, attempt: u32, failures: u32) {
        // The job may have reported its own end meanwhile.
        let Some(stop) = self.run.job_stops.get(&(op, attempt)) else { return };
        match self.registry.activity(&stop.activity) {
            Ok(activity) if activity.has_on_stop => {
                let serial = self.enqueue_for_job(op, Role::StopJob, activity.index);
                let (has_ticket, handle, slow_at) = (true, None, None);
                let live = LiveStop { op, attempt, failures, has_ticket, handle, slow_at };
                self.run.stops.insert(serial, live);
            }
            Ok(_) => {
                let failure = Some(Failure::permanent("the job has no `on_stop`"));
                self.record(EventKind::JobStopped { op, attempt, failure });
            }
            Err(_) => {
                let (run, activity) = (&*self.run.id, &*stop.activity);
                tracing::error!(run, activity, "a job cannot be stopped without its code");
            }
        }
    }

    pub(super) fn start_job_stop(&mut self, id: WorkId) {
        let earlier = self.earlier_call(id.call.op).unwrap_or_default();
        let &mut LiveStop { op, attempt, .. } = self.live_stop(id.serial);
        let Some(stop) = self.run.job_stops.get(&(op, attempt)) else {
            self.run.stops.remove(&id.serial);
            return self.leave(id.serial);
        };
        let activity = self.registry.activity(&stop.activity).ok().map(|it| it.index);
        let handle = WorkHandle::new(Work {
            id,
            activity: invariant(activity, "only a known activity gets a slot"),
            is_async: false,
            argument: stop.handle.clone(),
            run_id: self.run.id.clone(),
            attempt,
            round: stop.round,
            submission: stop.submission,
            priority: i32::MAX,
            seed: self.run.start.seed,
            earlier,
            token_key: self.run.start.token_key(),
            progress: self.run.operations.activity(op).and_then(|call| call.progress.clone()),
            is_first: false,
            is_timed: true,
        });
        self.live_stop(id.serial).handle = Some(handle.clone());
        self.effects.work.push(handle);
    }

    fn live_stop(&mut self, serial: u64) -> &mut LiveStop {
        invariant(self.run.stops.get_mut(&serial), "a stop keeps its ticket")
    }

    pub(super) fn handle_job_stop_report(&mut self, report: Report) {
        let serial = report.work().serial;
        let Some(live) = self.run.stops.get_mut(&serial).filter(|live| live.has_ticket) else {
            return;
        };
        match report {
            Report::Began { uptime, .. } => {
                let time = *live.slow_at.insert(uptime + self.registry.limits.grace);
                self.run.alarms.insert((time, Alarm::SlowStop { serial }));
            }
            Report::Progressed { .. } | Report::Emitted { .. } => {}
            Report::Ended { outcome, .. } => self.end_job_stop(serial, outcome),
        }
    }

    /// A stop has no timeout, so one that hangs must not keep a slot from other work.
    pub(super) fn write_off_job_stop(&mut self, serial: u64) {
        let handle = self.run.stops.get_mut(&serial).and_then(|live| live.handle.take());
        self.emit(Effect::SlowStop(serial, invariant(handle, "only a running stop is slow")));
    }

    fn end_job_stop(&mut self, serial: u64, outcome: Outcome) {
        let LiveStop { op, attempt, failures, slow_at, .. } =
            invariant(self.run.stops.remove(&serial), "a stop keeps its ticket");
        if let Some(time) = slow_at {
            self.run.alarms.remove(&(time, Alarm::SlowStop { serial }));
        }
        self.leave(serial);
        let failure = match outcome {
            // There is nothing to record if the job has meanwhile reported its own end.
            _ if !self.run.job_stops.contains_key(&(op, attempt)) => return,
            Outcome::Done(_) => {
                return self.record(EventKind::JobStopped { op, attempt, failure: None });
            }
            // The job runs on whatever the cause, so no failure is permanent here.
            Outcome::Failed(failure) => Failure::new(failure.message()),
            Outcome::Undecodable(problem) => Failure::new(problem),
            _ => Failure::new("`on_stop` did not finish"),
        };
        tracing::warn!(run = &*self.run.id, op, %failure, "could not stop a job");
        let failures = failures + 1;
        let delay = Retry::forever().delay(failures, &failure, 0.0);
        let time = self.clock.uptime + invariant(delay, "a stop is retried for ever");
        let (has_ticket, handle, slow_at) = (false, None, None);
        let live = LiveStop { op, attempt, failures, has_ticket, handle, slow_at };
        self.run.stops.insert(serial, live);
        self.run.alarms.insert((time, Alarm::RetryStop { serial }));
    }
}
