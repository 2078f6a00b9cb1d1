//! Those who wait to hear about runs. They hear nothing until it is durable.

use std::sync::Arc;

use futures_channel::mpsc;
use musher_storage::{RunKey, Summary};
use parking_lot::Mutex;

use crate::commit::{Log, Responder};
use crate::model::maps::SerialMap;
use crate::model::{Ending, Payload};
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

#[derive(Default)]
pub(super) struct Observers {
    /// Callers that want a run's result.
    waiters: SerialMap<RunKey, Vec<Responder<Payload>>>,
    /// Callers that want to know when a run has another event.
    watchers: SerialMap<RunKey, Vec<Responder<()>>>,
    subscribers: Vec<Arc<Subscriber>>,
}

impl Observers {
    pub(super) fn add_waiter(&mut self, run: RunKey, waiter: Responder<Payload>) {
        enlist(self.waiters.entry(run).or_default(), waiter, Responder::is_canceled);
    }

    /// Answers those who wait for a run that has just ended or stalled.
    pub(super) fn notify_waiters(&mut self, run: &RunState, log: &mut Log) {
        let Some(waiters) = self.waiters.remove(&run.key) else { return };
        match (run.closing.as_ref().map(|closing| &closing.ending), run.result()) {
            (Some(Ending::Continued(next)), _) => _ = self.waiters.insert(*next, waiters),
            (_, Some(result)) => {
                waiters.into_iter().for_each(|it| log.reply_value(it, result.clone()))
            }
            (_, None) => _ = self.waiters.insert(run.key, waiters),
        }
    }

    pub(super) fn add_watcher(&mut self, run: RunKey, watcher: Responder<()>) {
        enlist(self.watchers.entry(run).or_default(), watcher, Responder::is_canceled);
    }

    pub(super) fn notify_watchers(&mut self, run: RunKey, log: &mut Log) {
        self.watchers.remove(&run).into_iter().flatten().for_each(|it| log.reply(it, Ok(())));
    }

    pub(super) fn add_subscriber(&mut self, subscriber: Arc<Subscriber>) {
        enlist(&mut self.subscribers, subscriber, |it| it.has_gone());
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
