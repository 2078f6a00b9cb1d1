//! A partition's side of queue limits that hold for a whole group.
//!
//! A call on a limited queue waits until the [limiter](super::limiter) grants it a permit. A limiter
//! that is new to this partition asks for every claim, and after that only changes are sent. A held
//! claim that is sent again says that its attempt has begun.

use std::collections::BTreeMap;
use std::sync::Arc;

use musher_storage::Partition;
use serde::{Deserialize, Serialize};

use super::wait_queue::Bounds;
use crate::model::queue::Key;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Claim {
    pub(super) queue: Arc<str>,
    /// The limiter's engine may not know the queue.
    pub(super) bounds: Bounds,
    pub(super) key: Option<Key>,
    pub(super) priority: i32,
    pub(super) is_held: bool,
}

/// A partition's claims: all of them if these are its first for this limiter, or else changes.
#[derive(Serialize, Deserialize)]
pub(crate) struct Claims {
    pub(super) from: Partition,
    pub(super) epoch: u64,
    /// The epoch of the limiter that they are meant for.
    pub(super) limiter: u64,
    /// By number. `None` gives one up.
    pub(super) changes: Vec<(u64, Option<Claim>)>,
}

#[derive(Default)]
pub(super) struct Permits {
    /// By number, with the serial of each one's ticket. No number is used twice, so a grant that
    /// comes after its claim was given up matches nothing.
    claims: BTreeMap<u64, (Claim, u64)>,
    last_number: u64,
    changes: Vec<(u64, Option<Claim>)>,
    /// The epoch of the limiter that last asked for every claim.
    limiter: u64,
    has_sent_all: bool,
}

impl Permits {
    /// Returns the claim's number.
    pub(super) fn claim(&mut self, claim: Claim, serial: u64) -> u64 {
        self.last_number += 1;
        self.claims.insert(self.last_number, (claim, serial));
        self.note_change(self.last_number);
        self.last_number
    }

    pub(super) fn give_up(&mut self, number: u64) {
        self.claims.remove(&number);
        self.note_change(number);
    }

    pub(super) fn note_change(&mut self, number: u64) {
        if self.has_sent_all {
            self.changes.push((number, self.claims.get(&number).map(|(claim, _)| claim.clone())));
        }
    }

    /// The serial of the ticket that may now go ahead.
    pub(super) fn take_grant(&mut self, limiter: u64, number: u64) -> Option<u64> {
        let (claim, serial) = self.claims.get_mut(&number).filter(|_| limiter == self.limiter)?;
        let was_held = std::mem::replace(&mut claim.is_held, true);
        (!was_held).then_some(*serial)
    }

    pub(super) fn follow(&mut self, limiter: u64) {
        if limiter > self.limiter {
            (self.limiter, self.has_sent_all) = (limiter, false);
            self.changes.clear();
        }
    }

    /// What there is to tell the limiter.
    pub(super) fn take_claims(&mut self, from: Partition, epoch: u64) -> Option<Claims> {
        if !std::mem::replace(&mut self.has_sent_all, true) {
            let all = self.claims.iter().map(|(number, (claim, _))| (*number, Some(claim.clone())));
            self.changes = all.collect();
        } else if self.changes.is_empty() {
            return None;
        }
        let changes = std::mem::take(&mut self.changes);
        Some(Claims { from, epoch, limiter: self.limiter, changes })
    }
}
