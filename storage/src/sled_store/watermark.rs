//! The number of the last synced commit, kept outside sled.
//!
//! sled takes a damaged end of its log for an interrupted write, and drops it without a word. This
//! file tells the two apart. It is written after each sync and needs none of its own: it can lag
//! behind the log, but never lead it.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::names::WATERMARK;
use super::private;
use crate::Error;
use crate::codec::Reader;
use crate::seal::{Effort, HEADER_BYTES, seal, unseal};

/// Two slots take turns, so that a torn write leaves the other.
const SLOTS: u64 = 2;
const SLOT_BYTES: usize = HEADER_BYTES + 8;

pub(super) struct Watermark {
    path: PathBuf,
    file: File,
    writes: u64,
}

impl Watermark {
    pub(super) fn open(folder: &Path, is_new: bool) -> Result<Self, Error> {
        let path = folder.join(WATERMARK);
        let file = private::open(&path, |it| it.create(is_new));
        let file = file.map_err(Error::stored("open", &path))?;
        let mut watermark = Self { path, file, writes: 0 };
        if is_new {
            (0..SLOTS).try_for_each(|_| watermark.raise(0))?;
        }
        Ok(watermark)
    }

    pub(super) fn read(folder: &Path) -> Result<u64, Error> {
        let path = folder.join(WATERMARK);
        let bytes = fs::read(&path).map_err(Error::stored("read", &path))?;
        let commit = |slot| Reader::whole(&unseal(0, slot).ok()?, Reader::word).ok();
        let highest = bytes.chunks(SLOT_BYTES).filter_map(commit).max();
        highest.ok_or_else(|| Error::damaged(path.display(), "it fails its checksum"))
    }

    pub(super) fn raise(&mut self, commit: u64) -> Result<(), Error> {
        self.write(commit).map_err(Error::io("write", &self.path))
    }

    pub(super) fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().map_err(Error::io("sync", &self.path))
    }

    fn write(&mut self, commit: u64) -> io::Result<()> {
        self.writes += 1;
        self.file.seek(SeekFrom::Start(self.writes % SLOTS * SLOT_BYTES as u64))?;
        self.file.write_all(&seal(0, &commit.to_le_bytes(), Effort::Quick).1)
    }
}
