//! `musher check`

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use musher_flows::dag::DagFile;
use musher_flows::oozie::Oozie;
use musher_flows::{Problem, Report};
use serde::Serialize;

use crate::flows::{ActionOptions, JobProperties};
use crate::output::plain;
use crate::{Context, Exit, dags};

/// Report every problem in definition files, without running anything
#[derive(clap::Args)]
#[command(after_help = "Examples:
  musher check app/ dags/
  musher check apps/*/workflow.xml --json")]
pub(crate) struct Args {
    /// A definition, a folder that holds a workflow.xml, or a folder of DAGs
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
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let oozie = Oozie::new(context.place.workspace(), args.actions.settings());
    let (properties, mut exit) = (args.properties.read()?, Exit::Success);
    let mut all_there = Ok(());
    for path in &args.paths {
        let reports = if path.is_dir() {
            check_folder(path, || oozie.check(path, &properties))
        } else if DagFile::is_named_like_one(path) {
            Ok(vec![DagFile::read(path, &dags::read_options()).report])
        } else {
            Ok(vec![oozie.check(path, &properties)])
        };
        for report in reports.iter().flatten() {
            show(context, report)?;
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
fn check_folder(path: &Path, as_oozie: impl FnOnce() -> Report) -> Result<Vec<Report>> {
    let mut files = dags::open_folder(path, dags::read_options())?.read();
    let application = path.join("workflow.xml").exists().then(as_oozie);
    if application.is_some() {
        // Its YAML is more likely its programs' settings.
        files.retain(|file| !file.dags.is_empty());
    } else if files.is_empty() {
        bail!("{} has no workflow.xml, and no DAG's .yml or .yaml file", path.display());
    }
    let mut reports: Vec<_> = files.into_iter().map(|file| file.report).collect();
    let here = std::env::current_dir().unwrap_or_default();
    for report in reports.iter_mut().filter(|_| path.is_relative()) {
        report.path = report.path.strip_prefix(&here).unwrap_or(&report.path).into();
    }
    Ok(application.into_iter().chain(reports).collect())
}

fn show(context: &Context, report: &Report) -> Result<()> {
    let checked = Checked {
        path: report.path.display().to_string(),
        valid: report.is_valid(),
        errors: report.errors().collect(),
        warnings: report.warnings().collect(),
    };
    context.output.show(&checked, |Checked { path, valid, .. }| {
        let problems: String = report.to_string().lines().map(|line| plain(line) + "\n").collect();
        let gap = if problems.is_empty() { "" } else { "\n" };
        format!("{problems}{gap}{} is {}", plain(path), if *valid { "valid" } else { "invalid" })
    })
}
