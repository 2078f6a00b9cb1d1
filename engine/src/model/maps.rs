//! Maps for the hot path, where a step's cost is mostly its cache misses.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasherDefault, Hasher};

use rustc_hash::FxHasher;

/// An ordered map by operation. Most runs have one open at a time, and that one is kept in place.
#[derive(Debug)]
pub(crate) struct OpMap<T> {
    /// Only while `many` is empty.
    one: Option<(u32, T)>,
    many: BTreeMap<u32, T>,
}

impl<T> OpMap<T> {
    pub(crate) fn get(&self, op: u32) -> Option<&T> {
        match &self.one {
            Some((only, value)) => (*only == op).then_some(value),
            None => self.many.get(&op),
        }
    }

    pub(crate) fn get_mut(&mut self, op: u32) -> Option<&mut T> {
        match &mut self.one {
            Some((only, value)) => (*only == op).then_some(value),
            None => self.many.get_mut(&op),
        }
    }

    pub(crate) fn insert(&mut self, op: u32, value: T) {
        if self.one.is_none() && self.many.is_empty() {
            self.one = Some((op, value));
        } else {
            self.many.extend(self.one.take().into_iter().chain([(op, value)]));
        }
    }

    pub(crate) fn remove(&mut self, op: u32) -> Option<T> {
        match self.one.take_if(|(only, _)| *only == op) {
            Some((_, value)) => Some(value),
            None => self.many.remove(&op),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        let one = self.one.iter().map(|(op, value)| (*op, value));
        one.chain(self.many.iter().map(|(op, value)| (*op, value)))
    }
}

impl<T> Default for OpMap<T> {
    fn default() -> Self {
        Self { one: None, many: BTreeMap::new() }
    }
}

/// For keys that the engine counts up, and so mostly uses in order. Neighbours share cache lines.
pub(crate) type SerialMap<K, V> = HashMap<K, V, BuildHasherDefault<SerialHasher>>;

/// Scatters blocks of numbers, and keeps each block together. Larger ones would lengthen probes.
#[derive(Default)]
pub(crate) struct SerialHasher {
    block: FxHasher,
    offset: u64,
}

const BLOCK: u64 = 8;

impl Hasher for SerialHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.block.write(bytes);
    }

    fn write_u64(&mut self, number: u64) {
        self.block.write_u64(number / BLOCK);
        self.offset = number % BLOCK;
    }

    /// The table places a key by its lowest bits, and tells neighbours apart by its highest.
    fn finish(&self) -> u64 {
        self.block.finish().wrapping_add(self.offset | self.offset << 61)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_op_map_agrees_with_a_plain_one() {
        let (mut map, mut model, mut rng) =
            (OpMap::default(), BTreeMap::new(), fastrand::Rng::with_seed(1));
        for value in 0..2000 {
            let op = rng.u32(..4);
            if rng.u8(..3) == 0 {
                map.insert(op, value);
                model.insert(op, value);
            } else {
                assert_eq!(map.remove(op), model.remove(&op));
            }
            assert!((0..4).all(|op| map.get(op) == model.get(&op)));
            assert!(map.iter().eq(model.iter().map(|(op, value)| (*op, value))));
        }
    }
}
