//! One partition that this engine holds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, TryRecvError};
use musher_storage::Store;
use musher_storage::postgres::PostgresStore;

use crate::model::Error;
use crate::route::{Mailbox, Router};
use crate::runtime::{Driver, Inbox, Input, Resources, spawn};

/// How long attempts are held back for a handover at first. It doubles after each failure.
const FIRST_HOLD: Duration = Duration::from_secs(2);
const HOLD_MAX: Duration = Duration::from_secs(32);
/// A partition whose attempts outlast every hold is held for one part in this many of the time.
const HOLD_SHARE: u32 = 10;

pub(super) struct Host {
    pub(super) epoch: u64,
    pub(super) inbox: Arc<Inbox>,
    store: Arc<PostgresStore>,
    alive: Receiver<()>,
    /// When it was last asked to hand over, and for how long it was to try.
    offer: Option<(Instant, Duration)>,
}

impl Host {
    pub(super) fn start(
        store: PostgresStore,
        resources: &Resources,
        router: Arc<Router>,
    ) -> Result<Self, Error> {
        let (epoch, store) = (store.acquire()?.epoch, Arc::new(store));
        let (mut driver, alive) = Driver::new(store.clone(), resources)?;
        let (inbox, from) = (driver.inbox(), driver.inbox() as Arc<dyn Mailbox>);
        driver.send_notices_to(Box::new(move |notices| {
            if !notices.is_empty() {
                router.with_calls(|calls| calls.notify(&from, notices));
            }
        }));
        spawn("driver", move || {
            driver.begin();
            driver.run();
        })?;
        Ok(Self { epoch, inbox, store, alive, offer: None })
    }

    pub(super) fn has_ended(&self) -> bool {
        self.alive.try_recv() == Err(TryRecvError::Disconnected)
    }

    /// Whether it is expected to end soon.
    pub(super) fn is_ending(&self) -> bool {
        self.inbox.is_closed() || self.offer.is_some_and(|(at, hold)| at.elapsed() < hold)
    }

    /// Has it end as soon as none of its attempts is running. False if it has tried too lately.
    pub(super) fn offer(&mut self) -> bool {
        let hold = match self.offer {
            None => FIRST_HOLD,
            Some((at, hold)) if at.elapsed() >= hold * HOLD_SHARE => HOLD_MAX.min(hold * 2),
            Some(_) => return false,
        };
        self.offer = Some((Instant::now(), hold));
        self.inbox.post(Input::HandOver(Instant::now() + hold));
        true
    }

    pub(super) fn shut_down(&self, until: Option<Instant>) {
        self.inbox.shut_down(until);
    }

    pub(super) fn commit_began(&self) -> Option<Instant> {
        self.store.commit_began()
    }

    /// Stops waiting for a server that is away.
    pub(super) fn abandon_store(&self) {
        self.store.abandon();
    }
}

/// Whatever it is still doing can no longer be recorded.
impl Drop for Host {
    fn drop(&mut self) {
        if !self.has_ended() {
            self.inbox.fail("its partition was taken away");
            self.abandon_store();
        }
    }
}
