//! Promise 5: bad code stalls a run and never fails it, and nothing else stalls one.

use super::Checked;
use crate::simulation::build::{CRASHES_MAX, FLAWS};
use crate::simulation::ledger::{Entry, Exit, Ledger, RunRecord};
use crate::simulation::requests::Request;
use crate::simulation::workload::PLANNED_FAILURE;
use crate::{AttemptEnd, Ending, Error, EventKind, StallKind};

pub(super) fn check(ledger: &Ledger) -> Checked {
    ledger.runs.values().try_for_each(|run| check_run(ledger, run))?;
    // A query replays a run that has ended too, where a stall leaves no event.
    for exchange in ledger.exchanges.iter().filter(|it| matches!(it.request, Request::Query)) {
        if let Some((_, Err(Error::Stalled { stall, .. }))) = &exchange.answer {
            ensure!(has_cause(ledger, exchange.process, stall.kind), "a false stall: {exchange:?}");
        }
    }
    Ok(())
}

fn check_run(ledger: &Ledger, run: &RunRecord) -> Checked {
    let (key, mut is_halted) = (run.key, false);
    for entry in run.own() {
        match entry.kind() {
            EventKind::Stalled { stall, .. } => {
                let is_true = match stall.kind {
                    StallKind::Interrupted => follows_interruption(run, entry),
                    StallKind::Undecodable if run.garbled().next().is_some() => true,
                    kind => has_cause(ledger, entry.gathering.process, kind),
                };
                ensure!(is_true, "run {key} stalled falsely at event {}: {stall}", entry.position);
                is_halted = true;
            }
            EventKind::Paused { .. } => is_halted = true,
            EventKind::Resumed => is_halted = false,
            EventKind::AttemptStarted { .. } => {
                ensure!(!is_halted, "run {key} made an attempt while halted")
            }
            EventKind::Closed(Ending::Failed(failure)) => {
                ensure!(failure.message() == PLANNED_FAILURE, "run {key} failed: {failure}");
            }
            _ => {}
        }
    }
    Ok(())
}

fn follows_interruption(run: &RunRecord, entry: &Entry) -> bool {
    let before = run.entries.get(entry.position as usize - 1).map(Entry::kind);
    matches!(before, Some(EventKind::AttemptEnded { end: AttemptEnd::Interrupted(_), .. }))
}

/// The engine cannot tell what killed a process, so enough deaths may stall a bystander.
fn has_cause(ledger: &Ledger, process: usize, kind: StallKind) -> bool {
    if kind == StallKind::Crashing {
        let deaths =
            ledger.processes[..process].iter().filter(|it| it.exit != Some(Exit::Shutdown));
        return deaths.count() >= CRASHES_MAX as usize;
    }
    ledger.processes[process].build.flaw.is_some_and(|flaw| FLAWS.contains(&(flaw, kind)))
}
