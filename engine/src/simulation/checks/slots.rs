//! An attempt that cannot wait in the pool is logged only for a free thread, however many shards its
//! engine has.

use super::Checked;
use crate::simulation::ledger::Ledger;

pub(super) fn check(ledger: &Ledger) -> Checked {
    for work in &ledger.executions {
        let (threads, out) = work.threads;
        ensure!(out <= threads, "{out} attempts are logged for {threads} threads with {work:?}");
    }
    Ok(())
}
