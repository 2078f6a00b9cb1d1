//! The one place where the limits of queues are kept for whole runs. A store's only shard has it, or
//! that of a group's first partition.
//!
//! It knows a waiting run by a few numbers, and the run itself stays on disk. Only its rates are
//! stored. It admits nothing while any partition has yet to list its runs, since one of those could
//! hold a place, or be earlier in its key.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use musher_storage::{Partition, RunKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::line::{Name, Rank};
use super::wait_queue::{Bounds, Openings, WaitQueue, Waiter};
use crate::model::Queue;
use crate::model::queue::Key;
use crate::projection::Place;

/// So that one commit does not have to wake a whole backlog.
const ADMITTED_AT_ONCE_MAX: usize = 1024;

/// Where a run now stands in its queue. Its place is awaited, then held, then none, and never goes
/// back, so word that comes twice or late does no harm.
#[derive(Serialize, Deserialize)]
pub(crate) struct Standing {
    pub(crate) run: RunKey,
    pub(crate) queue: String,
    pub(crate) key: Option<Key>,
    pub(crate) priority: i32,
    pub(crate) arrival: u64,
    pub(crate) place: Place,
}

/// What one partition has to tell.
#[derive(Serialize, Deserialize)]
pub(crate) struct Standings {
    pub(crate) from: Partition,
    pub(crate) epoch: u64,
    /// The epoch of the limiter that they are meant for.
    pub(crate) limiter: u64,
    pub(crate) changes: Vec<Standing>,
    /// Whether it has now listed all its runs.
    pub(crate) is_complete: bool,
}

type RunId = (RunKey, Partition);

impl Name for RunId {
    const FIRST: Self = (RunKey(0), Partition::FIRST);
}

pub(crate) struct RunLimiter {
    epoch: u64,
    queues: BTreeMap<String, RunQueue>,
    /// Each one's epoch, and whether it has listed all its runs.
    partitions: Vec<(u64, bool)>,
}

struct RunQueue {
    waiters: WaitQueue<RunId>,
    holders: BTreeMap<RunId, Option<Key>>,
}

impl RunLimiter {
    pub(crate) fn new(epoch: u64, queues: &[Queue], partitions: usize, rates: &Openings) -> Self {
        let queue = |queue: &Queue| {
            let mut waiters = WaitQueue::new(Bounds::of(queue), queue.weights.clone());
            waiters.restore_opening(rates.get(&rate_name(&queue.name)));
            (queue.name.clone(), RunQueue { waiters, holders: BTreeMap::new() })
        };
        let (queues, partitions) =
            (queues.iter().map(queue).collect(), vec![(0, false); partitions]);
        Self { epoch, queues, partitions }
    }

    /// Gives back the partition if it has yet to hear of this limiter.
    pub(crate) fn hear(&mut self, standings: Standings) -> Result<(), Partition> {
        let Standings { from, epoch, limiter, changes, is_complete } = standings;
        let Some(known) = self.partitions.get_mut(from.index()).filter(|it| it.0 <= epoch) else {
            return Ok(());
        };
        if known.0 < epoch {
            *known = (epoch, false);
            self.queues.values_mut().for_each(|queue| queue.forget(from));
        }
        if limiter != self.epoch {
            return Err(from);
        }
        known.1 |= is_complete;
        for standing in changes {
            if let Some(queue) = self.queues.get_mut(&standing.queue) {
                queue.note(from, &standing);
            }
        }
        Ok(())
    }

    fn is_informed(&self) -> bool {
        self.partitions.iter().all(|(_, is_complete)| *is_complete)
    }

    /// Gives places to the runs that the limits allow now, by their partition and its epoch.
    pub(crate) fn admit(&mut self, now: Timestamp) -> BTreeMap<(Partition, u64), Vec<RunKey>> {
        let (mut admitted, is_informed) = (BTreeMap::<_, Vec<_>>::new(), self.is_informed());
        for queue in self.queues.values_mut().filter(|_| is_informed) {
            for _ in 0..ADMITTED_AT_ONCE_MAX {
                let Some(front) = queue.waiters.front(false, now) else { break };
                if queue.waiters.start(front, now) {
                    queue.waiters.confirm(now);
                }
                queue.holders.insert(front.id, front.key);
                let (run, partition) = front.id;
                let (epoch, _) = self.partitions[partition.index()];
                admitted.entry((partition, epoch)).or_default().push(run);
            }
        }
        admitted
    }

    /// When a run can next be admitted, if no word has to come first.
    pub(crate) fn next_admission(&self, now: Timestamp) -> Option<Timestamp> {
        let times = self.queues.values().filter_map(|queue| queue.waiters.next_start(now));
        times.min().filter(|_| self.is_informed())
    }

    pub(crate) fn openings(&self) -> impl Iterator<Item = (String, Timestamp)> {
        self.queues.iter().filter_map(|(name, it)| Some((rate_name(name), it.waiters.opening()?)))
    }
}

impl RunQueue {
    fn note(&mut self, from: Partition, standing: &Standing) {
        let &Standing { run, key, priority, arrival, place, .. } = standing;
        let rank = Rank { priority: Reverse(priority), is_new: true, arrival };
        let waiter = Waiter { id: (run, from), rank, key, is_async: false };
        match (place, self.holders.contains_key(&waiter.id)) {
            (Place::Awaited, false) => self.waiters.wait(waiter),
            (Place::Held, false) => {
                self.waiters.withdraw(waiter);
                self.waiters.occupy(key);
                self.holders.insert(waiter.id, key);
            }
            (Place::None, false) => self.waiters.withdraw(waiter),
            (Place::None, true) => {
                self.holders.remove(&waiter.id).into_iter().for_each(|it| self.waiters.vacate(it));
            }
            (Place::Awaited | Place::Held, true) => {}
        }
    }

    fn forget(&mut self, partition: Partition) {
        self.waiters.withdraw_where(|(_, home)| home == partition);
        let holders = self.holders.extract_if(.., |(_, home), _| *home == partition);
        holders.for_each(|(_, key)| self.waiters.vacate(key));
    }
}

/// Sets a queue's rate for runs apart from its rate for calls. No queue has such a name.
fn rate_name(queue: &str) -> String {
    format!("\u{1f}{queue}")
}
