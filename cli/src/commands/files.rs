//! `musher files`

use anyhow::Result;
use musher_console::api::{File, ListFiles};

use crate::output::{DIM, plain};
use crate::{Context, Exit};

/// List the served files, with their DAGs, errors and warnings
#[derive(clap::Args)]
#[command(after_help = "Example:\n  musher files")]
pub(crate) struct Args {}

pub(super) fn run(_: Args, context: &Context) -> Result<Exit> {
    let files = context.call(ListFiles::default())?.files;
    if files.is_empty() {
        context.output.note("No file is served; `musher serve DIR` serves a folder.");
    }
    files.iter().try_for_each(|file| context.output.show(file, describe))?;
    Ok(Exit::Success)
}

fn describe(File { path, dags, errors, warnings, .. }: &File) -> String {
    let ids: Vec<_> = dags.keys().map(plain).collect();
    let mut lines = vec![format!("{}  {DIM}{}{DIM:#}", plain(path), ids.join(", "))];
    for (severity, problems) in [("error", errors), ("warning", warnings)] {
        for problem in problems {
            let line = problem.line.map(|line| format!(" at line {line}")).unwrap_or_default();
            let remedy =
                problem.suggestion.as_ref().map(|it| format!("; {it}")).unwrap_or_default();
            lines.push(plain(format_args!("  {severity}{line}: {}{remedy}", problem.message)));
        }
    }
    lines.join("\n")
}
