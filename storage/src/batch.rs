//! The changes that one commit makes.

use std::sync::Arc;

use bytes::Bytes;

use crate::{RunKey, Summary};

/// A piece of a large value, or a page of a run's streams, kept apart from its events.
///
/// It never changes, and lasts until its run is purged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Blob {
    /// The run that it belongs to.
    pub run: RunKey,
    /// Its number within that run. The numbers may have gaps.
    pub number: u32,
    /// Its contents.
    pub bytes: Bytes,
}

impl Blob {
    /// A blob with these fields.
    pub fn new(run: RunKey, number: u32, bytes: impl Into<Bytes>) -> Self {
        Self { run, number, bytes: bytes.into() }
    }
}

/// Proof that a run has taken the request with this key, so that a repeat can be recognised.
///
/// It is found by id, whichever of the id's runs took it, and lasts until that run is purged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// The id that the request was sent to.
    pub id: Arc<str>,
    /// The sender's key for the request.
    pub request_key: Arc<str>,
    /// The run that took it.
    pub run: RunKey,
}

/// Changes that are committed together or not at all.
///
/// A run's first batch holds its first event and its summary. Purges apply last.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    bytes: Vec<u8>,
    events: Vec<Slot>,
    /// New and changed summaries, at most one for each run.
    pub summaries: Vec<Summary>,
    /// New receipts.
    pub receipts: Vec<Receipt>,
    /// New blobs. There are none unless the store [keeps them](crate::Store::keeps_blobs).
    pub blobs: Vec<Blob>,
    /// Runs to delete, with their histories, blobs and receipts. Unknown keys are ignored.
    pub purges: Vec<RunKey>,
    /// Replaces the note that the next [`Lease`](crate::Lease) carries.
    pub note: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    run: RunKey,
    position: u32,
    start: usize,
    end: usize,
}

impl Batch {
    /// Empties it, and keeps its memory for the next commit.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.events.clear();
        self.summaries.clear();
        self.receipts.clear();
        self.blobs.clear();
        self.purges.clear();
        self.note = None;
    }

    /// Adds an event to a run's history. Positions count from 0 and leave no gaps.
    #[inline]
    pub fn append(&mut self, run: RunKey, position: u32, event: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(event);
        self.events.push(Slot { run, position, start, end: self.bytes.len() });
    }

    /// Each event with its run and position, in the order appended.
    pub fn events(&self) -> impl ExactSizeIterator<Item = (RunKey, u32, &[u8])> {
        self.events.iter().map(|slot| (slot.run, slot.position, &self.bytes[slot.start..slot.end]))
    }

    /// Each unbroken series of one run's events, with the position of its first.
    pub(crate) fn stretches(
        &self,
    ) -> impl Iterator<Item = (RunKey, u32, impl Iterator<Item = &[u8]>)> {
        self.events.chunk_by(|a, b| a.run == b.run).map(|slots| {
            let events = slots.iter().map(|slot| &self.bytes[slot.start..slot.end]);
            (slots[0].run, slots[0].position, events)
        })
    }

    /// The total size of the events.
    pub fn event_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The highest key that it writes, or 0.
    pub(crate) fn last_key(&self) -> u64 {
        let summaries = self.summaries.iter().map(|summary| summary.key.0);
        summaries.chain(self.events.iter().map(|slot| slot.run.0)).max().unwrap_or(0)
    }

    /// Whether committing it would change nothing.
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
            && self.summaries.is_empty()
            && self.receipts.is_empty()
            && self.blobs.is_empty()
            && self.purges.is_empty()
            && self.note.is_none()
    }
}
