//! A run's state, and what can be read off it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use musher_storage::{RunKey, Status, Summary, Timestamp};
use serde::{Deserialize, Serialize};

use super::info::{Detail, Dropped, cut_reason};
use super::inheritance::Inheritance;
use super::operation::{JobStop, Operations};
use crate::model::payload::holds_sealed_text;
use crate::model::{ChildStart, Ending, Error, Failure, Parent, Payload, Stall, Start};

/// The build that [`Engine::offline`](crate::Engine::offline) records its events under.
pub(crate) const OFFLINE_BUILD: &str = "(offline)";

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) key: RunKey,
    pub(crate) id: Arc<str>,
    pub(crate) start: Start,
    pub(crate) started_at: Timestamp,
    pub(crate) last_at: Timestamp,
    /// The number of events.
    pub(crate) length: u32,
    /// The code has handled the events before this position.
    pub(crate) seen: u32,
    /// Whether events have been committed that its code has yet to handle or, once it has been
    /// ended by force, whether the code has yet to list its unread signals.
    pub(crate) is_lagging: bool,
    pub(crate) build: Arc<str>,
    pub(crate) begun: bool,
    pub(crate) place: Place,
    pub(crate) inheritance: Option<Box<Inheritance>>,
    pub(crate) paused: bool,
    pub(crate) stall: Option<Stall>,
    pub(crate) cancel_requested: bool,
    pub(crate) closing: Option<Closing>,
    pub(crate) operations: Operations,
    pub(crate) next_op: u32,
    /// Messages that no other run has yet durably taken, by number.
    pub(crate) outbox: BTreeMap<u32, Message>,
    pub(crate) next_message: u32,
    pub(crate) has_signals: bool,
    pub(crate) was_signalled_by_a_run: bool,
    /// By operation and attempt.
    pub(crate) job_stops: BTreeMap<(u32, u32), JobStop>,
    pub(crate) dropped: Dropped,
}

/// Where a run stands in its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Place {
    /// It has no queue, is not due yet, or has ended.
    None,
    Awaited,
    Held,
}

#[derive(Debug)]
pub(crate) struct Closing {
    pub(crate) ending: Ending,
    pub(crate) at: Timestamp,
    pub(crate) position: u32,
}

/// The only way that one run affects another. Each is harmless when repeated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    StartChild { op: u32, child: Arc<ChildStart> },
    CancelChild { op: u32, id: Arc<str> },
    TerminateChild { op: u32, id: Arc<str> },
    Signal { op: u32, to: Arc<str>, name: Cow<'static, str>, value: Payload },
    ChildResult { parent: Parent, result: Result<Payload, Failure> },
}

impl Message {
    /// Brings its value into memory, since the blobs that hold it are the sender's.
    pub(crate) fn load(&mut self) -> Result<(), Error> {
        match self {
            Self::StartChild { child, .. } if child.input.reference().is_some() => {
                Arc::make_mut(child).input.load()
            }
            Self::Signal { value, .. } | Self::ChildResult { result: Ok(value), .. } => {
                value.load()
            }
            _ => Ok(()),
        }
    }

    /// The id that it is sent to.
    pub(crate) fn receiver(&self) -> &str {
        match self {
            Self::StartChild { child, .. } => &child.id,
            Self::CancelChild { id, .. } | Self::TerminateChild { id, .. } => id,
            Self::Signal { to, .. } => to,
            Self::ChildResult { parent, .. } => &parent.id,
        }
    }
}

impl Run {
    pub(crate) fn is_open(&self) -> bool {
        self.closing.is_none()
    }

    /// Whether its code and new attempts are held back. Events are recorded all the same.
    pub(crate) fn is_halted(&self) -> bool {
        self.paused || self.stall.is_some() || self.place == Place::Awaited
    }

    /// Whether it has a queue, and has yet to join it.
    pub(crate) fn needs_place(&self) -> bool {
        self.place == Place::None && self.start.labels.contains_key(Summary::QUEUE)
    }

    /// Whether it has work in hand, and so must be loaded after a restart.
    pub(crate) fn is_busy(&self) -> bool {
        self.has_work_under_way() || (self.operations.any_queued() && !self.is_halted())
    }

    /// Whether it has any work besides calls that wait for their turn.
    pub(crate) fn has_work_under_way(&self) -> bool {
        !self.outbox.is_empty()
            || !self.job_stops.is_empty()
            || self.operations.any_in_hand()
            || (self.is_lagging && !(self.is_open() && self.is_halted()))
    }

    pub(crate) fn origin(&self) -> RunKey {
        self.start.origin.unwrap_or(self.key)
    }

    /// The time of its next timer or durable deadline.
    pub(crate) fn next_alarm(&self) -> Option<Timestamp> {
        let begin = self.start.not_before.filter(|_| !self.begun && self.place != Place::Awaited);
        let operation = self.operations.next_alarm().map(|(time, _)| time);
        [begin, operation, self.start.deadline]
            .into_iter()
            .flatten()
            .min()
            .filter(|_| self.is_open())
    }

    pub(crate) fn wake_at(&self) -> Option<Timestamp> {
        let awaits_code = self.is_open() && *self.build == *OFFLINE_BUILD;
        if self.is_busy() || awaits_code { Some(Timestamp::EPOCH) } else { self.next_alarm() }
    }

    pub(crate) fn status(&self) -> Status {
        match &self.closing {
            Some(closing) => closing.ending.status(),
            None if self.paused => Status::Paused,
            None if self.stall.is_some() => Status::Stalled,
            None if self.place == Place::Awaited => Status::Queued,
            None if !self.begun => Status::Scheduled,
            None if self.operations.first_retrying().is_some() => Status::Retrying,
            None => Status::Running,
        }
    }

    pub(crate) fn detail(&self) -> Detail {
        let stall = self.stall.as_ref().filter(|_| self.is_open());
        let trouble = match &self.closing {
            Some(Closing { ending: Ending::Failed(failure), .. }) => {
                Some(match failure.activity() {
                    Some(name) => format!("`{name}` failed: {failure}"),
                    None => failure.to_string(),
                })
            }
            Some(Closing { ending: Ending::Terminated(reason), .. }) => Some(reason.clone()),
            Some(_) => None,
            None => self.call_trouble(),
        };
        let trouble =
            trouble.map(|text| if holds_sealed_text(&text) { text } else { cut_reason(text) });
        Detail {
            origin: self.start.origin,
            previous: self.start.previous,
            closing_position: self.closing.as_ref().map(|closing| closing.position),
            stall: stall.map(|stall| stall.kind),
            reason: stall.map(|stall| stall.message.clone()).or(trouble),
            has_senders: self.has_senders(),
            dropped: self.dropped,
        }
    }

    fn call_trouble(&self) -> Option<String> {
        if let Some(call) = self.operations.first_held() {
            return Some(format!(
                "`{}` waits, since too many of its attempts have hung",
                call.name
            ));
        }
        let call = self.operations.first_retrying()?;
        let (name, failure) = (&call.name, call.last_failure.as_ref()?);
        Some(format!("`{name}` failed (failure {}): {failure}", call.failures))
    }

    /// Whether it failed with this code, or has a call that is retrying after it.
    pub(crate) fn has_failure_code(&self, code: &str) -> bool {
        let ending = self.closing.as_ref().and_then(|closing| match &closing.ending {
            Ending::Failed(failure) => Some(failure),
            _ => None,
        });
        let retried = self.operations.activities().filter_map(|(_, it)| it.last_failure.as_ref());
        retried.chain(ending).any(|failure| failure.code() == Some(code))
    }

    /// A child's result strikes off its start, but a first run that continues sends none.
    fn has_senders(&self) -> bool {
        let is_first_child = self.start.parent.is_some() && self.start.origin.is_none();
        (self.was_signalled_by_a_run && !self.is_open())
            || (is_first_child && self.status() == Status::Continued)
    }

    pub(crate) fn summary(&self) -> Summary {
        let mut labels = self.start.labels.clone();
        if self.dropped.any() {
            let (name, value) = Summary::DROPPED_OUTCOMES;
            labels.insert(name.into(), value.into());
        }
        Summary {
            key: self.key,
            id: self.id.clone(),
            workflow: self.start.workflow.clone(),
            labels,
            started_at: self.started_at,
            closed_at: self.closing.as_ref().map(|closing| closing.at),
            status: self.status(),
            wake_at: self.wake_at(),
            detail: self.detail().encode(),
        }
    }

    /// The error for a request that its status does not allow.
    pub(crate) fn cannot(&self, action: &'static str) -> Error {
        Error::WrongStatus { id: self.id.to_string(), status: self.status(), action: action.into() }
    }

    /// Like [`cannot`](Self::cannot), but gives the reason if it is stalled.
    pub(crate) fn hindrance(&self, action: &'static str) -> Error {
        match self.stall.clone().filter(|_| self.status() == Status::Stalled) {
            Some(stall) => self.stalled(stall),
            None => self.cannot(action),
        }
    }

    pub(crate) fn must_be_open(&self, action: &'static str) -> Result<(), Error> {
        if self.is_open() { Ok(()) } else { Err(self.cannot(action)) }
    }

    /// Looking at a run must not repeat what hung a thread or killed the process.
    pub(crate) fn check_safe_to_replay(&self) -> Result<(), Error> {
        match &self.stall {
            Some(stall) if stall.harms_the_process() => Err(self.stalled(stall.clone())),
            _ => Ok(()),
        }
    }

    pub(crate) fn stalled(&self, stall: Stall) -> Error {
        Error::Stalled { id: self.id.to_string(), stall }
    }
}
