//! What a run's code has been told and has asked for, shared by its futures and the executor.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Display;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use musher_storage::{RunKey, Timestamp};

use super::builds::Builds;
use super::command::{Command, Kind};
use super::environment::Environment;
use super::handlers::Handlers;
use super::sample::sample;
use super::waits::Waits;
use super::{Decisions, Finish, Mode, SetAside};
use crate::model::payload::Payloads;
use crate::model::seed::{Purpose, Seed};
use crate::model::start::Edition;
use crate::model::{Data, Error, EventKind, Payload, Stall, StallKind, Start};

/// The line of workflow code that made a request.
pub(super) type Site = &'static Location<'static>;

const WAITING_DEADLINES: &str = "musher.waiting-deadlines";
const HISTORY_BYTES: &str = "musher.history-bytes";
const REMEDY: &str = "restore the old code, or guard the change with `Context::patched`";

pub(super) struct Script {
    pub(super) env: Rc<Environment>,
    pub(super) run: RunKey,
    pub(super) id: Arc<str>,
    pub(super) workflow: Arc<str>,
    pub(super) parent: Option<Arc<str>>,
    pub(super) seed: Seed,
    edition: Edition,
    pub(super) draws: u64,
    /// The position and salt of each fork that the history has been through.
    pub(super) salts: Vec<(u32, u64)>,
    pub(super) builds: Builds,

    /// The position and time of the event being handled.
    pub(super) position: u32,
    pub(super) now: Timestamp,
    /// The position of the event at which the code began.
    pub(super) began_at: u32,
    /// The size of the values that the code has been given or has passed on since then.
    pub(super) value_bytes: usize,
    /// The events before this position were copied from another run.
    pub(super) forked_at: u32,
    /// Commands of the history that the code has yet to ask for again.
    pub(super) recorded: VecDeque<(u32, EventKind)>,
    pub(super) turn: Turn,
    pub(super) decisions: Decisions,
    /// Set once nothing more may happen: the code has ended, or cannot go on.
    pub(super) halted: bool,
    pub(super) stall: Option<Stall>,

    pub(super) waits: Waits,
    pub(super) signals: BTreeMap<Cow<'static, str>, VecDeque<(u32, Payload)>>,
    /// Collects the signals that the code looks for while it is being inspected, each with an example.
    pub(super) sought: Option<BTreeMap<String, Option<String>>>,
    /// Whether the deploy check is following the code into its future, with made-up results.
    pub(super) is_looking_ahead: bool,
    /// Whether the next signal that it looks for in vain is to be made up too.
    pub(super) owes_signal: bool,
    pub(super) handlers: Handlers,
    patches: BTreeSet<&'static str>,
}

/// The terms of the activation in progress; see [`Activation`](super::Activation).
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub(super) seen: u32,
    pub(super) length: u32,
    pub(super) now: Timestamp,
    pub(super) mode: Mode,
    pub(super) cut_at: Option<Timestamp>,
    pub(super) set_aside: SetAside,
    pub(super) lists_unread: bool,
}

/// How a request stands to the history.
pub(super) enum Step {
    Recorded(EventKind),
    New,
    Halted,
}

impl Script {
    pub(super) fn new(
        env: Rc<Environment>,
        run: RunKey,
        id: Arc<str>,
        start: &Start,
        turn: Turn,
    ) -> Self {
        Self {
            env,
            run,
            id,
            workflow: start.workflow.clone(),
            parent: start.parent.as_ref().map(|parent| parent.id.clone()),
            seed: start.seed,
            edition: start.edition,
            draws: 0,
            salts: Vec::new(),
            builds: Builds::new(start.build.clone()),
            position: 0,
            now: Timestamp::EPOCH,
            began_at: 0,
            value_bytes: 0,
            forked_at: 0,
            recorded: VecDeque::new(),
            turn,
            decisions: Decisions::default(),
            halted: false,
            stall: None,
            waits: Waits::default(),
            signals: BTreeMap::new(),
            sought: None,
            is_looking_ahead: false,
            owes_signal: false,
            handlers: Handlers::default(),
            patches: BTreeSet::new(),
        }
    }

    pub(super) fn payloads(&self) -> &Payloads {
        &self.env.registry.payloads
    }

    pub(super) fn is_replaying(&self) -> bool {
        self.position < self.turn.seen
    }

    /// A fork draws what its source did until it has asked for all that it copied.
    pub(super) fn draw(&mut self) -> u128 {
        self.draws += 1;
        let next = self.recorded.iter().find(|(_, it)| !matches!(it, EventKind::Patched { .. }));
        let next = next.map_or(u32::MAX, |(position, _)| *position);
        match self.salts.iter().rfind(|(position, _)| *position < next) {
            Some((_, salt)) => self.seed.draw(Purpose::Random, &[self.draws, *salt]),
            None => self.seed.draw(Purpose::Random, &[self.draws]),
        }
    }

    /// A run of the first edition takes them up by a patch, at its first deadline that passes live.
    pub(super) fn has_waiting_deadlines(&mut self) -> bool {
        self.edition >= Edition::WAITING_DEADLINES || self.patched(WAITING_DEADLINES, false)
    }

    /// Sizes change with types and codecs, so replay goes by a marker that is left at the limit.
    pub(super) fn has_large_history(&mut self) -> bool {
        let is_live = !self.is_replaying() && self.recorded.is_empty();
        let is_small = self.value_bytes < self.env.registry.limits.history_hint_bytes;
        self.patches.contains(HISTORY_BYTES)
            || (!(is_live && is_small) && self.patched(HISTORY_BYTES, true))
    }

    pub(super) fn waits_for_dropped_calls(&self) -> bool {
        self.edition >= Edition::WAITING_DEADLINES
    }

    /// A run of the first edition must replay and finish, even with a value that is now refused.
    pub(super) fn encode<T: Data>(&self, value: &T, what: impl Display) -> Result<Payload, Error> {
        if self.edition < Edition::WAITING_DEADLINES {
            return self.env.convert(|it| it.encode_checked(value, what, |_| Ok(())));
        }
        self.env.convert(|it| it.encode(value, what))
    }

    pub(super) fn stall(&mut self, stall: Stall) {
        if !self.halted {
            (self.halted, self.stall) = (true, Some(stall));
        }
    }

    pub(super) fn diverge(&mut self, problem: impl Display) {
        self.stall(Stall::new(StallKind::Diverged, format_args!("{problem}; {REMEDY}")));
    }

    /// Passes on a value, or stalls the run because the call at `site` is invalid.
    pub(super) fn valid<T>(&mut self, site: Site, checked: Result<T, impl Display>) -> Option<T> {
        let stall =
            |problem| Stall::new(StallKind::InvalidCall, format_args!("at {site}: {problem}"));
        checked.map_err(|problem| self.stall(stall(problem))).ok()
    }

    /// Reads a stored value, or stalls the run: what succeeded must not pass for a failure.
    pub(super) fn decode<T: Data>(&mut self, payload: &Payload, what: impl Display) -> Option<T> {
        match self.env.convert(|it| it.decode(payload, what)) {
            Ok(value) => Some(value),
            Err(_) if self.is_looking_ahead => {
                let sample = sample();
                self.halted |= sample.is_none();
                sample
            }
            Err(error) => {
                self.stall(Stall::undecodable(error));
                None
            }
        }
    }

    /// Holds a request against the next recorded command.
    pub(super) fn step(&mut self, request: Command<'_>, site: Option<Site>) -> Step {
        if self.halted {
            return Step::Halted;
        }
        self.env.pulse();
        self.value_bytes += request.input_bytes;
        self.skip_deprecated_patches();
        let asked = std::fmt::from_fn(|f| match site {
            Some(site) => write!(f, "{request} at {site}"),
            None => write!(f, "{request}"),
        });
        if let Some((position, command)) = self.recorded.pop_front() {
            let recorded = Command::of(&command);
            let fork = (position < self.forked_at).then_some(&*self.id);
            match self.env.convert(|it| request.matches(&recorded, fork, it)) {
                Ok(true) => return Step::Recorded(command),
                Ok(false) => self.diverge(format_args!(
                    "event {position} recorded {recorded}, but the code asked for {asked}"
                )),
                Err(error) => self.stall(Stall::undecodable(error)),
            }
        } else if self.turn.cut_at.is_some() {
            self.halted = true;
        } else if self.is_replaying() {
            let position = self.position;
            self.diverge(format_args!(
                "after event {position} the code asked for {asked}, which history does not record"
            ));
        } else {
            let limit = self.env.registry.limits.history_events;
            if self.turn.length as usize + self.decisions.commands.len() < limit as usize {
                return Step::New;
            }
            self.stall(Stall::history_full(limit));
        }
        Step::Halted
    }

    /// Records a command, unless history already has it.
    pub(super) fn command(&mut self, command: EventKind, site: Option<Site>) {
        if let Step::New = self.step(Command::of(&command), site) {
            self.decisions.commands.push(command);
        }
    }

    /// Ends the run.
    pub(super) fn finish(&mut self, kind: Kind, site: Option<Site>, finish: Finish) {
        if let Step::New = self.step(Command::new(kind), site) {
            self.decisions.finish = Some(finish);
        }
        self.halted = true;
    }

    /// A marker counts only for the event that it was recorded under. That is how a loop which
    /// began under old code replays its early rounds unpatched and still adopts the patch.
    pub(super) fn patched(&mut self, name: &'static str, deprecated: bool) -> bool {
        if self.patches.contains(name) {
            return true;
        }
        let markers = self.recorded.iter().map_while(|(_, command)| match command {
            EventKind::Patched { name, during, deprecated } => Some((name, *during, *deprecated)),
            _ => None,
        });
        let mut nearest =
            markers.enumerate().skip_while(|(_, (other, _, old))| *old && *other != name);
        match nearest.next() {
            Some((index, (other, during, _))) if other == name && during == self.position => {
                self.recorded.drain(..=index);
            }
            _ if self.halted || self.is_replaying() || !self.recorded.is_empty() => return false,
            _ => {
                let marker =
                    EventKind::Patched { name: name.into(), during: self.position, deprecated };
                self.command(marker, None);
            }
        }
        self.patches.insert(name)
    }

    /// What `build` handled took the new branch, and left no marker.
    pub(super) fn patched_in(&mut self, name: &'static str, build: &str) -> bool {
        self.patched(name, false)
            || (**self.builds.at(self.position) == *build && self.patches.insert(name))
    }

    /// Whether what the code does now is being done for the first time.
    pub(super) fn is_live(&self) -> bool {
        !self.is_replaying() && self.position >= self.forked_at
    }

    /// The code may have dropped its call of a deprecated patch.
    pub(super) fn skip_deprecated_patches(&mut self) {
        while let Some((_, EventKind::Patched { deprecated: true, .. })) = self.recorded.front() {
            self.recorded.pop_front();
        }
    }

    /// Takes the oldest signal of this name, after setting aside any that were never valid.
    pub(super) fn take_signal<T: Data>(&mut self, name: &str, site: Site) -> Option<T> {
        if let Some(sought) = &mut self.sought {
            sought
                .insert(name.into(), sample::<T>().and_then(|it| serde_json::to_string(&it).ok()));
        }
        if self.signals.get(name).is_none_or(VecDeque::is_empty)
            && std::mem::take(&mut self.owes_signal)
        {
            return sample();
        }
        while !self.halted {
            let (signal, value) = self.signals.get_mut(name)?.pop_front()?;
            self.env.pulse();
            if let Some((_, EventKind::SignalSetAside { signal: aside, .. })) =
                self.recorded.front()
                && *aside == signal
            {
                self.recorded.pop_front();
                continue;
            }
            let what = format_args!("signal `{name}` (event {signal})");
            match self.env.convert(|it| it.decode(&value, what)) {
                Ok(value) => return Some(value),
                Err(error) if !self.payloads().is_readable(&value) => {
                    self.stall(Stall::undecodable(error));
                }
                // The run was ended as this event came, before its code could set the signal aside.
                Err(_) if self.turn.cut_at == Some(self.now) && self.recorded.is_empty() => {
                    self.halted = true
                }
                Err(error) if self.is_replaying() => self.stall(Stall::undecodable(error)),
                Err(error) if !self.turn.set_aside.allows(signal) => {
                    self.stall(Stall::unreadable_signal(signal, error));
                }
                Err(error) => {
                    tracing::warn!(%error, "setting a signal aside");
                    let reason = Stall::new(StallKind::Undecodable, error).message;
                    self.command(EventKind::SignalSetAside { signal, reason }, Some(site));
                }
            }
        }
        None
    }

    pub(super) fn unread_signals(&self) -> usize {
        self.signals.values().map(VecDeque::len).sum()
    }

    /// The positions of the signals that the code has not taken, in order.
    pub(super) fn unread_positions(&self) -> Vec<u32> {
        let mut unread: Vec<_> = self.signals.values().flatten().map(|(at, _)| *at).collect();
        unread.sort_unstable();
        unread
    }

    /// What the next run inherits when this one continues as new.
    pub(super) fn leftovers(&mut self) -> Vec<EventKind> {
        let mut unread = BTreeMap::new();
        for (name, queue) in std::mem::take(&mut self.signals) {
            unread.extend(queue.into_iter().map(|(position, value)| {
                (
                    position,
                    EventKind::SignalReceived { name: name.clone(), value, request_key: None },
                )
            }));
        }
        let cancellation =
            self.waits.is_cancellation_unnoticed().then_some(EventKind::CancelRequested);
        unread.into_values().chain(cancellation).collect()
    }

    /// Asks for an operation to be cancelled. On replay, history has the outcome already.
    pub(super) fn cancel(&mut self, op: u32) {
        if !self.halted && !self.is_replaying() {
            self.decisions.cancels.push(op);
        }
    }

    /// Cancels an operation for a deadline, unless it has its outcome or one has done so before.
    pub(super) fn cancel_overdue(&mut self, op: u32) {
        if let Some(slot) = self.waits.slots.get_mut(op)
            && slot.resolution.is_none()
            && !std::mem::replace(&mut slot.is_overdue, true)
        {
            self.cancel(op);
        }
    }

    /// Has history say that the code will never read a call's result, unless it says so already.
    pub(super) fn note_dropped_result(&mut self, op: u32) {
        let is_deciding = !self.halted || self.decisions.finish.is_some();
        if is_deciding && self.is_live() {
            self.decisions.dropped_results.push(op);
        }
    }
}
