//! Reading the whole store, to find damage before a run does.

use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use super::database::Database;
use super::frames::Frames;
use super::journal::Frame;
use super::manifest::Manifest;
use super::rows::{self, Family, Stretch};
use super::tables::{Row, Span, Stack, StoredTable};
use super::value_log::{BlobRow, Usage};
use super::view::View;
use crate::codec::{Malformed, SummaryRef};
use crate::{Error, RunKey};

/// Reads what start-up would: the manifest, its tables, and the journal up to `last_commit`.
pub(super) fn check_roots(database: &Database, last_commit: u64) -> Result<(), Error> {
    let folder = database.folder_path();
    let manifest = Manifest::read(folder)?;
    for &address in &manifest.tables {
        StoredTable::load(folder, address)?;
    }
    for commit in manifest.head.commit + 1..=last_commit {
        let frame = Frame::load(database, commit)?;
        frame.ok_or_else(|| Error::damaged(database.place(commit), "it is missing"))?;
    }
    Ok(())
}

/// Reads every block, and checks that histories have no gaps and that the indexes hold just what the
/// summaries and receipts call for.
pub(super) fn check_tables(stack: &Stack, folder: &Path) -> Result<(), Error> {
    let stack = stack.uncached();
    let mut audit = Audit::default();
    let place = folder.display();
    for family in Family::ALL {
        for found in stack.scan(Span::of(family.key())) {
            if !found?.decode(|row| audit.admit(family, row))? {
                return Err(Error::damaged(place, "a history has a gap"));
            }
        }
    }
    let indexes =
        [(Family::Id, "ids"), (Family::Wake, "wake times"), (Family::Receipt, "receipts")];
    match indexes.into_iter().find(|(family, _)| audit.balances[*family as usize] != 0) {
        Some((_, name)) => Err(Error::damaged(place, format!("its index of {name} is wrong"))),
        None => Ok(()),
    }
}

/// Reads every blob, and checks that the manifest counts just those that the tables have.
pub(super) fn check_blobs(view: &View, folder: &Path) -> Result<(), Error> {
    let (stack, mut usage) = (view.stack.uncached(), Usage::default());
    for found in stack.scan(Span::of(Family::Blob.key())) {
        let found = found?;
        let ((run, number), row) =
            found.decode(|row| Ok((rows::numbered(row.key)?, BlobRow::decode(row.value)?)))?;
        row.location().into_iter().for_each(|location| usage.add(run, location));
        view.source(found.row().value)?.read(run, number)?;
    }
    for (run, change) in view.layers().flat_map(|layer| &layer.runs) {
        for (number, row) in &change.blobs {
            view.source(row)?.read(*run, *number)?;
        }
    }
    if !usage.live_bytes().eq(view.usage.live_bytes()) {
        return Err(Error::damaged(folder.display(), "its count of the blobs in use is wrong"));
    }
    Ok(())
}

#[derive(Default)]
struct Audit {
    /// For each index, the hashes of the keys that it should hold, less those that it does. Unlike a
    /// lookup for each run, this reads every block once.
    balances: [u64; Family::COUNT],
    /// Where the previous row of history ended.
    last_event: Option<(RunKey, u32)>,
}

impl Audit {
    /// Whether the row follows on from the one before.
    fn admit(&mut self, family: Family, row: Row<'_>) -> Result<bool, Malformed> {
        match family {
            Family::History => return self.follows_on(row),
            Family::Summary => {
                let (run, summary) = (rows::run_of(row.key)?, SummaryRef::decode(row.value)?);
                self.expect(Family::Id, &rows::id_key(summary.id, run));
                if let Some(time) = summary.wake_at {
                    self.expect(Family::Wake, &rows::wake_key((time, run)));
                }
            }
            Family::Taken => {
                let [by_request, _] = rows::receipt_keys(&rows::receipt_of(row.key)?);
                self.expect(Family::Receipt, &by_request);
            }
            Family::Blob => {}
            Family::Id | Family::Wake | Family::Receipt => {
                let balance = &mut self.balances[family as usize];
                *balance = balance.wrapping_sub(xxh3_64(row.key));
            }
        }
        Ok(true)
    }

    fn expect(&mut self, index: Family, key: &[u8]) {
        let balance = &mut self.balances[index as usize];
        *balance = balance.wrapping_add(xxh3_64(key));
    }

    fn follows_on(&mut self, row: Row<'_>) -> Result<bool, Malformed> {
        let (run, last) = rows::numbered(row.key)?;
        let expected = match self.last_event.replace((run, last)) {
            Some((earlier_run, earlier_last)) if earlier_run == run => u64::from(earlier_last) + 1,
            _ => 0,
        };
        let stretch = Stretch::decode(row.value)?;
        let count = stretch.events().try_fold(0, |count, event| event.map(|_| count + 1))?;
        Ok(u64::from(stretch.first) == expected && expected + count == u64::from(last) + 1)
    }
}
