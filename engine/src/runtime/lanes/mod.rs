//! The threads that run workflow code for one shard.
//!
//! Nearly all code runs on the driver's own thread. A future cannot leave the thread that made it,
//! so work that would hold up other runs is kept from them in two ways:
//!
//! - A turn that is known to be costly builds its future on a *side lane*, and the shard goes on.
//! - When a turn proves slow by surprise, the watchdog moves the driver to a new thread. The old one
//!   becomes a side lane, and keeps its futures. Only a run that needs a turn while that lane is
//!   busy is replayed elsewhere.

mod costs;
mod lane;
mod waiting;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};
use musher_storage::RunKey;

use self::costs::{SlowWorkflows, Turn, is_long_replay};
use self::lane::{Done, Lane, LaneId, Runner, Seat};
use self::waiting::Waiting;
use super::inbox::Inbox;
use crate::model::maps::SerialMap;
use crate::model::{Error, Stall, invariant};
use crate::workflow::{Activation, Task, Verdict};

/// The lanes that slow workflows may have, and the former driver threads that are kept. Blocked
/// ones do not count.
const LANES_MAX: usize = 8;
/// Further lanes, for the long replays of workflows that are not slow.
const SPARE_LANES: usize = 4;
/// Threads that one workflow may leave blocked. Its runs then wait until some return.
const BLOCKED_LANES_MAX: usize = 32;
/// A lane takes this many turns of its own runs in a row, before a new run gets it.
const OWN_TURNS_MAX: usize = 64;
/// How long the driver waits for a side lane's turn that is likely to be short.
const PATIENCE: Duration = Duration::from_millis(20);
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Lanes {
    inbox: Arc<Inbox>,
    /// The side lanes, and the driver's own.
    lanes: BTreeMap<LaneId, Lane>,
    own: LaneId,
    last_id: LaneId,
    homes: SerialMap<RunKey, Home>,
    waiting: Waiting,
    slow: SlowWorkflows,
    done: (Sender<Done>, Receiver<Done>),
    verdicts: VecDeque<(RunKey, Verdict)>,
    last_check: Instant,
}

/// Where a run's future is.
#[derive(Clone, Copy)]
struct Home {
    lane: LaneId,
    /// Whether waiting for that lane is likely to be quicker than a replay.
    is_costly: bool,
}

/// The driver's own thread.
impl Lanes {
    pub(super) fn new(inbox: Arc<Inbox>) -> Self {
        Self {
            inbox,
            lanes: BTreeMap::new(),
            own: 0,
            last_id: 0,
            homes: SerialMap::default(),
            waiting: Waiting::default(),
            slow: SlowWorkflows::default(),
            done: unbounded(),
            verdicts: VecDeque::new(),
            last_check: Instant::now(),
        }
    }

    /// Makes this thread the driver's own. The one that was, if any, is still at its task.
    pub(super) fn settle_here(&mut self) -> Runner {
        if let Some(turn) = self.lanes.get(&self.own).and_then(|lane| lane.turn.as_ref()) {
            self.slow.note_overrun(turn);
        }
        let kept = self.side_lanes().filter(|(_, it)| !it.takes_new_runs && !it.is_busy());
        let kept: Vec<_> = kept.map(|(id, lane)| (lane.futures, id)).collect();
        if let Some((_, emptiest)) = kept.iter().min().filter(|_| kept.len() >= LANES_MAX) {
            self.lanes.remove(emptiest);
        }
        let seat = self.add_lane();
        self.own = self.last_id;
        Runner::new(seat)
    }

    /// Gives back what is to be performed on this thread, and then given to
    /// [`finish`](Self::finish). If the run must be `alone`, its verdict is waited for.
    pub(super) fn place(&mut self, task: Task, is_alone: bool) -> Option<Task> {
        let task = match task {
            Task::Activate(activation) => self.place_turn(activation, is_alone).map(Task::Activate),
            Task::Forget(mut runs) => {
                runs.retain(|run| self.forget(*run));
                (!runs.is_empty()).then_some(Task::Forget(runs))
            }
        };
        task.inspect(|_| self.lane(self.own).tasks_out += 1)
    }

    fn place_turn(&mut self, activation: Activation, is_alone: bool) -> Option<Activation> {
        let (run, is_slow) = (activation.run, self.slow.contains(&activation.workflow));
        let is_long_replay = is_long_replay(&activation);
        let is_here = match activation.is_whole() {
            true => !is_long_replay,
            false => self.homes.get(&run).is_some_and(|home| home.lane == self.own),
        };
        if is_here && !is_slow && !is_alone {
            self.lane(self.own).turn = Some(Turn::quick(&activation));
            return Some(activation);
        }
        let is_quiet = !self.is_any_side_lane_busy();
        let is_likely_short = !is_long_replay && (is_quiet || !is_slow);
        if self.send_aside(activation, is_alone) && is_likely_short || is_alone {
            self.wait_for(run, (!is_alone).then(|| Instant::now() + PATIENCE));
        }
        None
    }

    /// Says whether the future is on this thread, and otherwise has its lane drop it.
    fn forget(&mut self, run: RunKey) -> bool {
        let Some(Home { lane: id, .. }) = self.homes.remove(&run) else { return false };
        let Some(lane) = self.lanes.get_mut(&id) else { return false };
        lane.futures -= 1;
        if id != self.own {
            lane.send(Task::Forget(vec![run]));
        }
        id == self.own
    }

    /// Hears of the end of a task, and gives its verdict if the shard is waiting for one.
    pub(super) fn finish(&mut self, done: Done) -> Option<(RunKey, Verdict)> {
        let lane = self.lane(done.lane);
        lane.end_task();
        let run = done.turn.as_ref()?.0;
        let Some(turn) = lane.turn.take() else {
            // It was blocked, and its run has been stalled for that.
            lane.send(Task::Forget(vec![run]));
            return None;
        };
        self.slow.note_turn(&turn, done.took);
        if turn.is_whole || !done.has_future {
            let home = Home { lane: done.lane, is_costly: turn.is_costly };
            self.set_home(run, done.has_future.then_some(home));
        }
        done.turn
    }

    fn finish_aside(&mut self, done: Done) {
        let (lane, verdict) = (done.lane, self.finish(done));
        self.verdicts.extend(verdict);
        self.give_next_turn(lane);
    }

    fn set_home(&mut self, run: RunKey, home: Option<Home>) {
        let old = match home {
            Some(home) => self.homes.insert(run, home),
            None => self.homes.remove(&run),
        };
        if let Some(lane) = old.and_then(|old| self.lanes.get_mut(&old.lane)) {
            lane.futures -= 1;
        }
        home.into_iter().for_each(|home| self.lane(home.lane).futures += 1);
    }

    /// The verdict on this run's turn, if it has come.
    pub(super) fn take_verdict_of(&mut self, run: RunKey) -> Option<Verdict> {
        let place = self.verdicts.iter().rposition(|(other, _)| *other == run)?;
        self.verdicts.remove(place).map(|(_, verdict)| verdict)
    }

    pub(super) fn take_verdict(&mut self) -> Option<(RunKey, Verdict)> {
        self.verdicts.pop_front()
    }

    fn lane(&mut self, id: LaneId) -> &mut Lane {
        invariant(self.lanes.get_mut(&id), "a lane stays while it is in use")
    }
}

/// Side lanes.
impl Lanes {
    /// Says whether the turn has begun, or is about to.
    fn send_aside(&mut self, activation: Activation, is_alone: bool) -> bool {
        let run = activation.run;
        if activation.is_whole() {
            match is_alone.then(|| self.spawn_lane()).flatten() {
                Some(id) => self.lane(id).begin(activation, true),
                None => self.waiting.push(activation),
            }
            self.start_waiting_turns();
            return self.waiting.is_empty();
        }
        let is_slow = self.slow.contains(&activation.workflow);
        let home = self.homes.get(&run).copied().filter(|home| home.lane != self.own);
        let home = home.and_then(|home| Some((home, self.lanes.get_mut(&home.lane)?)));
        match home.filter(|(_, lane)| !lane.is_blocked()) {
            Some((home, lane)) if !lane.is_busy() => {
                lane.begin(activation, home.is_costly);
                true
            }
            // With no turn, it is only dropping futures.
            Some((home, lane)) if home.is_costly || is_slow || lane.turn.is_none() => {
                lane.queue.push_back(activation);
                lane.turn.is_none()
            }
            _ => {
                self.verdicts.push_back((run, Verdict::FutureLost));
                false
            }
        }
    }

    fn start_waiting_turns(&mut self) {
        while let Some((place, lane)) = self.next_waiting_turn()
            && let Some(id) = lane.or_else(|| self.spawn_lane())
            && let Some(activation) = self.waiting.take(place)
        {
            self.lane(id).begin(activation, true);
        }
        self.inbox.set_blockage(self.waiting.workflows().find_map(|it| self.blockage(it)));
    }

    /// Why a workflow may have no more lanes, if it has left too many blocked.
    fn blockage(&self, workflow: &str) -> Option<Error> {
        let threads = self.side_lanes().filter(|(_, it)| it.is_blocked_by(workflow)).count();
        (threads >= BLOCKED_LANES_MAX)
            .then(|| Error::BlockedThreads { workflow: workflow.into(), threads })
    }

    /// The place of the first workflow that can have a lane, and that lane unless it is to be new.
    /// Costly runs get one each while there are enough, so that they seldom wait for each other.
    fn next_waiting_turn(&self) -> Option<(usize, Option<LaneId>)> {
        let open = || self.side_lanes().filter(|(_, it)| it.takes_new_runs && !it.is_blocked());
        self.waiting.workflows().enumerate().find_map(|(place, workflow)| {
            let most = LANES_MAX + if self.slow.contains(workflow) { 0 } else { SPARE_LANES };
            let busy = open().filter(|(_, it)| it.is_busy()).count();
            let idle =
                open().filter(|(_, it)| !it.is_busy()).map(|(id, it)| (it.futures, id)).min();
            let lane = idle.filter(|(futures, _)| *futures == 0 || open().count() >= most);
            (busy < most && self.blockage(workflow).is_none())
                .then_some((place, lane.map(|(_, id)| id)))
        })
    }

    fn spawn_lane(&mut self) -> Option<LaneId> {
        let seat = self.add_lane();
        self.lane(self.last_id).takes_new_runs = true;
        let spawned = super::threads::spawn("lane", move || Runner::new(seat).serve(None));
        spawned.map(|_| self.last_id).map_err(|error| self.inbox.fail(error)).ok()
    }

    fn add_lane(&mut self) -> Seat {
        self.last_id += 1;
        let (lane, seat) = Lane::new(self.last_id, self.done.0.clone(), self.inbox.clone());
        self.lanes.insert(self.last_id, lane);
        seat
    }

    /// Runs that have begun go first, or under overload none would finish.
    fn give_next_turn(&mut self, id: LaneId) {
        if self.lane(id).own_turns >= OWN_TURNS_MAX {
            self.lane(id).own_turns = 0;
            self.start_waiting_turns();
        }
        let lane = self.lane(id);
        if !lane.is_busy()
            && let Some(activation) = lane.queue.pop_front()
        {
            lane.own_turns += 1;
            lane.begin(activation, true);
        }
        self.start_waiting_turns();
        let lane = self.lane(id);
        if !lane.is_busy() && lane.futures == 0 {
            self.lanes.remove(&id);
        }
    }

    fn wait_for(&mut self, run: RunKey, deadline: Option<Instant>) {
        while !self.verdicts.iter().any(|(other, _)| *other == run) && !self.inbox.has_failed() {
            match self.done.1.recv_deadline(deadline.unwrap_or(self.last_check + CHECK_INTERVAL)) {
                Ok(done) => self.finish_aside(done),
                Err(_) if deadline.is_some() => return,
                Err(_) => self.check_lanes(),
            }
        }
    }

    /// Takes in what side lanes have finished, and notices those that are blocked.
    pub(super) fn poll(&mut self) {
        while self.lanes.len() > 1
            && let Ok(done) = self.done.1.try_recv()
        {
            self.finish_aside(done);
        }
        if self.next_check().is_some_and(|time| time <= Instant::now()) {
            self.check_lanes();
        }
    }

    pub(super) fn next_check(&self) -> Option<Instant> {
        self.is_any_side_lane_busy().then(|| self.last_check + CHECK_INTERVAL)
    }

    fn check_lanes(&mut self) {
        self.last_check = Instant::now();
        for (_, lane) in self.lanes.iter_mut().filter(|(id, _)| **id != self.own) {
            if lane.check() {
                if let Some(turn) = lane.turn.take() {
                    self.slow.note_overrun(&turn);
                    self.verdicts.push_back((turn.run, Verdict::Stalled(Stall::blocked())));
                }
                self.verdicts.extend(lane.queue.drain(..).map(|it| (it.run, Verdict::FutureLost)));
            }
        }
        self.start_waiting_turns();
    }

    fn is_any_side_lane_busy(&self) -> bool {
        self.side_lanes().any(|(_, lane)| lane.is_busy() && !lane.is_blocked())
    }

    fn side_lanes(&self) -> impl Iterator<Item = (LaneId, &Lane)> {
        self.lanes.iter().map(|(id, lane)| (*id, lane)).filter(|(id, _)| *id != self.own)
    }
}
