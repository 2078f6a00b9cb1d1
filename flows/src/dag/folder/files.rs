//! A folder's files as they were last read, and which of them are served.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::importer::{Importer, Wait};
use super::kind::Kind;
use super::reading::{Reading, Stamp, Stamps, stamp};
use crate::Report;
use crate::dag::airflow::read::NO_AIRFLOW;
use crate::dag::{DagFile, ReadOptions};

#[derive(Debug, Default)]
pub(super) struct Files {
    entries: BTreeMap<PathBuf, Entry>,
    importer: Importer,
}

#[derive(Debug)]
struct Entry {
    stamp: Stamp,
    kind: Kind,
    reading: Option<Reading>,
    /// Whether it has changed since its latest reading began.
    is_edited: bool,
}

impl Files {
    /// Reads those of the listed files that are new, or whose text or inputs have changed. It tells
    /// whether anything is different.
    pub(super) fn refresh(&mut self, paths: &[PathBuf], options: &ReadOptions, wait: Wait) -> bool {
        let mut has_changed = self.look_at(paths, options);
        let mut stamps = Stamps::default();
        for (path, entry) in self.entries.iter_mut().filter(|(_, entry)| entry.kind.is_yaml()) {
            if entry.take_turn(&mut stamps, options) {
                (entry.reading, has_changed) = (Some(Reading::of(path, options)), true);
            }
        }
        // A folder of YAML DAGs needs no Airflow for the files that hold their functions.
        let functions: HashSet<_> = self.inputs(Kind::is_yaml).cloned().collect();
        let mut due = Vec::new();
        for (path, entry) in &mut self.entries {
            let holds_functions = entry.kind == Kind::OtherPython && functions.contains(path);
            if !entry.kind.is_python() || holds_functions {
                has_changed |= !entry.kind.is_yaml() && entry.reading.take().is_some();
            } else if !self.importer.is_reading(path) && entry.take_turn(&mut stamps, options) {
                due.push(path.clone());
            }
        }
        for (path, reading) in self.importer.read(due, options, wait) {
            if let Some(entry) = self.entries.get_mut(&path) {
                (entry.reading, has_changed) = (Some(reading), true);
            }
        }
        has_changed
    }

    /// Those to serve, in the order of `paths`. One that is yet to be read has no DAGs and no ids.
    /// `owners` has the file that each schedule came from.
    pub(super) fn served(
        &self,
        paths: &[PathBuf],
        owners: &BTreeMap<String, PathBuf>,
    ) -> Vec<(PathBuf, DagFile)> {
        let has_dags = |is_kind: fn(Kind) -> bool| {
            self.read_as(is_kind).any(|file| file.ids.as_ref().is_some_and(|ids| !ids.is_empty()))
        };
        let has_yaml_dags = self.read_as(Kind::is_yaml).any(|file| !file.dags.is_empty());
        let has_python_dags =
            has_dags(Kind::is_python) || self.entries.values().any(|it| it.kind == Kind::Python);
        let awaits_loader =
            self.entries.values().any(|it| it.kind == Kind::Loader && it.reading.is_none());
        let inputs: HashSet<_> = self.inputs(Kind::is_python).collect();
        let imported: HashSet<_> = inputs.into_iter().flat_map(|it| it.canonicalize()).collect();
        let owning: BTreeSet<_> = owners.values().collect();

        let serve = |path: &PathBuf| {
            let Entry { kind, reading, .. } = self.entries.get(path)?;
            let unread = || DagFile::of_report(Report::new(path, Vec::new()));
            let Some(Reading { file, .. }) = reading else {
                return self.importer.is_reading(path).then(unread);
            };
            let is_passed_over = match kind {
                Kind::Yaml | Kind::OtherYaml if awaits_loader => return Some(unread()),
                Kind::Yaml | Kind::OtherYaml if is_among(path, &imported) => true,
                _ if owning.contains(path) => false,
                Kind::OtherYaml => has_python_dags && file.dags.is_empty(),
                Kind::Loader | Kind::OtherPython => has_yaml_dags && lacks_airflow(file),
                _ => false,
            };
            (!is_passed_over && !file.is_mere_module()).then(|| file.clone())
        };
        paths.iter().filter_map(|path| Some((path.clone(), serve(path)?))).collect()
    }

    /// Notes which files are new, edited or gone, and tells whether any is.
    fn look_at(&mut self, paths: &[PathBuf], options: &ReadOptions) -> bool {
        let mut has_changed = false;
        for path in paths {
            let stamp = stamp(path);
            if self.entries.get(path).is_none_or(|entry| entry.stamp != stamp) {
                let reading = self.entries.remove(path).and_then(|entry| entry.reading);
                let kind = Kind::of(path, &options.limits);
                self.entries.insert(path.clone(), Entry { stamp, kind, reading, is_edited: true });
                has_changed = true;
            }
        }
        if self.entries.len() > paths.len() {
            let listed: HashSet<_> = paths.iter().collect();
            self.entries.retain(|path, _| listed.contains(path));
            has_changed = true;
        }
        has_changed
    }

    fn read_as(&self, is_kind: fn(Kind) -> bool) -> impl Iterator<Item = &DagFile> {
        let entries = self.entries.values().filter(move |entry| is_kind(entry.kind));
        entries.filter_map(|entry| Some(&entry.reading.as_ref()?.file))
    }

    fn inputs(&self, is_kind: fn(Kind) -> bool) -> impl Iterator<Item = &PathBuf> {
        self.read_as(is_kind).flat_map(|file| &file.inputs)
    }
}

impl Entry {
    /// Whether it must be read now.
    fn take_turn(&mut self, stamps: &mut Stamps, options: &ReadOptions) -> bool {
        std::mem::take(&mut self.is_edited)
            || self.reading.as_ref().is_none_or(|reading| !reading.holds(stamps, options))
    }
}

fn is_among(path: &Path, real_paths: &HashSet<PathBuf>) -> bool {
    path.canonicalize().is_ok_and(|real| real_paths.contains(&real))
}

fn lacks_airflow(file: &DagFile) -> bool {
    file.report.errors().any(|problem| problem.code == NO_AIRFLOW)
}
