//! A batch reaches each of its runs once, and so does what is committed to the outbox.

use super::Checked;
use crate::batch::BatchReport;
use crate::model::{Ending, Error, EventKind, StallKind};
use crate::simulation::background::{Tables, order_id};
use crate::simulation::errands::{ERRAND, Errand};
use crate::simulation::ledger::{Ledger, RunRecord, holds};
use crate::simulation::requests::Request;

/// A full history takes no signal, and its refusal names this.
const HISTORY_LIMIT: &str = "Limits::history_events";

fn taps(run: &RunRecord, number: u64) -> usize {
    let is_it = |kind: &EventKind| match kind {
        EventKind::SignalReceived { value, .. } => holds(value, &number),
        _ => false,
    };
    run.entries.iter().filter(|entry| is_it(entry.kind())).count()
}

pub(super) fn check_batches(ledger: &Ledger) -> Checked {
    let errands = || ledger.other_runs.values().filter(|it| *it.start.workflow == *ERRAND.name());
    for exchange in &ledger.exchanges {
        let Request::Errand(Errand::Batch(number)) = exchange.request else { continue };
        let Some(batch) = ledger.runs_of(&exchange.id).next() else { continue };
        let Some((closing, Ending::Completed(report))) = batch.ending() else {
            return Err(format!("batch {number} is stuck after {:?}", batch.entries.last()));
        };
        let BatchReport { done, refusals, .. } = report.decode().unwrap();
        for run in errands() {
            let (first, began) = (&run.entries[0], &batch.entries[0]);
            let was_there = first.tick < exchange.sent && first.event.at <= began.event.at;
            let is_owed = was_there && run.ending().is_some_and(|(it, _)| it.tick > closing.tick);
            let is_reported = refusals.iter().any(|refusal| {
                refusal.starts_with(&format!("{}: ", run.id)) && refusal.contains(HISTORY_LIMIT)
            });
            let taps = taps(run, number);
            ensure!(
                (usize::from(is_owed && !is_reported)..=1).contains(&taps),
                "run {} has {taps} signals of batch {number}",
                run.key
            );
        }
        let reached = errands().filter(|run| taps(run, number) > 0).count();
        ensure!(done <= reached as u64, "batch {number} claims {done} runs, and reached {reached}");
    }
    Ok(())
}

pub(super) fn check_outbox(ledger: &Ledger, tables: &Tables) -> Checked {
    ensure!(tables.outbox.is_empty(), "{} rows are left", tables.outbox.len());
    for &number in &tables.orders {
        let id = order_id(number);
        let starts = ledger.runs_of(&id).filter(|run| run.start.origin.is_none()).count();
        ensure!(starts == 1, "`{id}` was started {starts} times");
        let refusals: Vec<_> = tables.refusals.iter().filter(|it| it.0 == id).collect();
        let taps = ledger.runs_of(&id).last().map_or(0, |run| taps(run, number));
        let is_right = match refusals[..] {
            [] => taps == 1,
            [(_, Error::WrongStatus { .. })] => taps == 0,
            [(_, Error::Stalled { stall, .. })] => {
                stall.kind == StallKind::HistoryFull && taps == 0
            }
            _ => false,
        };
        ensure!(is_right, "`{id}` has {taps} signals, and the refusals {refusals:?}");
    }
    Ok(())
}
