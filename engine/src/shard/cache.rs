//! The runs that are in memory, and finding any run whether it is or not.

use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasherDefault;
use std::sync::Arc;

use lru::LruCache;
use musher_storage::{Partition, RunKey, Status, Summary, Timestamp};

use super::queued::{QueuedRun, QueuedRuns};
use super::timers::{Filed, Timers};
use crate::commit::{Log, ValueIndex};
use crate::dispatch::{Change, ShardDispatch};
use crate::model::budget::{Budget, SHARES};
use crate::model::maps::{SerialHasher, SerialMap};
use crate::model::{Error, Event, EventKind, Start, invariant};
use crate::projection::{Detail, Run, RunInfo, Target, follow};
use crate::registry::Registry;
use crate::run::RunState;
use crate::work::WorkHandle;

/// What a run, each of its open operations, and its future take of memory when their values are small.
const RUN_BYTES: usize = 1400;
const OPERATION_BYTES: usize = 800;
const FUTURE_BYTES: usize = 1500;

pub(super) struct CachedRun {
    pub(super) state: RunState,
    pub(super) values: ValueIndex,
    size: Size,
    /// Its messages numbered below this have been posted.
    pub(super) posted: u32,
    /// How many pages its streams have, once that has been needed.
    pub(super) pages: Option<u32>,
    /// Whether it waits for the executor.
    is_in_line: bool,
    is_recent: bool,
    /// The number of the commit that holds its latest event.
    last_commit: u64,
    /// The changing parts of its summary, as last written.
    summarised: Option<(Status, Option<Timestamp>, Detail)>,
    filed: Filed,
}

/// What a run is counted as in the budget.
#[derive(Clone, Copy, Default, PartialEq)]
struct Size {
    total: usize,
    future: usize,
}

/// A run is taken out of here while it is worked on, and put back afterwards.
pub(super) struct RunCache {
    runs: SerialMap<RunKey, Box<CachedRun>>,
    queued: QueuedRuns,
    /// The runs that this process created, which the store's index may not know yet.
    created: HashMap<Arc<str>, RunKey>,
    /// The open runs within the budget, by when their code last ran. The others leave as soon as they are idle.
    recent: LruCache<RunKey, (), BuildHasherDefault<SerialHasher>>,
    recent_max: usize,
    budget: Arc<Budget>,
    budget_bytes: usize,
    /// What the futures here are counted as, and what they may take however much else is spent.
    future_bytes: usize,
    future_bytes_granted: usize,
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
    fn new(run: Run, values: ValueIndex, events: Vec<Event>) -> Box<Self> {
        let (size, posted, pages, is_in_line, is_recent, last_commit, summarised, filed) =
            Default::default();
        let state = RunState::new(run, events);
        Box::new(Self {
            state,
            values,
            size,
            posted,
            pages,
            is_in_line,
            is_recent,
            last_commit,
            summarised,
            filed,
        })
    }

    /// Nothing shows what a future holds, but code seldom keeps much more than its largest value.
    fn estimate_size(&self) -> Size {
        let future = if self.is_recent { FUTURE_BYTES + self.values.largest } else { 0 };
        let operations = OPERATION_BYTES * self.state.operations.len();
        Size { total: RUN_BYTES + operations + self.values.memory_bytes() + future, future }
    }
}

impl Drop for RunCache {
    fn drop(&mut self) {
        self.budget.recount(self.runs.values().map(|run| run.size.total).sum(), 0);
    }
}

/// Coming and going.
impl RunCache {
    pub(super) fn new(registry: &Registry, is_partition: bool) -> Self {
        let shards = if is_partition { Partition::all().count() } else { 1 };
        Self {
            runs: SerialMap::default(),
            queued: QueuedRuns::new(registry.budget.clone()),
            created: HashMap::new(),
            recent: LruCache::unbounded_with_hasher(BuildHasherDefault::new()),
            recent_max: registry.limits.resident_runs,
            budget: registry.budget.clone(),
            budget_bytes: registry.limits.memory_bytes,
            future_bytes: 0,
            future_bytes_granted: registry.limits.memory_bytes / SHARES / shards,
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
        CachedRun::new(run, ValueIndex::default(), Vec::new())
    }

    /// A run that left while its calls waited gets their tickets back or, if it cannot be read as it
    /// was left, gives them up.
    pub(super) fn load(
        &mut self,
        key: RunKey,
        log: &mut Log,
        dispatch: &mut ShardDispatch,
    ) -> Result<Box<CachedRun>, Error> {
        let mut loaded = self.read(key, log);
        match (self.queued.remove(key), &mut loaded) {
            (Some(queued), Ok(run)) if run.state.length == queued.length => {
                run.state.restore_calls(&queued.calls);
                run.filed = queued.filed;
            }
            (Some(mut queued), _) => {
                dispatch.extend(queued.calls.iter().map(|call| Change::Leave(call.ticket)));
                self.timers.refile(key, &mut queued.filed, Filed::default());
            }
            (None, _) => {}
        }
        loaded
    }

    fn read(&mut self, key: RunKey, log: &mut Log) -> Result<Box<CachedRun>, Error> {
        let summary = log.summary(key)?.ok_or_else(|| Error::NotFound(format!("#{key}")))?;
        let mut events = log.durable_history(key)?;
        let values = ValueIndex::of(&mut events);
        let mut run = CachedRun::new(Run::fold(key, summary.id, &events)?, values, events);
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
        let (may_leave, size) = (!run.is_recent, run.estimate_size());
        self.recount(std::mem::replace(&mut run.size, size), size);
        self.runs.insert(key, run);
        if may_leave {
            self.evict_if_idle(key, log);
        }
        while self.is_over_budget()
            && let Some((oldest, ())) = self.recent.pop_lru()
        {
            // It may be out of the cache for the moment, as when it starts its successor.
            let Some(run) = self.runs.get_mut(&oldest) else { continue };
            run.is_recent = false;
            let (old_size, had_future) = (run.size, !run.is_in_line && run.state.drop_future());
            let size = run.estimate_size();
            run.size = size;
            self.recount(old_size, size);
            if had_future {
                self.forget_future(oldest);
            }
            self.evict_if_idle(oldest, log);
        }
    }

    /// The run in use keeps its future whatever its size, or each of its steps would replay it.
    fn is_over_budget(&self) -> bool {
        self.recent.len() > self.recent_max
            || (self.future_bytes > self.future_bytes_granted
                && self.budget.spent() > self.budget_bytes
                && self.recent.len() > 1)
    }

    /// Runs whose calls wait will soon be needed, so they stay until they crowd out futures.
    fn is_short_of_memory(&self) -> bool {
        self.budget.spent() > self.budget_bytes - self.budget_bytes / SHARES
    }

    fn recount(&mut self, old: Size, new: Size) {
        if old != new {
            self.budget.recount(old.total, new.total);
            self.future_bytes = self.future_bytes + new.future - old.future;
        }
    }

    /// Lets a run go if the budget does not keep it and the store has all there is to know.
    fn evict_if_idle(&mut self, key: RunKey, log: &Log) {
        let is_idle = |run: &CachedRun| {
            !(run.is_recent || run.is_in_line || run.state.is_active())
                && (!run.state.is_busy() || self.is_short_of_memory())
        };
        let Some(run) = self.runs.get(&key).filter(|run| is_idle(run)) else { return };
        if !log.is_durable(run.last_commit) {
            self.leaving.push(key);
        } else if let Some(mut run) = self.runs.remove(&key) {
            self.recount(run.size, Size::default());
            if run.state.is_busy() {
                let (calls, length) = (run.state.waiting_calls().collect(), run.state.length);
                self.queued.insert(key, QueuedRun { calls, filed: run.filed, length });
            } else {
                self.timers.refile(key, &mut run.filed, Filed::default());
                run.state.wake_at().into_iter().for_each(|at| self.timers.window.add((at, key)));
            }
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

    pub(super) fn for_each_touched(&mut self, mut visit: impl FnMut(&mut CachedRun)) {
        for key in &self.touched {
            let run = invariant(self.runs.get_mut(key), "a run stays until it is durable");
            visit(run);
        }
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
}

/// Finding. What is in memory is newer than what is stored.
impl RunCache {
    pub(super) fn get(&self, key: RunKey) -> Option<&RunState> {
        self.runs.get(&key).map(|run| &run.state)
    }

    pub(super) fn get_mut(&mut self, key: RunKey) -> Option<&mut CachedRun> {
        self.runs.get_mut(&key).map(|run| &mut **run)
    }

    /// Whether it has left memory while its calls wait for their turn.
    pub(super) fn is_queued(&self, key: RunKey) -> bool {
        self.queued.contains(key)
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
        self.timers
            .window
            .fill(log, |key| self.runs.contains_key(&key) || self.queued.contains(key))
    }

    pub(super) fn look_ahead(&self, mut ids: Vec<Arc<str>>, log: &mut Log) {
        ids.retain(|id| !self.created.contains_key(id));
        if ids.len() > 1 {
            log.look_ahead(&ids);
        }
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
