//! All that a rule may touch.

use std::sync::Arc;

use musher_storage::Timestamp;
use musher_worker::StopReason;

use super::state::RunState;
use crate::commit::Responder;
use crate::dispatch::Change;
use crate::model::stream::Emitted;
use crate::model::uptime::Uptime;
use crate::model::{Error, Event, EventKind, Payload, invariant};
use crate::projection::Run;
use crate::registry::{ActivityType, Registry};
use crate::work::{OpId, Role, WorkHandle, WorkId};
use crate::workflow::Continuation;

pub(crate) struct RunTxn<'a> {
    pub(crate) run: &'a mut RunState,
    pub(crate) registry: &'a Registry,
    pub(crate) clock: Clock,
    pub(crate) is_shutting_down: bool,
    pub(crate) journal: &'a mut dyn Journal,
    pub(crate) effects: &'a mut Effects,
}

/// The time of day may step either way. The uptime only passes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Clock {
    pub(crate) now: Timestamp,
    pub(crate) uptime: Uptime,
}

/// Where a run's events go.
pub(crate) trait Journal {
    /// Takes the event that comes next, before it is applied. A `copy` happened to another run.
    /// A large value in it may be replaced by a reference.
    fn append(&mut self, run: &Run, event: &mut Event, is_copy: bool);

    fn read(&mut self, run: &Run) -> Result<Vec<Event>, Error>;
}

/// What rules leave for their shard, to be carried out in this order.
#[derive(Default)]
pub(crate) struct Effects {
    pub(crate) list: Vec<Effect>,
    pub(crate) tickets: Vec<Change>,
    /// To be run once this commit is durable.
    pub(crate) work: Vec<Arc<WorkHandle>>,
    last_serial: u64,
}

pub(crate) enum Effect {
    /// Tell work to stop. Its outcome is still waited for.
    Stop(Arc<WorkHandle>, StopReason),
    Abandon(Box<Abandoned>),
    /// Count the thread of a job's stop as hung. Its outcome is still waited for.
    SlowStop(u64, Arc<WorkHandle>),
    /// No async attempt can run any more.
    RuntimeGone,
    Answer(Responder<Payload>, Box<Result<Payload, Error>>),
    /// Have a caller wait for the answer to the update at this position.
    AwaitUpdate(u32, Responder<Payload>),
    AnswerUpdate(u32, Box<Result<Payload, Error>>),
    /// Add a page to the run's streams.
    Emit(Vec<Emitted>),
    DropFuture,
    Stalled,
    Resumed,
    Closed,
    /// Start the run that continues this one.
    Continue(Box<Continuation>),
}

/// Work whose outcome is no longer waited for.
pub(crate) struct Abandoned {
    pub(crate) id: WorkId,
    pub(crate) handle: Arc<WorkHandle>,
    /// Why it is told to stop, if it is.
    pub(crate) reason: Option<StopReason>,
    /// Whether a success that it goes on to report is to be kept.
    pub(crate) may_bring_news: bool,
    pub(super) activity: usize,
    pub(super) attempt: u32,
    pub(super) round: u32,
    pub(super) submission: u32,
}

impl<'a> RunTxn<'a> {
    /// Appends an event to the run's history, and applies it.
    pub(crate) fn record(&mut self, mut kind: EventKind) {
        kind.failure_mut().into_iter().for_each(|failure| self.registry.payloads.seal(failure));
        self.note_build();
        self.append(Event { at: self.event_time(), kind }, false);
    }

    pub(super) fn note_build(&mut self) {
        let (recorded, own) = (&self.run.build, &self.registry.build);
        if self.run.is_open() && !Arc::ptr_eq(recorded, own) && recorded != own {
            let kind = EventKind::BuildChanged { build: self.registry.build.clone() };
            self.append(Event { at: self.event_time(), kind }, false);
        }
    }

    pub(crate) fn append(&mut self, mut event: Event, is_copy: bool) {
        let position = self.run.length;
        self.journal.append(self.run, &mut event, is_copy);
        if let Some(turn) = &mut self.run.code.turn
            && let EventKind::OperationCompleted { op, .. } = event.kind
            && self.run.projection.operations.activity(op).is_some()
        {
            turn.new_results.push(op);
        }
        invariant(self.run.projection.apply(&event).ok(), "each event can follow the last");
        if event.kind.is_delivery() {
            self.run.code.deliver(position, event);
        }
    }

    pub(super) fn history(&mut self) -> Result<Vec<Event>, Error> {
        self.journal.read(self.run)
    }

    /// Within a run, time never goes back.
    pub(super) fn event_time(&self) -> Timestamp {
        self.clock.now.max(self.run.last_at)
    }

    /// That of a call which has been given a slot.
    pub(super) fn activity_of(&self, op: u32) -> &'a ActivityType {
        let index = self.run.calls.get(op).and_then(|live| live.activity);
        &self.registry.activities[invariant(index, "only a known activity gets a slot")]
    }

    pub(super) fn emit(&mut self, effect: Effect) {
        self.effects.list.push(effect);
    }

    pub(super) fn emit_items(&mut self, items: Vec<Emitted>) {
        if !items.is_empty() {
            self.emit(Effect::Emit(items));
        }
    }

    /// On its way to another engine, an answer is stored too.
    pub(super) fn answer(
        &mut self,
        responder: Responder<Payload>,
        mut answer: Result<Payload, Error>,
    ) {
        if let Err(Error::Rejected(failure)) = &mut answer {
            self.registry.payloads.seal(failure);
        }
        self.emit(Effect::Answer(responder, Box::new(answer)));
    }

    pub(super) fn new_work(&mut self, op: u32, role: Role) -> WorkId {
        self.effects.last_serial += 1;
        WorkId { call: OpId { run: self.run.key, op }, role, serial: self.effects.last_serial }
    }

    pub(super) fn leave(&mut self, serial: u64) {
        self.effects.tickets.push(Change::Leave(serial));
    }

    pub(super) fn drop_future(&mut self) {
        self.run.code.turn.iter_mut().for_each(|turn| turn.is_void = true);
        if self.run.drop_future() {
            self.emit(Effect::DropFuture);
        }
    }
}
