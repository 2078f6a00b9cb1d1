//! The value log: files that blobs are appended to once, so that neither sled nor a merge copies them.
//!
//! The journal and the tables hold a row for each blob, which says where it is. A file takes the
//! blobs of one memtable. Once that is regrouped, the manifest counts how much of the file is in use.

mod compaction;
mod file;
mod row;
mod usage;

use std::path::Path;

pub(super) use self::compaction::compact;
pub(super) use self::file::{ValueFile, ValueFiles, ValueWriter};
pub(super) use self::row::{BlobRow, Location};
pub(super) use self::usage::Usage;
use crate::seal::seal_blob;
use crate::{Blob, Error};

/// Writes the blobs to the file and syncs it. Gives them back with their rows as their contents.
pub(super) fn file_blobs(blobs: &[Blob], writer: &mut ValueWriter) -> Result<Vec<Blob>, Error> {
    let mut file = |blob: &Blob| {
        let row = BlobRow::Filed(writer.append(&seal_blob(blob))?);
        Ok(Blob::new(blob.run, blob.number, row.encode()))
    };
    let rows = blobs.iter().map(&mut file).collect::<Result<_, Error>>()?;
    writer.sync().map(|()| rows)
}

/// Gives the blobs back as rows that hold their own bytes.
pub(super) fn inline_blobs(blobs: &[Blob]) -> Vec<Blob> {
    let inline =
        |blob: &Blob| Blob::new(blob.run, blob.number, BlobRow::Inline(&blob.bytes).encode());
    blobs.iter().map(inline).collect()
}

/// The files with these numbers. They need not be there, since each is opened only to be read.
pub(super) fn files_of(folder: &Path, numbers: impl Iterator<Item = u64>) -> ValueFiles {
    numbers.map(|number| (number, ValueFile::new(folder, number))).collect()
}
