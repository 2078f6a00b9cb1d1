//! Promise 4: an operation has one outcome, and it never comes from a superseded attempt.

use super::{Call, Checked};
use crate::model::{AttemptEnd, EventKind};
use crate::simulation::ledger::{Entry, Ledger, Source};

pub(super) fn check(ledger: &Ledger, calls: &[Call<'_>]) -> Checked {
    for run in ledger.runs.values() {
        for (op, entries) in run.operations() {
            let is_last = entries.iter().rev().skip(1).all(|entry| !entry.is_outcome());
            ensure!(is_last, "operation {op} of run {} went on after its outcome", run.key);
        }
    }
    for call in calls {
        let mut has_handle = false;
        for entry in &call.entries {
            match entry.kind() {
                EventKind::JobSubmitted { .. } => has_handle = true,
                EventKind::AttemptEnded { failed_to_submit, .. } => {
                    let had_handle = std::mem::take(&mut has_handle);
                    ensure!(!(had_handle && *failed_to_submit), "a failed job of {call} lives on");
                }
                _ => {}
            }
        }
        for (place, entry) in call.entries.iter().enumerate().filter(|(_, entry)| !entry.is_copy) {
            let number = match entry.kind() {
                EventKind::OperationCompleted { output, .. } => output.decode::<usize>().ok(),
                EventKind::AttemptEnded { end: AttemptEnd::Failed(failure), .. } => {
                    failure.code().and_then(|code| code.parse().ok())
                }
                _ => None,
            };
            if let Some(source) = number.map(|number| &ledger.sources[number]) {
                let is_current = is_current(source, call, &call.entries[..place]);
                ensure!(
                    is_current,
                    "event {} of {call} took a stale result from {source:?}",
                    entry.position
                );
            }
        }
    }
    Ok(())
}

/// A job outlives an attempt that was interrupted, or failed, before it had a handle.
fn is_current(source: &Source, call: &Call<'_>, before: &[&Entry]) -> bool {
    let (from, attempt, is_job) = match source {
        Source::Operator { id, op } => return *id == call.run.id && *op == call.id.op,
        Source::Attempt { call, attempt } => (*call, *attempt, false),
        Source::Job { call, attempt } => (*call, *attempt, true),
    };
    let start = EventKind::AttemptStarted { op: from.op, attempt };
    let mut since = before.iter().rev().take_while(|entry| *entry.kind() != start);
    from == call.id
        && since.all(|entry| match entry.kind() {
            EventKind::AttemptEnded { failed_to_submit: true, .. } => is_job,
            EventKind::AttemptEnded { end, .. } => match end {
                AttemptEnd::Succeeded => true,
                AttemptEnd::Interrupted(_) | AttemptEnd::Withdrawn => is_job,
                _ => false,
            },
            _ => true,
        })
}
