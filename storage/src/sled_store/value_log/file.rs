//! One file of the value log: sealed blobs, one after another.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Location;
use crate::files::sync_folder;
use crate::seal::unseal_blob;
use crate::sled_store::private;
use crate::{Error, RunKey};

const PREFIX: &str = "values-";
const BUFFER_BYTES: usize = 256 << 10;

pub(crate) type ValueFiles = BTreeMap<u64, Arc<ValueFile>>;

/// A store may have thousands, so none is kept open. Instead, one that has been retired is removed
/// only when the last view that has it is dropped.
pub(crate) struct ValueFile {
    path: PathBuf,
    is_retired: AtomicBool,
}

impl ValueFile {
    pub(crate) fn new(folder: &Path, number: u64) -> Arc<Self> {
        let path = folder.join(format!("{PREFIX}{number}"));
        Arc::new(Self { path, is_retired: AtomicBool::new(false) })
    }

    /// The number of the file with this name.
    pub(crate) fn number_of(name: &str) -> Option<u64> {
        name.strip_prefix(PREFIX)?.parse().ok()
    }

    pub(crate) fn read(&self, run: RunKey, number: u32, at: Location) -> Result<Vec<u8>, Error> {
        unseal_blob(run, number, &self.read_sealed(at)?).map_err(|_| {
            let problem =
                format!("blob {number} of run {run}, at byte {}, fails its checksum", at.offset);
            Error::damaged(self.path.display(), problem)
        })
    }

    /// It is short if the file ends early.
    pub(super) fn read_sealed(&self, at: Location) -> Result<Vec<u8>, Error> {
        let mut file = File::open(&self.path).map_err(Error::stored("open", &self.path))?;
        let mut sealed = Vec::with_capacity(BUFFER_BYTES.min(at.length as usize));
        file.seek(SeekFrom::Start(at.offset))
            .and_then(|_| file.take(at.length).read_to_end(&mut sealed))
            .map_err(Error::io("read", &self.path))?;
        Ok(sealed)
    }

    pub(crate) fn retire(&self) {
        self.is_retired.store(true, Relaxed);
    }
}

impl Drop for ValueFile {
    fn drop(&mut self) {
        if *self.is_retired.get_mut() {
            // If it stays, the next start-up removes it.
            _ = fs::remove_file(&self.path);
        }
    }
}

/// A file while it is written. None is taken up again, so a torn end is never built on.
pub(crate) struct ValueWriter {
    pub(crate) number: u64,
    pub(crate) file: Arc<ValueFile>,
    out: BufWriter<File>,
    written: u64,
}

impl ValueWriter {
    pub(crate) fn create(folder: &Path, number: u64) -> Result<Self, Error> {
        let file = ValueFile::new(folder, number);
        let out = private::create_new(&file.path).map_err(Error::io("create", &file.path))?;
        sync_folder(folder)?;
        Ok(Self { number, file, out: BufWriter::with_capacity(BUFFER_BYTES, out), written: 0 })
    }

    pub(super) fn append(&mut self, sealed: &[u8]) -> Result<Location, Error> {
        self.out.write_all(sealed).map_err(Error::io("write", &self.file.path))?;
        let location =
            Location { file: self.number, offset: self.written, length: sealed.len() as u64 };
        self.written = location.end();
        Ok(location)
    }

    pub(super) fn sync(&mut self) -> Result<(), Error> {
        let synced = self.out.flush().and_then(|()| self.out.get_ref().sync_data());
        synced.map_err(Error::io("write", &self.file.path))
    }
}
