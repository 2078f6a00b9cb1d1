//! Knowing, without asking the system each time, whether the disk is nearly full.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::tables::StoredTable;
use crate::Error;

const STALE_TIME: Duration = Duration::from_millis(50);
const STALE_BYTES: usize = 1 << 20;

pub(super) struct Room {
    path: PathBuf,
    /// Kept for the runs already open.
    reserve: u64,
    /// Kept as well, because freeing the space of purged runs first copies the others.
    table_bytes: AtomicU64,
    /// As last measured.
    available: AtomicU64,
    /// When a commit last had it measured, and how much has been committed since.
    since: Mutex<Option<(Instant, usize)>>,
}

impl Room {
    pub(super) fn new(path: &Path, reserve: u64, tables: &[StoredTable]) -> Self {
        let (table_bytes, available) = (file_bytes(tables).into(), 0.into());
        Self { path: path.to_owned(), reserve, table_bytes, available, since: Mutex::default() }
    }

    pub(super) fn note_tables(&self, tables: &[StoredTable]) {
        self.table_bytes.store(file_bytes(tables), Relaxed);
    }

    /// Measures again if these bytes, or other programs, may have made a difference.
    pub(super) fn note_commit(&self, bytes: usize) {
        let mut since = self.since.lock();
        match &mut *since {
            Some((time, total)) if *total + bytes < STALE_BYTES && time.elapsed() < STALE_TIME => {
                *total += bytes;
            }
            _ => {
                self.measure();
                *since = Some((Instant::now(), 0));
            }
        }
    }

    /// Asks the system. One that cannot tell is taken to have room.
    pub(super) fn measure(&self) -> u64 {
        let available = fs2::available_space(&self.path).unwrap_or(u64::MAX);
        self.available.store(available, Relaxed);
        available
    }

    /// The size of the files in the folder. What a host keeps in folders below it is not ours.
    pub(super) fn used(&self) -> u64 {
        let entries = self.path.read_dir().into_iter().flatten().flatten();
        let files = entries.filter_map(|entry| entry.metadata().ok()).filter(|it| it.is_file());
        files.map(|file| file.len()).sum()
    }

    /// Whether a run may start.
    pub(super) fn check(&self) -> Result<(), Error> {
        let reserve = self.reserve.saturating_add(self.table_bytes.load(Relaxed));
        // While runs are refused there may be no commit to notice that space has been freed.
        match (self.available.load(Relaxed) < reserve).then(|| self.measure()) {
            Some(available) if available < reserve => {
                Err(Error::NoRoom { path: self.path.clone(), available, reserve })
            }
            _ => Ok(()),
        }
    }

    /// Whether a copy of this size would leave open runs a quarter of their reserve.
    pub(super) fn allows_copy(&self, bytes: u64) -> bool {
        self.measure() >= bytes.saturating_add(self.reserve / 4)
    }
}

pub(super) fn file_bytes(tables: &[StoredTable]) -> u64 {
    tables.iter().map(|stored| stored.address.file_bytes()).sum()
}
