//! Knowing a request that comes twice: under its sender's key, or as a group's repeat of a call
//! whose answer a failover has lost.
//!
//! A call that leaves no request key in a history leaves a receipt alone. Receipts go with their
//! run, so a run is not purged while another could still repeat a message to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use musher_storage::{Receipt, RunKey, Summary, Timestamp};

use super::Shard;
use crate::commit::Log;
use crate::model::request_keys::{self, KeyedMessage};
use crate::model::{Error, Event, EventKind, Payload};
use crate::projection::{Message, Run, RunInfo, Target};
use crate::run::{Asked, NewSignal, carried_to};

/// What has become of an update that is now repeated.
pub(super) enum Earlier {
    Answered(Box<Result<Payload, Error>>),
    Unanswered { run: RunKey, position: u32 },
}

/// Marked calls.
impl Shard {
    /// Acts, unless the call with this mark has had its effect before. Gives the run of this id on
    /// which it has had one, if any.
    pub(crate) fn once(
        &mut self,
        id: &Arc<str>,
        mark: Arc<str>,
        act: impl FnOnce(&mut Self) -> Result<Option<RunKey>, Error>,
    ) -> Result<Option<RunKey>, Error> {
        if let Some(run) = self.log.receipt(id, &mark)? {
            return Ok(Some(run));
        }
        let affected = act(self)?;
        if let Some(run) = affected {
            self.log.add_receipt(Receipt { id: id.clone(), request_key: mark, run });
        }
        Ok(affected)
    }

    pub(crate) fn id_of(&mut self, run: RunKey) -> Result<Option<Arc<str>>, Error> {
        Ok(self.cache.summary(run, &mut self.log)?.map(|summary| summary.id))
    }
}

/// Messages under request keys.
impl Shard {
    /// The run that has taken this signal before, under its key. Fails if the key was another
    /// request's, or if the signal will never be read.
    pub(super) fn earlier_taker(
        &mut self,
        id: &Arc<str>,
        signal: &NewSignal,
    ) -> Result<Option<RunKey>, Error> {
        let Some(key) = &signal.request_key else { return Ok(None) };
        let Some(taker) = self.log.receipt(id, key)? else { return Ok(None) };
        // The engine's own repeat only makes up for a lost answer, and gets the same one.
        if request_keys::is_ours(key) {
            return Ok(Some(taker));
        }
        let mut events = self.cache.history(taker, &mut self.log)?;
        let repeat = KeyedMessage { kind: "signal", name: &signal.name, value: &signal.value };
        let mut position = self.find_original(id, &events, key, repeat)?;
        let mut holder = taker;
        while let Some((next, index)) = match carried_to(id, &events, position) {
            Err(Error::WrongStatus { .. }) if self.is_rewound(holder)? => None,
            carried => carried?,
        } {
            holder = next;
            events = self.cache.history(next, &mut self.log)?;
            let is_signal = |event: &Event| matches!(event.kind, EventKind::SignalReceived { .. });
            let mut signals = (0..).zip(&events).filter(|(_, event)| is_signal(event));
            let Some((carried, _)) = signals.nth(index) else { break };
            position = carried;
        }
        Ok(Some(taker))
    }

    /// Whether a run that has ended goes on as a later one, which then has all its signals.
    fn is_rewound(&mut self, key: RunKey) -> Result<bool, Error> {
        let Some(run) = self.cache.info(Some(key), &mut self.log)? else { return Ok(false) };
        Ok(self.resolve(&Target { id: run.id.into(), origin: Some(run.origin) })? != key)
    }

    /// Finds the update that came under this one's key.
    pub(super) fn earlier_update(
        &mut self,
        id: &Arc<str>,
        asked: &Asked,
    ) -> Result<Option<Earlier>, Error> {
        let Some(key) = &asked.request_key else { return Ok(None) };
        let Some(taker) = self.log.receipt(id, key)? else { return Ok(None) };
        let events = self.cache.history(taker, &mut self.log)?;
        let repeat =
            KeyedMessage { kind: "update", name: &asked.probe.name, value: &asked.probe.input };
        let accepted = self.find_original(id, &events, key, repeat)?;
        let mut answers = events.iter().filter_map(|event| event.kind.update_answer());
        Ok(Some(match answers.find(|(update, _)| *update == accepted) {
            Some((_, answer)) => Earlier::Answered(Box::new(answer)),
            None => Earlier::Unanswered { run: taker, position: accepted },
        }))
    }

    /// The position of the message that came under this key, unless it differs from its repeat.
    fn find_original(
        &self,
        id: &str,
        events: &[Event],
        key: &str,
        repeat: KeyedMessage<'_>,
    ) -> Result<u32, Error> {
        let missing = || {
            Error::damaged(format!("the history of `{id}`"), format!("it lacks request `{key}`"))
        };
        let (position, KeyedMessage { kind, name, value }) =
            KeyedMessage::find(events, key).ok_or_else(missing)?;
        let difference = if (kind, name) != (repeat.kind, repeat.name) {
            format!("{kind} `{name}`")
        } else if !self.registry.payloads.are_equal(value, repeat.value)? {
            format!("{kind} `{name}` with another value")
        } else {
            return Ok(position as u32);
        };
        Err(Error::Conflict { id: id.into(), difference, request_key: Some(key.into()) })
    }
}

/// Whether the store shows a message that this run took, which its sender has yet to strike off.
/// Nothing in a shard's memory can tell that of a sender in another partition.
pub(super) fn awaits_a_sender(run: &Summary, log: &mut Log) -> bool {
    // A damaged run must still be able to go, and a damaged sender will send nothing. Any other
    // failure to read stops the shard before it commits.
    if !RunInfo::decode(run.clone()).is_ok_and(|run| run.has_senders) {
        return false;
    }
    let senders = senders_to(run.key, log).unwrap_or_default();
    senders.into_iter().any(|(sender, ops)| is_sending(sender, &ops, log).unwrap_or(false))
}

/// The operations that started or signalled a run, by the run that they belong to.
fn senders_to(run: RunKey, log: &mut Log) -> Result<BTreeMap<RunKey, BTreeSet<u32>>, Error> {
    let mut senders = BTreeMap::<_, BTreeSet<_>>::new();
    for event in log.durable_history(run)? {
        let sender = match &event.kind {
            EventKind::Started(start) => start.parent.as_ref().map(|it| (it.run, it.op)),
            other => other.request_key().and_then(|key| request_keys::sender_of(key)),
        };
        if let Some((run, op)) = sender {
            senders.entry(run).or_default().insert(op);
        }
    }
    Ok(senders)
}

fn is_sending(sender: RunKey, ops: &BTreeSet<u32>, log: &mut Log) -> Result<bool, Error> {
    let is_busy = |run: &Summary| run.wake_at == Some(Timestamp::EPOCH);
    let Some(run) = log.summary(sender)?.filter(is_busy) else { return Ok(false) };
    let run = Run::fold(sender, run.id, &log.durable_history(sender)?)?;
    Ok(run.outbox.values().any(|message| {
        matches!(message, Message::StartChild { op, .. } | Message::Signal { op, .. } if ops.contains(op))
    }))
}
