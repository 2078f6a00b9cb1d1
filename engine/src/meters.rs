//! What the engine reports through the `metrics` facade. `docs/operations.md` lists it for users.
//!
//! Handles are taken as the engine opens, so that the hot paths look nothing up.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use metrics::{Counter, Gauge, Histogram, Unit, counter, gauge, histogram};
use musher_storage::{Batch, Status, Store};
use rustc_hash::FxHashMap;

use crate::model::{AttemptEnd, Event, EventKind, FailureKind};
use crate::projection::{Phase, Run};
use crate::registry::Registry;

const DISK_INTERVAL: Duration = Duration::from_secs(10);
const DEFAULT_QUEUE: &str = "(default)";
const OUTCOMES: [&str; 5] = ["succeeded", "failed", "timed_out", "interrupted", "given_up"];

/// A shard's meters.
pub(crate) struct Meters {
    /// By the name of the queue, if it has one.
    queue_waits: Vec<(Option<String>, Histogram)>,
    timer_lag: Histogram,
    pub(crate) recovery: Gauge,
    dropped_results: Counter,
    unread_signals: Counter,
    attempts: FxHashMap<Cow<'static, str>, [Counter; OUTCOMES.len()]>,
    statuses: Vec<(Status, Counter)>,
}

/// One engine's part in a gauge that sums over the process.
pub(crate) struct QueueDepth {
    pub(crate) waiting: usize,
    published: usize,
    gauge: Gauge,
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
        let queue = |name: Option<String>| {
            let label = name.clone().unwrap_or(DEFAULT_QUEUE.into());
            (name, histogram!("musher_queue_wait_seconds", "queue" => label))
        };
        let attempts = |name: &Cow<'static, str>| {
            OUTCOMES.map(|outcome| {
                counter!("musher_attempts_total", "activity" => name.clone(), "outcome" => outcome)
            })
        };
        let status = |status: &Status| {
            (*status, counter!("musher_run_changes_total", "status" => status.name()))
        };
        let named = registry.queues.iter().map(|queue| Some(queue.name.clone()));
        let activities = registry.activities.iter();
        Self {
            queue_waits: [None].into_iter().chain(named).map(queue).collect(),
            timer_lag: histogram!("musher_timer_lag_seconds"),
            recovery: gauge!("musher_recovery_seconds"),
            dropped_results: counter!("musher_dropped_outcomes_total", "kind" => "result"),
            unread_signals: counter!("musher_dropped_outcomes_total", "kind" => "signal"),
            attempts: activities.map(|def| (def.name.clone(), attempts(&def.name))).collect(),
            statuses: Status::ALL.iter().map(status).collect(),
        }
    }

    /// Takes an event that is yet to be applied to its run.
    pub(crate) fn count_event(&self, run: &Run, event: &Event) {
        match &event.kind {
            EventKind::AttemptStarted { op, .. } => {
                if let Some(call) = run.operations.activity(*op)
                    && let Phase::Queued { since } = call.phase
                    && let queue = call.policy().queue_name()
                    && let Some((_, wait)) =
                        self.queue_waits.iter().find(|it| it.0.as_deref() == queue)
                {
                    wait.record(event.at.since(since));
                }
            }
            EventKind::AttemptEnded { op, end, .. } => {
                run.operations.activity(*op).inspect(|call| self.count_attempt(&call.name, end));
            }
            EventKind::TimerFired { .. } | EventKind::RetryDue { .. } => {
                let due = run.operations.next_alarm().filter(|(due, _)| *due <= event.at);
                due.inspect(|(due, _)| self.timer_lag.record(event.at.since(*due)));
            }
            EventKind::LateResult { .. } | EventKind::ResultDropped { .. } => {
                self.dropped_results.increment(1)
            }
            EventKind::SignalsUnread { signals, .. } if run.status() != Status::Continued => {
                self.unread_signals.increment(signals.len() as u64);
            }
            _ => {}
        }
    }

    fn count_attempt(&self, activity: &str, end: &AttemptEnd) {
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

impl QueueDepth {
    /// The default queue's name is empty.
    pub(crate) fn new(queue: &str) -> Self {
        let label = if queue.is_empty() { DEFAULT_QUEUE } else { queue }.to_owned();
        Self { waiting: 0, published: 0, gauge: gauge!("musher_queue_depth", "queue" => label) }
    }

    pub(crate) fn publish(&mut self) {
        self.gauge.increment(self.waiting as f64 - self.published as f64);
        self.published = self.waiting;
    }
}

impl Drop for QueueDepth {
    fn drop(&mut self) {
        self.gauge.decrement(self.published as f64);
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
    describe_counter!("musher_slow_turns_total", "Turns of workflow code that took 100 ms or more");
    describe_histogram!("musher_timer_lag_seconds", Unit::Seconds, "How late timers fire");
    describe_counter!("musher_run_changes_total", "Runs that have come to a status");
    describe_gauge!("musher_store_open_seconds", Unit::Seconds, "Time to open the store");
    describe_gauge!("musher_recovery_seconds", Unit::Seconds, "Time to take up overdue runs");
    describe_gauge!("musher_disk_used_bytes", Unit::Bytes, "Size of the store's files");
    describe_gauge!("musher_disk_available_bytes", Unit::Bytes, "Room left on the store's disk");
}
