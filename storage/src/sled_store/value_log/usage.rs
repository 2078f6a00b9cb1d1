//! How much of each file the tables refer to, and so which files to rewrite.

use std::collections::BTreeMap;

use super::Location;
use crate::RunKey;
use crate::codec::{Malformed, Put, Reader};

/// Files are rewritten while one byte in this many is garbage.
const GARBAGE_SHARE: u64 = 4;

/// Regrouping waits for a rewrite, so each copies about this much at most.
const COPIED_BYTES_MAX: u64 = 16 << 20;

/// By the number of the file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage(BTreeMap<u64, FileUsage>);

#[derive(Clone, Copy, Debug)]
pub(super) struct FileUsage {
    bytes: u64,
    live_bytes: u64,
    /// The lowest and highest run that have had a blob in it.
    pub(super) runs: (RunKey, RunKey),
}

impl FileUsage {
    fn garbage(self) -> u64 {
        self.bytes.saturating_sub(self.live_bytes)
    }
}

impl Usage {
    pub(crate) fn numbers(&self) -> impl Iterator<Item = u64> {
        self.0.keys().copied()
    }

    /// The bytes in use of each file that has any.
    pub(crate) fn live_bytes(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().map(|(number, it)| (*number, it.live_bytes)).filter(|(_, bytes)| *bytes > 0)
    }

    /// Notes that a file is at least this long.
    pub(crate) fn note_length(&mut self, file: u64, bytes: u64) {
        let usage = self.of(file);
        usage.bytes = usage.bytes.max(bytes);
    }

    pub(crate) fn add(&mut self, run: RunKey, blob: Location) {
        self.note_length(blob.file, blob.end());
        let usage = self.of(blob.file);
        usage.live_bytes = usage.live_bytes.saturating_add(blob.length);
        usage.runs = (usage.runs.0.min(run), usage.runs.1.max(run));
    }

    pub(crate) fn subtract(&mut self, blob: Location) {
        let usage = self.of(blob.file);
        usage.live_bytes = usage.live_bytes.saturating_sub(blob.length);
    }

    pub(super) fn remove(&mut self, file: u64) -> Option<FileUsage> {
        self.0.remove(&file)
    }

    fn of(&mut self, file: u64) -> &mut FileUsage {
        let runs = (RunKey(u64::MAX), RunKey(0));
        self.0.entry(file).or_insert(FileUsage { bytes: 0, live_bytes: 0, runs })
    }

    /// The files to retire next. A `thorough` plan leaves no garbage, if the copies `fit`.
    ///
    /// Runs are mostly purged in the order that they were written, so a file that is left alone
    /// for a while usually has nothing to copy.
    pub(crate) fn plan(&self, thorough: bool, fit: impl Fn(u64) -> bool) -> Vec<u64> {
        let mut files: Vec<_> = self.0.iter().filter(|(_, it)| it.garbage() > 0).collect();
        files.sort_by_key(|(_, it)| u128::from(it.live_bytes) * 1000 / u128::from(it.bytes));
        let mut garbage: u64 = files.iter().map(|(_, it)| it.garbage()).sum();
        let bytes: u64 = self.0.values().map(|it| it.bytes).sum();
        let tolerated = if thorough { 0 } else { bytes / GARBAGE_SHARE };
        let (mut chosen, mut copied) = (Vec::new(), 0);
        for (number, usage) in files {
            let is_due = garbage > tolerated && copied < COPIED_BYTES_MAX;
            if usage.live_bytes == 0 || (is_due && fit(copied + usage.live_bytes)) {
                chosen.push(*number);
                (garbage, copied) = (garbage - usage.garbage(), copied + usage.live_bytes);
            }
        }
        chosen
    }

    /// Nothing may follow.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        for (number, FileUsage { bytes, live_bytes, runs }) in &self.0 {
            let fields = [*number, *bytes, *live_bytes, runs.0.0, runs.1.0];
            fields.into_iter().for_each(|field| out.put_number(field));
        }
    }

    pub(crate) fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let mut files = BTreeMap::new();
        while !reader.rest().is_empty() {
            let (number, bytes, live_bytes) =
                (reader.number()?, reader.number()?, reader.number()?);
            let runs = (RunKey(reader.number()?), RunKey(reader.number()?));
            files.insert(number, FileUsage { bytes, live_bytes, runs });
        }
        Ok(Self(files))
    }
}
