//! Turning recent commits into a table.

use super::memtable::{Change, Memtable};
use super::rows::{self, Family, Key};
use super::tables::{Block, Effect, Row, Span, Stack, StoredTable, TableWriter, combine};
use super::value_log::{BlobRow, Usage};
use crate::codec::{Malformed, Put, SummaryRef};
use crate::{Error, RunKey};

/// Writes the table that brings `older` up to date with `recent`, and counts its blobs in `usage`.
///
/// No run above `last_older_key` has a summary in `older`, so new runs cost no lookup.
pub(super) fn regroup(
    recent: &Memtable,
    older: &Stack,
    last_older_key: u64,
    usage: &mut Usage,
    mut writer: TableWriter,
) -> Result<StoredTable, Error> {
    writer.expect_names(recent.name_count());
    recent.value_files.iter().for_each(|(file, bytes)| usage.note_length(*file, *bytes));
    let (unsorted, stretch) = Default::default();
    let mut job = Regrouping { older, usage, writer, unsorted, stretch, garbage: 0 };
    // Histories are the first family and most of the bytes, and they come in order already.
    for (&run, change) in &recent.runs {
        job.history(run, change)?;
    }
    for (&run, change) in &recent.runs {
        if change.replaces_summary() {
            let key = Family::Summary.key().run(run);
            let earlier = if run.0 > last_older_key { None } else { older.get(&key)? };
            let earlier = earlier.as_ref().map(|found| found.row().value);
            job.summary(run, earlier, change.summary.as_deref()).map_err(in_run(run))?;
        }
        job.receipts(run, change)?;
        job.blobs(run, change)?;
    }
    job.finish()
}

fn in_run(run: RunKey) -> impl Fn(Malformed) -> Error {
    move |bad| bad.at(format!("run {run}"))
}

struct Regrouping<'a> {
    older: &'a Stack,
    usage: &'a mut Usage,
    writer: TableWriter,
    /// Rows that wait to be sorted, by family.
    unsorted: [Block; Family::COUNT],
    /// The row of history being made.
    stretch: Vec<u8>,
    garbage: usize,
}

impl Regrouping<'_> {
    fn history(&mut self, run: RunKey, change: &Change) -> Result<(), Error> {
        if change.purged {
            for found in self.older.lookup(Span::of(Family::History.key().run(run))) {
                let found = found?;
                self.garbage += found.row().value.len();
                self.delete(Family::History, found.row().key);
            }
        }
        self.events(run, change).map_err(in_run(run))?;
        self.write(Family::History)
    }

    /// Cuts a run's new events into rows of about a block, so that a page of them is cheap to read.
    fn events(&mut self, run: RunKey, change: &Change) -> Result<(), Malformed> {
        let Some(first) = change.stretches().next().transpose()? else { return Ok(()) };
        let mut positions = first.first..=u32::MAX;
        let mut last = 0;
        for stretch in change.stretches() {
            for event in stretch?.events() {
                if self.stretch.len() >= self.writer.block_bytes() {
                    self.end_stretch(run, last);
                }
                last = positions.next().ok_or(Malformed)?;
                if self.stretch.is_empty() {
                    self.stretch.put_number(last.into());
                }
                self.stretch.put_bytes(event?);
            }
        }
        self.end_stretch(run, last);
        Ok(())
    }

    fn end_stretch(&mut self, run: RunKey, last: u32) {
        let key = Family::History.key().run(run).position(last);
        let row = Row { key: &key, value: &self.stretch, effect: Effect::Insert };
        self.unsorted[Family::History as usize].push(row);
        self.stretch.clear();
    }

    /// Replaces one encoded summary with another, in the indexes too.
    fn summary(
        &mut self,
        run: RunKey,
        earlier: Option<&[u8]>,
        later: Option<&[u8]>,
    ) -> Result<(), Malformed> {
        let key = Family::Summary.key().run(run);
        self.garbage += earlier.map_or(0, <[u8]>::len);
        if let Some(value) = later {
            let effect = earlier.map_or(Effect::Insert, |_| Effect::Replace);
            self.unsorted[Family::Summary as usize].push(Row { key: &key, value, effect });
        } else if earlier.is_some() {
            self.delete(Family::Summary, &key);
        }
        let decode = |encoded: Option<_>| encoded.map(SummaryRef::decode).transpose();
        let versions = [decode(earlier)?, decode(later)?];
        let ids = versions.each_ref().map(|summary| Some(summary.as_ref()?.id));
        self.reindex(Family::Id, ids, |id| rows::id_key(id, run));
        let wakes = versions.each_ref().map(|summary| summary.as_ref()?.wake_at);
        self.reindex(Family::Wake, wakes, |time| rows::wake_key((time, run)));
        Ok(())
    }

    fn reindex<T: PartialEq>(
        &mut self,
        index: Family,
        values: [Option<T>; 2],
        key: impl Fn(T) -> Key,
    ) {
        let [earlier, later] = values;
        if earlier != later {
            earlier.into_iter().for_each(|value| self.delete(index, &key(value)));
            later.into_iter().for_each(|value| self.insert(index, &key(value)));
        }
    }

    fn receipts(&mut self, run: RunKey, change: &Change) -> Result<(), Error> {
        if change.purged {
            for receipt in self.older.receipts(run) {
                let [by_request, by_run] = rows::receipt_keys(&receipt?);
                self.delete(Family::Receipt, &by_request);
                self.delete(Family::Taken, &by_run);
            }
        }
        for receipt in &change.receipts {
            let [by_request, by_run] = rows::receipt_keys(receipt);
            // A key may be inserted only once.
            if change.purged || self.older.get(&by_request)?.is_none() {
                self.insert(Family::Receipt, &by_request);
                self.insert(Family::Taken, &by_run);
            }
        }
        Ok(())
    }

    fn blobs(&mut self, run: RunKey, change: &Change) -> Result<(), Error> {
        if change.purged {
            for found in self.older.lookup(Span::of(Family::Blob.key().run(run))) {
                let found = found?;
                let location = found.decode(|row| BlobRow::decode(row.value))?.location();
                location.into_iter().for_each(|location| self.usage.subtract(location));
                self.garbage += found.row().value.len();
                self.delete(Family::Blob, found.row().key);
            }
        }
        for (number, value) in &change.blobs {
            let location = BlobRow::decode(value).map_err(in_run(run))?.location();
            location.into_iter().for_each(|location| self.usage.add(run, location));
            let key = Family::Blob.key().run(run).position(*number);
            self.unsorted[Family::Blob as usize].push(Row {
                key: &key,
                value,
                effect: Effect::Insert,
            });
        }
        Ok(())
    }

    fn insert(&mut self, family: Family, key: &[u8]) {
        self.unsorted[family as usize].push(Row { key, value: &[], effect: Effect::Insert });
    }

    fn delete(&mut self, family: Family, key: &[u8]) {
        self.garbage += 2 * key.len();
        self.unsorted[family as usize].push(Row { key, value: &[], effect: Effect::Delete });
    }

    fn write(&mut self, family: Family) -> Result<(), Error> {
        let block = &mut self.unsorted[family as usize];
        block.sort();
        {
            let mut rows = block.rows().peekable();
            while let Some(key) = rows.peek().map(|row| row.key) {
                let same_key = std::iter::from_fn(|| rows.next_if(|row| row.key == key));
                combine(same_key).map_or(Ok(()), |row| self.writer.push(row))?;
            }
        }
        block.clear();
        Ok(())
    }

    fn finish(mut self) -> Result<StoredTable, Error> {
        Family::ALL.into_iter().try_for_each(|family| self.write(family))?;
        self.writer.finish(0, self.garbage)
    }
}
