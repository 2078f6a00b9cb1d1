//! Work that has been given up on, and may yet succeed.
//!
//! Its result cannot change the call's outcome, but its effect is real, so history keeps it.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::calls::Working;
use super::residents::Resident;
use super::{Core, Effect};
use crate::activity::{ActivityDef, Line, OpId, Outcome, WorkId};
use crate::model::uptime::Uptime;
use crate::projection::{JobStop, Submission};
use crate::{AttemptEnd, Error, EventKind, Payload, RunKey, Token};

/// By serial. Work stays here until it reports, however long after its grace that is.
#[derive(Default)]
pub(super) struct Abandoned {
    work: FxHashMap<u64, AbandonedWork>,
    graces: BTreeSet<(Uptime, u64)>,
    runs_in_grace: BTreeSet<(RunKey, u64)>,
}

struct AbandonedWork {
    call: OpId,
    def: Arc<ActivityDef>,
    attempt: u32,
    round: u32,
    submission: u32,
    line: Arc<Line>,
    grace_end: Uptime,
}

impl Abandoned {
    pub(super) fn next_grace_end(&self) -> Option<Uptime> {
        self.graces.first().map(|(time, _)| *time)
    }

    pub(super) fn has_grace(&self, run: RunKey) -> bool {
        self.runs_in_grace.range((run, 0)..=(run, u64::MAX)).next().is_some()
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &Arc<Line>> {
        self.work.values().map(|work| &work.line)
    }

    fn insert(&mut self, serial: u64, work: AbandonedWork) {
        self.graces.insert((work.grace_end, serial));
        self.runs_in_grace.insert((work.call.run, serial));
        self.work.insert(serial, work);
    }

    fn end_grace(&mut self, serial: u64) -> Option<&AbandonedWork> {
        let work = self.work.get(&serial)?;
        self.graces.remove(&(work.grace_end, serial));
        self.runs_in_grace.remove(&(work.call.run, serial));
        Some(work)
    }

    fn remove(&mut self, serial: u64) -> Option<AbandonedWork> {
        self.end_grace(serial);
        self.work.remove(&serial)
    }
}

impl Core {
    /// Goes on listening for work whose attempt is about to be recorded as ended.
    pub(super) fn listen_for_late_result(&mut self, run: &Resident, op: u32, working: Working) {
        let Some(call) = run.operations.activity(op) else { return };
        let Ok(def) = self.registry.activity(&call.name).cloned() else { return };
        let work = AbandonedWork {
            call: OpId { run: run.key, op },
            def,
            attempt: call.attempt,
            round: call.round,
            submission: call.submission,
            line: working.line,
            grace_end: self.uptime + self.registry.limits.grace,
        };
        self.abandoned.insert(working.serial, work);
    }

    /// Ends the earliest grace, if its time has come.
    pub(super) fn end_grace(&mut self) -> bool {
        let due = self.abandoned.graces.first().filter(|(time, _)| *time <= self.uptime).copied();
        let Some(work) = due.and_then(|(_, serial)| self.abandoned.end_grace(serial)) else {
            return false;
        };
        self.log.afterwards(Effect::LoseInterest(work.line.clone()));
        true
    }

    pub(super) fn abandoned_work_ended(&mut self, id: WorkId, outcome: Outcome) {
        let Some(work) = self.abandoned.remove(id.serial) else { return };
        let OpId { run: key, op } = work.call;
        let recorded = match outcome {
            Outcome::Done(output) => self.visit(key, |core, run| {
                if work.def.is_job {
                    return core.record_late_job_result(run, op, work.submission, output);
                }
                core.record_late_result(run, op, work.attempt, output);
                Ok(())
            }),
            Outcome::Submitted(handle) => {
                self.visit(key, |core, run| core.record_late_submission(run, &work, handle))
            }
            _ => Ok(()),
        };
        if let Err(error) = recorded {
            let activity = &*work.def.name;
            tracing::error!(%error, activity, op, "a late result could not be recorded");
        }
    }

    /// Keeps what a callback reports under a token that has become void.
    pub(super) fn record_late_callback(
        &mut self,
        run: &mut Resident,
        token: &Token,
        output: Payload,
    ) -> Result<(), Error> {
        self.check_history_room(run)?;
        self.record_late_job_result(run, token.call.op, token.submission, output)
    }

    /// A job can report more than once, by callbacks and by a poll, and only news is recorded.
    fn record_late_job_result(
        &mut self,
        run: &mut Resident,
        op: u32,
        submission: u32,
        output: Payload,
    ) -> Result<(), Error> {
        let events = self.log.history(run)?;
        let Submission { attempt, end } = Submission::find(&events, op, submission);
        let is_repeat = events.iter().any(|event| match &event.kind {
            EventKind::LateResult { op: other, attempt: number, output: earlier } => {
                (*other, *number) == (op, attempt)
                    && self.registry.payloads.are_equal(earlier, &output).unwrap_or(false)
            }
            _ => false,
        });
        if end != Some(&AttemptEnd::Succeeded) && !is_repeat {
            self.record_late_result(run, op, attempt, output);
        }
        Ok(())
    }

    /// A job got through after all. Unless a later attempt has it in hand, it must be stopped.
    fn record_late_submission(
        &mut self,
        run: &mut Resident,
        work: &AbandonedWork,
        handle: Payload,
    ) -> Result<(), Error> {
        let AbandonedWork { call: OpId { op, .. }, attempt, round, submission, .. } = *work;
        let is_inherited =
            run.operations.activity(op).is_some_and(|it| it.submission == submission);
        if is_inherited {
            return Ok(());
        }
        let events = self.log.history(run)?;
        if Submission::find(&events, op, submission).end == Some(&AttemptEnd::Succeeded) {
            return Ok(());
        }
        if work.def.cancel.is_some() {
            let activity = work.def.name.clone();
            self.record_job_stop(run, op, attempt, JobStop { activity, handle, round, submission });
        } else {
            self.record_late_result(run, op, attempt, handle);
        }
        Ok(())
    }

    fn record_late_result(&mut self, run: &mut Resident, op: u32, attempt: u32, output: Payload) {
        tracing::warn!(run = &*run.id, op, attempt, "a late result has reached no code");
        self.meters.dropped_results.increment(1);
        self.record(run, EventKind::LateResult { op, attempt, output });
    }

    pub(super) fn record_dropped_result(&mut self, run: &mut Resident, op: u32) {
        tracing::warn!(run = &*run.id, op, "a call's result has reached no code");
        self.meters.dropped_results.increment(1);
        self.record(run, EventKind::ResultDropped { op });
    }
}
