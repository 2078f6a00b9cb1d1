//! The runs of one store, or of one partition of a shared store. A shard has one owner, and no
//! threads or clock.
//!
//! Its owner sets the time, then goes round:
//!
//! 1. Hand it one input: a request, a `handle_*` call, or a [`Shard::step`] of its own work.
//! 2. Run each [`Shard::poll_task`] on the executor, and give back the verdict, until none is left.
//!    If one takes long, call [`Shard::handle_delay`], and give its verdict as a later input.
//! 3. Now and then, write a [`Shard::poll_commit`] to the store. Once it is durable, and not
//!    before, release what it defers and call [`Shard::handle_committed`].
//! 4. With nothing to do, wait for an input or for [`Shard::poll_deadline`].
//!
//! A shard never writes to the store. It does read it, to bring a run into memory.

mod cache;
mod copies;
mod dedup;
mod delivery;
mod group;
mod observers;
mod outbox;
mod partition;
mod places;
mod queued;
mod recovery;
mod requests;
mod retention;
mod starts;
mod steps;
mod streams;
mod timers;
mod transactions;
mod turns;
mod wake_window;
mod work;

use std::sync::Arc;

use musher_storage::{Partition, RunKey, Store, Timestamp};
use musher_worker::StopReason;

pub(crate) use self::observers::Subscriber;
#[cfg(feature = "postgres")]
pub(crate) use self::outbox::Delivery;
pub(crate) use self::partition::Notice;
pub(crate) use self::starts::{Begin, NewRun, Started};
pub(crate) use self::streams::Extent;
use crate::commit::{Commit, Deferred, Log};
use crate::dispatch::{Admission, RunLimiter, ShardDispatch};
use crate::meters::Meters;
use crate::model::Error;
use crate::model::seed::Seed;
use crate::model::uptime::Uptime;
use crate::registry::Registry;
use crate::run::{Clock, Effects};
use crate::workflow::Task;

pub(crate) struct Shard {
    registry: Arc<Registry>,
    clock: Clock,
    /// Gives each new run its own seed.
    seed: Seed,
    next_key: RunKey,
    log: Log,
    cache: cache::RunCache,
    turns: turns::Turns,
    effects: Effects,
    dispatch: ShardDispatch,
    places: places::Places,
    /// Only one shard of a store has it.
    run_limiter: Option<RunLimiter>,
    work: work::WorkWatch,
    outbox: outbox::Outbox,
    observers: observers::Observers,
    recovery: recovery::Recovery,
    retention: retention::Retention,
    partition: Option<partition::PartitionLink>,
    meters: Meters,
    is_handing_over: bool,
    is_shutting_down: bool,
}

impl Shard {
    pub(crate) fn open(
        store: Arc<dyn Store>,
        registry: Arc<Registry>,
        mut dispatch: ShardDispatch,
        seed: Seed,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let (lease, partition) = (store.acquire()?, store.partition());
        lease.check_filled()?;
        let mut log = Log::new(store, lease.epoch);
        let recovery = if registry.is_offline() {
            recovery::Recovery::none(now)
        } else {
            recovery::Recovery::begin(&lease.note, now, &mut log)?
        };
        let openings = recovery.openings();
        if partition.is_none() {
            dispatch.restore_openings(openings);
        }
        let partitions = match partition {
            None if !registry.is_offline() && !registry.queues.is_empty() => Some(1),
            Some(Partition::FIRST) => Some(Partition::COUNT),
            _ => None,
        };
        let run_limiter =
            partitions.map(|count| RunLimiter::new(lease.epoch, &registry.queues, count, openings));
        let mut places = places::Places::new(partition, lease.epoch);
        if partitions == Some(1) {
            places.follow(lease.epoch, &registry, &log);
        }
        Ok(Self {
            places,
            run_limiter,
            clock: Clock { now, uptime: Uptime::default() },
            seed,
            next_key: lease.next_key,
            log,
            cache: cache::RunCache::new(&registry, partition.is_some()),
            turns: turns::Turns::default(),
            effects: Effects::default(),
            dispatch,
            work: work::WorkWatch::default(),
            outbox: outbox::Outbox::default(),
            observers: observers::Observers::default(),
            partition: partition.map(|it| {
                partition::PartitionLink::new(it, lease.epoch, openings, &registry.queues)
            }),
            recovery,
            retention: retention::Retention::new(&registry, now),
            meters: Meters::new(&registry),
            is_handing_over: false,
            is_shutting_down: false,
            registry,
        })
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.registry
    }

    pub(crate) fn set_time(&mut self, now: Timestamp, uptime: Uptime) {
        self.clock = Clock { now, uptime };
    }

    /// Why the engine must stop, if a read has failed.
    pub(crate) fn fault(&self) -> Option<&str> {
        self.log.fault()
    }

    /// Whether the commit being gathered has room for more requests.
    pub(crate) fn has_room(&self) -> bool {
        self.log.has_room_for_requests()
    }

    pub(crate) fn is_writing(&self) -> bool {
        self.log.is_writing()
    }

    /// Does a little of the work that no input asks for, and says whether there was any. Each
    /// kind gets a turn, so that a flood of one does not hold up the others.
    pub(crate) fn step(&mut self) -> bool {
        if self.registry.is_offline() {
            return self.purge_some();
        }
        // A shutdown waits for these, so they go on during one too.
        if self.work.end_grace(self.clock.uptime, &mut self.log.deferred)
            || self.take_back_surplus()
        {
            return true;
        }
        self.may_step()
            && self.fire_call_alarm()
                | self.wake_run()
                | self.deliver_message()
                | self.retry_stalled()
                | self.admit_run()
                | self.purge_some()
    }

    fn may_step(&self) -> bool {
        let is_stopping = self.is_shutting_down || self.fault().is_some();
        self.log.has_room_for_own_work() && !is_stopping && !self.registry.is_offline()
    }

    /// When there will next be something to do, if no input comes first.
    pub(crate) fn poll_deadline(&self) -> Option<Timestamp> {
        let Clock { now, uptime } = self.clock;
        let time_of_day = |alarm: Uptime| now + alarm.since(uptime);
        let steps = [
            self.cache.timers.next_call_alarm().map(|(time, _)| time_of_day(time)),
            self.next_wake().map(|(time, _)| time),
            self.retention.next_sweep(&self.log),
            self.places.has_work(self.has_room_for_runs(), &self.log).then_some(now),
            self.run_limiter.as_ref().and_then(|limiter| limiter.next_admission(now)),
            match &self.partition {
                Some(partition) => partition.awaited_opening(now),
                None => self.dispatch.awaited_opening(now),
            },
        ];
        let next_step = steps.into_iter().flatten().min().filter(|_| self.may_step());
        next_step.into_iter().chain(self.work.next_alarm().map(time_of_day)).min()
    }

    /// Seals what has gathered, unless the last commit is still being written. Attempts are
    /// started here, so a result, the next call and its first attempt share one commit.
    pub(crate) fn poll_commit(&mut self) -> Option<Commit> {
        let is_writing = self.log.is_writing();
        // Other partitions should not wait for this one's commit to get the slots that it has freed.
        if !is_writing || self.partition.is_some() {
            self.dispatch.assign(self.admission(), self.clock.now);
        }
        if !is_writing {
            self.start_assigned_work();
            // Work that was no longer needed gives its slot back, with no commit to prompt a look.
            while self.dispatch.has_changes() {
                self.dispatch.assign(self.admission(), self.clock.now);
                self.start_assigned_work();
            }
        }
        self.settle_limits();
        if is_writing {
            return None;
        }
        self.note_recovery();
        self.summarise();
        self.log.seal()
    }

    fn admission(&self) -> Admission {
        if self.is_shutting_down || self.is_handing_over || self.fault().is_some() {
            Admission::None
        } else if self.is_loading_busy_runs() {
            // The jobs that hold places in named queues are yet to be found again.
            Admission::DefaultQueue
        } else {
            Admission::All
        }
    }

    /// Writes the summaries that this commit changes, and tells those who are watching.
    fn summarise(&mut self) {
        let mut changes = Vec::new();
        if self.observers.has_watchers() {
            self.cache.for_each_touched(|run| self.observers.notify_watchers(run, &mut self.log));
        }
        self.cache.summarise(|summary, has_new_status| {
            if has_new_status {
                self.meters.count_change(summary.status);
                changes.extend(self.observers.has_subscribers().then(|| summary.clone()));
            }
            self.log.put(summary);
        });
        self.observers.publish(changes, &mut self.log);
    }

    /// Hears that the last commit is durable.
    pub(crate) fn handle_committed(&mut self) {
        self.log.finish_writing();
        self.dispatch.handle_committed(self.clock.now);
        self.work.handle_committed(self.clock.uptime);
        self.cache.handle_committed(&self.log);
    }

    /// What must be durable before the executor takes this task, if the last starts went badly.
    pub(crate) fn precaution(&mut self, task: &Task) -> Option<Commit> {
        self.recovery.precaution(task.run()?, &mut self.log)
    }
}

/// Leaving in good order.
impl Shard {
    /// Starts no work for now, so that the partition can be handed over with none running.
    pub(crate) fn hold_work(&mut self, is_held: bool) {
        self.is_handing_over = is_held;
    }

    /// Starts no more work, and asks that which is running to stop.
    pub(crate) fn begin_shutdown(&mut self) {
        self.is_shutting_down = true;
        let work = self.cache.work_out().into_iter().map(|(_, _, work)| work);
        let work = work.chain(self.work.slow_stops.values().cloned());
        self.log.deferred.stops.extend(work.map(|work| (work, StopReason::Shutdown)));
    }

    pub(crate) fn is_any_work_out(&mut self) -> bool {
        self.dispatch.holds_slots() || self.work.is_any_awaited() || self.turns.is_any_delayed()
    }

    /// Whether work that was given up on may yet succeed, which only this shard could record.
    pub(crate) fn expects_late_results(&self) -> bool {
        self.work.is_any_abandoned()
    }

    pub(crate) fn finish_shutdown(&mut self) {
        let mut runs: Vec<_> = self.cache.work_out().into_iter().map(|(run, ..)| run).collect();
        runs.dedup();
        runs.into_iter().for_each(|run| self.update(run, |txn| txn.interrupt_attempts()));
        self.mark_recovered();
    }

    /// Gives up on all work, when nothing more will be recorded. Release what it returns at once.
    pub(crate) fn abandon_work(&mut self) -> Deferred {
        let mut deferred = Deferred::default();
        let mut handles = self.work.written_off();
        for (_, serial, handle) in self.cache.work_out() {
            work::write_off(serial, &handle, &mut self.dispatch, &mut deferred);
            handles.push(handle);
        }
        deferred.stops = handles.iter().map(|it| (it.clone(), StopReason::Shutdown)).collect();
        deferred.drops = handles;
        deferred
    }

    /// Takes over the callers who waited on a shard that crashed between two commits, as if each
    /// had asked again.
    pub(crate) fn adopt_callers(&mut self, crashed: Self) {
        self.observers = crashed.observers;
        self.retention.adopt_purges(crashed.retention);
    }
}
