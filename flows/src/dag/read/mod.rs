//! Reading a DAG file. The modules here read dag-factory's YAML.

mod bash;
mod callbacks;
mod compose;
mod dag;
mod dates;
mod defaults;
mod groups;
mod keys;
mod mapping;
mod oozie;
mod order;
mod params;
pub(super) mod paths;
pub(super) mod priority;
mod python;
mod reader;
mod references;
mod signature;
mod standard;
mod task;
mod times;
mod timetable;
mod tree;
mod unsupported;
mod values;
mod yaml;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use musher::schedule::Zone;
use musher::{History, Timestamp};

use self::defaults::Defaults;
use self::keys::Setting;
use self::paths::{absolute, has_extension, holds_defaults};
use self::reader::Reader;
use self::tree::Place;
use super::airflow::{self, read::Import, read::Stored};
use super::data::Data;
use super::model::Dag;
use crate::{FileLimits, Problem, Report, Severity, Source, offer};

/// Airflow's limit.
const NAME_CHARS_MAX: usize = 250;

/// The DAGs of a YAML or Python file, and what is wrong with it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DagFile {
    /// In the order of the file. A DAG that has an error is left out, and the others are not.
    pub dags: Vec<Dag>,
    /// Its errors and warnings.
    pub report: Report,
    /// The other files that it would be read differently for a change in.
    pub(super) inputs: BTreeSet<PathBuf>,
    /// The ids of its DAGs, broken ones included. They are unknown if the whole file is broken.
    pub(super) ids: Option<HashSet<String>>,
    pub(super) import: Import,
}

/// How a file is read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReadOptions {
    /// How large it may be.
    pub limits: FileLimits,
    /// What dates such as `2 days` count from. By default, the time of reading.
    pub now: Option<Timestamp>,
    /// The reader's own zone, for warnings about `ds`. By default, UTC.
    pub local_zone: Zone,
    /// The folder of DAGs that the file is in. Defaults are taken from each folder up to it, and
    /// Python imports from it. By default it is the nearest folder named `dags`, or else the
    /// outermost with a `defaults.yml` that belongs to the file's owner.
    pub root: Option<PathBuf>,
    /// The Python that has Airflow, for a `.py` file. By default it is the
    /// [process's own](super::set_default_python).
    pub python: Option<PathBuf>,
    /// Whose defaults a `.py` file gets if it does not show which Airflow it was written for.
    /// Without one, such a file is refused if its dates would differ.
    pub airflow: Option<AirflowVersion>,
    /// Whether the DAGs will only be run by hand. Then what Musher lacks to start them as their
    /// file says is only a warning.
    pub by_hand: bool,
    /// The variables that tasks have set, which a `.py` file may read as it is imported.
    pub(super) variables: Stored,
}

/// A generation of Airflow, with its own defaults for a DAG's dates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AirflowVersion {
    /// Airflow 1 or 2: a run covers the interval before it, and missed runs are caught up.
    Two,
    /// A run is dated by the time at which it fires, and only the latest missed run is made up.
    Three,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            limits: FileLimits::default(),
            now: None,
            local_zone: Zone::utc(),
            root: None,
            python: None,
            airflow: None,
            by_hand: false,
            variables: Stored::default(),
        }
    }
}

impl ReadOptions {
    /// Lets a `.py` file read the variables that tasks have set. If one looks for any, `find` is
    /// asked once for the history of the run with a given id, which keeps them.
    /// [`Folder::sync`](super::Folder::sync) needs none of this, and asks its engine.
    pub fn find_variables<E: std::fmt::Display>(
        &mut self,
        find: impl FnOnce(&str) -> Result<Option<History>, E> + Send + 'static,
    ) {
        self.variables = Stored::of_history(find);
    }
}

impl DagFile {
    /// Whether a path is for this reader, going by its name: `.yml`, `.yaml` or `.py`.
    pub fn is_named_like_one(path: &Path) -> bool {
        ["yml", "yaml", "py"].iter().any(|extension| has_extension(path, extension))
    }

    /// Reads a file. A YAML file is read with each `defaults.yml` from its folder up to the
    /// [root](ReadOptions::root), and nothing is run. A Python file is imported, and so is run.
    pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Self {
        Self::read_in_folder(path.as_ref(), options).or_no_dag()
    }

    /// Like [`read`](Self::read), but a Python file need not make a DAG.
    pub(super) fn read_in_folder(path: &Path, options: &ReadOptions) -> Self {
        let file = absolute(path);
        let root = options.root.as_deref().map_or_else(|| paths::likely_root(&file), absolute);
        if has_extension(path, "py") {
            return airflow::read::read(path, [&file, &root], options);
        }
        let reader = Reader::new(options.limits.bytes.saturating_mul(2));
        let files = [path.into()].into_iter().chain(paths::defaults_files(&reader, &file, &root));
        let sources = files.map(|file: PathBuf| Source::read(&file, &options.limits));
        let sources = match sources.collect::<Result<Vec<_>, _>>() {
            Ok(sources) => sources,
            Err(report) => return Self { inputs: reader.looked_for(), ..Self::of_report(report) },
        };
        let (dags, ids) = read_dags(&reader, &sources, [&file, &root], options).unzip();
        let inputs = reader.looked_for();
        let mut problems = reader.finish();
        problems.sort_by_key(|(place, problem)| (problem.severity != Severity::Error, *place));
        let placed = problems.into_iter().map(|(place, problem)| locate(&sources, place, problem));
        Self {
            dags: dags.unwrap_or_default(),
            report: Report::new(path, placed.collect()),
            inputs,
            ids,
            import: Import::default(),
        }
    }

    /// A file that was named must have one.
    fn or_no_dag(mut self) -> Self {
        if self.is_mere_module() {
            let remedy = "make it in a `with`, keep it in a global, or call its `@dag` function";
            let problem = Problem::error("no-dag", "the file defines no DAG");
            self.report.problems.push(problem.suggest(remedy));
        }
        self
    }

    /// Whether it is a Python file that could be imported, and made no DAG.
    pub(super) fn is_mere_module(&self) -> bool {
        self.ids.as_ref().is_some_and(HashSet::is_empty) && has_extension(&self.report.path, "py")
    }

    pub(super) fn of_report(report: Report) -> Self {
        Self {
            dags: Vec::new(),
            report,
            inputs: BTreeSet::new(),
            ids: None,
            import: Import::default(),
        }
    }

    /// The DAG with this id, or else the only one. An error in another DAG of the file does not
    /// keep a named one from being chosen.
    pub fn choose(&self, id: Option<&str>) -> Result<&Dag, musher::Error> {
        if let Some(named) = self.dags.iter().find(|dag| Some(dag.id()) == id) {
            return Ok(named);
        }
        let ids = self.dags.iter().map(Dag::id);
        let problem = match (id, &self.dags[..]) {
            _ if !self.report.is_valid() => {
                return Err(musher::Error::Invalid(self.report.to_string()));
            }
            (None, [only]) => return Ok(only),
            (None, _) => {
                format!("has several DAGs; name one of {}", ids.collect::<Vec<_>>().join(", "))
            }
            (Some(id), _) => format!("has no DAG `{id}`; {}", offer(id, ids)),
        };
        Err(musher::Error::Invalid(format!("{} {problem}", self.report.path.display())))
    }
}

/// What a variable's value stands for, if it is a list, a map or quoted text.
pub(super) fn data_in(value: &str) -> Option<Data> {
    Setting::root(&Reader::new(usize::MAX), yaml::parse_value(value)?).data()
}

/// `sources` are the file, then its defaults from the nearest on. `paths` are its own and the root.
fn read_dags(
    reader: &Reader,
    sources: &[Source],
    paths: [&Path; 2],
    options: &ReadOptions,
) -> Option<(Vec<Dag>, HashSet<String>)> {
    let mut roots = Vec::new();
    for (file, source) in sources.iter().enumerate() {
        let parsed = yaml::parse(source.text(), file, &options.limits);
        reader.admit(parsed.as_ref().err())?;
        roots.push(parsed.ok()?.map(|node| Setting::root(reader, node)));
    }
    let root = roots.remove(0);
    // This may be in no DAG, so it stops none here.
    reader.admit(root.as_ref().and_then(|root| root.node.fault.as_ref()));
    if holds_defaults(sources[0].path()) {
        return None;
    }
    let mut entries = root.map(|root| root.members()).unwrap_or_default();
    let default = entries.extract_if(.., |it| it.name() == "default").last();
    let files: Vec<_> = roots.into_iter().flatten().collect();
    let defaults = reader.apart(|| Defaults::new(default.as_ref(), &files))?;
    entries.retain(is_dag);
    if entries.is_empty() || entries.iter().any(|it| it.name() == "tasks") {
        let remedy = "begin with a DAG's id, and indent its `schedule` and `tasks` under it";
        return reader.refuse(
            Place { file: 0, line: 1 },
            "no-dag",
            "the file defines no DAG",
            remedy,
        );
    }
    let mut ids = HashSet::new();
    let mut read = |entry: &Setting<'_>| {
        let id = entry.of_key().text()?;
        let is_first = ids.insert(id.clone());
        reader.admit(entry.node.fault.as_ref())?;
        check_name(reader, entry.place, &id)?;
        if !is_first {
            return entry.refuse(
                "duplicate-key",
                format!("two DAGs are named `{id}`"),
                "rename one",
            );
        }
        dag::read(id, paths, &defaults.under(entry)?, options)
    };
    let dags = entries.iter().filter_map(|entry| reader.apart(|| read(entry))).collect();
    // Past a limit, not even the ids were read.
    (!reader.is_spent()).then_some((dags, ids))
}

fn is_dag(entry: &Setting<'_>) -> bool {
    if entry.name() == "task_groups" {
        entry.warn("unused-key", "these groups are in no DAG", "indent them under one");
        return false;
    }
    // Compose's convention for a key that only holds anchors.
    let holds_anchors = entry.name().starts_with("x-");
    if holds_anchors && entry.node.member("tasks").is_some() {
        let message = "a key that begins with `x-` is no DAG here, though it is in dag-factory";
        entry.differs(message, "if it should run, rename it");
    }
    !holds_anchors
}

fn check_name(reader: &Reader, place: Place, name: &str) -> Option<()> {
    let is_plain = name.chars().all(|it| it.is_alphanumeric() || "_-.".contains(it));
    if is_plain && (1..=NAME_CHARS_MAX).contains(&name.chars().count()) {
        return Some(());
    }
    let remedy = format!("use up to {NAME_CHARS_MAX} letters, digits, `_`, `-` and `.`");
    reader.refuse(place, "bad-name", format!("`{name:.60}` cannot be a name"), remedy)
}

/// A report has the lines of one file, so a place among the defaults goes into the message.
fn locate(sources: &[Source], place: Place, mut problem: Problem) -> Problem {
    let source = &sources[place.file];
    if place.file == 0 {
        return source.place(source.offset_of_line(place.line), problem);
    }
    problem.message = format!("{}:{}: {}", source.path().display(), place.line, problem.message);
    problem
}
