//! What this process knows about activity calls that history does not: where each one waits, the
//! work that it has out, and when to look at it next.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::dispatch::{Dispatch, Openings, Seat, Worker};
use crate::Timestamp;
use crate::activity::{Line, OpId, WorkId};
use crate::model::uptime::Uptime;
use crate::setup::Registry;

pub(super) struct Calls {
    pub(super) dispatch: Dispatch,
    /// Boxed, so that the table of a wide fan-out stays in the processor's cache.
    live: FxHashMap<OpId, Box<Live>>,
    alarms: BTreeSet<(Uptime, OpId)>,
    /// Calls that were in progress during several crashes. Only the first may run, so that the
    /// next crash points to one of them.
    suspects: VecDeque<OpId>,
    next_serial: u64,
}

pub(super) struct Live {
    pub(super) seat: Seat,
    seated: bool,
    pub(super) work: Option<Working>,
    pub(super) next_poll: Option<Uptime>,
    alarm: Option<Uptime>,
}

pub(super) struct Working {
    pub(super) serial: u64,
    worker: Worker,
    pub(super) line: Arc<Line>,
    pub(super) began: Option<(Timestamp, Uptime)>,
    /// Progress is not recorded again before this time.
    pub(super) next_progress: Uptime,
    pub(super) has_progress: bool,
}

/// How a call comes into the engine's hands.
pub(super) enum Arrival {
    Queued,
    Suspect,
    /// Its job was running elsewhere before a restart.
    Reattached {
        next_poll: Option<Uptime>,
    },
}

impl Calls {
    pub(super) fn new(registry: &Registry, openings: &Openings, is_shared: bool) -> Self {
        Self {
            dispatch: Dispatch::new(registry, openings, is_shared),
            live: FxHashMap::default(),
            alarms: BTreeSet::new(),
            suspects: VecDeque::new(),
            next_serial: 0,
        }
    }

    pub(super) fn get(&mut self, call: OpId) -> Option<&mut Live> {
        self.live.get_mut(&call).map(Box::as_mut)
    }

    /// The work with this id, unless it has been superseded.
    pub(super) fn current(&mut self, work: WorkId) -> Option<&mut Working> {
        self.get(work.call)?.work.as_mut().filter(|working| working.serial == work.serial)
    }

    /// The calls with work out, in a fixed order.
    pub(super) fn working(&self) -> Vec<(OpId, Arc<Line>)> {
        let lines = self
            .live
            .iter()
            .filter_map(|(call, live)| Some((*call, live.work.as_ref()?.line.clone())));
        let mut lines: Vec<_> = lines.collect();
        lines.sort_by_key(|(call, _)| *call);
        lines
    }

    pub(super) fn admit(&mut self, call: OpId, seat: Seat, arrival: Arrival) {
        let mut live = Live { seat, seated: false, work: None, next_poll: None, alarm: None };
        match arrival {
            Arrival::Queued => self.dispatch.enqueue(&live.seat),
            Arrival::Suspect => {
                self.suspects.push_back(call);
                if self.suspects.len() == 1 {
                    self.dispatch.enqueue(&live.seat);
                }
            }
            Arrival::Reattached { next_poll } => {
                self.dispatch.occupy(&live.seat);
                (live.seated, live.next_poll) = (true, next_poll);
            }
        }
        self.live.insert(call, Box::new(live));
    }

    pub(super) fn grant(&mut self, now: Timestamp, default_only: bool) -> Option<(OpId, Worker)> {
        let (call, worker) = self.dispatch.grant(now, default_only)?;
        self.get(call)?.seated = true;
        Some((call, worker))
    }

    /// Names new work. With a `worker`, it becomes the call's current work, whose reports count.
    pub(super) fn begin_work(&mut self, call: OpId, worker: Option<Worker>) -> (WorkId, Arc<Line>) {
        self.next_serial += 1;
        let (serial, line) = (self.next_serial, Arc::new(Line::default()));
        if let Some((worker, live)) = worker.zip(self.live.get_mut(&call)) {
            self.dispatch.engage(worker);
            let (line, next_progress) = (line.clone(), Uptime::default());
            live.work = Some(Working {
                serial,
                worker,
                line,
                began: None,
                next_progress,
                has_progress: false,
            });
        }
        (WorkId { call, serial }, line)
    }

    /// Frees the call's worker. The call keeps its place in its queue.
    pub(super) fn end_work(&mut self, call: OpId) -> Option<Working> {
        let working = self.get(call)?.work.take()?;
        self.dispatch.release(working.worker);
        Some(working)
    }

    /// Forgets a call, and frees all that it held.
    pub(super) fn dismiss(&mut self, call: OpId) {
        let Some(live) = self.live.remove(&call) else { return self.dispatch.vacate_stray(call) };
        live.alarm.map(|time| self.alarms.remove(&(time, call)));
        live.work.into_iter().for_each(|working| self.dispatch.release(working.worker));
        if live.seated {
            self.dispatch.vacate(&live.seat);
        } else {
            self.dispatch.withdraw(&live.seat);
        }
        self.clear_suspicion(call);
    }

    /// Lets the next suspect run, if this call was the one running.
    pub(super) fn clear_suspicion(&mut self, call: OpId) {
        let Some(place) = self.suspects.iter().position(|suspect| *suspect == call) else { return };
        self.suspects.remove(place);
        if let Some(next) =
            self.suspects.front().filter(|_| place == 0).and_then(|next| self.live.get(next))
        {
            self.dispatch.enqueue(&next.seat);
        }
    }

    pub(super) fn set_alarm(&mut self, call: OpId, alarm: Option<Uptime>) {
        if let Some(live) = self.live.get_mut(&call).filter(|live| live.alarm != alarm) {
            std::mem::replace(&mut live.alarm, alarm).map(|old| self.alarms.remove(&(old, call)));
            alarm.map(|new| self.alarms.insert((new, call)));
        }
    }

    pub(super) fn due(&self, now: Uptime) -> Option<OpId> {
        self.alarms.first().filter(|(time, _)| *time <= now).map(|(_, call)| *call)
    }

    pub(super) fn next_alarm(&self) -> Option<Uptime> {
        self.alarms.first().map(|(time, _)| *time)
    }
}
