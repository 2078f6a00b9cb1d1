//! The world as an attempt sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use musher_storage::Timestamp;

use super::lockstep::Lockstep;
use crate::activity::{ActivityDef, Host};
use crate::client::Client;
use crate::model::uptime::Uptime;
use crate::registry::Registry;
use crate::service::Service;
use crate::work::{Report, WorkHandle};

pub(super) struct VirtualHost {
    pub(super) lockstep: Arc<Lockstep>,
    pub(super) service: Service,
    pub(super) client: Client,
    /// Its process has crashed, so nobody hears its reports.
    pub(super) is_dead: AtomicBool,
}

impl Host for VirtualHost {
    fn now(&self) -> Timestamp {
        self.lockstep.now()
    }

    fn uptime(&self) -> Uptime {
        self.lockstep.uptime()
    }

    fn sleep(&self, work: Option<&Arc<WorkHandle>>, duration: Duration) {
        self.lockstep.sleep(work, duration);
    }

    fn report(&self, report: Report) {
        if !self.is_dead.load(Ordering::Relaxed) {
            self.lockstep.report(report);
        }
    }

    fn registry(&self) -> &Registry {
        &self.service.registry
    }

    fn activities(&self) -> &[ActivityDef] {
        &self.service.activities
    }

    fn client(self: Arc<Self>) -> Client {
        self.client.clone()
    }
}
