//! The contract between the engine and its log.

use std::sync::Arc;
use std::time::Duration;

use crate::filling::check_filled;
use crate::{Batch, CommitError, Error, Filter, Page, Partition, RunKey, Sink, Summary, Timestamp};

/// The right to commit, and what its holder needs to begin.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// Higher than that of every earlier lease on this store.
    pub epoch: u64,
    /// Higher than every key ever committed, purged ones included, and at least 1.
    pub next_key: RunKey,
    /// The last [`Batch::note`] committed; empty if there was none.
    pub note: Vec<u8>,
}

impl Lease {
    /// A lease with these fields.
    pub fn new(epoch: u64, next_key: RunKey, note: Vec<u8>) -> Self {
        Self { epoch, next_key, note }
    }

    /// Fails if a restore or a salvage began to fill the store, and did not finish.
    #[doc(hidden)]
    pub fn check_filled(&self) -> Result<(), Error> {
        check_filled(&self.note)
    }
}

/// What a store on a local disk reports for monitoring. Make one by changing the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Vitals {
    /// The size of its files.
    pub bytes_used: u64,
    /// The room left on their disk.
    pub bytes_available: u64,
    /// How long it took to open, recovery included.
    pub opened_in: Duration,
}

/// An entry of the wake index. Entries sort by time, then key.
pub type Wake = (Timestamp, RunKey);

/// An append-only log of histories, with indexes over their summaries.
///
/// One thread commits while others read. A read sees every commit that has returned, never part
/// of a commit, and never one that is not yet durable. A read that meets damage is an error, never
/// a shorter answer.
///
/// With the `conformance` feature, `conformance_tests!` holds an implementation to this contract.
pub trait Store: Send + Sync + 'static {
    /// Takes the right to commit away from every earlier lease.
    fn acquire(&self) -> Result<Lease, Error>;

    /// Applies a batch atomically, and returns once it is durable.
    ///
    /// After [`CommitError::OutcomeUnknown`], every later commit is refused: a failed sync is
    /// never retried.
    fn commit(&self, epoch: u64, batch: &Batch) -> Result<(), CommitError>;

    /// The one partition that it commits, lists and wakes, if it is a part of a shared store.
    ///
    /// Its other reads see every partition, and even an empty commit checks its lease.
    #[doc(hidden)]
    fn partition(&self) -> Option<Partition> {
        None
    }

    /// The newest run with this id.
    fn find(&self, id: &str) -> Result<Option<Summary>, Error>;

    /// Some or all of these ids that no run has, if asking for many at once is quicker.
    #[doc(hidden)]
    fn unused_ids(&self, ids: &[Arc<str>]) -> Result<Vec<Arc<str>>, Error> {
        let _ = ids;
        Ok(Vec::new())
    }

    /// The run with this key.
    fn summary(&self, run: RunKey) -> Result<Option<Summary>, Error>;

    /// A run's events from position `from`: `limit` of them, or all that remain if fewer.
    ///
    /// An unknown run has none.
    fn history(&self, run: RunKey, from: u32, limit: usize) -> Result<Vec<Vec<u8>>, Error>;

    /// Whether it commits [`Batch::blobs`], and gives them back. If not, the engine puts every
    /// value into its event, where large ones cost far more space and memory.
    fn keeps_blobs(&self) -> bool {
        false
    }

    /// The contents of a run's blobs with these numbers, in the same order. Each is `None` if the
    /// run has no such blob.
    fn blobs(&self, run: RunKey, numbers: &[u32]) -> Result<Vec<Option<Vec<u8>>>, Error> {
        let _ = (run, numbers);
        Err(Error::Unsupported("blobs"))
    }

    /// The run of this id that took the request with this key.
    fn receipt(&self, id: &str, request_key: &str) -> Result<Option<RunKey>, Error>;

    /// The first `limit` runs that match, in the filter's order.
    fn list(&self, filter: &Filter, limit: usize) -> Result<Page, Error>;

    /// The first `limit` entries of the wake index that sort after `after`.
    fn wakes(&self, after: Option<Wake>, limit: usize) -> Result<Vec<Wake>, Error>;

    /// Fails when space is so short that it should be kept for the runs already open.
    ///
    /// It is asked before every start, so it answers from memory.
    fn check_room(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Measures its files, if it has any.
    fn vitals(&self) -> Option<Vitals> {
        None
    }

    /// Reads everything that is stored, and checks its checksums and indexes. Commits go on.
    fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Gives `sink` batches that, committed in order to an empty store, rebuild this one as of one
    /// commit. Later commits go on meanwhile. An [`Exporter`](crate::Exporter) makes the batches.
    fn export(&self, sink: &mut Sink<'_>) -> Result<(), Error> {
        let _ = sink;
        Err(Error::Unsupported("backups"))
    }
}
