//! How the shards of an engine share its table of tickets.

use std::sync::Arc;

use musher_storage::{Partition, Timestamp};
use parking_lot::{Mutex, MutexGuard};

use super::permits::Claims;
use super::slots::SURPLUS_MAX;
use super::table::{Queue, ShardEntry, Table};
use super::ticket::{Account, Admission, Change, Decision};
use super::wait_queue::Openings;
use crate::model::Error;
use crate::registry::Registry;

/// A wide fan-out must not leave its buffer behind.
const CHANGES_KEPT: usize = 4096;

/// An engine's one set of slots and queues. Clones share it.
#[derive(Clone)]
pub(crate) struct Dispatcher {
    table: Arc<Mutex<Table>>,
    registry: Arc<Registry>,
}

/// One shard's way to the dispatcher. Dropping it frees all that the shard held.
pub(crate) struct ShardDispatch {
    table: Arc<Mutex<Table>>,
    shard: usize,
    /// Gathered, so that the lock is taken once for each commit and not for each call.
    changes: Vec<Change>,
    /// The starts in the commit being written that a rate counts.
    paced: Vec<u64>,
    is_draining: bool,
}

/// Counts a thread as hung until it is dropped.
pub(crate) struct HungThread {
    table: Arc<Mutex<Table>>,
    account: Account,
}

impl Dispatcher {
    pub(crate) fn new(registry: Arc<Registry>, is_in_group: bool) -> Self {
        Self { table: Arc::new(Mutex::new(Table::new(&registry, is_in_group))), registry }
    }

    /// `wake` is called, on any thread, when the shard should [assign](ShardDispatch::assign).
    pub(crate) fn add_shard(&self, wake: impl Fn() + Send + 'static) -> ShardDispatch {
        let shards = &mut self.table.lock().shards;
        let shard = shards.iter().position(|it| it.wake.is_none()).unwrap_or(shards.len());
        shards.resize_with(shards.len().max(shard + 1), ShardEntry::default);
        shards[shard].wake = Some(Box::new(wake));
        let (table, (changes, paced)) = (self.table.clone(), Default::default());
        ShardDispatch { table, shard, changes, paced, is_draining: false }
    }

    /// Fails while an activity's work is held back by its hung threads.
    pub(crate) fn health(&self) -> Result<(), Error> {
        let Some((account, threads)) = self.table.lock().first_held() else { return Ok(()) };
        let activity = self.registry.activities[account.activity].name.to_string();
        Err(Error::HungThreads { activity, threads })
    }
}

impl ShardDispatch {
    pub(crate) fn extend(&mut self, changes: impl IntoIterator<Item = Change>) {
        self.changes.extend(changes);
    }

    /// Whether there are any that the next [`assign`](Self::assign) would apply.
    pub(crate) fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// Starts whatever can start now, for this shard or another.
    pub(crate) fn assign(&mut self, admission: Admission, now: Timestamp) {
        let shard = self.shard;
        self.table.lock().shards[shard].admission = admission;
        let mut table = self.lock();
        table.now = now;
        let slots_held = table.shards[shard].slots_held;
        if admission == Admission::None {
            for decision in std::mem::take(&mut table.shards[shard].decisions) {
                if let Decision::Start { work, .. } = decision
                    && table.has((shard, work.serial))
                {
                    table.requeue((shard, work.serial));
                }
            }
            table.shards[shard].paced.clear();
        }
        table.assign();
        table.queues.iter_mut().for_each(|queue| queue.depth.publish());
        let entry = &mut table.shards[shard];
        entry.is_awake = false;
        // A handover or a shutdown may have been waiting only for the slots just given back.
        if entry.slots_held < slots_held {
            entry.wake();
        }
    }

    /// What has been decided for this shard, to go into the commit that it is about to seal. A
    /// ticket may have left since.
    pub(crate) fn take_decisions(&mut self) -> Vec<Decision> {
        let mut table = self.table.lock();
        let shard = &mut table.shards[self.shard];
        self.paced.append(&mut shard.paced);
        let decisions = std::mem::take(&mut shard.decisions);
        let backlog = table.queues[0].waiters.blocking_waiters();
        self.is_draining = decisions.len() >= SURPLUS_MAX / 8 && backlog > SURPLUS_MAX;
        decisions
    }

    /// Hears that the decisions last taken are durable, so that their work begins now.
    pub(crate) fn handle_committed(&mut self, now: Timestamp) {
        if !self.paced.is_empty() {
            let mut table = self.table.lock();
            table.now = now;
            self.paced.drain(..).for_each(|serial| table.confirm((self.shard, serial)));
        }
    }

    /// Whether a backlog is being worked off so fast that it is better to wait than add to it.
    pub(crate) fn is_draining(&self) -> bool {
        self.is_draining
    }

    pub(crate) fn holds_slots(&mut self) -> bool {
        let shard = self.shard;
        self.lock().shards[shard].slots_held > 0
    }

    /// Frees the slot of work that has been given up on, and may never return.
    pub(crate) fn write_off(&mut self, serial: u64) -> Option<HungThread> {
        let (id, shared) = ((self.shard, serial), self.table.clone());
        let mut table = self.lock();
        let (account, is_thread) = table.release_slot(id);
        table.slots.forget_samples(account);
        is_thread.then(|| {
            table.slots.add_hung(account);
            HungThread { table: shared, account }
        })
    }

    pub(crate) fn stop_async(&mut self) {
        self.lock().slots.stop_async();
    }

    /// Applies the changes so far. The shard is at work, and assigns before it rests.
    fn lock(&mut self) -> MutexGuard<'_, Table> {
        let mut table = self.table.lock();
        table.shards[self.shard].is_awake = true;
        self.changes.drain(..).for_each(|change| table.apply(self.shard, change));
        self.changes.shrink_to(CHANGES_KEPT);
        table
    }
}

/// Rates, where the engine keeps them itself.
impl ShardDispatch {
    /// For a shard that has just opened, and has the dispatcher to itself.
    pub(crate) fn restore_openings(&mut self, openings: &Openings) {
        for queue in &mut self.lock().queues {
            queue.waiters.restore_opening(openings.get(&*queue.name));
        }
    }

    pub(crate) fn openings(&self) -> Openings {
        let opening = |it: &Queue| it.waiters.opening().map(|time| (it.name.to_string(), time));
        self.table.lock().queues.iter().filter_map(opening).collect()
    }

    /// When a rate next lets a waiting call through.
    pub(crate) fn awaited_opening(&self, now: Timestamp) -> Option<Timestamp> {
        self.table.lock().queues.iter().filter_map(|it| it.waiters.awaited_opening(now)).min()
    }
}

/// Permits, where the group's limiter keeps the limits.
impl ShardDispatch {
    pub(crate) fn take_claims(&mut self, from: Partition, epoch: u64) -> Option<Claims> {
        self.table.lock().shards[self.shard].permits.take_claims(from, epoch)
    }

    pub(crate) fn follow_limiter(&mut self, limiter: u64) {
        self.table.lock().shards[self.shard].permits.follow(limiter);
    }

    pub(crate) fn take_grant(&mut self, limiter: u64, number: u64) {
        self.table.lock().take_grant(self.shard, limiter, number);
    }
}

impl Drop for ShardDispatch {
    fn drop(&mut self) {
        let mut table = self.table.lock();
        table.remove_shard(self.shard);
        table.shards.iter_mut().for_each(ShardEntry::wake);
    }
}

impl Drop for HungThread {
    fn drop(&mut self) {
        let mut table = self.table.lock();
        table.slots.remove_hung(self.account);
        table.shards.iter_mut().for_each(ShardEntry::wake);
    }
}
