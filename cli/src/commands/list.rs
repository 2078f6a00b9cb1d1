//! `musher list`

use anyhow::Result;
use musher::{Status, Timestamp};
use musher_console::api::{Kind, ListRuns, Run};

use crate::output::{Cell, time};
use crate::session::Session;
use crate::{Context, Exit, arguments};

const PAGE: usize = 1000;
const ROWS_FOR_PEOPLE: usize = 100;

/// List runs, newest first
///
/// The runs that keep schedules, pools and alerts are left out, unless they are in trouble or you
/// give --workflow, --id-prefix or --json.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  musher list --status stalled,retrying
  musher list --workflow order --from 2021-03-07 --json")]
pub(crate) struct Args {
    #[command(flatten)]
    filter: Filter,
    /// The most to list [default: 100, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<std::num::NonZeroUsize>,
}

/// Chooses runs.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct Filter {
    /// Keep runs with any of these statuses
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = arguments::status())]
    status: Vec<Status>,
    /// Keep the runs of this workflow
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Keep runs whose id begins with this, and list them by id
    #[arg(long, value_name = "TEXT")]
    id_prefix: Option<String>,
    /// Keep runs with this label
    #[arg(long, value_name = "NAME=VALUE")]
    label: Vec<String>,
    /// Keep runs started at or after this time
    #[arg(long, value_name = "TIME", value_parser = arguments::time)]
    from: Option<Timestamp>,
    /// Keep runs started before this time
    #[arg(long, value_name = "TIME", value_parser = arguments::time)]
    before: Option<Timestamp>,
    /// Keep runs that have a result or a signal which reached no code
    #[arg(long)]
    dropped_outcomes: bool,
    /// Keep the runs of this queue
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Keep runs that the build of this name has started or worked on
    #[arg(long, value_name = "NAME")]
    build: Option<String>,
    /// Keep runs that failed with this code, or are retrying after it
    #[arg(long, value_name = "CODE")]
    failure_code: Option<String>,
}

impl From<Filter> for ListRuns {
    fn from(filter: Filter) -> Self {
        Self {
            status: filter.status,
            workflow: filter.workflow,
            id_prefix: filter.id_prefix,
            label: filter.label,
            from: filter.from,
            before: filter.before,
            dropped_outcomes: filter.dropped_outcomes,
            queue: filter.queue,
            build: filter.build,
            failure_code: filter.failure_code,
            ..Self::default()
        }
    }
}

pub(super) fn run(Args { filter, limit }: Args, context: &Context) -> Result<Exit> {
    let limit =
        limit.map_or(if context.output.json { usize::MAX } else { ROWS_FOR_PEOPLE }, usize::from);
    let without_helpers =
        !context.output.json && filter.workflow.is_none() && filter.id_prefix.is_none();
    let filter = ListRuns { without_helpers, ..filter.into() };
    let (runs, has_more) = gather(Session::open(&context.place, Kind::Read)?, filter, limit)?;
    context.output.show_all(&runs, ["ID", "WORKFLOW", "STATUS", "STARTED", "REASON"], |run| {
        [
            Cell::new(&run.id),
            Cell::new(&run.workflow),
            Cell::status(run.status),
            Cell::new(time(run.started_at)),
            Cell::new(reason(run)),
        ]
    })?;
    if has_more {
        context.output.note(format_args!("These are the first {limit}; --limit gives more."));
    } else if runs.is_empty() && !context.output.json {
        context.output.note("No run matches.");
    }
    Ok(Exit::Success)
}

fn reason(run: &Run) -> String {
    let dropped = run.dropped_results + run.unread_signals;
    let dropped = (dropped > 0).then(|| format!("dropped outcomes: {dropped}"));
    dropped.into_iter().chain(run.reason.clone()).collect::<Vec<_>>().join("; ")
}

/// Also says whether there are more.
fn gather(session: Session, mut filter: ListRuns, limit: usize) -> Result<(Vec<Run>, bool)> {
    let mut runs = Vec::new();
    loop {
        filter.limit = Some(PAGE.min(limit - runs.len()));
        let page = session.call(filter.clone())?;
        runs.extend(page.runs);
        filter.after = page.next;
        if filter.after.is_none() || runs.len() >= limit {
            return Ok((runs, filter.after.is_some()));
        }
    }
}
