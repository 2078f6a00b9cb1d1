//! What the cores of one engine share. It has one core, or one for each partition that it holds.

use std::sync::{Arc, Weak};

use musher_worker::Pool;

use super::HostRuntime;
use super::reader::Reads;
use crate::client::Link;
use crate::setup::Registry;
use crate::{Attempt, Error};

pub(crate) struct Crew {
    pub(crate) registry: Arc<Registry>,
    pub(crate) reads: Reads,
    /// How attempts reach runs of other partitions, if the engine is one of a group.
    pub(crate) group: Option<Weak<dyn Link>>,
    pub(super) pool: Arc<Pool<Attempt>>,
    pub(super) runtime: HostRuntime,
}

impl Crew {
    pub(crate) fn start(
        registry: Arc<Registry>,
        runtime: HostRuntime,
        reads: Reads,
    ) -> Result<Self, Error> {
        let pool = Arc::new(Pool::new(registry.threads).map_err(super::no_thread)?);
        Ok(Self { registry, reads, group: None, pool, runtime })
    }
}
