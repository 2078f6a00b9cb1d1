//! When each run next needs attention.

use std::collections::BTreeSet;

use musher_storage::{RunKey, Timestamp, Wake};

use super::wake_window::WakeWindow;
use crate::model::SCHEDULER_NAME;
use crate::model::uptime::Uptime;
use crate::run::RunState;

#[derive(Default)]
pub(super) struct Timers {
    /// For the runs that are neither cached nor [queued](super::queued).
    pub(super) window: WakeWindow,
    /// How many of the others have work in hand.
    pub(super) busy_runs: usize,
    of_busy_runs: BTreeSet<Wake>,
    of_idle_runs: BTreeSet<Wake>,
    call_alarms: BTreeSet<(Uptime, RunKey)>,
}

/// How a cached or queued run is counted here.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Filed {
    is_busy: bool,
    timer: Option<Timestamp>,
    call_alarm: Option<Uptime>,
}

impl Filed {
    pub(super) fn of(run: &RunState) -> Self {
        // A scheduler polls other runs until they end, so it must not take their room.
        let is_busy = run.is_busy() && *run.start.workflow != *SCHEDULER_NAME;
        Self { is_busy, timer: run.next_alarm(), call_alarm: run.next_call_alarm() }
    }
}

impl Timers {
    pub(super) fn refile(&mut self, key: RunKey, filed: &mut Filed, new: Filed) {
        let old = std::mem::replace(filed, new);
        if old != new {
            self.busy_runs = self.busy_runs + usize::from(new.is_busy) - usize::from(old.is_busy);
            old.timer.map(|time| self.of_runs(old.is_busy).remove(&(time, key)));
            self.of_runs(new.is_busy).extend(new.timer.map(|time| (time, key)));
            old.call_alarm.map(|time| self.call_alarms.remove(&(time, key)));
            self.call_alarms.extend(new.call_alarm.map(|time| (time, key)));
        }
    }

    fn of_runs(&mut self, are_busy: bool) -> &mut BTreeSet<Wake> {
        if are_busy { &mut self.of_busy_runs } else { &mut self.of_idle_runs }
    }

    pub(super) fn next_call_alarm(&self) -> Option<(Uptime, RunKey)> {
        self.call_alarms.first().copied()
    }

    /// Waking an idle run adds to the load, so that waits unless there is room. One that the last
    /// process left busy does not wait: it may hold a place in a queue, or owe a message.
    pub(super) fn next_wake(&self, has_room: bool) -> Option<Wake> {
        let idle = self.of_idle_runs.first().copied().into_iter().chain(self.window.first()).min();
        let idle = idle.filter(|(time, _)| has_room || *time == Timestamp::EPOCH);
        idle.into_iter().chain(self.of_busy_runs.first().copied()).min()
    }
}
