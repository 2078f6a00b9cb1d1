//! A planted bug: a store that acknowledges each commit first, and makes it when next used.

use std::sync::Arc;

use musher_storage::{
    Batch, CommitError, Error, Filter, Lease, Page, RunKey, Sink, Store, Summary, Wake,
};
use parking_lot::Mutex;

pub struct EarlyReply {
    inner: Arc<dyn Store>,
    owed: Mutex<Option<(u64, Batch)>>,
}

impl EarlyReply {
    pub fn over(inner: Arc<dyn Store>) -> Arc<Self> {
        Arc::new(Self { inner, owed: Mutex::new(None) })
    }

    /// Reads catch up first, so that only a crash can expose the bug.
    fn caught_up(&self) -> &dyn Store {
        let mut owed = self.owed.lock();
        if let Some((epoch, batch)) = owed.take() {
            self.inner.commit(epoch, &batch).expect("the late commit should succeed");
        }
        &*self.inner
    }
}

impl Store for EarlyReply {
    fn commit(&self, epoch: u64, batch: &Batch) -> Result<(), CommitError> {
        self.caught_up();
        *self.owed.lock() = Some((epoch, batch.clone()));
        Ok(())
    }

    delegate::delegate! {
        to self.caught_up() {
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
        }
    }
}
