//! The work behind the commits: one thread regroups the journal and frees the space of purged
//! blobs, and another merges tables.
//!
//! They are two so that a long merge does not hold up regrouping, and with it the commits.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, RwLock};

use super::SledOptions;
use super::check::{check_blobs, check_roots, check_tables};
use super::database::Database;
use super::manifest::Manifest;
use super::memtable::Memtable;
use super::regroup::regroup;
use super::room::{Room, file_bytes};
use super::tables::{StoredTable, TableFile, TableWriter, merge, plan_merge};
use super::value_log::{Usage, ValueWriter, compact, file_blobs, inline_blobs};
use super::view::View;
use crate::{Blob, Error};

/// Regrouping waits for merging once there are this many tables and a merge is due.
const MOST_TABLES: usize = 48;

/// What the store and its threads share.
pub(super) struct Shared {
    pub(super) options: SledOptions,
    /// Never held across a write to disk.
    pub(super) view: RwLock<View>,
    pub(super) database: Database,
    pub(super) room: Room,
    /// Holding it is the right to change the tables.
    manifest: Mutex<Manifest>,
    /// The file that takes the active memtable's blobs. A commit holds it until they are applied.
    pub(super) value_writer: Mutex<Option<ValueWriter>>,
    /// The number of the next table, or file of the value log.
    next_file: AtomicU64,
    /// How many callers wait for all garbage to be merged away.
    settling: AtomicUsize,
    closing: AtomicBool,
    /// Held to test a condition and wait, so that no signal falls between the two.
    waiting: Mutex<()>,
    changed: Condvar,
}

impl Shared {
    pub(super) fn new(
        options: SledOptions,
        database: Database,
        view: View,
        manifest: Manifest,
    ) -> Self {
        let tables = manifest.tables.iter().map(|table| table.number);
        let last_file = tables.chain(view.value_files.keys().copied()).max();
        Self {
            room: Room::new(database.folder().path(), options.reserve_bytes, &view.stack.tables),
            options,
            database,
            view: RwLock::new(view),
            manifest: Mutex::new(manifest),
            value_writer: Mutex::default(),
            next_file: AtomicU64::new(last_file.unwrap_or(0) + 1),
            settling: AtomicUsize::new(0),
            closing: AtomicBool::new(false),
            waiting: Mutex::new(()),
            changed: Condvar::new(),
        }
    }

    pub(super) fn path(&self) -> &Path {
        self.database.folder().path()
    }

    pub(super) fn snapshot(&self) -> View {
        self.view.read().clone()
    }

    /// Gives the blobs back with their rows as their contents. Those in a file are durable by then.
    pub(super) fn place_blobs(
        &self,
        blobs: &[Blob],
        writer: &mut Option<ValueWriter>,
    ) -> Result<Vec<Blob>, Error> {
        if blobs.iter().map(|blob| blob.bytes.len()).sum::<usize>() <= self.options.inline_bytes {
            return Ok(inline_blobs(blobs));
        }
        self.database.health()?;
        let writer = match writer {
            Some(writer) => writer,
            None => {
                let new = self.create_value_file()?;
                Arc::make_mut(&mut self.view.write().value_files)
                    .insert(new.number, new.file.clone());
                writer.insert(new)
            }
        };
        file_blobs(blobs, writer)
    }

    fn create_value_file(&self) -> Result<ValueWriter, Error> {
        ValueWriter::create(self.path(), self.next_file.fetch_add(1, SeqCst))
    }

    /// Hands the latest commits over for regrouping, once the previous ones are done.
    pub(super) fn freeze(&self) -> Result<(), Error> {
        self.wait_for(|| self.try_freeze().then_some(()), None)?;
        self.signal();
        Ok(())
    }

    fn try_freeze(&self) -> bool {
        let mut value_writer = self.value_writer.lock();
        let mut view = self.view.write();
        let is_free = view.frozen.is_none();
        if is_free && view.active.weight > 0 {
            *value_writer = None;
            let next = Memtable::after(view.head().clone());
            view.frozen = Some(std::mem::replace(&mut view.active, next.into()));
        }
        is_free
    }

    /// Waits until nothing is left to regroup or merge.
    pub(super) fn settle(&self) -> Result<(), Error> {
        self.freeze()?;
        self.wait_for(|| self.view.read().frozen.is_none().then_some(()), None)?;
        self.settling.fetch_add(1, SeqCst);
        self.signal();
        let is_done = || self.next_compaction().is_none() && self.next_merge().is_none();
        let merged = self.wait_for(|| is_done().then_some(()), None);
        self.settling.fetch_sub(1, SeqCst);
        // The last merge holds it until its inputs are removed.
        drop(self.manifest.lock());
        merged.map(drop)
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let view = {
            // Holding it keeps the manifest, its tables and the journal from being replaced.
            let _manifest = self.manifest.lock();
            let view = self.snapshot();
            check_roots(&self.database, view.head().commit)?;
            view
        };
        check_tables(&view.stack, self.path())?;
        check_blobs(&view, self.path())
    }

    pub(super) fn close(&self) {
        self.closing.store(true, SeqCst);
        self.signal();
    }

    /// Stops all writing, and wakes those who wait for some.
    pub(super) fn fail(&self, error: &Error) {
        self.database.fail(error);
        self.signal();
    }

    pub(super) fn keep_regrouping(&self) -> Result<(), Error> {
        let ready = || {
            let frozen = self.view.read().frozen.clone()?;
            let tables = self.view.read().stack.tables.len();
            (tables < MOST_TABLES || self.next_merge().is_none()).then_some(frozen)
        };
        let has_purges = || self.view.read().active.has_purges;
        while !self.closing.load(SeqCst) {
            // Purges free nothing until they are regrouped, and a quiet store may never fill up.
            let deadline = has_purges().then(|| Instant::now() + self.options.purge_delay);
            let is_first_purge = || deadline.is_none() && has_purges();
            let has_work =
                || ready().is_some() || is_first_purge() || self.next_compaction().is_some();
            if self.wait_for(|| has_work().then_some(()), deadline)?.is_none() {
                self.try_freeze();
            } else if let Some(frozen) = ready() {
                self.regroup(frozen)?;
            }
            if let Some(chosen) = self.next_compaction() {
                self.compact(&chosen)?;
            }
        }
        Ok(())
    }

    pub(super) fn keep_merging(&self) -> Result<(), Error> {
        while let Some(chosen) = self.wait_for(|| self.next_merge(), None)? {
            self.merge(chosen)?;
        }
        Ok(())
    }

    fn next_merge(&self) -> Option<Range<usize>> {
        let tables = self.view.read().stack.tables.clone();
        let fits = |chosen: &[StoredTable]| self.room.allows_copy(file_bytes(chosen));
        plan_merge(&tables, self.settling.load(SeqCst) > 0, fits)
    }

    fn next_compaction(&self) -> Option<Vec<u64>> {
        let usage = self.view.read().usage.clone();
        let chosen =
            usage.plan(self.settling.load(SeqCst) > 0, |bytes| self.room.allows_copy(bytes));
        Some(chosen).filter(|chosen| !chosen.is_empty())
    }

    fn regroup(&self, frozen: Arc<Memtable>) -> Result<(), Error> {
        let last_key = self.manifest.lock().head.last_key;
        let older = self.view.read().stack.clone();
        let mut usage = Usage::clone(&self.view.read().usage);
        let table =
            self.write_table(|out| regroup(&frozen, &older, last_key, &mut usage, out).map(Some))?;

        let mut manifest = self.manifest.lock();
        (manifest.head, manifest.usage) = (frozen.head.clone(), usage);
        let mut tables = self.view.read().stack.tables.to_vec();
        tables.extend(table);
        self.publish(&mut manifest, tables, |view| view.frozen = None)?;
        self.database.discard(0..frozen.head.commit + 1)
    }

    /// Only this thread changes what the tables say of blobs, so they say the same at the end.
    fn compact(&self, chosen: &[u64]) -> Result<(), Error> {
        let view = self.snapshot().without_recent();
        let mut usage = Usage::clone(&view.usage);
        let create = || Ok((self.create_value_file()?, self.create_table()?.1));
        let (file, table) = compact(&view, chosen, &mut usage, create)?.unzip();

        let mut manifest = self.manifest.lock();
        manifest.usage = usage;
        let mut tables = self.view.read().stack.tables.to_vec();
        tables.extend(table);
        self.publish(&mut manifest, tables, |view| {
            let files = Arc::make_mut(&mut view.value_files);
            files.extend(file.map(|it| (it.number, it.file)));
            chosen.iter().filter_map(|number| files.remove(number)).for_each(|it| it.retire());
        })?;
        // This removes the files, unless a reader still has them.
        drop(view);
        Ok(())
    }

    /// Regrouping only adds tables at the end, so the positions in `chosen` stay valid.
    fn merge(&self, chosen: Range<usize>) -> Result<(), Error> {
        let stack = self.view.read().stack.clone();
        let closing = || self.closing.load(SeqCst);
        let merged = self.write_table(|out| merge(&stack, chosen.clone(), out, closing))?;
        let Some(merged) = merged else { return Ok(()) };

        let mut manifest = self.manifest.lock();
        let mut tables = self.view.read().stack.tables.to_vec();
        let replaced: Vec<_> = tables.splice(chosen, [merged]).collect();
        self.publish(&mut manifest, tables, |_| {})?;
        replaced.iter().try_for_each(|stored| {
            let path = TableFile::path(self.path(), stored.address.number);
            fs::remove_file(&path).map_err(Error::io("remove", &path))
        })
    }

    fn create_table(&self) -> Result<(u64, TableWriter), Error> {
        let number = self.next_file.fetch_add(1, SeqCst);
        Ok((number, TableWriter::create(self.path(), number, self.options.block_bytes)?))
    }

    /// Leaves no file behind unless `fill` gives a table.
    fn write_table(
        &self,
        fill: impl FnOnce(TableWriter) -> Result<Option<StoredTable>, Error>,
    ) -> Result<Option<StoredTable>, Error> {
        let (number, writer) = self.create_table()?;
        let table = fill(writer);
        if !matches!(table, Ok(Some(_))) {
            let _ = fs::remove_file(TableFile::path(self.path(), number));
        }
        table
    }

    /// Makes these the store's tables, first on disk and then for readers.
    fn publish(
        &self,
        manifest: &mut Manifest,
        tables: Vec<StoredTable>,
        also: impl FnOnce(&mut View),
    ) -> Result<(), Error> {
        self.database.health()?;
        manifest.tables = tables.iter().map(|stored| stored.address).collect();
        // The other thread must not save again after a failure, so it learns of it under the lock.
        manifest.save(self.path()).inspect_err(|error| self.fail(error))?;
        self.room.note_tables(&tables);
        let mut view = self.view.write();
        // Whatever this frees is freed once readers can go on.
        let _earlier = std::mem::replace(&mut view.stack.tables, tables.into());
        view.usage = manifest.usage.clone().into();
        also(&mut view);
        drop(view);
        self.signal();
        Ok(())
    }

    /// Waits for `ready` to yield something. Gives `None` at the deadline, or if the store is closing.
    fn wait_for<T>(
        &self,
        ready: impl Fn() -> Option<T>,
        deadline: Option<Instant>,
    ) -> Result<Option<T>, Error> {
        let mut waiting = self.waiting.lock();
        while !self.closing.load(SeqCst) {
            self.database.health()?;
            if let Some(found) = ready() {
                return Ok(Some(found));
            }
            match deadline {
                Some(time) if self.changed.wait_until(&mut waiting, time).timed_out() => break,
                Some(_) => {}
                None => self.changed.wait(&mut waiting),
            }
        }
        Ok(None)
    }

    pub(super) fn signal(&self) {
        let _waiting = self.waiting.lock();
        self.changed.notify_all();
    }
}
