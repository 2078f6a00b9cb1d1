//! A group as its clients and shards see it: somewhere to send any call.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use futures_channel::mpsc;
use futures_util::StreamExt;
use musher_storage::Partition;
use musher_storage::postgres::MemberId;
use parking_lot::Mutex;

use super::call_table::{CallTable, Serving};
use super::health::Health;
use super::serve::Mailbox;
use super::wire::{EncodedCall, Message};
use crate::dispatch::Dispatcher;
use crate::model::Error;
use crate::model::seed::{Purpose, Seed};
use crate::registry::Registry;
use crate::request::calls::{Address, Answer};
use crate::request::relay::{Caller, Relay};
use crate::request::{Length, Link, Read, Request};
use crate::runtime::{Inbox, Reads, Resources, fresh_seed, spawn};
use crate::shard::Subscriber;
use crate::workflow::Workflows;

pub(crate) struct Router {
    workflows: Arc<Workflows>,
    registry: Arc<Registry>,
    dispatcher: Dispatcher,
    reads: Reads,
    calls: Mutex<CallTable>,
    /// Why calls are refused.
    closed: OnceLock<Error>,
    pub(crate) health: Mutex<Health>,
    on_unsent: Box<dyn Fn() + Send + Sync>,
    seed: Seed,
    marks: AtomicU64,
    this: Weak<Self>,
}

impl Router {
    /// `on_unsent` is called when there are letters to carry.
    pub(crate) fn start(
        resources: &Resources,
        me: MemberId,
        health: Health,
        on_unsent: impl Fn() + Send + Sync + 'static,
    ) -> Result<Arc<Self>, Error> {
        let (seed, (services, queued)) = (fresh_seed()?, mpsc::unbounded());
        let router = Arc::new_cyclic(|this| Self {
            workflows: resources.service.workflows.clone(),
            registry: resources.service.registry.clone(),
            dispatcher: resources.dispatcher.clone(),
            reads: resources.reads.clone(),
            calls: Mutex::new(CallTable::new(me, services)),
            closed: OnceLock::new(),
            health: Mutex::new(health),
            on_unsent: Box::new(on_unsent),
            seed,
            marks: AtomicU64::new(0),
            this: this.clone(),
        });
        let this = Arc::downgrade(&router);
        spawn("answers", move || {
            pollster::block_on(queued.for_each_concurrent(None, |service| pass_on(&this, service)))
        })?;
        Ok(router)
    }

    fn call(
        &self,
        to: Partition,
        request: EncodedCall,
        caller: Box<dyn Caller>,
    ) -> Result<(), Error> {
        self.with_calls(|calls| self.check_room(calls).map(|()| calls.call(to, request, caller)))
    }

    fn check_room(&self, calls: &CallTable) -> Result<(), Error> {
        self.check_open()?;
        if calls.bytes > self.registry.limits.request_bytes {
            Err(Error::Overloaded)
        } else {
            Ok(())
        }
    }

    pub(crate) fn with_calls<T>(&self, work: impl FnOnce(&mut CallTable) -> T) -> T {
        let mut calls = self.calls.lock();
        let had_unsent = calls.has_unsent();
        let outcome = work(&mut calls);
        if !had_unsent && calls.has_unsent() {
            (self.on_unsent)();
        }
        outcome
    }

    pub(crate) fn close(&self, why: Error) {
        self.closed.get_or_init(|| why);
    }
}

async fn pass_on(router: &Weak<Router>, (caller, tag, mut answers): Serving) {
    while let Some(answer) = answers.next().await
        && let Some(router) = router.upgrade()
    {
        router.with_calls(|calls| calls.send(caller, Message::Answer(tag, answer)));
    }
    if let Some(router) = router.upgrade() {
        router.with_calls(|calls| calls.end_service(caller, tag));
    }
}

impl Relay for Router {
    fn mark(&self) -> Seed {
        Seed::new(self.seed.draw(Purpose::NewRun, &[self.marks.fetch_add(1, Ordering::Relaxed)]))
    }

    fn carry(
        &self,
        to: Address<'_>,
        name: &'static str,
        body: Vec<u8>,
        mut caller: Box<dyn Caller>,
    ) -> Result<(), Error> {
        let request = EncodedCall::new(name, body, self.registry.is_client);
        match to {
            Address::Id(id) => self.call(Partition::of(id), request, caller),
            // A restored run's key does not tell its partition.
            Address::Run(run) => {
                self.check_room(&self.calls.lock())?;
                let this = self.this.clone();
                let read = move |store: &dyn musher_storage::Store| match store.summary(run) {
                    Ok(summary) => {
                        let home = summary.map_or(Partition::FIRST, |run| Partition::of(&run.id));
                        if let Some(this) = this.upgrade() {
                            this.with_calls(|it| it.call(home, request, caller));
                        }
                    }
                    Err(error) => caller.refuse(error.into()),
                };
                self.read(Length::Short, Box::new(read))
            }
        }
    }

    fn subscribe(&self, subscriber: Subscriber) -> Result<Answer<()>, Error> {
        self.with_calls(|calls| self.check_room(calls).map(|()| calls.subscribe(subscriber)))
    }
}

impl Link for Router {
    fn registry(&self) -> Arc<Registry> {
        self.registry.clone()
    }

    fn workflows(&self) -> Arc<Workflows> {
        self.workflows.clone()
    }

    fn relay(&self) -> Option<&dyn Relay> {
        Some(self)
    }

    fn submit(&self, _bytes: usize, _request: Request) -> Result<(), Error> {
        Err(Error::Invalid("a group of engines has no one shard to take this request".into()))
    }

    fn read(&self, length: Length, read: Read) -> Result<(), Error> {
        self.check_open()?;
        self.reads.add(length, read)
    }

    fn check_open(&self) -> Result<(), Error> {
        self.closed.get().cloned().map_or(Ok(()), Err)
    }

    fn health(&self) -> Result<(), Error> {
        self.check_open()?;
        self.health.lock().check(Instant::now())?;
        self.dispatcher.health()?;
        self.calls.lock().mailboxes().try_for_each(Mailbox::check_lanes)
    }
}

impl Mailbox for Inbox {
    fn admit(&self, request: Request) {
        self.admit(request);
    }

    fn expect_start(&self, id: Arc<str>) {
        self.expect_start(id);
    }

    fn is_closed(&self) -> bool {
        self.is_closed()
    }

    fn check_lanes(&self) -> Result<(), Error> {
        self.check_lanes()
    }
}
