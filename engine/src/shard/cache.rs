//! The runs that are in memory, and finding any run whether it is or not.

use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasherDefault;
use std::sync::Arc;

use lru::LruCache;
use musher_storage::{RunKey, Status, Summary, Timestamp};

use super::timers::{Filed, Timers};
use crate::commit::Log;
use crate::model::maps::{SerialHasher, SerialMap};
use crate::model::{Error, Event, EventKind, Start, invariant};
use crate::projection::{Detail, Run, RunInfo, Target, follow};
use crate::registry::Registry;
use crate::run::RunState;
use crate::work::WorkHandle;

pub(super) struct CachedRun {
    pub(super) state: RunState,
    /// Its messages numbered below this have been posted.
    pub(super) posted: u32,
    /// Whether it waits for the executor.
    is_in_line: bool,
    is_recent: bool,
    /// The number of the commit that holds its latest event.
    last_commit: u64,
    /// The changing parts of its summary, as last written.
    summarised: Option<(Status, Option<Timestamp>, Detail)>,
    filed: Filed,
}

/// A run is taken out of here while it is worked on, and put back afterwards.
pub(super) struct RunCache {
    runs: SerialMap<RunKey, Box<CachedRun>>,
    /// The runs that this process created, which the store's index may not know yet.
    created: HashMap<Arc<str>, RunKey>,
    /// The open runs within the budget, by when their code last ran. The others leave as soon as they are idle.
    recent: LruCache<RunKey, (), BuildHasherDefault<SerialHasher>>,
    budget: usize,
    has_executor: bool,
    line: VecDeque<RunKey>,
    unwanted_futures: Vec<RunKey>,
    /// The runs with events in the commit being gathered.
    touched: Vec<RunKey>,
    /// Those that stay only until they are durable.
    leaving: Vec<RunKey>,
    pub(super) timers: Timers,
}

impl CachedRun {
    fn new(run: Run, events: Vec<Event>) -> Box<Self> {
        let (posted, is_in_line, is_recent, last_commit, summarised, filed) = Default::default();
        let state = RunState::new(run, events);
        Box::new(Self { state, posted, is_in_line, is_recent, last_commit, summarised, filed })
    }
}

/// Coming and going.
impl RunCache {
    pub(super) fn new(registry: &Registry) -> Self {
        Self {
            runs: SerialMap::default(),
            created: HashMap::new(),
            recent: LruCache::unbounded_with_hasher(BuildHasherDefault::new()),
            budget: registry.limits.resident_runs,
            has_executor: !registry.is_offline(),
            line: VecDeque::new(),
            unwanted_futures: Vec::new(),
            touched: Vec::new(),
            leaving: Vec::new(),
            timers: Timers::default(),
        }
    }

    pub(super) fn create(&mut self, run: Run) -> Box<CachedRun> {
        self.created.insert(run.id.clone(), run.key);
        CachedRun::new(run, Vec::new())
    }

    pub(super) fn load(&mut self, key: RunKey, log: &mut Log) -> Result<Box<CachedRun>, Error> {
        let summary = log.summary(key)?.ok_or_else(|| Error::NotFound(format!("#{key}")))?;
        let events = log.durable_history(key)?;
        let mut run = CachedRun::new(Run::fold(key, summary.id, &events)?, events);
        let wake_at = run.state.wake_at();
        run.summarised = Some((run.state.status(), wake_at, run.state.detail()));
        wake_at.into_iter().for_each(|time| self.timers.window.remove((time, key)));
        Ok(run)
    }

    pub(super) fn take(&mut self, key: RunKey) -> Option<Box<CachedRun>> {
        self.runs.remove(&key)
    }

    pub(super) fn put(&mut self, mut run: Box<CachedRun>, log: &Log) {
        let key = run.state.key;
        if !(self.has_executor && run.state.needs_executor()) {
            run.state.trim();
        } else if !std::mem::replace(&mut run.is_in_line, true) {
            self.line.push_back(key);
        }
        self.timers.refile(key, &mut run.filed, Filed::of(&run.state));
        if !run.state.is_open() && std::mem::take(&mut run.is_recent) {
            self.recent.pop(&key);
        } else if run.state.is_open()
            && (!std::mem::replace(&mut run.is_recent, true) || run.is_in_line)
        {
            self.recent.put(key, ());
        }
        let may_leave = !run.is_recent;
        self.runs.insert(key, run);
        if may_leave {
            self.evict_if_idle(key, log);
        }
        while self.recent.len() > self.budget
            && let Some((oldest, ())) = self.recent.pop_lru()
        {
            // It may be out of the cache for the moment, as when it starts its successor.
            let Some(run) = self.runs.get_mut(&oldest) else { continue };
            run.is_recent = false;
            if !run.is_in_line && run.state.drop_future() {
                self.forget_future(oldest);
            }
            self.evict_if_idle(oldest, log);
        }
    }

    /// Lets a run go if the budget does not keep it and the store has all there is to know.
    fn evict_if_idle(&mut self, key: RunKey, log: &Log) {
        let is_idle = |run: &CachedRun| !(run.is_recent || run.is_in_line || run.state.is_active());
        let Some(run) = self.runs.get(&key).filter(|run| is_idle(run)) else { return };
        if !log.is_durable(run.last_commit) {
            self.leaving.push(key);
        } else if let Some(mut run) = self.runs.remove(&key) {
            self.timers.refile(key, &mut run.filed, Filed::default());
            run.state.wake_at().into_iter().for_each(|time| self.timers.window.add((time, key)));
            if self.created.get(&run.state.id) == Some(&key) {
                self.created.remove(&run.state.id);
            }
            if run.state.drop_future() {
                self.forget_future(key);
            }
        }
    }
}

/// Commits.
impl RunCache {
    pub(super) fn touch(&mut self, run: &mut CachedRun, log: &Log) {
        if std::mem::replace(&mut run.last_commit, log.number()) != log.number() {
            self.touched.push(run.state.key);
        }
    }

    pub(super) fn touched(&self) -> &[RunKey] {
        &self.touched
    }

    /// Gives each summary that the commit changes, and whether its status is new.
    pub(super) fn summarise(&mut self, mut write: impl FnMut(Summary, bool)) {
        for key in self.touched.drain(..) {
            let run = invariant(self.runs.get_mut(&key), "a run stays until it is durable");
            let (state, status) = (&run.state, run.state.status());
            let current = Some((status, state.wake_at(), state.detail()));
            if run.summarised != current {
                let old = std::mem::replace(&mut run.summarised, current);
                write(state.summary(), old.is_none_or(|(old, ..)| old != status));
            }
        }
    }

    pub(super) fn handle_committed(&mut self, log: &Log) {
        for key in std::mem::take(&mut self.leaving) {
            self.evict_if_idle(key, log);
        }
    }
}

/// Futures.
impl RunCache {
    pub(super) fn take_next_in_line(&mut self) -> Option<Box<CachedRun>> {
        let key = self.line.pop_front()?;
        let mut run = invariant(self.take(key), "a run stays while it is in line");
        run.is_in_line = false;
        Some(run)
    }

    pub(super) fn forget_future(&mut self, key: RunKey) {
        self.unwanted_futures.push(key);
    }

    pub(super) fn take_unwanted_futures(&mut self) -> Option<Vec<RunKey>> {
        (!self.unwanted_futures.is_empty()).then(|| std::mem::take(&mut self.unwanted_futures))
    }

    pub(super) fn forget_all_futures(&mut self) {
        self.runs.values_mut().for_each(|run| _ = run.state.drop_future());
    }
}

/// Finding. What is in memory is newer than what is stored.
impl RunCache {
    pub(super) fn get(&self, key: RunKey) -> Option<&RunState> {
        self.runs.get(&key).map(|run| &run.state)
    }

    /// All work that is out, with its run and its serial, in order.
    pub(super) fn work_out(&self) -> Vec<(RunKey, u64, Arc<WorkHandle>)> {
        let mut work = Vec::new();
        for (key, run) in &self.runs {
            work.extend(run.state.work_out().map(|(serial, it)| (*key, serial, it.clone())));
        }
        work.sort_by_key(|(run, serial, _)| (*run, *serial));
        work
    }

    /// Takes in the next page of the store's wake index, if it is wanted.
    pub(super) fn fill_wake_window(&mut self, log: &mut Log) -> bool {
        self.timers.window.fill(log, |key| self.runs.contains_key(&key))
    }

    pub(super) fn resolve(&self, target: &Target, log: &mut Log) -> Result<RunInfo, Error> {
        let newest = self.newest(&target.id, log)?;
        follow(target, newest, |key| self.summary(key, log))
    }

    pub(super) fn newest(&self, id: &str, log: &mut Log) -> Result<Option<Summary>, Error> {
        if let Some(run) = self.created.get(id).and_then(|key| self.get(*key)) {
            return Ok(Some(run.summary()));
        }
        Ok(log.find(id)?.map(|stored| self.get(stored.key).map_or(stored, |run| run.summary())))
    }

    pub(super) fn summary(&self, key: RunKey, log: &mut Log) -> Result<Option<Summary>, Error> {
        self.get(key).map_or_else(|| log.summary(key), |run| Ok(Some(run.summary())))
    }

    pub(super) fn info(
        &self,
        key: Option<RunKey>,
        log: &mut Log,
    ) -> Result<Option<RunInfo>, Error> {
        let Some(key) = key else { return Ok(None) };
        self.summary(key, log)?.map(RunInfo::decode).transpose()
    }

    /// It is empty if the run has been purged.
    pub(super) fn history(&self, key: RunKey, log: &mut Log) -> Result<Vec<Event>, Error> {
        match self.get(key) {
            Some(run) => log.history(run),
            None => log.durable_history(key),
        }
    }

    /// How a run was started, unless it has been purged.
    pub(super) fn start(&self, key: RunKey, log: &mut Log) -> Result<Option<Start>, Error> {
        if let Some(run) = self.get(key) {
            return Ok(Some(run.start.clone()));
        }
        Ok(match log.event(key, 0)? {
            Some(Event { kind: EventKind::Started(start), .. }) => Some(*start),
            _ => None,
        })
    }
}
