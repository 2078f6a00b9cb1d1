//! Taking messages to the runs that they are for, in this shard or another.

use std::sync::Arc;

use musher_storage::RunKey;

use super::outbox::{Delivery, Envelope, Item};
use super::{NewRun, Shard};
use crate::model::{Error, Failure, Parent, invariant, request_keys};
use crate::projection::{Message, Target};
use crate::run::{NewSignal, RunTxn};

impl Shard {
    pub(super) fn deliver_message(&mut self) -> bool {
        let mut item = self.outbox.pop(&self.log);
        if let Some(Item::Send { envelope, .. }) = &mut item
            && let Err(error) = envelope.message.load()
        {
            // A refusal would pass for the receiver's, so it stays with its sender.
            tracing::error!(run = &*envelope.id, %error, "a message cannot be read, so it is not sent");
            return true;
        }
        match item {
            Some(Item::Send { envelope, is_resent }) if self.holds(envelope.message.receiver()) => {
                let (delivery, taker) = self.take_message(envelope, is_resent);
                self.outbox.confirm(delivery, taker, &self.log);
            }
            Some(Item::Send { envelope, .. }) => {
                invariant(self.partition.as_mut(), "a whole store holds every run")
                    .forward(envelope);
            }
            Some(Item::Confirm { delivery, .. }) => self.handle_delivery(delivery),
            None => return false,
        }
        true
    }

    /// Hears that a message of one of this shard's runs has been durably taken or refused.
    pub(crate) fn handle_delivery(&mut self, (sender, number, refusal): Delivery) {
        self.update(sender, |txn| txn.confirm_delivery(number, refusal));
        let early =
            self.partition.as_mut().and_then(|it| it.early_results.remove(&(sender, number)));
        for (envelope, responder) in early.into_iter().flatten() {
            self.take_forwarded(envelope, responder);
        }
    }

    /// Also returns the run by which a repeat would be known, if a repeat could do harm.
    pub(super) fn take_message(
        &mut self,
        envelope: Envelope,
        is_resent: bool,
    ) -> (Delivery, Option<RunKey>) {
        let (from, number) = (envelope.from, envelope.number);
        match self.act_on_message(envelope, is_resent) {
            Ok(taker) => ((from, number, None), taker),
            Err(error) => ((from, number, Some(Failure::refused(error))), None),
        }
    }

    fn act_on_message(
        &mut self,
        envelope: Envelope,
        is_resent: bool,
    ) -> Result<Option<RunKey>, Error> {
        let Envelope { from, id: sender, message, .. } = envelope;
        let parent = |op| Parent { id: sender.clone(), run: from, op };
        match message {
            Message::StartChild { op, child } => {
                let child = Arc::unwrap_or_clone(child);
                let new = NewRun {
                    id: child.id,
                    workflow: child.workflow,
                    input: child.input,
                    labels: child.labels,
                    begin: None,
                    timeout: child.timeout,
                    reuse: child.reuse,
                    signal: None,
                    seed: None,
                };
                return self.start_child(new, parent(op), is_resent).map(Some);
            }
            Message::CancelChild { op, id } => {
                self.with_child(id, parent(op), |txn| txn.cancel())?
            }
            Message::TerminateChild { op, id } => {
                let reason = format!("its parent `{sender}` ended");
                self.with_child(id, parent(op), |txn| txn.terminate(reason))?;
            }
            Message::Signal { op, to, name, value } => {
                let key = request_keys::of_message(from, op);
                // A build that would refuse it may have come since it was taken.
                if is_resent && let Some(taker) = self.log.receipt(&to, &key)? {
                    return Ok(Some(taker));
                }
                self.registry.check_signal(&name, &value)?;
                let signal = NewSignal { name, value, request_key: Some(key.clone()) };
                self.signal(&Target { id: to.clone(), origin: None }, signal)?;
                return self.log.receipt(&to, &key);
            }
            Message::ChildResult { parent, result } => {
                self.with_run(parent.run, |txn| {
                    txn.take_child_result(parent.op, result);
                    Ok(())
                })?;
            }
        }
        Ok(None)
    }

    /// The id may be another run's, if the child's start was refused.
    fn with_child(
        &mut self,
        id: Arc<str>,
        parent: Parent,
        rule: impl FnOnce(&mut RunTxn<'_>),
    ) -> Result<(), Error> {
        self.with_target(&Target { id, origin: None }, |txn| {
            if txn.run.start.parent == Some(parent) {
                rule(txn);
            }
            Ok(())
        })
    }
}
