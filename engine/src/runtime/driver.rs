//! The loop that feeds the core and runs workflow code.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use musher_storage::{Partition, Store};

use super::crew::Crew;
use super::inbox::{Inbox, Notice};
use super::reader::Reader;
use super::watchdog::Watch;
use super::workers::Workers;
use super::writer::Writer;
use crate::client::{Link, Request};
use crate::core::{self, Core};
use crate::model::seed::Seed;
use crate::model::uptime::Uptime;
use crate::workflow::Executor;
use crate::{Error, Timestamp};

/// Requests and steps in one round, after which attempts' reports get their turn.
const ROUND: usize = 256;
/// Inputs after which the writer is offered a commit, even in the middle of a round. Runs would
/// otherwise bunch into one wave, for which the core, the writer and the pool work only in turn.
const WAVE: usize = 256;
/// Timers follow the wall clock, which can step forward while we sleep.
const NAP_MAX: Duration = Duration::from_secs(30);

/// Takes what a partition's core has to tell the others.
type Outlet = Box<dyn Fn(Vec<(Partition, core::Notice)>) + Send>;

/// All of the engine that must outlive a thread which workflow code has blocked.
pub(crate) struct Driver {
    core: Core,
    inbox: Arc<Inbox>,
    writer: Writer,
    /// Kept here if this is the engine's only core, so that the store is let go with it.
    pub(super) reader: Option<Reader>,
    outlet: Option<Outlet>,
    /// In reverse order.
    notices: Vec<Notice>,
    requests: VecDeque<Request>,
    steps_left: usize,
    inputs_since_offer: usize,
    stage: Stage,
    /// Dropped last, which tells the engine's owner that the store has been let go.
    _alive: crossbeam_channel::Sender<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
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
        crew: &Crew,
    ) -> Result<(Box<Self>, Receiver<()>), Error> {
        let core =
            Core::open(store.clone(), crew.registry.clone(), fresh_seed()?, Timestamp::now())?;
        let inbox = Arc::new(Inbox::new(crew));
        let writer = Writer::start(store, inbox.clone(), Workers::new(crew, inbox.clone()))?;
        let (held, alive) = crossbeam_channel::bounded(0);
        let driver = Box::new(Self {
            core,
            inbox,
            writer,
            reader: None,
            outlet: None,
            notices: Vec::new(),
            requests: VecDeque::new(),
            steps_left: 0,
            inputs_since_offer: 0,
            stage: Stage::Running,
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
        if let Some(commit) = self.core.poll_commit() {
            self.writer.write_and_wait(commit);
            self.core.handle_committed();
        }
    }

    /// Runs on this thread until the engine ends, or the watchdog takes the driver away.
    pub(crate) fn run(mut self: Box<Self>) {
        let watch = match Watch::start(Self::take_over) {
            Ok(watch) => watch,
            Err(error) => return self.inbox.fail(error),
        };
        let inbox = self.inbox.clone();
        let alarm = Arc::new(move |run| inbox.post(Notice::ForeignWake(run)));
        let mut executor = Executor::new(self.inbox.registry(), watch.progress(), alarm);
        while self.next_input() {
            while let Some(task) = self.core.poll_task() {
                if let Some(commit) = self.core.precaution(&task) {
                    self.writer.write_and_wait(commit);
                }
                let Some((driver, verdict)) = watch.guard(self, || executor.perform(task)) else {
                    return;
                };
                self = driver;
                verdict.into_iter().for_each(|verdict| self.core.handle_verdict(verdict));
            }
        }
        // Before the executor, whose futures' destructors are users' code and may be slow.
        drop(self);
    }

    fn take_over(mut self: Box<Self>) {
        self.core.handle_blocked();
        self.run();
    }

    /// Gives the core one thing to do. Reports go before alarms, so that an attempt which ended
    /// in time is not timed out. Returns false when the engine is to end.
    fn next_input(&mut self) -> bool {
        self.core.set_time(Timestamp::now(), Uptime::now());
        self.inputs_since_offer += 1;
        if self.inputs_since_offer > WAVE {
            self.hear_from_writer();
            self.offer_commit();
        } else if let Some(notice) = self.notices.pop() {
            self.handle(notice);
        } else if let Some(request) = self.requests.pop_front_if(|_| self.core.has_room()) {
            request(&mut self.core);
        } else if self.steps_left > 0 && self.core.step() {
            self.steps_left -= 1;
        } else {
            return self.end_round();
        }
        true
    }

    fn handle(&mut self, notice: Notice) {
        match notice {
            Notice::Report(report) => self.core.handle_report(report),
            Notice::ForeignWake(run) => self.core.handle_foreign_wake(run),
            Notice::Shutdown(until) => {
                self.stage = Stage::Draining(until);
                self.core.begin_shutdown();
            }
            Notice::HandOver(until) if self.stage == Stage::Running => {
                self.stage = Stage::HandingOver(until);
                self.core.hold_attempts(true);
            }
            Notice::HandOver(_) => {}
        }
    }

    fn hear_from_writer(&mut self) {
        if self.core.is_writing() && self.inbox.take_committed() {
            self.core.handle_committed();
        }
    }

    /// Commits what has gathered, if the writer is free.
    fn offer_commit(&mut self) {
        self.inputs_since_offer = 0;
        if let Some(commit) = self.core.poll_commit() {
            self.writer.write(commit);
        }
    }

    /// Offers a commit, and fetches more input.
    fn end_round(&mut self) -> bool {
        if let Stage::HandingOver(until) = self.stage {
            if !self.core.is_any_work_out() {
                self.inbox.shut_down(None);
            } else if until <= Instant::now() {
                self.stage = Stage::Running;
                self.core.hold_attempts(false);
            }
        }
        if let Stage::Draining(until) = self.stage {
            let is_late = until.is_some_and(|until| until <= Instant::now());
            let is_quiet = !self.core.is_any_work_out()
                && self.requests.is_empty()
                && !self.inbox.has_requests();
            if is_late || is_quiet {
                self.stage = Stage::Closing;
                self.core.finish_shutdown();
                return true;
            }
        }
        if let Some(outlet) = &self.outlet {
            outlet(self.core.poll_notices());
        }
        self.offer_commit();
        if let Some(cause) = self.core.fault() {
            self.inbox.fail(cause);
        }
        if self.stage == Stage::Closing && !self.core.is_writing() {
            return false;
        }
        let wanted = if self.core.has_room() { ROUND - self.requests.len() } else { 0 };
        let patience = self.patience();
        let is_sound = self.inbox.take(&mut self.notices, &mut self.requests, wanted, patience);
        self.hear_from_writer();
        self.notices.reverse();
        self.steps_left = ROUND;
        is_sound
    }

    /// How long there is nothing to do, unless input comes.
    fn patience(&self) -> Duration {
        if self.steps_left == 0 || (!self.requests.is_empty() && self.core.has_room()) {
            return Duration::ZERO;
        }
        let alarm = self.core.poll_deadline().map(|time| time.since(Timestamp::now()).min(NAP_MAX));
        let stage_ends = match self.stage {
            Stage::HandingOver(until) => Some(until),
            Stage::Draining(until) => until,
            Stage::Running | Stage::Closing => None,
        };
        let stage_ends = stage_ends.map(|until| until.saturating_duration_since(Instant::now()));
        alarm.into_iter().chain(stage_ends).min().unwrap_or(Duration::MAX)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.inbox.fail("one of the engine's own checks failed; please report this as a bug");
        }
        self.inbox.close();
        self.core.abandon_work();
        self.inbox.discard_requests();
    }
}

pub(crate) fn fresh_seed() -> Result<Seed, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::Stopped(format!("there is no randomness: {cause}")))?;
    Ok(Seed::new(u128::from_le_bytes(bytes)))
}
