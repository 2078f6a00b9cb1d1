//! Where clients and attempts reach a simulated process.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use musher_storage::MemoryStore;
use musher_worker::Control;
use parking_lot::Mutex;

use crate::activity::{Host, Report};
use crate::client::{Length, Link, Read, Request};
use crate::model::payload::Payloads;
use crate::model::uptime::Uptime;
use crate::setup::Registry;
use crate::{Client, Error, Timestamp};

pub(super) struct Port {
    pub(super) registry: Arc<Registry>,
    store: MemoryStore,
    pub(super) now: Mutex<Timestamp>,
    pub(super) uptime: Mutex<Uptime>,
    pub(super) requests: Mutex<VecDeque<Request>>,
    /// On their way to the core.
    pub(super) reports: Mutex<Vec<Report>>,
    closed: Mutex<Option<Error>>,
}

impl Port {
    pub(super) fn new(registry: Arc<Registry>, store: MemoryStore, now: Timestamp) -> Arc<Self> {
        let (uptime, requests, reports, closed) = Default::default();
        Arc::new(Self { registry, store, now: Mutex::new(now), uptime, requests, reports, closed })
    }

    pub(super) fn close(&self, reason: Error) {
        *self.closed.lock() = Some(reason);
        self.requests.lock().clear();
    }
}

impl Link for Port {
    fn registry(&self) -> Arc<Registry> {
        self.registry.clone()
    }

    fn submit(&self, _: usize, request: Request) -> Result<(), Error> {
        self.health().map(|()| self.requests.lock().push_back(request))
    }

    fn read(&self, _: Length, read: Read) -> Result<(), Error> {
        self.health().map(|()| read(&self.store))
    }

    fn health(&self) -> Result<(), Error> {
        self.closed.lock().clone().map_or(Ok(()), Err)
    }
}

impl Host for Port {
    fn now(&self) -> Timestamp {
        *self.now.lock()
    }

    fn uptime(&self) -> Uptime {
        *self.uptime.lock()
    }

    fn sleep(&self, _: &Arc<Control>, _: Duration) {
        unreachable!("simulated workers take time by being left alone")
    }

    fn report(&self, report: Report) {
        self.reports.lock().push(report);
    }

    fn payloads(&self) -> &Payloads {
        &self.registry.payloads
    }

    fn client(self: Arc<Self>) -> Client {
        Client::new(self)
    }
}
