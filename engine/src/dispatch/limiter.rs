//! The one place where a group's queue limits are kept. The shard of its first partition has it.
//!
//! Only its rates are stored. A new limiter grants nothing until every partition has sent all its
//! claims. A dead engine's permits stay taken until its partitions' new owners have sent theirs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use musher_storage::{Partition, Timestamp};

use super::line::{Name, Rank};
use super::permits::{Claim, Claims};
use super::wait_queue::{Openings, WaitQueue, Waiter, Weights};
use crate::model::{Queue, invariant};

/// A partition, and its number for a claim.
type ClaimId = (Partition, u64);

impl Name for ClaimId {
    const FIRST: Self = (Partition::FIRST, 0);
}

pub(crate) struct Limiter {
    epoch: u64,
    queues: BTreeMap<Arc<str>, WaitQueue<ClaimId>>,
    /// The epoch of each partition that has sent its claims.
    partitions: BTreeMap<Partition, u64>,
    claims: BTreeMap<ClaimId, Entry>,
    arrivals: u64,
    /// Where the rates stood under the last limiter.
    inherited: Openings,
    weights: BTreeMap<String, Weights>,
}

struct Entry {
    claim: Claim,
    waiter: Waiter<ClaimId>,
    needs_confirming: bool,
}

impl Limiter {
    pub(crate) fn new(epoch: u64, inherited: Openings, known: &[Queue]) -> Self {
        let weights = known.iter().map(|it| (it.name.clone(), it.weights.clone())).collect();
        let (queues, partitions, claims) = Default::default();
        Self { epoch, queues, partitions, claims, arrivals: 0, inherited, weights }
    }

    /// Gives back the partition if it has yet to hear of this limiter.
    pub(crate) fn hear(&mut self, claims: Claims, now: Timestamp) -> Result<(), Partition> {
        let Claims { from, epoch, limiter, changes } = claims;
        if limiter != self.epoch {
            return Err(from);
        }
        let known_epoch = self.partitions.entry(from).or_default();
        if epoch < *known_epoch {
            return Ok(());
        }
        if epoch > std::mem::replace(known_epoch, epoch) {
            let outdated = self.claims.range((from, 0)..=(from, u64::MAX)).map(|(id, _)| *id);
            outdated.collect::<Vec<_>>().into_iter().for_each(|id| self.remove(id, now));
        }
        for (number, claim) in changes {
            self.remove((from, number), now);
            if let Some(claim) = claim {
                self.add((from, number), claim);
            }
        }
        Ok(())
    }

    fn add(&mut self, id: ClaimId, claim: Claim) {
        self.arrivals += 1;
        let rank = Rank { priority: Reverse(claim.priority), is_new: true, arrival: self.arrivals };
        let waiter = Waiter { id, rank, key: claim.key, is_async: false };
        let fresh = || {
            let weights = self.weights.get(&*claim.queue).cloned().unwrap_or_default();
            let mut queue = WaitQueue::new(claim.bounds, weights);
            queue.restore_opening(self.inherited.get(&*claim.queue));
            queue
        };
        let queue = self.queues.entry(claim.queue.clone()).or_insert_with(fresh);
        queue.bounds = claim.bounds;
        if claim.is_held {
            queue.occupy(waiter.key);
        } else {
            queue.wait(waiter);
        }
        self.claims.insert(id, Entry { claim, waiter, needs_confirming: false });
    }

    fn remove(&mut self, id: ClaimId, now: Timestamp) {
        let Some(entry) = self.claims.remove(&id) else { return };
        let queue = invariant(self.queues.get_mut(&entry.claim.queue), "a claim has a queue");
        if entry.needs_confirming {
            queue.confirm(now);
        }
        if entry.claim.is_held {
            queue.vacate(entry.waiter.key);
        } else {
            queue.withdraw(entry.waiter);
        }
    }

    /// Grants every permit that the limits allow now: a partition, its epoch, and a claim's number.
    pub(crate) fn grant(&mut self, now: Timestamp) -> Vec<(Partition, u64, u64)> {
        let mut grants = Vec::new();
        if self.partitions.len() < Partition::COUNT {
            return grants;
        }
        for queue in self.queues.values_mut() {
            while let Some(front) = queue.front(false, now) {
                let id @ (partition, number) = front.id;
                let entry = invariant(self.claims.get_mut(&id), "a waiter has a claim");
                entry.claim.is_held = true;
                entry.needs_confirming = queue.start(front, now);
                grants.push((partition, self.partitions[&partition], number));
            }
        }
        grants
    }

    pub(crate) fn openings(&self) -> Openings {
        let mut openings = self.inherited.clone();
        for (name, queue) in &self.queues {
            openings.extend(queue.opening().map(|time| (name.to_string(), time)));
        }
        openings
    }

    pub(crate) fn awaited_opening(&self, now: Timestamp) -> Option<Timestamp> {
        self.queues.values().filter_map(|queue| queue.awaited_opening(now)).min()
    }
}
