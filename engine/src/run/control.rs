//! What operators can do to a run.

use std::sync::Arc;

use musher_worker::StopReason;

use super::outcomes::Cause;
use super::txn::RunTxn;
use crate::model::{
    AttemptEnd, Ending, Error, Event, EventKind, Interruption, OnInterrupt, Payload, StallKind,
};
use crate::projection::{ActivityCall, Operation, Run};
use crate::workflow::SetAside;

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
        if self.run.is_halted() {
            self.resume_halted();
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
        let is_undecided = |call: &ActivityCall| {
            let by_policy = call.policy().interrupt_action() == OnInterrupt::Stall;
            let by_crashes = call.crashes >= self.registry.limits.crashes;
            call.interrupted && !call.has_attempt_out() && (by_policy || by_crashes)
        };
        let kind = self.run.stall.as_ref().map(|stall| stall.kind);
        if matches!(kind, Some(StallKind::Interrupted | StallKind::Crashing))
            && !self.run.paused
            && !self.run.operations.activities().any(|(_, call)| is_undecided(call))
        {
            self.resume_halted();
        }
    }

    /// Makes a new run a fork of the run `from`, whose `events` follow its start.
    pub(crate) fn copy_history(&mut self, from: Arc<str>, events: impl Iterator<Item = Event>) {
        events.for_each(|event| self.append(event, true));
        self.record(EventKind::Forked { from });
        self.record(EventKind::Reseeded { salt: self.run.key.0 });
        self.distrust_signals_so_far();
        // The copy may stop between an event and the commands that it led to, so none of it is
        // marked as handled: the code is held to the commands that are there, and then is free.
        (self.run.code.feed, self.run.code.handled) = (Vec::new(), 0);
        for op in self.run.operations.calls_where(|_| true) {
            self.end_any_attempt(op, AttemptEnd::Interrupted(Interruption::Fork), Cause::Left);
            self.reconcile_call(op);
        }
    }

    /// They were accepted for another run, perhaps under other code.
    pub(crate) fn distrust_signals_so_far(&mut self) {
        self.run.code.set_aside = SetAside::from(self.run.length);
    }
}

/// The run's events before position `length`, if it can be forked there.
pub(crate) fn history_before(
    run: &Run,
    mut events: Vec<Event>,
    length: u32,
) -> Result<Vec<Event>, Error> {
    let refuse = |problem: &str| {
        Err(Error::Invalid(format!("`{}` cannot be forked at event {length}: {problem}", run.id)))
    };
    let last = run.closing.as_ref().map_or(run.length, |closing| closing.position);
    if !(1..=last).contains(&length) {
        return refuse(&format!("choose an event from 1 to {last}"));
    }
    events.truncate(length as usize);
    let then = Run::fold(run.key, run.id.clone(), &events)?;
    let involves_another =
        |it: &Operation| matches!(it, Operation::Child { .. } | Operation::Signal);
    if !then.outbox.is_empty() || then.operations.iter().any(|(_, it)| involves_another(it)) {
        return refuse(
            "a child or a signal is under way there; choose an event before or after it",
        );
    }
    Ok(events)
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
