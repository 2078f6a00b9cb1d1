//! Keeping an engine's schedules in step with a folder of DAG files.

mod coordinators;
mod files;
mod ignore;
mod importer;
mod kind;
mod reading;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use musher::schedule::Schedule;
use musher::{Client, Error, Timestamp};

use self::coordinators::Coordinators;
use self::files::Files;
use self::ignore::Syntax;
use self::importer::Wait;
use self::kind::Kind;
use self::walk::{Hidden, Listing};
use super::airflow::read::Stored;
use super::read::paths::{absolute, has_extension};
use super::{Dag, DagFile, FILE_LABEL, ReadOptions};
use crate::oozie::{CoordinatorFile, Oozie};
use crate::{Problem, Report, ServedFile, served};

const ARCHIVE_TAIL_BYTES: u64 = 64 << 10;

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
    /// What the last sync saw, unless it failed.
    seen: Option<Listing>,
    files: Files,
    oozie: Option<Oozie>,
    coordinators: Coordinators,
    registered: BTreeMap<String, Definition>,
    reported: Vec<Report>,
}

/// What a schedule was last defined from.
#[derive(Debug, PartialEq)]
enum Definition {
    Dag(Box<Dag>),
    Coordinator(Box<Schedule>),
}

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
        let (files, oozie, coordinators, registered, reported) = Default::default();
        Ok(Self { path, options, seen: None, files, oozie, coordinators, registered, reported })
    }

    /// Also serves the Oozie coordinators and bundles that its `.properties` files name.
    #[must_use]
    pub fn oozie(self, oozie: Oozie) -> Self {
        Self { oozie: Some(oozie), ..self }
    }

    /// Reads those coordinators and bundles, as [`sync`](Self::sync) would.
    pub fn read_coordinators(&self) -> Vec<CoordinatorFile> {
        let mut all = Coordinators::default();
        self.oozie.iter().for_each(|oozie| _ = all.refresh(&self.list().properties, oozie));
        let unique = without_namesakes(all.all(), BTreeMap::new(), &BTreeMap::new());
        unique.into_iter().map(|(_, file)| file).collect()
    }

    /// The files in it that may have DAGs. [`read`](Self::read) tells of what cannot be found.
    pub fn files(&self) -> Vec<PathBuf> {
        let may_have_dags = |path: &PathBuf| Kind::of(path, &self.options.limits) != Kind::Neither;
        self.list().files.into_iter().filter(may_have_dags).collect()
    }

    /// Reads every DAG file in it, as [`sync`](Self::sync) would. A folder that cannot be read is
    /// among them, with an error and no DAGs.
    pub fn read(&self) -> Vec<DagFile> {
        let (listing, mut files, owners) = (self.list(), Files::default(), BTreeMap::new());
        files.refresh(&listing.files, &self.options, Wait::ForAll);
        let files = without_copies(files.served(&listing.files, &owners), &owners);
        let hidden = self.warn_of_hidden(&listing);
        let zipped = listing.archives.iter().filter_map(|it| warn_of_archive(it));
        let others =
            listing.reports.into_iter().chain(hidden).chain(zipped).map(DagFile::of_report);
        others.chain(files.into_iter().map(|(_, file)| file)).collect()
    }

    /// Registers what is new or edited, and withdraws what is gone. It reads a file again only
    /// if that has changed, or something that it imports or opens. A Python file that is slow to
    /// import is left for a later call.
    pub fn sync(&mut self, client: &Client) -> Result<Vec<Change>, Error> {
        let listing = self.list();
        let options = ReadOptions { variables: Stored::of_engine(client), ..self.options.clone() };
        let mut has_changed = self.files.refresh(&listing.files, &options, Wait::ForQuick);
        if let Some(oozie) = &self.oozie {
            has_changed |= self.coordinators.refresh(&listing.properties, oozie);
        }
        if !has_changed && self.seen.as_ref() == Some(&listing) {
            return Ok(Vec::new());
        }
        self.seen = None;
        let schedules = client.schedules().wait()?;
        let file_of = |labels: &BTreeMap<String, String>| labels.get(FILE_LABEL).map(PathBuf::from);
        let owners =
            schedules.iter().filter_map(|it| Some((it.name.clone(), file_of(&it.labels)?)));
        let owners: BTreeMap<_, _> = owners.collect();

        let (mut reports, mut unread) = (listing.reports.clone(), listing.unread.clone());
        reports.extend(listing.archives.iter().filter_map(|it| warn_of_archive(it)));
        let (mut changes, mut named, mut keepers) = (Vec::new(), BTreeSet::new(), BTreeMap::new());
        let (mut served, mut is_all_read) =
            (Vec::from_iter(reports.iter().map(ServedFile::of)), true);
        for (path, mut file) in without_copies(self.files.served(&listing.files, &owners), &owners)
        {
            let dags = file.dags.iter().map(outline).collect();
            for dag in file.dags {
                keepers.insert(dag.id().to_owned(), path.clone());
                let dag = Definition::Dag(dag.into());
                changes.extend(self.register(client, dag, &mut file.report)?);
            }
            is_all_read &= file.ids.is_some() || !file.report.is_valid();
            served.push(ServedFile { dags, ..ServedFile::of(&file.report) });
            match file.ids {
                Some(ids) => named.extend(ids),
                None => unread.push(path),
            }
            if !file.report.problems.is_empty() && !reports.contains(&file.report) {
                reports.push(file.report);
            }
        }
        for (path, mut file) in without_namesakes(self.coordinators.all(), keepers, &owners) {
            let dags =
                file.coordinators.iter().map(|it| (it.id().into(), BTreeMap::new())).collect();
            for coordinator in &file.coordinators {
                named.insert(coordinator.id().into());
                let schedule = coordinator.schedule().label(FILE_LABEL, path.to_string_lossy());
                changes.extend(self.register(
                    client,
                    Definition::Coordinator(schedule.into()),
                    &mut file.report,
                )?);
            }
            served.push(ServedFile { dags, ..ServedFile::of(&file.report) });
            unread.extend((!file.report.is_valid()).then_some(path));
            reports.extend((!file.report.problems.is_empty()).then_some(file.report));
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
        // A file that is yet to be imported would seem to have been mended.
        if is_all_read {
            served::publish(client, served)?;
        }
        let new = reports.iter().filter(|report| !self.reported.contains(report));
        changes.splice(0..0, new.cloned().map(Change::Reported));
        (self.seen, self.reported) = (Some(listing), reports);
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
            // To read Python would be to run it.
            !has_extension(path, "py")
                && path.canonicalize().is_ok_and(|real| !shown.contains(&real))
                && !DagFile::read(path, &self.options).dags.is_empty()
        })?;
        let name = hidden.strip_prefix(&self.path).unwrap_or(hidden).display();
        let message =
            format!("`{name}` is hidden, so its DAGs are not served; dag-factory would load them");
        let problem = Problem::warning("differs", message)
            .suggest("take the `.` off its name or its folder's, or name it in .airflowignore");
        Some(Report::new(&self.path, vec![problem]))
    }

    /// A DAG that the engine refuses is not remembered, so it is offered, and reported, again.
    fn register(
        &mut self,
        client: &Client,
        definition: Definition,
        report: &mut Report,
    ) -> Result<Option<Change>, Error> {
        let id = match &definition {
            Definition::Dag(dag) => dag.id().to_owned(),
            Definition::Coordinator(schedule) => schedule.name().to_owned(),
        };
        if self.registered.get(&id) == Some(&definition) {
            return Ok(None);
        }
        let schedule = match &definition {
            Definition::Dag(dag) => dag.schedule(self.options.now.unwrap_or_else(Timestamp::now)),
            Definition::Coordinator(schedule) => Schedule::clone(schedule),
        };
        match client.define_schedule(schedule).wait() {
            Ok(()) => {
                self.registered.insert(id.clone(), definition);
                Ok(Some(Change::Registered(id)))
            }
            Err(error @ (Error::Invalid(_) | Error::TooLarge { .. } | Error::Conflict { .. })) => {
                let message = format!("the engine refuses `{id}`: {error}");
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
}

fn outline(dag: &Dag) -> (String, BTreeMap<String, Vec<String>>) {
    let owned = |(task, after): (&str, Vec<&str>)| {
        (task.into(), after.into_iter().map(Into::into).collect())
    };
    (dag.id().into(), dag.downstream().into_iter().map(owned).collect())
}

/// It is no error, since an archive of Python is as often a library that a task sends elsewhere.
fn warn_of_archive(path: &Path) -> Option<Report> {
    // An archive ends with the names of its files.
    let (mut file, mut tail) = (File::open(path).ok()?, Vec::new());
    let start = file.metadata().ok()?.len().saturating_sub(ARCHIVE_TAIL_BYTES);
    file.seek(SeekFrom::Start(start)).and_then(|_| file.read_to_end(&mut tail)).ok()?;
    memchr::memmem::find(&tail, b".py")?;
    let problem =
        Problem::warning("differs", "Musher reads no DAGs from a zip file; Airflow would")
            .suggest("unpack it, or name it in .airflowignore");
    Some(Report::new(path, vec![problem]))
}

/// Of files with the same DAG, the one in `owners` keeps it, so that a copy cannot take over.
fn without_copies(
    mut files: Vec<(PathBuf, DagFile)>,
    owners: &BTreeMap<String, PathBuf>,
) -> Vec<(PathBuf, DagFile)> {
    let mut keepers = BTreeMap::new();
    for (path, file) in &files {
        for id in file.dags.iter().map(Dag::id) {
            keepers.entry(id.to_owned()).or_insert_with(|| path.clone());
        }
        // A loader that is broken keeps its DAGs from the YAML files that it has them from.
        let is_broken_python = file.ids.is_none() && has_extension(path, "py");
        let owned = owners.iter().filter(|_| is_broken_python).map(|(id, _)| id);
        for id in file.ids.iter().flatten().chain(owned).filter(|id| owners.get(*id) == Some(path))
        {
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

/// Like [`without_copies`], for coordinators. `keepers` has the file of each DAG.
fn without_namesakes(
    mut files: Vec<(PathBuf, CoordinatorFile)>,
    mut keepers: BTreeMap<String, PathBuf>,
    owners: &BTreeMap<String, PathBuf>,
) -> Vec<(PathBuf, CoordinatorFile)> {
    let owned = owners.iter().filter(|(id, owner)| {
        let may_have = |file: &CoordinatorFile| {
            !file.report.is_valid() || file.coordinators.iter().any(|it| it.id() == *id)
        };
        files.iter().any(|(path, file)| path == *owner && may_have(file))
    });
    owned.for_each(|(id, owner)| _ = keepers.entry(id.clone()).or_insert_with(|| owner.clone()));
    for (path, CoordinatorFile { coordinators, report, .. }) in &mut files {
        coordinators.retain(|coordinator| {
            let (id, own) = (coordinator.id(), path.display());
            let keeper = keepers.entry(id.into()).or_insert_with(|| path.clone());
            if keeper != path {
                let message = format!("{own} and {} both make a `{id}`", keeper.display());
                let remedy = "rename one, or name its properties in .airflowignore";
                report.problems.insert(0, Problem::error("duplicate-dag", message).suggest(remedy));
            }
            keeper == path
        });
    }
    files
}
