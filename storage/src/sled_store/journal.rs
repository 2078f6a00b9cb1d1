//! The journal: one frame for each commit, numbered without gaps.

use super::database::Database;
use super::frames::Frames;
use super::memtable::{Head, Memtable, Packed};
use super::watermark::Watermark;
use super::{Durability, SledOptions};
use crate::codec::{Malformed, Put, Reader};
use crate::seal::unseal;
use crate::{Batch, Blob, Error};

/// One commit, as the journal holds it.
pub(super) struct Frame {
    epoch: u64,
    /// Its blobs have their rows as their contents.
    batch: Batch,
}

impl Frame {
    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { epoch: reader.number()?, batch: reader.batch()? })
    }

    /// Gives `None` if some or all of it is absent.
    pub(super) fn load(frames: &dyn Frames, commit: u64) -> Result<Option<Self>, Error> {
        let Some(sealed) = frames.sealed(commit)? else { return Ok(None) };
        let frame = unseal(commit, &sealed).and_then(|bytes| Reader::whole(&bytes, Self::decode));
        frame.map(Some).map_err(|bad| bad.at(frames.place(commit)))
    }
}

pub(super) struct Journal {
    durability: Durability,
    watermark: Watermark,
    last_commit: u64,
}

impl Journal {
    /// Reads the commits after `head`, and makes sure that no acknowledged one is missing.
    pub(super) fn recover(
        database: &Database,
        options: &SledOptions,
        head: Head,
    ) -> Result<(Self, Memtable), Error> {
        let folder = database.folder();
        let watermark = Watermark::open(folder.path(), folder.is_new)?;
        let recent = replay(database, head)?;
        let last_commit = recent.head.commit;
        let last_begun = database.next_frame(last_commit + 2)?;
        let expected =
            Watermark::read(folder.path())?.max(last_begun.map_or(0, |commit| commit - 1));
        if last_commit < expected {
            let problem = format!("commits {} to {expected} are missing", last_commit + 1);
            return Err(Error::damaged(folder.path().display(), problem));
        }
        // Part of a frame that was never acknowledged.
        database.discard(last_commit + 1..u64::MAX)?;
        Ok((Self { durability: options.durability, watermark, last_commit }, recent))
    }

    /// Adds a commit, as durably as promised.
    pub(super) fn append(
        &mut self,
        database: &Database,
        epoch: u64,
        batch: &Batch,
        blobs: &[Blob],
    ) -> Result<(), Error> {
        let mut frame = Vec::with_capacity(2 * batch.event_bytes());
        frame.put_number(epoch);
        frame.put_batch_with(batch, blobs);
        database.put_frame(self.last_commit + 1, &frame)?;
        self.last_commit += 1;
        match self.durability {
            Durability::Synced => self.sync(database),
            Durability::ProcessCrash => database.flush(),
        }
    }

    /// Makes durable every commit, and the record of how many there are.
    pub(super) fn sync_fully(&mut self, database: &Database) -> Result<(), Error> {
        self.sync(database)?;
        self.watermark.sync()
    }

    fn sync(&mut self, database: &Database) -> Result<(), Error> {
        database.sync()?;
        self.watermark.raise(self.last_commit)
    }
}

/// Folds the frames after `head`, up to the first that is not whole.
pub(super) fn replay(frames: &dyn Frames, head: Head) -> Result<Memtable, Error> {
    let mut recent = Memtable::after(head);
    while let Some(frame) = Frame::load(frames, recent.head.commit + 1)? {
        recent.apply(frame.epoch, Packed::new(&frame.batch, &frame.batch.blobs));
    }
    Ok(recent)
}
