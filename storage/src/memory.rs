//! A store that forgets everything when the process ends.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::filling::check_filled;
use crate::{
    Batch, Blob, CommitError, Error, Exporter, Filter, Lease, Page, Receipt, RunKey, Sink, Store,
    Summary, Wake,
};

/// A store in memory, for tests. Clones share their data, so an engine can restart on one.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<RwLock<Data>>);

#[derive(Clone, Debug, Default)]
struct Data {
    epoch: u64,
    last_key: u64,
    note: Vec<u8>,
    summaries: BTreeMap<RunKey, Summary>,
    histories: BTreeMap<RunKey, Vec<Vec<u8>>>,
    blobs: BTreeMap<RunKey, BTreeMap<u32, Blob>>,
    ids: BTreeSet<(Arc<str>, RunKey)>,
    wakes: BTreeSet<Wake>,
    receipts: BTreeSet<(Request, RunKey)>,
    requests_taken: BTreeMap<RunKey, Vec<Request>>,
}

/// An id and a request key.
type Request = (Arc<str>, Arc<str>);

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Data {
    fn apply(&mut self, batch: &Batch) {
        for (run, _, event) in batch.events() {
            self.histories.entry(run).or_default().push(event.to_vec());
        }
        for summary in &batch.summaries {
            self.remove_summary(summary.key);
            self.ids.insert((summary.id.clone(), summary.key));
            self.wakes.extend(summary.wake());
            self.summaries.insert(summary.key, summary.clone());
        }
        for receipt in &batch.receipts {
            let request = (receipt.id.clone(), receipt.request_key.clone());
            self.receipts.insert((request.clone(), receipt.run));
            self.requests_taken.entry(receipt.run).or_default().push(request);
        }
        for blob in &batch.blobs {
            // A copy, since the original may be a small part of a large buffer.
            let copy = Blob::new(blob.run, blob.number, blob.bytes.to_vec());
            self.blobs.entry(blob.run).or_default().insert(blob.number, copy);
        }
        for &run in &batch.purges {
            self.blobs.remove(&run);
            self.remove_summary(run);
            self.histories.remove(&run);
            for request in self.requests_taken.remove(&run).unwrap_or_default() {
                self.receipts.remove(&(request, run));
            }
        }
        if let Some(note) = &batch.note {
            self.note.clone_from(note);
        }
        self.last_key = self.last_key.max(batch.last_key());
    }

    fn remove_summary(&mut self, run: RunKey) {
        let Some(summary) = self.summaries.remove(&run) else { return };
        if let Some(wake) = summary.wake() {
            self.wakes.remove(&wake);
        }
        self.ids.remove(&(summary.id, run));
    }

    /// Every run past the cursor that might match, in the filter's order.
    fn candidates<'a>(&'a self, filter: &'a Filter) -> Box<dyn Iterator<Item = &'a Summary> + 'a> {
        let after = filter.after.as_ref();
        if let Some(prefix) = filter.id_prefix.as_deref() {
            let start = match after.filter(|cursor| *cursor.id >= *prefix) {
                Some(cursor) => Bound::Excluded((cursor.id.as_str().into(), cursor.key)),
                None => Bound::Included((prefix.into(), RunKey(0))),
            };
            let ids = self.ids.range((start, Bound::Unbounded));
            let ids = ids.take_while(move |(id, _)| id.starts_with(prefix));
            return Box::new(ids.filter_map(|(_, run)| self.summaries.get(run)));
        }
        let cursor = after.map_or(Bound::Unbounded, |cursor| Bound::Excluded(cursor.key));
        if filter.oldest_first {
            Box::new(self.summaries.range((cursor, Bound::Unbounded)).map(|(_, run)| run))
        } else {
            Box::new(self.summaries.range((Bound::Unbounded, cursor)).rev().map(|(_, run)| run))
        }
    }
}

impl Store for MemoryStore {
    fn acquire(&self) -> Result<Lease, Error> {
        let mut data = self.0.write();
        data.epoch += 1;
        let next_key = RunKey(data.last_key.saturating_add(1));
        Ok(Lease { epoch: data.epoch, next_key, note: data.note.clone() })
    }

    fn commit(&self, epoch: u64, batch: &Batch) -> Result<(), CommitError> {
        let mut data = self.0.write();
        if epoch != data.epoch {
            return Err(CommitError::Fenced);
        }
        data.apply(batch);
        Ok(())
    }

    fn find(&self, id: &str) -> Result<Option<Summary>, Error> {
        let data = self.0.read();
        let id = Arc::<str>::from(id);
        let newest = data.ids.range((id.clone(), RunKey(0))..=(id, RunKey(u64::MAX))).next_back();
        Ok(newest.and_then(|(_, run)| data.summaries.get(run)).cloned())
    }

    fn summary(&self, run: RunKey) -> Result<Option<Summary>, Error> {
        Ok(self.0.read().summaries.get(&run).cloned())
    }

    fn history(&self, run: RunKey, from: u32, limit: usize) -> Result<Vec<Vec<u8>>, Error> {
        let data = self.0.read();
        let events = data.histories.get(&run).and_then(|events| events.get(from as usize..));
        Ok(events.unwrap_or_default().iter().take(limit).cloned().collect())
    }

    fn keeps_blobs(&self) -> bool {
        true
    }

    fn blobs(&self, run: RunKey, numbers: &[u32]) -> Result<Vec<Option<Vec<u8>>>, Error> {
        let data = self.0.read();
        let contents = |number| Some(data.blobs.get(&run)?.get(number)?.bytes.to_vec());
        Ok(numbers.iter().map(contents).collect())
    }

    fn receipt(&self, id: &str, request_key: &str) -> Result<Option<RunKey>, Error> {
        let request: Request = (id.into(), request_key.into());
        let takers = (request.clone(), RunKey(0))..=(request, RunKey(u64::MAX));
        Ok(self.0.read().receipts.range(takers).next_back().map(|(_, run)| *run))
    }

    fn list(&self, filter: &Filter, limit: usize) -> Result<Page, Error> {
        let data = self.0.read();
        let matching = data.candidates(filter).filter(|run| filter.matches(run));
        Page::collect(matching.cloned().map(Ok), limit)
    }

    fn wakes(&self, after: Option<Wake>, limit: usize) -> Result<Vec<Wake>, Error> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        Ok(self.0.read().wakes.range((start, Bound::Unbounded)).take(limit).copied().collect())
    }

    fn check(&self) -> Result<(), Error> {
        check_filled(&self.0.read().note)
    }

    fn export(&self, sink: &mut Sink<'_>) -> Result<(), Error> {
        let mut data = self.0.read().clone();
        let mut exporter = Exporter::new(sink);
        for (run, summary) in data.summaries {
            let requests = data.requests_taken.remove(&run).into_iter().flatten();
            let receipts = requests.map(|(id, request_key)| Receipt { id, request_key, run });
            let events = data.histories.remove(&run).into_iter().flatten();
            exporter.run(summary, receipts.collect(), events.map(Ok))?;
            let blobs = data.blobs.remove(&run).unwrap_or_default();
            blobs.into_values().try_for_each(|blob| exporter.blob(blob))?;
        }
        exporter.finish(&data.note, RunKey(data.last_key))
    }
}
