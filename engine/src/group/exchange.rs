//! A group as its clients and cores see it: somewhere to send any call.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use futures_channel::{mpsc, oneshot};
use futures_util::StreamExt;
use musher_storage::Partition;
use musher_storage::postgres::Member;
use parking_lot::Mutex;

use super::bell::Bell;
use super::callers::{Follower, Neighbour};
use super::health::Health;
use super::routes::{NOTICE, SUBSCRIBE};
use super::switchboard::{Service, Switchboard};
use super::wire::{Message, Request};
use crate::Error;
use crate::client::calls::{Address, Answer};
use crate::client::relay::{Caller, Relay};
use crate::client::{self, Length, Link, Read};
use crate::core::{Notice, Subscriber};
use crate::model::envelope;
use crate::model::seed::{Purpose, Seed};
use crate::runtime::{Crew, Inbox, Reads, fresh_seed, spawn};
use crate::setup::Registry;

pub(super) struct Exchange {
    registry: Arc<Registry>,
    reads: Reads,
    board: Mutex<Switchboard>,
    /// Why calls are refused.
    closed: OnceLock<Error>,
    pub(super) health: Mutex<Health>,
    bell: Arc<Bell>,
    seed: Seed,
    marks: AtomicU64,
    this: Weak<Self>,
}

impl Exchange {
    pub(super) fn start(crew: &Crew, me: &Member, bell: Arc<Bell>) -> Result<Arc<Self>, Error> {
        let (seed, (services, queued)) = (fresh_seed()?, mpsc::unbounded());
        let exchange = Arc::new_cyclic(|this| Self {
            registry: crew.registry.clone(),
            reads: crew.reads.clone(),
            board: Mutex::new(Switchboard::new(me.id(), services)),
            closed: OnceLock::new(),
            health: Mutex::new(Health::new(me.lease(), me.silence().into())),
            bell,
            seed,
            marks: AtomicU64::new(0),
            this: this.clone(),
        });
        let this = Arc::downgrade(&exchange);
        spawn("answers", move || {
            pollster::block_on(queued.for_each_concurrent(None, |service| pass_on(&this, service)))
        })?;
        Ok(exchange)
    }

    /// Sends what the core behind this inbox has to tell other partitions.
    pub(super) fn notify(&self, from: &Arc<Inbox>, notices: Vec<(Partition, Notice)>) {
        if notices.is_empty() {
            return;
        }
        let encode = |(to, notice)| (to, self.request(NOTICE, envelope::encode::<Notice>(&notice)));
        let requests: Vec<_> = notices.into_iter().map(encode).collect();
        self.with_board(|board| {
            // Once it is closing they are left to its next owner, whom they must not overtake.
            for (to, request) in requests.into_iter().filter(|_| !from.is_closed()) {
                board.call(to, request, Box::new(Neighbour(from.clone())));
            }
        });
    }

    fn request(&self, name: &'static str, body: Vec<u8>) -> Request {
        let needs_vetting = self.registry.is_client;
        Request { name: name.into(), body: body.into(), needs_vetting, is_repeat: false }
    }

    fn call(&self, to: Partition, request: Request, caller: Box<dyn Caller>) -> Result<(), Error> {
        self.with_board(|board| self.check_room(board).map(|()| board.call(to, request, caller)))
    }

    fn check_room(&self, board: &Switchboard) -> Result<(), Error> {
        self.check_open()?;
        if board.bytes > self.registry.limits.request_bytes {
            Err(Error::Overloaded)
        } else {
            Ok(())
        }
    }

    fn check_open(&self) -> Result<(), Error> {
        self.closed.get().cloned().map_or(Ok(()), Err)
    }

    /// Wakes the keeper if the work leaves letters to send.
    pub(super) fn with_board<T>(&self, work: impl FnOnce(&mut Switchboard) -> T) -> T {
        let mut board = self.board.lock();
        let had_unsent = board.has_unsent();
        let outcome = work(&mut board);
        if !had_unsent && board.has_unsent() {
            self.bell.ring();
        }
        outcome
    }

    pub(super) fn close(&self, why: Error) {
        self.closed.get_or_init(|| why);
    }
}

async fn pass_on(exchange: &Weak<Exchange>, (caller, tag, mut answers): Service) {
    while let Some(answer) = answers.next().await
        && let Some(exchange) = exchange.upgrade()
    {
        exchange.with_board(|board| board.send(caller, Message::Answer(tag, answer)));
    }
    if let Some(exchange) = exchange.upgrade() {
        exchange.with_board(|board| board.end_service(caller, tag));
    }
}

impl Relay for Exchange {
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
        let request = self.request(name, body);
        match to {
            Address::Id(id) => self.call(Partition::of(id), request, caller),
            // A restored run's key does not tell its partition.
            Address::Run(run) => {
                self.check_room(&self.board.lock())?;
                let this = self.this.clone();
                let read = move |store: &dyn musher_storage::Store| match store.summary(run) {
                    Ok(summary) => {
                        let home = summary.map_or(Partition::FIRST, |run| Partition::of(&run.id));
                        if let Some(this) = this.upgrade() {
                            this.with_board(|it| it.call(home, request, caller));
                        }
                    }
                    Err(error) => caller.refuse(error.into()),
                };
                self.read(Length::Short, Box::new(read))
            }
        }
    }

    fn subscribe(&self, subscriber: Subscriber) -> Result<Answer<()>, Error> {
        let (subscriber, (responder, answer)) = (Arc::new(subscriber), oneshot::channel());
        let opening = Arc::new(Mutex::new(responder));
        let followers: Vec<_> = Partition::all()
            .map(|to| {
                (to, Follower { subscriber: subscriber.clone(), opening: Some(opening.clone()) })
            })
            .collect();
        drop(opening);
        for (partition, follower) in followers {
            self.call(partition, self.request(SUBSCRIBE, Vec::new()), Box::new(follower))?;
        }
        Ok(answer)
    }
}

impl Link for Exchange {
    fn registry(&self) -> Arc<Registry> {
        self.registry.clone()
    }

    fn relay(&self) -> Option<&dyn Relay> {
        Some(self)
    }

    fn submit(&self, _bytes: usize, _request: client::Request) -> Result<(), Error> {
        Err(Error::Invalid("a group of engines has no one core to take this request".into()))
    }

    fn read(&self, length: Length, read: Read) -> Result<(), Error> {
        self.check_open()?;
        self.reads.add(length, read)
    }

    fn health(&self) -> Result<(), Error> {
        self.check_open()?;
        self.health.lock().check(Instant::now())
    }
}
