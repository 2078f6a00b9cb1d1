//! Reading DAG files, and the dates and values that their runs are given.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context as _, Result, bail};
use musher::schedule::{Zone, parse_time};
use musher::{History, Timestamp};
use musher_console::api::{ExportHistory, Json, Kind};
use musher_flows::Report;
use musher_flows::dag::{AirflowVersion, Dag, DagFile, Folder, ReadOptions, set_default_python};
use serde_json::{Map, Value};

use crate::place::Place;
use crate::session::Session;
use crate::{Context, arguments, engine, output};

/// The zone of whoever runs the command.
pub(crate) fn local_zone() -> Zone {
    let system = jiff::tz::TimeZone::system();
    system.iana_name().and_then(|name| name.parse().ok()).unwrap_or_else(Zone::utc)
}

/// How Python DAG files are read.
#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Options for Python DAGs")]
pub(crate) struct Airflow {
    /// The Python that has Airflow [default: the one beside musher, or else python3]
    #[arg(long, global = true, value_name = "PATH", env = "MUSHER_PYTHON")]
    python: Option<OsString>,
    /// Whose defaults a file gets if it does not show which Airflow it was written for
    #[arg(long, global = true, value_name = "2|3", env = "MUSHER_AIRFLOW", value_parser = version)]
    airflow: Option<Version>,
}

/// It is `None` for a variable that is set to nothing.
#[derive(Clone)]
struct Version(Option<AirflowVersion>);

fn version(text: &str) -> Result<Version> {
    Ok(Version(match text.trim().split('.').next() {
        Some("") => None,
        Some("2") => Some(AirflowVersion::Two),
        Some("3") => Some(AirflowVersion::Three),
        _ => bail!("give 2 for a file that was written for Airflow 1 or 2, or else 3"),
    }))
}

impl Airflow {
    pub(crate) fn choose_python(&self) {
        self.python.iter().filter(|it| !it.is_empty()).for_each(set_default_python);
    }
}

pub(crate) fn read_options(context: &Context) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.local_zone = local_zone();
    options.root = std::env::var_os("MUSHER_DAGS").filter(|it| !it.is_empty()).map(Into::into);
    options.airflow = context.airflow.airflow.as_ref().and_then(|version| version.0);
    let place = context.place.clone();
    options.find_variables(move |id| find_history(&place, id));
    options
}

/// For a command that runs a DAG, and not its timetable.
pub(crate) fn read_options_by_hand(context: &Context) -> ReadOptions {
    let mut options = read_options(context);
    options.by_hand = true;
    options
}

fn find_history(place: &Place, id: &str) -> Result<Option<History>> {
    if place.url.is_none() && !place.exists()? {
        return Ok(None);
    }
    let request = ExportHistory { id: id.into(), key: None };
    match Session::open(place, Kind::Read)?.call(request) {
        Err(error) if engine::is_missing(&error) => Ok(None),
        exported => Ok(Some(History::from_json(exported?.as_str())?)),
    }
}

/// Prints a file's problems on standard error, and gives its DAG unless it has an error.
pub(crate) fn read(path: &Path, id: Option<&str>, options: &ReadOptions) -> Result<Option<Dag>> {
    std::fs::metadata(path).map_err(|cause| anyhow::anyhow!("{}: {cause}", path.display()))?;
    if path.is_dir() {
        return match read_folder(path, id, options)? {
            (dags, _) if dags.len() > 1 => {
                let ids: Vec<_> = dags.iter().map(Dag::id).collect();
                bail!("{} has several DAGs; name one of {}", path.display(), ids.join(", "))
            }
            (mut dags, is_whole) => Ok(dags.pop().filter(|_| is_whole)),
        };
    }
    let file = DagFile::read(path, options);
    print_problems(&file.report);
    match file.choose(id) {
        Err(_) if !file.report.is_valid() => Ok(None),
        chosen => Ok(Some(chosen?.clone())),
    }
}

/// Prints a folder's problems on standard error. Gives its sound DAGs, or only the one with this
/// id, and whether those are all that was asked for.
pub(crate) fn read_folder(
    path: &Path,
    id: Option<&str>,
    options: &ReadOptions,
) -> Result<(Vec<Dag>, bool)> {
    let files = open_folder(path, options.clone())?.read();
    files.iter().for_each(|file| print_problems(&file.report));
    let is_valid = files.iter().all(|file| file.report.is_valid());
    let dags = files.into_iter().flat_map(|file| file.dags);
    let dags: Vec<_> = dags.filter(|dag| id.is_none_or(|id| id == dag.id())).collect();
    if dags.is_empty() && is_valid {
        let what = id.map_or("in a .py, .yml or .yaml file".into(), |id| format!("`{id}`"));
        bail!("{} has no DAG {what}; `musher check` lists a folder's files", path.display());
    }
    let is_whole = is_valid || id.is_some() && !dags.is_empty();
    Ok((dags, is_whole))
}

pub(crate) fn open_folder(path: &Path, options: ReadOptions) -> Result<Folder> {
    Folder::new(path, options).with_context(|| format!("cannot read the folder {}", path.display()))
}

pub(crate) fn print_problems(report: &Report) {
    if !report.problems.is_empty() {
        let lines: Vec<_> = report.to_string().lines().map(output::plain).collect();
        anstream::eprintln!("{}\n", lines.join("\n"));
    }
}

/// Reads a date as it was typed. With none, it is now.
pub(crate) fn date(text: Option<&str>, zone: &Zone) -> Result<Timestamp> {
    let now = Timestamp::now();
    Ok(text.map_or(Ok(now), |text| parse_time(text, zone, now))?)
}

/// The values that a run is given, for `params` and `dag_run.conf`.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Conf {
    /// Values for the run, as a JSON object, @FILE, or - for standard input
    #[arg(long, value_name = "JSON", value_parser = arguments::json)]
    conf: Option<Json>,
    /// One value for the run, as text
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = arguments::pair)]
    pairs: Vec<(String, String)>,
}

impl Conf {
    pub(crate) fn values(self) -> Result<Map<String, Value>> {
        conf(self.conf.as_ref(), self.pairs)
    }
}

/// The values of `--conf`, and over them those of `-D`.
pub(crate) fn conf(
    object: Option<&Json>,
    pairs: impl IntoIterator<Item = (String, String)>,
) -> Result<Map<String, Value>> {
    let mut values = match serde_json::to_value(object)? {
        Value::Null => Map::new(),
        Value::Object(values) => values,
        _ => bail!("--conf must be a JSON object, such as '{{\"region\": \"north\"}}'"),
    };
    values.extend(pairs.into_iter().map(|(key, value)| (key, value.into())));
    Ok(values)
}
