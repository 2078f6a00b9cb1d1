//! What operators can do to a run.

use musher_worker::StopReason;

use super::outcomes::Cause;
use super::txn::RunTxn;
use crate::model::{AttemptEnd, Ending, Error, EventKind, OnInterrupt, Payload, StallKind};
use crate::projection::{ActivityCall, Phase, Run};

const SUPERSEDED: Cause = Cause::Stopped(StopReason::Superseded);

impl RunTxn<'_> {
    /// Ends the run without letting its code take another step.
    pub(crate) fn terminate(&mut self, reason: String) {
        if self.run.is_open() {
            self.close_by_force(Ending::Terminated(reason));
        }
    }

    pub(crate) fn pause(&mut self) -> Result<(), Error> {
        self.run.must_be_open("be paused")?;
        if !self.run.paused {
            self.run.code.is_on_trial = false;
            self.halt(EventKind::Paused { seen: self.run.code.handled });
        }
        Ok(())
    }

    /// Lets a paused run go on, or gives a stalled one another try.
    pub(crate) fn resume(&mut self) -> Result<(), Error> {
        self.run.must_be_open("be resumed")?;
        let hidden = self
            .run
            .stall
            .clone()
            .filter(|it| self.run.paused && it.kind == StallKind::Interrupted);
        match hidden.filter(|_| self.has_undecided_calls()) {
            // To end a pause is no decision to repeat what may have had its effect.
            Some(stall) => {
                self.record(EventKind::Resumed);
                self.stall(stall);
            }
            None if self.run.paused || self.run.stall.is_some() => self.resume_halted(),
            None => {}
        }
        Ok(())
    }

    /// Resumes the run, and lets its code set aside the signals up to `position` that it cannot read.
    pub(crate) fn skip_signal(&mut self, position: u32) -> Result<(), Error> {
        self.run.must_be_open("skip a signal")?;
        self.registry.check_online("skip a signal")?;
        let event = self.history()?.into_iter().nth(position as usize);
        if !event.is_some_and(|it| matches!(it.kind, EventKind::SignalReceived { .. })) {
            let id = &self.run.id;
            return Err(Error::Unknown(format!(
                "event {position} of `{id}` is not a signal; give the number that its stall names"
            )));
        }
        self.run.code.set_aside.skipped_before = position + 1;
        self.resume()
    }

    /// Starts a call's next attempt without delay, giving up on one that is out.
    pub(crate) fn retry_now(&mut self, op: u32) -> Result<(), Error> {
        check_open_call(self.run, op)?;
        self.overrule_call(op, EventKind::RetryDue { op });
        Ok(())
    }

    /// Retries every call that waits for its next attempt's time, or for a decision.
    pub(crate) fn retry_waiting(&mut self) -> Result<(), Error> {
        let waits = |call: &ActivityCall| {
            matches!(call.phase, Phase::Backoff { .. })
                || (call.interrupted && !call.has_attempt_out())
        };
        let calls = self.run.operations.calls_where(waits);
        if calls.is_empty() {
            return Err(self.run.cannot("retry a call, since none of its calls waits for that"));
        }
        calls.into_iter().try_for_each(|op| self.retry_now(op))
    }

    pub(crate) fn supply_result(&mut self, op: u32, output: Payload) -> Result<(), Error> {
        check_open_call(self.run, op)?;
        self.check_can_store_value()?;
        self.check_output(op, &output)?;
        self.overrule_call(op, EventKind::OperationCompleted { op, output });
        Ok(())
    }

    fn overrule_call(&mut self, op: u32, decision: EventKind) {
        self.end_any_attempt(op, AttemptEnd::Superseded, SUPERSEDED);
        self.record(decision);
        self.reconcile_call(op);
        self.resume_if_decided();
    }

    /// Resumes a run that stalled for a decision about its calls, once none is left undecided.
    pub(super) fn resume_if_decided(&mut self) {
        let kind = self.run.stall.as_ref().map(|stall| stall.kind);
        if matches!(kind, Some(StallKind::Interrupted | StallKind::Crashing))
            && !self.run.paused
            && !self.has_undecided_calls()
        {
            self.resume_halted();
        }
    }

    fn has_undecided_calls(&self) -> bool {
        self.run.operations.activities().any(|(_, call)| {
            let by_policy = call.policy().interrupt_action() == OnInterrupt::Stall;
            let by_crashes = call.crashes >= self.registry.limits.crashes;
            call.interrupted && !call.has_attempt_out() && (by_policy || by_crashes)
        })
    }
}

fn check_open_call(run: &Run, op: u32) -> Result<(), Error> {
    run.must_be_open("have a call changed")?;
    if run.operations.activity(op).is_some() {
        return Ok(());
    }
    let calls = run.operations.activities().take(20);
    let open: Vec<_> = calls.map(|(op, call)| format!("{op} `{}`", call.name)).collect();
    let (id, open) = (&run.id, if open.is_empty() { "none".into() } else { open.join(", ") });
    Err(Error::Unknown(format!(
        "operation {op} of `{id}` is not an open activity call (open: {open})"
    )))
}
