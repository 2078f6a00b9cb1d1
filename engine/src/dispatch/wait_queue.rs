//! Those who wait in one queue, and the limits on who may leave it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use musher_storage::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Queue, invariant};

/// A rate makes up for a start that was this late, so that a high one is not lost to sync times.
const RATE_SLACK: Duration = Duration::from_millis(5);
/// A start may take this long to really begin. Any longer, and the next one waits for it.
const BEGIN_TOLERANCE: Duration = Duration::from_millis(25);

/// When each queue that has a rate may next start an attempt, by name.
pub(crate) type Openings = BTreeMap<String, Timestamp>;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Bounds {
    concurrency: usize,
    pub(super) per_key: usize,
    /// The least time between two starts.
    pub(super) spacing: Option<Duration>,
}

impl Bounds {
    pub(super) const NONE: Self =
        Self { concurrency: usize::MAX, per_key: usize::MAX, spacing: None };

    pub(super) fn of(queue: &Queue) -> Self {
        Self { concurrency: queue.concurrency, per_key: queue.per_key, spacing: queue.spacing() }
    }
}

/// The lowest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub(super) priority: Reverse<i32>,
    pub(super) is_new: bool,
    pub(super) arrival: u64,
}

#[derive(Clone)]
pub(super) struct Waiter<Id> {
    pub(super) id: Id,
    pub(super) rank: Rank,
    pub(super) key: Option<Arc<str>>,
    /// Async work waits in a line of its own, so that neither kind holds up the other.
    pub(super) is_async: bool,
}

type Line<Id> = BTreeMap<Rank, Waiter<Id>>;

pub(super) struct WaitQueue<Id> {
    pub(super) bounds: Bounds,
    running: usize,
    /// Those of them that are not yet known to have begun.
    unconfirmed: u32,
    next_start: Timestamp,
    lines: [Line<Id>; 2],
    keys: HashMap<Arc<str>, KeyLoad<Id>>,
}

struct KeyLoad<Id> {
    running: usize,
    /// Those that came to the front while the key was at its limit.
    passed_over: Line<Id>,
}

impl<Id> WaitQueue<Id> {
    pub(super) fn new(bounds: Bounds, opening: Option<&Timestamp>) -> Self {
        let next_start = bounds.spacing.and(opening).map_or(Timestamp::EPOCH, |time| *time);
        let (lines, keys) = Default::default();
        Self { bounds, running: 0, unconfirmed: 0, next_start, lines, keys }
    }

    pub(super) fn wait(&mut self, waiter: Waiter<Id>) {
        self.lines[usize::from(waiter.is_async)].insert(waiter.rank, waiter);
    }

    pub(super) fn withdraw(&mut self, waiter: &Waiter<Id>) {
        self.lines[usize::from(waiter.is_async)].remove(&waiter.rank);
        self.change_key(waiter, |load| _ = load.passed_over.remove(&waiter.rank));
    }

    /// Counts one more as running, whatever the limits.
    pub(super) fn occupy(&mut self, waiter: &Waiter<Id>) {
        self.running += 1;
        self.change_key(waiter, |load| load.running += 1);
    }

    pub(super) fn vacate(&mut self, waiter: &Waiter<Id>) {
        self.running -= 1;
        self.change_key(waiter, |load| load.running -= 1);
    }

    /// The first in a line that the limits allow.
    pub(super) fn front(&mut self, is_async: bool, now: Timestamp) -> Option<&Waiter<Id>> {
        if self.running >= self.bounds.concurrency || !self.rate_allows(now) {
            return None;
        }
        let line = &mut self.lines[usize::from(is_async)];
        while let Some(first) = line.first_entry()
            && let Some(load) = first.get().key.as_ref().and_then(|key| self.keys.get_mut(key))
            && load.running >= self.bounds.per_key
        {
            let (rank, waiter) = first.remove_entry();
            load.passed_over.insert(rank, waiter);
        }
        line.values().next()
    }

    fn rate_allows(&mut self, now: Timestamp) -> bool {
        let Some(spacing) = self.bounds.spacing else { return true };
        // A clock that stepped back must not close the queue for as long.
        self.next_start = self.next_start.min(now + spacing);
        let could_bunch = spacing.saturating_mul(self.unconfirmed) >= BEGIN_TOLERANCE;
        self.next_start <= now && !could_bunch
    }

    /// Starts the one that [`front`](Self::front) has just given. Returns whether the queue has a
    /// rate, and so needs the start [confirmed](Self::confirm).
    pub(super) fn start_front(&mut self, is_async: bool, now: Timestamp) -> bool {
        let first = self.lines[usize::from(is_async)].pop_first();
        let (_, waiter) = invariant(first, "only a waiter is started");
        self.occupy(&waiter);
        let Some(spacing) = self.bounds.spacing else { return false };
        let is_slightly_late = now.since(self.next_start) < RATE_SLACK;
        self.next_start = if is_slightly_late { self.next_start } else { now } + spacing;
        self.unconfirmed += 1;
        true
    }

    /// Hears that a start has really begun, or may have. A rate counts from here.
    pub(super) fn confirm(&mut self, now: Timestamp) {
        self.unconfirmed -= 1;
        if let Some(spacing) = self.bounds.spacing {
            self.next_start = self.next_start.max(now + spacing - BEGIN_TOLERANCE);
        }
    }

    pub(super) fn blocking_waiters(&self) -> usize {
        self.lines[0].len()
    }

    /// When its rate next allows a start, if it has had one.
    pub(super) fn opening(&self) -> Option<Timestamp> {
        (self.next_start > Timestamp::EPOCH).then_some(self.next_start)
    }

    /// When the rate next lets a waiter through, if that is later.
    pub(super) fn awaited_opening(&self, now: Timestamp) -> Option<Timestamp> {
        let is_awaited = self.lines.iter().any(|line| !line.is_empty());
        (is_awaited && self.next_start > now).then_some(self.next_start)
    }

    /// Changes the load of a waiter's key, and lets the key's next back in if there is room.
    fn change_key(&mut self, waiter: &Waiter<Id>, change: impl FnOnce(&mut KeyLoad<Id>)) {
        let Some(key) = &waiter.key else { return };
        let idle = || KeyLoad { running: 0, passed_over: BTreeMap::new() };
        let load = self.keys.entry(key.clone()).or_insert_with(idle);
        change(load);
        let has_room = load.running < self.bounds.per_key;
        let next = if has_room { load.passed_over.pop_first() } else { None };
        if load.running == 0 && load.passed_over.is_empty() {
            self.keys.remove(key);
        }
        if let Some((_, waiter)) = next {
            self.wait(waiter);
        }
    }
}
