//! `musher backfill`

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use musher::Timestamp;
use musher::schedule::Reprocess;
use musher_console::api::{Backfill, BackfillProgress, DryRun, DryRunBackfill};

use crate::flows::JobProperties;
use crate::output::{Cell, DIM, table};
use crate::schedule::{Named, Reached};
use crate::{Context, Exit};

const ALMOST_A_DAY: Duration = Duration::from_secs(86_399);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
const PLANNED_DATES_MAX: usize = 1000;

/// Run a schedule for a range of past logical dates
#[derive(clap::Args)]
#[command(after_help = "The same command again follows a backfill that was interrupted.

Examples:
  musher backfill hello --from 2021-03-07 --to 2021-03-08 --dry-run
  musher backfill examples/dags/hello.yml --from 2021-03-07 --to 2021-03-08 --reprocess failed")]
pub(crate) struct Args {
    /// The first logical date
    #[arg(long, value_name = "TIME")]
    from: String,
    /// The last logical date. A day alone means that day's run if it has exactly one, and
    /// otherwise its first moment
    #[arg(long, value_name = "TIME")]
    to: String,
    /// Which of the dates that have a run are run again. `only-failed` also leaves out the dates
    /// that have none
    #[arg(long, default_value = "none", value_parser = reprocess())]
    reprocess: Reprocess,
    /// A limit of its own on its open runs [default: up to 10, within the schedule's limit]
    #[arg(long, value_name = "N")]
    max_active_runs: Option<usize>,
    /// Run the latest date first
    #[arg(long)]
    backwards: bool,
    /// List the dates, and run none
    #[arg(long)]
    dry_run: bool,
    /// Leave it to the live engine, and return at once
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    properties: JobProperties,
}

fn reprocess() -> impl TypedValueParser<Value = Reprocess> {
    PossibleValuesParser::new(["none", "failed", "only-failed", "completed"])
        .try_map(|name| serde_json::from_value(name.replace('-', "_").into()))
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let Args {
        named,
        properties,
        from,
        to,
        reprocess,
        max_active_runs,
        backwards,
        dry_run,
        detach,
    } = args;
    let Some(reached) = named.reach(context, &properties.read()?)? else {
        return Ok(Exit::Unsuccessful);
    };
    let name = reached.schedule.name.clone();
    let (first, last) = (reached.date(&from)?, reached.date(&to)?);
    let mut backfill =
        Backfill { name, from: first, to: last, reprocess, max_active_runs, backwards };
    if reached.is_day(&to) {
        backfill.to = only_date_on(&reached, &to, &backfill)?.unwrap_or(last);
    }
    let (from, to) = (backfill.from, backfill.to);
    if dry_run {
        let plan =
            reached.session.call(DryRunBackfill { backfill, limit: Some(PLANNED_DATES_MAX) })?;
        context.output.show(&plan, describe_plan)?;
        return reached.close().map(|()| Exit::Success);
    }
    let under_way = reached
        .schedule
        .backfill
        .clone()
        .filter(|it| !it.finished && (it.from, it.to) == (from, to));
    let mut progress = under_way.map_or_else(|| reached.session.call(backfill), Ok)?;
    if !detach || reached.host.is_some() {
        progress = follow(&reached, progress, context)?;
    }
    context.output.show(&progress, describe)?;
    reached.close()?;
    let is_short = progress.finished && progress.succeeded + progress.skipped < progress.total;
    Ok(if is_short { Exit::Unsuccessful } else { Exit::Success })
}

/// The logical date on the backfill's last day, if that day has exactly one.
fn only_date_on(reached: &Reached, day: &str, backfill: &Backfill) -> Result<Option<Timestamp>> {
    // It is ambiguous only where the clocks go back at midnight.
    let end = reached.date(&format!("{day} 23:59:59")).unwrap_or(backfill.to + ALMOST_A_DAY);
    let backfill = Backfill { from: backfill.to, to: end, ..backfill.clone() };
    let plan = reached.session.call(DryRunBackfill { backfill, limit: Some(1) })?;
    Ok(plan.dates.first().filter(|_| plan.total == 1).map(|date| date.logical_date))
}

fn follow(
    reached: &Reached,
    mut progress: BackfillProgress,
    context: &Context,
) -> Result<BackfillProgress> {
    let (mut said, mut said_at) = (String::new(), None::<Instant>);
    while !progress.finished {
        let words = describe(&progress);
        if words != said && said_at.is_none_or(|time| time.elapsed() >= PROGRESS_INTERVAL) {
            context.output.note(&words);
            (said, said_at) = (words, Some(Instant::now()));
        }
        std::thread::sleep(POLL_INTERVAL);
        progress =
            reached.look_again()?.backfill.context("the schedule was made anew meanwhile")?;
    }
    Ok(progress)
}

pub(super) fn describe(progress: &BackfillProgress) -> String {
    let BackfillProgress { total, succeeded, failed, cancelled, skipped, active, .. } = progress;
    let done = succeeded + failed + cancelled + skipped;
    let running = if *active > 0 { format!(", {active} running") } else { String::new() };
    let halt = match progress {
        BackfillProgress { stopped: true, .. } => {
            format!("; it was stopped, and {cancelled} cancelled")
        }
        BackfillProgress { held: true, .. } => "; its schedule's pause holds it".into(),
        _ => String::new(),
    };
    format!(
        "{done} of {total} dates: {succeeded} succeeded, {failed} failed, {skipped} had a run{running}{halt}"
    )
}

fn describe_plan(DryRun { total, dates, .. }: &DryRun) -> String {
    let mut rows = vec![["LOGICAL DATE", "ITS RUN", "WOULD"].map(|it| Cell::new(it).style(DIM))];
    rows.extend(dates.iter().map(|date| {
        let would = if date.will_run { "run" } else { "leave" };
        [
            Cell::new(date.logical_date),
            date.existing.map_or(Cell::new("none"), Cell::status),
            Cell::new(would),
        ]
    }));
    let runs = dates.iter().filter(|date| date.will_run).count();
    format!(
        "{}\nIt would run {runs} of these {} dates. The range has {total}.",
        table(rows),
        dates.len()
    )
}
