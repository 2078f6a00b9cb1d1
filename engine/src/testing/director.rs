//! Drives the real core by the virtual clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use musher_storage::{MemoryStore, Store};
use musher_worker::catch_panic;
use parking_lot::Mutex;

use super::crashes::{self, Plan};
use super::host::VirtualHost;
use super::lockstep::Lockstep;
use super::queued::Queued;
use super::stage::Stage;
use crate::activity::{Host, Work};
use crate::core::{Commit, Core, Effect};
use crate::model::seed::Seed;
use crate::projection::{Run, read_events};
use crate::setup::Registry;
use crate::{Attempt, Client, Error, RunInfo, Timestamp};

/// Retries go on for ever by default, and so would a test whose activity cannot succeed.
const ATTEMPTS_MAX: u32 = 5000;
/// So would one that waits for the end of a loop, or of a job, that has none.
const JUMPS_MAX: u32 = 200_000;
/// What tokio panics with outside a runtime. No retry could mend that.
const NO_RUNTIME: &str = "from the context of a Tokio 1.x runtime";

pub(super) struct Director {
    store: Arc<MemoryStore>,
    lockstep: Arc<Lockstep>,
    queued: Arc<Mutex<Queued>>,
    process: Process,
    plan: Option<Arc<Mutex<Plan>>>,
    /// Jumps of the clock since the last request.
    jumps: u32,
}

/// What a crash loses.
struct Process {
    core: Core,
    stage: Stage,
    host: Arc<VirtualHost>,
}

impl Process {
    fn open(
        store: &Arc<MemoryStore>,
        lockstep: &Arc<Lockstep>,
        registry: Arc<Registry>,
        client: Client,
    ) -> Result<Self, Error> {
        let host = VirtualHost {
            client,
            lockstep: lockstep.clone(),
            payloads: registry.payloads.clone(),
            is_dead: AtomicBool::new(false),
        };
        let core = Core::open(store.clone(), registry.clone(), Seed::default(), lockstep.now())?;
        Ok(Self { core, stage: Stage::start(registry)?, host: Arc::new(host) })
    }
}

impl Director {
    pub(super) fn open(
        store: Arc<MemoryStore>,
        lockstep: Arc<Lockstep>,
        queued: Arc<Mutex<Queued>>,
        client: Client,
    ) -> Result<Self, Error> {
        let process = Process::open(&store, &lockstep, queued.lock().registry.clone(), client)?;
        Ok(Self { store, lockstep, queued, process, plan: crashes::current_plan(), jumps: 0 })
    }

    /// Does all that can be done now or, if that is nothing, at the next time that something can.
    pub(super) fn make_progress(&mut self) -> Result<(), Error> {
        if self.settle()? {
            return Ok(());
        }
        let stuck = |problem: &str| Error::Stuck(problem.into());
        let next = self.next_time().ok_or_else(|| {
            stuck("it waits for an answer, but no timer, activity or scripted action is left; is a signal missing?")
        })?;
        self.jumps += 1;
        if self.jumps > JUMPS_MAX {
            return Err(stuck(
                "it waits for an answer that 200,000 timers have not brought; use `advance` on endless runs",
            ));
        }
        self.lockstep.move_clock_to(next);
        self.settle().map(drop)
    }

    pub(super) fn advance_to(&mut self, time: Timestamp) -> Result<(), Error> {
        loop {
            self.settle()?;
            if self.lockstep.now() >= time {
                return Ok(());
            }
            self.lockstep.move_clock_to(self.next_time().map_or(time, |next| next.min(time)));
        }
    }

    /// The newest run with this id, once all that can happen now has.
    pub(super) fn settled_run(&mut self, id: &str) -> Result<Run, Error> {
        self.settle()?;
        let run = self.store.find(id)?.ok_or_else(|| Error::NotFound(id.into()))?;
        Run::fold(run.key, run.id, &read_events(&*self.store, run.key)?)
    }

    pub(super) fn set_clock(&mut self, time: Timestamp) -> Result<(), Error> {
        self.settle()?;
        self.lockstep.set_clock(time);
        self.settle().map(drop)
    }

    pub(super) fn drop_futures(&mut self) -> Result<(), Error> {
        self.settle()?;
        self.process.stage = Stage::start(self.queued.lock().registry.clone())?;
        self.process.core.handle_futures_lost();
        Ok(())
    }

    pub(super) fn redeploy(&mut self, registry: Option<Arc<Registry>>) -> Result<(), Error> {
        self.settle()?;
        registry.into_iter().for_each(|registry| self.queued.lock().registry = registry);
        self.crash()?;
        self.settle().map(drop)
    }

    /// Only ever between two commits, so the callers that wait have missed nothing.
    fn crash(&mut self) -> Result<(), Error> {
        let registry = self.queued.lock().registry.clone();
        let client = self.process.host.client.clone();
        let reopened = Process::open(&self.store, &self.lockstep, registry, client)?;
        let mut dead = std::mem::replace(&mut self.process, reopened);
        dead.host.is_dead.store(true, Ordering::Relaxed);
        dead.core.abandon_work();
        self.process.core.adopt_callers(dead.core);
        self.lockstep.take_reports();
        Ok(())
    }

    fn next_time(&self) -> Option<Timestamp> {
        let scripted = self.queued.lock().script.front().map(|(time, _)| *time);
        [scripted, self.process.core.poll_deadline(), self.lockstep.next_waking()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Does all that can be done without moving the clock, and says whether there was anything.
    fn settle(&mut self) -> Result<bool, Error> {
        let mut moved = false;
        while self.lockstep.rouse(false)? | self.feed_core() | self.commit()?
            || self.act_on_script()?
        {
            moved = true;
        }
        match self.process.core.fault() {
            Some(cause) => Err(Error::Stopped(cause.into())),
            None => self.queued.lock().ended.clone().map_or(Ok(moved), Err),
        }
    }

    fn feed_core(&mut self) -> bool {
        let Process { core, stage, .. } = &mut self.process;
        core.set_time(self.lockstep.now(), self.lockstep.uptime());
        let (reports, requests) =
            (self.lockstep.take_reports(), std::mem::take(&mut self.queued.lock().requests));
        let mut fed = !reports.is_empty() || !requests.is_empty();
        for report in reports {
            core.handle_report(report);
            stage.perform_tasks(core);
        }
        for request in requests {
            self.jumps = 0;
            request(core);
            stage.perform_tasks(core);
        }
        for run in stage.take_foreign_wakes() {
            core.handle_foreign_wake(run);
        }
        stage.perform_tasks(core);
        while core.step() {
            fed = true;
            stage.perform_tasks(core);
        }
        fed
    }

    fn commit(&mut self) -> Result<bool, Error> {
        let Some(Commit { epoch, batch, purged, effects }) = self.process.core.poll_commit() else {
            return Ok(false);
        };
        self.process.core.registry().before_purging(&purged);
        self.store.commit(epoch, &batch).map_err(|error| Error::Stopped(error.to_string()))?;
        self.process.core.handle_committed();
        let mut work = Vec::new();
        for effect in effects {
            match effect {
                Effect::Reply(reply) => reply(),
                Effect::Run(handed_out) => work.push(handed_out),
                Effect::LoseInterest(line) => line.lose_interest(),
                Effect::Stop { line, reason, abandoned } => line.stop(reason, abandoned),
            }
        }
        let mut is_doomed =
            self.plan.as_ref().is_some_and(|plan| plan.lock().strikes_after_commit(&batch));
        for work in work {
            is_doomed = is_doomed || self.run(work)?;
        }
        if is_doomed {
            self.crash()?;
        }
        self.lockstep.rouse(true)?;
        Ok(true)
    }

    /// Returns whether the process is to die before it hears of the work.
    fn run(&mut self, work: Work) -> Result<bool, Error> {
        let attempt = Attempt::new(work, self.process.host.clone() as Arc<dyn Host>);
        if attempt.number() > ATTEMPTS_MAX {
            let (name, run) = (attempt.activity(), attempt.run_id());
            let info = self.store.find(run)?.map(RunInfo::decode).transpose()?;
            let reason = info.and_then(|info| info.reason).unwrap_or_default();
            return Err(Error::Stuck(format!(
                "activity `{name}` of `{run}` has failed {ATTEMPTS_MAX} times; mock it, limit its \
                 retries or make the failure permanent. {reason}"
            )));
        }
        let (running, queued) = (attempt.clone(), self.queued.clone());
        self.lockstep.perform(move || {
            if running.run_here().is_some_and(|panic| panic.contains(NO_RUNTIME)) {
                let (name, run) = (running.activity(), running.run_id());
                queued.lock().ended.get_or_insert(Error::Stuck(format!(
                    "activity `{name}` of `{run}` needs a tokio runtime, which a test engine does \
                     not have; replace it with `Builder::mock` or `Builder::mock_job`"
                )));
            }
        })?;
        Ok(self.plan.as_ref().is_some_and(|plan| plan.lock().strikes_after_effect(&attempt)))
    }

    fn act_on_script(&mut self) -> Result<bool, Error> {
        let now = self.lockstep.now();
        let Some((_, action)) = self.queued.lock().script.pop_front_if(|(time, _)| *time <= now)
        else {
            return Ok(false);
        };
        let queued = self.queued.clone();
        self.lockstep.perform(move || {
            if let Err(cause) =
                catch_panic(action).and_then(|acted| acted.map_err(|error| error.to_string()))
            {
                let failed = Error::Stuck(format!("the action scripted for {now} failed: {cause}"));
                queued.lock().ended.get_or_insert(failed);
            }
        })?;
        Ok(true)
    }
}

impl Drop for Director {
    fn drop(&mut self) {
        self.process.core.abandon_work();
    }
}
