//! Messages between runs.
//!
//! A message is logged by its sender, then taken by its receiver, then struck off by its sender,
//! each in a commit of its own. After a crash it is sent again, and a repeat changes nothing.
//! Only the run that took it can tell a repeat, so that run is not purged until it is struck off.
//! `dedup.rs` sees to that when the two are in different partitions.

use std::sync::Arc;

use musher_storage::RunKey;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::cache::CachedRun;
use crate::commit::{AfterCommit, Log};
use crate::model::Failure;
use crate::projection::Message;

/// A message with its sender, and its number there.
#[derive(Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub(super) from: RunKey,
    pub(super) id: Arc<str>,
    pub(super) number: u32,
    pub(super) message: Message,
}

/// The sender of a message, its number, and why it was refused if it was.
pub(crate) type Delivery = (RunKey, u32, Option<Failure>);

pub(super) enum Item {
    Send {
        envelope: Envelope,
        is_resent: bool,
    },
    /// With the run by which a repeat would be known.
    Confirm {
        delivery: Delivery,
        taker: Option<RunKey>,
    },
}

#[derive(Default)]
pub(super) struct Outbox {
    items: AfterCommit<Item>,
    /// Messages from an earlier process that are yet to be delivered. Any run may have taken one.
    resent: usize,
    /// How many messages each run has taken that their senders have yet to strike off.
    takers: FxHashMap<RunKey, usize>,
}

impl Outbox {
    /// Sends the run's new messages, once they are durable.
    pub(super) fn post(&mut self, run: &mut CachedRun, is_resent: bool, log: &Log) {
        if run.posted == run.state.next_message {
            return;
        }
        for (&number, message) in run.state.outbox.range(run.posted..) {
            let (from, id, message) = (run.state.key, run.state.id.clone(), message.clone());
            let envelope = Envelope { from, id, number, message };
            self.items.push(log, Item::Send { envelope, is_resent });
            self.resent += usize::from(is_resent);
        }
        run.posted = run.state.next_message;
    }

    /// Tells a sender of a delivery here, once that is durable.
    pub(super) fn confirm(&mut self, delivery: Delivery, taker: Option<RunKey>, log: &Log) {
        if let Some(taker) = taker {
            *self.takers.entry(taker).or_default() += 1;
        }
        self.items.push(log, Item::Confirm { delivery, taker });
    }

    pub(super) fn pop(&mut self, log: &Log) -> Option<Item> {
        let item = self.items.pop(log)?;
        match item {
            Item::Send { is_resent, .. } => self.resent -= usize::from(is_resent),
            Item::Confirm { taker: Some(taker), .. } => {
                if let Some(count @ 2..) = self.takers.remove(&taker) {
                    self.takers.insert(taker, count - 1);
                }
            }
            Item::Confirm { taker: None, .. } => {}
        }
        Some(item)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub(super) fn is_resending(&self) -> bool {
        self.resent > 0
    }

    pub(super) fn is_taker(&self, run: RunKey) -> bool {
        self.takers.contains_key(&run)
    }
}
