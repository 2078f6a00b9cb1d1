//! The runs that are in memory.

use std::collections::{BTreeSet, HashMap};
use std::ops::Deref;
use std::sync::Arc;

use lru::LruCache;
use musher_storage::Wake;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Responder;
use crate::projection::{Detail, Run};
use crate::workflow::{Probe, SetAside};
use crate::{Event, Payload, RunKey, Status, Timestamp};

/// A run's projection, and what this process knows about it besides.
pub(super) struct Resident {
    pub(super) run: Run,
    /// Whether the executor holds its future.
    pub(super) has_future: bool,
    /// What the executor needs next: events that its future has not had or, with no future,
    /// either nothing or everything from the start.
    pub(super) feed: Vec<(u32, Event)>,
    /// Its code has handled the events before this position.
    pub(super) handled: u32,
    /// Whether its code has something new to handle.
    pub(super) stirred: bool,
    /// Whether it is stalled, but getting another chance.
    pub(super) on_trial: bool,
    /// Whether it is in line for the executor.
    pub(super) in_line: bool,
    pub(super) asked: Option<Box<Asked>>,
    /// Whether it was ended by force, and its code is yet to say which signals it had not read.
    pub(super) awaits_unread_list: bool,
    pub(super) set_aside: SetAside,
    /// The position of an update whose sender waits for the answer.
    pub(super) answering: Option<(u32, Responder<Payload>)>,
    /// Its messages numbered below this have been posted.
    pub(super) posted: u32,
    /// The number of the commit that holds its latest event.
    pub(super) last_commit: u64,
    /// The changing parts of its summary, as last written.
    pub(super) summarised: Option<(Status, Option<Timestamp>, Detail)>,
    filed: Filed,
}

/// A query or an update that waits for the run's turn.
pub(super) struct Asked {
    pub(super) probe: Probe,
    pub(super) request_key: Option<Arc<str>>,
    pub(super) responder: Responder<Payload>,
}

/// How a run is counted in [`Residents`].
#[derive(Clone, Copy, Default, PartialEq)]
struct Filed {
    busy: bool,
    alarm: Option<Timestamp>,
}

impl Resident {
    pub(super) fn new(run: Run) -> Box<Self> {
        Box::new(Self {
            has_future: false,
            feed: Vec::new(),
            handled: run.seen,
            stirred: false,
            on_trial: false,
            in_line: false,
            asked: None,
            awaits_unread_list: false,
            set_aside: SetAside::from(run.length),
            answering: None,
            posted: 0,
            last_commit: 0,
            summarised: None,
            filed: Filed::default(),
            run,
        })
    }

    /// Whether its code may handle new events.
    pub(super) fn may_run(&self) -> bool {
        self.is_open() && self.begun && !self.paused && (self.stall.is_none() || self.on_trial)
    }

    pub(super) fn needs_executor(&self) -> bool {
        (self.stirred && self.may_run()) || self.asked.is_some() || self.awaits_unread_list
    }
}

impl Deref for Resident {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

/// A run is taken out of here while it is worked on, and put back afterwards.
pub(super) struct Residents {
    runs: FxHashMap<RunKey, Box<Resident>>,
    /// The runs that this process created, which the store's index may not know yet.
    created: HashMap<Arc<str>, RunKey>,
    /// Open runs within the budget. The others leave as soon as they are idle.
    recent: LruCache<RunKey, (), FxBuildHasher>,
    busy: usize,
    busy_alarms: BTreeSet<Wake>,
    idle_alarms: BTreeSet<Wake>,
}

impl Residents {
    pub(super) fn new() -> Self {
        Self {
            runs: FxHashMap::default(),
            created: HashMap::new(),
            recent: LruCache::unbounded_with_hasher(FxBuildHasher),
            busy: 0,
            busy_alarms: BTreeSet::new(),
            idle_alarms: BTreeSet::new(),
        }
    }

    pub(super) fn get(&self, key: RunKey) -> Option<&Resident> {
        self.runs.get(&key).map(Box::as_ref)
    }

    pub(super) fn get_mut(&mut self, key: RunKey) -> Option<&mut Resident> {
        self.runs.get_mut(&key).map(Box::as_mut)
    }

    pub(super) fn created_with_id(&self, id: &str) -> Option<&Resident> {
        self.get(*self.created.get(id)?)
    }

    pub(super) fn note_created(&mut self, run: &Run) {
        self.created.insert(run.id.clone(), run.key);
    }

    pub(super) fn take(&mut self, key: RunKey) -> Option<Box<Resident>> {
        self.runs.remove(&key)
    }

    pub(super) fn put(&mut self, mut run: Box<Resident>) {
        let filed = Filed { busy: run.is_busy(), alarm: run.next_alarm() };
        self.refile(run.key, std::mem::replace(&mut run.filed, filed), filed);
        _ = if run.is_open() { self.recent.put(run.key, ()) } else { self.recent.pop(&run.key) };
        self.runs.insert(run.key, run);
    }

    pub(super) fn remove(&mut self, key: RunKey) -> Option<Box<Resident>> {
        let run = self.runs.remove(&key)?;
        self.refile(key, run.filed, Filed::default());
        if self.created.get(&run.id) == Some(&key) {
            self.created.remove(&run.id);
        }
        Some(run)
    }

    fn refile(&mut self, key: RunKey, old: Filed, new: Filed) {
        if old != new {
            self.busy = self.busy + usize::from(new.busy) - usize::from(old.busy);
            old.alarm.map(|time| self.alarms(old.busy).remove(&(time, key)));
            new.alarm.map(|time| self.alarms(new.busy).insert((time, key)));
        }
    }

    fn alarms(&mut self, busy: bool) -> &mut BTreeSet<Wake> {
        if busy { &mut self.busy_alarms } else { &mut self.idle_alarms }
    }

    pub(super) fn next_busy_alarm(&self) -> Option<Wake> {
        self.busy_alarms.first().copied()
    }

    pub(super) fn next_idle_alarm(&self) -> Option<Wake> {
        self.idle_alarms.first().copied()
    }

    pub(super) fn busy(&self) -> usize {
        self.busy
    }

    /// Notes that the executor has lost all its futures.
    pub(super) fn forget_futures(&mut self) {
        for run in self.runs.values_mut().filter(|run| run.has_future) {
            (run.has_future, run.feed) = (false, Vec::new());
        }
    }

    pub(super) fn is_recent(&self, key: RunKey) -> bool {
        self.recent.contains(&key)
    }

    /// The least recently used run, if there are more than the budget allows.
    pub(super) fn pop_over_budget(&mut self, budget: usize) -> Option<RunKey> {
        (self.recent.len() > budget).then(|| self.recent.pop_lru()).flatten().map(|(key, ())| key)
    }
}
