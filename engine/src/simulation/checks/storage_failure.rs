//! Promise 7: after a storage failure the engine records nothing more, and its callers learn that
//! their outcome is unknown.

use super::Checked;
use crate::model::Error;
use crate::simulation::ledger::Ledger;

pub(super) fn check(ledger: &Ledger) -> Checked {
    for entry in ledger.runs.values().flat_map(|run| &run.entries) {
        let failed = ledger.tenures[entry.gathering.tenure].read_failed;
        ensure!(
            failed.is_none_or(|tick| entry.gathering.sealed < tick),
            "a failed read led to {entry:?}"
        );
    }
    for exchange in &ledger.exchanges {
        let is_misled = matches!(exchange.answer, Some((_, Err(Error::Store(_)))));
        ensure!(!is_misled, "a caller was told that nothing had changed: {exchange:?}");
    }
    Ok(())
}
