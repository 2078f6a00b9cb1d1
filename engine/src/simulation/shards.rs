//! Driving real shards and executors, with their commits taken apart into stages that a fault can
//! split.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use musher_storage::{RunKey, Store, Timestamp};

use super::build::Flaw;
use super::coverage::Situation;
use super::dice::Dice;
use super::faults::{Fault, Plant};
use super::ledger::{Exit, Gathering, Tenure, Tick};
use super::port::Inbox;
use super::store::Claimed;
use super::world::World;
use crate::commit::{Commit, Deferred};
use crate::dispatch::Dispatcher;
use crate::model::Stall;
use crate::model::seed::Seed;
use crate::route::Mailbox;
use crate::shard::Shard;
use crate::workflow::{Executor, Task, Verdict};

/// An `Err` ends the shard.
pub(super) type Alive<T = ()> = Result<T, Exit>;

pub(super) struct Hosted {
    pub(super) shard: Shard,
    pub(super) engine: usize,
    /// Its place in the ledger.
    pub(super) tenure: usize,
    pub(super) store: Arc<Claimed>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) phase: Phase,
    pub(super) clock_max: Timestamp,
    /// What is to go wrong with the next commit.
    pub(super) commit_fault: Option<Fault>,
    /// When it asked to be woken, the last time that it had nothing to do.
    pub(super) alarm: Option<Timestamp>,
    executor: Executor,
    /// The verdicts of turns that the shard has gone on without.
    delayed: Vec<(RunKey, Verdict)>,
    gathering_from: Tick,
    /// On its way to the store.
    sealed: Option<(Commit, Gathering)>,
    /// That of a durable commit.
    unreleased: Option<Deferred>,
    /// Whether the shard has yet to hear that its commit is durable.
    is_unheard: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Running,
    HandingOver,
    Draining,
}

impl Hosted {
    pub(super) fn replace_executor(&mut self) {
        self.executor = Executor::detached(self.inbox.service.workflows.clone());
    }

    pub(super) fn begin_shutdown(&mut self) {
        if std::mem::replace(&mut self.phase, Phase::Draining) != Phase::Draining {
            self.shard.begin_shutdown();
            self.store.partition.inspect(|_| self.inbox.close());
            self.inbox.wake();
        }
    }

    pub(super) fn hand_over(&mut self, is_wanted: bool) {
        self.phase = if is_wanted { Phase::HandingOver } else { Phase::Running };
        self.shard.hold_work(is_wanted);
        self.inbox.wake();
    }
}

/// Opening and ending.
impl World {
    pub(super) fn open_shard(&mut self, engine: usize, store: Arc<Claimed>) -> Arc<Inbox> {
        let (host, now) = (&self.engines[engine], self.now());
        let (requests, reports, is_closed) = Default::default();
        let (port, service, clock) =
            (Arc::downgrade(&host.port), host.port.service.clone(), self.clock.clone());
        let inbox = Arc::new(Inbox {
            port,
            service,
            clock,
            requests,
            reports,
            is_woken: true.into(),
            is_closed,
        });
        let woken = inbox.clone();
        let dispatcher = match self.plant {
            Some(Plant::SlotsPerShard) => Dispatcher::new(inbox.service.registry.clone(), false),
            _ => host.dispatcher.clone(),
        };
        let dispatch = dispatcher.add_shard(move || woken.wake());
        let (registry, seed) = (inbox.service.registry.clone(), Seed::new(self.rng.u128(..)));
        let mut shard = Shard::open(store.clone(), registry, dispatch, seed, now).unwrap();
        shard.set_time(now, self.uptime());
        let opened = self.ledger.tick();
        self.ledger.tenures.push(Tenure::new(host.build, store.partition, opened));
        self.shards.push(Hosted {
            shard,
            engine,
            tenure: self.ledger.tenures.len() - 1,
            store,
            executor: Executor::detached(inbox.service.workflows.clone()),
            delayed: Vec::new(),
            inbox: inbox.clone(),
            phase: Phase::Running,
            clock_max: now,
            commit_fault: None,
            alarm: None,
            gathering_from: opened,
            sealed: None,
            unreleased: None,
            is_unheard: false,
        });
        inbox
    }

    /// Has a shard act, and says whether that came to anything. Indexes of shards may change.
    pub(super) fn on_shard(
        &mut self,
        at: usize,
        act: impl FnOnce(&mut Self, usize) -> Alive<bool>,
    ) -> bool {
        act(self, at).unwrap_or_else(|exit| {
            if exit == Exit::Crash || self.group.is_none() {
                self.restart(self.shards[at].engine, exit);
            } else {
                self.remove_shard(at, exit);
            }
            true
        })
    }

    pub(super) fn remove_shard(&mut self, at: usize, exit: Exit) {
        let mut gone = self.shards.remove(at);
        gone.inbox.close();
        gone.inbox.requests.lock().clear();
        let ended = self.ledger.tick();
        let tenure = &mut self.ledger.tenures[gone.tenure];
        (tenure.exit, tenure.ended) = (Some(exit), Some(ended));
        // A writer outlives its driver for as long as it takes to release a durable commit.
        if let Some(deferred) =
            gone.unreleased.take().filter(|_| self.group.is_some() && exit != Exit::Crash)
        {
            deferred.release(drop);
        }
        let abandoned = gone.shard.abandon_work();
        self.write_off(gone.engine, &abandoned);
        abandoned.release(drop);
    }

    /// Takes a handover or a shutdown a step on.
    pub(super) fn advance_phase(&mut self, at: usize) -> Alive<bool> {
        let (is_impatient, hosted) = (self.is_stormy && self.rng.one_in(8), &mut self.shards[at]);
        match hosted.phase {
            Phase::Running => return Ok(false),
            Phase::HandingOver
                if !hosted.shard.is_any_work_out() && !hosted.shard.expects_late_results() =>
            {
                hosted.begin_shutdown();
                self.coverage.note(&Situation::Handover);
            }
            Phase::HandingOver
                if is_impatient || (!self.is_stormy && hosted.shard.expects_late_results()) =>
            {
                hosted.hand_over(false)
            }
            // A result that was lost would keep a patient shutdown waiting for ever.
            Phase::Draining
                if is_impatient || !self.is_stormy || !hosted.shard.is_any_work_out() =>
            {
                self.feed(at, Shard::finish_shutdown)?;
                while self.advance_commit(at)? {}
                return Err(Exit::Shutdown);
            }
            Phase::HandingOver | Phase::Draining => return Ok(false),
        }
        Ok(true)
    }
}

/// Inputs.
impl World {
    /// Does something as the engine's own driver would, and like it sleeps until it is woken.
    pub(super) fn drive(&mut self, at: usize) -> Alive<bool> {
        let is_due = self.shards[at].alarm.is_some_and(|alarm| alarm <= self.now());
        if !(self.shards[at].inbox.is_woken.swap(false, Ordering::Relaxed) || is_due) {
            return Ok(false);
        }
        let has_moved = self.deliver_report(at)?
            || self.end_turn(at)?
            || self.take_request(at)?
            || self.feed(at, Shard::step)?
            || self.advance_phase(at)?
            || self.advance_commit(at)?;
        let hosted = &mut self.shards[at];
        hosted.alarm = hosted.shard.poll_deadline();
        if has_moved {
            hosted.inbox.wake();
        }
        Ok(true)
    }

    /// Gives the shard one input, and runs the workflow code that it leads to.
    pub(super) fn feed<T>(&mut self, at: usize, input: impl FnOnce(&mut Shard) -> T) -> Alive<T> {
        let output = input(&mut self.shards[at].shard);
        while let Some(task) = self.shards[at].shard.poll_task() {
            let precaution = self.shards[at].shard.precaution(&task);
            if let Some(commit) = &precaution {
                self.write(at)?;
                self.shards[at]
                    .store
                    .commit(commit.epoch, &commit.batch)
                    .or(Err(Exit::StorageFailure))?;
            }
            self.perform(at, task, precaution.is_some())?;
        }
        Ok(output)
    }

    fn perform(&mut self, at: usize, task: Task, is_alone: bool) -> Alive {
        let afflicted = task.run().filter(|run| run.0.is_multiple_of(3));
        let hosted = &mut self.shards[at];
        let turn = match self.engines[hosted.engine].build.flaw.zip(afflicted) {
            Some((Flaw::Kills, _)) => return Err(Exit::Crash),
            Some((Flaw::Blocks, run)) => {
                hosted.replace_executor();
                Some((run, Verdict::Stalled(Stall::blocked())))
            }
            _ => hosted.executor.perform(task),
        };
        let Some((run, verdict)) = turn else { return Ok(()) };
        let is_slow = !is_alone && self.strikes(Fault::SlowCode);
        let hosted = &mut self.shards[at];
        if is_slow {
            hosted.shard.handle_delay();
            hosted.delayed.push((run, verdict));
            hosted.inbox.wake();
        } else {
            hosted.shard.handle_verdict(run, verdict);
        }
        Ok(())
    }

    pub(super) fn end_turn(&mut self, at: usize) -> Alive<bool> {
        let Some(place) = self.rng.place(&self.shards[at].delayed) else { return Ok(false) };
        let (run, verdict) = self.shards[at].delayed.remove(place);
        self.feed(at, |shard| shard.handle_verdict(run, verdict)).map(|()| true)
    }

    pub(super) fn take_request(&mut self, at: usize) -> Alive<bool> {
        let hosted = &self.shards[at];
        let request = hosted.inbox.requests.lock().pop_front_if(|_| hosted.shard.has_room());
        request.map_or(Ok(false), |request| self.feed(at, request).map(|()| true))
    }
}

/// Commits.
impl World {
    /// Takes the commit one stage on, and says whether there was one.
    pub(super) fn advance_commit(&mut self, at: usize) -> Alive<bool> {
        let hosted = &mut self.shards[at];
        if hosted.sealed.is_some() {
            self.write(at)?;
        } else if hosted.unreleased.is_some() && (!hosted.is_unheard || self.rng.bool()) {
            self.release(at);
        } else if std::mem::take(&mut hosted.is_unheard) {
            self.feed(at, Shard::handle_committed)?;
        } else {
            return self.seal(at);
        }
        Ok(true)
    }

    pub(super) fn seal(&mut self, at: usize) -> Alive<bool> {
        let commit = self.shards[at].shard.poll_commit();
        self.note_failed_read(at);
        self.send_notices(at);
        let Some(mut commit) = commit else { return self.check_fault(at).map(|()| false) };
        let (now, uptime, sealed) = (self.now(), self.uptime(), self.ledger.tick());
        let hosted = &mut self.shards[at];
        let gathering = Gathering {
            tenure: hosted.tenure,
            from: std::mem::replace(&mut hosted.gathering_from, sealed),
            sealed,
            clock_when_sealed: now,
            clock_when_durable: now,
            uptime_when_sealed: uptime,
            clock_max: std::mem::replace(&mut hosted.clock_max, now),
            steps_back: self.steps_back,
        };
        if self.plant == Some(Plant::ReplyBeforeCommit) {
            commit.deferred.replies.drain(..).for_each(|reply| reply());
            self.hear_answers();
        }
        self.shards[at].sealed = Some((commit, gathering));
        Ok(true)
    }

    fn send_notices(&mut self, at: usize) {
        let hosted = &mut self.shards[at];
        let (notices, from) =
            (hosted.shard.poll_notices(), hosted.inbox.clone() as Arc<dyn Mailbox>);
        if !notices.is_empty() {
            self.engines[hosted.engine].port.with_calls(|calls| calls.notify(&from, notices));
        }
    }

    fn check_fault(&self, at: usize) -> Alive {
        let Some(fault) = self.shards[at].shard.fault() else { return Ok(()) };
        let is_explained = self.ledger.tenures[self.shards[at].tenure].read_failed.is_some();
        assert!(is_explained, "a shard stopped by itself: {fault}");
        Err(Exit::StorageFailure)
    }

    fn note_failed_read(&mut self, at: usize) {
        if self.shards[at].store.take_failure() {
            self.coverage.note(&Fault::ReadFails);
            let tick = self.ledger.tick();
            self.ledger.tenures[self.shards[at].tenure].read_failed.get_or_insert(tick);
        }
    }

    fn write(&mut self, at: usize) -> Alive {
        let Some((commit, gathering)) = self.shards[at].sealed.take() else { return Ok(()) };
        self.release(at);
        let fault = self.shards[at].commit_fault.inspect(|fault| self.coverage.note(fault));
        if fault == Some(Fault::CommitRefused) || (fault.is_some() && self.rng.bool()) {
            return Err(Exit::StorageFailure);
        }
        let is_lost = self.plant == Some(Plant::LostCommit) && self.rng.one_in(20);
        if !is_lost && self.shards[at].store.commit(commit.epoch, &commit.batch).is_err() {
            self.coverage.note(&Situation::CommitFenced);
            return Err(Exit::StorageFailure);
        }
        self.ledger
            .note_commit(&commit.batch, Gathering { clock_when_durable: self.now(), ..gathering });
        if fault.is_some() {
            return Err(Exit::StorageFailure);
        }
        (self.shards[at].unreleased, self.shards[at].is_unheard) = (Some(commit.deferred), true);
        if is_lost {
            self.plant = None;
            self.release(at);
            return Err(Exit::Crash);
        }
        Ok(())
    }

    fn release(&mut self, at: usize) {
        let Some(deferred) = self.shards[at].unreleased.take() else { return };
        self.write_off(self.shards[at].engine, &deferred);
        deferred.release(|work| work.into_iter().for_each(|work| self.hand_out(at, work)));
        self.hear_answers();
    }
}
