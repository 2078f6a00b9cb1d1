//! `musher clear`

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use musher::schedule::logical_date_of;
use musher::{Status, Timestamp};
use musher_console::api::{GetGraph, ListRuns, Rerun};
use serde::Serialize;

use crate::output::plain;
use crate::schedule::{Named, Reached};
use crate::{Context, Exit};

const ALMOST_A_DAY: Duration = Duration::from_micros(86_400_000_000 - 1);

/// Run tasks again, with all that follow them, for a range of logical dates
#[derive(clap::Args)]
#[command(after_help = "Examples:
  musher clear sales --task load --from 2021-03-01 --to 2021-03-07 --dry-run
  musher clear sales --from 2021-03-01")]
pub(crate) struct Args {
    /// The first logical date
    #[arg(long, value_name = "TIME")]
    from: String,
    /// The last logical date. A day alone means all of that day [default: the latest]
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// A task to run again [default: those that failed, in the runs that did]
    #[arg(long = "task", value_name = "ID")]
    tasks: Vec<String>,
    /// List the runs, and clear nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    named: Named,
}

#[derive(Serialize)]
struct Cleared {
    id: String,
    /// Those that will be run or judged again.
    tasks: Vec<String>,
    refusal: Option<String>,
}

pub(super) fn run(
    Args { from, to, tasks, dry_run, named }: Args,
    context: &Context,
) -> Result<Exit> {
    let Some(reached) = named.reach(context, &Default::default())? else {
        return Ok(Exit::Unsuccessful);
    };
    let last = |text: &String| {
        let date = reached.date(text)?;
        anyhow::Ok(if reached.is_day(text) { date + ALMOST_A_DAY } else { date })
    };
    let range = reached.date(&from)?..=to.as_ref().map_or(Ok(Timestamp::MAX), last)?;
    ensure!(!range.is_empty(), "--from is after --to");
    let mut runs = runs(&reached)?;
    runs.retain(|date, (_, status)| {
        range.contains(date) && (!tasks.is_empty() || *status == Status::Failed)
    });
    if runs.is_empty() {
        context.output.note("No run in that range has anything to clear.");
    }
    let (mut exit, mut begun) = (Exit::Success, Vec::new());
    for (id, _) in runs.into_values() {
        let request = Rerun { id: id.clone(), tasks: tasks.clone(), ..Rerun::default() };
        let answer = if dry_run {
            check_has(&reached, &id, &tasks).map(|()| tasks.clone())
        } else {
            reached.session.call(request).map(|it| it.tasks)
        };
        let refusal = answer.as_ref().err().map(|error| error.to_string());
        match refusal {
            Some(_) => exit = Exit::Unsuccessful,
            None => begun.extend((!dry_run).then(|| id.clone())),
        }
        context.output.show(&Cleared { id, tasks: answer.unwrap_or_default(), refusal }, |it| {
            plain(match &it.refusal {
                Some(refusal) => format!("{}: {refusal}", it.id),
                None if dry_run => format!("{} would be cleared", it.id),
                None => format!("{}: cleared {}", it.id, it.tasks.join(", ")),
            })
        })?;
    }
    // They would stop with the command's own engine.
    for id in begun.iter().filter(|_| reached.host.is_some()) {
        let status = super::start::wait_for_end(&reached.session, id)?.run.status;
        context.output.note(format_args!("{id} is {status}"));
        exit = if status == Status::Completed { exit } else { Exit::Unsuccessful };
    }
    reached.close().map(|()| exit)
}

fn check_has(reached: &Reached, id: &str, tasks: &[String]) -> Result<()> {
    let graph = reached.session.call(GetGraph { id: id.into(), ..GetGraph::default() })?;
    for task in tasks {
        let mut nodes = graph.nodes.iter().flat_map(|it| it.instances.iter().chain([it]));
        ensure!(nodes.any(|it| it.name == *task), "it has no task `{task}`; see `musher show`");
    }
    Ok(())
}

/// The id and status of each date's newest run.
fn runs(reached: &Reached) -> Result<BTreeMap<Timestamp, (String, Status)>> {
    let id_prefix = Some(format!("{}@", reached.schedule.name));
    let (mut filter, mut runs) =
        (ListRuns { id_prefix, limit: Some(1000), ..ListRuns::default() }, BTreeMap::new());
    loop {
        let page = reached.session.call(filter.clone())?;
        runs.extend(
            page.runs
                .into_iter()
                .filter_map(|it| Some((logical_date_of(&it.id)?, (it.id, it.status)))),
        );
        filter.after = page.next;
        if filter.after.is_none() {
            return Ok(runs);
        }
    }
}
