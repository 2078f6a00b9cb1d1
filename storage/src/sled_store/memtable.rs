//! Commits that are in the journal but not yet in a table, held in memory by run.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::rows::Stretch;
use super::value_log::BlobRow;
use crate::codec::{Malformed, Put, Reader, SummaryRef};
use crate::{Batch, Blob, Error, Receipt, RunKey, Wake};

/// What touching a run costs in memory and in regrouping, counted as bytes of journal.
const RUN_WEIGHT: usize = 256;

/// This many bytes in the value log count as one of journal, which bounds the size of its files.
const FILED_BYTES_PER_WEIGHT: u64 = 16;

/// Where the log stands after some commit.
#[derive(Clone, Debug, Default)]
pub(super) struct Head {
    /// The commit's number. The first is 1.
    pub(super) commit: u64,
    pub(super) epoch: u64,
    pub(super) last_key: u64,
    pub(super) note: Arc<[u8]>,
}

impl Head {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        [self.commit, self.epoch, self.last_key].into_iter().for_each(|n| out.put_number(n));
        out.put_bytes(&self.note);
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self {
            commit: reader.number()?,
            epoch: reader.number()?,
            last_key: reader.number()?,
            note: reader.bytes()?.into(),
        })
    }
}

/// A batch with its events and summaries encoded as tables hold them, in one shared buffer.
pub(super) struct Packed<'a> {
    batch: &'a Batch,
    /// The batch's blobs, each with its row as its contents.
    blobs: &'a [Blob],
    stretches: Vec<(RunKey, Bytes)>,
    summaries: Vec<Bytes>,
    bytes: usize,
}

impl<'a> Packed<'a> {
    pub(super) fn new(batch: &'a Batch, blobs: &'a [Blob]) -> Self {
        let expected = batch.event_bytes() + 2 * batch.events().len() + 80 * batch.summaries.len();
        let mut buffer = Vec::with_capacity(expected);
        // A run's events leave no gaps, so all of its stretches can be joined into one.
        let mut parts: Vec<_> = batch.stretches().collect();
        parts.sort_by_key(|(run, ..)| *run);
        let mut stretches = Vec::new();
        for parts in parts.chunk_by_mut(|a, b| a.0 == b.0) {
            let (start, &(run, first, _)) = (buffer.len(), &parts[0]);
            buffer.put_number(first.into());
            for (.., events) in parts {
                events.for_each(|event| buffer.put_bytes(event));
            }
            stretches.push((run, start..buffer.len()));
        }
        let mut summaries = Vec::with_capacity(batch.summaries.len());
        for summary in &batch.summaries {
            let start = buffer.len();
            buffer.put_summary(summary);
            summaries.push(start..buffer.len());
        }
        let buffer = Bytes::from(buffer.into_boxed_slice());
        Self {
            batch,
            blobs,
            stretches: stretches.into_iter().map(|(run, at)| (run, buffer.slice(at))).collect(),
            summaries: summaries.into_iter().map(|at| buffer.slice(at)).collect(),
            bytes: buffer.len(),
        }
    }
}

/// What a series of commits did to one run.
#[derive(Clone, Default)]
pub(super) struct Change {
    /// Whether everything from before these commits is void.
    pub(super) purged: bool,
    /// Encoded.
    pub(super) summary: Option<Bytes>,
    /// Encoded [`Stretch`]es, in order.
    pub(super) stretches: SmallVec<[Bytes; 4]>,
    pub(super) receipts: Vec<Receipt>,
    /// Encoded [`BlobRow`]s, by number.
    pub(super) blobs: BTreeMap<u32, Bytes>,
    wake: Option<Wake>,
}

impl Change {
    pub(super) fn summary(&self) -> Result<Option<SummaryRef<'_>>, Error> {
        let summary = self.summary.as_deref().map(SummaryRef::decode).transpose();
        summary.map_err(|bad| bad.at("a recent summary"))
    }

    pub(super) fn stretches(&self) -> impl Iterator<Item = Result<Stretch<'_>, Malformed>> {
        self.stretches.iter().map(|encoded| Stretch::decode(encoded))
    }

    /// Whether the run's earlier summary no longer holds.
    pub(super) fn replaces_summary(&self) -> bool {
        self.purged || self.summary.is_some()
    }
}

/// The effect of a series of commits. A clone shares the changes until they differ.
#[derive(Clone, Default)]
pub(super) struct Memtable {
    pub(super) head: Head,
    /// Roughly the bytes of journal that it stands for.
    pub(super) weight: usize,
    pub(super) has_purges: bool,
    pub(super) runs: BTreeMap<RunKey, Arc<Change>>,
    pub(super) wakes: BTreeSet<Wake>,
    /// The length of each file of the value log that these commits wrote.
    pub(super) value_files: BTreeMap<u64, u64>,
    /// Runs, in order, by the hash of their id and of each request that they took.
    names: HashMap<u64, SmallVec<[RunKey; 2]>>,
}

impl Memtable {
    pub(super) fn after(head: Head) -> Self {
        Self { head, ..Self::default() }
    }

    /// Applies the next commit.
    pub(super) fn apply(&mut self, epoch: u64, packed: Packed<'_>) {
        let Packed { batch, blobs, stretches, summaries, mut bytes } = packed;
        let runs_before = self.runs.len();
        for (run, stretch) in stretches {
            self.change(run).stretches.push(stretch);
        }
        for (summary, encoded) in batch.summaries.iter().zip(summaries) {
            let change = self.change(summary.key);
            let earlier_wake = std::mem::replace(&mut change.wake, summary.wake());
            if change.summary.replace(encoded).is_none() {
                self.add_name(xxh3_64(summary.id.as_bytes()), summary.key);
            }
            if earlier_wake != summary.wake() {
                earlier_wake.map(|wake| self.wakes.remove(&wake));
                self.wakes.extend(summary.wake());
            }
        }
        for receipt in &batch.receipts {
            self.add_name(request_hash(&receipt.id, &receipt.request_key), receipt.run);
            self.change(receipt.run).receipts.push(receipt.clone());
            bytes += size_of::<Receipt>() + receipt.id.len() + receipt.request_key.len();
        }
        bytes += blobs.iter().map(|blob| self.add_blob(blob)).sum::<usize>();
        for &run in &batch.purges {
            let purge = Change { purged: true, ..Change::default() };
            let earlier = self.runs.insert(run, purge.into());
            earlier.and_then(|change| change.wake).map(|wake| self.wakes.remove(&wake));
        }
        if let Some(note) = &batch.note {
            self.head.note = note.as_slice().into();
            bytes += note.len();
        }
        self.has_purges |= !batch.purges.is_empty();
        self.head.commit += 1;
        self.head.epoch = epoch;
        self.head.last_key = self.head.last_key.max(batch.last_key());
        self.weight += bytes + RUN_WEIGHT * (1 + self.runs.len() - runs_before);
    }

    fn add_name(&mut self, hash: u64, run: RunKey) {
        let runs = self.names.entry(hash).or_default();
        if let Err(place) = runs.binary_search(&run) {
            runs.insert(place, run);
        }
    }

    /// Returns its weight.
    fn add_blob(&mut self, blob: &Blob) -> usize {
        self.change(blob.run).blobs.insert(blob.number, blob.bytes.clone());
        let Ok(BlobRow::Filed(location)) = BlobRow::decode(&blob.bytes) else {
            return blob.bytes.len();
        };
        let earlier = self.value_files.insert(location.file, location.end()).unwrap_or(0);
        RUN_WEIGHT / 4 + (location.end().saturating_sub(earlier) / FILED_BYTES_PER_WEIGHT) as usize
    }

    fn change(&mut self, run: RunKey) -> &mut Change {
        Arc::make_mut(self.runs.entry(run).or_default())
    }

    /// About how many ids and requests it adds or deletes.
    pub(super) fn name_count(&self) -> usize {
        let names: usize = self.names.values().map(SmallVec::len).sum();
        names + self.runs.values().filter(|change| change.purged).count()
    }

    /// The runs with this id, newest first.
    pub(super) fn runs_of<'a>(&'a self, id: &'a str) -> impl Iterator<Item = RunKey> + 'a {
        self.named(xxh3_64(id.as_bytes()), move |change| {
            change.summary().is_ok_and(|summary| summary.is_some_and(|summary| summary.id == id))
        })
    }

    /// The runs that took this request, newest first.
    pub(super) fn takers<'a>(&'a self, id: &'a str, key: &'a str) -> impl Iterator<Item = RunKey> {
        self.named(request_hash(id, key), move |change| {
            change.receipts.iter().rev().any(|taken| *taken.id == *id && *taken.request_key == *key)
        })
    }

    fn named(&self, hash: u64, confirm: impl Fn(&Change) -> bool) -> impl Iterator<Item = RunKey> {
        let runs = self.names.get(&hash).into_iter().flatten().rev().copied();
        runs.filter(move |run| self.runs.get(run).is_some_and(|change| confirm(change)))
    }
}

fn request_hash(id: &str, request_key: &str) -> u64 {
    xxh3_64_with_seed(request_key.as_bytes(), xxh3_64(id.as_bytes()))
}
