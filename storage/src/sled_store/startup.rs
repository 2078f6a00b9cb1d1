//! Starting sled so that neither a loss of power meanwhile, nor damage that it finds, costs more data.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::thread;
use std::time::Duration;

use super::folder::Folder;
use super::guard::guarded;
use super::names::{BLOBS, LOG, RESCUED, SETTINGS, SNAPSHOT};
use super::{private, spare};
use crate::Error;
use crate::files::sync_folder;

/// The journal is read only at start-up, so sled's cache has little to hold.
const CACHE_BYTES: u64 = 1 << 20;

/// Opens sled in a folder, given a handle on its log.
pub(super) fn start(folder: &Folder, log: &File) -> Result<sled::Db, Error> {
    let log_path = folder.path().join(LOG);
    // sled takes a snapshot of what it finds, which a killed process may have left unsynced.
    log.sync_data().map_err(Error::io("sync", &log_path))?;
    // It would also mistake a half-written snapshot for the latest one.
    folder.remove(|name| name.ends_with(".generating") || is_spoilt(folder, name))?;
    spare::restore(folder)?;
    sync_folder(folder.path())?;
    if !folder.is_new {
        spare::renew(folder)?;
        take_snapshot(folder, &log_path)?;
        await_release(log);
        sync_folder(folder.path())?;
        spare::renew(folder)?;
    }
    guarded("open", &log_path, || config(folder).open())
}

/// Whether this is a snapshot or settings file that fails its checksum. sled would refuse to open,
/// though the first has a spare, and it makes the second anew from what it is told.
fn is_spoilt(folder: &Folder, name: &str) -> bool {
    let unchecked_bytes = match name {
        SETTINGS => 0,
        _ if name == spare::SPARE || name.starts_with(SNAPSHOT) => size_of::<u64>(),
        _ => return false,
    };
    let is_whole = |bytes: &[u8]| {
        let (rest, checksum) = bytes.split_last_chunk()?;
        let checked = &rest[..rest.len().checked_sub(unchecked_bytes)?];
        Some(!checked.is_empty() && crc32fast::hash(checked) == u32::from_le_bytes(*checksum))
    };
    fs::read(folder.path().join(name)).is_ok_and(|bytes| is_whole(&bytes) != Some(true))
}

fn config(folder: &Folder) -> sled::Config {
    sled::Config::new()
        .path(folder.path())
        .segment_size(folder.segment_bytes)
        .cache_capacity(CACHE_BYTES)
        .flush_every_ms(None)
}

/// Lets sled start only as far as its new snapshot.
///
/// Left alone, it would go on to erase segments that the old snapshot needs, without making the new
/// one's name durable first. Between the two steps it deletes stray blobs, and one that cannot be
/// deleted stops it there.
fn take_snapshot(folder: &Folder, log_path: &Path) -> Result<(), Error> {
    let obstacle = folder.path().join(BLOBS).join(i64::MAX.to_string());
    private::create_folder(&obstacle).map_err(Error::io("create", &obstacle))?;
    let started = guarded("open", log_path, || match config(folder).open() {
        Err(sled::Error::Io(cause))
            if matches!(cause.kind(), ErrorKind::IsADirectory | ErrorKind::PermissionDenied) =>
        {
            Ok(())
        }
        other => other.map(drop),
    });
    fs::remove_dir(&obstacle).map_err(Error::io("remove", &obstacle))?;
    started
}

/// Waits out the moment for which sled's threads hold its lock after it has been dropped.
pub(super) fn await_release(log: &File) {
    for _ in 0..5000 {
        if log.try_lock().is_ok() {
            let _ = log.unlock();
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// The latest segments of the log, newest first, each with its offset.
pub(super) struct Tail {
    segment_bytes: usize,
    segments: Vec<(u64, Vec<u8>)>,
}

impl Tail {
    /// Enough for a full journal.
    const SEGMENTS: usize = 6;
    /// Less than a segment is ever unsynced, and that can lie across two.
    const UNSYNCED_SEGMENTS: usize = 2;

    pub(super) fn read(folder: &Folder) -> Result<Self, Error> {
        let (path, segment_bytes) = (folder.path().join(LOG), folder.segment_bytes);
        let read = |log| Self::latest(log, segment_bytes);
        let segments =
            if folder.is_new { Ok(Vec::new()) } else { File::open(&path).and_then(read) };
        Ok(Self { segment_bytes, segments: segments.map_err(Error::stored("read", &path))? })
    }

    fn latest(mut log: File, segment_bytes: usize) -> io::Result<Vec<(u64, Vec<u8>)>> {
        let mut headers = Vec::new();
        for offset in (0..log.metadata()?.len()).step_by(segment_bytes) {
            // A header is a checksum, then the segment's place in the log with its bits inverted.
            let mut inverted = [0; 8];
            log.seek(SeekFrom::Start(offset + 4))?;
            if log.read_exact(&mut inverted).is_ok() && inverted != [0; 8] {
                headers.push((u64::from_le_bytes(inverted), offset));
            }
        }
        headers.sort_unstable();
        let read = |(_, offset)| {
            let mut bytes = Vec::with_capacity(segment_bytes);
            log.seek(SeekFrom::Start(offset))?;
            (&log).take(segment_bytes as u64).read_to_end(&mut bytes)?;
            Ok((offset, bytes))
        };
        headers.into_iter().take(Self::SEGMENTS).map(read).collect()
    }

    /// After a failed sync, the system may still show bytes that it has given up writing. Commits
    /// laid on top of those would go with them, so they are written again before the next sync.
    pub(super) fn rewrite(&self, folder: &Folder) -> Result<(), Error> {
        let path = folder.path().join(LOG);
        let rewrite = |(offset, bytes): &(u64, Vec<u8>)| {
            let mut log = File::options().write(true).open(&path)?;
            log.seek(SeekFrom::Start(*offset))?;
            log.write_all(bytes)
        };
        let mut doubtful = self.segments.iter().take(Self::UNSYNCED_SEGMENTS);
        doubtful.try_for_each(rewrite).map_err(Error::io("write", &path))
    }

    /// sled erases whatever follows the first damage that it finds, so a store that fails to open
    /// keeps this for a salvage. It never replaces an earlier rescue, which saw more.
    pub(super) fn rescue(self, folder: &Path) -> io::Result<()> {
        let mut file = private::create_new(&folder.join(RESCUED))?;
        for (_, mut bytes) in self.segments {
            bytes.resize(self.segment_bytes, 0);
            file.write_all(&bytes)?;
        }
        file.sync_all()
    }
}
