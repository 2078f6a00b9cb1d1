//! sled itself, behind the precautions that it needs.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::OnceLock;

use parking_lot::{Mutex, MutexGuard};
use sled::{IVec, Tree};

use super::folder::Folder;
use super::guard::guarded;
use super::names::LOG;
use super::private;
use super::startup::{await_release, start};
use crate::Error;
use crate::files::sync_folder;

/// A leaf of about twenty values stays far below the quarter of a segment at which sled would move
/// it to a file under `blobs/`, which it never syncs.
const VALUES_PER_SEGMENT: usize = 1024;

/// A full index node, which sled rewrites whenever a leaf below it splits.
const INDEX_BYTES: usize = 8 << 10;

pub(super) struct Database {
    /// Taken only by `drop`.
    sled: Option<sled::Db>,
    path: PathBuf,
    /// sled's `db` file. Its own `flush` empties neither the drive's cache nor file metadata.
    file: File,
    /// Writes since the last sync. Holding it is the right to write.
    unsynced: Mutex<usize>,
    /// The first write or sync that failed. None is tried after it.
    failure: OnceLock<Error>,
    folder: Folder,
}

impl Database {
    pub(super) fn open(folder: Folder) -> Result<Self, Error> {
        let path = folder.path().join(LOG);
        let file = private::open(&path, |it| it.read(true).create(folder.is_new));
        let file = file.map_err(Error::stored("open", &path))?;
        let (unsynced, failure) = Default::default();
        let mut database = Self { sled: None, path, file, unsynced, failure, folder };
        let started =
            start(&database.folder, &database.file).map(|sled| database.sled = Some(sled));
        // sled may have made files even if it has failed.
        started.and(database.folder.keep_private())?;
        sync_folder(database.folder.path())?;
        database.sync()?;
        Ok(database)
    }

    pub(super) fn folder(&self) -> &Folder {
        &self.folder
    }

    /// The most that one value may hold.
    pub(super) fn value_bytes(&self) -> usize {
        self.folder.segment_bytes / VALUES_PER_SEGMENT
    }

    /// sled reuses or truncates a segment once the log is a whole segment past the one that
    /// replaced its contents, whether or not that one has reached the disk. So less than a segment
    /// may ever be unsynced.
    ///
    /// Eight writes split a leaf, which rewrites it and its parent, and relocates two more pages. At
    /// worst that is eight values and half an index node for each write.
    fn writes_between_syncs(&self) -> usize {
        self.folder.segment_bytes / 4 * 3 / (8 * self.value_bytes() + INDEX_BYTES / 2)
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<IVec>, Error> {
        self.call("read", |tree| tree.get(key))
    }

    pub(super) fn first_key(&self, keys: Range<&[u8]>) -> Result<Option<IVec>, Error> {
        self.call("read", |tree| tree.range(keys).keys().next().transpose())
    }

    pub(super) fn insert(&self, key: &[u8], value: &[u8]) -> Result<(), Error> {
        self.write(|tree| tree.insert(key, value))
    }

    pub(super) fn remove(&self, key: &[u8]) -> Result<(), Error> {
        self.write(|tree| tree.remove(key))
    }

    fn write<T>(&self, change: impl FnOnce(&Tree) -> sled::Result<T>) -> Result<(), Error> {
        let mut unsynced = self.unsynced.lock();
        if *unsynced >= self.writes_between_syncs() {
            self.sync_holding(&mut unsynced)?;
        }
        *unsynced += 1;
        self.unless_failed(|| self.call("write", change).map(drop))
    }

    fn call<T>(&self, verb: &str, call: impl FnOnce(&Tree) -> sled::Result<T>) -> Result<T, Error> {
        let closed = || sled::Error::Io(io::Error::other("the store is closed"));
        guarded(verb, &self.path, || call(self.sled.as_ref().ok_or_else(closed)?))
    }

    /// Hands every write so far to the system, where it outlives the process.
    pub(super) fn flush(&self) -> Result<(), Error> {
        self.unless_failed(|| self.call("write", Tree::flush).map(drop))
    }

    /// Makes every write so far durable.
    pub(super) fn sync(&self) -> Result<(), Error> {
        self.sync_holding(&mut self.unsynced.lock())
    }

    fn sync_holding(&self, unsynced: &mut MutexGuard<'_, usize>) -> Result<(), Error> {
        self.flush()?;
        self.unless_failed(|| self.file.sync_data().map_err(Error::io("sync", &self.path)))?;
        **unsynced = 0;
        Ok(())
    }

    fn unless_failed(&self, act: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        self.health()?;
        act().inspect_err(|error| self.fail(error))
    }

    /// Refuses every later write.
    pub(super) fn fail(&self, error: &Error) {
        self.failure.get_or_init(|| error.clone());
    }

    pub(super) fn health(&self) -> Result<(), Error> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // sled syncs once more as it is dropped, and unwraps the result. Where that panic cannot be
        // caught, a store whose disk has failed stays locked rather than end its host.
        let sled = self.sled.take();
        if cfg!(panic = "abort") && self.health().is_err() {
            return std::mem::forget(sled);
        }
        let _ = catch_unwind(AssertUnwindSafe(|| drop(sled)));
        await_release(&self.file);
    }
}
