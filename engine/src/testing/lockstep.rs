//! Runs blocking code on threads, but one at a time and by the virtual clock, so that a test goes
//! the same way every time.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use musher_storage::Timestamp;
use musher_worker::{Control, Pool, Task};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::model::Error;
use crate::model::uptime::Uptime;
use crate::work::{Report, WorkHandle};

/// Real time, after which an actor is taken to be waiting on the test itself.
const PATIENCE: Duration = Duration::from_secs(60);

thread_local! {
    static IS_ACTOR: Cell<bool> = const { Cell::new(false) };
}

/// The *director* is whichever thread moves the engine. It waits while an *actor* has the turn.
pub(super) struct Lockstep {
    pool: Pool<Actor>,
    state: Mutex<State>,
    turn_passed: Condvar,
}

#[derive(Default)]
struct State {
    now: Timestamp,
    uptime: Uptime,
    /// The ticket of the actor that may run; `None` while the director does.
    turn: Option<u64>,
    tickets: u64,
    /// In the order in which they stopped.
    resting: Vec<(u64, Rest)>,
    reports: Vec<Report>,
    closed: bool,
}

enum Rest {
    Sleep {
        until: Uptime,
        work: Option<Arc<WorkHandle>>,
    },
    /// It waits for the answer to a request, which any commit may bring.
    Answer,
}

struct Actor(Control, Option<Box<dyn FnOnce() + Send>>);

impl Task for Actor {
    fn control(&self) -> &Control {
        &self.0
    }

    fn run(&mut self) {
        IS_ACTOR.set(true);
        self.1.take().into_iter().for_each(|code| code());
    }
}

/// The director's side.
impl Lockstep {
    pub(super) fn new(now: Timestamp) -> Result<Arc<Self>, Error> {
        let pool = Pool::new(usize::MAX).map_err(crate::runtime::no_thread)?;
        Ok(Arc::new(Self {
            pool,
            state: Mutex::new(State { now, ..State::default() }),
            turn_passed: Condvar::new(),
        }))
    }

    pub(super) fn now(&self) -> Timestamp {
        self.state.lock().now
    }

    pub(super) fn uptime(&self) -> Uptime {
        self.state.lock().uptime
    }

    pub(super) fn move_clock_to(&self, time: Timestamp) {
        let State { now, uptime, .. } = &mut *self.state.lock();
        *uptime = *uptime + time.since(*now);
        *now = time.max(*now);
    }

    pub(super) fn set_clock(&self, time: Timestamp) {
        self.state.lock().now = time;
    }

    pub(super) fn take_reports(&self) -> Vec<Report> {
        std::mem::take(&mut self.state.lock().reports)
    }

    /// Runs `code`, which must not panic, until it returns or rests.
    pub(super) fn perform(
        self: &Arc<Self>,
        code: impl FnOnce() + Send + 'static,
    ) -> Result<(), Error> {
        let (this, mut state) = (self.clone(), self.state.lock());
        state.tickets += 1;
        state.turn = Some(state.tickets);
        let code = move || {
            code();
            this.pass_turn(&mut this.state.lock(), None);
        };
        self.pool.submit([Actor(Control::default(), Some(Box::new(code)))]);
        self.await_director(&mut state)
    }

    /// Gives a turn to each sleeper whose time has come or who is told to stop, and with
    /// `after_commit` to each actor that waits for an answer. Says whether any had one.
    pub(super) fn rouse(&self, after_commit: bool) -> Result<bool, Error> {
        let mut state = self.state.lock();
        let now = state.uptime;
        let roused = state.resting.extract_if(.., |(_, rest)| match rest {
            Rest::Sleep { until, work } => *until <= now || is_stopped(work.as_ref()),
            Rest::Answer => after_commit,
        });
        let tickets: Vec<_> = roused.map(|(ticket, _)| ticket).collect();
        for &ticket in &tickets {
            self.pass_turn(&mut state, Some(ticket));
            self.await_director(&mut state)?;
        }
        Ok(!tickets.is_empty())
    }

    pub(super) fn next_waking(&self) -> Option<Timestamp> {
        let state = self.state.lock();
        let times = state.resting.iter().filter_map(|(_, rest)| match rest {
            Rest::Sleep { until, .. } => Some(*until),
            Rest::Answer => None,
        });
        times.min().map(|until| state.now + until.since(state.uptime))
    }

    /// Lets every actor run free to its end.
    pub(super) fn close(&self) {
        self.state.lock().closed = true;
        self.turn_passed.notify_all();
    }

    fn pass_turn(&self, state: &mut State, turn: Option<u64>) {
        state.turn = turn;
        self.turn_passed.notify_all();
    }

    fn await_director(&self, state: &mut MutexGuard<'_, State>) -> Result<(), Error> {
        if self
            .turn_passed
            .wait_while_for(state, |state| state.turn.is_some(), PATIENCE)
            .timed_out()
        {
            let problem = "an activity has blocked for a minute; have it wait with `Attempt::sleep`, or mock it";
            return Err(Error::Stuck(problem.into()));
        }
        Ok(())
    }
}

/// The actors' side.
impl Lockstep {
    pub(super) fn is_actor() -> bool {
        IS_ACTOR.get()
    }

    pub(super) fn report(&self, report: Report) {
        self.state.lock().reports.push(report);
    }

    pub(super) fn sleep(&self, work: Option<&Arc<WorkHandle>>, duration: Duration) {
        if !is_stopped(work) {
            self.rest(Rest::Sleep { until: self.uptime() + duration, work: work.cloned() });
        }
    }

    pub(super) fn await_commit(&self) {
        self.rest(Rest::Answer);
    }

    fn rest(&self, rest: Rest) {
        let mut state = self.state.lock();
        let Some(ticket) = state.turn.filter(|_| Self::is_actor()) else { return };
        state.resting.push((ticket, rest));
        self.pass_turn(&mut state, None);
        self.turn_passed
            .wait_while(&mut state, |state| state.turn != Some(ticket) && !state.closed);
    }
}

fn is_stopped(work: Option<&Arc<WorkHandle>>) -> bool {
    work.is_some_and(|work| work.control.stop_reason().is_some())
}
