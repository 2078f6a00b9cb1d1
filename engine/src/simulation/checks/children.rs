//! A child starts once, its parent is told its true result, and the parent's end reaches it.

use super::Checked;
use crate::model::{Ending, EventKind, FailureKind, OnCancel, OnParentClose};
use crate::simulation::ledger::{Entry, Ledger, RunRecord};

pub(super) fn check(ledger: &Ledger) -> Checked {
    for parent in ledger.runs.values() {
        for (op, entries) in parent.operations() {
            check_child(ledger, parent, op, &entries)
                .map_err(|problem| format!("child {op} of run {} {problem}", parent.key))?;
        }
    }
    Ok(())
}

fn check_child(ledger: &Ledger, parent: &RunRecord, op: u32, entries: &[&Entry]) -> Checked {
    let (EventKind::ChildCalled { child: terms, .. }, false) =
        (entries[0].kind(), entries[0].is_copy)
    else {
        return Ok(());
    };
    let mut children = ledger.runs_of(&terms.id).filter(|run| {
        run.start.origin.is_none()
            && run.start.parent.as_ref().is_some_and(|it| (it.run, it.op) == (parent.key, op))
    });
    let chain: Vec<_> = children.next().into_iter().flat_map(|first| ledger.chain(first)).collect();
    ensure!(children.next().is_none(), "started twice");
    let ending = chain.last().and_then(|run| run.ending());
    let outcome = entries.last().filter(|entry| entry.is_outcome());
    if let Some(outcome) = outcome {
        let result =
            ending.filter(|(entry, _)| entry.tick < outcome.tick).and_then(|(_, it)| it.result());
        let is_true = match outcome.kind() {
            EventKind::OperationCompleted { output, .. } => result == Some(Ok(output.clone())),
            EventKind::OperationFailed { failure, .. } => match failure.kind() {
                FailureKind::Refused => chain.is_empty(),
                FailureKind::Cancelled if terms.on_cancel != OnCancel::Wait => true,
                _ => result == Some(Err(failure.clone())),
            },
            _ => false,
        };
        ensure!(is_true, "is misreported by {outcome:?}");
    }
    let on_close = outcome.is_none().then_some(terms.on_parent_close);
    let is_terminated =
        matches!(ending, Some((_, Ending::Terminated(why))) if why.contains("parent"));
    ensure!(!is_terminated || on_close == Some(OnParentClose::Terminate), "was wrongly terminated");

    // The parent's last event says that its last message has been taken.
    let by_then = |entry: &Entry| parent.entries.last().is_some_and(|last| entry.tick < last.tick);
    let has_ended = chain.is_empty() || ending.is_some_and(|(entry, _)| by_then(entry));
    let mut seen = chain.iter().flat_map(|run| &run.entries).filter(|entry| by_then(entry));
    let is_cancelled = has_ended || seen.any(|entry| *entry.kind() == EventKind::CancelRequested);
    let was_asked =
        entries.iter().any(|it| matches!(it.kind(), EventKind::OperationCancelling { .. }));
    if parent.ending().is_some() {
        ensure!(has_ended || on_close != Some(OnParentClose::Terminate), "was not terminated");
        ensure!(
            is_cancelled || !(was_asked || on_close == Some(OnParentClose::Cancel)),
            "was not cancelled"
        );
    }
    Ok(())
}
