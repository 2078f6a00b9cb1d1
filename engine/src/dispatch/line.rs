//! The order in which those who wait get their turns.
//!
//! A higher priority goes first. Within one, keys take turns in proportion to their weights, and each
//! key's waiters go in order of arrival. Those with no key count as one key.
//!
//! This is self-clocked fair queueing. A key's first waiter is due one *round*, divided by the key's
//! weight, after the round of the last start. So a key saves nothing up while it is idle.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::model::queue::Key;

/// It is divisible by every small weight.
const ROUND: u64 = 720_720;

/// The lowest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub(super) priority: Reverse<i32>,
    pub(super) is_new: bool,
    pub(super) arrival: u64,
}

impl Rank {
    const FIRST: Self = Self { priority: Reverse(i32::MAX), is_new: false, arrival: 0 };

    fn in_round(self, round: u64) -> Turn {
        Turn { priority: self.priority, is_new: self.is_new, round, arrival: self.arrival }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    priority: Reverse<i32>,
    is_new: bool,
    round: u64,
    arrival: u64,
}

/// What names a waiter.
pub(super) trait Name: Copy + Ord {
    const FIRST: Self;
}

pub(super) struct Line<Id> {
    /// The latest round in which any has started.
    round: u64,
    /// Most work has no key, and is kept apart so that it pays nothing for the rest.
    unkeyed: BTreeSet<(Rank, Id)>,
    unkeyed_round: u64,
    keyed: BTreeSet<(Key, Rank, Id)>,
    /// The keys that have a waiter, and are under their limit.
    turns: BTreeSet<(Turn, Key)>,
    turn_of: FxHashMap<Key, Turn>,
}

impl<Id: Name> Line<Id> {
    pub(super) fn new() -> Self {
        let (round, unkeyed, unkeyed_round, keyed, turns, turn_of) = Default::default();
        Self { round, unkeyed, unkeyed_round, keyed, turns, turn_of }
    }

    pub(super) fn len(&self) -> usize {
        self.unkeyed.len() + self.keyed.len()
    }

    /// After this and [`remove`](Self::remove), a key needs [`refile`](Self::refile).
    pub(super) fn add(&mut self, key: Option<Key>, rank: Rank, id: Id) {
        let Some(key) = key else {
            if self.unkeyed.is_empty() {
                self.unkeyed_round = self.round + ROUND;
            }
            self.unkeyed.insert((rank, id));
            return;
        };
        self.keyed.insert((key, rank, id));
    }

    pub(super) fn remove(&mut self, key: Option<Key>, rank: Rank, id: Id) {
        match key {
            Some(key) => self.keyed.remove(&(key, rank, id)),
            None => self.unkeyed.remove(&(rank, id)),
        };
    }

    /// Removes those that meet a condition, and gives their keys.
    pub(super) fn remove_where(&mut self, is_gone: impl Fn(Id) -> bool) -> BTreeSet<Key> {
        self.unkeyed.retain(|(_, id)| !is_gone(*id));
        self.keyed.extract_if(.., |(_, _, id)| is_gone(*id)).map(|(key, ..)| key).collect()
    }

    pub(super) fn front(&self) -> Option<(Option<Key>, Rank, Id)> {
        let unkeyed = self.unkeyed.first();
        let is_earlier =
            |turn: &Turn| unkeyed.is_none_or(|(rank, _)| *turn < rank.in_round(self.unkeyed_round));
        match self.turns.first().filter(|(turn, _)| is_earlier(turn)) {
            Some(&(_, key)) => self.first_of(key).map(|(rank, id)| (Some(key), rank, id)),
            None => unkeyed.map(|&(rank, id)| (None, rank, id)),
        }
    }

    /// Takes out the one at the front, which has this key.
    pub(super) fn take_front(&mut self, key: Option<Key>) {
        let Some(key) = key else {
            self.unkeyed.pop_first();
            self.round = self.round.max(self.unkeyed_round);
            self.unkeyed_round = self.round + ROUND;
            return;
        };
        if let Some((rank, id)) = self.first_of(key) {
            self.keyed.remove(&(key, rank, id));
        }
        self.round = self.round.max(self.take_turn(key).unwrap_or(0));
    }

    /// Gives a key its turn, if it has a waiter and is under its limit.
    pub(super) fn refile(&mut self, key: Key, weight: u32, has_room: bool) {
        let round = self.take_turn(key).unwrap_or(self.round + ROUND / u64::from(weight));
        if let Some((rank, _)) = self.first_of(key).filter(|_| has_room) {
            self.turns.insert((rank.in_round(round), key));
            self.turn_of.insert(key, rank.in_round(round));
        }
    }

    /// Returns the round that it was in.
    fn take_turn(&mut self, key: Key) -> Option<u64> {
        let turn = self.turn_of.remove(&key)?;
        self.turns.remove(&(turn, key));
        Some(turn.round)
    }

    fn first_of(&self, key: Key) -> Option<(Rank, Id)> {
        let &(found, rank, id) = self.keyed.range((key, Rank::FIRST, Id::FIRST)..).next()?;
        (found == key).then_some((rank, id))
    }
}
