//! Keeping an engine's schedules in step with a folder of DAG files.

mod ignore;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use musher::{Client, Error, Timestamp};

use self::ignore::Syntax;
use self::walk::{Hidden, Listing};
use super::read::paths::{absolute, has_extension, holds_defaults};
use super::{Dag, DagFile, FILE_LABEL, ReadOptions};
use crate::{Problem, Report, Source};

/// A folder of DAG files. Call [`sync`](Self::sync) every second or two.
///
/// ```
/// # use musher_flows::dag::{Change, Folder, ReadOptions};
/// # fn watch(client: &musher::Client) -> Result<(), Box<dyn std::error::Error>> {
/// let mut folder = Folder::new("dags", ReadOptions::default())?;
/// loop {
///     for change in folder.sync(client)? {
///         if let Change::Reported(report) = change {
///             eprintln!("{report}");
///         }
///     }
///     std::thread::sleep(std::time::Duration::from_secs(1));
/// }
/// # }
/// ```
#[derive(Debug)]
pub struct Folder {
    /// It is not resolved, so a link in it is followed afresh at each look.
    path: PathBuf,
    options: ReadOptions,
    /// What the last sync saw.
    seen: Option<(Listing, BTreeMap<PathBuf, Option<Stamp>>)>,
    /// The defaults, scripts and modules that the last sync looked for.
    inputs: BTreeSet<PathBuf>,
    registered: BTreeMap<String, Dag>,
    reported: Vec<Report>,
}

/// A file's identity, size and times. A deploy may keep the size and the time of writing.
type Stamp = ([u64; 3], [i64; 4]);

/// Something that a [`Folder::sync`] did or found.
#[derive(Debug)]
#[non_exhaustive]
pub enum Change {
    /// The DAG with this id is new or edited, and its schedule now follows it.
    Registered(String),
    /// The DAG with this id is gone, so its schedule starts no more runs.
    Withdrawn(String),
    /// A file or a folder has new errors or warnings. A DAG that an error keeps from being read
    /// goes on as it last was.
    Reported(Report),
}

impl Folder {
    /// Names the folder, which must exist. Its subfolders and links count too, except hidden ones
    /// and those that an `.airflowignore` names.
    pub fn new(path: impl AsRef<Path>, options: ReadOptions) -> std::io::Result<Self> {
        let path = absolute(path.as_ref());
        path.read_dir()?;
        let options = ReadOptions { root: options.root.or(Some(path.clone())), ..options };
        let (inputs, registered, reported) = Default::default();
        Ok(Self { path, options, seen: None, inputs, registered, reported })
    }

    /// The DAG files that can be found in it now. [`read`](Self::read) tells of what cannot.
    pub fn files(&self) -> Vec<PathBuf> {
        self.list().files.into_iter().filter(|path| self.is_dag_file(path)).collect()
    }

    /// Reads every DAG file in it, as [`sync`](Self::sync) would. A folder that cannot be read is
    /// among them, with an error and no DAGs.
    pub fn read(&self) -> Vec<DagFile> {
        let listing = self.list();
        let files = self.read_files(&listing, &BTreeMap::new());
        let hidden = self.warn_of_hidden(&listing);
        let others = listing.reports.into_iter().chain(hidden).map(DagFile::of_report);
        others.chain(files.into_iter().map(|(_, file)| file)).collect()
    }

    /// Registers what is new or edited, and withdraws what is gone. It reads no DAG's file unless
    /// something has changed.
    pub fn sync(&mut self, client: &Client) -> Result<Vec<Change>, Error> {
        let listing = self.list();
        let watched = listing.files.iter().chain(&self.inputs);
        let stamps = watched.map(|path| (path.clone(), stamp(path))).collect();
        let seen = (listing, stamps);
        if self.seen.as_ref() == Some(&seen) {
            return Ok(Vec::new());
        }
        let schedules = client.schedules().wait()?;
        let file_of = |labels: &BTreeMap<String, String>| labels.get(FILE_LABEL).map(PathBuf::from);
        let owners =
            schedules.iter().filter_map(|it| Some((it.name.clone(), file_of(&it.labels)?)));
        let owners: BTreeMap<_, _> = owners.collect();

        let (mut reports, mut unread) = (seen.0.reports.clone(), seen.0.unread.clone());
        let (mut changes, mut named, mut inputs) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for (path, mut file) in self.read_files(&seen.0, &owners) {
            for dag in file.dags {
                changes.extend(self.register(client, dag, &mut file.report)?);
            }
            inputs.extend(file.inputs);
            match file.ids {
                Some(ids) => named.extend(ids),
                None => unread.push(path),
            }
            if !file.report.problems.is_empty() && !reports.contains(&file.report) {
                reports.push(file.report);
            }
        }
        for schedule in schedules.into_iter().filter(|it| !named.contains(&it.name)) {
            let Some(file) = owners.get(&schedule.name) else { continue };
            let reason = format!("it is no longer in {}", file.display());
            if self.is_gone(file, &unread) && schedule.note.as_ref() != Some(&reason) {
                client.schedule(&schedule.name).withdraw(reason).wait()?;
                self.registered.remove(&schedule.name);
                changes.push(Change::Withdrawn(schedule.name));
            }
        }
        let new = reports.iter().filter(|report| !self.reported.contains(report));
        changes.splice(0..0, new.cloned().map(Change::Reported));
        (self.seen, self.inputs, self.reported) = (Some(seen), inputs, reports);
        Ok(changes)
    }

    fn list(&self) -> Listing {
        walk::list(&self.path, Syntax::from_environment(), Hidden::Skipped, &self.options.limits)
    }

    /// Editors and deploys keep copies under hidden names, which dag-factory would run.
    fn warn_of_hidden(&self, shown: &Listing) -> Option<Report> {
        let shown: BTreeSet<_> = shown.files.iter().flat_map(|it| it.canonicalize()).collect();
        let (syntax, limits) = (Syntax::from_environment(), &self.options.limits);
        let all = walk::list(&self.path, syntax, Hidden::Listed, limits).files;
        let hidden = all.iter().find(|path| {
            path.canonicalize().is_ok_and(|real| !shown.contains(&real))
                && !DagFile::read(path, &self.options).dags.is_empty()
        })?;
        let name = hidden.strip_prefix(&self.path).unwrap_or(hidden).display();
        let message =
            format!("`{name}` is hidden, so its DAGs are not served; dag-factory would load them");
        let problem = Problem::warning("differs", message)
            .suggest("take the `.` off its name or its folder's, or name it in .airflowignore");
        Some(Report::new(&self.path, vec![problem]))
    }

    /// Of files with the same DAG, the one in `owners` keeps it, so that a copy cannot take over.
    fn read_files(
        &self,
        listing: &Listing,
        owners: &BTreeMap<String, PathBuf>,
    ) -> Vec<(PathBuf, DagFile)> {
        let paths = listing.files.iter().filter(|path| self.is_dag_file(path));
        let mut files: Vec<_> =
            paths.map(|it| (it.clone(), DagFile::read(it, &self.options))).collect();
        let mut keepers = BTreeMap::new();
        for (path, file) in &files {
            for id in file.dags.iter().map(Dag::id) {
                keepers.entry(id.to_owned()).or_insert_with(|| path.clone());
            }
            for id in file.ids.iter().flatten().filter(|id| owners.get(*id) == Some(path)) {
                keepers.insert(id.clone(), path.clone());
            }
        }
        for (path, DagFile { dags, report, .. }) in &mut files {
            for copy in dags.extract_if(.., |dag| keepers[dag.id()] != *path) {
                let (id, keeper) = (copy.id(), keepers[copy.id()].display());
                let problem =
                    Problem::error("duplicate-dag", format!("the DAG `{id}` is also in {keeper}"));
                report.problems.insert(0, problem.suggest("rename one"));
            }
        }
        files
    }

    /// A DAG that the engine refuses is not remembered, so it is offered, and reported, again.
    fn register(
        &mut self,
        client: &Client,
        dag: Dag,
        report: &mut Report,
    ) -> Result<Option<Change>, Error> {
        let id = dag.id().to_owned();
        if self.registered.get(&id) == Some(&dag) {
            return Ok(None);
        }
        let schedule = dag.schedule(self.options.now.unwrap_or_else(Timestamp::now));
        match client.define_schedule(schedule).wait() {
            Ok(()) => {
                self.registered.insert(id.clone(), dag);
                Ok(Some(Change::Registered(id)))
            }
            Err(error @ (Error::Invalid(_) | Error::TooLarge { .. } | Error::Conflict { .. })) => {
                let message = format!("the engine refuses the DAG `{id}`: {error}");
                report.problems.insert(0, Problem::error("refused", message));
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Whether the file of a DAG that was not found belongs here, and nothing hid it. It may have
    /// been registered through another path to this folder.
    fn is_gone(&self, file: &Path, unread: &[PathBuf]) -> bool {
        let Ok(real) = self.path.canonicalize() else { return false };
        let is_this = |folder: &&Path| folder.canonicalize().is_ok_and(|it| it == real);
        let inner =
            file.ancestors().filter(is_this).last().and_then(|it| file.strip_prefix(it).ok());
        inner.is_some_and(|inner| !unread.iter().any(|it| self.path.join(inner).starts_with(it)))
    }

    /// Python files are mostly tasks' functions, so only one that builds a DAG is reported.
    fn is_dag_file(&self, path: &Path) -> bool {
        let builds_dag = |source: Source| {
            let text = source.text();
            text.contains("airflow") && (text.contains("DAG(") || text.contains("@dag"))
        };
        if has_extension(path, "py") {
            return Source::read(path, &self.options.limits).is_ok_and(builds_dag);
        }
        DagFile::is_named_like_one(path) && !holds_defaults(path)
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    let it = path.metadata().ok()?;
    Some((
        [it.dev(), it.ino(), it.len()],
        [it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()],
    ))
}
