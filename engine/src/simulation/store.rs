//! The store as shards see it: a [`MemoryStore`], whole or in partitions, whose reads can fail.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use musher_storage::{
    Batch, CommitError, Error, Filter, Lease, MemoryStore, Page, Partition, RunKey, Store, Summary,
    Wake,
};
use parking_lot::Mutex;

#[derive(Default)]
pub(super) struct Database {
    pub(super) memory: MemoryStore,
    leases: Mutex<Leases>,
}

#[derive(Default)]
struct Leases {
    /// The one that `memory` takes commits under.
    latest: u64,
    /// The epoch and note of each partition, or of the whole store.
    parts: BTreeMap<Option<Partition>, (u64, Vec<u8>)>,
}

impl Database {
    /// Takes a partition, or the whole store, away from whoever has it.
    pub(super) fn claim(self: &Arc<Self>, partition: Option<Partition>) -> Arc<Claimed> {
        let (mut leases, mut lease) = (self.leases.lock(), self.memory.acquire().unwrap());
        leases.latest = lease.epoch;
        let (epoch, note) = leases.parts.entry(partition).or_default();
        (*epoch, lease.note) = (lease.epoch, note.clone());
        let (will_fail, has_failed) = Default::default();
        Arc::new(Claimed { database: self.clone(), partition, lease, will_fail, has_failed })
    }
}

pub(super) struct Claimed {
    database: Arc<Database>,
    pub(super) partition: Option<Partition>,
    pub(super) lease: Lease,
    will_fail: AtomicBool,
    has_failed: AtomicBool,
}

impl Claimed {
    pub(super) fn fail_next_read(&self, will_fail: bool) {
        self.will_fail.store(will_fail, Relaxed);
    }

    /// Whether a read has failed since this was last asked.
    pub(super) fn take_failure(&self) -> bool {
        self.has_failed.swap(false, Relaxed)
    }

    fn read(&self) -> Result<&MemoryStore, Error> {
        if !self.will_fail.swap(false, Relaxed) {
            return Ok(&self.database.memory);
        }
        self.has_failed.store(true, Relaxed);
        Err(Error::Io { action: "read".into(), cause: Arc::new(io::Error::other("a fault")) })
    }

    fn holds(&self, run: RunKey) -> bool {
        self.partition.is_none_or(|partition| partition == run.0.into())
    }
}

impl Store for Claimed {
    fn acquire(&self) -> Result<Lease, Error> {
        Ok(self.lease.clone())
    }

    fn commit(&self, epoch: u64, batch: &Batch) -> Result<(), CommitError> {
        let Leases { latest, parts } = &mut *self.database.leases.lock();
        let part = parts.get_mut(&self.partition).filter(|(current, _)| *current == epoch);
        let (_, note) = part.ok_or(CommitError::Fenced)?;
        batch.note.iter().for_each(|new| note.clone_from(new));
        self.database.memory.commit(*latest, batch)
    }

    fn partition(&self) -> Option<Partition> {
        self.partition
    }

    fn find(&self, id: &str) -> Result<Option<Summary>, Error> {
        self.read()?.find(id)
    }

    fn summary(&self, run: RunKey) -> Result<Option<Summary>, Error> {
        self.read()?.summary(run)
    }

    fn history(&self, run: RunKey, from: u32, limit: usize) -> Result<Vec<Vec<u8>>, Error> {
        self.read()?.history(run, from, limit)
    }

    fn keeps_blobs(&self) -> bool {
        self.database.memory.keeps_blobs()
    }

    fn blobs(&self, run: RunKey, numbers: &[u32]) -> Result<Vec<Option<Vec<u8>>>, Error> {
        self.read()?.blobs(run, numbers)
    }

    fn receipt(&self, id: &str, request_key: &str) -> Result<Option<RunKey>, Error> {
        self.read()?.receipt(id, request_key)
    }

    fn list(&self, filter: &Filter, limit: usize) -> Result<Page, Error> {
        let runs = self.read()?.list(filter, 1 << 20)?.runs.into_iter();
        Page::collect(runs.filter(|run| self.holds(run.key)).map(Ok), limit)
    }

    fn wakes(&self, after: Option<Wake>, limit: usize) -> Result<Vec<Wake>, Error> {
        let wakes = self.read()?.wakes(after, usize::MAX)?.into_iter();
        Ok(wakes.filter(|(_, run)| self.holds(*run)).take(limit).collect())
    }
}
