//! Requests that take more than one rule of one run.

use std::sync::Arc;

use musher_storage::RunKey;

use super::dedup::Earlier;
use super::observers::Awaited;
use super::{Shard, Subscriber};
use crate::commit::Responder;
use crate::model::{Error, Event, EventKind, Failure, Payload};
use crate::projection::Target;
use crate::run::{Asked, NewSignal};
use crate::work::Token;

impl Shard {
    /// Answers once all that has been decided so far is durable.
    pub(crate) fn reply<T: Send + 'static>(&mut self, to: Responder<T>, answer: Result<T, Error>) {
        self.log.reply(to, answer);
    }

    pub(crate) fn resolve(&mut self, target: &Target) -> Result<RunKey, Error> {
        Ok(self.cache.resolve(target, &mut self.log)?.key)
    }

    /// Records a signal, unless one with the same request key has been.
    pub(crate) fn signal(&mut self, target: &Target, signal: NewSignal) -> Result<(), Error> {
        if self.earlier_taker(&target.id, &signal)?.is_some() {
            return Ok(());
        }
        self.with_target(target, |txn| txn.signal(signal))
    }

    pub(super) fn ask_now(&mut self, target: &Target, asked: Asked) {
        let online = self.registry.check_online("answer a query or an update");
        match online.and_then(|()| self.earlier_update(&target.id, &asked)) {
            Ok(None) => {}
            Ok(Some(Earlier::Answered(answer))) => {
                return self.log.reply_value(asked.responder, *answer);
            }
            Ok(Some(Earlier::Unanswered { run, position })) => {
                return self.update(run, |txn| txn.await_update(position, asked.responder));
            }
            Err(error) => return self.reply(asked.responder, Err(error)),
        }
        let mut unplaced = Some(asked);
        let placed = self.with_target(target, |txn| Ok(unplaced.take().map(|it| txn.ask(it))));
        if let Some((asked, error)) = unplaced.zip(placed.err()) {
            self.reply(asked.responder, Err(error));
        }
    }

    /// Settles an attempt by its token. Returns false if it has been settled or given up on.
    pub(crate) fn settle(
        &mut self,
        token: &Token,
        result: Result<Payload, Failure>,
    ) -> Result<bool, Error> {
        match self.with_run(token.call.run, |txn| txn.settle(token, result)) {
            Err(Error::NotFound(_)) => Err(Token::unknown()),
            settled => settled,
        }
    }

    pub(crate) fn purge(&mut self, target: &Target, responder: Responder<()>) {
        self.with_retention(|retention, runs| retention.purge(runs, target, responder));
    }

    pub(crate) fn await_result(
        &mut self,
        run: Result<RunKey, Error>,
        responder: Responder<Payload>,
    ) {
        match run.and_then(|run| Ok((run, self.known_result(run)?))) {
            Ok((run, None)) => self.observers.add_waiter(run, responder),
            Ok((_, Some(result))) => self.log.reply_value(responder, Ok(result)),
            Err(error) => self.reply(responder, Err(error)),
        }
    }

    /// A run's result if it has one, read without loading it.
    fn known_result(&mut self, key: RunKey) -> Result<Option<Payload>, Error> {
        if let Some(run) = self.cache.get(key) {
            return run.result().transpose();
        }
        let Some(info) = self.cache.info(Some(key), &mut self.log)? else { return Ok(None) };
        if info.stall.is_some() {
            // Loading it gives this build its chance to take the run up again.
            return self.with_run(key, |txn| txn.run.result().transpose());
        }
        let Some(position) = info.closing_position else { return Ok(None) };
        match self.log.event(key, position)? {
            Some(Event { kind: EventKind::Closed(ending), .. }) => {
                ending.answer(&info.id).map(Some)
            }
            _ => Err(Error::damaged(
                format!("the history of `{}`", info.id),
                "its ending is missing",
            )),
        }
    }

    /// Answers once the run's history is longer than `length`, or cannot grow.
    pub(crate) fn watch(&mut self, key: RunKey, length: u32, responder: Responder<()>) {
        match self.has_more_events(key, length) {
            Ok(false) => self.observers.add_watcher(key, Awaited::Event(length, responder)),
            has_more => self.reply(responder, has_more.map(drop)),
        }
    }

    fn has_more_events(&mut self, key: RunKey, length: u32) -> Result<bool, Error> {
        if let Some(run) = self.cache.get(key) {
            return Ok(run.length > length || !run.is_open());
        }
        let is_open = self.log.summary(key)?.is_some_and(|run| run.status.is_open());
        Ok(!is_open || self.log.event(key, length)?.is_some())
    }

    pub(crate) fn subscribe(&mut self, subscriber: Arc<Subscriber>) {
        self.observers.add_subscriber(subscriber);
    }
}
