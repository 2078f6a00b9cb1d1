//! What operators can do to a run.

use std::sync::Arc;

use super::outcomes::Cause;
use super::residents::Resident;
use super::{Core, Started};
use crate::projection::{ActivityCall, Operation, Run, Target};
use crate::workflow::SetAside;
use crate::{
    AttemptEnd, Ending, Error, Event, EventKind, Interruption, OnInterrupt, Payload, StallKind,
    Start, StopReason,
};

impl Core {
    /// Asks a run to cancel. Asking again, or after it has ended, does nothing.
    pub(crate) fn cancel(&mut self, target: &Target) -> Result<(), Error> {
        self.visit_target(target, |core, run| {
            core.request_cancel(run);
            Ok(())
        })
    }

    pub(super) fn request_cancel(&mut self, run: &mut Resident) {
        if !run.is_open() || run.cancel_requested {
            return;
        }
        let has_done_nothing = !run.begun && run.start.origin.is_none();
        self.record(run, EventKind::CancelRequested);
        if has_done_nothing {
            self.close_by_force(run, Ending::Cancelled);
        }
    }

    /// Ends a run without letting its code take another step.
    pub(crate) fn terminate(&mut self, target: &Target, reason: String) -> Result<(), Error> {
        self.visit_target(target, |core, run| {
            if run.is_open() {
                core.close_by_force(run, Ending::Terminated(reason));
            }
            Ok(())
        })
    }

    pub(crate) fn pause(&mut self, target: &Target) -> Result<(), Error> {
        self.visit_target(target, |core, run| {
            run.must_be_open("be paused")?;
            if !run.paused {
                core.record(run, EventKind::Paused { seen: run.handled });
                run.on_trial = false;
                core.turns.drop_future(run);
                core.dismiss_queued(run);
            }
            Ok(())
        })
    }

    /// Lets a paused run go on, or gives a stalled one another try.
    pub(crate) fn resume(&mut self, target: &Target) -> Result<(), Error> {
        self.visit_target(target, |core, run| {
            run.must_be_open("be resumed")?;
            if run.is_halted() {
                core.resume_run(run);
            }
            Ok(())
        })
    }

    /// Resumes a run, and lets its code set aside the signals up to `position` that it cannot read.
    pub(crate) fn skip_signal(&mut self, target: &Target, position: u32) -> Result<(), Error> {
        self.visit_target(target, |core, run| {
            run.must_be_open("skip a signal")?;
            if core.is_offline() {
                return Err(Error::Offline("skip a signal"));
            }
            let event = core.log.history(run)?.into_iter().nth(position as usize);
            if !event.is_some_and(|it| matches!(it.kind, EventKind::SignalReceived { .. })) {
                let id = &run.id;
                return Err(Error::Unknown(format!(
                    "event {position} of `{id}` is not a signal; give the number that its stall names"
                )));
            }
            run.set_aside.skipped_before = position + 1;
            if run.is_halted() {
                core.resume_run(run);
            }
            Ok(())
        })
    }

    fn resume_run(&mut self, run: &mut Resident) {
        (run.stirred, run.on_trial) = (true, false);
        self.lift_halt(run);
    }

    /// Starts a call's next attempt without delay, giving up on one that is out.
    pub(crate) fn retry_now(&mut self, target: &Target, op: u32) -> Result<(), Error> {
        self.visit_target(target, |core, run| {
            check_open_call(run, op)?;
            core.end_any_attempt(
                run,
                op,
                AttemptEnd::Superseded,
                Cause::Stopped(StopReason::Superseded),
            );
            core.record(run, EventKind::RetryDue { op });
            core.tend(run, op);
            core.resume_if_decided(run);
            Ok(())
        })
    }

    pub(crate) fn supply_result(
        &mut self,
        target: &Target,
        op: u32,
        output: Payload,
    ) -> Result<(), Error> {
        self.visit_target(target, |core, run| {
            check_open_call(run, op)?;
            core.check_can_store_value(run)?;
            core.check_output(run, op, &output)?;
            core.end_any_attempt(
                run,
                op,
                AttemptEnd::Superseded,
                Cause::Stopped(StopReason::Superseded),
            );
            core.record(run, EventKind::OperationCompleted { op, output });
            core.tend(run, op);
            core.resume_if_decided(run);
            Ok(())
        })
    }

    /// Resumes a run that stalled for a decision about its calls, once none is left undecided.
    pub(super) fn resume_if_decided(&mut self, run: &mut Resident) {
        let undecided = |call: &ActivityCall| {
            let by_policy = call.policy().interrupt_action() == OnInterrupt::Stall;
            call.interrupted
                && !call.has_attempt_out()
                && (by_policy || call.crashes >= self.registry.limits.crashes)
        };
        if run
            .stall
            .as_ref()
            .is_some_and(|stall| matches!(stall.kind, StallKind::Interrupted | StallKind::Crashing))
            && !run.paused
            && !run.operations.activities().any(|(_, call)| undecided(call))
        {
            self.resume_run(run);
        }
    }

    /// Starts a run whose history is a copy of another's events before position `length`.
    pub(crate) fn fork(
        &mut self,
        source: &Target,
        length: u32,
        id: Arc<str>,
    ) -> Result<Started, Error> {
        if self.newest(&id)?.is_some() {
            return Err(Error::conflict(&*id, "already"));
        }
        self.log.check_room()?;
        let (then, events) = if self.holds(&source.id) {
            self.visit_target(source, |core, run| past_of(run, core.log.history(run)?, length))?
        } else {
            let key = self.resolve(source)?.key;
            let events = self.log.durable_history(key)?;
            past_of(&Run::fold(key, source.id.clone(), &events)?, events, length)?
        };
        let start = Start {
            deadline: then
                .start
                .deadline
                .map(|deadline| self.now + deadline.since(then.started_at)),
            parent: None,
            previous: None,
            origin: None,
            ..then.start
        };
        let mut run = self.begin_history(id.clone(), start, events[0].at);
        events.into_iter().skip(1).for_each(|event| self.append(&mut run, event));
        self.record(&mut run, EventKind::Forked { from: source.id.clone() });
        let salt = run.key.0;
        self.record(&mut run, EventKind::Reseeded { salt });
        run.set_aside = SetAside::from(run.length);
        // The copy may stop between an event and the commands that it led to, so none of it is
        // marked as handled: the code is held to the commands that are there, and then is free.
        (run.feed, run.handled) = (Vec::new(), 0);
        for op in run.operations.calls_where(|_| true) {
            self.end_any_attempt(
                &mut run,
                op,
                AttemptEnd::Interrupted(Interruption::Fork),
                Cause::Left,
            );
            self.tend(&mut run, op);
        }
        let key = run.key;
        self.put_back(run);
        Ok(Started { id, key, origin: key, is_new: true })
    }
}

/// The run as it was before position `length`, if it can be forked there, and its events so far.
fn past_of(run: &Run, mut events: Vec<Event>, length: u32) -> Result<(Run, Vec<Event>), Error> {
    let refuse = |problem: &str| {
        Err(Error::Invalid(format!("`{}` cannot be forked at event {length}: {problem}", run.id)))
    };
    let last = run.closing.as_ref().map_or(run.length, |closing| closing.position);
    if !(1..=last).contains(&length) {
        return refuse(&format!("choose an event from 1 to {last}"));
    }
    events.truncate(length as usize);
    let then = Run::fold(run.key, run.id.clone(), &events)?;
    if !then.outbox.is_empty()
        || then
            .operations
            .iter()
            .any(|(_, it)| matches!(it, Operation::Child { .. } | Operation::Signal))
    {
        return refuse(
            "a child or a signal is under way there; choose an event before or after it",
        );
    }
    Ok((then, events))
}

fn check_open_call(run: &Run, op: u32) -> Result<(), Error> {
    run.must_be_open("have a call changed")?;
    if run.operations.activity(op).is_some() {
        return Ok(());
    }
    let open: Vec<_> = run
        .operations
        .activities()
        .take(20)
        .map(|(op, call)| format!("{op} `{}`", call.name))
        .collect();
    let open = if open.is_empty() { "none".into() } else { open.join(", ") };
    Err(Error::Unknown(format!(
        "operation {op} of `{}` is not an open activity call (open: {open})",
        run.id
    )))
}
