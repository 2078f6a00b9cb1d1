//! Sending requests over a link, and shaping their answers.

use std::fmt::Display;
use std::sync::Arc;

use futures_channel::oneshot;
use musher_storage::Store;

use super::{Client, Pending};
use crate::model::payload::Payloads;
use crate::model::{Data, Error, Payload};
use crate::registry::Registry;
use crate::request::Length;
use crate::request::calls::{Answer, Call};
use crate::shard::{Shard, Subscriber};

impl Client {
    pub(crate) fn registry(&self) -> Arc<Registry> {
        self.link.registry()
    }

    pub(super) fn encode<T: Data>(&self, value: &T, what: impl Display) -> Result<Payload, Error> {
        self.registry().payloads.encode(value, what).inspect(Payload::prepare)
    }

    pub(crate) fn send<C: Call>(&self, call: C) -> Result<Answer<C::Answer>, Error> {
        #[cfg(feature = "postgres")]
        if let Some(relay) = self.link.relay() {
            return relay.send(call);
        }
        let (responder, answer) = oneshot::channel();
        self.link.submit(call.bytes(), Box::new(move |shard| call.perform(shard, responder)))?;
        Ok(answer)
    }

    pub(super) fn subscribe(&self, subscriber: Subscriber) -> Result<Answer<()>, Error> {
        #[cfg(feature = "postgres")]
        if let Some(relay) = self.link.relay() {
            return relay.subscribe(subscriber);
        }
        let (responder, answer) = oneshot::channel();
        let subscribe = move |shard: &mut Shard| {
            shard.subscribe(Arc::new(subscriber));
            shard.reply(responder, Ok(()));
        };
        self.link.submit(0, Box::new(subscribe)).map(|()| answer)
    }

    pub(super) fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&dyn Store, &Payloads) -> Result<T, Error> + Send + 'static,
    ) -> Pending<T> {
        self.read_for(Length::Short, read)
    }

    pub(super) fn read_for<T: Send + 'static>(
        &self,
        length: Length,
        read: impl FnOnce(&dyn Store, &Payloads) -> Result<T, Error> + Send + 'static,
    ) -> Pending<T> {
        let (responder, answer) = oneshot::channel();
        let registry = self.registry();
        let sent = self.link.read(
            length,
            Box::new(move |store| _ = responder.send(read(store, &registry.payloads))),
        );
        self.pending(sent.map(|()| answer))
    }

    pub(crate) fn pending<T: Send + 'static>(&self, sent: Result<Answer<T>, Error>) -> Pending<T> {
        self.pending_then(sent, |_, answer| Ok(answer))
    }

    /// Makes one answer of several requests, to be awaited or waited for like any other.
    ///
    /// `steps` moves only while that is done, and must await nothing but this engine's answers. It
    /// lets a library offer requests of its own that also work in the [test kit](crate::testing).
    pub fn in_steps<T>(
        &self,
        steps: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Pending<T> {
        Pending::new(self.link.clone(), steps)
    }

    /// Decodes the answer on the caller's thread, as `what`.
    pub(super) fn pending_value<T: Data>(
        &self,
        sent: Result<Answer<Payload>, Error>,
        what: &'static str,
    ) -> Pending<T> {
        self.pending_then(sent, move |client, value| {
            client.registry().payloads.decode_exactly(&value, what)
        })
    }

    pub(super) fn pending_then<A: Send + 'static, T>(
        &self,
        sent: Result<Answer<A>, Error>,
        then: impl FnOnce(Self, A) -> Result<T, Error> + Send + 'static,
    ) -> Pending<T> {
        let client = self.clone();
        Pending::new(self.link.clone(), async move {
            let answer = sent?.await.map_err(|_| client.unanswered())?;
            let answer = answer.map_err(|error| client.registry().payloads.reveal_error(error))?;
            then(client, answer)
        })
    }

    /// Why the engine dropped a request that it had taken.
    fn unanswered(&self) -> Error {
        match self.link.check_open() {
            Err(Error::Stopped(cause)) => Error::OutcomeUnknown(cause),
            _ => Error::ShutDown,
        }
    }
}
