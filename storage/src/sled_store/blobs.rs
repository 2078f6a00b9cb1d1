//! Reading one run's blobs, wherever their rows say that they are.

use std::sync::Arc;

use super::rows::{self, Family};
use super::tables::Span;
use super::value_log::{BlobRow, Location, ValueFile};
use super::view::View;
use crate::{Blob, Error, RunKey};

/// What is needed to read a blob, without holding up the next commit.
pub(super) enum Source {
    Inline(Vec<u8>),
    Filed(Arc<ValueFile>, Location),
}

impl Source {
    pub(super) fn read(self, run: RunKey, number: u32) -> Result<Vec<u8>, Error> {
        match self {
            Self::Inline(contents) => Ok(contents),
            Self::Filed(file, location) => file.read(run, number, location),
        }
    }
}

impl View {
    pub(super) fn find_blob(&self, run: RunKey, number: u32) -> Result<Option<Source>, Error> {
        let (changes, tables) = self.since_purge(run);
        if let Some(row) = changes.iter().find_map(|change| change.blobs.get(&number)) {
            return self.source(row).map(Some);
        }
        let key = Family::Blob.key().run(run).position(number);
        let found = tables.map(|tables| tables.get(&key)).transpose()?.flatten();
        found.map(|found| self.source(found.row().value)).transpose()
    }

    /// All of a run's blobs, each read when its turn comes.
    pub(super) fn blobs(&self, run: RunKey) -> impl Iterator<Item = Result<Blob, Error>> {
        let read = move |number, row: &[u8]| {
            Ok(Blob::new(run, number, self.source(row)?.read(run, number)?))
        };
        let (changes, tables) = self.since_purge(run);
        let stored =
            tables.into_iter().flat_map(move |it| it.lookup(Span::of(Family::Blob.key().run(run))));
        let stored = stored.map(move |found| {
            let found = found?;
            read(found.decode(|row| rows::numbered(row.key))?.1, found.row().value)
        });
        let recent = changes.into_iter().flat_map(|change| &change.blobs);
        stored.chain(recent.map(move |(number, row)| read(*number, row)))
    }

    pub(super) fn source(&self, row: &[u8]) -> Result<Source, Error> {
        Ok(match BlobRow::decode(row).map_err(|bad| bad.at("the row of a blob"))? {
            BlobRow::Inline(contents) => Source::Inline(contents.to_vec()),
            BlobRow::Filed(location) => Source::Filed(self.value_file(location)?.clone(), location),
        })
    }

    pub(super) fn value_file(&self, blob: Location) -> Result<&Arc<ValueFile>, Error> {
        let unlisted =
            || Error::damaged(format!("values-{}", blob.file), "the manifest does not list it");
        self.value_files.get(&blob.file).ok_or_else(unlisted)
    }
}
