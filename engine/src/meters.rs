//! What the engine reports through the `metrics` facade. `docs/operations.md` lists it for users.
//!
//! Handles are taken as the engine opens, so that the hot paths look nothing up.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use metrics::{Counter, Gauge, Histogram, Unit, counter, gauge, histogram};
use musher_storage::{Batch, Store};
use rustc_hash::FxHashMap;

use crate::setup::Registry;
use crate::{AttemptEnd, FailureKind, Status};

const DISK_INTERVAL: Duration = Duration::from_secs(10);
const OUTCOMES: [&str; 5] = ["succeeded", "failed", "timed_out", "interrupted", "given_up"];

/// The core's meters.
pub(crate) struct Meters {
    /// The default queue, then the registered ones.
    pub(crate) queues: Vec<QueueMeters>,
    pub(crate) timer_lag: Histogram,
    pub(crate) recovery: Gauge,
    pub(crate) dropped_results: Counter,
    pub(crate) unread_signals: Counter,
    attempts: FxHashMap<Cow<'static, str>, [Counter; OUTCOMES.len()]>,
    statuses: Vec<(Status, Counter)>,
}

pub(crate) struct QueueMeters {
    depth: Gauge,
    own_depth: usize,
    pub(crate) wait: Histogram,
}

/// The writer's meters.
pub(crate) struct CommitMeters {
    seconds: Histogram,
    events: Histogram,
    bytes: Histogram,
    disk_measured: Instant,
}

impl Meters {
    pub(crate) fn new(registry: &Registry) -> Self {
        describe();
        let queue = |name: &str| QueueMeters {
            depth: gauge!("musher_queue_depth", "queue" => name.to_owned()),
            own_depth: 0,
            wait: histogram!("musher_queue_wait_seconds", "queue" => name.to_owned()),
        };
        let attempts = |name: &Cow<'static, str>| {
            OUTCOMES.map(|outcome| {
                counter!("musher_attempts_total", "activity" => name.clone(), "outcome" => outcome)
            })
        };
        let status = |status: &Status| {
            (*status, counter!("musher_run_changes_total", "status" => status.name()))
        };
        let named = registry.queues.iter().map(|queue| &*queue.name);
        let activities = registry.activities.values();
        Self {
            queues: ["(default)"].into_iter().chain(named).map(queue).collect(),
            timer_lag: histogram!("musher_timer_lag_seconds"),
            recovery: gauge!("musher_recovery_seconds"),
            dropped_results: counter!("musher_dropped_outcomes_total", "kind" => "result"),
            unread_signals: counter!("musher_dropped_outcomes_total", "kind" => "signal"),
            attempts: activities.map(|def| (def.name.clone(), attempts(&def.name))).collect(),
            statuses: Status::ALL.iter().map(status).collect(),
        }
    }

    pub(crate) fn count_attempt(&self, activity: &str, end: &AttemptEnd) {
        let Some([succeeded, failed, timed_out, interrupted, given_up]) =
            self.attempts.get(activity)
        else {
            return;
        };
        let counter = match end {
            AttemptEnd::Succeeded => succeeded,
            AttemptEnd::Failed(it) if matches!(it.kind(), FailureKind::TimedOut(_)) => timed_out,
            AttemptEnd::Failed(_) => failed,
            AttemptEnd::Interrupted(_) => interrupted,
            AttemptEnd::Cancelled | AttemptEnd::Superseded => given_up,
            AttemptEnd::Withdrawn => return,
        };
        counter.increment(1);
    }

    pub(crate) fn count_change(&self, to: Status) {
        if let Some((_, counter)) = self.statuses.iter().find(|(status, _)| *status == to) {
            counter.increment(1);
        }
    }
}

impl QueueMeters {
    /// The gauge is the sum over all the cores in this process.
    pub(crate) fn set_depth(&mut self, depth: usize) {
        self.depth.increment(depth as f64 - std::mem::replace(&mut self.own_depth, depth) as f64);
    }
}

impl Drop for QueueMeters {
    fn drop(&mut self) {
        self.set_depth(0);
    }
}

impl CommitMeters {
    pub(crate) fn new(store: &dyn Store) -> Self {
        measure_disk(store);
        Self {
            seconds: histogram!("musher_commit_seconds"),
            events: histogram!("musher_commit_events"),
            bytes: histogram!("musher_commit_bytes"),
            disk_measured: Instant::now(),
        }
    }

    /// Files grow only with commits, so the disk needs no clock of its own.
    pub(crate) fn record(&mut self, store: &dyn Store, batch: &Batch, took: Duration) {
        if batch.is_empty() {
            return;
        }
        self.seconds.record(took);
        self.events.record(batch.events().len() as f64);
        self.bytes.record(batch.event_bytes() as f64);
        if self.disk_measured.elapsed() >= DISK_INTERVAL {
            self.disk_measured = Instant::now();
            measure_disk(store);
        }
    }
}

fn measure_disk(store: &dyn Store) {
    if let Some(vitals) = store.vitals() {
        gauge!("musher_disk_used_bytes").set(vitals.bytes_used as f64);
        gauge!("musher_disk_available_bytes").set(vitals.bytes_available as f64);
        gauge!("musher_store_open_seconds").set(vitals.opened_in);
    }
}

fn describe() {
    use metrics::{describe_counter, describe_gauge, describe_histogram};
    describe_histogram!("musher_commit_seconds", Unit::Seconds, "Time to make a commit durable");
    describe_histogram!("musher_commit_events", "Events in a commit");
    describe_histogram!("musher_commit_bytes", Unit::Bytes, "Size of a commit's events");
    describe_gauge!("musher_queue_depth", "Activity calls that wait for their turn");
    describe_histogram!("musher_queue_wait_seconds", Unit::Seconds, "Wait for an attempt's turn");
    describe_counter!("musher_attempts_total", "Attempts that have ended");
    describe_counter!("musher_dropped_outcomes_total", "Results and signals that reached no code");
    describe_histogram!("musher_timer_lag_seconds", Unit::Seconds, "How late timers fire");
    describe_counter!("musher_run_changes_total", "Runs that have come to a status");
    describe_gauge!("musher_store_open_seconds", Unit::Seconds, "Time to open the store");
    describe_gauge!("musher_recovery_seconds", Unit::Seconds, "Time to take up overdue runs");
    describe_gauge!("musher_disk_used_bytes", Unit::Bytes, "Size of the store's files");
    describe_gauge!("musher_disk_available_bytes", Unit::Bytes, "Room left on the store's disk");
}
