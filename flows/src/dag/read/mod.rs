//! Reading dag-factory's YAML.

mod keys;
mod order;
mod task;
mod timetable;
mod values;
mod yaml;

use std::path::{Path, PathBuf};

use musher::Timestamp;
use musher::schedule::Zone;

use self::keys::{Keys, Reader, Setting};
use self::task::TaskReader;
use self::yaml::Place;
use super::model::{About, Dag};
use crate::{FileLimits, Problem, Report, Severity, Source, offer};

/// The first is preferred.
const DEFAULTS_FILES: [&str; 2] = ["defaults.yml", "defaults.yaml"];

/// Airflow's limit.
const NAME_CHARS_MAX: usize = 250;

/// The DAGs of a YAML file, and what is wrong with it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DagFile {
    /// In the order of the file. There are none if it has an error.
    pub dags: Vec<Dag>,
    /// Its errors and warnings.
    pub report: Report,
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
    /// The folder of DAGs that the file is in.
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

    /// Reads a file, with the `defaults.yml` beside it and in each folder straight above that has
    /// one too. It runs nothing.
    pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Self {
        let path = path.as_ref();
        let sources = if has_extension(path, "py") {
            Err(python_refusal(path))
        } else {
            sources(path, options)
        };
        let sources = match sources {
            Ok(sources) => sources,
            Err(report) => return Self { dags: Vec::new(), report },
        };
        let reader = Reader::new(options.limits.bytes.saturating_mul(2));
        let dags = read_dags(&reader, &sources, options);
        let mut problems = reader.finish();
        problems.sort_by_key(|(place, problem)| (problem.severity != Severity::Error, *place));
        let placed = problems.into_iter().map(|(place, problem)| locate(&sources, place, problem));
        let report = Report::new(path, placed.collect());
        Self { dags: dags.filter(|_| report.is_valid()).unwrap_or_default(), report }
    }

    /// The DAG with this id, or else the only one.
    pub fn choose(&self, id: Option<&str>) -> Result<&Dag, musher::Error> {
        let ids = self.dags.iter().map(Dag::id);
        let problem = match (id, &self.dags[..]) {
            _ if !self.report.is_valid() => {
                return Err(musher::Error::Invalid(self.report.to_string()));
            }
            (None, [only]) => return Ok(only),
            (None, _) => {
                format!("has several DAGs; name one of {}", ids.collect::<Vec<_>>().join(", "))
            }
            (Some(id), dags) => match dags.iter().find(|dag| dag.id() == id) {
                Some(dag) => return Ok(dag),
                None => format!("has no DAG `{id}`; {}", offer(id, ids)),
            },
        };
        Err(musher::Error::Invalid(format!("{} {problem}", self.report.path.display())))
    }
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

pub(super) fn holds_defaults(path: &Path) -> bool {
    DEFAULTS_FILES.iter().any(|name| path.ends_with(name))
}

/// The file, then its defaults from the nearest on.
fn sources(path: &Path, options: &ReadOptions) -> Result<Vec<Source>, Report> {
    let defaults_in = |folder: &Path| {
        DEFAULTS_FILES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
    };
    let absolute = absolute(path);
    let defaults = absolute.ancestors().skip(1).map_while(defaults_in);
    let files = std::iter::once(path.into()).chain(defaults);
    files.map(|file: PathBuf| Source::read(&file, &options.limits)).collect()
}

/// With its folder resolved, so that one file has one path.
fn absolute(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or(path.into());
    let resolve = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    resolve().unwrap_or(path)
}

fn read_dags(reader: &Reader, sources: &[Source], options: &ReadOptions) -> Option<Vec<Dag>> {
    let mut roots = Vec::new();
    for (file, source) in sources.iter().enumerate() {
        let parsed = yaml::parse(source.text(), file, &options.limits);
        let root = parsed.map_err(|(place, problem)| reader.note(place, *problem)).ok()?;
        roots.push(root.map(|node| Setting {
            reader,
            name: "the file".into(),
            place: node.place,
            node,
        }));
    }
    let (root, top) = (roots.remove(0), Place { file: 0, line: 1 });
    if holds_defaults(sources[0].path()) {
        return Some(Vec::new());
    }
    let mut entries = root.map(|root| root.members()).unwrap_or_default();
    let own_defaults = entries.extract_if(.., |it| &*it.name == "default").last();
    let layers =
        own_defaults.into_iter().chain(roots.into_iter().flatten()).filter_map(|it| it.keys());
    let defaults = layers.fold(Keys::none(reader, top), |all, layer| all.over(&layer));
    // Compose's convention for a key that only holds anchors.
    entries.retain(|entry| !entry.name.starts_with("x-"));
    if entries.is_empty() || entries.iter().any(|it| &*it.name == "tasks") {
        let remedy = "begin with a DAG's id, and indent its `schedule` and `tasks` under it";
        return reader.refuse(top, "no-dag", "the file defines no DAG", remedy);
    }
    let file = absolute(sources[0].path());
    let read = |entry: &Setting<'_>| {
        check_name(reader, entry.place, &entry.name)?;
        read_dag(&entry.name, &file, &entry.keys()?.over(&defaults), options)
    };
    let dags: Vec<_> = entries.iter().take_while(|_| !reader.has_given_up()).map(read).collect();
    dags.into_iter().collect()
}

fn read_dag(id: &str, file: &Path, keys: &Keys<'_>, options: &ReadOptions) -> Option<Dag> {
    let tags = keys.get("tags").map(|tags| tags.items()).unwrap_or_default();
    let about = About {
        id: id.into(),
        file: file.into(),
        description: keys.get("description").and_then(|it| it.text()),
        tags: tags.iter().filter_map(Setting::text).collect(),
        params: task::params(keys),
        constants: keys.get("user_defined_macros").and_then(|it| it.object()).unwrap_or_default(),
        root: options.root.clone(),
        keeps_references: false,
    };
    let now = options.now.unwrap_or_else(Timestamp::now);
    let timetable = timetable::read(keys, now, &options.local_zone);
    let limit = |names| keys.any(names).and_then(|it| it.number(1..=10_000)).unwrap_or(16);
    let (max_active_runs, max_active_tasks) =
        (limit(&["max_active_runs"]), limit(&["max_active_tasks", "concurrency"]));
    let timeout = keys.any(&["dagrun_timeout", "dagrun_timeout_sec"]).and_then(|it| it.timeout());
    let begins_paused = keys.get("is_paused_upon_creation").and_then(|it| it.flag()) == Some(true);
    let (tasks, depends_on_past) =
        order::read_tasks(keys, &TaskReader::new(&about, keys, &options.limits), &options.limits)?;
    let (timetable, states_catchup) = timetable?;
    let dag = Dag {
        about,
        timetable,
        states_catchup,
        begins_paused,
        max_active_runs,
        max_active_tasks,
        depends_on_past,
        timeout,
        tasks,
    };
    if let Some(doubt) = dag.doubt_about_backlog(now) {
        keys.reader
            .note(keys.place, Problem::warning("backlog", format!("it begins paused: {doubt}")));
    }
    Some(dag)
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
