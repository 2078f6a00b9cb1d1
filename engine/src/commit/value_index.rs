//! What one run has in its blobs, so that no value, or chunk of one, is stored twice.
//!
//! Runs share nothing with each other, so a purge needs no counting.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use crate::model::payload::{Digest, Extent, Large, Reference};
use crate::model::{Event, Payload};

/// A blob is read whole, so it takes no more chunks once it is this long.
const BLOB_BYTES: usize = 120 << 10;
/// How many of the latest values are known without being cut into chunks.
const RECENT_MAX: usize = 4;
/// What an entry takes of memory, with the table's spare room and its copy in a reference.
const CHUNK_BYTES: usize = 80;

/// It takes no memory for a run whose values are all small.
#[derive(Default)]
pub(crate) struct ValueIndex {
    tables: Option<Box<Tables>>,
    /// The size of the run's largest value.
    pub(crate) largest: usize,
}

#[derive(Default)]
struct Tables {
    next_blob: u32,
    chunks: FxHashMap<Digest, Extent>,
    recent: VecDeque<Recent>,
}

struct Recent {
    identity: Digest,
    copy: Weak<Large>,
    reference: Arc<Reference>,
}

/// Lends a value's bytes to its blobs.
struct Lender(Arc<Large>);

impl ValueIndex {
    pub(crate) fn of(events: &mut [Event]) -> Self {
        let mut index = Self::default();
        Event::values_mut(events).for_each(|it| index.note(it));
        index
    }

    /// Takes in a value that is in the run's history, wherever its bytes are.
    pub(super) fn note(&mut self, value: &Payload) {
        self.largest = self.largest.max(value.len());
        let Some(reference) = value.reference() else { return };
        let tables = self.tables.get_or_insert_default();
        let last_blob = reference.extents.iter().map(|it| it.blob).max().unwrap_or(0);
        tables.next_blob = tables.next_blob.max(last_blob.saturating_add(1));
        tables.chunks.extend(reference.new_chunks.iter().copied());
        if let [whole] = reference.extents[..] {
            tables.chunks.insert(reference.digest, whole);
        }
    }

    /// Gives a reference to the value, and `add`s the blobs that it needs and the run lacks.
    pub(super) fn store(
        &mut self,
        value: &Arc<Large>,
        add: impl FnMut(u32, Bytes),
    ) -> Arc<Reference> {
        let tables = self.tables.get_or_insert_default();
        if let Some(earlier) = tables.recent.iter().find(|earlier| earlier.is(value)) {
            return earlier.reference.clone();
        }
        let mut reference = tables.add(value, add);
        let new_chunks = std::mem::take(&mut reference.new_chunks);
        tables.recent.truncate(RECENT_MAX - 1);
        let (identity, copy, reference) =
            (value.identity(), Arc::downgrade(value), Arc::new(reference));
        tables.recent.push_front(Recent { identity, copy, reference: reference.clone() });
        if new_chunks.is_empty() {
            reference
        } else {
            Arc::new(Reference { new_chunks, ..Reference::clone(&reference) })
        }
    }

    /// How many blobs the run has.
    pub(crate) fn blobs(&self) -> u32 {
        self.tables.as_ref().map_or(0, |it| it.next_blob)
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.tables.as_ref().map_or(0, |it| CHUNK_BYTES * (it.chunks.len() + 2 * RECENT_MAX))
    }
}

impl Recent {
    /// A result that is passed straight on is still in memory, and comparing is quicker than hashing.
    fn is(&self, value: &Large) -> bool {
        match self.copy.upgrade().filter(|_| !value.is_coded()) {
            Some(copy) => copy.bytes() == value.bytes(),
            None => self.identity == value.identity(),
        }
    }
}

impl Tables {
    fn add(&mut self, value: &Arc<Large>, mut add: impl FnMut(u32, Bytes)) -> Reference {
        let (mut extents, mut new_chunks) = (Vec::<Extent>::new(), Vec::new());
        // The new blobs, each with the part of the value that it holds.
        let (mut blobs, mut offset) = (Vec::<(u32, std::ops::Range<usize>)>::new(), 0);
        for &(digest, length) in value.chunks() {
            let extent = *self.chunks.entry(digest).or_insert_with(|| {
                let open = blobs.pop_if(|(_, part)| part.end == offset && part.len() < BLOB_BYTES);
                let (blob, part) = open.unwrap_or_else(|| {
                    self.next_blob += 1;
                    (self.next_blob - 1, offset..offset)
                });
                blobs.push((blob, part.start..offset + length));
                let extent = Extent { blob, start: part.len() as u32, length: length as u32 };
                new_chunks.extend((length < value.bytes().len()).then_some((digest, extent)));
                extent
            });
            match extents.last_mut() {
                Some(last)
                    if (last.blob, last.start + last.length) == (extent.blob, extent.start) =>
                {
                    last.length += extent.length;
                }
                _ => extents.push(extent),
            }
            offset += length;
        }
        let bytes = Bytes::from_owner(Lender(value.clone()));
        blobs.into_iter().for_each(|(number, part)| add(number, bytes.slice(part)));
        Reference {
            length: offset,
            digest: value.digest(),
            is_coded: value.is_coded(),
            extents,
            new_chunks,
        }
    }
}

impl AsRef<[u8]> for Lender {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}
