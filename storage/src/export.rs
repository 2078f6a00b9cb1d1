//! Gathering a store's contents into batches that rebuild it.

use crate::{Batch, Blob, Error, Receipt, RunKey, Summary};

/// Receives the batches of [`Store::export`](crate::Store::export).
pub type Sink<'a> = dyn FnMut(&Batch) -> Result<(), Error> + 'a;

const BATCH_BYTES: usize = 1 << 20;

/// What an event, summary or receipt is taken to cost beyond its bytes.
const ITEM_BYTES: usize = 32;

/// Cuts whole runs into batches of a modest size, for a [`Store::export`](crate::Store::export).
pub struct Exporter<'a, 'b> {
    sink: &'a mut Sink<'b>,
    batch: Batch,
    bytes: usize,
    last_key: RunKey,
}

impl<'a, 'b> Exporter<'a, 'b> {
    /// Begins an export.
    pub fn new(sink: &'a mut Sink<'b>) -> Self {
        Self { sink, batch: Batch::default(), bytes: 0, last_key: RunKey(0) }
    }

    /// Adds a run, with all its events.
    pub fn run<Event: AsRef<[u8]>>(
        &mut self,
        summary: Summary,
        receipts: Vec<Receipt>,
        events: impl IntoIterator<Item = Result<Event, Error>>,
    ) -> Result<(), Error> {
        let run = summary.key;
        self.last_key = self.last_key.max(run);
        self.bytes += (summary.id.len() + ITEM_BYTES) * (1 + receipts.len());
        self.batch.summaries.push(summary);
        self.batch.receipts.extend(receipts);
        for (position, event) in (0..=u32::MAX).zip(events) {
            let event = event?;
            self.batch.append(run, position, event.as_ref());
            self.count(event.as_ref().len())?;
        }
        Ok(())
    }

    /// Adds a blob of a run that has been added.
    pub fn blob(&mut self, blob: Blob) -> Result<(), Error> {
        let bytes = blob.bytes.len();
        self.batch.blobs.push(blob);
        self.count(bytes)
    }

    fn count(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes += bytes + ITEM_BYTES;
        if self.bytes >= BATCH_BYTES {
            (self.sink)(&std::mem::take(&mut self.batch))?;
            self.bytes = 0;
        }
        Ok(())
    }

    /// Ends it with the store's note and the highest key that it has ever held.
    pub fn finish(mut self, note: &[u8], last_key: RunKey) -> Result<(), Error> {
        // A purged run's key must not be given out again.
        if last_key > self.last_key {
            self.batch.append(last_key, 0, &[]);
            self.batch.purges.push(last_key);
        }
        self.batch.note = Some(note.to_vec());
        (self.sink)(&self.batch)
    }
}

impl std::fmt::Debug for Exporter<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Exporter").finish_non_exhaustive()
    }
}
