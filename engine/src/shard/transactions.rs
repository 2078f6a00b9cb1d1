//! Opening a run's transaction, and carrying out its effects.

use musher_storage::RunKey;

use super::Shard;
use super::cache::CachedRun;
use super::work::write_off;
use crate::commit::{Log, ValueIndex};
use crate::meters::Meters;
use crate::model::stream::pages_of;
use crate::model::{Error, Event};
use crate::projection::{Run, Target};
use crate::run::{Effect, Journal, RunTxn};

struct Recorder<'a> {
    log: &'a mut Log,
    values: &'a mut ValueIndex,
    meters: &'a Meters,
}

impl Journal for Recorder<'_> {
    fn append(&mut self, run: &Run, event: &mut Event, is_copy: bool) {
        self.log.append(run, event, self.values);
        if !is_copy {
            self.meters.count_event(run, event);
        }
    }

    fn read(&mut self, run: &Run) -> Result<Vec<Event>, Error> {
        self.log.history(run)
    }
}

impl Shard {
    /// Applies a rule to a run, loading it if need be.
    pub(super) fn with_run<T>(
        &mut self,
        key: RunKey,
        rule: impl FnOnce(&mut RunTxn<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut run = match self.cache.take(key) {
            Some(run) => run,
            None => self.load(key)?,
        };
        let result = self.transact(&mut run, rule);
        self.put_back(run);
        result
    }

    /// For a rule that no caller waits on. A run that cannot be read must not hold up the others.
    pub(super) fn update(&mut self, key: RunKey, rule: impl FnOnce(&mut RunTxn<'_>)) {
        let updated = self.with_run(key, |txn| {
            rule(txn);
            Ok(())
        });
        if let Err(error @ Error::Store(_)) = updated {
            tracing::error!(%error, "a run cannot be read, so it is passed over");
        }
    }

    /// For a rule that concerns only a run which is in memory.
    pub(super) fn update_cached(&mut self, key: RunKey, rule: impl FnOnce(&mut RunTxn<'_>)) {
        if let Some(mut run) = self.cache.take(key) {
            self.transact(&mut run, rule);
            self.put_back(run);
        }
    }

    /// For a rule about a ticket. A run that has left memory without any is not loaded for it.
    pub(super) fn update_ticket_holder(&mut self, key: RunKey, rule: impl FnOnce(&mut RunTxn<'_>)) {
        if self.cache.is_queued(key) {
            self.update(key, rule)
        } else {
            self.update_cached(key, rule)
        }
    }

    /// For a request, which takes its place after whatever was already due.
    pub(crate) fn with_target<T>(
        &mut self,
        target: &Target,
        rule: impl FnOnce(&mut RunTxn<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let key = self.cache.resolve(target, &mut self.log)?.key;
        self.with_run(key, |txn| {
            txn.fire_due_timers();
            rule(txn)
        })
    }

    fn load(&mut self, key: RunKey) -> Result<Box<CachedRun>, Error> {
        let mut run = self.cache.load(key, &mut self.log, &mut self.dispatch)?;
        self.outbox.post(&mut run, true, &self.log);
        if !self.registry.is_offline() {
            let is_stalled = run.state.stall.is_some() && run.state.is_open();
            let is_untried = is_stalled && self.recovery.note_tried(key);
            self.transact(&mut run, |txn| txn.recover(is_untried));
        }
        Ok(run)
    }

    /// For a run that has been taken out of the cache.
    pub(super) fn transact<T>(
        &mut self,
        run: &mut CachedRun,
        rule: impl FnOnce(&mut RunTxn<'_>) -> T,
    ) -> T {
        self.apply(run, |txn| {
            let result = rule(txn);
            txn.reconcile_lag();
            result
        })
    }

    /// Leaves history saying nothing of a turn, which will mostly have ended by the next rule.
    pub(super) fn apply<T>(
        &mut self,
        run: &mut CachedRun,
        rule: impl FnOnce(&mut RunTxn<'_>) -> T,
    ) -> T {
        let (length, place) = (run.state.length, run.state.place);
        let result = rule(&mut RunTxn {
            run: &mut run.state,
            registry: &self.registry,
            clock: self.clock,
            is_shutting_down: self.is_shutting_down,
            journal: &mut Recorder {
                log: &mut self.log,
                values: &mut run.values,
                meters: &self.meters,
            },
            effects: &mut self.effects,
        });
        if run.state.length > length {
            self.cache.touch(run, &self.log);
        }
        for effect in std::mem::take(&mut self.effects.list) {
            self.carry_out(run, effect);
        }
        // After its effects, so that a successor has taken the place that it gives up.
        if run.state.place != place {
            self.places.note(&run.state, &self.log);
        }
        if !self.effects.tickets.is_empty() {
            self.dispatch.extend(self.effects.tickets.drain(..));
        }
        self.log.deferred.work.append(&mut self.effects.work);
        result
    }

    fn carry_out(&mut self, run: &mut CachedRun, effect: Effect) {
        let (state, deferred) = (&run.state, &mut self.log.deferred);
        match effect {
            Effect::Stop(work, reason) => deferred.stops.push((work, reason)),
            Effect::Abandon(work) => {
                let grace_end = self.clock.uptime + self.registry.limits.grace;
                self.work.abandon(*work, grace_end, &mut self.dispatch, deferred);
            }
            Effect::SlowStop(serial, handle) => {
                write_off(serial, &handle, &mut self.dispatch, deferred);
                self.work.slow_stops.insert(serial, handle);
            }
            Effect::RuntimeGone => self.dispatch.stop_async(),
            Effect::Answer(responder, answer) => self.log.reply_value(responder, *answer),
            Effect::AwaitUpdate(update, responder) => {
                self.observers.add_updater(state.key, update, responder);
            }
            Effect::AnswerUpdate(update, answer) => {
                self.observers.notify_updaters(state.key, update, &answer, &mut self.log);
            }
            Effect::Emit(items) => pages_of(&items).for_each(|page| self.store_page(run, page)),
            Effect::DropFuture => self.cache.forget_future(state.key),
            Effect::Stalled => {
                self.recovery.note_tried(state.key);
                self.observers.notify_waiters(state, &mut self.log);
            }
            Effect::Resumed => self.recovery.forget(state.key),
            Effect::Closed => {
                self.recovery.forget(state.key);
                self.retention.note_closed(state, self.clock.now, &self.log);
                self.observers.notify_waiters(state, &mut self.log);
            }
            Effect::Continue(next) => self.continue_as_new(state, *next),
        }
    }

    pub(super) fn put_back(&mut self, mut run: Box<CachedRun>) {
        self.outbox.post(&mut run, false, &self.log);
        self.cache.put(run, &self.log);
    }
}
