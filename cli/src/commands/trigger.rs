//! `musher trigger`

use std::time::Duration;

use anyhow::Result;
use musher::Status;
use musher_console::api::{GetRun, Trigger};

use crate::dags::Conf;
use crate::output::plain;
use crate::schedule::{Named, Reached, finish_triggered};
use crate::{Context, Exit};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Run a schedule once, for a logical date
#[derive(clap::Args)]
#[command(after_help = "With no live engine, the command runs one until the run ends.

Examples:
  musher trigger hello
  musher trigger examples/dags/hello.yml --date '2021-03-07 08:30' -D name=Ada --wait")]
pub(crate) struct Args {
    /// The logical date, which must have no run yet. A day alone means that day's scheduled run,
    /// if it has exactly one [default: now]
    #[arg(long, value_name = "TIME")]
    date: Option<String>,
    #[command(flatten)]
    conf: Conf,
    /// Wait for the run to end or stall, and exit with 1 unless it succeeds
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    named: Named,
}

pub(super) fn run(Args { named, date, conf, wait }: Args, context: &Context) -> Result<Exit> {
    let conf = conf.values()?;
    let Some(reached) = named.reach(context, &Default::default())? else {
        return Ok(Exit::Unsuccessful);
    };
    let logical_date = date.as_deref().map(|text| reached.date(text)).transpose()?;
    let whole_day = date.is_some_and(|text| reached.is_day(&text));
    let name = reached.schedule.name.clone();
    let started = reached.session.call(Trigger { name, logical_date, whole_day, conf })?;
    if !wait && reached.host.is_none() {
        context.output.show(&started, |run| format!("Triggered {}", plain(&run.id)))?;
        return Ok(Exit::Success);
    }
    context.output.note(format_args!("Waiting for {}", started.id));
    wait_for_start(&reached, &started.id)?;
    let details = super::start::wait_for_end(&reached.session, &started.id)?;
    if let Some(host) = &reached.host {
        finish_triggered(context, &host.engine, &started.id)?;
    }
    super::show::print(context, &reached.session, &details)?;
    reached.close()?;
    Ok(if details.run.status == Status::Completed { Exit::Success } else { Exit::Unsuccessful })
}

/// A triggered run exists only once its schedule has a place for it. Until then, the id may be that
/// of a manual run which has ended, and which this one will take it from.
fn wait_for_start(reached: &Reached, id: &String) -> Result<()> {
    loop {
        // This fails if the engine or the schedule is gone.
        let schedule = reached.look_again()?;
        let found = reached.session.call(GetRun { id: id.clone(), key: None, wait_seconds: None });
        let is_open = found.is_ok_and(|details| details.run.status.is_open());
        if !schedule.triggered.contains(id) && (is_open || !schedule.active.contains(id)) {
            return Ok(());
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}
