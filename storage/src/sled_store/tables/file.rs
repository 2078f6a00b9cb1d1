//! A table's file: sealed blocks, then two lists of them.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Error;
use crate::codec::{Malformed, Put, Reader};
use crate::seal::{Effort, Header, seal, seal_in_place, unseal};
use crate::sled_store::private;

const PREFIX: &str = "table-";

const BUFFER_BYTES: usize = 128 << 10;

/// A sync of one file can hold up that of another, and so a commit. This keeps each short.
const BYTES_BETWEEN_SYNCS: u64 = 4 << 20;

/// Where sealed bytes lie in a file, and which are expected there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub(super) offset: u64,
    length: usize,
    checksum: u64,
}

impl Extent {
    pub(super) fn end(self) -> u64 {
        self.offset.saturating_add(self.length as u64)
    }

    pub(super) fn encode(self, out: &mut Vec<u8>) {
        out.put_number(self.offset);
        out.put_count(self.length);
        out.put_word(self.checksum);
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { offset: reader.number()?, length: reader.number()?, checksum: reader.word()? })
    }
}

/// It stays open while any view has its table, so a read outlasts the file's removal.
#[derive(Debug)]
pub(crate) struct TableFile {
    pub(super) number: u64,
    pub(crate) path: PathBuf,
    file: Mutex<File>,
}

impl TableFile {
    pub(crate) fn path(folder: &Path, number: u64) -> PathBuf {
        folder.join(format!("{PREFIX}{number}"))
    }

    /// The number of the table that has a file of this name.
    pub(crate) fn number_of(name: &str) -> Option<u64> {
        name.strip_prefix(PREFIX)?.parse().ok()
    }

    pub(super) fn open(folder: &Path, number: u64) -> Result<Arc<Self>, Error> {
        let path = Self::path(folder, number);
        let file = File::open(&path).map_err(Error::stored("open", &path))?.into();
        Ok(Arc::new(Self { number, path, file }))
    }

    pub(super) fn load<T>(
        &self,
        extent: Extent,
        decode: impl FnOnce(Vec<u8>) -> Result<T, Malformed>,
    ) -> Result<T, Error> {
        let sealed = self.read(extent)?;
        let expected = Header::of(&sealed).is_ok_and(|header| header.checksum == extent.checksum);
        let contents = unseal(0, &sealed).ok().filter(|_| expected).ok_or_else(|| {
            let problem = format!("the block at byte {} fails its checksum", extent.offset);
            Error::damaged(self.path.display(), problem)
        })?;
        drop(sealed);
        decode(contents).map_err(|bad| bad.at(self.path.display()))
    }

    fn read(&self, extent: Extent) -> Result<Vec<u8>, Error> {
        let mut sealed = vec![0; extent.length];
        let mut file = self.file.lock();
        match file.seek(SeekFrom::Start(extent.offset)).and_then(|_| file.read_exact(&mut sealed)) {
            Ok(()) => Ok(sealed),
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => {
                Err(Error::damaged(self.path.display(), "it ends early"))
            }
            Err(cause) => Err(Error::io("read", &self.path)(cause)),
        }
    }
}

/// A table's file while it is written.
pub(super) struct Appender {
    pub(super) file: Arc<TableFile>,
    out: BufWriter<File>,
    written: u64,
    synced: u64,
}

impl Appender {
    pub(super) fn create(folder: &Path, number: u64) -> Result<Self, Error> {
        let path = TableFile::path(folder, number);
        let out = private::create_new(&path).map_err(Error::io("create", &path))?;
        let out = BufWriter::with_capacity(BUFFER_BYTES, out);
        Ok(Self { file: TableFile::open(folder, number)?, out, written: 0, synced: 0 })
    }

    pub(super) fn put(&mut self, contents: &[u8], effort: Effort) -> Result<Extent, Error> {
        let (checksum, sealed) = seal(0, contents, effort);
        self.append(&sealed, checksum)
    }

    /// Stores what `write` appends, uncompressed.
    pub(super) fn put_plain(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<Extent, Error> {
        let (checksum, sealed) = seal_in_place(0, write);
        self.append(&sealed, checksum)
    }

    /// Takes sealed bytes from another file as they are. Damage in them stays there to be found.
    pub(super) fn copy(&mut self, from: &TableFile, extent: Extent) -> Result<Extent, Error> {
        self.append(&from.read(extent)?, extent.checksum)
    }

    fn append(&mut self, sealed: &[u8], checksum: u64) -> Result<Extent, Error> {
        if self.written - self.synced >= BYTES_BETWEEN_SYNCS {
            self.sync()?;
        }
        self.out.write_all(sealed).map_err(Error::io("write", &self.file.path))?;
        let extent = Extent { offset: self.written, length: sealed.len(), checksum };
        self.written = extent.end();
        Ok(extent)
    }

    pub(super) fn sync(&mut self) -> Result<(), Error> {
        let sync = |out: &mut BufWriter<File>| -> io::Result<()> {
            out.flush()?;
            out.get_ref().sync_data()
        };
        self.synced = self.written;
        sync(&mut self.out).map_err(Error::io("write", &self.file.path))
    }
}
