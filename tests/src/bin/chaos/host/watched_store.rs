//! Tells the ledger of each commit, and marks the moments around it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use musher_storage::{
    Batch, CommitError, Error, Filter, Lease, Page, RunKey, Sink, Store, Summary, Wake,
};

use super::{reach, tell, within};
use crate::ledger::{Changes, Entry};
use crate::plan::Moment;
use crate::setup::Plant;

/// The engine notes its start, then takes up the runs that were interrupted.
const RESUMING_COMMITS: u32 = 3;

pub struct WatchedStore {
    inner: Arc<dyn Store>,
    commits: AtomicU32,
    plant: Option<Plant>,
}

impl WatchedStore {
    pub fn new(inner: Arc<dyn Store>, plant: Option<Plant>) -> Self {
        Self { inner, commits: AtomicU32::new(0), plant }
    }
}

impl Store for WatchedStore {
    fn commit(&self, epoch: u64, batch: &Batch) -> Result<(), CommitError> {
        let is_resuming = self.commits.fetch_add(1, Ordering::Relaxed) < RESUMING_COMMITS;
        let moment = match (is_resuming, batch.purges.is_empty()) {
            (true, _) => Moment::Resuming,
            (_, false) => Moment::Purge,
            _ => Moment::MidCommit,
        };
        tell(&Entry::Committing(Changes::of(batch)));
        within(Moment::BeforeSync, || within(moment, || self.inner.commit(epoch, batch)))?;
        tell(&Entry::Committed);
        reach(Moment::BeforeReply);
        Ok(())
    }

    fn check_room(&self) -> Result<(), Error> {
        if self.plant == Some(Plant::NoReserve) { Ok(()) } else { self.inner.check_room() }
    }

    delegate::delegate! {
        to self.inner {
            fn acquire(&self) -> Result<Lease, Error>;
            fn find(&self, id: &str) -> Result<Option<Summary>, Error>;
            fn summary(&self, run: RunKey) -> Result<Option<Summary>, Error>;
            fn history(&self, run: RunKey, from: u32, limit: usize) -> Result<Vec<Vec<u8>>, Error>;
            fn keeps_blobs(&self) -> bool;
            fn blobs(&self, run: RunKey, numbers: &[u32]) -> Result<Vec<Option<Vec<u8>>>, Error>;
            fn receipt(&self, id: &str, request_key: &str) -> Result<Option<RunKey>, Error>;
            fn list(&self, filter: &Filter, limit: usize) -> Result<Page, Error>;
            fn export(&self, sink: &mut Sink<'_>) -> Result<(), Error>;
            fn wakes(&self, after: Option<Wake>, limit: usize) -> Result<Vec<Wake>, Error>;
            fn check(&self) -> Result<(), Error>;
        }
    }
}
