//! Those who wait in one queue, and the limits on who may leave it.

use std::collections::BTreeMap;
use std::time::Duration;

use musher_storage::Timestamp;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::line::{Line, Name, Rank};
use crate::model::Queue;
use crate::model::queue::Key;

/// A rate makes up for a start that was this late, so that a high one is not lost to sync times.
const RATE_SLACK: Duration = Duration::from_millis(5);
/// A start may take this long to really begin. Any longer, and the next one waits for it.
const BEGIN_TOLERANCE: Duration = Duration::from_millis(25);

/// When each queue that has a rate may next start an attempt, by name.
pub(crate) type Openings = BTreeMap<String, Timestamp>;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Bounds {
    concurrency: usize,
    per_key: usize,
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

#[derive(Clone, Copy)]
pub(super) struct Waiter<Id> {
    pub(super) id: Id,
    pub(super) rank: Rank,
    pub(super) key: Option<Key>,
    /// Async work waits in a line of its own, so that neither kind holds up the other.
    pub(super) is_async: bool,
}

pub(super) type Weights = BTreeMap<Key, u32>;

pub(super) struct WaitQueue<Id> {
    pub(super) bounds: Bounds,
    weights: Weights,
    running: usize,
    running_by_key: FxHashMap<Key, usize>,
    /// Those of them that are not yet known to have begun.
    unconfirmed: u32,
    next_start: Timestamp,
    lines: [Line<Id>; 2],
}

impl<Id: Name> WaitQueue<Id> {
    pub(super) fn new(bounds: Bounds, weights: Weights) -> Self {
        let (running, running_by_key, unconfirmed) = Default::default();
        let (next_start, lines) = (Timestamp::EPOCH, [Line::new(), Line::new()]);
        Self { bounds, weights, running, running_by_key, unconfirmed, next_start, lines }
    }

    /// Has its rate go on from where an earlier process left it.
    pub(super) fn restore_opening(&mut self, opening: Option<&Timestamp>) {
        self.next_start = self.bounds.spacing.and(opening).map_or(Timestamp::EPOCH, |time| *time);
    }

    pub(super) fn wait(&mut self, waiter: Waiter<Id>) {
        self.lines[usize::from(waiter.is_async)].add(waiter.key, waiter.rank, waiter.id);
        self.refile(waiter.key);
    }

    pub(super) fn withdraw(&mut self, waiter: Waiter<Id>) {
        self.lines[usize::from(waiter.is_async)].remove(waiter.key, waiter.rank, waiter.id);
        self.refile(waiter.key);
    }

    pub(super) fn withdraw_where(&mut self, is_gone: impl Fn(Id) -> bool) {
        let keys = self.lines.each_mut().map(|line| line.remove_where(&is_gone));
        keys.into_iter().flatten().for_each(|key| self.refile(Some(key)));
    }

    /// Counts one more as running, whatever the limits.
    pub(super) fn occupy(&mut self, key: Option<Key>) {
        self.running += 1;
        key.into_iter().for_each(|key| *self.running_by_key.entry(key).or_default() += 1);
        self.refile(key);
    }

    pub(super) fn vacate(&mut self, key: Option<Key>) {
        self.running -= 1;
        if let Some(key) = key
            && let Some(count @ 2..) = self.running_by_key.remove(&key)
        {
            self.running_by_key.insert(key, count - 1);
        }
        self.refile(key);
    }

    fn refile(&mut self, key: Option<Key>) {
        let Some(key) = key else { return };
        let has_room = self.running_by_key.get(&key).is_none_or(|it| *it < self.bounds.per_key);
        let weight = self.weights.get(&key).map_or(1, |weight| *weight);
        self.lines.iter_mut().for_each(|line| line.refile(key, weight, has_room));
    }

    /// The first in a line that the limits allow.
    pub(super) fn front(&mut self, is_async: bool, now: Timestamp) -> Option<Waiter<Id>> {
        if self.running >= self.bounds.concurrency || !self.rate_allows(now) {
            return None;
        }
        let (key, rank, id) = self.lines[usize::from(is_async)].front()?;
        Some(Waiter { id, rank, key, is_async })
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
    pub(super) fn start(&mut self, front: Waiter<Id>, now: Timestamp) -> bool {
        self.lines[usize::from(front.is_async)].take_front(front.key);
        self.occupy(front.key);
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

    /// When a blocking waiter can next start, unless another has to end first.
    pub(super) fn next_start(&self, now: Timestamp) -> Option<Timestamp> {
        let is_ready = self.running < self.bounds.concurrency && self.lines[0].front().is_some();
        is_ready.then(|| self.next_start.max(now))
    }

    /// When the rate next lets a waiter through, if that is later.
    pub(super) fn awaited_opening(&self, now: Timestamp) -> Option<Timestamp> {
        let is_awaited = self.lines.iter().any(|line| line.len() > 0);
        (is_awaited && self.next_start > now).then_some(self.next_start)
    }
}
