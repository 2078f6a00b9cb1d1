//! Drives a real shard by the virtual clock.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use musher_storage::{MemoryStore, Store, Timestamp};
use musher_worker::catch_panic;
use parking_lot::Mutex;

use super::crashes::{self, Plan};
use super::executor_thread::ExecutorThread;
use super::host::VirtualHost;
use super::lockstep::Lockstep;
use super::queued::Queued;
use crate::activity::{Attempt, Host};
use crate::client::Client;
use crate::commit::Commit;
use crate::dispatch::Dispatcher;
use crate::model::Error;
use crate::model::seed::Seed;
use crate::projection::{Run, RunInfo, read_events};
use crate::service::Service;
use crate::shard::Shard;
use crate::work::WorkHandle;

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
    shard: Shard,
    executor: ExecutorThread,
    host: Arc<VirtualHost>,
}

impl Process {
    fn open(
        store: &Arc<MemoryStore>,
        lockstep: &Arc<Lockstep>,
        queued: &Mutex<Queued>,
        client: Client,
    ) -> Result<Self, Error> {
        let service = queued.lock().service.clone();
        let (registry, now) = (service.registry.clone(), lockstep.now());
        let dispatcher = Dispatcher::new(registry.clone(), false);
        let dispatch = dispatcher.add_shard(|| {});
        queued.lock().dispatcher = dispatcher;
        let shard = Shard::open(store.clone(), registry, dispatch, Seed::default(), now)?;
        let executor = ExecutorThread::start(service.workflows.clone())?;
        let host =
            VirtualHost { client, lockstep: lockstep.clone(), service, is_dead: false.into() };
        Ok(Self { shard, executor, host: Arc::new(host) })
    }
}

impl Director {
    pub(super) fn open(
        store: Arc<MemoryStore>,
        lockstep: Arc<Lockstep>,
        queued: Arc<Mutex<Queued>>,
        client: Client,
    ) -> Result<Self, Error> {
        let process = Process::open(&store, &lockstep, &queued, client)?;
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
        self.process.executor = ExecutorThread::start(self.process.host.service.workflows.clone())?;
        Ok(())
    }

    pub(super) fn redeploy(&mut self, service: Option<Service>) -> Result<(), Error> {
        self.settle()?;
        service.into_iter().for_each(|service| self.queued.lock().service = service);
        self.crash()?;
        self.settle().map(drop)
    }

    /// Only ever between two commits, so the callers that wait have missed nothing.
    fn crash(&mut self) -> Result<(), Error> {
        let client = self.process.host.client.clone();
        let reopened = Process::open(&self.store, &self.lockstep, &self.queued, client)?;
        let mut dead = std::mem::replace(&mut self.process, reopened);
        dead.host.is_dead.store(true, Ordering::Relaxed);
        dead.shard.abandon_work().release(drop);
        self.process.shard.adopt_callers(dead.shard);
        self.lockstep.take_reports();
        Ok(())
    }

    fn next_time(&self) -> Option<Timestamp> {
        let scripted = self.queued.lock().script.front().map(|(time, _)| *time);
        [scripted, self.process.shard.poll_deadline(), self.lockstep.next_waking()]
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
        match self.process.shard.fault() {
            Some(cause) => Err(Error::Stopped(cause.into())),
            None => self.queued.lock().ended.clone().map_or(Ok(moved), Err),
        }
    }

    fn feed_core(&mut self) -> bool {
        let Process { shard, executor, .. } = &mut self.process;
        shard.set_time(self.lockstep.now(), self.lockstep.uptime());
        let (reports, requests) =
            (self.lockstep.take_reports(), std::mem::take(&mut self.queued.lock().requests));
        let mut fed = !reports.is_empty() || !requests.is_empty();
        for report in reports {
            shard.handle_report(report);
            executor.perform_tasks(shard);
        }
        for request in requests {
            self.jumps = 0;
            request(shard);
            executor.perform_tasks(shard);
        }
        for run in executor.take_foreign_wakes() {
            shard.handle_foreign_wake(run);
        }
        executor.perform_tasks(shard);
        while shard.step() {
            fed = true;
            executor.perform_tasks(shard);
        }
        fed
    }

    fn commit(&mut self) -> Result<bool, Error> {
        let Some(Commit { epoch, batch, purged, deferred }) = self.process.shard.poll_commit()
        else {
            return Ok(false);
        };
        self.process.shard.registry().before_purging(&purged);
        self.store.commit(epoch, &batch).map_err(|error| Error::Stopped(error.to_string()))?;
        self.process.shard.handle_committed();
        let mut work = Vec::new();
        deferred.release(|handed_out| work = handed_out);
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
    fn run(&mut self, work: Arc<WorkHandle>) -> Result<bool, Error> {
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
        self.process.shard.abandon_work().release(drop);
    }
}
