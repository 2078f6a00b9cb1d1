//! How attempts end, and what follows: a result, a retry, a failure or a stall.

use std::time::Duration;

use musher_storage::Timestamp;
use musher_worker::StopReason;

use super::txn::{Abandoned, Effect, RunTxn};
use crate::dispatch::Change;
use crate::model::seed::{Purpose, fraction};
use crate::model::{
    AttemptEnd, Error, EventKind, Failure, FailureKind, Interruption, OnInterrupt, Payload, Retry,
    Stall, StallKind, Timeout,
};
use crate::projection::Phase;
use crate::work::{Outcome, Role, Token, WorkId};

/// How the engine comes to know that an attempt is over.
#[derive(Clone, Copy, PartialEq, Eq)]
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

impl RunTxn<'_> {
    pub(super) fn handle_outcome(
        &mut self,
        id: WorkId,
        began: Timestamp,
        at: Timestamp,
        outcome: Outcome,
    ) {
        let (op, cause, is_poll) =
            (id.call.op, Cause::Reported { began, at }, id.role == Role::PollJob);
        if !matches!(outcome, Outcome::NotBegun) {
            self.effects.tickets.push(Change::Returned(id.serial, at.since(began)));
        }
        match outcome {
            Outcome::Done(output) => self.succeed(op, output, cause),
            // Being told to stop by a shutdown must not cost a retry.
            Outcome::Failed(failure)
                if self.is_shutting_down && !is_poll && !failure.is_permanent() =>
            {
                self.interrupt(op, Interruption::Shutdown, cause);
            }
            Outcome::Failed(failure) => self.fail_attempt(op, failure, cause),
            Outcome::Submitted(handle) => {
                let attended =
                    self.await_job(op, None) || self.run.call(op).policy().queue.is_some();
                self.run.live_call(op).input = None;
                self.record(EventKind::JobSubmitted { op, handle, began, attended });
            }
            Outcome::AskAgainIn(pause) => _ = self.await_job(op, Some(pause)),
            Outcome::RuntimeGone => {
                self.emit(Effect::RuntimeGone);
                self.interrupt(op, Interruption::Shutdown, cause);
            }
            Outcome::Undecided | Outcome::NotBegun | Outcome::Undecodable(_) => {
                if is_poll {
                    self.await_job(op, None);
                } else {
                    self.withdraw_attempt(op, cause);
                }
                if let Outcome::Undecodable(problem) = outcome {
                    self.stall(Stall::undecodable(problem));
                }
            }
        }
    }

    /// A cancelled call that has never begun has no outcome to wait for.
    fn withdraw_attempt(&mut self, op: u32, cause: Cause) {
        self.end_attempt(op, AttemptEnd::Withdrawn, cause);
        let call = self.run.call(op);
        if call.is_cancelling() && call.attempt == call.withdrawn {
            self.fail_operation(op, Failure::cancelled());
        }
    }

    /// Leaves the job until its next poll, and says whether it has one.
    fn await_job(&mut self, op: u32, pause: Option<Duration>) -> bool {
        self.store_items(op);
        let interval = pause.or(self.activity_of(op).poll_interval);
        let live = self.run.live_call(op);
        (live.work, live.next_poll) = (None, interval.map(|it| self.clock.uptime + it));
        if let Some(ticket) = live.poll_ticket.take() {
            self.leave(ticket);
        }
        interval.is_some()
    }

    /// Settles an attempt by its token. Returns false if it has been settled or given up on.
    pub(crate) fn settle(
        &mut self,
        token: &Token,
        result: Result<Payload, Failure>,
    ) -> Result<bool, Error> {
        if !token.is_genuine(&self.run.start.token_key()) {
            return Err(Token::unknown());
        }
        self.registry.check_online("take a callback")?;
        self.fire_due_timers();
        let op = token.call.op;
        let call = self.run.operations.activity(op);
        // A shard that has been replaced may not know of the attempt. Its answer is never sent.
        if call.is_some_and(|call| call.attempt == 0) {
            return Err(Token::unknown());
        }
        let is_current = call.is_some_and(|call| call.submission == token.submission);
        match result {
            Ok(output) if is_current => {
                self.check_output(op, &output)?;
                self.succeed(op, output, Cause::Callback);
            }
            Err(failure) if is_current => self.fail_attempt(op, failure, Cause::Callback),
            Ok(output) => {
                self.check_history_room()?;
                self.record_late_job_result(op, token.submission, output)?;
            }
            Err(_) => {}
        }
        if is_current {
            self.reconcile_call(op);
            self.resume_if_decided();
        }
        Ok(is_current)
    }

    /// Refuses a result that the workflow would stall on.
    pub(super) fn check_output(&self, op: u32, output: &Payload) -> Result<(), Error> {
        let Ok(activity) = self.registry.activity(&self.run.call(op).name) else { return Ok(()) };
        let what = format_args!("the result of activity `{}`", activity.name);
        (activity.check_output)(&self.registry.payloads, output, &what)
    }

    /// Records the end of the latest attempt, and frees what it held.
    fn end_attempt(&mut self, op: u32, end: AttemptEnd, cause: Cause) {
        self.store_items(op);
        if end != AttemptEnd::Succeeded {
            self.record_progress(op);
        }
        let job_began = match self.run.call(op).phase {
            Phase::Elsewhere { began, .. } => Some(began),
            _ => None,
        };
        let live = self.run.calls.get(op);
        let is_job = live
            .and_then(|live| live.activity)
            .is_some_and(|it| self.registry.activities[it].is_job);
        let was_submitting = is_job && job_began.is_none() && cause != Cause::Callback;
        let failed_to_submit = was_submitting && matches!(end, AttemptEnd::Failed(_));
        let known_began = live.and_then(|live| live.work.as_ref()?.began).map(|(at, _)| at);
        let (began, reported) = match cause {
            Cause::Reported { began, at } => (Some(began), Some(at)),
            Cause::Callback => (known_began, Some(self.clock.now)),
            Cause::Stopped(_) | Cause::Left => (known_began, None),
        };
        self.abandon_work(op, cause);
        self.release_call(op);
        if matches!(cause, Cause::Stopped(_)) {
            self.stop_job(op);
        }
        let began = job_began.or(began);
        self.record(EventKind::AttemptEnded { op, began, reported, end, failed_to_submit });
    }

    /// Stops waiting for the call's attempt or poll, if one is still out.
    fn abandon_work(&mut self, op: u32, cause: Cause) {
        let reason = match cause {
            Cause::Reported { .. } => return,
            Cause::Callback => Some(StopReason::Superseded),
            Cause::Stopped(reason) => Some(reason),
            Cause::Left => None,
        };
        let Some(live) = self.run.calls.get_mut(op) else { return };
        let Some(work) = live.work.take() else { return };
        let (activity, call) = (self.activity_of(op), self.run.call(op));
        self.emit(Effect::Abandon(Box::new(Abandoned {
            id: work.id,
            handle: work.handle,
            reason,
            // Once a job has called back, what its functions go on to report is no news.
            may_bring_news: !(activity.is_job && cause == Cause::Callback),
            activity: activity.index,
            attempt: call.attempt,
            round: call.round,
            submission: call.submission,
        })));
    }

    /// Ends the call's attempt, if it has one out.
    pub(super) fn end_any_attempt(&mut self, op: u32, end: AttemptEnd, cause: Cause) {
        if self.run.operations.activity(op).is_some_and(|call| call.has_attempt_out()) {
            self.end_attempt(op, end, cause);
        }
    }

    fn succeed(&mut self, op: u32, output: Payload, cause: Cause) {
        self.end_attempt(op, AttemptEnd::Succeeded, cause);
        self.record(EventKind::OperationCompleted { op, output });
    }

    pub(super) fn fail_operation(&mut self, op: u32, failure: Failure) {
        self.release_call(op);
        let failure = match self.run.operations.activity(op) {
            Some(call) => failure.in_activity(&call.name),
            None => failure,
        };
        self.record(EventKind::OperationFailed { op, failure });
    }

    fn fail_attempt(&mut self, op: u32, failure: Failure, cause: Cause) {
        let failure = self.readable(failure);
        let follows_interruption = self.run.call(op).interrupted;
        self.end_attempt(op, AttemptEnd::Failed(failure.clone()), cause);
        let call = self.run.call(op);
        // A repeat that stops when told says nothing of the attempt before it. A cancelled run
        // compensates anyway, but a deadline must not report that nothing happened.
        let is_under_deadline = call.is_cancelling() && !self.run.cancel_requested;
        if follows_interruption && is_under_deadline && !failure.is_permanent() {
            let unknown = unknown_effect(&call.name, op, call.attempt - 1);
            return self.fail_operation(op, Failure::of(FailureKind::Interrupted, unknown));
        }
        let (run, activity, attempt) = (&*self.run.id, &*call.name, call.attempt);
        tracing::warn!(run, activity, attempt, %failure, "an attempt failed");
        let stalls =
            call.policy().interrupt_action() == OnInterrupt::Stall && !call.is_cancelling();
        if stalls && failure.kind() == FailureKind::Interrupted {
            let mut stall = Stall::new(StallKind::Interrupted, failure);
            self.registry.payloads.seal_text(&mut stall.message);
            return self.stall(stall);
        }
        match self.retry_time(op, &failure) {
            Some(until) => self.record(EventKind::RetryScheduled { op, until }),
            None => self.fail_operation(op, failure),
        }
    }

    /// For a failure that has been stored, or has come from a client, and is to be quoted.
    fn readable(&self, mut failure: Failure) -> Failure {
        failure.texts_mut().for_each(|text| self.registry.payloads.reveal_text(text));
        failure
    }

    fn retry_time(&self, op: u32, failure: &Failure) -> Option<Timestamp> {
        let (call, start, forever) = (self.run.call(op), &self.run.start, Retry::forever());
        let jitter = fraction(start.seed.draw(Purpose::Jitter, &[op.into(), call.failures.into()]));
        let retry = call.policy().retry.as_ref().unwrap_or(&forever);
        let time = self.clock.now + retry.delay(call.failures, failure, jitter)?;
        let deadline = call.total_deadline().or(start.deadline).unwrap_or(Timestamp::MAX);
        (time < deadline && !call.is_cancelling()).then_some(time)
    }

    pub(super) fn time_out(&mut self, op: u32, timeout: Timeout) {
        let (failure, cause) = (Failure::timed_out(timeout), Cause::Stopped(StopReason::TimedOut));
        if matches!(timeout, Timeout::Attempt | Timeout::Heartbeat) {
            return self.fail_attempt(op, failure, cause);
        }
        let earlier = self.run.call(op).last_failure.clone().map(|it| self.readable(it));
        self.end_any_attempt(op, AttemptEnd::Failed(failure.clone()), cause);
        let failure = match earlier {
            Some(it) => Failure::of(failure.kind(), format_args!("{failure}; before that: {it}")),
            None => failure,
        };
        self.fail_operation(op, failure);
    }

    /// Records that an attempt was cut short, and does what its policy says about that.
    pub(super) fn interrupt(&mut self, op: u32, interruption: Interruption, cause: Cause) {
        self.end_attempt(op, AttemptEnd::Interrupted(interruption), cause);
        let call = self.run.call(op);
        let (name, crashes) = (&call.name, call.crashes);
        let unknown = unknown_effect(name, op, call.attempt);
        match call.policy().interrupt_action() {
            OnInterrupt::Fail => {
                self.fail_operation(op, Failure::of(FailureKind::Interrupted, unknown))
            }
            OnInterrupt::Stall => {
                let message = format!("{unknown}; find out, then retry it or supply its result");
                self.stall(Stall::new(StallKind::Interrupted, message));
            }
            OnInterrupt::Repeat if crashes >= self.registry.limits.crashes => {
                let message = format!(
                    "the process died {crashes} times in a row during activity `{name}` (operation {op}); \
                     mend it and resume the run, or supply its result"
                );
                self.stall(Stall::new(StallKind::Crashing, message));
            }
            OnInterrupt::Repeat => {}
        }
    }
}

fn unknown_effect(activity: &str, op: u32, attempt: u32) -> String {
    format!(
        "attempt {attempt} of activity `{activity}` (operation {op}) was interrupted, so its effect \
         may or may not have happened"
    )
}
