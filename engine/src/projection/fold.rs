//! How each event changes a run.

use std::sync::Arc;

use musher_storage::{RunKey, Status, Summary, Timestamp};

use super::info::Dropped;
use super::inheritance::Inheritance;
use super::operation::{ActivityCall, JobStop, Operation, Operations, Phase};
use super::run::{Closing, Message, OFFLINE_BUILD, Place, Run};
use crate::model::request_keys::sender_of;
use crate::model::{
    AttemptEnd, Ending, Error, Event, EventKind, FailureKind, Interruption, OnParentClose, Start,
};

impl Run {
    /// The run as it is just before its `Started` event.
    pub(crate) fn new(key: RunKey, id: Arc<str>, start: &Start) -> Self {
        Self {
            key,
            id,
            start: start.clone(),
            started_at: Timestamp::EPOCH,
            last_at: Timestamp::EPOCH,
            length: 0,
            seen: 0,
            is_lagging: false,
            build: start.build.clone(),
            begun: start.not_before.is_none(),
            place: Place::None,
            inheritance: None,
            paused: false,
            stall: None,
            cancel_requested: false,
            closing: None,
            operations: Operations::default(),
            next_op: 0,
            outbox: Default::default(),
            next_message: 0,
            has_signals: false,
            was_signalled_by_a_run: false,
            job_stops: Default::default(),
            dropped: Dropped::default(),
        }
    }

    /// Rebuilds a run from its history.
    pub(crate) fn fold(key: RunKey, id: Arc<str>, events: &[Event]) -> Result<Self, Error> {
        let Some(Event { kind: EventKind::Started(start), .. }) = events.first() else {
            let place = format!("the history of `{id}`");
            return Err(Error::damaged(place, "it does not begin with a start"));
        };
        let mut run = Self::new(key, id, start);
        events.iter().try_for_each(|event| run.apply(event))?;
        Ok(run)
    }

    /// Applies the next event, unless it cannot follow those before it.
    pub(crate) fn apply(&mut self, event: &Event) -> Result<(), Error> {
        let was_open = self.is_open();
        let in_place = was_open || event.kind.may_follow_ending();
        if !in_place || self.change(event.at, &event.kind).is_none() {
            let place = format!("event {} of `{}`", self.length, self.id);
            return Err(Error::damaged(place, "it cannot follow the events before it"));
        }
        self.length += 1;
        self.last_at = event.at;
        if was_open && !self.is_halted() && !self.is_lagging && *self.build != *OFFLINE_BUILD {
            self.seen = self.length;
        }
        Ok(())
    }

    /// Returns `None` for an event that makes no sense here.
    fn change(&mut self, at: Timestamp, kind: &EventKind) -> Option<()> {
        match kind {
            EventKind::Started(start) => {
                (self.length == 0).then_some(())?;
                // A large input has become a reference since the run was made.
                (self.started_at, self.start.input) = (at, start.input.clone());
                // A run that continues another takes over its place.
                if start.origin.is_some() && start.labels.contains_key(Summary::QUEUE) {
                    self.place = Place::Held;
                }
            }
            EventKind::Began => self.begun = true,
            EventKind::BuildChanged { build } => self.build = build.clone(),
            EventKind::ActivityCalled { op, name, input, policy } => {
                let call = ActivityCall {
                    name: name.clone(),
                    input: input.clone(),
                    policy: policy.clone(),
                    called_at: at,
                    phase: Phase::Queued { since: at },
                    attempt: 0,
                    withdrawn: 0,
                    is_held: false,
                    failures: 0,
                    crashes: 0,
                    round: 0,
                    submission: 0,
                    interrupted: false,
                    last_failure: None,
                    progress: None,
                    cancelled_at: None,
                    is_job_stopping: false,
                };
                self.open(*op, Operation::Activity(Box::new(call)))?;
                self.inheritance.iter_mut().for_each(|it| it.note_call(*op, name, input));
            }
            EventKind::AttemptEnded { op, reported, .. } => {
                // A job that has reported its own end needs no stopping.
                if reported.is_some() {
                    self.job_stops.remove(&(*op, self.operations.activity(*op)?.attempt));
                }
                self.operations.change_activity(*op, |call| advance(call, at, kind))?;
            }
            EventKind::AttemptStarted { op, .. }
            | EventKind::ProgressReported { op, .. }
            | EventKind::JobSubmitted { op, .. }
            | EventKind::RetryScheduled { op, .. }
            | EventKind::CallHeld { op }
            | EventKind::RetryDue { op } => {
                self.operations.change_activity(*op, |call| advance(call, at, kind))?;
            }
            EventKind::TimerStarted { op, until } => {
                self.open(*op, Operation::Timer { until: *until })?;
            }
            EventKind::ChildCalled { op, child } => {
                let start = child.clone();
                self.open(*op, Operation::Child { start, started: false, cancelled_at: None })?;
                self.send(Message::StartChild { op: *op, child: child.clone() });
            }
            EventKind::ChildStarted { op } => self.operations.change(*op, |operation| {
                let Operation::Child { started, .. } = operation else { return None };
                *started = true;
                Some(())
            })?,
            EventKind::SignalSent { op, to, name, value } => {
                self.open(*op, Operation::Signal)?;
                let (to, name, value) = (to.clone(), name.clone(), value.clone());
                self.send(Message::Signal { op: *op, to, name, value });
            }
            EventKind::OperationCancelling { op } => self.begin_cancelling(at, *op)?,
            EventKind::TimerFired { op }
            | EventKind::OperationCompleted { op, .. }
            | EventKind::OperationFailed { op, .. } => {
                self.operations.remove(*op)?;
            }
            EventKind::SignalReceived { request_key, .. } => {
                self.has_signals = true;
                self.was_signalled_by_a_run |= request_key.as_deref().and_then(sender_of).is_some();
            }
            EventKind::ValueRecorded { .. }
            | EventKind::Patched { .. }
            | EventKind::Reseeded { .. }
            | EventKind::SignalSetAside { .. }
            | EventKind::UpdateAccepted { .. }
            | EventKind::UpdateAnswered { .. }
            | EventKind::UpdateFailed { .. } => {}
            EventKind::Enqueued { seen } => (self.place, self.seen) = (Place::Awaited, *seen),
            EventKind::Admitted => {
                self.place = Place::Held;
                self.restart_waits(at);
            }
            EventKind::CancelRequested => self.cancel_requested = true,
            EventKind::MessageDelivered { message } => _ = self.outbox.remove(message)?,
            EventKind::Stalled { stall, seen } => {
                (self.stall, self.seen) = (Some(stall.clone()), *seen)
            }
            EventKind::Paused { seen } => (self.paused, self.seen) = (true, *seen),
            EventKind::CodeLagging { seen } => (self.is_lagging, self.seen) = (true, *seen),
            EventKind::CodeCaughtUp => self.is_lagging = false,
            EventKind::Resumed => self.resume(at),
            EventKind::Forked { .. } => self.end_copy(at),
            EventKind::Rewound { calls, copied, .. } => {
                self.end_copy(at);
                self.inheritance = Some(Box::new(Inheritance::new(calls, copied)));
                self.renew_retries(at);
            }
            EventKind::Closed(ending) => self.close(at, ending),
            EventKind::LateResult { op, attempt, .. } => {
                self.job_stops.remove(&(*op, *attempt));
                self.dropped.results += 1;
            }
            EventKind::ResultDropped { .. } => self.dropped.results += 1,
            EventKind::SignalsUnread { .. } if self.status() == Status::Continued => {}
            EventKind::SignalsUnread { signals, .. } => {
                let count = u32::try_from(signals.len()).ok()?;
                self.dropped.signals = self.dropped.signals.checked_add(count)?;
            }
            EventKind::JobStopping { op, attempt, activity, handle, round, submission } => {
                let (activity, handle) = (activity.clone(), handle.clone());
                let stop = JobStop { activity, handle, round: *round, submission: *submission };
                self.job_stops.insert((*op, *attempt), stop);
                self.operations.change_activity(*op, |call| {
                    call.is_job_stopping |= call.attempt == *attempt;
                    Some(())
                });
            }
            EventKind::JobStopped { op, attempt, .. } => {
                self.job_stops.remove(&(*op, *attempt))?;
            }
        }
        Some(())
    }

    fn open(&mut self, op: u32, operation: Operation) -> Option<()> {
        (op == self.next_op).then(|| {
            self.next_op += 1;
            self.operations.insert(op, operation);
        })
    }

    fn send(&mut self, message: Message) {
        self.outbox.insert(self.next_message, message);
        self.next_message += 1;
    }

    fn begin_cancelling(&mut self, at: Timestamp, op: u32) -> Option<()> {
        let child = self.operations.change(op, |operation| match operation {
            Operation::Activity(call) => {
                call.cancelled_at = Some(at);
                Some(None)
            }
            Operation::Child { start, cancelled_at, .. } => {
                *cancelled_at = Some(at);
                Some(Some(start.id.clone()))
            }
            Operation::Timer { .. } | Operation::Signal => None,
        })?;
        if let Some(id) = child {
            self.send(Message::CancelChild { op, id });
        }
        Some(())
    }

    /// The source's jobs, dropped outcomes, keys and place stay its own.
    fn end_copy(&mut self, at: Timestamp) {
        (self.job_stops, self.dropped, self.inheritance) = Default::default();
        (self.started_at, self.place) = (at, Place::None);
        self.resume(at);
        // No code has yet gone on from the copy, which may stop short of an event's commands.
        if *self.build == *OFFLINE_BUILD {
            self.seen = 0;
        }
    }

    fn renew_retries(&mut self, at: Timestamp) {
        for op in self.operations.calls_where(|_| true) {
            self.operations.change_activity(op, |call| {
                (call.failures, call.called_at, call.last_failure) = (0, at, None);
                if let Phase::Backoff { .. } = call.phase {
                    call.phase = Phase::Queued { since: at };
                }
                Some(())
            });
        }
    }

    fn resume(&mut self, at: Timestamp) {
        (self.paused, self.stall) = (false, None);
        self.restart_waits(at);
    }

    /// Time spent halted is not time spent in a queue, and past crashes are forgiven.
    fn restart_waits(&mut self, at: Timestamp) {
        for op in self.operations.calls_where(|_| true) {
            self.operations.change_activity(op, |call| {
                call.crashes = 0;
                if let Phase::Queued { since } = &mut call.phase {
                    *since = at;
                }
                Some(())
            });
        }
    }

    fn close(&mut self, at: Timestamp, ending: &Ending) {
        self.closing = Some(Closing { ending: ending.clone(), at, position: self.length });
        self.place = Place::None;
        for (op, operation) in std::mem::take(&mut self.operations).iter() {
            let Operation::Child { start, .. } = operation else { continue };
            let id = start.id.clone();
            match start.on_parent_close {
                OnParentClose::Terminate => self.send(Message::TerminateChild { op, id }),
                OnParentClose::Cancel => self.send(Message::CancelChild { op, id }),
                OnParentClose::Abandon => {}
            }
        }
        if let Some(parent) = self.start.parent.clone()
            && let Some(result) = ending.result()
        {
            self.send(Message::ChildResult { parent, result });
        }
    }
}

/// The life of an activity call, one arm for each transition.
fn advance(call: &mut ActivityCall, at: Timestamp, kind: &EventKind) -> Option<()> {
    call.phase = match (&call.phase, kind) {
        (Phase::Queued { .. }, EventKind::AttemptStarted { attempt, .. }) => {
            call.attempt = Some(*attempt).filter(|attempt| *attempt == call.attempt + 1)?;
            (call.is_job_stopping, call.is_held) = (false, false);
            Phase::Running
        }
        (&Phase::Queued { since }, EventKind::CallHeld { .. }) => {
            call.is_held = true;
            Phase::Queued { since }
        }
        (Phase::Running, EventKind::ProgressReported { progress, .. }) => {
            call.progress = Some(progress.clone());
            Phase::Running
        }
        (Phase::Running, EventKind::JobSubmitted { handle, began, attended, .. }) => {
            Phase::Elsewhere { handle: handle.clone(), began: *began, attended: *attended }
        }
        // While the call is queued again, the job of an interrupted attempt can still report.
        (_, EventKind::AttemptEnded { end, failed_to_submit, .. }) if call.attempt > 0 => {
            // An attempt that never began decides nothing about the one before it.
            call.interrupted &= *end == AttemptEnd::Withdrawn;
            call.interrupted |= matches!(end, AttemptEnd::Interrupted(_));
            call.is_held = false;
            match end {
                AttemptEnd::Failed(failure) => {
                    call.interrupted = failure.kind() == FailureKind::Interrupted;
                    call.failures += 1;
                    call.round += 1;
                    call.submission += u32::from(!failed_to_submit);
                    call.crashes = 0;
                    call.last_failure = Some(failure.clone());
                }
                AttemptEnd::Superseded => {
                    call.round += 1;
                    call.submission += 1;
                }
                AttemptEnd::Withdrawn => call.withdrawn += 1,
                AttemptEnd::Interrupted(Interruption::Crash) => call.crashes += 1,
                _ => {}
            }
            Phase::Queued { since: at }
        }
        (Phase::Queued { .. }, EventKind::RetryScheduled { until, .. }) => {
            Phase::Backoff { until: *until }
        }
        (Phase::Backoff { .. } | Phase::Queued { .. }, EventKind::RetryDue { .. }) => {
            call.interrupted = false;
            Phase::Queued { since: at }
        }
        _ => return None,
    };
    Some(())
}
