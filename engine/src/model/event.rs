//! Everything that can happen to a run. The order of variants and fields is the stored format.

use std::borrow::Cow;
use std::mem::replace;
use std::sync::Arc;

use musher_storage::{RunKey, Status, Timestamp};
use serde::{Deserialize, Serialize};

use super::payload::Payloads;
use super::seed::Seed;
use super::start::{ChildStart, Edition, Start};
use super::{EarlierCall, Error, Failure, FailureKind, Payload, Policy, Stall, Timeout, envelope};

/// One entry of a run's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// When it was recorded. Within a run, this never decreases.
    pub at: Timestamp,
    /// What happened.
    pub kind: EventKind,
}

/// What an [`Event`] records.
///
/// An *operation* is something that workflow code asked for and waits on: an activity call, a
/// timer, a child or an outgoing signal. `op` numbers them from 0 within the run. Replay records
/// nothing, so each `AttemptStarted` stands for work that was really handed out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum EventKind {
    /// The run was accepted. Always first.
    Started(Box<Start>),
    /// A run that had to wait for its time began.
    Began,
    /// The events that follow were recorded by this build of the service.
    #[non_exhaustive]
    BuildChanged { build: Arc<str> },
    /// The code called an activity. Only the first release recorded calls with no `policy`, or
    /// with none for cancellation, which there meant [`OnCancel::Try`](crate::OnCancel::Try).
    #[non_exhaustive]
    ActivityCalled { op: u32, name: Cow<'static, str>, input: Payload, policy: Option<Arc<Policy>> },
    /// An attempt, counted from 1, was handed out.
    #[non_exhaustive]
    AttemptStarted { op: u32, attempt: u32 },
    /// The attempt reported progress, which the next one will be given.
    #[non_exhaustive]
    ProgressReported { op: u32, progress: Payload },
    /// The attempt submitted a job elsewhere. An `attended` job is polled or holds a place in a
    /// queue.
    #[non_exhaustive]
    JobSubmitted { op: u32, handle: Payload, began: Timestamp, attended: bool },
    /// The attempt ended: when it really `began` and when it `reported`, if those are known.
    /// One that `failed_to_submit` its job may have got it through, so its token still counts.
    #[non_exhaustive]
    AttemptEnded {
        op: u32,
        began: Option<Timestamp>,
        reported: Option<Timestamp>,
        end: AttemptEnd,
        failed_to_submit: bool,
    },
    /// The next attempt waits until this time.
    #[non_exhaustive]
    RetryScheduled { op: u32, until: Timestamp },
    /// The wait before the next attempt is over, or an operator has ended it.
    #[non_exhaustive]
    RetryDue { op: u32 },
    /// The code went to sleep.
    #[non_exhaustive]
    TimerStarted { op: u32, until: Timestamp },
    /// The timer's time came.
    #[non_exhaustive]
    TimerFired { op: u32 },
    /// The code asked for a child workflow.
    #[non_exhaustive]
    ChildCalled { op: u32, child: Arc<ChildStart> },
    /// The child's own start is recorded.
    #[non_exhaustive]
    ChildStarted { op: u32 },
    /// The code sent a signal to the run with id `to`.
    #[non_exhaustive]
    SignalSent { op: u32, to: Arc<str>, name: Cow<'static, str>, value: Payload },
    /// The operation was asked to stop.
    #[non_exhaustive]
    OperationCancelling { op: u32 },
    /// The activity or child succeeded, or the signal was delivered.
    #[non_exhaustive]
    OperationCompleted { op: u32, output: Payload },
    /// The operation failed for good, or was cancelled.
    #[non_exhaustive]
    OperationFailed { op: u32, failure: Failure },
    /// The code recorded a side effect's value.
    #[non_exhaustive]
    ValueRecorded { name: Cow<'static, str>, value: Payload },
    /// The code took a patch's new branch, while handling the event at position `during`.
    #[non_exhaustive]
    Patched { name: Cow<'static, str>, during: u32, deprecated: bool },
    /// A signal arrived, under the sender's `request_key` if it gave one.
    #[non_exhaustive]
    SignalReceived { name: Cow<'static, str>, value: Payload, request_key: Option<Arc<str>> },
    /// The signal at position `signal` did not decode, so the code passed over it.
    #[non_exhaustive]
    SignalSetAside { signal: u32, reason: String },
    /// An update passed validation.
    #[non_exhaustive]
    UpdateAccepted { name: Cow<'static, str>, input: Payload, request_key: Option<Arc<str>> },
    /// The code applied the update at position `update`.
    #[non_exhaustive]
    UpdateAnswered { update: u32, output: Payload },
    /// The run was asked to cancel.
    CancelRequested,
    /// Another run has durably taken this run's outgoing message, numbered from 0.
    #[non_exhaustive]
    MessageDelivered { message: u32 },
    /// The run cannot go on. Its code has handled the events before position `seen`.
    #[non_exhaustive]
    Stalled { stall: Stall, seen: u32 },
    /// An operator paused the run. Its code has handled the events before position `seen`.
    #[non_exhaustive]
    Paused { seen: u32 },
    /// The run is neither paused nor stalled any more.
    Resumed,
    /// The events before this one were copied from the run with id `from`.
    #[non_exhaustive]
    Forked { from: Arc<str> },
    /// The run ended. What can follow is word of its messages, its jobs and its dropped outcomes.
    Closed(Ending),
    /// An attempt succeeded after it had been given up on. The call's outcome is unchanged.
    #[non_exhaustive]
    LateResult { op: u32, attempt: u32, output: Payload },
    /// The call succeeded, but the code never read the result: it had dropped the call, or was
    /// held back until the run ended.
    #[non_exhaustive]
    ResultDropped { op: u32 },
    /// The code will never read the signals at these positions. If the run has continued as new,
    /// they pass to the next. Unless it `is_certain`, the code could not be replayed to find out,
    /// and may have read some.
    #[non_exhaustive]
    SignalsUnread { signals: Vec<u32>, is_certain: bool },
    /// The attempt's job is to be told to stop, until that succeeds. `round` and `submission` are
    /// those of the attempt.
    #[non_exhaustive]
    JobStopping {
        op: u32,
        attempt: u32,
        activity: Cow<'static, str>,
        handle: Payload,
        round: u32,
        submission: u32,
    },
    /// The job has been told to stop, unless a `failure` says that it cannot be.
    #[non_exhaustive]
    JobStopped { op: u32, attempt: u32, failure: Option<Failure> },
    /// A fork's random numbers part from its source's here.
    #[non_exhaustive]
    Reseeded { salt: u64 },
    /// The call's next attempt has to wait, since its activity has too many
    /// [hung threads](crate::Limits::hung_threads).
    #[non_exhaustive]
    CallHeld { op: u32 },
    /// The run's code is slow, or has much to replay, so the engine has gone on without waiting
    /// for it. It has handled the events before position `seen`.
    #[non_exhaustive]
    CodeLagging { seen: u32 },
    /// The code has handled every event again.
    CodeCaughtUp,
    /// The handler of the update at position `update` returned a failure.
    #[non_exhaustive]
    UpdateFailed { update: u32, failure: Failure },
    /// The run waits for a place in its queue. Its code has handled the events before position `seen`.
    #[non_exhaustive]
    Enqueued { seen: u32 },
    /// The run has a place in its queue, until it ends.
    Admitted,
    /// The events before this one were copied from `from`, the run that had this id before. `calls`
    /// are the activity calls that it had made, in order. The first are the operations `copied`.
    #[non_exhaustive]
    Rewound { from: RunKey, calls: Arc<[EarlierCall]>, copied: Arc<[u32]> },
}

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AttemptEnd {
    /// It returned a value.
    Succeeded,
    /// It returned a failure, panicked or timed out. This spends one of the policy's attempts.
    Failed(Failure),
    /// It was cut short, so its effect may or may not have happened.
    Interrupted(Interruption),
    /// It was handed out, but is known never to have begun.
    Withdrawn,
    /// Its call was cancelled, or its run ended.
    Cancelled,
    /// An operator supplied the result, or asked for a new attempt.
    Superseded,
}

/// What cut an attempt short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Interruption {
    /// The engine stopped without recording why.
    Crash,
    /// The engine, or the runtime that ran the attempt, shut down.
    Shutdown,
    /// The attempt belongs to the run that this one was forked or rewound from.
    Fork,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// The workflow returned this value.
    Completed(Payload),
    /// The workflow returned this failure.
    Failed(Failure),
    /// The workflow gave way to a request to cancel.
    Cancelled,
    /// It was ended by force, for this reason.
    Terminated(String),
    /// Its deadline passed.
    TimedOut,
    /// It continued as the run with this key.
    Continued(RunKey),
    /// It was rewound while it was open, and goes on as the run with this key.
    Rewound(RunKey),
}

impl Event {
    /// The users' values in these events.
    pub(crate) fn values_mut(events: &mut [Self]) -> impl Iterator<Item = &mut Payload> {
        events.iter_mut().filter_map(|event| event.kind.payload_mut())
    }

    /// Replaces the contents of `bytes` with its stored form.
    pub(crate) fn encode_into(&mut self, bytes: &mut Vec<u8>) {
        let value = self.kind.payload_mut().and_then(|it| Some(replace(it, it.placeholder()?)));
        let extension = match &self.kind {
            EventKind::Started(start) => start.secret.map(|secret| (start.edition.0, secret)),
            _ => None,
        };
        envelope::encode_into(self, extension, bytes);
        if let Some((value, place)) = value.and_then(|it| Some((it, self.kind.payload_mut()?))) {
            *place = value;
        }
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, String> {
        let (mut event, extension) = envelope::decode_extended::<Self, (u8, Seed)>(bytes)?;
        if let (EventKind::Started(start), Some((edition, secret))) = (&mut event.kind, extension) {
            (start.edition, start.secret) = (Edition(edition), Some(secret));
        }
        event.kind.payload_mut().map_or(Ok(()), Payload::parse_placeholder)?;
        Ok(event)
    }

    /// Makes it fit to be shown: without the codec's encoding, and without the run's secret.
    pub(crate) fn reveal(&mut self, payloads: &Payloads) -> Result<(), Error> {
        if let EventKind::Started(start) = &mut self.kind {
            start.secret = None;
        }
        if let EventKind::Stalled { stall, .. } = &mut self.kind {
            payloads.reveal_text(&mut stall.message);
        }
        let texts = self.kind.failure_mut().into_iter().flat_map(Failure::texts_mut);
        texts.for_each(|text| payloads.reveal_text(text));
        self.kind.payload_mut().map_or(Ok(()), |payload| payloads.reveal(payload))
    }
}

impl Ending {
    pub(crate) fn status(&self) -> Status {
        match self {
            Self::Completed(_) => Status::Completed,
            Self::Failed(_) => Status::Failed,
            Self::Cancelled => Status::Cancelled,
            Self::Terminated(_) => Status::Terminated,
            Self::TimedOut => Status::TimedOut,
            Self::Continued(_) | Self::Rewound(_) => Status::Continued,
        }
    }

    /// What those who wait for the run are told; nothing yet if it continues.
    pub(crate) fn result(&self) -> Option<Result<Payload, Failure>> {
        Some(Err(match self {
            Self::Completed(output) => return Some(Ok(output.clone())),
            Self::Continued(_) | Self::Rewound(_) => return None,
            Self::Failed(failure) => failure.clone(),
            Self::Cancelled => Failure::cancelled(),
            Self::Terminated(reason) => Failure::of(FailureKind::Terminated, reason),
            Self::TimedOut => Failure::timed_out(Timeout::Workflow),
        }))
    }

    /// What a caller is told of the run `id`. One that has continued is asked only if its successor
    /// has been purged.
    pub(crate) fn answer(&self, id: &str) -> Result<Payload, Error> {
        let result = self.result().ok_or_else(|| Error::NotFound(id.into()))?;
        result.map_err(|failure| Error::Unsuccessful {
            id: id.into(),
            status: self.status(),
            failure,
        })
    }

    /// Whether the engine ended the run, wherever its code had got to.
    pub(crate) fn is_forced(&self) -> bool {
        matches!(self, Self::Terminated(_) | Self::TimedOut | Self::Rewound(_))
    }

    /// The run that it hands over to.
    pub(crate) fn successor(&self) -> Option<RunKey> {
        match self {
            Self::Continued(next) | Self::Rewound(next) => Some(*next),
            _ => None,
        }
    }
}

impl EventKind {
    /// Whether workflow code is told of it.
    pub(crate) fn is_delivery(&self) -> bool {
        matches!(
            self,
            Self::Started(_)
                | Self::Began
                | Self::TimerFired { .. }
                | Self::ChildStarted { .. }
                | Self::OperationCompleted { .. }
                | Self::OperationFailed { .. }
                | Self::SignalReceived { .. }
                | Self::UpdateAccepted { .. }
                | Self::CancelRequested
        )
    }

    /// Whether workflow code asked for it, and so must ask again on replay.
    pub(crate) fn is_command(&self) -> bool {
        match self {
            Self::ActivityCalled { .. }
            | Self::TimerStarted { .. }
            | Self::ChildCalled { .. }
            | Self::SignalSent { .. }
            | Self::ValueRecorded { .. }
            | Self::Patched { .. }
            | Self::SignalSetAside { .. }
            | Self::UpdateAnswered { .. }
            | Self::UpdateFailed { .. } => true,
            Self::Closed(ending) => !ending.is_forced(),
            _ => false,
        }
    }

    /// Whether it can come after the run has ended.
    pub(crate) fn may_follow_ending(&self) -> bool {
        matches!(
            self,
            Self::MessageDelivered { .. }
                | Self::LateResult { .. }
                | Self::SignalsUnread { .. }
                | Self::JobStopping { .. }
                | Self::JobStopped { .. }
                | Self::CodeLagging { .. }
                | Self::CodeCaughtUp
        )
    }

    /// The key by which a repeat of the request that caused it is recognised.
    pub(crate) fn request_key(&self) -> Option<&Arc<str>> {
        match self {
            Self::SignalReceived { request_key, .. } | Self::UpdateAccepted { request_key, .. } => {
                request_key.as_ref()
            }
            _ => None,
        }
    }

    /// The position of the update that it answers, and what that update's sender is told.
    pub(crate) fn update_answer(&self) -> Option<(u32, Result<Payload, Error>)> {
        match self {
            Self::UpdateAnswered { update, output } => Some((*update, Ok(output.clone()))),
            Self::UpdateFailed { update, failure } => {
                Some((*update, Err(Error::Rejected(failure.clone()))))
            }
            _ => None,
        }
    }

    /// The build that recorded it and the events after it, if it names one.
    pub(crate) fn build(&self) -> Option<&str> {
        match self {
            Self::Started(start) => Some(&start.build),
            Self::BuildChanged { build } => Some(build),
            _ => None,
        }
    }

    /// Whether the events before it were copied from another run.
    pub(crate) fn ends_copy(&self) -> bool {
        matches!(self, Self::Forked { .. } | Self::Rewound { .. })
    }

    pub(crate) fn failure_mut(&mut self) -> Option<&mut Failure> {
        match self {
            Self::AttemptEnded { end: AttemptEnd::Failed(failure), .. }
            | Self::OperationFailed { failure, .. }
            | Self::UpdateFailed { failure, .. }
            | Self::JobStopped { failure: Some(failure), .. }
            | Self::Closed(Ending::Failed(failure)) => Some(failure),
            _ => None,
        }
    }

    /// The user's value that it carries. No event has two.
    pub(crate) fn payload_mut(&mut self) -> Option<&mut Payload> {
        match self {
            Self::Started(start) => Some(&mut start.input),
            Self::ChildCalled { child, .. } => Some(&mut Arc::make_mut(child).input),
            Self::ActivityCalled { input: payload, .. }
            | Self::OperationCompleted { output: payload, .. }
            | Self::ProgressReported { progress: payload, .. }
            | Self::JobSubmitted { handle: payload, .. }
            | Self::JobStopping { handle: payload, .. }
            | Self::LateResult { output: payload, .. }
            | Self::SignalSent { value: payload, .. }
            | Self::ValueRecorded { value: payload, .. }
            | Self::SignalReceived { value: payload, .. }
            | Self::UpdateAccepted { input: payload, .. }
            | Self::UpdateAnswered { output: payload, .. }
            | Self::Closed(Ending::Completed(payload)) => Some(payload),
            _ => None,
        }
    }
}
