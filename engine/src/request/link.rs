//! How a client reaches an engine, real or virtual.

use std::sync::Arc;

use musher_storage::Store;

use crate::model::Error;
use crate::registry::Registry;
use crate::shard::Shard;
use crate::workflow::Workflows;

pub(crate) type Request = Box<dyn FnOnce(&mut Shard) + Send>;
pub(crate) type Read = Box<dyn FnOnce(&dyn Store) + Send>;

/// Whether a read takes so long that others should not wait behind it.
pub(crate) enum Length {
    Short,
    Long,
}

pub(crate) trait Link: Send + Sync {
    fn registry(&self) -> Arc<Registry>;

    fn workflows(&self) -> Arc<Workflows>;

    /// Where calls go instead, if the engine is one of a group.
    #[cfg(feature = "postgres")]
    fn relay(&self) -> Option<&dyn super::relay::Relay> {
        None
    }

    /// Queues a request that holds `bytes` of users' values.
    fn submit(&self, bytes: usize, request: Request) -> Result<(), Error>;

    /// Queues a read of what is durable, which the shard need not hear of.
    fn read(&self, length: Length, read: Read) -> Result<(), Error>;

    /// Fails once the engine has shut down or stopped.
    fn check_open(&self) -> Result<(), Error>;

    fn health(&self) -> Result<(), Error> {
        self.check_open()
    }

    /// Lends the thread of a caller who has to wait. True if its answer may have come since.
    fn lend_thread(&self) -> Result<bool, Error> {
        Ok(false)
    }
}
