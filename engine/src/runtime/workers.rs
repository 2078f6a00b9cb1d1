//! Releasing what a durable commit has deferred.

use std::sync::Arc;

use musher_worker::Pool;

use super::host_runtime::HostRuntime;
use super::resources::Resources;
use crate::activity::{Attempt, Host};
use crate::commit::Deferred;

#[derive(Clone)]
pub(super) struct Workers {
    pool: Arc<Pool<Attempt>>,
    runtime: HostRuntime,
    host: Arc<dyn Host>,
}

impl Workers {
    pub(super) fn new(resources: &Resources, host: Arc<dyn Host>) -> Self {
        Self { pool: resources.pool.clone(), runtime: resources.runtime.clone(), host }
    }

    pub(super) fn release(&self, deferred: Deferred) {
        deferred.written_off.iter().for_each(|work| self.pool.write_off(&work.control));
        deferred.release(|work| {
            let mut blocking = Vec::with_capacity(work.len());
            for attempt in work.into_iter().map(|work| Attempt::new(work, self.host.clone())) {
                if attempt.work().is_async {
                    self.runtime.spawn(attempt);
                } else {
                    blocking.push(attempt);
                }
            }
            self.pool.submit(blocking);
        });
    }
}
