//! A run's projection, and what this process knows about it besides.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;

use musher_storage::{Status, Timestamp};

use crate::commit::Responder;
use crate::model::budget::HeldInput;
use crate::model::maps::OpMap;
use crate::model::uptime::Uptime;
use crate::model::{Error, Event, Payload, invariant};
use crate::projection::{ActivityCall, Place, Run};
use crate::work::{WorkHandle, WorkId};
use crate::workflow::{Probe, SetAside};

pub(crate) struct RunState {
    pub(super) projection: Run,
    pub(super) code: CodeState,
    /// The calls that have a ticket, by operation.
    pub(super) calls: OpMap<LiveCall>,
    /// The jobs that are being told to stop, by the serial of the latest try.
    pub(super) stops: BTreeMap<u64, LiveStop>,
    /// They end with the process, as does all that they watch.
    pub(super) alarms: BTreeSet<(Uptime, Alarm)>,
}

/// Where the run's code stands.
pub(super) struct CodeState {
    /// Whether the executor holds its future.
    pub(super) has_future: bool,
    /// What the executor needs next: events that the future has not had or, with no future,
    /// either nothing or everything from the start.
    pub(super) feed: Vec<(u32, Event)>,
    /// It has handled the events before this position.
    pub(super) handled: u32,
    pub(super) has_news: bool,
    /// The turn that it is having. One that takes long goes on while other rules apply to the run.
    pub(super) turn: Option<Turn>,
    /// Whether the run is stalled, but getting another try.
    pub(super) is_on_trial: bool,
    /// Whether the run was ended by force, and the code is yet to list the signals it had not read.
    pub(super) owes_unread_list: bool,
    pub(super) set_aside: SetAside,
    pub(super) asked: Option<Box<Asked>>,
}

pub(super) struct Turn {
    /// The length of the history when it began.
    pub(super) length: u32,
    pub(super) purpose: Purpose,
    /// Whether the run has been halted or ended since, so that its verdict no longer counts.
    pub(super) is_void: bool,
    /// The calls that have succeeded since.
    pub(super) new_results: Vec<u32>,
}

pub(super) enum Purpose {
    HandleEvents,
    Answer(Box<Asked>),
    ListUnread,
}

/// A query or an update that waits for the run's turn.
pub(crate) struct Asked {
    pub(crate) probe: Probe,
    pub(crate) request_key: Option<Arc<str>>,
    pub(crate) responder: Responder<Payload>,
}

pub(super) struct LiveCall {
    /// Its index, unless it is a job that is running under a build that lacks it.
    pub(super) activity: Option<usize>,
    /// The serial of the ticket that waits for, or holds, its place in its queue.
    pub(super) ticket: u64,
    /// That of its job's poll, while one waits or runs.
    pub(super) poll_ticket: Option<u64>,
    pub(super) next_poll: Option<Uptime>,
    pub(super) work: Option<LiveWork>,
    pub(super) alarm: Option<Uptime>,
    /// Its input, if the budget has room, until it is needed no more.
    pub(super) input: Option<HeldInput>,
}

/// All that history does not say of a call that waits for its turn.
pub(crate) struct WaitingCall {
    op: u32,
    activity: Option<usize>,
    pub(crate) ticket: u64,
}

pub(super) struct LiveWork {
    pub(super) id: WorkId,
    pub(super) handle: Arc<WorkHandle>,
    pub(super) began: Option<(Timestamp, Uptime)>,
    pub(super) has_progress: bool,
    /// Progress is not recorded again before this time.
    pub(super) next_progress: Uptime,
    /// When the items that it has emitted are to be stored, if there are any.
    pub(super) items_due: Option<Uptime>,
}

pub(super) struct LiveStop {
    pub(super) op: u32,
    pub(super) attempt: u32,
    pub(super) failures: u32,
    /// False while it waits to be tried again.
    pub(super) has_ticket: bool,
    /// While it has a slot.
    pub(super) handle: Option<Arc<WorkHandle>>,
    pub(super) slow_at: Option<Uptime>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Alarm {
    Call { op: u32 },
    RetryStop { serial: u64 },
    SlowStop { serial: u64 },
}

impl RunState {
    /// `events` are all those of `projection`.
    pub(crate) fn new(projection: Run, events: Vec<Event>) -> Self {
        let code = CodeState {
            has_future: false,
            feed: (0..).zip(events).collect(),
            handled: projection.seen,
            has_news: false,
            turn: None,
            is_on_trial: false,
            owes_unread_list: false,
            set_aside: SetAside::from(projection.length),
            asked: None,
        };
        let (calls, stops, alarms) = Default::default();
        Self { projection, code, calls, stops, alarms }
    }

    pub(super) fn call(&self, op: u32) -> &ActivityCall {
        invariant(self.operations.activity(op), "only an open call is worked on")
    }

    pub(super) fn live_call(&mut self, op: u32) -> &mut LiveCall {
        invariant(self.calls.get_mut(op), "a call with work has a ticket")
    }

    /// Whether its code may handle new events.
    pub(super) fn may_run(&self) -> bool {
        let is_held = self.paused || (self.stall.is_some() && !self.code.is_on_trial);
        self.is_open() && self.begun && !is_held && self.place != Place::Awaited
    }

    /// Such events go first, so that a question is answered from the latest state.
    pub(super) fn has_events_for_code(&self) -> bool {
        (self.code.has_news && self.may_run()) || self.code.owes_unread_list
    }

    pub(crate) fn needs_executor(&self) -> bool {
        !self.is_having_turn() && (self.has_events_for_code() || self.code.asked.is_some())
    }

    pub(crate) fn is_having_turn(&self) -> bool {
        self.code.turn.is_some()
    }

    /// A question that waited while the events before it made the run continue as new.
    pub(crate) fn take_question_for_successor(&mut self) -> Option<Asked> {
        self.code.asked.take_if(|_| self.projection.status() == Status::Continued).map(|it| *it)
    }

    /// Returns whether the executor had one.
    pub(crate) fn drop_future(&mut self) -> bool {
        let had_future = std::mem::take(&mut self.code.has_future);
        if had_future {
            self.code.feed = Vec::new();
        }
        had_future
    }

    /// Lets go of events that were read for a replay which is not needed.
    pub(crate) fn trim(&mut self) {
        if !self.code.has_future && !self.is_having_turn() {
            self.code.feed = Vec::new();
        }
    }

    /// Whether it has to stay in memory.
    pub(crate) fn is_active(&self) -> bool {
        self.has_work_under_way()
            || self.is_having_turn()
            || self.stops.values().any(|stop| stop.has_ticket)
    }

    /// The calls that have a ticket, for a run that is not active.
    pub(crate) fn waiting_calls(&self) -> impl Iterator<Item = WaitingCall> {
        let calls = self.calls.iter();
        calls.map(|(op, it)| WaitingCall { op, activity: it.activity, ticket: it.ticket })
    }

    /// Takes back the tickets that it had when it left memory. Recovery sets their alarms again.
    pub(crate) fn restore_calls(&mut self, calls: &[WaitingCall]) {
        for call in calls {
            self.calls.insert(call.op, LiveCall::new(call.activity, call.ticket));
        }
    }

    pub(crate) fn next_call_alarm(&self) -> Option<Uptime> {
        self.alarms.first().map(|(time, _)| *time)
    }

    /// A call's attempt or poll, unless it has ended or been given up on.
    pub(crate) fn current_work(&self, id: WorkId) -> Option<&WorkHandle> {
        let work = self.calls.get(id.call.op)?.work.as_ref()?;
        (work.id == id).then_some(&work.handle)
    }

    /// The work that is out: attempts, polls and stops.
    pub(crate) fn work_out(&self) -> impl Iterator<Item = (u64, &Arc<WorkHandle>)> {
        let work = self.calls.iter().filter_map(|(_, call)| call.work.as_ref());
        let stops =
            self.stops.iter().filter_map(|(serial, it)| Some((*serial, it.handle.as_ref()?)));
        work.map(|work| (work.id.serial, &work.handle)).chain(stops)
    }

    /// Whether one of its jobs could not be told to stop at the first try.
    pub(crate) fn has_job_stop_trouble(&self) -> bool {
        let has_failed = self.stops.values().any(|stop| stop.failures > 0);
        let lacks_code = self.stops.len() < self.job_stops.len();
        !self.job_stops.is_empty() && (has_failed || lacks_code)
    }

    /// What a caller who waits for it is told now, if anything.
    pub(crate) fn result(&self) -> Option<Result<Payload, Error>> {
        if let Some(closing) = &self.closing {
            return Some(closing.ending.answer(&self.id));
        }
        let stall = self.stall.clone().filter(|_| !self.code.is_on_trial && !self.paused)?;
        Some(Err(self.stalled(stall)))
    }
}

impl LiveCall {
    pub(super) fn new(activity: Option<usize>, ticket: u64) -> Self {
        let (poll_ticket, next_poll, work, alarm, input) = Default::default();
        Self { activity, ticket, poll_ticket, next_poll, work, alarm, input }
    }
}

impl CodeState {
    pub(super) fn deliver(&mut self, position: u32, event: Event) {
        self.has_news = true;
        if self.has_future || self.turn.is_some() || !self.feed.is_empty() || position == 0 {
            self.feed.push((position, event));
        }
    }
}

impl Deref for RunState {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.projection
    }
}
