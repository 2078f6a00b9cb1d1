//! The loop that feeds the shard and runs workflow code.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use musher_storage::{Partition, RunKey, Store, Timestamp};

use super::inbox::{Inbox, Input};
use super::lanes::Lanes;
use super::reader::Reader;
use super::resources::Resources;
use super::watchdog::Watch;
use super::workers::Workers;
use super::writer::Writer;
use crate::model::Error;
use crate::model::seed::Seed;
use crate::model::uptime::Uptime;
use crate::request::Request;
use crate::shard::{Notice, Shard};
use crate::workflow::Task;

/// Requests and steps in one round, after which attempts' reports get their turn.
const ROUND: usize = 256;
/// Inputs after which the writer is offered a commit, even in the middle of a round. Runs would
/// otherwise bunch into one wave, for which the shard, the writer and the pool work only in turn.
const WAVE: usize = 96;
/// Timers follow the wall clock, which can step forward while we sleep.
const NAP_MAX: Duration = Duration::from_secs(30);

/// Takes what a partition's shard has to tell the others.
type Outlet = Box<dyn Fn(Vec<(Partition, Notice)>) + Send>;

/// All of the engine that must outlive a thread on which workflow code is slow.
pub(crate) struct Driver {
    shard: Shard,
    inbox: Arc<Inbox>,
    lanes: Lanes,
    writer: Writer,
    workers: Workers,
    /// Kept here if this is the engine's only shard, so that the store is let go with it.
    pub(super) reader: Option<Reader>,
    outlet: Option<Outlet>,
    /// In reverse order.
    inputs: Vec<Input>,
    requests: VecDeque<Request>,
    steps_left: usize,
    inputs_since_offer: usize,
    phase: Phase,
    /// Dropped last, which tells the engine's owner that the store has been let go.
    _alive: crossbeam_channel::Sender<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    /// No attempt is started before this time, in the hope that those running will end.
    HandingOver(Instant),
    /// Attempts have until this time to end.
    Draining(Option<Instant>),
    /// Only the last commits are left.
    Closing,
}

impl Driver {
    /// The receiver is disconnected once the driver has ended.
    pub(crate) fn new(
        store: Arc<dyn Store>,
        resources: &Resources,
    ) -> Result<(Box<Self>, Receiver<()>), Error> {
        let inbox = Arc::new(Inbox::new(resources));
        let (registry, woken) = (resources.service.registry.clone(), inbox.clone());
        let dispatch = resources.dispatcher.add_shard(move || woken.post(Input::Wake));
        let shard =
            Shard::open(store.clone(), registry, dispatch, fresh_seed()?, Timestamp::now())?;
        let workers = Workers::new(resources, inbox.clone());
        let writer = Writer::start(store, inbox.clone(), workers.clone())?;
        let (held, alive) = crossbeam_channel::bounded(0);
        let driver = Box::new(Self {
            shard,
            lanes: Lanes::new(inbox.clone()),
            inbox,
            writer,
            workers,
            reader: None,
            outlet: None,
            inputs: Vec::new(),
            requests: VecDeque::new(),
            steps_left: 0,
            inputs_since_offer: 0,
            phase: Phase::Running,
            _alive: held,
        });
        Ok((driver, alive))
    }

    pub(crate) fn inbox(&self) -> Arc<Inbox> {
        self.inbox.clone()
    }

    pub(crate) fn send_notices_to(&mut self, outlet: Outlet) {
        self.outlet = Some(outlet);
    }

    /// Commits the note that this process has begun, before workflow code can kill it.
    pub(crate) fn begin(&mut self) {
        if let Some(commit) = self.shard.poll_commit() {
            self.writer.write_and_wait(commit);
            self.shard.handle_committed();
        }
    }

    /// Runs on this thread until the engine ends, or the watchdog takes the driver away.
    pub(crate) fn run(mut self: Box<Self>) {
        let watch = match Watch::start(Self::take_over) {
            Ok(watch) => watch,
            Err(error) => return self.inbox.fail(error),
        };
        let mut runner = self.lanes.settle_here();
        loop {
            while let Some(task) = self.next_task() {
                let (driver, done) = watch.guard(self, || runner.perform(task));
                let Some(driver) = driver else { return runner.serve(Some(done)) };
                self = driver;
                if let Some((run, verdict)) = self.lanes.finish(done) {
                    self.shard.handle_verdict(run, verdict);
                }
            }
            if !self.next_input() {
                break;
            }
        }
        // Before the runner, whose futures' destructors are users' code and may be slow.
        drop(self);
    }

    fn take_over(mut self: Box<Self>) {
        self.shard.handle_delay();
        self.run();
    }

    /// The next task for this thread. Those for other lanes are sent there.
    fn next_task(&mut self) -> Option<Task> {
        loop {
            let task = self.shard.poll_task()?;
            let precaution = self.shard.precaution(&task);
            // If the process dies now, the note must name the run that killed it.
            let is_alone = precaution.map(|commit| self.writer.write_and_wait(commit)).is_some();
            let run = task.run();
            match self.lanes.place(task, is_alone) {
                Some(task) => return Some(task),
                None => run.into_iter().for_each(|run| self.end_or_delay_turn(run)),
            }
        }
    }

    fn end_or_delay_turn(&mut self, run: RunKey) {
        match self.lanes.take_verdict_of(run) {
            Some(verdict) => self.shard.handle_verdict(run, verdict),
            None => self.shard.handle_delay(),
        }
    }

    /// Gives the shard one thing to do. Reports go before alarms, so that an attempt which ended
    /// in time is not timed out. Returns false when the engine is to end.
    fn next_input(&mut self) -> bool {
        self.shard.set_time(Timestamp::now(), Uptime::now());
        self.inputs_since_offer += 1;
        if self.inputs_since_offer > WAVE {
            self.hear_from_writer();
            self.offer_commit();
        } else if let Some((run, verdict)) = self.lanes.take_verdict() {
            self.shard.handle_verdict(run, verdict);
        } else if let Some(input) = self.inputs.pop() {
            self.handle(input);
        } else if let Some(request) = self.requests.pop_front_if(|_| self.shard.has_room()) {
            request(&mut self.shard);
        } else if self.steps_left > 0 && self.shard.step() {
            self.steps_left -= 1;
        } else {
            return self.end_round();
        }
        true
    }

    fn handle(&mut self, input: Input) {
        match input {
            Input::Report(report) => self.shard.handle_report(report),
            Input::ForeignWake(run) => self.shard.handle_foreign_wake(run),
            Input::Shutdown(until) => {
                self.phase = Phase::Draining(until);
                self.shard.begin_shutdown();
            }
            Input::HandOver(until) if self.phase == Phase::Running => {
                self.phase = Phase::HandingOver(until);
                self.shard.hold_work(true);
            }
            Input::HandOver(_) | Input::Wake => {}
        }
    }

    fn hear_from_writer(&mut self) {
        if self.shard.is_writing() && self.inbox.take_committed() {
            self.shard.set_time(Timestamp::now(), Uptime::now());
            self.shard.handle_committed();
        }
    }

    /// Commits what has gathered, if the writer is free.
    fn offer_commit(&mut self) {
        self.inputs_since_offer = 0;
        let commit = self.shard.poll_commit();
        if let Some(outlet) = &self.outlet {
            outlet(self.shard.poll_notices());
        }
        commit.into_iter().for_each(|commit| self.writer.write(commit));
    }

    /// Offers a commit, and fetches more input.
    fn end_round(&mut self) -> bool {
        if let Phase::HandingOver(until) = self.phase {
            if !self.shard.is_any_work_out() && !self.shard.expects_late_results() {
                self.inbox.shut_down(None);
            } else if until <= Instant::now() {
                self.phase = Phase::Running;
                self.shard.hold_work(false);
            }
        }
        if let Phase::Draining(until) = self.phase {
            let is_late = until.is_some_and(|until| until <= Instant::now());
            let is_quiet = !self.shard.is_any_work_out()
                && self.requests.is_empty()
                && !self.inbox.has_requests();
            if is_late || is_quiet {
                self.phase = Phase::Closing;
                self.shard.finish_shutdown();
                return true;
            }
        }
        self.offer_commit();
        if let Some(cause) = self.shard.fault() {
            self.inbox.fail(cause);
        }
        if self.phase == Phase::Closing && !self.shard.is_writing() {
            return false;
        }
        let wanted = if self.shard.has_room() { ROUND - self.requests.len() } else { 0 };
        let patience = self.patience();
        let is_sound = self.inbox.take(&mut self.inputs, &mut self.requests, wanted, patience);
        self.hear_from_writer();
        self.lanes.poll();
        if self.outlet.is_some() && !self.requests.is_empty() {
            self.shard.expect_starts(self.inbox.take_expected_starts());
        }
        self.inputs.reverse();
        self.steps_left = ROUND;
        is_sound
    }

    /// How long there is nothing to do, unless input comes.
    fn patience(&self) -> Duration {
        if self.steps_left == 0 || (!self.requests.is_empty() && self.shard.has_room()) {
            return Duration::ZERO;
        }
        let alarm =
            self.shard.poll_deadline().map(|time| time.since(Timestamp::now()).min(NAP_MAX));
        let phase_ends = match self.phase {
            Phase::HandingOver(until) => Some(until),
            Phase::Draining(until) => until,
            Phase::Running | Phase::Closing => None,
        };
        let times = phase_ends.into_iter().chain(self.lanes.next_check());
        let waits = times.map(|time| time.saturating_duration_since(Instant::now()));
        alarm.into_iter().chain(waits).min().unwrap_or(Duration::MAX)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.inbox.fail_as_broken();
        }
        self.inbox.close();
        self.workers.release(self.shard.abandon_work());
        self.inbox.discard_requests();
    }
}

pub(crate) fn fresh_seed() -> Result<Seed, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::Stopped(format!("there is no randomness: {cause}")))?;
    Ok(Seed::new(u128::from_le_bytes(bytes)))
}
