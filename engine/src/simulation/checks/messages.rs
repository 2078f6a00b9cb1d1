//! Signals and updates are taken once and in order, and unread signals are carried over.

use std::collections::BTreeMap;

use super::Checked;
use crate::model::{Ending, EventKind};
use crate::simulation::ledger::{Ledger, RunRecord};
use crate::simulation::workload::{Plan, is_valid_update};

pub(super) fn check(ledger: &Ledger) -> Checked {
    check_keys(ledger)?;
    ledger.runs.values().try_for_each(|run| {
        check_order(run)?;
        check_carried(ledger, run)?;
        check_sent(ledger, run)
    })
}

/// A key is remembered until the run that took it is purged.
fn check_keys(ledger: &Ledger) -> Checked {
    let mut takers = BTreeMap::new();
    for (run, entry) in
        ledger.runs.values().flat_map(|run| run.own().map(move |entry| (run, entry)))
    {
        if let Some(key) = entry.kind().request_key()
            && let Some(earlier) = takers.insert((&run.id, key), run)
        {
            // A purge takes effect when it is decided, which can be in the same commit.
            let is_forgotten =
                earlier.purged.is_some_and(|(_, it)| it.sealed <= entry.gathering.sealed);
            ensure!(is_forgotten, "runs {} and {} both took {key:?}", earlier.key, run.key);
        }
        if let EventKind::UpdateAccepted { input, .. } = entry.kind() {
            ensure!(
                input.decode().is_ok_and(is_valid_update),
                "run {} took an invalid update",
                run.key
            );
        }
    }
    Ok(())
}

/// Signals with no key are never sent twice, and callers' values rise.
fn check_order(run: &RunRecord) -> Checked {
    let first_commit = run.entries[0].gathering.sealed;
    let fresh = run.signals().filter(|(entry, _)| {
        entry.kind().request_key().is_none() && entry.gathering.sealed != first_commit
    });
    let is_in_order = fresh.map(|(_, value)| value).is_sorted_by(|a, b| a < b);
    ensure!(is_in_order, "run {} took signals twice or out of order", run.key);
    Ok(())
}

fn check_carried(ledger: &Ledger, run: &RunRecord) -> Checked {
    let Some((_, Ending::Continued(next))) = run.ending() else { return Ok(()) };
    let next = ledger.runs.get(next).ok_or(format!("run {} continues as nothing", run.key))?;
    let plan: Plan = next.start.input.decode().map_err(|error| error.to_string())?;
    let values = |run: &RunRecord| run.signals().map(|(_, value)| value).collect::<Vec<_>>();
    let is_carried =
        values(run).get(plan.read_before..).is_some_and(|unread| values(next).starts_with(unread));
    ensure!(is_carried, "run {} did not pass on its unread signals", run.key);
    Ok(())
}

/// A run is told that its signal was delivered if, and only if, it durably was.
fn check_sent(ledger: &Ledger, run: &RunRecord) -> Checked {
    for (op, entries) in run.operations() {
        let [sending, outcome] = entries[..] else { continue };
        let EventKind::SignalSent { to, .. } = sending.kind() else { continue };
        let key = format!("\u{1f}{}.{op}", run.key);
        let mut taken = ledger.runs_of(to).flat_map(RunRecord::own);
        let taken = taken.find(|entry| entry.kind().request_key().is_some_and(|it| **it == key));
        let is_true = match outcome.kind() {
            EventKind::OperationCompleted { .. } => taken.is_some_and(|it| it.tick < outcome.tick),
            _ => taken.is_none(),
        };
        ensure!(is_true || sending.is_copy, "run {} was misinformed by {outcome:?}", run.key);
    }
    Ok(())
}
