//! Promise 1, the other half: what was committed stays, until it is rightly purged.

use musher_storage::MemoryStore;

use super::Checked;
use crate::projection::read_events;
use crate::simulation::build::RETENTION;
use crate::simulation::ledger::{Gathering, Ledger, RunRecord, Tick};
use crate::simulation::requests::Request;
use crate::simulation::workload::FLEETING;

pub(super) fn check(ledger: &Ledger, store: &MemoryStore) -> Checked {
    for run in ledger.runs.values() {
        let key = run.key;
        for (position, entry) in (0..).zip(&run.entries) {
            ensure!(
                entry.position == position,
                "run {key} had event {} written twice",
                entry.position
            );
        }
        let stored = read_events(store, key).map_err(|error| error.to_string())?;
        let expected =
            run.entries.iter().filter(|_| run.purged.is_none()).map(|entry| &entry.event);
        ensure!(
            stored.iter().eq(expected),
            "the store's history of run {key} is not what was committed"
        );
        run.purged.map_or(Ok(()), |(tick, gathering)| check_purge(ledger, run, tick, gathering))?;
    }
    Ok(())
}

fn check_purge(ledger: &Ledger, run: &RunRecord, tick: Tick, gathering: Gathering) -> Checked {
    let key = run.key;
    let Some((closing, _)) = run.ending() else { return Err(format!("open run {key} was purged")) };
    ensure!(run.entries.iter().all(|entry| entry.tick < tick), "run {key} went on after its purge");
    let was_asked = ledger.exchanges.iter().any(|exchange| {
        matches!(exchange.request, Request::Purge)
            && (exchange.id == run.id && exchange.tenure.is_none_or(|it| it == gathering.tenure))
            && exchange.sent < tick
    });
    let is_old = *run.start.workflow == *FLEETING.name()
        && closing.event.at + RETENTION <= gathering.clock_max;
    ensure!(was_asked || is_old, "run {key} was purged unasked, and before its time");
    // Otherwise the id would lead to an outdated run, or an earlier one could not be reached.
    let is_in_order = ledger.previous(run).is_none_or(|it| it.was_purged_before(tick + 1));
    ensure!(is_in_order, "run {key} was purged before an earlier run of its id");
    Ok(())
}
