//! A shard's view of its store: what is durable, plus what is on its way there.

use std::collections::{HashMap, HashSet, VecDeque};
use std::mem::take;
use std::sync::Arc;

use musher_storage::{Batch, Blob, Filter, Page, Receipt, RunKey, Store, Summary, Wake};
use rustc_hash::FxHashSet;

use super::{Deferred, Responder, ValueIndex};
use crate::model::payload::{Blobs, Large};
use crate::model::stream::{self, Emitted};
use crate::model::{Error, Event, Payload, envelope, invariant};
use crate::projection::{Run, RunInfo, decode_events, read_events};

/// Timers and messages fill a commit only this far, which leaves room for callers.
const OWN_WORK_EVENTS_MAX: usize = 4096;
const EVENTS_MAX: usize = 32_768;
const BYTES_MAX: usize = 8 << 20;
const UNUSED_IDS_MAX: usize = 1 << 16;
const SPARE_BYTES_MAX: usize = 256 << 10;

/// A batch to write, and what to do once it is durable. The batch may be empty.
pub(crate) struct Commit {
    pub(crate) epoch: u64,
    pub(crate) batch: Arc<Batch>,
    /// Runs that the batch purges, of which the service's hooks must hear before it is written.
    pub(crate) purged: Vec<RunInfo>,
    pub(crate) deferred: Deferred,
}

pub(crate) struct Log {
    store: Arc<dyn Store>,
    epoch: u64,
    /// The number of the commit being gathered.
    number: u64,
    batch: Batch,
    /// Absent if the store keeps none.
    blobs: Option<Arc<Blobs>>,
    /// The large values of this commit and the one being written. They are often wanted again at once.
    values: [Vec<Arc<Large>>; 2],
    value_bytes: usize,
    purged: Vec<RunInfo>,
    pub(crate) deferred: Deferred,
    writing: Option<Arc<Batch>>,
    /// An empty one, whose memory has served before.
    spare: Batch,
    unsynced_receipts: HashMap<(Arc<str>, Arc<str>), RunKey>,
    unsynced_purges: FxHashSet<RunKey>,
    /// Ids that the store was found not to have. Each answers one search, which any start makes.
    unused_ids: HashSet<Arc<str>>,
    scratch: Vec<u8>,
    fault: Option<String>,
}

/// Gathering a commit.
impl Log {
    pub(crate) fn new(store: Arc<dyn Store>, epoch: u64) -> Self {
        Self {
            blobs: store.keeps_blobs().then(|| Blobs::new(store.clone())),
            values: Default::default(),
            value_bytes: 0,
            store,
            epoch,
            number: 1,
            batch: Batch::default(),
            purged: Vec::new(),
            deferred: Deferred::default(),
            writing: None,
            spare: Batch::default(),
            unsynced_receipts: HashMap::new(),
            unsynced_purges: FxHashSet::default(),
            unused_ids: HashSet::new(),
            scratch: Vec::new(),
            fault: None,
        }
    }

    /// Adds the event that comes next in a run's history. A large value in it becomes a reference.
    pub(crate) fn append(&mut self, run: &Run, event: &mut Event, index: &mut ValueIndex) {
        if let Some(value) = event.kind.payload_mut() {
            self.store_value(run.key, value, index);
        }
        event.encode_into(&mut self.scratch);
        self.batch.append(run.key, run.length, &self.scratch);
        if let Some(request_key) = event.kind.request_key().cloned() {
            self.add_receipt(Receipt { id: run.id.clone(), request_key, run: run.key });
        }
    }

    fn store_value(&mut self, run: RunKey, value: &mut Payload, index: &mut ValueIndex) {
        let is_own = value.reference().is_none() || value.home() == Some(run);
        invariant(is_own.then_some(()), "a value is loaded before it goes to another run");
        if let Some((large, blobs)) = value.as_large().cloned().zip(self.blobs.as_ref()) {
            let reference = index.store(&large, |number, bytes| {
                add_blob(Blob::new(run, number, bytes), blobs, &mut self.batch);
            });
            *value = Payload::stored(&large, reference, blobs, run);
            self.value_bytes += large.bytes().len();
            self.values[0].push(large);
        }
        index.note(value);
    }

    /// Gives the run `to` the blobs that these events of the run `from` refer to, and makes the
    /// events its own.
    pub(crate) fn copy_values(
        &mut self,
        events: &mut [Event],
        from: RunKey,
        to: RunKey,
    ) -> Result<(), Error> {
        let Some(blobs) = &self.blobs else { return Ok(()) };
        let numbers = Vec::from_iter(0..ValueIndex::of(events).blobs());
        for original in blobs.get(from, &numbers)? {
            self.value_bytes += original.bytes.len();
            add_blob(Blob::new(to, original.number, original.bytes), blobs, &mut self.batch);
        }
        self.bind(events, to);
        Ok(())
    }

    /// Adds a page to a run's streams. It is never read before it is durable.
    pub(crate) fn add_page(&mut self, run: RunKey, page: u32, items: &[Emitted]) {
        let bytes = envelope::encode(&items);
        self.value_bytes += bytes.len();
        self.batch.blobs.push(Blob::new(run, stream::blob_of(page), bytes));
    }

    pub(crate) fn keeps_pages(&self) -> bool {
        self.blobs.is_some()
    }

    pub(crate) fn add_receipt(&mut self, receipt: Receipt) {
        let Receipt { id, request_key, run } = &receipt;
        self.unsynced_receipts.insert((id.clone(), request_key.clone()), *run);
        self.batch.receipts.push(receipt);
    }

    pub(crate) fn put(&mut self, summary: Summary) {
        self.batch.summaries.push(summary);
    }

    /// With `announced`, the service's hooks hear of it first.
    pub(crate) fn purge(&mut self, run: RunKey, announced: Option<RunInfo>) {
        self.unsynced_purges.insert(run);
        self.batch.purges.push(run);
        self.purged.extend(announced);
    }

    pub(crate) fn set_note(&mut self, note: Vec<u8>) {
        self.batch.note = Some(note);
    }

    pub(crate) fn reply<T: Send + 'static>(&mut self, to: Responder<T>, answer: Result<T, Error>) {
        self.deferred.replies.push(Box::new(move || _ = to.send(answer)));
    }

    /// Answers with a value, which is read now since its run may be purged before it arrives.
    pub(crate) fn reply_value(&mut self, to: Responder<Payload>, answer: Result<Payload, Error>) {
        self.reply(to, answer.and_then(|mut value| value.load().map(|()| value)));
    }

    pub(crate) fn seal(&mut self) -> Option<Commit> {
        if self.is_blank() || self.fault().is_some() {
            return None;
        }
        let batch = Arc::new(std::mem::replace(&mut self.batch, take(&mut self.spare)));
        self.writing = Some(batch.clone());
        self.number += 1;
        self.values.swap(0, 1);
        self.value_bytes = 0;
        let (purged, deferred) = (take(&mut self.purged), take(&mut self.deferred));
        self.deferred.work.reserve(deferred.work.len());
        Some(Commit { epoch: self.epoch, batch, purged, deferred })
    }

    /// A commit of the note alone, to go ahead of the one being gathered.
    pub(crate) fn note_alone(&self, note: Vec<u8>) -> Commit {
        let mut batch = Batch::default();
        batch.note = Some(note);
        let (purged, deferred) = Default::default();
        Commit { epoch: self.epoch, batch: Arc::new(batch), purged, deferred }
    }

    pub(crate) fn finish_writing(&mut self) {
        let batch = invariant(self.writing.take(), "only a sealed commit becomes durable");
        self.values[1].clear();
        self.blobs.iter().for_each(|blobs| blobs.forget(&batch.blobs));
        for Receipt { id, request_key, .. } in &batch.receipts {
            self.unsynced_receipts.remove(&(id.clone(), request_key.clone()));
        }
        for run in &batch.purges {
            self.unsynced_purges.remove(run);
        }
        if let Some(mut batch) =
            Arc::into_inner(batch).filter(|it| it.event_bytes() < SPARE_BYTES_MAX)
        {
            batch.clear();
            self.spare = batch;
        }
    }

    /// The first commit by which all that has been recorded so far is durable.
    pub(crate) fn barrier(&self) -> u64 {
        self.number - u64::from(self.batch.is_empty())
    }

    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    pub(crate) fn is_durable(&self, commit: u64) -> bool {
        commit + u64::from(self.is_writing()) < self.number
    }

    pub(crate) fn is_writing(&self) -> bool {
        self.writing.is_some()
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.batch.is_empty() && self.deferred.len() == 0
    }

    pub(crate) fn has_room_for_requests(&self) -> bool {
        self.batch.events().len().max(self.deferred.len()) < EVENTS_MAX && self.bytes() < BYTES_MAX
    }

    pub(crate) fn has_room_for_own_work(&self) -> bool {
        self.batch.events().len() < OWN_WORK_EVENTS_MAX && self.bytes() < BYTES_MAX
    }

    fn bytes(&self) -> usize {
        self.batch.event_bytes() + self.value_bytes
    }

    pub(crate) fn fault(&self) -> Option<&str> {
        self.fault.as_deref().or_else(|| self.blobs.as_ref()?.fault())
    }

    /// Nothing more is committed after this.
    pub(crate) fn fail(&mut self, cause: impl ToString) {
        self.fault.get_or_insert_with(|| cause.to_string());
    }
}

/// Reading. Summaries that are not yet durable belong to cached runs, so are not looked for.
impl Log {
    /// Looks for many ids at once. None may be that of a run which is not yet durable.
    pub(crate) fn look_ahead(&mut self, ids: &[Arc<str>]) {
        // A start that is refused leaves its id behind.
        if self.unused_ids.len() > UNUSED_IDS_MAX {
            self.unused_ids.clear();
        }
        let unused = self.read(|store| Ok(store.unused_ids(ids)?));
        self.unused_ids.extend(unused.unwrap_or_default());
    }

    pub(crate) fn find(&mut self, id: &str) -> Result<Option<Summary>, Error> {
        if !self.unused_ids.is_empty() && self.unused_ids.remove(id) {
            return Ok(None);
        }
        let found = self.read(|store| Ok(store.find(id)?))?;
        Ok(found.filter(|summary| !self.unsynced_purges.contains(&summary.key)))
    }

    pub(crate) fn summary(&mut self, run: RunKey) -> Result<Option<Summary>, Error> {
        if self.unsynced_purges.contains(&run) {
            return Ok(None);
        }
        self.read(|store| Ok(store.summary(run)?))
    }

    pub(crate) fn receipt(
        &mut self,
        id: &Arc<str>,
        request_key: &Arc<str>,
    ) -> Result<Option<RunKey>, Error> {
        if let Some(run) = self.unsynced_receipts.get(&(id.clone(), request_key.clone())) {
            return Ok(Some(*run));
        }
        let found = self.read(|store| Ok(store.receipt(id, request_key)?))?;
        Ok(found.filter(|run| !self.unsynced_purges.contains(run)))
    }

    /// One event of a run that is not cached.
    pub(crate) fn event(&mut self, run: RunKey, position: u32) -> Result<Option<Event>, Error> {
        let stored = self.read(|store| Ok(store.history(run, position, 1)?))?;
        let mut events = decode_events(run, position, &stored)?;
        self.bind(&mut events, run);
        Ok(events.pop())
    }

    /// The history of a run that is not cached.
    pub(crate) fn durable_history(&mut self, run: RunKey) -> Result<Vec<Event>, Error> {
        let mut events = self.read(|store| read_events(store, run))?;
        self.bind(&mut events, run);
        Ok(events)
    }

    /// The history of a cached run.
    pub(crate) fn history(&mut self, run: &Run) -> Result<Vec<Event>, Error> {
        let mut events = self.durable_history(run.key)?;
        let durable = events.len() as u32;
        if durable < run.length {
            let batches = self.writing.as_deref().into_iter().chain([&self.batch]);
            let tail = batches
                .flat_map(Batch::events)
                .filter(|(key, at, _)| *key == run.key && *at >= durable);
            let tail: Vec<_> = tail.map(|(_, _, bytes)| bytes.to_vec()).collect();
            events.append(&mut decode_events(run.key, durable, &tail)?);
            self.bind(&mut events[durable as usize..], run.key);
        }
        if events.len() != run.length as usize {
            let problem = format!("{} of its {} events are there", events.len(), run.length);
            return Err(Error::damaged(format!("the history of `{}`", run.id), problem));
        }
        Ok(events)
    }

    /// How many durable pages a run's streams have. They have no gaps, so a search finds the end.
    pub(crate) fn count_pages(&mut self, run: RunKey) -> Result<u32, Error> {
        let (mut at_least, mut at_most) =
            (0, if self.keeps_pages() { stream::PAGES_MAX } else { 0 });
        while at_least < at_most {
            let page = at_least + ((at_most - at_least) / 2).min(at_least);
            let found = self.read(|store| Ok(store.blobs(run, &[stream::blob_of(page)])?))?;
            match found.first() {
                Some(Some(_)) => at_least = page + 1,
                _ => at_most = page,
            }
        }
        Ok(at_least)
    }

    pub(crate) fn list(&mut self, filter: &Filter, limit: usize) -> Result<Page<Summary>, Error> {
        self.read(|store| Ok(store.list(filter, limit)?))
    }

    pub(crate) fn wakes(&mut self, after: Option<Wake>, limit: usize) -> Result<Vec<Wake>, Error> {
        self.read(|store| Ok(store.wakes(after, limit)?))
    }

    pub(crate) fn check_room(&self) -> Result<(), Error> {
        Ok(self.store.check_room()?)
    }

    fn bind(&self, events: &mut [Event], run: RunKey) {
        let Some(blobs) = &self.blobs else { return };
        Event::values_mut(events).for_each(|it| it.bind(blobs, run));
    }

    /// Damage concerns the runs that it hit. Any other failure concerns the whole engine.
    fn read<T>(&mut self, read: impl FnOnce(&dyn Store) -> Result<T, Error>) -> Result<T, Error> {
        read(&*self.store).inspect_err(|error| {
            if !matches!(error, Error::Store(musher_storage::Error::Damaged { .. })) {
                self.fail(error);
            }
        })
    }
}

/// It is read from memory until the batch is durable.
fn add_blob(blob: Blob, blobs: &Blobs, batch: &mut Batch) {
    blobs.add(&blob);
    batch.blobs.push(blob);
}

impl Drop for Log {
    fn drop(&mut self) {
        self.blobs.iter().for_each(|blobs| blobs.close());
    }
}

/// Items that each come out once all that was recorded before them is durable.
pub(crate) struct AfterCommit<T>(VecDeque<(u64, T)>);

impl<T> AfterCommit<T> {
    pub(crate) fn push(&mut self, log: &Log, item: T) {
        self.0.push_back((log.barrier(), item));
    }

    /// For an item that depends on nothing here. It still keeps its place in line.
    pub(crate) fn push_ready(&mut self, item: T) {
        self.0.push_back((0, item));
    }

    pub(crate) fn pop(&mut self, log: &Log) -> Option<T> {
        self.0.pop_front_if(|(commit, _)| log.is_durable(*commit)).map(|(_, item)| item)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> Default for AfterCommit<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}
