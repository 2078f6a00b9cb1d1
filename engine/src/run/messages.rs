//! Signals, queries and updates, and word from other runs.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::state::Asked;
use super::txn::{Effect, RunTxn};
use crate::commit::Responder;
use crate::model::{Error, EventKind, Failure, Payload, Stall};
use crate::projection::{Message, Operation};
use crate::workflow::Question;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NewSignal {
    pub(crate) name: Cow<'static, str>,
    pub(crate) value: Payload,
    pub(crate) request_key: Option<Arc<str>>,
}

impl From<NewSignal> for EventKind {
    fn from(NewSignal { name, value, request_key }: NewSignal) -> Self {
        Self::SignalReceived { name, value, request_key }
    }
}

/// From callers.
impl RunTxn<'_> {
    pub(crate) fn signal(&mut self, signal: NewSignal) -> Result<(), Error> {
        self.run.must_be_open("take a signal")?;
        self.check_can_store_value()?;
        self.check_history_room()?;
        self.record(signal.into());
        Ok(())
    }

    /// Leaves a query or an update for the code's next turn, or refuses it.
    pub(crate) fn ask(&mut self, asked: Asked) {
        let checked = match asked.probe.question {
            Question::Validate => self.check_updatable(),
            Question::Query if !self.run.begun => Err(self.run.cannot("answer a query")),
            Question::Query if self.run.code.is_on_trial => Ok(()),
            Question::Query => self.run.check_safe_to_replay(),
        };
        match checked {
            Ok(()) => self.run.code.asked = Some(Box::new(asked)),
            Err(error) => self.answer(asked.responder, Err(error)),
        }
    }

    /// Has a repeat of an update wait for the answer to the original, which is at this position.
    pub(crate) fn await_update(&mut self, position: u32, responder: Responder<Payload>) {
        match self.run.result() {
            Some(_) => self.answer(responder, Err(self.run.hindrance("answer the update"))),
            None => self.emit(Effect::AwaitUpdate(position, responder)),
        }
    }

    pub(super) fn check_updatable(&self) -> Result<(), Error> {
        if self.run.may_run() {
            self.check_history_room()
        } else {
            Err(self.run.hindrance("take an update"))
        }
    }

    pub(super) fn check_history_room(&self) -> Result<(), Error> {
        let limit = self.registry.limits.history_events;
        if self.run.length < limit {
            Ok(())
        } else {
            Err(self.run.stalled(Stall::history_full(limit)))
        }
    }

    /// A value must not be stored in the clear among those that a codec has protected.
    pub(super) fn check_can_store_value(&self) -> Result<(), Error> {
        if self.run.start.input.is_coded() {
            self.registry.check_online("pass a value through the service's codec")?;
        }
        Ok(())
    }
}

/// From other runs.
impl RunTxn<'_> {
    pub(crate) fn take_child_result(&mut self, op: u32, result: Result<Payload, Failure>) {
        // Within a shard, a result can overtake the word that the start was taken. Left in the
        // outbox, the start could be repeated after the child has been purged.
        if let Some(number) = self.unconfirmed_start(op) {
            self.confirm_delivery(number, None);
        }
        match result {
            _ if self.run.operations.get(op).is_none() => {}
            Ok(output) => self.record(EventKind::OperationCompleted { op, output }),
            Err(failure) => self.fail_operation(op, failure),
        }
    }

    /// The number of the message that starts this child, while it is in the outbox.
    pub(crate) fn unconfirmed_start(&self, op: u32) -> Option<u32> {
        if matches!(self.run.operations.get(op), Some(Operation::Child { started: true, .. })) {
            return None;
        }
        let is_start =
            |it: &Message| matches!(it, Message::StartChild { op: own, .. } if *own == op);
        self.run.outbox.iter().find(|(_, it)| is_start(it)).map(|(number, _)| *number)
    }

    /// Hears that a message has been durably taken or refused. It may hear so more than once.
    pub(crate) fn confirm_delivery(&mut self, number: u32, refusal: Option<Failure>) {
        let Some(message) = self.run.outbox.get(&number).cloned() else { return };
        self.record(EventKind::MessageDelivered { message: number });
        let (Message::StartChild { op, .. } | Message::Signal { op, .. }) = message else { return };
        match (self.run.operations.get(op), refusal) {
            (Some(_), Some(failure)) => self.fail_operation(op, failure),
            (Some(Operation::Signal), None) => {
                self.record(EventKind::OperationCompleted { op, output: Payload::null() });
            }
            (Some(Operation::Child { started: false, .. }), None) => {
                self.record(EventKind::ChildStarted { op })
            }
            _ => {}
        }
    }
}
