//! Reading a Python file into DAGs. The helper imports it, in a fork.

mod dag;
mod pools;
mod problems;
mod stored;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use self::pools::Pools;
use self::problems::Found;
pub(in crate::dag) use self::problems::NO_AIRFLOW;
pub(in crate::dag) use self::stored::Stored;
use self::stored::{Asked, Values};
use super::helper::{Fault, Helper, find_python};
use super::timetable::UNSUPPORTED_SCHEDULE;
use crate::dag::read::paths::absolute;
use crate::dag::{AirflowVersion, DagFile, ReadOptions};
use crate::secrets::Vault;
use crate::{Problem, Severity, Source};

/// The fork keeps to Airflow's own limit, `dagbag_import_timeout`, which is 30 s by default.
pub(super) const IMPORT_LIMIT: Duration = Duration::from_secs(3600);

/// What reading a Python file depends on, besides files.
#[derive(Clone, Debug, Default, Deserialize)]
pub(in crate::dag) struct Import {
    /// Whether it used the network or ran a program, or failed for a cause that may pass.
    pub(in crate::dag) asks_outside: bool,
    variables: Asked,
    /// The values that those had.
    #[serde(skip)]
    values: Values,
}

impl Import {
    /// While they cannot be fetched, they count as unchanged.
    pub(in crate::dag) fn variables_have_changed(&self, stored: &Stored) -> bool {
        stored.those(&self.variables).is_ok_and(|values| values != self.values)
    }
}

/// What `parse.parse` gives.
#[derive(Deserialize)]
struct Parsed {
    dags: Vec<dag::Described>,
    ids: Option<HashSet<String>>,
    problems: Vec<Found>,
    inputs: BTreeSet<PathBuf>,
    #[serde(flatten)]
    import: Import,
}

/// `path` is as the user gave it. `file` and `root` are absolute.
pub(in crate::dag) fn read(
    path: &Path,
    [file, root]: [&Path; 2],
    options: &ReadOptions,
) -> DagFile {
    let source = match Source::read_loosely(path, &options.limits) {
        Ok(source) => source,
        Err(report) => return DagFile::of_report(report),
    };
    let python = find_python(options.python.as_deref());
    let parsed = match parse(&Helper::new(&python, root), file, options) {
        Ok(parsed) => parsed,
        Err(fault) => {
            let report = report(&source, vec![problems::of_fault(&fault, file)]);
            let import = Import { asks_outside: true, ..Import::default() };
            return DagFile { import, ..DagFile::of_report(report) };
        }
    };
    let mut problems: Vec<_> = parsed.problems.into_iter().map(Problem::from).collect();
    let (mut dags, mut inputs, pools) = (Vec::new(), parsed.inputs, Pools::read(root, options));
    inputs.remove(file);
    inputs.insert(pools.file.clone());
    for described in parsed.dags {
        let (dag, of_dag) = described.into_dag([file, root, &python], &pools, options);
        let is_harmless =
            |it: &Problem| it.severity != Severity::Error || it.code == UNSUPPORTED_SCHEDULE;
        dags.extend(of_dag.iter().all(is_harmless).then_some(dag));
        problems.extend(of_dag);
    }
    let report = report(&source, problems);
    DagFile { dags, report, inputs, ids: parsed.ids, import: parsed.import }
}

/// Starts the helper of a folder ahead of its files. If it cannot start, they will each say why.
pub(in crate::dag) fn start_helper(options: &ReadOptions) {
    if let Some(root) = &options.root {
        _ = Helper::new(&find_python(options.python.as_deref()), &absolute(root)).start();
    }
}

/// Few files read a stored variable, so the store is opened only once one has looked for it.
fn parse(helper: &Helper, file: &Path, options: &ReadOptions) -> Result<Parsed, Fault> {
    let stored = &options.variables;
    let mut parsed = parse_with(helper, file, options, &Values::new())?;
    if !stored.those(&parsed.import.variables).map_err(Fault::Raised)?.is_empty() {
        parsed = parse_with(helper, file, options, stored.all().map_err(Fault::Raised)?)?;
        parsed.import.values = stored.those(&parsed.import.variables).map_err(Fault::Raised)?;
    }
    Ok(parsed)
}

fn parse_with(
    helper: &Helper,
    file: &Path,
    options: &ReadOptions,
    variables: &Values,
) -> Result<Parsed, Fault> {
    let request = json!({
        "file": file.to_string_lossy(),
        "is_legacy": options.airflow.map(|it| it == AirflowVersion::Two),
        "variables": variables,
    });
    match helper.ask("parse", &request, IMPORT_LIMIT) {
        // It was killed along with the helper, so the file is not to blame.
        Err(Fault::Died { status: None, .. }) => helper.ask("parse", &request, IMPORT_LIMIT),
        answer => answer,
    }
}

fn report(source: &Source, mut problems: Vec<Problem>) -> crate::Report {
    problems.sort_by_key(|problem| (problem.severity != Severity::Error, problem.line));
    problems.dedup();
    let place = |mut problem: Problem| {
        let secrets = Vault::of_environment().secrets();
        problem.message = secrets.mask(&problem.message);
        match problem.line {
            Some(line) => source.place(source.offset_of_line(line), problem),
            None => problem,
        }
    };
    source.report(problems.into_iter().map(place).collect())
}
