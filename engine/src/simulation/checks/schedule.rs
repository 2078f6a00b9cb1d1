//! A schedule runs each of its dates once, no sooner than it is due, and few enough at a time.

use std::time::Duration;

use super::Checked;
use crate::model::Ending;
use crate::schedule::run_id;
use crate::simulation::ledger::{Ledger, RunRecord};
use crate::simulation::workload::{ACTIVE_RUNS_MAX, DATES, SCHEDULE, TICK};
use crate::simulation::world::START;

const INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn check(ledger: &Ledger) -> Checked {
    let is_tick = |run: &&RunRecord| *run.start.workflow == *TICK.name();
    let runs: Vec<_> = ledger.other_runs.values().filter(is_tick).collect();
    let dates =
        if ledger.runs_of(&format!("schedule:{SCHEDULE}")).next().is_none() { 0 } else { DATES };
    ensure!(runs.len() as u64 == dates, "{dates} dates have had {} runs", runs.len());
    for date in (0..dates as u32).map(|number| START + INTERVAL * number) {
        let id = run_id(SCHEDULE, date);
        let run = runs.iter().find(|run| *run.id == *id).ok_or(format!("`{id}` never ran"))?;
        ensure!(matches!(run.ending(), Some((_, Ending::Completed(_)))), "`{id}` did not complete");
        let start = &run.entries[0];
        let is_due = date + INTERVAL <= start.gathering.clock_max || start.gathering.steps_back > 0;
        ensure!(is_due, "`{id}` started early");
        let is_open = |other: &&&RunRecord| {
            other.entries[0].tick <= start.tick
                && other.ending().is_none_or(|(it, _)| start.tick < it.tick)
        };
        ensure!(
            runs.iter().filter(is_open).count() <= ACTIVE_RUNS_MAX,
            "`{id}` was one run too many"
        );
    }
    Ok(())
}
