//! Work that has been handed out: the surplus that may have to be taken back, and that which has
//! been given up on and may yet succeed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use musher_storage::RunKey;

use crate::commit::Deferred;
use crate::dispatch::ShardDispatch;
use crate::model::uptime::Uptime;
use crate::run::Abandoned;
use crate::work::{WorkHandle, WorkId};

/// Ten times as long as any surplus is expected to wait for a thread.
const SURPLUS_PATIENCE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct WorkWatch {
    /// That of the commit being sealed or written.
    new_surplus: Vec<WorkId>,
    /// That of each earlier commit, with the time by which it should have begun.
    surplus: VecDeque<(Uptime, Vec<WorkId>)>,
    /// By serial, with the end of its grace. It stays until it reports, however late that is.
    abandoned: BTreeMap<u64, (Abandoned, Uptime)>,
    graces: BTreeSet<(Uptime, u64)>,
    runs_in_grace: BTreeSet<(RunKey, u64)>,
    /// Jobs' stops whose threads have been written off, by serial.
    pub(super) slow_stops: BTreeMap<u64, Arc<WorkHandle>>,
}

impl WorkWatch {
    pub(super) fn add_surplus(&mut self, work: Option<WorkId>) {
        self.new_surplus.extend(work);
    }

    pub(super) fn handle_committed(&mut self, uptime: Uptime) {
        if !self.new_surplus.is_empty() {
            self.surplus
                .push_back((uptime + SURPLUS_PATIENCE, std::mem::take(&mut self.new_surplus)));
        }
    }

    /// Nearly always, all of it has ended by then.
    pub(super) fn take_overdue_surplus(&mut self, uptime: Uptime) -> Option<Vec<WorkId>> {
        self.surplus.pop_front_if(|(due, _)| *due <= uptime).map(|(_, work)| work)
    }

    pub(super) fn abandon(
        &mut self,
        work: Abandoned,
        grace_end: Uptime,
        dispatch: &mut ShardDispatch,
        deferred: &mut Deferred,
    ) {
        let WorkId { call, serial, .. } = work.id;
        let has_begun = write_off(serial, &work.handle, dispatch, deferred);
        deferred.stops.extend(work.reason.map(|reason| (work.handle.clone(), reason)));
        if has_begun && work.may_bring_news {
            self.graces.insert((grace_end, serial));
            self.runs_in_grace.insert((call.run, serial));
            self.abandoned.insert(serial, (work, grace_end));
        }
    }

    /// Hears that work has ended, and returns it if it had been given up on.
    pub(super) fn note_end(&mut self, serial: u64) -> Option<Abandoned> {
        self.slow_stops.remove(&serial);
        let (work, grace_end) = self.abandoned.remove(&serial)?;
        self.graces.remove(&(grace_end, serial));
        self.runs_in_grace.remove(&(work.id.call.run, serial));
        Some(work)
    }

    /// Ends the earliest grace, if its time has come.
    pub(super) fn end_grace(&mut self, uptime: Uptime, deferred: &mut Deferred) -> bool {
        let Some(&(time, serial)) = self.graces.first().filter(|(time, _)| *time <= uptime) else {
            return false;
        };
        let (work, _) = &self.abandoned[&serial];
        self.graces.remove(&(time, serial));
        self.runs_in_grace.remove(&(work.id.call.run, serial));
        deferred.drops.push(work.handle.clone());
        true
    }

    pub(super) fn has_grace(&self, run: RunKey) -> bool {
        self.runs_in_grace.range((run, 0)..=(run, u64::MAX)).next().is_some()
    }

    /// Whether a shutdown should wait for work that has no slot.
    pub(super) fn is_any_awaited(&self) -> bool {
        !self.graces.is_empty() || !self.slow_stops.is_empty()
    }

    pub(super) fn is_any_abandoned(&self) -> bool {
        !self.abandoned.is_empty()
    }

    pub(super) fn written_off(&self) -> Vec<Arc<WorkHandle>> {
        let abandoned = self.abandoned.values().map(|(work, _)| &work.handle);
        abandoned.chain(self.slow_stops.values()).cloned().collect()
    }

    pub(super) fn next_alarm(&self) -> Option<Uptime> {
        let take_back = self.surplus.front().map(|(due, _)| *due);
        take_back.into_iter().chain(self.graces.first().map(|(time, _)| *time)).min()
    }
}

/// Takes work back or, if it has begun, has its thread replaced and counted as hung until it
/// returns. Says whether it had begun.
pub(super) fn write_off(
    serial: u64,
    work: &Arc<WorkHandle>,
    dispatch: &mut ShardDispatch,
    deferred: &mut Deferred,
) -> bool {
    if work.take_back() {
        return false;
    }
    if let Some(thread) = dispatch.write_off(serial) {
        work.keep_until_end(thread);
        deferred.written_off.push(work.clone());
    }
    true
}
