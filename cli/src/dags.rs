//! Reading DAG files, and the dates and values that their runs are given.

use std::path::Path;

use anyhow::{Context as _, Result, bail};
use musher::Timestamp;
use musher::schedule::{Zone, parse_time};
use musher_flows::Report;
use musher_flows::dag::{Dag, DagFile, Folder, ReadOptions};
use serde_json::{Map, Value};

use crate::{arguments, output};

/// The zone of whoever runs the command.
pub(crate) fn local_zone() -> Zone {
    let system = jiff::tz::TimeZone::system();
    system.iana_name().and_then(|name| name.parse().ok()).unwrap_or_else(Zone::utc)
}

pub(crate) fn read_options() -> ReadOptions {
    let mut options = ReadOptions::default();
    options.local_zone = local_zone();
    options.root = std::env::var_os("MUSHER_DAGS").filter(|it| !it.is_empty()).map(Into::into);
    options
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
        let what = id.map_or("in a .yml or .yaml file".into(), |id| format!("`{id}`"));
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
    conf: Option<musher_console::api::Json>,
    /// One value for the run, as text
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = arguments::pair)]
    pairs: Vec<(String, String)>,
}

impl Conf {
    pub(crate) fn values(self) -> Result<Map<String, Value>> {
        let mut values = match serde_json::to_value(self.conf)? {
            Value::Null => Map::new(),
            Value::Object(values) => values,
            _ => bail!("--conf must be a JSON object, such as '{{\"region\": \"north\"}}'"),
        };
        values.extend(self.pairs.into_iter().map(|(key, value)| (key, value.into())));
        Ok(values)
    }
}
