//! The store as of one commit, and the lookups that it answers.

use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

use super::memtable::{Change, Head, Memtable};
use super::rows::{self, Family, Key};
use super::tables::{Row, Span, Stack};
use super::value_log::{Usage, ValueFiles, files_of};
use crate::codec::SummaryRef;
use crate::{Error, Exporter, Filter, Receipt, RunKey, Sink, Summary, Wake};

/// The recent commits, laid over the tables. A clone is cheap, and later commits do not change it.
#[derive(Clone)]
pub(super) struct View {
    /// The latest commits.
    pub(super) active: Arc<Memtable>,
    /// The commits before those, while they are being regrouped.
    pub(super) frozen: Option<Arc<Memtable>>,
    pub(super) stack: Stack,
    /// Every file of the value log that a row refers to.
    pub(super) value_files: Arc<ValueFiles>,
    /// That of the files whose rows are in the tables.
    pub(super) usage: Arc<Usage>,
}

impl Stack {
    pub(super) fn summary(&self, run: RunKey) -> Result<Option<Summary>, Error> {
        let found = self.get(&Family::Summary.key().run(run))?;
        let decode = |row: Row<'_>| Ok(SummaryRef::decode(row.value)?.to_summary(run));
        found.map(|found| found.decode(decode)).transpose()
    }

    pub(super) fn receipts(&self, run: RunKey) -> impl Iterator<Item = Result<Receipt, Error>> {
        let taken = self.lookup(Span::of(Family::Taken.key().run(run)));
        taken.map(|found| found?.decode(|row| rows::receipt_of(row.key)))
    }
}

impl View {
    pub(super) fn new(folder: &Path, recent: Memtable, stack: Stack, usage: Usage) -> Self {
        let value_files =
            files_of(folder, usage.numbers().chain(recent.value_files.keys().copied())).into();
        Self { active: recent.into(), frozen: None, stack, value_files, usage: usage.into() }
    }

    /// The tables alone. While a view has the recent commits, the next one has to copy them.
    pub(super) fn without_recent(self) -> Self {
        Self { active: Arc::default(), frozen: None, ..self }
    }

    pub(super) fn head(&self) -> &Head {
        &self.active.head
    }

    /// Newest first.
    pub(super) fn layers(&self) -> impl Iterator<Item = &Memtable> {
        std::iter::once(&*self.active).chain(self.frozen.as_deref())
    }

    /// A run's changes, newest first.
    fn changes(&self, run: RunKey) -> impl Iterator<Item = &Change> {
        self.layers().filter_map(move |layer| layer.runs.get(&run).map(Arc::as_ref))
    }

    /// Whether any of the newest `depth` layers has a change to this run that is `such`.
    fn changed(&self, run: RunKey, depth: usize, such: impl Fn(&Change) -> bool) -> bool {
        self.layers().take(depth).any(|layer| layer.runs.get(&run).is_some_and(|it| such(it)))
    }

    /// The changes that still count, oldest first, and the tables if they do.
    pub(super) fn since_purge(&self, run: RunKey) -> (Vec<&Change>, Option<&Stack>) {
        let mut changes: Vec<_> = self.changes(run).collect();
        let purge = changes.iter().position(|change| change.purged);
        changes.truncate(purge.map_or(usize::MAX, |at| at + 1));
        changes.reverse();
        (changes, purge.is_none().then_some(&self.stack))
    }

    pub(super) fn summary(&self, run: RunKey) -> Result<Option<Summary>, Error> {
        match self.changes(run).find(|change| change.replaces_summary()) {
            Some(change) => Ok(change.summary()?.map(|summary| summary.to_summary(run))),
            None => self.stack.summary(run),
        }
    }

    pub(super) fn find(&self, id: &str) -> Result<Option<Summary>, Error> {
        let newest = self.newest(Family::Id.key().name(id), |layer| layer.runs_of(id))?;
        newest.map_or(Ok(None), |run| self.summary(run))
    }

    pub(super) fn receipt(&self, id: &str, request_key: &str) -> Result<Option<RunKey>, Error> {
        let subject = Family::Receipt.key().name(id).name(request_key);
        self.newest(subject, |layer| layer.takers(id, request_key))
    }

    /// The newest unpurged run that the tables list under `subject`, or a layer gives.
    fn newest<'a, Runs: Iterator<Item = RunKey>>(
        &'a self,
        subject: Key,
        in_layer: impl Fn(&'a Memtable) -> Runs,
    ) -> Result<Option<RunKey>, Error> {
        let stands = |run, depth| !self.changed(run, depth, |change| change.purged);
        let layers = self.layers().enumerate();
        let recent = layers.filter_map(|(depth, it)| in_layer(it).find(|run| stands(*run, depth)));
        let recent = recent.max();
        let newer = Span::of(subject.clone()).from(recent.map(|run| subject.run(run)));
        for found in self.stack.lookup(newer.backward()) {
            let run = found?.decode(|row| rows::run_of(row.key))?;
            if stands(run, usize::MAX) {
                return Ok(Some(run));
            }
        }
        Ok(recent)
    }

    pub(super) fn receipts(&self, run: RunKey) -> Result<Vec<Receipt>, Error> {
        let (changes, tables) = self.since_purge(run);
        let recent = changes.iter().flat_map(|change| change.receipts.iter().cloned());
        tables.into_iter().flat_map(|tables| tables.receipts(run)).chain(recent.map(Ok)).collect()
    }

    pub(super) fn wakes(&self, after: Option<Wake>, limit: usize) -> Result<Vec<Wake>, Error> {
        let stands = |(_, run): Wake, depth| !self.changed(run, depth, Change::replaces_summary);
        let mut wakes = Vec::new();
        for (depth, layer) in self.layers().enumerate() {
            let later = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
            wakes.extend(layer.wakes.range(later).filter(|it| stands(**it, depth)).take(limit));
        }
        let from = after.map(|wake| rows::wake_key(wake).successor());
        let stored = self.stack.scan(Span::of(Family::Wake.key()).from(from));
        let stored = stored.map(|found| found?.decode(|row| rows::wake_of(row.key)));
        let standing =
            stored.filter(|wake| wake.as_ref().map_or(true, |it| stands(*it, usize::MAX)));
        for wake in standing.take(limit) {
            wakes.push(wake?);
        }
        wakes.sort();
        wakes.truncate(limit);
        Ok(wakes)
    }

    pub(super) fn export(&self, sink: &mut Sink<'_>) -> Result<(), Error> {
        let mut exporter = Exporter::new(sink);
        for summary in self.matching(&Filter::all().oldest_first()) {
            let summary = summary?;
            let run = summary.key;
            exporter.run(summary, self.receipts(run)?, self.history(run).events())?;
            self.blobs(run).try_for_each(|blob| exporter.blob(blob?))?;
        }
        exporter.finish(&self.head().note, RunKey(self.head().last_key))
    }
}
