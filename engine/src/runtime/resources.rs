//! What the shards of one engine share. It has one shard, or one for each partition that it holds.

use std::sync::{Arc, Weak};

use musher_worker::Pool;

use super::host_runtime::HostRuntime;
use super::reader::Reads;
use super::threads::no_thread;
use crate::activity::Attempt;
use crate::dispatch::Dispatcher;
use crate::model::Error;
use crate::request::Link;
use crate::service::Service;

#[derive(Clone)]
pub(crate) struct Resources {
    pub(crate) service: Service,
    pub(crate) dispatcher: Dispatcher,
    pub(crate) reads: Reads,
    /// How attempts reach runs of other partitions, if the engine is one of a group.
    pub(crate) group: Option<Weak<dyn Link>>,
    pub(super) pool: Arc<Pool<Attempt>>,
    pub(super) runtime: HostRuntime,
}

impl Resources {
    pub(crate) fn start(
        service: Service,
        runtime: HostRuntime,
        reads: Reads,
        is_in_group: bool,
    ) -> Result<Self, Error> {
        let pool = Arc::new(Pool::new(service.registry.threads).map_err(no_thread)?);
        let dispatcher = Dispatcher::new(service.registry.clone(), is_in_group);
        Ok(Self { service, dispatcher, reads, group: None, pool, runtime })
    }
}
