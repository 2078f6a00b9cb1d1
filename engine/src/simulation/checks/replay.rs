//! Promise 6: the log is the truth. Every history folds and replays, purged ones included, and
//! the store's projections are what the histories give.

use std::sync::Arc;

use musher_storage::MemoryStore;

use super::Checked;
use crate::projection::Run;
use crate::simulation::ledger::Ledger;
use crate::store::verify;
use crate::workflow::{Activation, Executor, Mode, Verdict, Workflows};

pub(super) fn check(ledger: &Ledger, store: &MemoryStore, workflows: &Arc<Workflows>) -> Checked {
    verify(store).map_err(|error| error.to_string())?;
    let mut executor = Executor::detached(workflows.clone());
    for record in ledger.runs.values() {
        let events: Vec<_> = record.entries.iter().map(|entry| entry.event.clone()).collect();
        let run =
            Run::fold(record.key, record.id.clone(), &events).map_err(|error| error.to_string())?;
        let activation = Activation::new(&run, (0..).zip(events).collect(), Mode::Past);
        if let Verdict::Stalled(stall) = executor.activate(activation) {
            return Err(format!("run {} does not replay: {stall}", record.key));
        }
    }
    Ok(())
}
