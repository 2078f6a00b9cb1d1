//! A cancelled call is waited for, an async attempt has its grace, and a job that is given up on is
//! told to stop until it has heard.

use super::{Call, Checked, is_elsewhere};
use crate::model::{AttemptEnd, EventKind, OnCancel};
use crate::simulation::build::GRACE;
use crate::simulation::ledger::{Entry, Execution, Ledger, RunRecord};
use crate::simulation::workload::POLLED_JOB;

pub(super) fn check(ledger: &Ledger, calls: &[Call<'_>]) -> Checked {
    for call in calls {
        for (place, entry) in call.entries.iter().enumerate().filter(|(_, entry)| !entry.is_copy) {
            check_given_up(call, &call.entries[..place], entry)?;
        }
        let mut attempts = ledger.attempts().filter(|work| work.call == call.id);
        attempts.try_for_each(|work| check_grace(ledger, call, work))?;
    }
    ledger.runs.values().try_for_each(check_stopped)
}

fn check_given_up(call: &Call<'_>, before: &[&Entry], entry: &Entry) -> Checked {
    let EventKind::AttemptEnded { end, reported: None, .. } = entry.kind() else { return Ok(()) };
    let action = call.policy.cancel_action();
    let closes =
        call.run.ending().is_some_and(|(it, _)| it.gathering.sealed == entry.gathering.sealed);
    let is_cancelled = *end == AttemptEnd::Cancelled;
    ensure!(!is_cancelled || action != OnCancel::Wait || closes, "{call} was not waited for");

    let is_left =
        matches!(end, AttemptEnd::Interrupted(_)) || (is_cancelled && action == OnCancel::Abandon);
    let has_on_stop = matches!(before[0].kind(), EventKind::ActivityCalled { name, .. } if name == POLLED_JOB.name());
    let number = before.iter().filter(|it| matches!(it.kind(), EventKind::AttemptStarted { .. }));
    let job = (call.id.op, number.count() as u32);
    let is_told = call.run.own().any(|entry| {
        matches!(entry.kind(), EventKind::JobStopping { op, attempt, .. } if (*op, *attempt) == job)
    });
    ensure!(
        is_told || is_left || !has_on_stop || !is_elsewhere(before),
        "the job of {call} runs on"
    );
    Ok(())
}

/// The grace begins after the attempt was recorded, which is all that the bound can be held to from outside.
fn check_grace(ledger: &Ledger, call: &Call<'_>, work: &Execution) -> Checked {
    let Some((tick, uptime)) = work.dropped else { return Ok(()) };
    let mut ends =
        call.entries.iter().filter(|it| matches!(it.kind(), EventKind::AttemptEnded { .. }));
    let was_given_up = ends.nth(work.attempt as usize - 1).is_some_and(|end| end.tick < tick);
    let mut starts =
        call.entries.iter().filter(|it| matches!(it.kind(), EventKind::AttemptStarted { .. }));
    let start = starts.nth(work.attempt as usize - 1);
    let had_grace = start.is_some_and(|start| start.gathering.uptime_when_sealed + GRACE <= uptime);
    // An engine that has lost a partition can record nothing more for it.
    let tenure = start.map(|start| &ledger.tenures[start.gathering.tenure]);
    let was_lost = tenure.and_then(|it| it.ended).is_some_and(|ended| ended < tick);
    ensure!(was_lost || (was_given_up && had_grace), "{work:?} was dropped too soon");
    Ok(())
}

fn check_stopped(run: &RunRecord) -> Checked {
    for stopping in run.own() {
        let EventKind::JobStopping { op: call, attempt: number, .. } = stopping.kind() else {
            continue;
        };
        let is_over = run.entries[stopping.position as usize..].iter().any(|it| match it.kind() {
            EventKind::JobStopped { op, attempt, .. }
            | EventKind::LateResult { op, attempt, .. } => (op, attempt) == (call, number),
            EventKind::AttemptEnded { op, reported, .. } => op == call && reported.is_some(),
            _ => false,
        });
        ensure!(is_over, "run {} gave up on {stopping:?}", run.key);
    }
    Ok(())
}
