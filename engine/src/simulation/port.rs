//! Where clients reach a simulated engine, and where requests and attempts reach its shards.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use musher_storage::{MemoryStore, Partition, Store, Timestamp};
use parking_lot::Mutex;

use crate::activity::{ActivityDef, Host};
use crate::client::Client;
use crate::model::Error;
use crate::model::seed::{Purpose, Seed};
use crate::model::uptime::Uptime;
use crate::registry::Registry;
use crate::request::calls::{Address, Answer};
use crate::request::relay::{Caller, Relay};
use crate::request::{Length, Link, Read, Request};
use crate::route::{CallTable, EncodedCall, Mailbox};
use crate::run::Clock;
use crate::service::Service;
use crate::shard::Subscriber;
use crate::work::{Report, WorkHandle};
use crate::workflow::Workflows;

pub(super) struct Port {
    pub(super) service: Service,
    pub(super) store: MemoryStore,
    /// That of its one shard, unless it is in a group.
    pub(super) inbox: OnceLock<Arc<Inbox>>,
    pub(super) calls: Option<Mutex<CallTable>>,
    pub(super) closed: OnceLock<Error>,
    pub(super) seed: Seed,
    pub(super) marks: AtomicU64,
}

pub(super) struct Inbox {
    pub(super) port: Weak<Port>,
    pub(super) service: Service,
    pub(super) clock: Arc<Mutex<Clock>>,
    pub(super) requests: Mutex<VecDeque<Request>>,
    /// On their way to the shard.
    pub(super) reports: Mutex<Vec<Report>>,
    pub(super) is_woken: AtomicBool,
    pub(super) is_closed: AtomicBool,
}

impl Port {
    pub(super) fn with_calls<T>(&self, work: impl FnOnce(&mut CallTable) -> T) -> T {
        work(&mut self.calls.as_ref().unwrap().lock())
    }
}

impl Link for Port {
    fn registry(&self) -> Arc<Registry> {
        self.service.registry.clone()
    }

    fn workflows(&self) -> Arc<Workflows> {
        self.service.workflows.clone()
    }

    fn relay(&self) -> Option<&dyn Relay> {
        self.calls.as_ref().map(|_| self as &dyn Relay)
    }

    fn submit(&self, _: usize, request: Request) -> Result<(), Error> {
        self.check_open().map(|()| self.inbox.get().unwrap().admit(request))
    }

    fn read(&self, _: Length, read: Read) -> Result<(), Error> {
        self.check_open().map(|()| read(&self.store))
    }

    fn check_open(&self) -> Result<(), Error> {
        self.closed.get().cloned().map_or(Ok(()), Err)
    }
}

impl Relay for Port {
    fn mark(&self) -> Seed {
        Seed::new(self.seed.draw(Purpose::NewRun, &[self.marks.fetch_add(1, Ordering::Relaxed)]))
    }

    fn carry(
        &self,
        to: Address<'_>,
        name: &'static str,
        body: Vec<u8>,
        caller: Box<dyn Caller>,
    ) -> Result<(), Error> {
        self.check_open()?;
        let partition = match to {
            Address::Id(id) => Partition::of(id),
            Address::Run(run) => {
                self.store.summary(run)?.map_or(Partition::FIRST, |it| Partition::of(&it.id))
            }
        };
        self.with_calls(|calls| calls.call(partition, EncodedCall::new(name, body, false), caller));
        Ok(())
    }

    fn subscribe(&self, subscriber: Subscriber) -> Result<Answer<()>, Error> {
        self.check_open().map(|()| self.with_calls(|calls| calls.subscribe(subscriber)))
    }
}

impl Inbox {
    pub(super) fn wake(&self) {
        self.is_woken.store(true, Ordering::Relaxed);
    }

    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }
}

impl Mailbox for Inbox {
    fn admit(&self, request: Request) {
        if !self.is_closed() {
            self.requests.lock().push_back(request);
            self.wake();
        }
    }

    fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }
}

impl Host for Inbox {
    fn now(&self) -> Timestamp {
        self.clock.lock().now
    }

    fn uptime(&self) -> Uptime {
        self.clock.lock().uptime
    }

    fn sleep(&self, _: Option<&Arc<WorkHandle>>, _: Duration) {
        unreachable!("simulated workers take time by being left alone")
    }

    fn report(&self, report: Report) {
        self.reports.lock().push(report);
        self.wake();
    }

    fn registry(&self) -> &Registry {
        &self.service.registry
    }

    fn activities(&self) -> &[ActivityDef] {
        &self.service.activities
    }

    fn client(self: Arc<Self>) -> Client {
        Client::new(self.port.upgrade().unwrap())
    }
}
