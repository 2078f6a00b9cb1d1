//! The thread that makes commits durable. Nothing that reveals an event gets past it sooner.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use crossbeam_channel::{Sender, bounded};
use musher_storage::Store;
use musher_worker::catch_panic;

use super::inbox::Inbox;
use super::workers::Workers;
use crate::commit::Commit;
use crate::meters::CommitMeters;
use crate::model::Error;
use crate::request::Link;

pub(super) struct Writer {
    orders: Option<Sender<Order>>,
    thread: Option<JoinHandle<()>>,
}

struct Order {
    commit: Commit,
    /// Dropped when the commit is over. With none, the shard is told.
    waiter: Option<Sender<()>>,
}

impl Writer {
    pub(super) fn start(
        store: Arc<dyn Store>,
        inbox: Arc<Inbox>,
        workers: Workers,
    ) -> Result<Self, Error> {
        let (orders, queued) = crossbeam_channel::unbounded();
        let registry = inbox.registry();
        let mut meters = CommitMeters::new(&*store);
        let thread = super::threads::spawn("writer", move || {
            for Order { commit, waiter } in queued {
                registry.before_purging(&commit.purged);
                let began = Instant::now();
                // A failed sync may have dropped its pages, so trying again could only lie.
                if let Err(cause) = make_durable(&*store, &commit) {
                    return inbox.fail(cause);
                }
                meters.record(&*store, &commit.batch, began.elapsed());
                // First, so that the shard can use its memory again.
                drop(commit.batch);
                if waiter.is_none() {
                    inbox.post_committed();
                }
                workers.release(commit.deferred);
            }
        })?;
        Ok(Self { orders: Some(orders), thread: Some(thread) })
    }

    pub(super) fn write(&self, commit: Commit) {
        self.send(Order { commit, waiter: None });
    }

    /// Writes a commit that the shard does not wait to hear of.
    pub(super) fn write_and_wait(&self, commit: Commit) {
        let (waiter, over) = bounded(0);
        self.send(Order { commit, waiter: Some(waiter) });
        _ = over.recv();
    }

    /// If the thread has gone, the inbox already knows why.
    fn send(&self, order: Order) {
        if let Some(orders) = &self.orders {
            _ = orders.send(order);
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.orders = None;
        self.thread.take().map(JoinHandle::join);
    }
}

fn make_durable(store: &dyn Store, commit: &Commit) -> Result<(), String> {
    if commit.batch.is_empty() && store.partition().is_none() {
        return Ok(());
    }
    catch_panic(|| store.commit(commit.epoch, &commit.batch))?.map_err(|error| error.to_string())
}
