//! `musher check`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use musher_flows::dag::{Dag, DagFile};
use musher_flows::oozie::{Oozie, Properties};
use musher_flows::{Problem, Report};
use serde::Serialize;

use crate::flows::{ActionOptions, JobProperties};
use crate::output::plain;
use crate::{Context, Exit, dags};

/// Report every problem in definition files, without running any task
#[derive(clap::Args)]
#[command(after_help = "Examples:
  musher check app/ dags/
  musher check apps/*/workflow.xml --json")]
pub(crate) struct Args {
    /// A definition, the folder of an Oozie application, or a folder to be served
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    properties: JobProperties,
    #[command(flatten)]
    actions: ActionOptions,
}

#[derive(Serialize)]
struct Checked<'a> {
    path: String,
    valid: bool,
    errors: Vec<&'a Problem>,
    warnings: Vec<&'a Problem>,
    /// For each DAG that can run, what comes straight after each task.
    #[serde(skip_serializing_if = "Option::is_none")]
    dags: Option<BTreeMap<&'a str, BTreeMap<&'a str, Vec<&'a str>>>>,
}

/// A file's problems, and its DAGs unless it is Oozie's.
type Findings = (Report, Option<Vec<Dag>>);

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let oozie = Oozie::new(context.place.workspace(), args.actions.settings());
    let (properties, mut exit) = (args.properties.read()?, Exit::Success);
    let mut all_there = Ok(());
    for path in &args.paths {
        let reports = if path.is_dir() {
            check_folder(path, context, &oozie, &properties)
        } else if DagFile::is_named_like_one(path) {
            let file = DagFile::read(path, &dags::read_options(context));
            Ok(vec![(file.report, Some(file.dags))])
        } else {
            Ok(vec![(oozie.check(path, &properties), None)])
        };
        for (report, dags) in reports.iter().flatten() {
            show(context, report, dags.as_deref())?;
            if !report.is_valid() {
                exit = Exit::Unsuccessful;
            }
        }
        let found = path.metadata().with_context(|| path.display().to_string());
        all_there = all_there.and(found).and(reports).map(drop);
    }
    all_there.map(|()| exit)
}

/// Checks the files that `serve` would read, and an Oozie application if the folder is one.
fn check_folder(
    path: &Path,
    context: &Context,
    oozie: &Oozie,
    properties: &Properties,
) -> Result<Vec<Findings>> {
    let folder = dags::open_folder(path, dags::read_options(context))?.oozie(oozie.clone());
    let (mut files, mut jobs) = (folder.read(), Vec::new());
    // With properties given, it is one job that is meant.
    if properties.is_empty() {
        jobs.extend(folder.read_coordinators().into_iter().map(|file| file.report));
    }
    let usual = ["workflow.xml", "coordinator.xml", "bundle.xml"].map(|name| path.join(name));
    let is_unread = |file: &&PathBuf| {
        file.exists()
            && !jobs.iter().any(|it| it.path.canonicalize().ok() == file.canonicalize().ok())
    };
    let check = |file: &PathBuf| {
        let is_workflow =
            file.ends_with("workflow.xml") && oozie.read_coordinators(path, properties).is_none();
        oozie.check(if is_workflow { path } else { file }, properties)
    };
    let own: Vec<_> = usual.iter().filter(is_unread).map(check).collect();
    if usual.iter().any(|file| file.exists()) {
        // Its YAML is more likely its programs' settings.
        files.retain(|file| !file.dags.is_empty());
    } else if files.is_empty() && jobs.is_empty() {
        bail!("{} has no Oozie application, and no DAG's .py, .yml or .yaml file", path.display());
    }
    let files = files.into_iter().map(|file| (file.report, Some(file.dags)));
    let mut reports: Vec<_> =
        own.into_iter().chain(jobs).map(|it| (it, None)).chain(files).collect();
    let here = std::env::current_dir().unwrap_or_default();
    for (report, _) in reports.iter_mut().filter(|_| path.is_relative()) {
        report.path = report.path.strip_prefix(&here).unwrap_or(&report.path).into();
    }
    Ok(reports)
}

fn show(context: &Context, report: &Report, dags: Option<&[Dag]>) -> Result<()> {
    let checked = Checked {
        path: report.path.display().to_string(),
        valid: report.is_valid(),
        errors: report.errors().collect(),
        warnings: report.warnings().collect(),
        dags: dags.map(|dags| dags.iter().map(|dag| (dag.id(), dag.downstream())).collect()),
    };
    context.output.show(&checked, |Checked { path, valid, .. }| {
        let problems: String = report.to_string().lines().map(|line| plain(line) + "\n").collect();
        let gap = if problems.is_empty() { "" } else { "\n" };
        format!("{problems}{gap}{} is {}", plain(path), if *valid { "valid" } else { "invalid" })
    })
}
