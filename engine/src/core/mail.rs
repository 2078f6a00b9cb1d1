//! Messages between runs.
//!
//! A message is logged by its sender, then taken by its receiver, then struck off by its sender,
//! each in a commit of its own. After a crash it is sent again, and a repeat changes nothing.
//! Only the run that took it can tell a repeat, so that run is not purged until it is struck off.
//! `repeats.rs` sees to that when the two are in different partitions.

use std::collections::VecDeque;
use std::sync::Arc;

use musher_storage::Partition;
use rustc_hash::FxHashMap;

use super::residents::Resident;
use super::{Core, NewRun, NewSignal, Notice};
use crate::model::request_keys;
use crate::projection::{Message, Operation, Target};
use crate::{Ending, Error, EventKind, Failure, Parent, Payload, RunKey};

pub(super) enum Envelope {
    Message { from: RunKey, id: Arc<str>, number: u32, message: Message, is_resent: bool },
    Taken { sender: RunKey, number: u32, taker: Result<Option<RunKey>, Failure> },
}

#[derive(Default)]
pub(super) struct Mail {
    /// Those whose sending is durable.
    pub(super) ready: VecDeque<Envelope>,
    /// Messages from an earlier process that are yet to be delivered. Any run may have taken one.
    resent: usize,
    /// How many messages each run has taken that their senders have yet to strike off.
    takers: FxHashMap<RunKey, usize>,
}

impl Core {
    /// Sends the run's new messages, once this commit is durable.
    pub(super) fn post_mail(&mut self, run: &mut Resident, is_resent: bool) {
        for (&number, message) in run.outbox.range(run.posted..) {
            let (id, message) = (run.id.clone(), message.clone());
            self.log.post(Envelope::Message { from: run.key, id, number, message, is_resent });
            self.mail.resent += usize::from(is_resent);
        }
        run.posted = run.next_message;
    }

    /// Whether a message that this run has taken could come again.
    pub(super) fn may_meet_a_repeat(&self, run: RunKey) -> bool {
        let is_resending = self.mail.resent > 0 || self.is_loading_busy_runs();
        (is_resending && !self.is_offline()) || self.mail.takers.contains_key(&run)
    }

    pub(super) fn deliver_mail(&mut self) -> bool {
        match self.mail.ready.pop_front() {
            Some(Envelope::Message { from, id, number, message, is_resent })
                if !self.holds(message.receiver()) =>
            {
                self.mail.resent -= usize::from(is_resent);
                let to = Partition::of(message.receiver());
                self.forward(to, Notice::Message { from, id, number, message });
            }
            Some(Envelope::Message { from, id, number, message, is_resent }) => {
                let taker =
                    self.take_message(from, id, message, is_resent).map_err(Failure::refused);
                self.mail.resent -= usize::from(is_resent);
                if let Ok(Some(taker)) = taker {
                    *self.mail.takers.entry(taker).or_default() += 1;
                }
                self.log.post(Envelope::Taken { sender: from, number, taker });
            }
            Some(Envelope::Taken { sender, number, taker }) => {
                if let Ok(Some(taker)) = taker
                    && let Some(count @ 2..) = self.mail.takers.remove(&taker)
                {
                    self.mail.takers.insert(taker, count - 1);
                }
                self.attend(sender, |core, run| core.strike_off(run, number, taker.err()));
            }
            None => return false,
        }
        true
    }

    /// Returns the run by which a repeat would be known, if a repeat could do harm.
    pub(super) fn take_message(
        &mut self,
        from: RunKey,
        from_id: Arc<str>,
        message: Message,
        is_resent: bool,
    ) -> Result<Option<RunKey>, Error> {
        let parent = |op| Parent { id: from_id.clone(), run: from, op };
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
                self.start_child(new, parent(op), is_resent).map(Some)
            }
            Message::CancelChild { op, id } => {
                self.visit_child(id, &parent(op), Self::request_cancel).map(|()| None)
            }
            Message::TerminateChild { op, id } => {
                let ending = Ending::Terminated(format!("its parent `{from_id}` ended"));
                self.visit_child(id, &parent(op), |core, child| core.close_by_force(child, ending))
                    .map(|()| None)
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
                self.log.receipt(&to, &key)
            }
            Message::ChildResult { parent, result } => self.visit(parent.run, |core, run| {
                core.settle_child(run, parent.op, result);
                Ok(None)
            }),
        }
    }

    /// Acts on a child if it is still open. The id may be another run's, if the start was refused.
    fn visit_child(
        &mut self,
        id: Arc<str>,
        parent: &Parent,
        act: impl FnOnce(&mut Self, &mut Resident),
    ) -> Result<(), Error> {
        self.visit_target(&Target { id, origin: None }, |core, child| {
            if child.is_open() && child.start.parent.as_ref() == Some(parent) {
                act(core, child);
            }
            Ok(())
        })
    }

    fn settle_child(&mut self, run: &mut Resident, op: u32, result: Result<Payload, Failure>) {
        // Between partitions, a result can overtake the word that the start was taken. Left in
        // the outbox, the start could be repeated after the child has been purged.
        let is_started =
            matches!(run.operations.get(op), Some(Operation::Child { started: true, .. }));
        if self.sharing.is_some() && !is_started {
            let is_start =
                |it: &Message| matches!(it, Message::StartChild { op: own, .. } if *own == op);
            let start = run.outbox.iter().find(|(_, message)| is_start(message));
            if let Some((&number, _)) = start {
                self.strike_off(run, number, None);
            }
        }
        self.note_child_started(run, op);
        match result {
            _ if run.operations.get(op).is_none() => {}
            Ok(output) => self.record(run, EventKind::OperationCompleted { op, output }),
            Err(failure) => self.fail_operation(run, op, failure),
        }
    }

    fn note_child_started(&mut self, run: &mut Resident, op: u32) {
        if let Some(Operation::Child { started: false, .. }) = run.operations.get(op) {
            self.record(run, EventKind::ChildStarted { op });
        }
    }

    fn strike_off(&mut self, run: &mut Resident, number: u32, refusal: Option<Failure>) {
        let Some(message) = run.outbox.get(&number).cloned() else { return };
        self.record(run, EventKind::MessageDelivered { message: number });
        let (Message::StartChild { op, .. } | Message::Signal { op, .. }) = message else { return };
        match (run.operations.get(op), refusal) {
            (None, _) => {}
            (Some(_), Some(failure)) => self.fail_operation(run, op, failure),
            (Some(Operation::Signal), None) => {
                self.record(run, EventKind::OperationCompleted { op, output: Payload::null() })
            }
            (Some(_), None) => self.note_child_started(run, op),
        }
    }
}
