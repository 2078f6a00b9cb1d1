//! Shards that share one dispatcher, with no runs behind them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use musher_storage::{RunKey, Timestamp};

use super::{Account, Admission, Change, Decision, Demand, Dispatcher, ShardDispatch, Ticket};
use crate::model::{Error, Queue};
use crate::registry::{ActivityType, Registry, check_as};
use crate::work::{OpId, Role, WorkId};

const THREADS: usize = 4;
const SECOND: Duration = Duration::from_secs(1);

fn dispatcher() -> Dispatcher {
    let mut registry = Registry { threads: THREADS, ..Registry::new() };
    registry.limits.hung_threads = THREADS;
    registry.queues.push(Queue::new("paced").rate(1, SECOND));
    for index in 0..6 {
        let (name, check) = (index.to_string(), check_as::<()>);
        let (is_async, is_job, poll_interval, has_on_stop) = Default::default();
        let activity = ActivityType {
            name: name.into(),
            index,
            is_async,
            is_job,
            poll_interval,
            has_on_stop,
            check_input: check,
            check_output: check,
        };
        registry.activities.push(activity);
    }
    Dispatcher::new(Arc::new(registry), false)
}

fn ticket(serial: u64, activity: usize) -> Ticket {
    let work = WorkId { call: OpId { run: RunKey(serial), op: 0 }, role: Role::Attempt, serial };
    let demand = Some(Demand {
        account: Account { activity, is_stop: false },
        is_async: false,
        needs_free_thread: false,
        is_suspect: false,
    });
    Ticket { work, queue: 0, key: None, priority: 0, has_waited: false, demand }
}

impl ShardDispatch {
    fn add(&mut self, serials: Range<u64>, ticket: impl Fn(u64) -> Ticket) {
        self.extend(serials.map(ticket).map(Change::Enqueue));
    }

    fn starts_at(&mut self, now: Timestamp) -> Vec<u64> {
        self.assign(Admission::All, now);
        let start = |decision| match decision {
            Decision::Start { work, .. } => Some(work.serial),
            Decision::Hold(_) => None,
        };
        self.take_decisions().into_iter().filter_map(start).collect()
    }

    fn starts(&mut self) -> Vec<u64> {
        self.starts_at(Timestamp::EPOCH)
    }

    fn finish(&mut self, serials: &[u64], took: Duration) {
        for &serial in serials {
            self.extend([Change::Returned(serial, took), Change::Leave(serial)]);
        }
    }
}

#[test]
fn shards_share_the_threads_and_one_order_of_priority() {
    let (dispatcher, wakes) = (dispatcher(), Arc::new(AtomicU32::new(0)));
    let counter = wakes.clone();
    let mut busy = dispatcher.add_shard(|| {});
    let mut other = dispatcher.add_shard(move || _ = counter.fetch_add(1, Ordering::Relaxed));
    busy.add(0..10, |serial| ticket(serial, 0));
    assert_eq!(busy.starts(), [0, 1, 2, 3]);
    other.add(0..1, |serial| Ticket { priority: 100, ..ticket(serial, 0) });
    assert_eq!(other.starts(), [0; 0]);
    busy.finish(&[0, 1], SECOND);
    assert_eq!((busy.starts(), wakes.load(Ordering::Relaxed)), (vec![4], 1));
    assert_eq!(other.starts(), [0]);
}

#[test]
fn a_shard_that_is_held_or_gone_leaves_its_slots_to_the_others() {
    let dispatcher = dispatcher();
    let [mut first, mut held, mut last] = [(); 3].map(|()| dispatcher.add_shard(|| {}));
    for shard in [&mut first, &mut held, &mut last] {
        shard.add(0..4, |serial| ticket(serial, 0));
        shard.starts();
    }
    drop(first);
    assert_eq!(last.starts(), [0; 0]);
    held.assign(Admission::None, Timestamp::EPOCH);
    assert!(held.take_decisions().is_empty() && !held.holds_slots());
    assert_eq!(last.starts(), [0, 1, 2, 3]);
}

/// The most that are ever out at once, if each round of starts takes this long.
fn most_out(took: Duration) -> usize {
    let mut shard = dispatcher().add_shard(|| {});
    shard.add(0..10_000, |serial| ticket(serial, 0));
    let round = |_| {
        let started = shard.starts();
        shard.finish(&started, took);
        started.len()
    };
    (0..12).map(round).max().unwrap()
}

#[test]
fn a_surplus_is_bounded_by_its_expected_time() {
    assert_eq!(most_out(Duration::ZERO), THREADS + 2048);
    assert_eq!(most_out(Duration::from_millis(1)), THREADS * 10 - 1);
    assert_eq!(most_out(Duration::from_millis(200)), THREADS);
}

#[test]
fn a_rate_counts_from_when_an_attempt_begins() {
    let (mut shard, start) = (dispatcher().add_shard(|| {}), Timestamp::EPOCH + SECOND);
    shard.add(0..3, |serial| Ticket { queue: 1, ..ticket(serial, 0) });
    assert_eq!(shard.starts_at(start), [0]);
    // Its commit takes five seconds.
    assert_eq!(shard.starts_at(start + 4 * SECOND), [0; 0]);
    shard.handle_committed(start + 5 * SECOND);
    assert_eq!(shard.starts_at(start + 5 * SECOND + SECOND / 2), [0; 0]);
    assert_eq!(shard.starts_at(start + 6 * SECOND), [1]);
}

#[test]
fn hung_threads_are_capped_for_each_activity_and_in_all_and_outlast_their_shard() {
    let dispatcher = dispatcher();
    let mut shard = dispatcher.add_shard(|| {});
    let mut hung = Vec::new();
    for activity in 0..6 {
        // One at a time, so that each stops exactly at its cap.
        for serial in (0..10).map(|number| activity as u64 * 10 + number) {
            shard.add(serial..serial + 1, |serial| ticket(serial, activity));
            hung.extend(shard.starts().into_iter().filter_map(|serial| shard.write_off(serial)));
            shard.extend([Change::Leave(serial)]);
        }
    }
    assert_eq!(hung.len(), 4 * THREADS + 2);
    shard.add(60..61, |serial| ticket(serial, 0));
    assert!(shard.starts().is_empty());
    assert!(matches!(dispatcher.health(), Err(Error::HungThreads { threads: THREADS, .. })));
    hung.clear();
    assert!(dispatcher.health().is_ok());
}
