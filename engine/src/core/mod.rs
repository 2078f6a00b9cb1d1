//! The state machine that makes every decision. It has one owner, and no threads or clock.
//!
//! Its owner sets the time, then goes round:
//!
//! 1. Hand it one input: a request, a `handle_*` call, or a [`Core::step`] of its own work.
//! 2. Run each [`Core::poll_task`] on the executor, and give back the verdict, until none is left.
//! 3. Now and then, write a [`Core::poll_commit`] to the store. Once it is durable, and not
//!    before, release its effects and call [`Core::handle_committed`].
//! 4. With nothing to do, wait for an input or for [`Core::poll_deadline`].
//!
//! The core never writes to the store. It does read it, to bring a run into memory.

mod abandoned;
mod activation;
mod agenda;
mod attempts;
mod calls;
mod control;
mod dispatch;
mod endings;
mod gate;
mod job_stops;
mod lane;
mod log;
mod mail;
mod notice;
mod observers;
mod offline;
mod outcomes;
mod permits;
mod recovery;
mod repeats;
mod residents;
mod retention;
mod sharing;
mod signals;
mod starts;
mod timers;
mod unread;
mod visits;

use std::sync::Arc;

use musher_storage::Store;

pub(crate) use self::log::{Commit, Effect};
pub(crate) use self::notice::Notice;
#[cfg(feature = "postgres")]
pub(crate) use self::notice::Taken;
pub(crate) use self::observers::{Responder, Subscriber};
pub(crate) use self::signals::NewSignal;
pub(crate) use self::starts::{Begin, NewRun, Started};
use crate::meters::Meters;
use crate::model::seed::Seed;
use crate::model::uptime::Uptime;
use crate::setup::Registry;
use crate::{Error, RunKey, Timestamp};

pub(crate) struct Core {
    registry: Arc<Registry>,
    now: Timestamp,
    uptime: Uptime,
    /// Gives each new run its own seed.
    seed: Seed,
    next_key: RunKey,
    log: log::Log,
    residents: residents::Residents,
    agenda: agenda::Agenda,
    calls: calls::Calls,
    abandoned: abandoned::Abandoned,
    job_stops: job_stops::JobStops,
    turns: activation::Turns,
    mail: mail::Mail,
    observers: observers::Observers,
    recovery: recovery::Recovery,
    retention: retention::Retention,
    meters: Meters,
    sharing: Option<sharing::Sharing>,
    holds_attempts: bool,
    shutting_down: bool,
}

impl Core {
    pub(crate) fn open(
        store: Arc<dyn Store>,
        registry: Arc<Registry>,
        seed: Seed,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let lease = store.acquire()?;
        lease.check_filled()?;
        let partition = store.partition();
        let mut log = log::Log::new(store, lease.epoch);
        let recovery = if registry.is_offline() {
            recovery::Recovery::none(now)
        } else {
            recovery::Recovery::begin(&lease.note, now, &mut log)?
        };
        let sharing =
            partition.map(|it| sharing::Sharing::new(it, lease.epoch, &recovery.openings));
        Ok(Self {
            now,
            uptime: Uptime::default(),
            seed,
            next_key: lease.next_key,
            log,
            residents: residents::Residents::new(),
            agenda: agenda::Agenda::default(),
            calls: calls::Calls::new(&registry, &recovery.openings, sharing.is_some()),
            abandoned: abandoned::Abandoned::default(),
            job_stops: job_stops::JobStops::default(),
            turns: activation::Turns::default(),
            mail: mail::Mail::default(),
            observers: observers::Observers::default(),
            recovery,
            retention: retention::Retention::new(&registry, now),
            meters: Meters::new(&registry),
            sharing,
            holds_attempts: false,
            shutting_down: false,
            registry,
        })
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.registry
    }

    /// The time of day may step either way. The uptime only passes.
    pub(crate) fn set_time(&mut self, now: Timestamp, uptime: Uptime) {
        (self.now, self.uptime) = (now, uptime);
    }

    /// Why the engine must stop, if it must: a read failed, or one of our own invariants broke.
    pub(crate) fn fault(&self) -> Option<&str> {
        self.log.fault()
    }

    /// Whether the commit being gathered has room for more requests.
    pub(crate) fn has_room(&self) -> bool {
        self.log.has_room_for_requests()
    }

    /// Does a little of the work that no input asks for, and says whether there was any. Each
    /// kind gets a turn, so that a flood of one does not hold up the others.
    pub(crate) fn step(&mut self) -> bool {
        if self.is_offline() {
            return self.purge_some();
        }
        // A shutdown waits for graces, so they end during one too.
        if self.end_grace() {
            return true;
        }
        self.may_step()
            && self.ring_call_alarm()
                | self.retry_job_stop()
                | self.wake_run()
                | self.deliver_mail()
                | self.revisit_stalled()
                | self.purge_some()
    }

    fn may_step(&self) -> bool {
        self.log.has_room_for_own_work() && !self.shutting_down && self.fault().is_none()
    }

    /// When there will next be something to do, if no input comes first.
    pub(crate) fn poll_deadline(&self) -> Option<Timestamp> {
        let time_of_day = |alarm: Uptime| self.now + alarm.since(self.uptime);
        let times = [
            self.calls.next_alarm().map(time_of_day),
            self.job_stops.next_retry().map(time_of_day),
            self.calls.dispatch.next_opening(self.now),
            self.next_wake(),
            self.next_sweep(),
            self.next_gate_opening(),
        ];
        let next = times.into_iter().flatten().min();
        let next = next.filter(|_| self.may_step() && !self.is_offline());
        next.into_iter().chain(self.abandoned.next_grace_end().map(time_of_day)).min()
    }

    /// Seals what has gathered, unless the last commit is still being written. Attempts are
    /// granted here, so a result, the next call and its first attempt share one commit.
    pub(crate) fn poll_commit(&mut self) -> Option<Commit> {
        if self.log.is_writing() {
            return None;
        }
        if !self.shutting_down && !self.holds_attempts {
            self.grant_attempts();
        }
        self.note_recovery();
        self.summarise_touched();
        self.log.seal()
    }

    /// Hears that the last commit is durable.
    pub(crate) fn handle_committed(&mut self) {
        let (mail, touched) = self.log.finish_writing();
        self.mail.ready.extend(mail);
        touched.into_iter().for_each(|run| self.evict_if_idle(run));
    }

    pub(crate) fn is_writing(&self) -> bool {
        self.log.is_writing()
    }
}
