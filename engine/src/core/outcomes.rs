//! How attempts end, and what follows: a result, a retry, a failure or a stall.

use super::residents::Resident;
use super::{Core, Effect};
use crate::activity::{OpId, Outcome};
use crate::model::seed::{Purpose, fraction};
use crate::projection::{Operation, Phase};
use crate::{
    AttemptEnd, Error, EventKind, Failure, FailureKind, Interruption, OnCancel, OnInterrupt,
    OnParentClose, Payload, Retry, Stall, StallKind, StopReason, Timeout, Timestamp, Token,
};

/// How the engine comes to know that an attempt is over.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    /// Its work returned.
    Reported { began: Timestamp, at: Timestamp },
    /// Its job called back.
    Callback,
    /// The engine gives up on it, and tells it why.
    Stopped(StopReason),
    /// The engine gives up on it, and does not or cannot tell it.
    Left,
}

impl Core {
    pub(super) fn work_ended(
        &mut self,
        run: &mut Resident,
        op: u32,
        began: Timestamp,
        at: Timestamp,
        outcome: Outcome,
    ) {
        let (id, cause) = (OpId { run: run.key, op }, Cause::Reported { began, at });
        let is_poll =
            run.operations.activity(op).is_some_and(|call| !matches!(call.phase, Phase::Running));
        if let Some(def) = self.calls.get(id).filter(|_| !is_poll).map(|live| live.seat.def.clone())
        {
            self.calls.dispatch.note_duration(&def, at.since(began));
        }
        match outcome {
            Outcome::Done(output) => self.succeed(run, op, output, cause),
            // Being told to stop by a shutdown must not cost a retry.
            Outcome::Failed(failure)
                if self.shutting_down && !is_poll && !failure.is_permanent() =>
            {
                self.interrupt(run, op, Interruption::Shutdown, cause);
            }
            Outcome::Failed(failure) => self.fail_attempt(run, op, failure, cause),
            Outcome::Submitted(handle) => self.job_submitted(run, op, handle, began),
            Outcome::RuntimeGone => {
                self.calls.dispatch.stop_async();
                self.interrupt(run, op, Interruption::Shutdown, cause);
            }
            Outcome::Undecided | Outcome::NotBegun | Outcome::Undecodable(_) => {
                if is_poll {
                    self.await_job(id);
                } else {
                    self.withdraw_attempt(run, op, cause);
                }
                if let Outcome::Undecodable(problem) = outcome {
                    self.stall(run, Stall::undecodable(problem));
                }
            }
        }
        self.tend(run, op);
    }

    /// A cancelled call that has never begun has no outcome to wait for.
    fn withdraw_attempt(&mut self, run: &mut Resident, op: u32, cause: Cause) {
        self.end_attempt(run, op, AttemptEnd::Withdrawn, cause);
        if run.operations.activity(op).is_some_and(|it| it.is_cancelling() && it.attempt == 1) {
            self.fail_operation(run, op, Failure::cancelled());
        }
    }

    fn job_submitted(&mut self, run: &mut Resident, op: u32, handle: Payload, began: Timestamp) {
        let id = OpId { run: run.key, op };
        let polled = self.await_job(id);
        self.calls.clear_suspicion(id);
        let Some(call) = run.operations.activity(op) else { return };
        let attended = polled || call.policy().queue.is_some();
        self.record(run, EventKind::JobSubmitted { op, handle, began, attended });
    }

    /// Frees the job's thread until its next poll, and says whether it has one.
    fn await_job(&mut self, id: OpId) -> bool {
        self.calls.end_work(id);
        self.calls.get(id).is_some_and(|live| {
            live.next_poll = live.seat.def.poll.as_ref().map(|poll| self.uptime + poll.interval);
            live.next_poll.is_some()
        })
    }

    /// Settles an attempt by its token. Returns false if it has been settled or given up on.
    pub(crate) fn complete(
        &mut self,
        token: &Token,
        result: Result<Payload, Failure>,
    ) -> Result<bool, Error> {
        let OpId { run, op } = token.call;
        let settled = self.visit(run, |core, run| {
            if !token.is_genuine(&run.start.token_key()) {
                return Err(Token::unknown());
            }
            if core.is_offline() {
                return Err(Error::Offline("take a callback"));
            }
            while core.ring_run_alarm(run) {}
            if run.operations.activity(op).is_none_or(|call| call.submission != token.submission) {
                result.map_or(Ok(()), |output| core.record_late_callback(run, token, output))?;
                return Ok(false);
            }
            match result {
                Ok(output) => {
                    core.check_output(run, op, &output)?;
                    core.succeed(run, op, output, Cause::Callback);
                }
                Err(failure) => core.fail_attempt(run, op, failure, Cause::Callback),
            }
            core.resume_if_decided(run);
            Ok(true)
        });
        settled
            .map_err(|error| if let Error::NotFound(_) = error { Token::unknown() } else { error })
    }

    /// Refuses a result that the workflow would stall on.
    pub(super) fn check_output(
        &self,
        run: &Resident,
        op: u32,
        output: &Payload,
    ) -> Result<(), Error> {
        let def =
            run.operations.activity(op).and_then(|call| self.registry.activity(&call.name).ok());
        def.map_or(Ok(()), |def| {
            (def.check_output)(
                &self.registry.payloads,
                output,
                &format_args!("the result of activity `{}`", def.name),
            )
        })
    }

    /// Records the end of the latest attempt, and frees what it held.
    pub(super) fn end_attempt(
        &mut self,
        run: &mut Resident,
        op: u32,
        end: AttemptEnd,
        cause: Cause,
    ) {
        let id = OpId { run: run.key, op };
        if end != AttemptEnd::Succeeded {
            self.record_progress(run, op);
        }
        let job_began = match run.operations.activity(op).map(|call| &call.phase) {
            Some(Phase::Elsewhere { began, .. }) => Some(*began),
            _ => None,
        };
        let is_job = self.calls.get(id).is_some_and(|live| live.seat.def.is_job);
        let failed_to_submit = matches!(end, AttemptEnd::Failed(_))
            && !matches!(cause, Cause::Callback)
            && job_began.is_none()
            && is_job;
        let working = self.calls.end_work(id);
        self.calls.dismiss(id);
        let known_began = working.as_ref().and_then(|working| working.began).map(|(at, _)| at);
        let (began, reported, reason) = match cause {
            Cause::Reported { began, at } => (Some(began), Some(at), None),
            Cause::Callback => (known_began, Some(self.now), Some(StopReason::Superseded)),
            Cause::Stopped(reason) => (known_began, None, Some(reason)),
            Cause::Left => (known_began, None, None),
        };
        if let Some(working) = working.filter(|_| !matches!(cause, Cause::Reported { .. })) {
            let line = working.line.clone();
            self.log.afterwards(Effect::Stop { line, reason, abandoned: true });
            // Once a job has called back, what its functions go on to report is no news.
            if !(is_job && matches!(cause, Cause::Callback)) {
                self.listen_for_late_result(run, op, working);
            }
        }
        if matches!(cause, Cause::Stopped(_)) {
            self.stop_job(run, op);
        }
        if let Some(call) = run.operations.activity(op) {
            self.meters.count_attempt(&call.name, &end);
        }
        let began = job_began.or(began);
        self.record(run, EventKind::AttemptEnded { op, began, reported, end, failed_to_submit });
    }

    /// Ends the call's attempt, if it has one out.
    pub(super) fn end_any_attempt(
        &mut self,
        run: &mut Resident,
        op: u32,
        end: AttemptEnd,
        cause: Cause,
    ) {
        if run.operations.activity(op).is_some_and(|call| call.has_attempt_out()) {
            self.end_attempt(run, op, end, cause);
        }
    }

    fn succeed(&mut self, run: &mut Resident, op: u32, output: Payload, cause: Cause) {
        self.end_attempt(run, op, AttemptEnd::Succeeded, cause);
        self.record(run, EventKind::OperationCompleted { op, output });
    }

    pub(super) fn fail_operation(&mut self, run: &mut Resident, op: u32, failure: Failure) {
        self.calls.dismiss(OpId { run: run.key, op });
        let failure = match run.operations.activity(op) {
            Some(call) => failure.in_activity(&call.name),
            None => failure,
        };
        self.record(run, EventKind::OperationFailed { op, failure });
    }

    fn fail_attempt(&mut self, run: &mut Resident, op: u32, failure: Failure, cause: Cause) {
        let follows_interruption = run.operations.activity(op).is_some_and(|it| it.interrupted);
        self.end_attempt(run, op, AttemptEnd::Failed(failure.clone()), cause);
        let Some(call) = run.operations.activity(op) else { return };
        // A repeat that stops when told says nothing of the attempt before it. A cancelled run
        // compensates anyway, but a deadline must not report that nothing happened.
        let is_last = call.is_cancelling() && !run.cancel_requested && !failure.is_permanent();
        if follows_interruption && is_last {
            let unknown = unknown_effect(&call.name, op, call.attempt - 1);
            return self.fail_operation(run, op, Failure::of(FailureKind::Interrupted, unknown));
        }
        tracing::warn!(run = &*run.id, activity = &*call.name, attempt = call.attempt, %failure, "an attempt failed");
        let stalls =
            call.policy().interrupt_action() == OnInterrupt::Stall && !call.is_cancelling();
        if stalls && failure.kind() == FailureKind::Interrupted {
            return self.stall(run, Stall::new(StallKind::Interrupted, failure));
        }
        let chance =
            fraction(run.start.seed.draw(Purpose::Jitter, &[op.into(), call.failures.into()]));
        let default = Retry::forever();
        let delay =
            call.policy().retry.as_ref().unwrap_or(&default).delay(call.failures, &failure, chance);
        let deadline = call.total_deadline().or(run.start.deadline).unwrap_or(Timestamp::MAX);
        match delay
            .map(|delay| self.now + delay)
            .filter(|until| *until < deadline && !call.is_cancelling())
        {
            Some(until) => self.record(run, EventKind::RetryScheduled { op, until }),
            None => self.fail_operation(run, op, failure),
        }
    }

    pub(super) fn time_out(&mut self, run: &mut Resident, op: u32, timeout: Timeout) {
        let (failure, cause) = (Failure::timed_out(timeout), Cause::Stopped(StopReason::TimedOut));
        if matches!(timeout, Timeout::Attempt | Timeout::Heartbeat) {
            return self.fail_attempt(run, op, failure, cause);
        }
        let earlier = run.operations.activity(op).and_then(|call| call.last_failure.clone());
        self.end_any_attempt(run, op, AttemptEnd::Failed(failure.clone()), cause);
        let failure = match earlier {
            Some(earlier) => {
                Failure::of(failure.kind(), format_args!("{failure}; before that: {earlier}"))
            }
            None => failure,
        };
        self.fail_operation(run, op, failure);
    }

    /// Records that an attempt was cut short, and does what its policy says about that.
    pub(super) fn interrupt(
        &mut self,
        run: &mut Resident,
        op: u32,
        interruption: Interruption,
        cause: Cause,
    ) {
        self.end_attempt(run, op, AttemptEnd::Interrupted(interruption), cause);
        let Some(call) = run.operations.activity(op) else { return };
        let (name, attempt, crashes) = (&call.name, call.attempt, call.crashes);
        let unknown = unknown_effect(name, op, attempt);
        match call.policy().interrupt_action() {
            OnInterrupt::Fail => {
                self.fail_operation(run, op, Failure::of(FailureKind::Interrupted, unknown))
            }
            OnInterrupt::Stall => {
                let message = format!("{unknown}; find out, then retry it or supply its result");
                self.stall(run, Stall::new(StallKind::Interrupted, message));
            }
            OnInterrupt::Repeat if crashes >= self.registry.limits.crashes => {
                let message = format!(
                    "the process died {crashes} times in a row during activity `{name}` (operation {op}); \
                     mend it and resume the run, or supply its result"
                );
                self.stall(run, Stall::new(StallKind::Crashing, message));
            }
            OnInterrupt::Repeat => {}
        }
    }

    /// Cancels an operation for the code. One that has ended, or is being cancelled, is left be.
    pub(super) fn cancel_operation(&mut self, run: &mut Resident, op: u32) {
        match run.operations.get(op) {
            Some(Operation::Timer { .. }) => {}
            Some(Operation::Child { start, cancelled_at: None, .. }) => {
                let action = start.on_cancel;
                if action != OnCancel::Abandon {
                    self.record(run, EventKind::OperationCancelling { op });
                }
                if action.waits() {
                    return;
                }
            }
            Some(Operation::Activity(call)) if !call.is_cancelling() => {
                let may_have_effect = call.has_attempt_out() || call.interrupted;
                if call.policy().cancel_action().waits() && may_have_effect {
                    return self.ask_to_stop(run, op);
                }
            }
            _ => return,
        }
        self.stop_waiting(run, op);
    }

    /// Ends an operation as cancelled, whatever becomes of its work.
    pub(super) fn stop_waiting(&mut self, run: &mut Resident, op: u32) {
        self.give_up_call(run, op, StopReason::Cancelled);
        self.fail_operation(run, op, Failure::cancelled());
    }

    /// For a run that is about to end, which stops all that it has open but such a child.
    pub(super) fn cancel_surviving_child(&mut self, run: &mut Resident, op: u32) {
        if let Some(Operation::Child { start, cancelled_at: None, .. }) = run.operations.get(op)
            && start.on_parent_close == OnParentClose::Abandon
            && start.on_cancel != OnCancel::Abandon
        {
            self.record(run, EventKind::OperationCancelling { op });
        }
    }

    fn ask_to_stop(&mut self, run: &mut Resident, op: u32) {
        self.record(run, EventKind::OperationCancelling { op });
        if run
            .operations
            .activity(op)
            .is_some_and(|call| matches!(call.phase, Phase::Elsewhere { .. }))
        {
            self.stop_job(run, op);
        } else if let Some(working) =
            self.calls.get(OpId { run: run.key, op }).and_then(|live| live.work.as_ref())
        {
            let (line, reason) = (working.line.clone(), Some(StopReason::Cancelled));
            self.log.afterwards(Effect::Stop { line, reason, abandoned: false });
        }
    }

    /// Stops waiting for a call, and tells its attempt unless its policy is to abandon it.
    pub(super) fn give_up_call(&mut self, run: &mut Resident, op: u32, reason: StopReason) {
        let abandon = run
            .operations
            .activity(op)
            .is_some_and(|call| call.policy().cancel_action() == OnCancel::Abandon);
        self.end_any_attempt(
            run,
            op,
            AttemptEnd::Cancelled,
            if abandon { Cause::Left } else { Cause::Stopped(reason) },
        );
        self.calls.dismiss(OpId { run: run.key, op });
    }
}

fn unknown_effect(activity: &str, op: u32, attempt: u32) -> String {
    format!(
        "attempt {attempt} of activity `{activity}` (operation {op}) was interrupted, so its effect \
         may or may not have happened"
    )
}
