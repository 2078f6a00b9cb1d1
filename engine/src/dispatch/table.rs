//! Every ticket of an engine, and where each one stands.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use musher_storage::Timestamp;

use super::line::{Name, Rank};
use super::permits::{Claim, Permits};
use super::slots::{Slot, Slots};
use super::ticket::{Account, Admission, Change, Decision, Demand, Ticket};
use super::wait_queue::{Bounds, WaitQueue, Waiter, Weights};
use crate::meters::QueueDepth;
use crate::model::invariant;
use crate::model::maps::SerialMap;
use crate::registry::Registry;
use crate::work::{Role, WorkId};

/// A shard's index, and its serial for the ticket.
pub(super) type TicketId = (usize, u64);

impl Name for TicketId {
    const FIRST: Self = (0, 0);
}

pub(super) struct Table {
    pub(super) now: Timestamp,
    pub(super) slots: Slots,
    pub(super) queues: Vec<Queue>,
    pub(super) shards: Vec<ShardEntry>,
    /// Not boxed: small allocations that last would split the free room which large values need.
    entries: SerialMap<TicketId, Entry>,
    parked: BTreeMap<Obstacle, BTreeSet<TicketId>>,
    running_suspect: Option<TicketId>,
    arrivals: u64,
}

pub(super) struct Queue {
    pub(super) name: Arc<str>,
    bounds: Bounds,
    /// Whether its bounds are kept by the group's limiter, and so not here.
    needs_permits: bool,
    pub(super) waiters: WaitQueue<TicketId>,
    pub(super) depth: QueueDepth,
}

#[derive(Default)]
pub(super) struct ShardEntry {
    /// `None` once the shard has gone.
    pub(super) wake: Option<Box<dyn Fn() + Send>>,
    /// Whether it has been woken, or is looking now.
    pub(super) is_awake: bool,
    pub(super) admission: Admission,
    pub(super) decisions: Vec<Decision>,
    /// The serials of those starts among them that a rate counts.
    pub(super) paced: Vec<u64>,
    pub(super) permits: Permits,
    pub(super) slots_held: usize,
}

struct Entry {
    work: WorkId,
    demand: Option<Demand>,
    queue: usize,
    waiter: Waiter<TicketId>,
    permit: Option<u64>,
    state: State,
}

enum State {
    AwaitingPermit,
    InLine,
    Parked(Obstacle),
    Started { slot: Option<Slot>, needs_confirming: bool },
}

/// Why a ticket is out of line, where it holds up no other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    AdmitsNone { shard: usize },
    AdmitsDefaultQueue { shard: usize },
    HungThreads(Account),
    OtherSuspect,
}

impl ShardEntry {
    pub(super) fn wake(&mut self) {
        if let Some(wake) = &self.wake
            && !std::mem::replace(&mut self.is_awake, true)
        {
            wake();
        }
    }
}

/// What shards ask for.
impl Table {
    pub(super) fn new(registry: &Registry, is_in_group: bool) -> Self {
        let queue = |(name, bounds, weights): (&str, Bounds, Weights)| {
            let needs_permits = is_in_group && bounds != Bounds::NONE;
            let waiters =
                WaitQueue::new(if needs_permits { Bounds::NONE } else { bounds }, weights);
            let depth = QueueDepth::new(name);
            Queue { name: name.into(), bounds, needs_permits, waiters, depth }
        };
        let named =
            registry.queues.iter().map(|it| (&*it.name, Bounds::of(it), it.weights.clone()));
        Self {
            now: Timestamp::EPOCH,
            slots: Slots::new(registry),
            queues: [("", Bounds::NONE, Weights::new())]
                .into_iter()
                .chain(named)
                .map(queue)
                .collect(),
            shards: Vec::new(),
            entries: SerialMap::default(),
            parked: BTreeMap::new(),
            running_suspect: None,
            arrivals: 0,
        }
    }

    pub(super) fn apply(&mut self, shard: usize, change: Change) {
        match change {
            Change::Enqueue(ticket) => self.add(shard, ticket),
            Change::Returned(serial, took) => {
                let (account, _) = self.release_slot((shard, serial));
                self.slots.add_sample(account, took);
            }
            Change::TakenBack(serial) => {
                let (account, _) = self.release_slot((shard, serial));
                self.slots.forget_samples(account);
            }
            Change::Leave(serial) => _ = self.remove((shard, serial)),
        }
    }

    /// Frees a started ticket's slot. Returns its account, and whether it was a thread.
    pub(super) fn release_slot(&mut self, id: TicketId) -> (Account, bool) {
        let slot = match &mut invariant(self.entries.get_mut(&id), "work has a ticket").state {
            State::Started { slot, .. } => slot.take(),
            _ => None,
        };
        let slot = invariant(slot, "work that is out has a slot");
        let held = (slot.account, slot.is_thread());
        self.give_back(id, slot);
        held
    }

    pub(super) fn take_grant(&mut self, shard: usize, limiter: u64, number: u64) {
        let Some(serial) = self.shards[shard].permits.take_grant(limiter, number) else { return };
        let entry = invariant(self.entries.get_mut(&(shard, serial)), "a claim has a ticket");
        self.queues[entry.queue].waiters.wait(entry.waiter);
        entry.state = State::InLine;
    }

    /// Hears that a start which a rate counts is durable, unless its ticket has left since.
    pub(super) fn confirm(&mut self, id: TicketId) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        if let Some(permit) = entry.permit {
            self.shards[id.0].permits.note_change(permit);
        } else if let State::Started { needs_confirming, .. } = &mut entry.state
            && std::mem::take(needs_confirming)
        {
            self.queues[entry.queue].waiters.confirm(self.now);
        }
    }

    /// Has a ticket give up all that it holds, and wait again with its old rank.
    pub(super) fn requeue(&mut self, id: TicketId) {
        let entry = self.remove(id);
        self.line_up(entry);
    }

    /// An account whose work is waiting because of its hung threads, and their number.
    pub(super) fn first_held(&self) -> Option<(Account, usize)> {
        self.parked.iter().find_map(|(obstacle, tickets)| match *obstacle {
            Obstacle::HungThreads(account) if !tickets.is_empty() => {
                Some((account, self.slots.excess_hung(account)?))
            }
            _ => None,
        })
    }

    pub(super) fn has(&self, id: TicketId) -> bool {
        self.entries.contains_key(&id)
    }

    pub(super) fn remove_shard(&mut self, shard: usize) {
        let mut tickets: Vec<_> = self.entries.keys().filter(|id| id.0 == shard).copied().collect();
        tickets.sort();
        tickets.into_iter().for_each(|id| _ = self.remove(id));
        self.shards[shard] = ShardEntry::default();
    }
}

/// Entering and leaving.
impl Table {
    fn add(&mut self, shard: usize, ticket: Ticket) {
        let Ticket { work, queue, key, priority, has_waited, mut demand } = ticket;
        let bounds = self.queues[queue].bounds;
        if let Some(demand) = &mut demand {
            demand.needs_free_thread |= bounds.spacing.is_some();
        }
        self.arrivals += 1;
        let waiter = Waiter {
            id: (shard, work.serial),
            rank: Rank { priority: Reverse(priority), is_new: !has_waited, arrival: self.arrivals },
            key,
            is_async: demand.is_some_and(|demand| demand.is_async),
        };
        let state = State::Started { slot: None, needs_confirming: false };
        let mut entry = Entry { work, demand, queue, waiter, permit: None, state };
        if demand.is_some() {
            return self.line_up(entry);
        }
        self.queues[queue].waiters.occupy(entry.waiter.key);
        entry.permit = self.claim_permit(&entry, true);
        self.entries.insert(entry.waiter.id, entry);
    }

    fn line_up(&mut self, mut entry: Entry) {
        let id @ (shard, _) = entry.waiter.id;
        self.queues[entry.queue].depth.waiting += 1;
        entry.state = if let Some(obstacle) = self.obstacle(&entry) {
            self.parked.entry(obstacle).or_default().insert(id);
            if matches!(obstacle, Obstacle::HungThreads(_)) && entry.work.role == Role::Attempt {
                self.shards[shard].decisions.push(Decision::Hold(entry.work.call));
            }
            State::Parked(obstacle)
        } else if let Some(permit) = self.claim_permit(&entry, false) {
            entry.permit = Some(permit);
            State::AwaitingPermit
        } else {
            self.queues[entry.queue].waiters.wait(entry.waiter);
            State::InLine
        };
        self.entries.insert(id, entry);
        self.shards[shard].wake();
    }

    fn claim_permit(&mut self, entry: &Entry, is_held: bool) -> Option<u64> {
        let queue = Some(&self.queues[entry.queue]).filter(|queue| queue.needs_permits)?;
        let Waiter { id: (shard, serial), rank, key, .. } = entry.waiter;
        let (name, bounds, priority) = (queue.name.clone(), queue.bounds, rank.priority.0);
        let claim = Claim { queue: name, bounds, key, priority, is_held };
        Some(self.shards[shard].permits.claim(claim, serial))
    }

    fn remove(&mut self, id: TicketId) -> Entry {
        let mut entry = invariant(self.entries.remove(&id), "a ticket leaves once");
        if let Some(permit) = entry.permit.take() {
            self.shards[id.0].permits.give_up(permit);
        }
        let queue = &mut self.queues[entry.queue];
        queue.depth.waiting -= usize::from(!matches!(entry.state, State::Started { .. }));
        match std::mem::replace(&mut entry.state, State::AwaitingPermit) {
            State::AwaitingPermit => {}
            State::InLine => queue.waiters.withdraw(entry.waiter),
            State::Parked(obstacle) => _ = self.parked.entry(obstacle).or_default().remove(&id),
            State::Started { slot, needs_confirming } => {
                queue.waiters.vacate(entry.waiter.key);
                if needs_confirming {
                    queue.waiters.confirm(self.now);
                }
                slot.into_iter().for_each(|slot| self.give_back(id, slot));
            }
        }
        entry
    }

    fn give_back(&mut self, id: TicketId, slot: Slot) {
        self.slots.release(slot);
        self.shards[id.0].slots_held -= 1;
        self.running_suspect.take_if(|suspect| *suspect == id);
    }
}

/// Starting.
impl Table {
    /// Starts every ticket that can start now, the best first.
    pub(super) fn assign(&mut self) {
        let cleared = self.parked.iter().filter(|(obstacle, _)| !self.stands(**obstacle));
        let cleared: Vec<_> = cleared.flat_map(|(_, tickets)| tickets).copied().collect();
        cleared.into_iter().for_each(|id| self.requeue(id));
        self.parked.retain(|_, tickets| !tickets.is_empty());
        for is_async in [false, true] {
            while let Some(id) = self.front(is_async) {
                if self.obstacle(&self.entries[&id]).is_some() {
                    self.requeue(id);
                } else if !self.try_start(id) {
                    break;
                }
            }
        }
    }

    fn front(&mut self, is_async: bool) -> Option<TicketId> {
        let fronts = self.queues.iter_mut().filter_map(|it| it.waiters.front(is_async, self.now));
        fronts.min_by_key(|waiter| waiter.rank).map(|waiter| waiter.id)
    }

    fn try_start(&mut self, id: TicketId) -> bool {
        let entry = invariant(self.entries.get_mut(&id), "a waiter has a ticket");
        let demand = invariant(entry.demand, "only work waits");
        let Some(slot) = self.slots.take(demand) else { return false };
        let (queue, shard) = (&mut self.queues[entry.queue], &mut self.shards[id.0]);
        let needs_confirming = queue.waiters.start(entry.waiter, self.now);
        queue.depth.waiting -= 1;
        shard.slots_held += 1;
        shard.decisions.push(Decision::Start { work: entry.work, is_surplus: slot.is_surplus });
        shard.paced.extend(queue.bounds.spacing.map(|_| id.1));
        shard.wake();
        entry.state = State::Started { slot: Some(slot), needs_confirming };
        if demand.is_suspect {
            self.running_suspect = Some(id);
        }
        true
    }

    fn obstacle(&self, entry: &Entry) -> Option<Obstacle> {
        let (shard, demand) = (entry.waiter.id.0, entry.demand?);
        let possible = [
            (true, Obstacle::AdmitsNone { shard }),
            (entry.queue > 0, Obstacle::AdmitsDefaultQueue { shard }),
            (!demand.is_async, Obstacle::HungThreads(demand.account)),
            (demand.is_suspect, Obstacle::OtherSuspect),
        ];
        let found = possible.into_iter().find(|(applies, it)| *applies && self.stands(*it));
        found.map(|(_, obstacle)| obstacle)
    }

    fn stands(&self, obstacle: Obstacle) -> bool {
        match obstacle {
            Obstacle::AdmitsNone { shard } => self.shards[shard].admission == Admission::None,
            Obstacle::AdmitsDefaultQueue { shard } => {
                self.shards[shard].admission == Admission::DefaultQueue
            }
            Obstacle::HungThreads(account) => self.slots.excess_hung(account).is_some(),
            Obstacle::OtherSuspect => self.running_suspect.is_some(),
        }
    }
}
