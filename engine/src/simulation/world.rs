//! One simulation: a storm of random actions and faults, then a calm in which all must finish.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use fastrand::Rng;
use musher_storage::Store;

use super::build::Build;
use super::coverage::Coverage;
use super::dice::Dice;
use super::faults::{Plant, Weather};
use super::ledger::{Exit, Ledger, ProcessRecord};
use super::process::{Alive, Process};
use super::requests::{Awaited, Request};
use super::store::FlakyStore;
use super::workers::Job;
use crate::core::Core;
use crate::{Error, Filter, RunInfo, StallKind, Status, Timestamp};

const START: Timestamp = Timestamp::from_micros(1_900_000_000_000_000);
/// Far more than any calm needs, unless the engine goes round in circles.
const CALM_ROUNDS_MAX: u32 = 200_000;

pub(super) struct World {
    pub(super) rng: Rng,
    pub(super) weather: Weather,
    pub(super) is_stormy: bool,
    pub(super) plant: Option<Plant>,
    pub(super) steps_back: u32,
    pub(super) store: Arc<FlakyStore>,
    pub(super) process: Process,
    pub(super) jobs: Vec<Job>,
    /// Answers yet to come, with the places of their exchanges in the ledger.
    pub(super) awaited: Vec<(usize, Awaited)>,
    pub(super) ledger: Ledger,
    pub(super) coverage: Coverage,
    /// Whether the calm ended because nothing was left to do.
    pub(super) is_at_rest: bool,
    side_effects: Arc<AtomicU64>,
}

#[derive(Clone, Copy)]
enum Action {
    Call,
    TakeRequest,
    Step,
    Seal,
    AdvanceCommit,
    AdvanceWorker,
    DeliverReport,
    AdvanceJob,
    PassTime,
}

/// How often each action is taken, before a seed skews it.
const ACTIONS: [(Action, usize); 9] = [
    (Action::Call, 2),
    (Action::TakeRequest, 4),
    (Action::Step, 5),
    (Action::Seal, 2),
    (Action::AdvanceCommit, 6),
    (Action::AdvanceWorker, 5),
    (Action::DeliverReport, 4),
    (Action::AdvanceJob, 1),
    (Action::PassTime, 2),
];

impl World {
    pub(super) fn new(seed: u64, plant: Option<Plant>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (store, side_effects) = (Arc::default(), Arc::default());
        let (build, mut ledger) = (Build::first(&mut rng), Ledger::default());
        ledger.processes.push(ProcessRecord::new(build));
        Self {
            process: Process::open(&store, build.registry(&side_effects), rng.u128(..), START),
            weather: Weather::new(&mut rng),
            rng,
            is_stormy: true,
            plant,
            steps_back: 0,
            store,
            jobs: Vec::new(),
            awaited: Vec::new(),
            ledger,
            coverage: Coverage::default(),
            is_at_rest: false,
            side_effects,
        }
    }

    pub(super) fn run(&mut self) {
        self.storm();
        self.is_stormy = false;
        self.calm();
    }

    pub(super) fn build(&self) -> Build {
        self.ledger.processes[self.ledger.process()].build
    }

    /// Steps the time of day, while no time passes.
    pub(super) fn set_clock(&mut self, now: Timestamp) {
        *self.process.port.now.lock() = now;
        self.process.clock_max = self.process.clock_max.max(now);
        self.process.core.set_time(now, self.uptime());
    }

    pub(super) fn wait_until(&mut self, time: Timestamp) {
        let wait = time.since(self.now());
        *self.process.port.uptime.lock() = self.uptime() + wait;
        self.set_clock(self.now() + wait);
    }

    fn storm(&mut self) {
        let skewed = |(action, weight)| std::iter::repeat_n(action, weight * self.rng.usize(1..=3));
        let actions: Vec<_> = ACTIONS.into_iter().flat_map(skewed).collect();
        for _ in 0..self.rng.u32(100..800) {
            let action = self.rng.pick(&actions);
            if let Err(exit) = self.act(action).and_then(|()| self.tempt_fate()) {
                self.restart(exit);
            }
        }
    }

    fn act(&mut self, action: Action) -> Alive {
        let burst = 0..self.rng.u8(1..=4);
        match action {
            Action::Call => self.call_at_random(),
            Action::TakeRequest => _ = self.take_request()?,
            Action::Step => burst.into_iter().try_for_each(|_| self.feed(Core::step).map(drop))?,
            Action::Seal => _ = self.seal()?,
            Action::AdvanceCommit => {
                burst.into_iter().try_for_each(|_| self.advance_commit().map(drop))?
            }
            Action::AdvanceWorker => _ = self.advance_worker()?,
            Action::DeliverReport => _ = self.deliver_report()?,
            Action::AdvanceJob => _ = self.advance_job(),
            Action::PassTime => {
                let later = self.now() + Duration::from_millis(1 << self.rng.u8(..9));
                // Landing on a deadline, or just short of it, finds errors by one.
                let deadline = self.process.core.poll_deadline().unwrap_or(later);
                let deadline = deadline - Duration::from_micros(self.rng.u64(..2));
                self.wait_until(if deadline > self.now() { deadline.min(later) } else { later });
            }
        }
        Ok(())
    }

    /// Restarts only if it has to, since a restart would cover up a run that was forgotten.
    fn calm(&mut self) {
        self.store.fail_next_read(false);
        if self.process.is_shutting_down || self.build().flaw.is_some() {
            self.restart(Exit::Crash);
        }
        for _ in 0..CALM_ROUNDS_MAX {
            match self.round() {
                Ok(true) => {}
                Ok(false) => return self.is_at_rest = true,
                Err(exit) => self.restart(exit),
            }
        }
    }

    /// Does something, as the engine's own driver would, unless nothing is left.
    pub(super) fn round(&mut self) -> Alive<bool> {
        let moved = self.deliver_report()?
            || self.take_request()?
            || self.feed(Core::step)?
            || self.advance_commit()?
            || self.advance_worker()?
            || self.advance_job()
            || !self.process.port.requests.lock().is_empty();
        if moved {
            return Ok(true);
        }
        let Some(deadline) = self.process.core.poll_deadline() else {
            return Ok(self.resume_halted());
        };
        self.wait_until(deadline);
        Ok(true)
    }

    /// Resumes the runs that are documented to wait for an operator, and no others.
    fn resume_halted(&mut self) -> bool {
        let filter = Filter::all().status(Status::Paused).status(Status::Stalled);
        let halted = self.store.memory.list(&filter, 1000).unwrap().runs;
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

    fn restart(&mut self, exit: Exit) {
        let build = self.next_build();
        let registry = build.registry(&self.side_effects);
        self.process.port.close(match exit {
            Exit::Shutdown => Error::ShutDown,
            Exit::Crash | Exit::StorageFailure => Error::Stopped(format!("{exit:?}")),
        });
        self.process = Process::open(&self.store, registry, self.rng.u128(..), self.now());
        self.store.take_failure();
        self.hear_answers();
        let last = self.ledger.process();
        self.ledger.processes[last].exit = Some(exit);
        self.ledger.processes.push(ProcessRecord::new(build));
    }
}
