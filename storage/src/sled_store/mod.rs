//! The store on sled. `docs/storage.md` gives its layout and the reasons for it.
//!
//! A commit is appended to the [`journal`] and applied to the [`memtable`], which holds recent commits.
//! [`upkeep`] turns those into [`tables`] and lists them in the [`manifest`]. Reads go through a
//! [`view`] of both. The journal reaches sled as [`frames`], through [`database`].
//! Large [`blobs`] go to the [`value_log`] instead.

mod blobs;
mod check;
mod database;
mod folder;
mod frames;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod guard;
mod history;
mod journal;
mod listing;
mod manifest;
mod memtable;
mod names;
mod options;
mod private;
mod regroup;
mod room;
mod rows;
mod salvage;
mod spare;
mod startup;
mod tables;
mod upkeep;
mod value_log;
mod view;
mod watermark;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io};

use parking_lot::Mutex;

use self::database::Database;
use self::folder::Folder;
use self::journal::Journal;
use self::manifest::Manifest;
use self::memtable::Packed;
pub use self::options::{Durability, SledOptions};
pub use self::salvage::{Loss, Salvaged, salvage};
use self::startup::Tail;
use self::tables::{Blocks, Stack, StoredTable};
use self::upkeep::Shared;
use self::view::View;
use crate::filling::check_filled;
use crate::{
    Batch, CommitError, Error, Filter, Lease, Page, RunKey, Sink, Store, Summary, Vitals, Wake,
};

/// A store in a folder, which it keeps locked until it is dropped.
///
/// ```
/// use musher_storage::{SledStore, Store};
///
/// # let folder = tempfile::tempdir()?;
/// let store = SledStore::open(&folder)?;
/// assert_eq!(store.find("order-1")?, None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SledStore {
    shared: Arc<Shared>,
    /// Holding it is the right to commit.
    journal: Mutex<Journal>,
    syncs: AtomicU64,
    opened_in: Duration,
    threads: Vec<JoinHandle<()>>,
}

impl SledStore {
    /// Opens the store in a folder, or makes one there if the folder is missing or empty.
    /// The folder and its files are then for their owner alone.
    ///
    /// [`Error::Locked`], [`Error::NotAStore`] and [`Error::NewerFormat`] leave the folder as it was.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(path, SledOptions::default())
    }

    /// Like [`open`](Self::open), with other settings.
    pub fn open_with(path: impl AsRef<Path>, options: SledOptions) -> Result<Self, Error> {
        let began = Instant::now();
        let (shared, journal) = recover(Folder::claim(path.as_ref(), &options)?, options)?;
        let mut store = Self {
            shared: shared.into(),
            journal: journal.into(),
            syncs: AtomicU64::new(0),
            opened_in: began.elapsed(),
            threads: Vec::new(),
        };
        store.spawn("musher-regroup", Shared::keep_regrouping)?;
        store.spawn("musher-merge", Shared::keep_merging)?;
        Ok(store)
    }

    /// Fails unless the folder holds a store, whole or damaged, that nobody has open. It changes
    /// nothing, whereas [`open`](Self::open) would make a store at a mistyped path.
    pub fn probe(path: impl AsRef<Path>) -> Result<(), Error> {
        Folder::lock_for_reading(path.as_ref()).map(drop)
    }

    /// How many commits have been synced since it was opened.
    pub fn syncs(&self) -> u64 {
        self.syncs.load(Relaxed)
    }

    /// Finishes the work that commits have put off: regroups the whole journal, frees the space of
    /// purged runs, and syncs. Commits wait meanwhile. The store needs no such call to stay in shape.
    pub fn settle(&self) -> Result<(), Error> {
        let mut journal = self.journal.lock();
        self.shared.settle()?;
        journal.sync_fully(&self.shared.database)
    }

    fn path(&self) -> &Path {
        self.shared.path()
    }

    fn spawn(&mut self, name: &str, work: fn(&Shared) -> Result<(), Error>) -> Result<(), Error> {
        let shared = self.shared.clone();
        let run = move || {
            // Commits wait for this thread, so they must hear of its end, whatever the cause.
            let outcome = catch_unwind(AssertUnwindSafe(|| work(&shared))).unwrap_or_else(|_| {
                Err(Error::io("maintain", shared.path())(io::Error::other("a thread panicked")))
            });
            outcome.unwrap_or_else(|error| shared.fail(&error));
        };
        let thread = thread::Builder::new().name(name.into()).spawn(run);
        self.threads.push(thread.map_err(Error::io("start a thread for", self.path()))?);
        Ok(())
    }

    /// Waits, if regrouping has fallen behind, until the journal may grow.
    fn make_way(&self) -> Result<(), Error> {
        let full = self.shared.view.read().active.weight >= self.shared.options.regroup_bytes;
        if full { self.shared.freeze() } else { self.shared.database.health() }
    }

    fn append(&self, journal: &mut Journal, epoch: u64, batch: &Batch) -> Result<(), Error> {
        let mut value_writer = self.shared.value_writer.lock();
        let appended = self.shared.place_blobs(&batch.blobs, &mut value_writer).and_then(|blobs| {
            journal.append(&self.shared.database, epoch, batch, &blobs).map(|()| blobs)
        });
        let blobs = appended.inspect_err(|error| self.shared.fail(error))?;
        let packed = Packed::new(batch, &blobs);
        let mut view = self.shared.view.write();
        let is_first_purge = !batch.purges.is_empty() && !view.active.has_purges;
        Arc::make_mut(&mut view.active).apply(epoch, packed);
        drop((view, value_writer));
        let blob_bytes: usize = batch.blobs.iter().map(|blob| blob.bytes.len()).sum();
        self.shared.room.note_commit(batch.event_bytes() + blob_bytes);
        if is_first_purge {
            self.shared.signal();
        }
        Ok(())
    }
}

fn recover(folder: Folder, options: SledOptions) -> Result<(Shared, Journal), Error> {
    let is_new = folder.is_new;
    let path = folder.path().to_owned();
    if is_new {
        Manifest::default().save(&path)?;
    }
    let manifest = Manifest::read(&path)?;
    let tables = manifest.tables.iter().map(|address| StoredTable::load(&path, *address));
    let tables = tables.collect::<Result<_, _>>()?;
    let tail = Tail::read(&folder)?;
    tail.rewrite(&folder)?;
    let opened = Database::open(folder).and_then(|database| {
        Ok((Journal::recover(&database, &options, manifest.head.clone())?, database))
    });
    let ((journal, recent), database) = opened.inspect_err(|error| {
        if matches!(error, Error::Damaged { .. }) {
            let _ = tail.rescue(&path);
        }
    })?;
    let stack = Stack { tables, blocks: Blocks::new(options.cache_bytes).into() };
    let view = View::new(&path, recent, stack, manifest.usage.clone());
    manifest.sweep(&database, &view.value_files)?;
    if is_new {
        database.sync()?;
        database.folder().finish_creation()?;
    }
    database.folder().raise_format()?;
    Ok((Shared::new(options, database, view, manifest), journal))
}

// A lookup is brief, and holds the view. A longer read takes a snapshot, which delays no commit but
// makes the next one copy the index of recent runs.
impl Store for SledStore {
    fn acquire(&self) -> Result<Lease, Error> {
        let mut journal = self.journal.lock();
        let head = self.shared.view.read().head().clone();
        let epoch = head.epoch + 1;
        self.append(&mut journal, epoch, &Batch::default())?;
        let next_key = RunKey(head.last_key.saturating_add(1));
        Ok(Lease { epoch, next_key, note: head.note.to_vec() })
    }

    fn commit(&self, epoch: u64, batch: &Batch) -> Result<(), CommitError> {
        let mut journal = self.journal.lock();
        if epoch != self.shared.view.read().head().epoch {
            return Err(CommitError::Fenced);
        }
        self.make_way().map_err(CommitError::NotApplied)?;
        self.append(&mut journal, epoch, batch).map_err(CommitError::OutcomeUnknown)?;
        self.syncs
            .fetch_add((self.shared.options.durability == Durability::Synced).into(), Relaxed);
        Ok(())
    }

    fn find(&self, id: &str) -> Result<Option<Summary>, Error> {
        self.shared.view.read().find(id)
    }

    fn summary(&self, run: RunKey) -> Result<Option<Summary>, Error> {
        self.shared.view.read().summary(run)
    }

    fn history(&self, run: RunKey, from: u32, limit: usize) -> Result<Vec<Vec<u8>>, Error> {
        let history = self.shared.view.read().history(run);
        history.page(from, limit)
    }

    fn keeps_blobs(&self) -> bool {
        true
    }

    fn blobs(&self, run: RunKey, numbers: &[u32]) -> Result<Vec<Option<Vec<u8>>>, Error> {
        let read = |&number| {
            let source = self.shared.view.read().find_blob(run, number)?;
            source.map(|source| source.read(run, number)).transpose()
        };
        numbers.iter().map(read).collect()
    }

    fn receipt(&self, id: &str, request_key: &str) -> Result<Option<RunKey>, Error> {
        self.shared.view.read().receipt(id, request_key)
    }

    fn list(&self, filter: &Filter, limit: usize) -> Result<Page, Error> {
        Page::collect(self.shared.snapshot().matching(filter), limit)
    }

    fn wakes(&self, after: Option<Wake>, limit: usize) -> Result<Vec<Wake>, Error> {
        self.shared.snapshot().wakes(after, limit)
    }

    fn check_room(&self) -> Result<(), Error> {
        self.shared.room.check()
    }

    fn vitals(&self) -> Option<Vitals> {
        let (bytes_used, bytes_available) = (self.shared.room.used(), self.shared.room.measure());
        Some(Vitals { bytes_used, bytes_available, opened_in: self.opened_in })
    }

    fn check(&self) -> Result<(), Error> {
        check_filled(&self.shared.view.read().head().note)?;
        self.shared.check()
    }

    fn export(&self, sink: &mut Sink<'_>) -> Result<(), Error> {
        self.shared.snapshot().export(sink)
    }
}

impl Drop for SledStore {
    fn drop(&mut self) {
        self.shared.close();
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
        // Every commit is already as durable as was promised.
        let _ = self.journal.get_mut().sync_fully(&self.shared.database);
    }
}

impl fmt::Debug for SledStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SledStore").field("path", &self.path()).finish_non_exhaustive()
    }
}
