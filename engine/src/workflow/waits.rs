//! What a run's code is waiting for. Cancellation is decided here.
//!
//! A request to cancel fails every unshielded wait that is in progress. If the code is told by
//! none of them, its next unshielded wait fails instead. Later waits go ahead as usual.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;

use super::deadline::{Deadlines, Wait};
use crate::model::maps::OpMap;
use crate::model::{Failure, Payload};

pub(super) type Resolution = Result<Payload, Failure>;

#[derive(Default)]
pub(super) struct Waits {
    pub(super) slots: OpMap<Slot>,
    unresolved: usize,
    /// Activity calls that the code has dropped, and that have no outcome yet.
    dropped_calls: BTreeSet<u32>,
    /// Those of them that were dropped after a request to cancel, and that compensation waits for.
    pub(super) stragglers: BTreeSet<u32>,
    pub(super) next_op: u32,
    pub(super) listeners: BTreeMap<u64, Option<Waker>>,
    next_listener: u64,
    pub(super) cancellation: Option<Cancellation>,
    pub(super) deadlines: Deadlines,
}

#[derive(Default)]
pub(super) struct Slot {
    shielded: bool,
    pub(super) is_call: bool,
    pub(super) started: bool,
    /// Whether a deadline has cancelled it.
    pub(super) is_overdue: bool,
    pub(super) resolution: Option<Resolution>,
    pub(super) waker: Option<Waker>,
}

pub(super) struct Cancellation {
    /// Listeners numbered below this were waiting when the request came.
    pub(super) listeners: u64,
    noticed: bool,
}

impl Slot {
    pub(super) fn new(shielded: bool, is_call: bool) -> Self {
        Self { shielded, is_call, ..Self::default() }
    }

    /// Whether it holds an activity's success.
    pub(super) fn holds_result(&self) -> bool {
        self.is_call && matches!(self.resolution, Some(Ok(_)))
    }
}

impl Waits {
    /// Whether some event could still wake the code.
    pub(super) fn any(&self) -> bool {
        self.unresolved > 0 || !self.listeners.is_empty()
    }

    /// How many operations the code has asked for.
    pub(super) fn opened(&self) -> u32 {
        self.next_op
    }

    /// Adds the slot of the next operation.
    pub(super) fn open(&mut self, slot: Slot) {
        self.slots.insert(self.next_op, slot);
        self.next_op += 1;
        self.unresolved += 1;
    }

    /// Stops waiting for an operation that has no outcome yet.
    pub(super) fn abandon(&mut self, op: u32) {
        if let Some(slot) = self.slots.remove(op) {
            self.unresolved -= 1;
            self.dropped_calls.extend(slot.is_call.then_some(op));
        }
    }

    /// Gives an operation its outcome. Returns true if that is the success of a dropped call.
    pub(super) fn resolve(&mut self, op: u32, resolution: Resolution) -> bool {
        let Some(slot) = self.slots.get_mut(op).filter(|slot| slot.resolution.is_none()) else {
            if self.stragglers.remove(&op) {
                self.wake_listeners();
            }
            return self.dropped_calls.remove(&op) && resolution.is_ok();
        };
        slot.resolution = Some(resolution);
        self.unresolved -= 1;
        slot.waker.take().into_iter().for_each(Waker::wake);
        false
    }

    /// Lets one operation succeed: a call if there is one, so that no deadline cuts it short.
    pub(super) fn resolve_any(&mut self) -> bool {
        let waiting = self.slots.iter().filter(|(_, slot)| slot.resolution.is_none());
        let Some((op, _)) = waiting.min_by_key(|(_, slot)| !slot.is_call) else { return false };
        self.mark_started(op);
        self.resolve(op, Ok(Payload::null()));
        true
    }

    /// Whom a wait will wake, unless it has ended.
    pub(super) fn waker_of(&mut self, wait: Wait) -> Option<&mut Option<Waker>> {
        match wait {
            Wait::Operation(op) => {
                let slot = self.slots.get_mut(op).filter(|slot| slot.resolution.is_none())?;
                Some(&mut slot.waker)
            }
            Wait::Listener(number) => self.listeners.get_mut(&number),
        }
    }

    pub(super) fn new_listener(&mut self) -> u64 {
        self.next_listener += 1;
        self.next_listener - 1
    }

    pub(super) fn stop_listening(&mut self, number: u64) {
        self.listeners.remove(&number);
        self.deadlines.forget_wait(Wait::Listener(number));
    }

    pub(super) fn wake_listener(&mut self, number: u64) {
        self.listeners.get_mut(&number).and_then(Option::take).into_iter().for_each(Waker::wake);
    }

    pub(super) fn mark_started(&mut self, op: u32) {
        if let Some(slot) = self.slots.get_mut(op) {
            slot.started = true;
            slot.waker.take().into_iter().for_each(Waker::wake);
        }
    }

    /// Has every listener look again, oldest first.
    pub(super) fn wake_listeners(&mut self) {
        self.listeners.values_mut().filter_map(Option::take).for_each(Waker::wake);
    }

    /// Returns the operations that the request reaches.
    pub(super) fn request_cancellation(&mut self) -> Vec<u32> {
        self.cancellation = Some(Cancellation { listeners: self.next_listener, noticed: false });
        self.wake_listeners();
        let reached =
            self.slots.iter().filter(|(_, slot)| !slot.shielded && slot.resolution.is_none());
        reached.map(|(op, _)| op).collect()
    }

    pub(super) fn is_cancellation_requested(&self) -> bool {
        self.cancellation.is_some()
    }

    pub(super) fn is_cancellation_noticed(&self) -> bool {
        self.cancellation.as_ref().is_some_and(|cancellation| cancellation.noticed)
    }

    pub(super) fn is_cancellation_unnoticed(&self) -> bool {
        self.cancellation.as_ref().is_some_and(|cancellation| !cancellation.noticed)
    }

    /// Notes that the code has been told, and returns whether it had yet to be.
    pub(super) fn notice_cancellation(&mut self) -> bool {
        self.cancellation.as_mut().is_some_and(|it| !std::mem::replace(&mut it.noticed, true))
    }
}

/// Remembers whom to wake.
pub(super) fn register(slot: &mut Option<Waker>, waker: &Waker) {
    if !slot.as_ref().is_some_and(|known| known.will_wake(waker)) {
        *slot = Some(waker.clone());
    }
}
