//! One simulation: a storm of random actions and faults, then a calm in which all must finish.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use fastrand::Rng;
use musher_storage::{Filter, Status, Store, Timestamp};
use parking_lot::Mutex;

use super::background::Tables;
use super::build::Build;
use super::coverage::Coverage;
use super::dice::Dice;
use super::engines::Engine;
use super::faults::{Plant, Weather};
use super::group::Group;
use super::ledger::{Exit, Ledger};
use super::requests::{Awaited, Request};
use super::shards::{Alive, Hosted};
use super::store::Database;
use super::workers::Job;
use super::workload::SCHEDULE;
use crate::model::StallKind;
use crate::model::uptime::Uptime;
use crate::projection::RunInfo;
use crate::run::Clock;
use crate::shard::Shard;

pub(super) const START: Timestamp = Timestamp::from_micros(1_900_000_000_000_000);
/// Far more than any calm needs, unless the engine goes round in circles.
const CALM_ROUNDS_MAX: u32 = 200_000;

pub(super) struct World {
    pub(super) rng: Rng,
    pub(super) weather: Weather,
    pub(super) is_stormy: bool,
    pub(super) has_errands: bool,
    pub(super) plant: Option<Plant>,
    pub(super) clock: Arc<Mutex<Clock>>,
    pub(super) steps_back: u32,
    pub(super) database: Arc<Database>,
    /// With none, one engine has the whole store.
    pub(super) group: Option<Group>,
    pub(super) engines: Vec<Engine>,
    pub(super) shards: Vec<Hosted>,
    pub(super) jobs: Vec<Job>,
    pub(super) tables: Rc<RefCell<Tables>>,
    /// Answers yet to come, with the places of their exchanges in the ledger.
    pub(super) awaited: Vec<(usize, Awaited)>,
    pub(super) ledger: Ledger,
    pub(super) coverage: Coverage,
    /// Whether the calm ended because nothing was left to do.
    pub(super) is_at_rest: bool,
    pub(super) side_effects: Arc<AtomicU64>,
}

#[derive(Clone, Copy)]
enum Action {
    Call,
    TakeRequest,
    Step,
    Seal,
    AdvanceCommit,
    AdvancePhase,
    AdvanceWorker,
    DeliverReport,
    AdvanceJob,
    EndTurn,
    PassTime,
    PassOnAnswers,
    KeepMembership,
    Expel,
    /// Has every shard do something, since a group has too many for them to get far by chance.
    DriveAll,
}

/// How often each action is taken, before a seed skews it.
const ACTIONS: [(Action, usize); 11] = [
    (Action::Call, 2),
    (Action::TakeRequest, 4),
    (Action::Step, 5),
    (Action::Seal, 2),
    (Action::AdvanceCommit, 6),
    (Action::AdvancePhase, 2),
    (Action::AdvanceWorker, 5),
    (Action::DeliverReport, 4),
    (Action::AdvanceJob, 1),
    (Action::EndTurn, 1),
    (Action::PassTime, 2),
];
const GROUP_ACTIONS: [(Action, usize); 4] = [
    (Action::PassOnAnswers, 3),
    (Action::KeepMembership, 8),
    (Action::Expel, 1),
    (Action::DriveAll, 8),
];

impl World {
    /// With no engine yet.
    pub(super) fn empty(seed: u64, is_group: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            weather: Weather::new(&mut rng),
            rng,
            is_stormy: true,
            has_errands: seed % 4 == 3,
            plant: None,
            clock: Arc::new(Mutex::new(Clock { now: START, uptime: Uptime::default() })),
            steps_back: 0,
            database: Arc::default(),
            group: is_group.then(Group::default),
            engines: Vec::new(),
            shards: Vec::new(),
            jobs: Vec::new(),
            tables: Rc::default(),
            awaited: Vec::new(),
            ledger: Ledger::default(),
            coverage: Coverage::default(),
            is_at_rest: false,
            side_effects: Arc::default(),
        }
    }

    /// One seed in three is of a group, and one in four has errands.
    pub(super) fn new(seed: u64, plant: Option<Plant>) -> Self {
        let mut world = Self { plant, ..Self::empty(seed, seed % 3 == 2) };
        let build = Build::first(&mut world.rng);
        for engine in 0..if world.group.is_some() { world.rng.usize(2..=3) } else { 1 } {
            world.start_engine(engine, build, build.service(&world.side_effects));
        }
        world
    }

    pub(super) fn run(&mut self) {
        if self.rng.one_in(4) {
            self.send(SCHEDULE.into(), Request::Schedule);
        }
        self.storm();
        self.is_stormy = false;
        self.calm();
        self.ledger.set_other_runs_apart();
    }

    pub(super) fn now(&self) -> Timestamp {
        self.clock.lock().now
    }

    pub(super) fn uptime(&self) -> Uptime {
        self.clock.lock().uptime
    }

    /// Steps the time of day, while no time passes.
    pub(super) fn set_clock(&mut self, now: Timestamp) {
        self.clock.lock().now = now;
        let uptime = self.uptime();
        for hosted in &mut self.shards {
            hosted.clock_max = hosted.clock_max.max(now);
            hosted.shard.set_time(now, uptime);
        }
    }

    pub(super) fn wait_until(&mut self, time: Timestamp) {
        let (wait, uptime) = (time.since(self.now()), self.uptime());
        self.clock.lock().uptime = uptime + wait;
        self.set_clock(self.now() + wait);
    }

    fn storm(&mut self) {
        let of_group = GROUP_ACTIONS.into_iter().filter(|_| self.group.is_some());
        let actions: Vec<_> = ACTIONS.into_iter().chain(of_group).collect();
        let skewed = |(action, weight)| std::iter::repeat_n(action, weight * self.rng.usize(1..=3));
        let actions: Vec<_> = actions.into_iter().flat_map(skewed).collect();
        for _ in 0..self.rng.usize(100..800) {
            for _ in 0..self.engines.len() {
                let action = self.rng.pick(&actions);
                self.act(action);
            }
            self.tempt_fate();
        }
    }

    fn act(&mut self, action: Action) {
        let (engine, burst) = (self.rng.usize(..self.engines.len()), 0..self.rng.u8(1..=4));
        match action {
            Action::Call => self.call_at_random(),
            Action::TakeRequest => self.on_any_shard(Self::take_request),
            Action::Step => {
                burst.for_each(|_| self.on_any_shard(|it, at| it.feed(at, Shard::step)))
            }
            Action::Seal => self.on_any_shard(Self::seal),
            Action::AdvanceCommit => burst.for_each(|_| self.on_any_shard(Self::advance_commit)),
            Action::AdvancePhase => self.on_any_shard(Self::advance_phase),
            Action::AdvanceWorker => _ = self.advance_worker(engine),
            Action::DeliverReport => self.on_any_shard(Self::deliver_report),
            Action::AdvanceJob => _ = self.advance_job(),
            Action::EndTurn => self.on_any_shard(Self::end_turn),
            Action::PassTime => self.pass_time(),
            Action::PassOnAnswers => _ = self.pass_on_answers(engine),
            Action::KeepMembership => _ = self.keep_membership(engine),
            Action::Expel => _ = self.expel(),
            Action::DriveAll => burst.for_each(|_| _ = self.drive_all()),
        }
    }

    /// Tries a few shards, until the act comes to something.
    fn on_any_shard(&mut self, act: impl Fn(&mut Self, usize) -> Alive<bool>) {
        for _ in 0..self.shards.len().min(4) {
            let at = self.rng.usize(..self.shards.len());
            self.shards[at].inbox.wake();
            if self.on_shard(at, &act) {
                return;
            }
        }
    }

    fn pass_time(&mut self) {
        let later = self.now() + Duration::from_millis(1 << self.rng.u8(..9));
        // Landing on a deadline, or just short of it, finds errors by one.
        let deadline = self.shards.iter().filter_map(|it| it.shard.poll_deadline()).min();
        let deadline = deadline.unwrap_or(later) - Duration::from_micros(self.rng.u64(..2));
        self.wait_until(if deadline > self.now() { deadline.min(later) } else { later });
    }

    /// Restarts only if it has to, since a restart would cover up a run that was forgotten.
    fn calm(&mut self) {
        for hosted in &self.shards {
            hosted.store.fail_next_read(false);
            // The clock may have stepped under its alarm.
            hosted.inbox.wake();
        }
        self.engines.iter_mut().flat_map(|it| &mut it.member).for_each(|it| it.is_cut_off = false);
        while let Some(engine) = self.outdated_engine() {
            self.restart(engine, Exit::Crash);
        }
        self.is_at_rest = (0..CALM_ROUNDS_MAX).any(|_| !self.round());
    }

    fn outdated_engine(&self) -> Option<usize> {
        let newest = self.newest_build().number;
        self.engines.iter().position(|it| it.build.flaw.is_some() || it.build.number < newest)
    }

    fn drive_all(&mut self) -> bool {
        let (mut at, mut has_moved) = (0, false);
        while at < self.shards.len() {
            has_moved |= self.on_shard(at, Self::drive);
            at += 1;
        }
        has_moved
    }

    /// Does something, unless nothing is left.
    pub(super) fn round(&mut self) -> bool {
        let engines = || 0..self.engines.len();
        let (members, hosts) = (engines(), engines());
        let has_moved = self.drive_all()
            || members.fold(self.expel(), |moved, engine| self.keep_membership(engine) | moved)
            || hosts.fold(false, |moved, engine| self.advance_worker(engine) | moved)
            || self.advance_job()
            || self.send_outbox()
            || self.drive_all();
        if has_moved {
            return true;
        }
        let Some(alarm) = self.shards.iter().filter_map(|hosted| hosted.alarm).min() else {
            return self.end_stragglers() || self.resume_halted();
        };
        self.wait_until(alarm);
        true
    }

    /// Resumes the runs that are documented to wait for an operator, and no others.
    fn resume_halted(&mut self) -> bool {
        let filter = Filter::all().status(Status::Paused).status(Status::Stalled);
        let halted = self.database.memory.list(&filter, 1000).unwrap().runs;
        let remedy = |run: RunInfo| {
            let request = match run.stall {
                _ if run.status == Status::Paused => Request::Resume,
                Some(StallKind::Interrupted | StallKind::Crashing) => Request::Resume,
                Some(StallKind::Undecodable) => Request::SkipSignal {
                    position: self.ledger.runs[&run.key].garbled().last()?.position,
                },
                _ => return None,
            };
            Some((run.id, request))
        };
        let halted = halted.into_iter().map(|run| RunInfo::decode(run).unwrap());
        let remedies: Vec<_> = halted.filter_map(remedy).collect();
        let is_any = !remedies.is_empty();
        remedies.into_iter().for_each(|(id, request)| self.send(id.into(), request));
        is_any
    }
}
