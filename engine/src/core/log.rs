//! The core's view of the store: what is durable, plus what is on its way there.

use std::collections::HashMap;
use std::sync::Arc;

use musher_storage::{Batch, Receipt, Store, Summary, Wake};
use rustc_hash::FxHashSet;

use super::mail::Envelope;
use crate::activity::{Line, Work};
use crate::projection::{Run, decode_events, read_events};
use crate::{Error, Event, Filter, Page, RunInfo, RunKey, StopReason};

/// Timers and messages fill a commit only this far, which leaves room for callers.
const OWN_WORK_EVENTS_MAX: usize = 4096;
const EVENTS_MAX: usize = 32_768;
const BYTES_MAX: usize = 8 << 20;

/// Something that reveals events, and so must wait until they are durable.
pub(crate) enum Effect {
    Reply(Box<dyn FnOnce() + Send>),
    Run(Work),
    /// Tell work to stop, if there is a `reason`. `abandoned` work is no longer waited for.
    Stop {
        line: Arc<Line>,
        reason: Option<StopReason>,
        abandoned: bool,
    },
    /// Abandoned work has had its grace.
    LoseInterest(Arc<Line>),
}

/// A batch to write, and what to do once it is durable. The batch may be empty.
pub(crate) struct Commit {
    pub(crate) epoch: u64,
    pub(crate) batch: Arc<Batch>,
    /// Runs that the batch purges, of which the service's hooks must hear before it is written.
    pub(crate) purged: Vec<RunInfo>,
    pub(crate) effects: Vec<Effect>,
}

pub(super) struct Log {
    store: Arc<dyn Store>,
    epoch: u64,
    /// The number of the commit being gathered.
    number: u64,
    batch: Batch,
    pub(super) purged: Vec<RunInfo>,
    effects: Vec<Effect>,
    mail: Vec<Envelope>,
    /// The runs with events in the commit being gathered.
    pub(super) touched: Vec<RunKey>,
    writing: Option<Writing>,
    unsynced_receipts: HashMap<(Arc<str>, Arc<str>), RunKey>,
    unsynced_purges: FxHashSet<RunKey>,
    scratch: Vec<u8>,
    fault: Option<String>,
}

struct Writing {
    batch: Arc<Batch>,
    mail: Vec<Envelope>,
    touched: Vec<RunKey>,
}

/// Gathering a commit.
impl Log {
    pub(super) fn new(store: Arc<dyn Store>, epoch: u64) -> Self {
        Self {
            store,
            epoch,
            number: 1,
            batch: Batch::default(),
            purged: Vec::new(),
            effects: Vec::new(),
            mail: Vec::new(),
            touched: Vec::new(),
            writing: None,
            unsynced_receipts: HashMap::new(),
            unsynced_purges: FxHashSet::default(),
            scratch: Vec::new(),
            fault: None,
        }
    }

    /// Adds the event that comes next in a run's history.
    pub(super) fn append(&mut self, run: &Run, event: &Event) {
        event.encode_into(&mut self.scratch);
        self.batch.append(run.key, run.length, &self.scratch);
        if let Some(request_key) = event.kind.request_key().cloned() {
            self.add_receipt(Receipt { id: run.id.clone(), request_key, run: run.key });
        }
    }

    pub(super) fn add_receipt(&mut self, receipt: Receipt) {
        let Receipt { id, request_key, run } = &receipt;
        self.unsynced_receipts.insert((id.clone(), request_key.clone()), *run);
        self.batch.receipts.push(receipt);
    }

    pub(super) fn put(&mut self, summary: Summary) {
        self.batch.summaries.push(summary);
    }

    pub(super) fn purge(&mut self, run: RunKey) {
        self.unsynced_purges.insert(run);
        self.batch.purges.push(run);
    }

    pub(super) fn set_note(&mut self, note: Vec<u8>) {
        self.batch.note = Some(note);
    }

    pub(super) fn afterwards(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub(super) fn post(&mut self, envelope: Envelope) {
        self.mail.push(envelope);
    }

    pub(super) fn seal(&mut self) -> Option<Commit> {
        if self.is_blank() || self.fault.is_some() {
            return None;
        }
        let batch = Arc::new(std::mem::take(&mut self.batch));
        let (mail, touched) = (std::mem::take(&mut self.mail), std::mem::take(&mut self.touched));
        self.writing = Some(Writing { batch: batch.clone(), mail, touched });
        self.number += 1;
        let (purged, effects) =
            (std::mem::take(&mut self.purged), std::mem::take(&mut self.effects));
        Some(Commit { epoch: self.epoch, batch, purged, effects })
    }

    /// A commit of the note alone, to go ahead of the one being gathered.
    pub(super) fn note_alone(&self, note: Vec<u8>) -> Commit {
        let mut batch = Batch::default();
        batch.note = Some(note);
        Commit {
            epoch: self.epoch,
            batch: Arc::new(batch),
            purged: Vec::new(),
            effects: Vec::new(),
        }
    }

    /// Returns the messages that may now be delivered, and the runs that the commit touched.
    pub(super) fn finish_writing(&mut self) -> (Vec<Envelope>, Vec<RunKey>) {
        let Some(Writing { batch, mail, touched }) = self.writing.take() else {
            return Default::default();
        };
        for Receipt { id, request_key, .. } in &batch.receipts {
            self.unsynced_receipts.remove(&(id.clone(), request_key.clone()));
        }
        for run in &batch.purges {
            self.unsynced_purges.remove(run);
        }
        (mail, touched)
    }

    pub(super) fn number(&self) -> u64 {
        self.number
    }

    pub(super) fn is_durable(&self, commit: u64) -> bool {
        commit + u64::from(self.is_writing()) < self.number
    }

    pub(super) fn is_writing(&self) -> bool {
        self.writing.is_some()
    }

    pub(super) fn is_blank(&self) -> bool {
        self.batch.is_empty() && self.effects.is_empty() && self.mail.is_empty()
    }

    pub(super) fn has_room_for_requests(&self) -> bool {
        self.batch.events().len().max(self.effects.len()) < EVENTS_MAX
            && self.batch.event_bytes() < BYTES_MAX
    }

    pub(super) fn has_room_for_own_work(&self) -> bool {
        self.batch.events().len() < OWN_WORK_EVENTS_MAX && self.batch.event_bytes() < BYTES_MAX
    }

    pub(super) fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    /// Nothing more is committed after this.
    pub(super) fn fail(&mut self, cause: impl ToString) {
        self.fault.get_or_insert_with(|| cause.to_string());
    }
}

/// Reading. Summaries that are not yet durable belong to resident runs, so are not looked for.
impl Log {
    pub(super) fn find(&mut self, id: &str) -> Result<Option<Summary>, Error> {
        let found = self.read(|store| Ok(store.find(id)?))?;
        Ok(found.filter(|summary| !self.unsynced_purges.contains(&summary.key)))
    }

    pub(super) fn summary(&mut self, run: RunKey) -> Result<Option<Summary>, Error> {
        if self.unsynced_purges.contains(&run) {
            return Ok(None);
        }
        self.read(|store| Ok(store.summary(run)?))
    }

    pub(super) fn receipt(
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

    /// One event of a run that is not resident.
    pub(super) fn event(&mut self, run: RunKey, position: u32) -> Result<Option<Event>, Error> {
        let stored = self.read(|store| Ok(store.history(run, position, 1)?))?;
        Ok(decode_events(run, position, &stored)?.pop())
    }

    /// The history of a run that is not resident.
    pub(super) fn durable_history(&mut self, run: RunKey) -> Result<Vec<Event>, Error> {
        self.read(|store| read_events(store, run))
    }

    /// The history of a resident run.
    pub(super) fn history(&mut self, run: &Run) -> Result<Vec<Event>, Error> {
        let mut events = self.durable_history(run.key)?;
        let durable = events.len() as u32;
        if durable < run.length {
            let batches = self.writing.iter().map(|writing| &*writing.batch).chain([&self.batch]);
            let tail = batches
                .flat_map(Batch::events)
                .filter(|(key, at, _)| *key == run.key && *at >= durable);
            let tail: Vec<_> = tail.map(|(_, _, bytes)| bytes.to_vec()).collect();
            events.append(&mut decode_events(run.key, durable, &tail)?);
        }
        if events.len() != run.length as usize {
            let problem = format!("{} of its {} events are there", events.len(), run.length);
            return Err(Error::damaged(format!("the history of `{}`", run.id), problem));
        }
        Ok(events)
    }

    pub(super) fn list(&mut self, filter: &Filter, limit: usize) -> Result<Page<Summary>, Error> {
        self.read(|store| Ok(store.list(filter, limit)?))
    }

    pub(super) fn wakes(&mut self, after: Option<Wake>, limit: usize) -> Result<Vec<Wake>, Error> {
        self.read(|store| Ok(store.wakes(after, limit)?))
    }

    pub(super) fn check_room(&self) -> Result<(), Error> {
        Ok(self.store.check_room()?)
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
