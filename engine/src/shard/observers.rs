//! Those who wait to hear about runs. They hear nothing until it is durable.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_channel::mpsc;
use musher_storage::{RunKey, Summary};
use parking_lot::Mutex;

use super::cache::CachedRun;
use super::streams::{Extent, count_pages};
use crate::commit::{Log, Responder};
use crate::model::maps::SerialMap;
use crate::model::{Error, Payload};
use crate::run::RunState;

/// Above the changes that one commit can hold.
const BACKLOG_MAX: usize = 1 << 16;

/// Receives changes of status. One that falls behind is cut off, so it never slows the engine.
pub(crate) struct Subscriber {
    changes: Mutex<Option<mpsc::Sender<Summary>>>,
}

impl Subscriber {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Summary>) {
        let (sender, receiver) = mpsc::channel(BACKLOG_MAX);
        (Self { changes: Mutex::new(Some(sender)) }, receiver)
    }

    pub(crate) fn offer(&self, changes: &[Summary]) {
        self.changes.lock().take_if(|sender| {
            changes.iter().any(|change| sender.try_send(change.clone()).is_err())
        });
    }

    pub(crate) fn cut_off(&self) {
        *self.changes.lock() = None;
    }

    pub(crate) fn has_gone(&self) -> bool {
        self.changes.lock().as_ref().is_none_or(mpsc::Sender::is_closed)
    }
}

/// What a caller waits for a run to have, unless it ends first.
pub(super) enum Awaited {
    /// An event at this position.
    Event(u32, Responder<()>),
    /// More pages than this.
    Page(u32, Responder<Extent>),
}

#[derive(Default)]
pub(super) struct Observers {
    /// Callers that want a run's result.
    waiters: SerialMap<RunKey, Vec<Responder<Payload>>>,
    /// Callers that want the answer to an update, by its position.
    updaters: SerialMap<RunKey, BTreeMap<u32, Vec<Responder<Payload>>>>,
    watchers: SerialMap<RunKey, Vec<Awaited>>,
    subscribers: Vec<Arc<Subscriber>>,
}

impl Observers {
    pub(super) fn add_waiter(&mut self, run: RunKey, waiter: Responder<Payload>) {
        enlist(self.waiters.entry(run).or_default(), waiter, Responder::is_canceled);
    }

    pub(super) fn add_updater(&mut self, run: RunKey, update: u32, waiter: Responder<Payload>) {
        let waiters = self.updaters.entry(run).or_default().entry(update).or_default();
        enlist(waiters, waiter, Responder::is_canceled);
    }

    pub(super) fn notify_updaters(
        &mut self,
        run: RunKey,
        update: u32,
        answer: &Result<Payload, Error>,
        log: &mut Log,
    ) {
        let Some(mut updates) = self.updaters.remove(&run) else { return };
        let waiters = updates.remove(&update).unwrap_or_default();
        waiters.into_iter().for_each(|it| log.reply_value(it, answer.clone()));
        self.updaters.extend((!updates.is_empty()).then_some((run, updates)));
    }

    /// Answers those who wait for a run that has just ended or stalled.
    pub(super) fn notify_waiters(&mut self, run: &RunState, log: &mut Log) {
        for waiter in self.updaters.remove(&run.key).into_iter().flatten().flat_map(|it| it.1) {
            log.reply(waiter, Err(run.hindrance("answer the update")));
        }
        let Some(waiters) = self.waiters.remove(&run.key) else { return };
        match (run.closing.as_ref().and_then(|closing| closing.ending.successor()), run.result()) {
            (Some(next), _) => self.waiters.entry(next).or_default().extend(waiters),
            (_, Some(result)) => {
                waiters.into_iter().for_each(|it| log.reply_value(it, result.clone()))
            }
            (_, None) => _ = self.waiters.insert(run.key, waiters),
        }
    }

    pub(super) fn add_watcher(&mut self, run: RunKey, watcher: Awaited) {
        enlist(self.watchers.entry(run).or_default(), watcher, |watcher| match watcher {
            Awaited::Event(_, responder) => responder.is_canceled(),
            Awaited::Page(_, responder) => responder.is_canceled(),
        });
    }

    /// Answers those who have been waiting for what a run now has.
    pub(super) fn notify_watchers(&mut self, run: &mut CachedRun, log: &mut Log) {
        let (key, length, is_open) = (run.state.key, run.state.length, run.state.is_open());
        for watcher in self.watchers.remove(&key).into_iter().flatten() {
            match watcher {
                Awaited::Event(position, responder) if position < length || !is_open => {
                    log.reply(responder, Ok(()));
                }
                Awaited::Page(known, responder) => match count_pages(run, log) {
                    Ok(pages) if pages <= known && is_open => {
                        self.add_watcher(key, Awaited::Page(known, responder));
                    }
                    pages => log.reply(responder, pages.map(|pages| Extent { pages, is_open })),
                },
                waiting => self.add_watcher(key, waiting),
            }
        }
    }

    pub(super) fn add_subscriber(&mut self, subscriber: Arc<Subscriber>) {
        enlist(&mut self.subscribers, subscriber, |it| it.has_gone());
    }

    pub(super) fn has_watchers(&self) -> bool {
        !self.watchers.is_empty()
    }

    pub(super) fn has_subscribers(&self) -> bool {
        !self.subscribers.is_empty()
    }

    pub(super) fn publish(&mut self, changes: Vec<Summary>, log: &mut Log) {
        if !changes.is_empty() {
            self.subscribers.retain(|subscriber| !subscriber.has_gone());
            let subscribers = self.subscribers.clone();
            let offer = move || subscribers.iter().for_each(|it| it.offer(&changes));
            log.deferred.replies.push(Box::new(offer));
        }
    }
}

/// Clears out callers that have gone whenever the list would grow, so that they cannot pile up.
fn enlist<T>(list: &mut Vec<T>, caller: T, has_gone: impl Fn(&T) -> bool) {
    if list.len() == list.capacity() {
        list.retain(|caller| !has_gone(caller));
    }
    list.push(caller);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subscribers_that_have_gone_do_not_pile_up_in_an_idle_engine() {
        let (mut observers, (staying, _changes)) = (Observers::default(), Subscriber::new());
        observers.add_subscriber(Arc::new(staying));
        (0..1000).for_each(|_| observers.add_subscriber(Arc::new(Subscriber::new().0)));
        assert!(observers.subscribers.len() < 10 && !observers.subscribers[0].has_gone());
    }
}
