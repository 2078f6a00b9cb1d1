//! Promise 5: bad code stalls a run and never fails it, and nothing else stalls one.

use super::Checked;
use crate::model::{AttemptEnd, Ending, Error, EventKind, StallKind};
use crate::simulation::build::{CRASHES_MAX, FLAWS};
use crate::simulation::ledger::{Entry, Exit, Ledger, RunRecord};
use crate::simulation::requests::Request;
use crate::simulation::workload::PLANNED_FAILURE;

pub(super) fn check(ledger: &Ledger) -> Checked {
    ledger.runs.values().try_for_each(|run| check_run(ledger, run))?;
    // A query replays a run that has ended too, where a stall leaves no event.
    for exchange in ledger.exchanges.iter().filter(|it| matches!(it.request, Request::Query)) {
        if let Some((_, Err(Error::Stalled { stall, .. }))) = &exchange.answer {
            let mut tenures = exchange.tenure.map_or(0..ledger.tenures.len(), |it| it..it + 1);
            // Code that has harmed the process is not replayed, whichever build it was.
            if stall.harms_the_process() {
                tenures.start = 0;
            }
            ensure!(
                tenures.any(|it| has_cause(ledger, it, stall.kind)),
                "a false stall: {exchange:?}"
            );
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
                    kind => has_cause(ledger, entry.gathering.tenure, kind),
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
    let is_interruption =
        |it| matches!(it, &EventKind::AttemptEnded { end: AttemptEnd::Interrupted(_), .. });
    let mut earlier = run.entries[..entry.position as usize].iter().map(Entry::kind);
    // The end of a pause brings such a stall back.
    before.is_some_and(is_interruption)
        || before == Some(&EventKind::Resumed) && earlier.any(is_interruption)
}

/// The engine cannot tell what killed a process, so enough deaths may stall a bystander.
fn has_cause(ledger: &Ledger, tenure: usize, kind: StallKind) -> bool {
    if kind == StallKind::Crashing {
        let deaths = ledger.tenures[..tenure].iter().filter(|it| it.exit != Some(Exit::Shutdown));
        return deaths.count() >= CRASHES_MAX as usize;
    }
    // In a rolling deploy, a run that has taken the patch can come to a build that lacks it.
    let own = &ledger.tenures[tenure];
    let mut so_far = ledger.tenures.iter().filter(|it| own.ended.is_none_or(|end| it.opened < end));
    let is_outdated = !own.build.is_patched && so_far.any(|it| it.build.is_patched);
    if kind == StallKind::Diverged && is_outdated {
        return true;
    }
    ledger.tenures[tenure].build.flaw.is_some_and(|flaw| FLAWS.contains(&(flaw, kind)))
}
