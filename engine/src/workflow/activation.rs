//! The messages between a shard and the executor. They are plain data, and can change threads.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use musher_storage::{RunKey, Timestamp};
use serde::{Deserialize, Serialize};

use crate::model::stream::Emitted;
use crate::model::{Ending, Error, Event, EventKind, Payload, Stall};
use crate::projection::Run;

pub(crate) enum Task {
    Activate(Activation),
    /// Drop the futures of these runs.
    Forget(Vec<RunKey>),
}

impl Task {
    /// The run whose turn it is.
    pub(crate) fn run(&self) -> Option<RunKey> {
        match self {
            Self::Activate(activation) => Some(activation.run),
            Self::Forget(_) => None,
        }
    }
}

/// Events for a run's code to handle.
pub(crate) struct Activation {
    pub(crate) run: RunKey,
    pub(crate) id: Arc<str>,
    pub(crate) workflow: Arc<str>,
    /// With their positions. From position 0, they rebuild the future; otherwise they advance it.
    pub(crate) events: Vec<(u32, Event)>,
    /// Events before this position have been handled before, so they must decide nothing new.
    pub(crate) seen: u32,
    /// The length of the history.
    pub(crate) length: u32,
    /// The time at which its decisions will be recorded.
    pub(crate) now: Timestamp,
    pub(crate) mode: Mode,
    /// When the history was cut, as by a forced end, if it may stop short of what the code asks for.
    pub(crate) cut_at: Option<Timestamp>,
    /// Whether to keep the future afterwards.
    pub(crate) keep: bool,
    pub(crate) probe: Option<Box<Probe>>,
    pub(crate) set_aside: SetAside,
    /// Whether the decisions are to list the unread signals, even if the code does not end.
    pub(crate) lists_unread: bool,
}

/// Which signals the code may set aside if they do not decode. Any other may have been valid under
/// the code that accepted it, so it stalls the run.
#[derive(Clone, Copy)]
pub(crate) struct SetAside {
    /// This process accepted those from this position on.
    pub(crate) accepted_from: u32,
    /// An operator has given up on those before this position.
    pub(crate) skipped_before: u32,
}

impl SetAside {
    pub(crate) fn from(position: u32) -> Self {
        Self { accepted_from: position, skipped_before: 0 }
    }

    pub(super) fn allows(self, signal: u32) -> bool {
        signal >= self.accepted_from || signal < self.skipped_before
    }
}

impl Activation {
    pub(crate) fn new(run: &Run, events: Vec<(u32, Event)>, mode: Mode) -> Self {
        Self {
            run: run.key,
            id: run.id.clone(),
            workflow: run.start.workflow.clone(),
            events,
            seen: run.seen,
            length: run.length,
            now: run.last_at,
            mode,
            cut_at: run.closing.as_ref().filter(|it| it.ending.is_forced()).map(|it| it.at),
            keep: false,
            probe: None,
            set_aside: SetAside::from(run.length),
            lists_unread: false,
        }
    }

    /// Whether it builds the future from the start.
    pub(crate) fn is_whole(&self) -> bool {
        self.events.first().is_some_and(|(position, _)| *position == 0)
    }
}

/// What to do with events that the code has not handled before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Handle them.
    Live,
    /// Handle them as far as can be done without a side effect.
    Dry,
    /// Leave them.
    Past,
}

/// A look at a run's state that must leave it unchanged.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Probe {
    pub(crate) question: Question,
    pub(crate) name: Cow<'static, str>,
    pub(crate) input: Payload,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Question {
    Query,
    /// Whether an update is valid. The answer is its input.
    Validate,
}

pub(crate) enum Verdict {
    Decided(Decisions),
    Answered {
        answer: Result<Payload, Error>,
        kept: bool,
    },
    /// Whatever the code had decided in this activation is void.
    Stalled(Stall),
    /// The activation was to advance a future that is gone, or out of reach.
    FutureLost,
}

#[derive(Default)]
pub(crate) struct Decisions {
    pub(crate) commands: Vec<EventKind>,
    /// Operations to cancel. These are not compared on replay, since the order in which futures
    /// are dropped may differ; their outcomes are events like any other.
    pub(crate) cancels: Vec<u32>,
    /// Calls that have succeeded, whose results the code will never read.
    pub(crate) dropped_results: Vec<u32>,
    pub(crate) items: Vec<Emitted>,
    pub(crate) finish: Option<Finish>,
    /// The positions of the signals that the code has not taken, if it has ended or they were asked for.
    pub(crate) unread: Vec<u32>,
}

impl Decisions {
    /// For code that has ended: adds the messages and results that came while it was at work.
    pub(crate) fn add_unseen(&mut self, events: Vec<(u32, Event)>, results: Vec<u32>) {
        self.dropped_results.extend(results);
        for (position, Event { kind, .. }) in events {
            let message = match kind {
                EventKind::SignalReceived { name, value, .. } => {
                    self.unread.push(position);
                    EventKind::SignalReceived { name, value, request_key: None }
                }
                EventKind::CancelRequested => kind,
                _ => continue,
            };
            if let Some(Finish::Continue(next)) = &mut self.finish {
                next.carried.push(message);
            }
        }
    }

    /// The values that it is to record.
    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut Payload> {
        let last = match &mut self.finish {
            Some(Finish::End(Ending::Completed(output))) => Some(output),
            Some(Finish::Continue(next)) => Some(&mut next.input),
            _ => None,
        };
        self.commands.iter_mut().filter_map(EventKind::payload_mut).chain(last)
    }

    /// Brings into memory the values that are to go to the next run.
    pub(crate) fn load_carried(&mut self) -> Result<(), Error> {
        let Some(Finish::Continue(next)) = &mut self.finish else { return Ok(()) };
        let mut loaded = HashMap::<_, Payload>::new();
        for value in next.carried.iter_mut().filter_map(EventKind::payload_mut) {
            let Some(digest) = value.reference().map(|it| it.digest) else { continue };
            loaded.get(&digest).into_iter().for_each(|equal| *value = equal.clone());
            value.load()?;
            loaded.insert(digest, value.clone());
        }
        Ok(())
    }
}

pub(crate) enum Finish {
    End(Ending),
    Continue(Box<Continuation>),
}

pub(crate) struct Continuation {
    pub(crate) workflow: Arc<str>,
    pub(crate) input: Payload,
    /// Unread signals and an unnoticed cancellation, for the next run.
    pub(crate) carried: Vec<EventKind>,
}

/// The messages that a run's code is open to. See [`Replayer::interests`](crate::Replayer::interests).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interests {
    /// The signals that it is waiting for.
    pub signals: Vec<String>,
    /// For each of those, JSON of the shape that it takes.
    pub(crate) examples: std::collections::BTreeMap<String, String>,
    /// The signals that have come, and that it has not taken.
    pub unread_signals: Vec<String>,
    /// The queries that it answers.
    pub queries: Vec<String>,
    /// The updates that it takes.
    pub updates: Vec<String>,
}
