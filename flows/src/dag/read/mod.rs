//! Reading dag-factory's YAML.

mod bash;
mod compose;
mod dag;
mod dates;
mod defaults;
mod groups;
mod keys;
mod oozie;
mod order;
mod params;
pub(super) mod paths;
mod priority;
mod python;
mod reader;
mod references;
mod signature;
mod task;
mod times;
mod timetable;
mod tree;
mod unsupported;
mod values;
mod yaml;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use musher::Timestamp;
use musher::schedule::Zone;

use self::defaults::Defaults;
use self::keys::Setting;
use self::paths::{absolute, has_extension, holds_defaults};
use self::reader::Reader;
use self::tree::Place;
use super::data::Data;
use super::model::Dag;
use crate::{FileLimits, Problem, Report, Severity, Source, offer};

/// Airflow's limit.
const NAME_CHARS_MAX: usize = 250;

/// The DAGs of a YAML file, and what is wrong with it.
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
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self { limits: FileLimits::default(), now: None, local_zone: Zone::utc(), root: None }
    }
}

impl DagFile {
    /// Whether a path is for this reader, going by its name: `.yml`, `.yaml` or `.py`.
    pub fn is_named_like_one(path: &Path) -> bool {
        ["yml", "yaml", "py"].iter().any(|extension| has_extension(path, extension))
    }

    /// Reads a file, with each `defaults.yml` from its folder up to the
    /// [root](ReadOptions::root). It runs nothing.
    pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Self {
        let path = path.as_ref();
        if has_extension(path, "py") {
            return Self::of_report(python_refusal(path));
        }
        let file = absolute(path);
        let root = options.root.as_deref().map_or_else(|| paths::likely_root(&file), absolute);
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
        }
    }

    pub(super) fn of_report(report: Report) -> Self {
        Self { dags: Vec::new(), report, inputs: BTreeSet::new(), ids: None }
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

fn python_refusal(path: &Path) -> Report {
    let problem = Problem::error("python-dag", "Musher reads DAGs from YAML, and not from Python");
    let remedy = "docs/dags.md, under \"From a Python DAG\", shows the two side by side";
    Report::new(path, vec![problem.suggest(remedy)])
}
