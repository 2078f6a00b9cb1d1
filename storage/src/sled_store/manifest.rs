//! The record of which tables make up the store, and of how much of the journal they cover.
//!
//! Renaming the next manifest into place is the one step that adds or replaces tables. Whatever a
//! crash leaves on either side of that step, the manifest tells how to clear away.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use super::database::Database;
use super::memtable::Head;
use super::names::{MANIFEST, NEXT_MANIFEST};
use super::private;
use super::tables::{Address, TableFile};
use super::value_log::{Usage, ValueFile, ValueFiles};
use crate::Error;
use crate::codec::{Malformed, Put, Reader};
use crate::files::sync_folder;
use crate::seal::{Effort, HEADER_BYTES, Header, seal, unseal};

#[derive(Clone, Debug, Default)]
pub(super) struct Manifest {
    /// The last commit that the tables hold.
    pub(super) head: Head,
    /// Oldest first.
    pub(super) tables: Vec<Address>,
    /// The files of the value log that the tables refer to.
    pub(super) usage: Usage,
}

impl Manifest {
    /// Everything hangs on it, so its file holds it twice, and either copy will do.
    pub(super) fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(MANIFEST);
        let bytes = fs::read(&path).map_err(Error::stored("read", &path))?;
        let copy = |from: &[u8]| {
            let body_bytes = usize::try_from(Header::of(from).ok()?.body_bytes).ok()?;
            let sealed = from.get(..body_bytes.checked_add(HEADER_BYTES)?)?;
            Reader::whole(&unseal(0, sealed).ok()?, Self::decode).ok()
        };
        let found = copy(&bytes).or_else(|| copy(&bytes[bytes.len() / 2..]));
        found.ok_or_else(|| Error::damaged(path.display(), "it fails its checksum"))
    }

    /// Stores it, durably, in place of the one before. Its tables' files must be synced.
    pub(super) fn save(&self, folder: &Path) -> Result<(), Error> {
        let (path, next) = (folder.join(MANIFEST), folder.join(NEXT_MANIFEST));
        let (_, sealed) = seal(0, &self.encode(), Effort::Quick);
        let fill =
            |mut file: File| file.write_all(&sealed.repeat(2)).and_then(|()| file.sync_data());
        private::create(&next).and_then(fill).map_err(Error::io("write", &next))?;
        // The tables' names must not reach the disk after it.
        sync_folder(folder)?;
        fs::rename(&next, &path).map_err(Error::io("replace", &path))?;
        sync_folder(folder)
    }

    /// Removes what interrupted work has left behind.
    pub(super) fn sweep(&self, database: &Database, values: &ValueFiles) -> Result<(), Error> {
        let unlisted = |number| self.tables.iter().all(|table| table.number != number);
        let stray = |name: &str| {
            name == NEXT_MANIFEST
                || TableFile::number_of(name).is_some_and(unlisted)
                || ValueFile::number_of(name).is_some_and(|number| !values.contains_key(&number))
        };
        database.folder().remove(stray)?;
        database.discard(0..self.head.commit + 1)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.head.encode(&mut out);
        out.put_count(self.tables.len());
        self.tables.iter().for_each(|address| address.encode(&mut out));
        self.usage.encode(&mut out);
        out
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (head, tables) = (Head::decode(reader)?, reader.list(Address::decode)?);
        Ok(Self { head, tables, usage: Usage::decode(reader)? })
    }
}
