//! A queue's limits are never exceeded, across restarts and across a group too.

use std::collections::BTreeMap;
use std::time::Duration;

use musher_storage::Partition;

use super::{Call, Checked};
use crate::model::EventKind;
use crate::simulation::build::{QUEUES, QueueLimits};
use crate::simulation::ledger::{Entry, Ledger};

/// By how much a start may make up for the last one being late.
const SLACK: Duration = Duration::from_millis(5);
/// How long a start may take to begin before the next one waits for it.
const TOLERANCE: Duration = Duration::from_millis(25);

pub(super) fn check(ledger: &Ledger, calls: &[Call<'_>]) -> Checked {
    QUEUES.iter().try_for_each(|queue| {
        let calls = calls.iter().filter(|call| call.policy.queue.as_deref() == Some(queue.name));
        let entries = calls.flat_map(|call| call.entries.iter().map(move |entry| (call, *entry)));
        let mut entries: Vec<_> = entries.filter(|(_, entry)| !entry.is_copy).collect();
        entries.sort_by_key(|(_, entry)| entry.tick);
        check_places(ledger, queue, &entries)?;
        queue.spacing.map_or(Ok(()), |spacing| check_rate(ledger, spacing, &entries))
    })
}

fn check_places(ledger: &Ledger, queue: &QueueLimits, entries: &[(&Call<'_>, &Entry)]) -> Checked {
    // Each has its key and, unless it is a job, the tenure that it dies with.
    let mut running = BTreeMap::new();
    for (call, entry) in entries {
        let (key, tenure) = (call.policy.queue_key.as_deref(), entry.gathering.tenure);
        match entry.kind() {
            EventKind::AttemptStarted { .. } => {
                running.retain(|_, (_, home): &mut (_, Option<_>)| {
                    home.is_none_or(|it| !ledger.was_succeeded(it, entry.tick))
                });
                running.insert(call.id, (key, Some(tenure)));
                let of_key = running.values().filter(|(other, _)| key.is_some() && *other == key);
                let is_within =
                    running.len() <= queue.concurrency && of_key.count() <= queue.per_key;
                ensure!(is_within, "{call} overfilled `{}` with {running:?}", queue.name);
            }
            EventKind::JobSubmitted { .. } => _ = running.insert(call.id, (key, None)),
            EventKind::AttemptEnded { .. } => _ = running.remove(&call.id),
            _ => {}
        }
    }
    Ok(())
}

/// A rate counts from when an attempt is durable, and so really begins. Only its start is stored,
/// and in a group only its permit: a permit that outlives its limiter can come close to two others.
fn check_rate(ledger: &Ledger, spacing: Duration, entries: &[(&Call<'_>, &Entry)]) -> Checked {
    let limiters =
        ledger.tenures.iter().filter(|it| it.partition == Some(Partition::FIRST)).count();
    let mut exceptions = 2 * limiters.saturating_sub(1);
    let is_start =
        |(_, entry): &&(_, &Entry)| matches!(entry.kind(), EventKind::AttemptStarted { .. });
    let starts: Vec<_> =
        entries.iter().filter(is_start).map(|(call, it)| (call, it.gathering)).collect();
    for ((_, last), (call, next)) in starts.iter().zip(starts.iter().skip(1)) {
        let gap = if limiters > 0 || last.tenure == next.tenure {
            next.clock_when_sealed.since(last.clock_when_durable) + TOLERANCE
        } else {
            next.clock_when_sealed.since(last.clock_when_sealed) + SLACK
        };
        if gap < spacing && last.steps_back == next.steps_back {
            ensure!(exceptions > 0, "{call} started less than {gap:?} after the last");
            exceptions -= 1;
        }
    }
    Ok(())
}
