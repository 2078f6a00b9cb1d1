//! How a client reaches a group, whose calls travel as bytes.

use futures_channel::oneshot;

use super::answers::decode_answer;
use super::calls::{Address, Answer, Call};
use crate::commit::Responder;
use crate::model::seed::Seed;
use crate::model::{Error, envelope};
use crate::shard::Subscriber;

/// Takes each call to whichever engine holds its run.
pub(crate) trait Relay {
    /// A mark that no other call has.
    fn mark(&self) -> Seed;

    fn carry(
        &self,
        to: Address<'_>,
        name: &'static str,
        body: Vec<u8>,
        caller: Box<dyn Caller>,
    ) -> Result<(), Error>;

    fn subscribe(&self, subscriber: Subscriber) -> Result<Answer<()>, Error>;
}

impl dyn Relay + '_ {
    pub(crate) fn send<C: Call>(&self, mut call: C) -> Result<Answer<C::Answer>, Error> {
        call.make_repeatable(self.mark());
        let (responder, answer) = oneshot::channel();
        let asker = Box::new(Asker::<C>(Some(responder)));
        self.carry(call.address(), C::NAME, envelope::encode(&call), asker).map(|()| answer)
    }
}

/// Someone who waits for the answer to a call.
pub(crate) trait Caller: Send {
    /// Takes an answer, and says whether it expects more.
    fn hear(&mut self, answer: &[u8]) -> bool;

    /// Hears that the call could not be sent.
    fn refuse(&mut self, _error: Error) {}

    /// Whether the call can be dropped unanswered.
    fn has_gone(&self) -> bool {
        false
    }

    /// Hears that this engine is shutting down before an answer has come.
    fn give_up(&mut self) {}

    /// Hears that the call is to be sent again, and says whether that is still of use.
    fn will_repeat(&mut self) -> bool {
        true
    }
}

/// A client that waits for one answer.
struct Asker<C: Call>(Option<Responder<C::Answer>>);

impl<C: Call> Caller for Asker<C> {
    fn hear(&mut self, answer: &[u8]) -> bool {
        self.0.take().map(|responder| responder.send(decode_answer(answer)));
        false
    }

    fn refuse(&mut self, error: Error) {
        self.0.take().map(|responder| responder.send(Err(error)));
    }

    fn has_gone(&self) -> bool {
        C::WAITS && self.0.as_ref().is_none_or(Responder::is_canceled)
    }

    fn give_up(&mut self) {
        let unknown = Error::OutcomeUnknown("it was shut down before the answer came".into());
        self.0.take().filter(|_| !C::WAITS).map(|responder| responder.send(Err(unknown)));
    }
}
