//! Keeping an engine's schedules in step with a folder of DAG files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use musher::{Client, Error, Timestamp};

use super::read::{has_extension, holds_defaults};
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
    path: PathBuf,
    options: ReadOptions,
    /// Each file's size and time at the last sync.
    stamps: Option<BTreeMap<PathBuf, (u64, Option<SystemTime>)>>,
    registered: BTreeMap<String, Dag>,
    reported: Vec<Report>,
}

/// Something that a [`Folder::sync`] did or found.
#[derive(Debug)]
#[non_exhaustive]
pub enum Change {
    /// The DAG with this id is new or edited, and its schedule now follows it.
    Registered(String),
    /// The DAG with this id is gone, so its schedule starts no more runs.
    Withdrawn(String),
    /// A file has new errors or warnings. With an error, its DAGs go on as they last were.
    Reported(Report),
}

impl Folder {
    /// Names the folder, which must exist. Its subfolders count too, except hidden ones.
    pub fn new(path: impl AsRef<Path>, options: ReadOptions) -> std::io::Result<Self> {
        let path = path.as_ref().canonicalize()?;
        path.read_dir()?;
        let options = ReadOptions { root: Some(path.clone()), ..options };
        Ok(Self { path, options, stamps: None, registered: BTreeMap::new(), reported: Vec::new() })
    }

    /// The DAG files in it now.
    pub fn files(&self) -> Vec<PathBuf> {
        self.stamps().into_keys().filter(|path| self.is_dag_file(path)).collect()
    }

    /// Registers what is new or edited, and withdraws what is gone. It reads no file unless one
    /// has changed.
    pub fn sync(&mut self, client: &Client) -> Result<Vec<Change>, Error> {
        let stamps = self.stamps();
        if self.stamps.as_ref() == Some(&stamps) {
            return Ok(Vec::new());
        }
        let (mut changes, mut reports, mut owners) = (Vec::new(), Vec::new(), BTreeMap::new());
        let mut files = self.files();
        // A copy of a file must not take the original's DAGs over.
        let owning: BTreeSet<_> =
            self.registered.values().map(|dag| dag.about.file.clone()).collect();
        files.sort_by_key(|path| !owning.contains(path));
        for path in files {
            let DagFile { dags, mut report } = DagFile::read(&path, &self.options);
            for dag in dags {
                let (id, owner) = (
                    dag.id().to_owned(),
                    owners.entry(dag.id().to_owned()).or_insert(path.clone()),
                );
                if *owner != path {
                    let message = format!("the DAG `{id}` is also in {}", owner.display());
                    report
                        .problems
                        .insert(0, Problem::error("duplicate-dag", message).suggest("rename one"));
                } else if self.registered.get(&id) != Some(&dag) {
                    match client
                        .define_schedule(
                            dag.schedule(self.options.now.unwrap_or_else(Timestamp::now)),
                        )
                        .wait()
                    {
                        Ok(()) => changes.push(Change::Registered(id.clone())),
                        Err(
                            error @ (Error::Invalid(_)
                            | Error::TooLarge { .. }
                            | Error::Conflict { .. }),
                        ) => {
                            report.problems.insert(0, Problem::error("refused", error));
                        }
                        Err(error) => return Err(error),
                    }
                    self.registered.insert(id, dag);
                }
            }
            reports.extend(Some(report).filter(|report| !report.problems.is_empty()));
        }
        changes.extend(self.withdraw_others(client, &owners, &reports)?);
        let new = reports.iter().filter(|report| !self.reported.contains(report));
        changes.splice(0..0, new.cloned().map(Change::Reported));
        (self.stamps, self.reported) = (Some(stamps), reports);
        Ok(changes)
    }

    fn withdraw_others(
        &mut self,
        client: &Client,
        defined: &BTreeMap<String, PathBuf>,
        reports: &[Report],
    ) -> Result<Vec<Change>, Error> {
        let is_broken = |file: &Path| {
            reports.iter().any(|it| !it.is_valid() && (it.path == file || holds_defaults(&it.path)))
        };
        let mut changes = Vec::new();
        for schedule in client.schedules().wait()? {
            let Some(file) = schedule.labels.get(FILE_LABEL).map(Path::new) else { continue };
            let reason = format!("it is no longer in {}", file.display());
            let is_gone = file.starts_with(&self.path) && !defined.contains_key(&schedule.name);
            if is_gone && !is_broken(file) && schedule.note.as_ref() != Some(&reason) {
                client.schedule(&schedule.name).withdraw(reason).wait()?;
                self.registered.remove(&schedule.name);
                changes.push(Change::Withdrawn(schedule.name));
            }
        }
        Ok(changes)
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

    /// Links to folders are not followed, so the walk cannot go round.
    fn stamps(&self) -> BTreeMap<PathBuf, (u64, Option<SystemTime>)> {
        let (mut stamps, mut folders) = (BTreeMap::new(), vec![self.path.clone()]);
        while let Some(folder) = folders.pop() {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            for entry in entries.filter(|it| !it.file_name().as_encoded_bytes().starts_with(b".")) {
                let path = entry.path();
                let is_script = has_extension(&path, "sh") || has_extension(&path, "bash");
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(path);
                } else if (is_script || DagFile::is_named_like_one(&path))
                    && let Ok(file) = path.metadata()
                    && file.is_file()
                {
                    stamps.insert(path, (file.len(), file.modified().ok()));
                }
            }
        }
        stamps
    }
}
