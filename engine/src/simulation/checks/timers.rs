//! No timer, delay or timeout is early by the simulated clock, and a run's time never goes back.

use musher_storage::Timestamp;

use super::{Call, Checked, is_elsewhere};
use crate::model::uptime::Uptime;
use crate::model::{AttemptEnd, Ending, Error, EventKind, FailureKind, Timeout};
use crate::simulation::ledger::{Entry, Ledger, RunRecord};
use crate::simulation::requests::Request;

pub(super) fn check(ledger: &Ledger, calls: &[Call<'_>]) -> Checked {
    for run in ledger.runs.values() {
        let is_in_order = run.entries.is_sorted_by_key(|entry| entry.event.at);
        ensure!(is_in_order, "the time of run {} goes back", run.key);
        run.own().try_for_each(|entry| check_entry(run, entry, due_for_run(run, entry)))?;
    }
    for call in calls {
        for (place, entry) in call.entries.iter().enumerate().filter(|(_, entry)| !entry.is_copy) {
            check_entry(
                call.run,
                entry,
                due_for_call(ledger, call, &call.entries[..place], entry),
            )?;
            let is_in_time = due_by_uptime(ledger, call, &call.entries[..place], entry)
                .is_none_or(|due| due.is_some_and(|due| due <= entry.gathering.uptime_when_sealed));
            ensure!(is_in_time, "{call} has {entry:?} before that much time had passed");
        }
    }
    Ok(())
}

fn check_entry(run: &RunRecord, entry: &Entry, due: Option<Timestamp>) -> Checked {
    let is_in_time = due.is_none_or(|due| due <= entry.gathering.clock_max);
    ensure!(is_in_time, "run {} has {entry:?}, which was not due until {due:?}", run.key);
    Ok(())
}

/// What has no time at all is never due.
fn or_never(time: Option<Timestamp>) -> Option<Timestamp> {
    time.or(Some(Timestamp::MAX))
}

fn due_for_run(run: &RunRecord, entry: &Entry) -> Option<Timestamp> {
    match entry.kind() {
        EventKind::Began => or_never(run.start.not_before),
        EventKind::Closed(Ending::TimedOut) => or_never(run.start.deadline),
        EventKind::TimerFired { op: fired } => {
            or_never(run.entries.iter().find_map(|it| match it.kind() {
                EventKind::TimerStarted { op, until } if op == fired => Some(*until),
                _ => None,
            }))
        }
        _ => None,
    }
}

fn due_for_call(
    ledger: &Ledger,
    call: &Call<'_>,
    before: &[&Entry],
    entry: &Entry,
) -> Option<Timestamp> {
    let (policy, last) = (&call.policy, before.last()?);
    let after = |from: Option<Timestamp>, limit| {
        or_never(from.zip(limit).map(|(from, limit)| from + limit))
    };
    match entry.kind() {
        EventKind::RetryDue { .. } if !was_hurried(ledger, call, entry) => match last.kind() {
            EventKind::RetryScheduled { until, .. } => Some(*until),
            _ => or_never(None),
        },
        EventKind::OperationFailed { failure, .. } => match failure.kind() {
            FailureKind::TimedOut(Timeout::Total) => {
                after(Some(before[0].event.at), policy.total_timeout)
            }
            FailureKind::TimedOut(Timeout::Queue) => {
                let queued = before
                    .iter()
                    .rfind(|it| !matches!(it.kind(), EventKind::OperationCancelling { .. }));
                after(queued.map(|it| it.event.at), policy.queue_timeout)
            }
            _ => None,
        },
        // A job outlives the process, so its timeout goes by the time of day.
        EventKind::AttemptEnded { end: AttemptEnd::Failed(failure), began, .. }
            if failure.kind() == FailureKind::TimedOut(Timeout::Attempt)
                && is_elsewhere(before) =>
        {
            after(*began, policy.timeout)
        }
        _ => None,
    }
}

/// For the timeouts that no step of the clock may bring on. `Some(None)` is never due.
fn due_by_uptime(
    ledger: &Ledger,
    call: &Call<'_>,
    before: &[&Entry],
    entry: &Entry,
) -> Option<Option<Uptime>> {
    let EventKind::AttemptEnded { end: AttemptEnd::Failed(failure), .. } = entry.kind() else {
        return None;
    };
    let attempts = before.iter().filter(|it| matches!(it.kind(), EventKind::AttemptStarted { .. }));
    let work = ledger.attempt(call.id, attempts.count() as u32);
    let signs = work.map_or(&[][..], |work| &work.signs_of_life);
    let (sign, limit) = match failure.kind() {
        FailureKind::TimedOut(Timeout::Attempt) if !is_elsewhere(before) => {
            (signs.first(), call.policy.timeout)
        }
        FailureKind::TimedOut(Timeout::Heartbeat) => {
            // Any sign that was the latest while the commit was gathered may be the one.
            let earlier = signs.partition_point(|(tick, _)| *tick < entry.gathering.from);
            (signs.get(earlier.saturating_sub(1)), call.policy.heartbeat_timeout)
        }
        _ => return None,
    };
    Some(sign.zip(limit).map(|((_, uptime), limit)| *uptime + limit))
}

fn was_hurried(ledger: &Ledger, call: &Call<'_>, entry: &Entry) -> bool {
    ledger.exchanges.iter().any(|exchange| {
        matches!(exchange.request, Request::RetryNow { op } if op == call.id.op)
            && exchange.id == call.run.id
            && exchange.sent < entry.tick
            && exchange.answer.as_ref().is_none_or(|(tick, answer)| {
                entry.tick < *tick || matches!(answer, Err(Error::OutcomeUnknown(_)))
            })
    })
}
