//! Successes of work that had been given up on.
//!
//! They cannot change the call's outcome, but their effects are real, so history keeps them.

use super::txn::{Abandoned, RunTxn};
use crate::model::{AttemptEnd, Error, EventKind, Payload};
use crate::projection::{JobStop, Submission};
use crate::work::Outcome;

impl RunTxn<'_> {
    pub(crate) fn handle_late_outcome(
        &mut self,
        work: &Abandoned,
        outcome: Outcome,
    ) -> Result<(), Error> {
        let op = work.id.call.op;
        match outcome {
            Outcome::Done(output) if self.registry.activities[work.activity].is_job => {
                self.record_late_job_result(op, work.submission, output)?;
            }
            Outcome::Done(output) => self.record_late_result(op, work.attempt, output),
            Outcome::Submitted(handle) => self.record_late_submission(work, handle)?,
            _ => {}
        }
        Ok(())
    }

    /// A job can report more than once, by callbacks and by a poll, and only news is recorded.
    pub(super) fn record_late_job_result(
        &mut self,
        op: u32,
        submission: u32,
        output: Payload,
    ) -> Result<(), Error> {
        let events = self.history()?;
        let Submission { attempt, end } = Submission::find(&events, op, submission);
        let is_repeat = events.iter().any(|event| match &event.kind {
            EventKind::LateResult { op: other, attempt: number, output: earlier } => {
                (*other, *number) == (op, attempt)
                    && self.registry.payloads.are_equal(earlier, &output).unwrap_or(false)
            }
            _ => false,
        });
        if end != Some(&AttemptEnd::Succeeded) && !is_repeat {
            self.record_late_result(op, attempt, output);
        }
        Ok(())
    }

    /// A job got through after all. Unless a later attempt has it in hand, it must be stopped.
    fn record_late_submission(&mut self, work: &Abandoned, handle: Payload) -> Result<(), Error> {
        let (op, &Abandoned { attempt, round, submission, .. }) = (work.id.call.op, work);
        let is_inherited =
            self.run.operations.activity(op).is_some_and(|it| it.submission == submission);
        if is_inherited
            || Submission::find(&self.history()?, op, submission).end
                == Some(&AttemptEnd::Succeeded)
        {
            return Ok(());
        }
        let activity = &self.registry.activities[work.activity];
        if activity.has_on_stop {
            let activity = activity.name.clone();
            self.record_job_stop(op, attempt, JobStop { activity, handle, round, submission });
        } else {
            self.record_late_result(op, attempt, handle);
        }
        Ok(())
    }

    fn record_late_result(&mut self, op: u32, attempt: u32, output: Payload) {
        tracing::warn!(run = &*self.run.id, op, attempt, "a late result has reached no code");
        self.record(EventKind::LateResult { op, attempt, output });
    }

    pub(super) fn record_dropped_result(&mut self, op: u32) {
        tracing::warn!(run = &*self.run.id, op, "a call's result has reached no code");
        self.record(EventKind::ResultDropped { op });
    }
}
