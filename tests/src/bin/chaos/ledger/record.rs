//! Reads finished histories without the engine's help, and checks that they make sense.

use std::collections::{BTreeMap, BTreeSet};

use musher::{AttemptEnd, Ending, Event, EventKind, FailureKind, Payload, Status};

use super::{History, Verdict, require, violation};
use crate::workload::{Conduct, Task};

/// What an order's histories say happened.
#[derive(Clone, Default)]
pub struct Record {
    pub calls: BTreeMap<u32, Call>,
    pub timers_fired: usize,
    pub endings: Vec<Status>,
}

/// One activity call, by its history.
#[derive(Clone)]
pub struct Call {
    pub task: Task,
    /// How each attempt ended.
    pub attempts: Vec<AttemptEnd>,
    /// Its value, or its failure as text.
    pub outcome: String,
}

impl Record {
    pub fn of_endings(histories: &[History]) -> Self {
        let endings = histories.iter().flatten().filter_map(ending_of).collect();
        Self { endings, ..Self::default() }
    }

    pub fn read(histories: &[History]) -> Verdict<Self> {
        let mut record = Self::of_endings(histories);
        for history in histories {
            check_pauses(history)?;
            // What a fork copied is judged in its source.
            let copied = history.iter().position(|it| matches!(it.kind, EventKind::Forked { .. }));
            let history = &history[copied.unwrap_or(0)..];
            let ops: BTreeSet<_> = history.iter().filter_map(op_of).collect();
            for op in ops {
                let events: Vec<_> = history.iter().filter(|e| op_of(e) == Some(op)).collect();
                if !is_overtaken(&events, history) {
                    record.add_operation(&events)?;
                }
            }
        }
        Ok(record)
    }

    fn add_operation(&mut self, events: &[&Event]) -> Verdict {
        let is_outcome = |event: &&&Event| {
            use EventKind::{OperationCompleted, OperationFailed, TimerFired};
            matches!(
                event.kind,
                OperationCompleted { .. } | OperationFailed { .. } | TimerFired { .. }
            )
        };
        let outcomes = events.iter().filter(is_outcome).count();
        require!(outcomes == 1, OneOutcome, "an operation has {outcomes} outcomes: {events:?}");
        let (first, last) = (events[0], events[events.len() - 1]);
        require!(is_outcome(&&last), NoRepeats, "an operation outlived its outcome: {events:?}");

        match (&first.kind, &last.kind) {
            (EventKind::TimerStarted { until, .. }, EventKind::TimerFired { .. }) => {
                require!(last.at >= *until, Timers, "a timer for {until} fired at {}", last.at);
                self.timers_fired += 1;
            }
            (EventKind::ActivityCalled { input, .. }, _) => {
                let call = Call::read(decode(input)?, events)?;
                let step = call.task.step;
                let earlier = self.calls.insert(step, call);
                require!(earlier.is_none(), NoRepeats, "step {step} was called twice");
            }
            _ => {}
        }
        Ok(())
    }
}

impl Call {
    fn read(task: Task, events: &[&Event]) -> Verdict<Self> {
        let mut call = Self { task, attempts: Vec::new(), outcome: String::new() };
        let (mut is_out, mut submitted) = (false, false);
        let mut retry_at = None;
        for event in events {
            match &event.kind {
                EventKind::AttemptStarted { attempt, .. } => {
                    let in_turn = !is_out && *attempt as usize == call.attempts.len() + 1;
                    require!(in_turn, Attempts, "attempt {attempt} is out of turn: {events:?}");
                    require!(retry_at <= Some(event.at), Timers, "a retry came early: {events:?}");
                    require!(!submitted, NoRepeats, "a job was submitted again: {events:?}");
                    is_out = true;
                }
                // The job of an interrupted attempt goes on, and may call back before the next.
                EventKind::AttemptEnded { end: AttemptEnd::Succeeded, .. }
                    if !is_out && call.may_still_call_back() =>
                {
                    call.attempts.pop();
                    call.attempts.push(AttemptEnd::Succeeded);
                }
                EventKind::AttemptEnded { end, .. } => {
                    require!(is_out, OneOutcome, "an attempt ended twice: {events:?}");
                    call.attempts.push(end.clone());
                    is_out = false;
                }
                EventKind::RetryScheduled { until, .. } => retry_at = Some(*until),
                EventKind::RetryDue { .. } if call.task.conduct == Conduct::AwaitsOperator => {
                    retry_at = None;
                }
                EventKind::JobSubmitted { .. } => submitted = true,
                EventKind::OperationCompleted { output, .. } => {
                    call.outcome = decode(output)?;
                    call.check_success()?;
                }
                EventKind::OperationFailed { failure, .. } => {
                    call.outcome = failure.to_string();
                    call.check_failure(failure.kind())?;
                }
                _ => {}
            }
        }
        require!(!is_out, Attempts, "an attempt never ended: {events:?}");
        Ok(call)
    }

    fn may_still_call_back(&self) -> bool {
        self.task.conduct == Conduct::AwaitsCallback
            && matches!(self.attempts.last(), Some(AttemptEnd::Interrupted(_)))
    }

    fn check_success(&self) -> Verdict {
        let Self { task, attempts, outcome } = self;
        let first_success = attempts.iter().position(|end| *end == AttemptEnd::Succeeded);
        let due = attempts.len().checked_sub(1).filter(|_| task.conduct != Conduct::AwaitsOperator);
        require!(first_success == due, NoRepeats, "{task:?} succeeded by attempts {attempts:?}");

        let due = match task.conduct {
            Conduct::AwaitsCallback | Conduct::IsPolled | Conduct::AwaitsOperator => {
                Task::outside_result(&task.order)
            }
            _ => task.stamp(attempts.len() as u32),
        };
        require!(*outcome == due, OneOutcome, "`{outcome}` was recorded in place of `{due}`");
        let allowed = task.conduct.attempts().is_none_or(|limit| self.attempts_spent() < limit);
        require!(allowed, Attempts, "{task:?} went past its policy: {attempts:?}");
        Ok(())
    }

    fn check_failure(&self, kind: FailureKind) -> Verdict {
        let Self { task, attempts, outcome } = self;
        let due = match task.conduct {
            Conduct::AlwaysFails => Some(FailureKind::Application),
            Conduct::AtMostOnce => Some(FailureKind::Interrupted),
            Conduct::AwaitsCancel => Some(FailureKind::Cancelled),
            _ => None,
        };
        require!(Some(kind) == due, Results, "{task:?} failed: {outcome}");
        let exhausted = task.conduct.attempts().is_none_or(|limit| self.attempts_spent() == limit);
        require!(exhausted, Attempts, "{task:?} failed after attempts {attempts:?}");
        Ok(())
    }

    /// An interruption is free, except to a call that may run only once.
    fn attempts_spent(&self) -> u32 {
        let is_spent = |end: &&AttemptEnd| match end {
            AttemptEnd::Failed(_) => true,
            AttemptEnd::Interrupted(_) => self.task.conduct == Conduct::AtMostOnce,
            _ => false,
        };
        self.attempts.iter().filter(is_spent).count() as u32
    }
}

/// Whether an operation needs no outcome, because its run ended first.
fn is_overtaken(operation: &[&Event], history: &[Event]) -> bool {
    let Some(end) = history.iter().find(|event| ending_of(event).is_some()) else { return false };
    let [only] = operation else { return false };
    match only.kind {
        EventKind::TimerStarted { until, .. } => end.at < until,
        EventKind::ChildCalled { .. } => ending_of(end) == Some(Status::Terminated),
        _ => false,
    }
}

fn check_pauses(history: &[Event]) -> Verdict {
    let mut is_paused = false;
    for event in history {
        match event.kind {
            EventKind::Paused { .. } => is_paused = true,
            EventKind::Resumed => is_paused = false,
            EventKind::AttemptStarted { .. } => {
                require!(!is_paused, Attempts, "a paused run began an attempt: {history:?}");
            }
            _ => {}
        }
    }
    Ok(())
}

fn ending_of(event: &Event) -> Option<Status> {
    let EventKind::Closed(ending) = &event.kind else { return None };
    Some(match ending {
        Ending::Completed(_) => Status::Completed,
        Ending::Continued(_) => Status::Continued,
        Ending::Cancelled => Status::Cancelled,
        Ending::Terminated(_) => Status::Terminated,
        Ending::TimedOut => Status::TimedOut,
        _ => Status::Failed,
    })
}

fn op_of(event: &Event) -> Option<u32> {
    match event.kind {
        EventKind::ActivityCalled { op, .. }
        | EventKind::AttemptStarted { op, .. }
        | EventKind::AttemptEnded { op, .. }
        | EventKind::RetryScheduled { op, .. }
        | EventKind::RetryDue { op, .. }
        | EventKind::JobSubmitted { op, .. }
        | EventKind::TimerStarted { op, .. }
        | EventKind::TimerFired { op, .. }
        | EventKind::ChildCalled { op, .. }
        | EventKind::SignalSent { op, .. }
        | EventKind::OperationCompleted { op, .. }
        | EventKind::OperationFailed { op, .. } => Some(op),
        _ => None,
    }
}

fn decode<T: serde::de::DeserializeOwned>(payload: &Payload) -> Verdict<T> {
    payload.decode().map_err(|error| violation!(Integrity, "{error}"))
}
