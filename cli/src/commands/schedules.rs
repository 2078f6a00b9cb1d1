//! `musher schedules`

use anyhow::{Result, bail};
use musher_console::api::{
    CancelBackfill, GetSchedule, Kind, ListSchedules, PauseSchedule, RemoveSchedule,
    ResumeSchedule, Schedule,
};

use crate::output::{Cell, plain};
use crate::session::Session;
use crate::{Context, Exit};

/// List a live engine's schedules, or steer one
#[derive(clap::Args)]
#[command(after_help = "Examples:
  musher schedules
  musher schedules resume hello")]
pub(crate) struct Args {
    /// What to do to one schedule
    #[arg(requires = "name")]
    action: Option<Action>,
    /// That schedule's name
    name: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Show it alone
    Show,
    /// Start no more runs from its timetable
    Pause,
    /// End its pause
    Resume,
    /// Stop its backfill, and cancel that backfill's open runs
    CancelBackfill,
    /// End it, and keep its runs
    Remove,
}

pub(super) fn run(Args { action, name }: Args, context: &Context) -> Result<Exit> {
    let session = Session::open(&context.place, Kind::Read)?;
    if !session.is_live() {
        bail!(
            "no engine is running on this store; start its service, or `musher serve` if it holds DAGs"
        );
    }
    let schedules = match action.zip(name) {
        None => all(&session)?,
        Some((Action::Show, name)) => vec![session.call(GetSchedule { name })?],
        Some((Action::Pause, name)) => vec![session.call(PauseSchedule { name })?],
        Some((Action::Resume, name)) => vec![session.call(ResumeSchedule { name })?],
        Some((Action::CancelBackfill, name)) => vec![session.call(CancelBackfill { name })?],
        Some((Action::Remove, name)) => {
            let removed = session.call(RemoveSchedule { name })?;
            context.output.show(&removed, |it| format!("Removed {}.", plain(&it.name)))?;
            return Ok(Exit::Success);
        }
    };
    if schedules.is_empty() {
        context.output.note("There are no schedules.");
    }
    context.output.show_all(
        &schedules,
        ["NAME", "STATE", "OPEN", "WAITING", "NEXT", "RUNS"],
        |it| {
            [
                Cell::new(&it.name),
                Cell::new(state(it)),
                Cell::new(it.active.len()),
                Cell::new(it.waiting),
                Cell::new(
                    it.coming.first().map_or("never".into(), |next| next.run_after.to_string()),
                ),
                Cell::new(&it.timetable),
            ]
        },
    )?;
    for Schedule { name, note, backfill, .. } in &schedules {
        let backfill = backfill.iter().filter(|it| !it.finished).map(super::backfill::describe);
        for line in note.iter().cloned().chain(backfill.map(|it| format!("backfilling, {it}"))) {
            context.output.note(format_args!("{name}: {line}"));
        }
    }
    Ok(Exit::Success)
}

fn state(schedule: &Schedule) -> &'static str {
    match schedule {
        Schedule { stalled: true, .. } => "stalled",
        Schedule { paused: true, .. } => "paused",
        _ => "on",
    }
}

fn all(session: &Session) -> Result<Vec<Schedule>> {
    let (mut all, mut after) = (Vec::new(), None);
    loop {
        let page = session.call(ListSchedules { after, ..ListSchedules::default() })?;
        all.extend(page.schedules);
        after = page.next;
        if after.is_none() {
            return Ok(all);
        }
    }
}
