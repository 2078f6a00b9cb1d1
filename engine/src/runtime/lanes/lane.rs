//! One thread with an executor, as it sees itself and as the driver sees it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};
use musher_storage::RunKey;

use super::costs::{Turn, is_long_replay};
use crate::model::Payload;
use crate::request::Link;
use crate::runtime::inbox::{Inbox, Input};
use crate::workflow::{Activation, Executor, Progress, Task, Verdict};

/// Code that gets nowhere for this many checks is blocked. That is about two seconds.
const IDLE_CHECKS_MAX: u32 = 8;
/// The same while it converts a value, which may have to wait for the store. That is a minute.
const CONVERTING_CHECKS_MAX: u32 = 240;

pub(super) type LaneId = u64;

/// The end of a task.
pub(crate) struct Done {
    pub(super) lane: LaneId,
    pub(super) turn: Option<(RunKey, Verdict)>,
    pub(super) has_future: bool,
    pub(super) took: Duration,
}

/// What a thread needs to become a lane.
pub(super) struct Seat {
    id: LaneId,
    tasks: Receiver<Task>,
    done: Sender<Done>,
    progress: Arc<Progress>,
    inbox: Arc<Inbox>,
}

/// The thread's side.
pub(crate) struct Runner {
    seat: Seat,
    executor: Executor,
}

/// The driver's side. Dropping it ends the thread, once that has finished its tasks.
pub(super) struct Lane {
    tasks: Sender<Task>,
    progress: Arc<Progress>,
    /// False for a thread that the driver has left, which only finishes the runs that it has.
    pub(super) takes_new_runs: bool,
    pub(super) futures: usize,
    pub(super) turn: Option<Turn>,
    /// Turns of its runs that wait for it.
    pub(super) queue: VecDeque<Activation>,
    /// Tasks that it has been given, and has not finished.
    pub(super) tasks_out: usize,
    /// How many turns of its own runs it has taken from its queue, since a new run had its chance.
    pub(super) own_turns: usize,
    health: Health,
}

enum Health {
    /// It had come this far at the last check, and has not moved for this many.
    Sound { steps: u64, idle_checks: u32 },
    /// By this workflow, or else by a destructor. It is given no turn until all its tasks have ended.
    Blocked(Option<Arc<str>>),
}

impl Health {
    const FRESH: Self = Self::Sound { steps: 0, idle_checks: 0 };
}

impl Lane {
    pub(super) fn new(id: LaneId, done: Sender<Done>, inbox: Arc<Inbox>) -> (Self, Seat) {
        let ((tasks, queued), progress) = (unbounded(), Arc::<Progress>::default());
        let seat = Seat { id, tasks: queued, done, progress: progress.clone(), inbox };
        let lane = Self {
            tasks,
            progress,
            takes_new_runs: false,
            futures: 0,
            turn: None,
            queue: VecDeque::new(),
            tasks_out: 0,
            own_turns: 0,
            health: Health::FRESH,
        };
        (lane, seat)
    }

    pub(super) fn send(&mut self, task: Task) {
        self.tasks_out += 1;
        // A thread that has died gets nowhere, and so is found to be blocked.
        _ = self.tasks.send(task);
    }

    /// Only for a lane that is not busy, so that its turn is always the task that it is at.
    pub(super) fn begin(&mut self, activation: Activation, is_costly: bool) {
        self.turn = Some(Turn {
            is_long_replay: is_long_replay(&activation),
            is_costly,
            ..Turn::quick(&activation)
        });
        self.send(Task::Activate(activation));
    }

    pub(super) fn is_busy(&self) -> bool {
        self.tasks_out > 0
    }

    pub(super) fn end_task(&mut self) {
        self.tasks_out -= 1;
        if !self.is_busy() {
            self.health = Health::FRESH;
        }
    }

    pub(super) fn is_blocked(&self) -> bool {
        matches!(self.health, Health::Blocked(_))
    }

    pub(super) fn is_blocked_by(&self, workflow: &str) -> bool {
        matches!(&self.health, Health::Blocked(Some(culprit)) if **culprit == *workflow)
    }

    /// Whether it has just been found to be blocked.
    pub(super) fn check(&mut self) -> bool {
        let Health::Sound { steps: earlier, idle_checks } = self.health else { return false };
        let steps = self.progress.steps();
        let idle_checks = if steps == earlier && self.is_busy() { idle_checks + 1 } else { 0 };
        let most =
            if self.progress.is_converting() { CONVERTING_CHECKS_MAX } else { IDLE_CHECKS_MAX };
        self.health = match idle_checks < most {
            true => Health::Sound { steps, idle_checks },
            false => Health::Blocked(self.turn.as_ref().map(|turn| turn.workflow.clone())),
        };
        self.is_blocked()
    }
}

impl Runner {
    pub(super) fn new(seat: Seat) -> Self {
        let inbox = seat.inbox.clone();
        let alarm = Arc::new(move |run| inbox.post(Input::ForeignWake(run)));
        Self { executor: Executor::new(seat.inbox.workflows(), seat.progress.clone(), alarm), seat }
    }

    pub(crate) fn perform(&mut self, task: Task) -> Done {
        let began = Instant::now();
        let turn = self.executor.perform(task);
        let has_future = turn.as_ref().is_some_and(|(run, _)| self.executor.has_future(*run));
        Done { lane: self.seat.id, turn, has_future, took: began.elapsed() }
    }

    /// Works for a driver on another thread, until that has no more use for this one.
    pub(crate) fn serve(mut self, finished: Option<Done>) {
        finished.into_iter().for_each(|done| self.report(done));
        while let Ok(task) = self.seat.tasks.recv() {
            let done = self.perform(task);
            self.report(done);
        }
    }

    fn report(&self, mut done: Done) {
        if let Some((_, Verdict::Decided(decisions))) = &mut done.turn {
            decisions.values_mut().for_each(|value| Payload::prepare(value));
        }
        _ = self.seat.done.send(done);
        self.seat.inbox.post(Input::Wake);
    }
}
