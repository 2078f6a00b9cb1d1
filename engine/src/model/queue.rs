//! Named limits on how much runs at once.

use std::collections::BTreeMap;
use std::time::Duration;

use musher_storage::Summary;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

/// With [`Summary::QUEUE`], these labels say where a run waits for its turn.
pub(crate) const KEY_LABEL: &str = "musher.queue_key";
pub(crate) const PRIORITY_LABEL: &str = "musher.priority";
const WEIGHT_MAX: u32 = 10_000;

/// Limits that the [calls](crate::Policy::queue) or the [runs](crate::Launch::queue) on a queue
/// share. Calls and runs are counted apart.
///
/// Among those of one priority, keys take turns, and each key's go in order of arrival. A job that
/// runs elsewhere keeps its place until it ends, and so does a run.
///
/// ```
/// # use std::time::Duration;
/// musher::Queue::new("mail").concurrency(8).per_key(1).rate(100, Duration::from_secs(60));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Queue {
    pub(crate) name: String,
    pub(crate) concurrency: usize,
    pub(crate) per_key: usize,
    rate: Option<(u32, Duration)>,
    pub(crate) weights: BTreeMap<Key, u32>,
}

/// A queue's key, as a hash, so that a million of them take little memory. Two that collide would
/// only share a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Key(u64);

/// What a run's labels say of its queue.
pub(crate) struct Placement<'a> {
    pub(crate) queue: &'a str,
    pub(crate) key: Option<Key>,
    pub(crate) priority: i32,
}

impl Queue {
    /// A queue with no limits yet.
    pub fn new(name: impl Into<String>) -> Self {
        let (concurrency, per_key) = (usize::MAX, usize::MAX);
        Self { name: name.into(), concurrency, per_key, rate: None, weights: BTreeMap::new() }
    }

    /// Runs at most this many attempts, or runs, at once.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Runs at most this many at once for each [key](crate::Policy::queue_key).
    pub fn per_key(self, per_key: usize) -> Self {
        Self { per_key, ..self }
    }

    /// Starts at most this many in each `period`, evenly spaced.
    pub fn rate(self, starts: u32, period: Duration) -> Self {
        Self { rate: Some((starts, period)), ..self }
    }

    /// Gives this key `weight` turns for each turn of an ordinary one. It may be from 1 to 10,000.
    pub fn weight(mut self, key: &str, weight: u32) -> Self {
        self.weights.insert(Key::of(key), weight);
        self
    }

    /// The least time between two starts.
    pub(crate) fn spacing(&self) -> Option<Duration> {
        self.rate.and_then(|(starts, period)| period.checked_div(starts))
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let no_rate = self.rate.is_some_and(|(starts, period)| starts == 0 || period.is_zero());
        if self.concurrency == 0 || self.per_key == 0 || no_rate {
            return Err("a limit is zero; leave it unset for no limit".into());
        }
        match self.weights.values().find(|weight| !(1..=WEIGHT_MAX).contains(weight)) {
            Some(weight) => Err(format!("a weight is {weight}; give one from 1 to {WEIGHT_MAX}")),
            None => Ok(()),
        }
    }
}

impl Key {
    pub(crate) fn of(key: &str) -> Self {
        Self(SipHasher13::new().hash(key.as_bytes()))
    }
}

impl<'a> Placement<'a> {
    pub(crate) fn of(labels: &'a BTreeMap<String, String>) -> Option<Self> {
        Some(Self {
            queue: labels.get(Summary::QUEUE)?,
            key: labels.get(KEY_LABEL).map(|key| Key::of(key)),
            priority: labels.get(PRIORITY_LABEL).and_then(|it| it.parse().ok()).unwrap_or(0),
        })
    }
}
