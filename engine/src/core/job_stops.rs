//! Telling jobs to stop, until they have been told.
//!
//! History says that a job is to be stopped, and later that it has been. In between its run counts
//! as busy, so every restart finds it and tries again.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::residents::Resident;
use super::{Core, Effect};
use crate::activity::{OpId, Outcome, Role, Work, WorkId};
use crate::model::uptime::Uptime;
use crate::projection::{JobStop, Phase};
use crate::{EventKind, Failure, Retry, RunKey};

#[derive(Default)]
pub(super) struct JobStops {
    /// By the serial of their work.
    running: FxHashMap<u64, Try>,
    /// By their time, then the serial of the try that failed.
    retries: BTreeMap<(Uptime, u64), Try>,
    /// The runs with a job that could not be told at the first try.
    troubled: FxHashSet<RunKey>,
}

#[derive(Clone, Copy)]
struct Try {
    call: OpId,
    attempt: u32,
    failures: u32,
}

impl JobStops {
    pub(super) fn is_running(&self, work: WorkId) -> bool {
        self.running.contains_key(&work.serial)
    }

    pub(super) fn next_retry(&self) -> Option<Uptime> {
        self.retries.keys().next().map(|(time, _)| *time)
    }

    pub(super) fn is_troubled(&self, run: &Resident) -> bool {
        !run.job_stops.is_empty() && self.troubled.contains(&run.key)
    }
}

impl Core {
    /// Has the call's job told to stop, if it has one out that has not been.
    pub(super) fn stop_job(&mut self, run: &mut Resident, op: u32) {
        let Some(call) = run.operations.activity(op).filter(|call| !call.is_job_stopping) else {
            return;
        };
        // If this build lacks the job's code, a later one may have its `on_stop`.
        let has_no_stop = self.registry.activity(&call.name).is_ok_and(|def| def.cancel.is_none());
        if let (Phase::Elsewhere { handle, .. }, false) = (&call.phase, has_no_stop) {
            let (activity, handle) = (call.name.clone(), handle.clone());
            let stop = JobStop { activity, handle, round: call.round, submission: call.submission };
            self.record_job_stop(run, op, call.attempt, stop);
        }
    }

    pub(super) fn record_job_stop(
        &mut self,
        run: &mut Resident,
        op: u32,
        attempt: u32,
        stop: JobStop,
    ) {
        let JobStop { activity, handle, round, submission } = stop;
        self.record(
            run,
            EventKind::JobStopping { op, attempt, activity, handle, round, submission },
        );
        if !self.is_offline() {
            self.try_job_stop(run, Try { call: OpId { run: run.key, op }, attempt, failures: 0 });
        }
    }

    /// Takes up the stops that an earlier process left unfinished.
    pub(super) fn resume_job_stops(&mut self, run: &mut Resident) {
        let unfinished: Vec<_> = run.job_stops.keys().copied().collect();
        for (op, attempt) in unfinished {
            self.try_job_stop(run, Try { call: OpId { run: run.key, op }, attempt, failures: 0 });
        }
    }

    /// Tries the earliest failed stop again, if its time has come.
    pub(super) fn retry_job_stop(&mut self) -> bool {
        let first = self.job_stops.retries.first_entry();
        let Some(due) = first.filter(|first| first.key().0 <= self.uptime) else { return false };
        let next = due.remove();
        self.attend(next.call.run, |core, run| core.try_job_stop(run, next));
        true
    }

    fn try_job_stop(&mut self, run: &mut Resident, next: Try) {
        let Some(stop) = run.job_stops.get(&(next.call.op, next.attempt)) else {
            return self.finish_job_stop(run, next, None);
        };
        let Ok(def) = self.registry.activity(&stop.activity).cloned() else {
            let activity = &*stop.activity;
            tracing::error!(run = &*run.id, activity, "a job cannot be stopped without its code");
            self.job_stops.troubled.insert(run.key);
            return;
        };
        if def.cancel.is_none() {
            let failure = Failure::permanent("the job has no `on_stop`");
            return self.finish_job_stop(run, next, Some(failure));
        }
        let (id, line) = self.calls.begin_work(next.call, None);
        self.job_stops.running.insert(id.serial, next);
        self.log.afterwards(Effect::Run(Work {
            id,
            role: Role::CancelJob,
            def,
            argument: stop.handle.clone(),
            run_id: run.id.clone(),
            attempt: next.attempt,
            round: stop.round,
            submission: stop.submission,
            seed: run.start.seed,
            token_key: run.start.token_key(),
            progress: run.operations.activity(next.call.op).and_then(|it| it.progress.clone()),
            line,
            timed: false,
        }));
    }

    pub(super) fn job_stop_ended(&mut self, work: WorkId, outcome: Outcome) {
        let Some(mut ended) = self.job_stops.running.remove(&work.serial) else { return };
        let failure = match outcome {
            Outcome::Done(_) => None,
            // The job runs on whatever the cause, so no failure is permanent here.
            Outcome::Failed(failure) => Some(Failure::new(failure.message())),
            Outcome::Undecodable(problem) => Some(Failure::new(problem)),
            _ => Some(Failure::new("`on_stop` panicked")),
        };
        ended.failures += 1;
        let delay = failure.as_ref().and_then(|it| Retry::forever().delay(ended.failures, it, 0.0));
        self.attend(ended.call.run, |core, run| {
            if let Some(failure) = &failure {
                tracing::warn!(run = &*run.id, op = ended.call.op, %failure, "could not stop a job");
            }
            let Some(delay) = delay else { return core.finish_job_stop(run, ended, failure) };
            core.job_stops.retries.insert((core.uptime + delay, work.serial), ended);
            core.job_stops.troubled.insert(run.key);
        });
    }

    /// There is nothing to record if the job has meanwhile reported its own end.
    fn finish_job_stop(&mut self, run: &mut Resident, last: Try, failure: Option<Failure>) {
        let (op, attempt) = (last.call.op, last.attempt);
        if run.job_stops.contains_key(&(op, attempt)) {
            self.record(run, EventKind::JobStopped { op, attempt, failure });
        }
        if run.job_stops.is_empty() {
            self.job_stops.troubled.remove(&run.key);
        }
    }
}
