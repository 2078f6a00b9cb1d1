//! Backups: one consistent, checksummed file, written from any store and restored into any other.
//!
//! ```
//! use musher_storage::{MemoryStore, SledStore, backup};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (data, file) = (folder.path().join("data"), folder.path().join("backup"));
//! let store = SledStore::open(data)?;
//! let written = backup::write(&store, &file)?;
//! assert_eq!(backup::restore(&file, &MemoryStore::new())?, written);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::fs::{self, File};
use std::io::{BufReader, ErrorKind, Read, Write};
use std::path::Path;

use crate::codec::{Malformed, Put, Reader};
use crate::files::{private_options, sync_parent};
use crate::filling::{begin_filling, check_fits};
use crate::seal::{Effort, HEADER_BYTES, Header, seal, unseal};
use crate::{Batch, Error, Sink, Store};

// The file is a signature and a version, then a sealed record for each batch, then an empty record.
// Each record's checksum covers the one before, so none can be dropped, moved or swapped in.
const SIGNATURE: &[u8] = b"musher backup\n";
const VERSION: u32 = 2;

/// What a backup holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// The number of runs.
    pub runs: u64,
    /// The number of events in their histories.
    pub events: u64,
}

impl Totals {
    fn add(&mut self, batch: &Batch) {
        self.runs += batch.summaries.len() as u64;
        self.events +=
            batch.events().filter(|(run, ..)| !batch.purges.contains(run)).count() as u64;
    }
}

/// Writes the store as of one commit to a new file, while later commits go on.
///
/// The file is for its owner alone, and never replaces another. If this is interrupted, what it
/// leaves is refused by [`restore`].
pub fn write(store: &dyn Store, path: impl AsRef<Path>) -> Result<Totals, Error> {
    let path = path.as_ref();
    let file = private_options().create_new(true).open(path);
    let file = file.map_err(Error::io("create the backup", path))?;
    fill(store, file, path).inspect_err(|_| drop(fs::remove_file(path)))
}

fn fill(store: &dyn Store, mut file: File, path: &Path) -> Result<Totals, Error> {
    let preamble = [SIGNATURE, &VERSION.to_le_bytes()].concat();
    file.write_all(&preamble).map_err(Error::io("write", path))?;
    let mut previous = 0;
    let mut record = |contents: &[u8]| {
        let sealed;
        (previous, sealed) = seal(previous, contents, Effort::Thorough);
        file.write_all(&sealed).map_err(Error::io("write", path))
    };
    let mut totals = Totals::default();
    store.export(&mut |batch| {
        totals.add(batch);
        let mut contents = Vec::new();
        contents.put_batch(batch);
        record(&contents)
    })?;
    record(&[])?;
    file.sync_all().map_err(Error::io("sync", path))?;
    sync_parent(path)?;
    Ok(totals)
}

/// Reads a whole backup, and checks every checksum in it.
pub fn verify(path: impl AsRef<Path>) -> Result<Totals, Error> {
    read_file(path.as_ref(), &mut |_| Ok(()))
}

/// Copies a backup into a store that has never held a run, under a lease of its own.
///
/// The file is [verified](verify) first, so a damaged one leaves the store empty. If the restore
/// is interrupted, engines refuse the store as [`Error::Unfinished`]: discard it and begin again.
pub fn restore(path: impl AsRef<Path>, into: &dyn Store) -> Result<Totals, Error> {
    read_file(path.as_ref(), &mut |batch| check_fits(into, batch))?;
    let epoch = begin_filling(into)?;
    read_file(path.as_ref(), &mut |batch| Ok(into.commit(epoch, batch)?))
}

fn read_file(path: &Path, sink: &mut Sink<'_>) -> Result<Totals, Error> {
    let file = File::open(path).map_err(Error::io("open the backup", path))?;
    read(BufReader::new(file), path, sink)
}

pub(crate) fn read(input: impl Read, path: &Path, sink: &mut Sink<'_>) -> Result<Totals, Error> {
    let mut input = Input { input, path };
    input.preamble()?;
    let (mut previous, mut totals) = (0, Totals::default());
    loop {
        let contents;
        (previous, contents) = input.record(previous)?;
        if contents.is_empty() {
            return input.end().map(|()| totals);
        }
        let batch = Reader::whole(&contents, Reader::batch);
        let batch = batch.map_err(|_| input.damaged("a record cannot be decoded"))?;
        totals.add(&batch);
        sink(&batch)?;
    }
}

struct Input<'a, R> {
    input: R,
    path: &'a Path,
}

impl<R: Read> Input<'_, R> {
    fn preamble(&mut self) -> Result<(), Error> {
        let mut bytes = Vec::new();
        self.take(SIGNATURE.len() as u64 + 4, &mut bytes)?;
        let version = bytes.strip_prefix(SIGNATURE).and_then(|rest| rest.try_into().ok());
        match version.map(u32::from_le_bytes) {
            Some(1..=VERSION) => Ok(()),
            Some(found) if found > VERSION => {
                Err(Error::NewerFormat { path: self.path.to_owned(), found, supported: VERSION })
            }
            _ => Err(self.damaged("it does not begin as a Musher backup does")),
        }
    }

    /// The next record's checksum and contents.
    fn record(&mut self, previous: u64) -> Result<(u64, Vec<u8>), Error> {
        let mut sealed = Vec::new();
        self.take(HEADER_BYTES as u64, &mut sealed)?;
        let header = Header::of(&sealed).map_err(|Malformed| self.damaged("it ends early"))?;
        if self.take(header.body_bytes, &mut sealed)? < header.body_bytes {
            return Err(self.damaged("it ends early"));
        }
        let contents = unseal(previous, &sealed);
        Ok((header.checksum, contents.map_err(|_| self.damaged("a record fails its checksum"))?))
    }

    fn end(&mut self) -> Result<(), Error> {
        match self.input.read_exact(&mut [0]) {
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => Ok(()),
            Err(cause) => Err(Error::io("read", self.path)(cause)),
            Ok(()) => Err(self.damaged("something follows its last record")),
        }
    }

    /// Appends up to `length` bytes, and tells how many there were.
    fn take(&mut self, length: u64, out: &mut Vec<u8>) -> Result<u64, Error> {
        let read = (&mut self.input).take(length).read_to_end(out);
        read.map(|bytes| bytes as u64).map_err(Error::io("read", self.path))
    }

    fn damaged(&self, problem: &'static str) -> Error {
        Error::BadBackup { path: self.path.to_owned(), problem }
    }
}
