//! What a scheduler decides each time that it wakes.

use musher_storage::Timestamp;
use serde::{Deserialize, Serialize};

use super::launcher::Outcome;
use super::ledger::{Active, Cancellation, Ledger};
use super::{Overlap, Schedule};
use crate::model::Reuse;
use crate::schedule::{Occurrence, RunKind, ScheduledRun, run_id};

/// The most scheduled runs that one round starts, which keeps the round short.
const ROUND_RUNS_MAX: usize = 256;

/// All that a round takes from the calendar, and who gets the free places. It is recorded, so that
/// replay does not depend on the rules of time zones, which governments change.
#[derive(Serialize, Deserialize)]
pub(super) struct Outlook {
    /// The timetable's runs that are due and have a place.
    due: Vec<ScheduledRun>,
    /// The run after those.
    next: Option<Occurrence>,
    backfill: Vec<ScheduledRun>,
    /// The places for waiting reruns and triggers.
    #[serde(default)]
    requests: usize,
}

impl Outlook {
    pub(super) fn of(ledger: &Ledger, now: Timestamp) -> Self {
        let Schedule { name, timetable, depends_on_past, .. } = &ledger.schedule;
        let places = ledger.places();
        let (mut due, next) = due_dates(ledger, places, now);
        let mut backfill = Vec::new();
        if let Some(state) = &ledger.backfill {
            backfill = state.next_dates(*depends_on_past);
        }
        let requests = ledger.waiting_reruns.len() + ledger.triggered.len();
        let others = requests + if ledger.backfill_counts() { backfill.len() } else { 0 };

        // Neither side can keep the other out: each may have half, and what the other leaves.
        let half = if ledger.timetable_went_last { places / 2 } else { places.div_ceil(2) };
        let for_timetable = due.len().min(half.max(places.saturating_sub(others)));
        let requests = requests.min(places - for_timetable);
        if ledger.backfill_counts() {
            backfill.truncate(places - for_timetable - requests);
        }
        let next = due.get(for_timetable).copied().or(next);
        due.truncate(for_timetable);

        let scheduled = |date| ScheduledRun::new(name, timetable, RunKind::Scheduled, date, now);
        let backfill = ledger.backfill.iter().flat_map(|state| {
            let timetable = &state.timetable;
            backfill
                .iter()
                .map(|it| ScheduledRun::new(name, timetable, RunKind::Backfill, *it, now))
        });
        let (due, backfill) = (due.into_iter().map(scheduled).collect(), backfill.collect());
        Self { due, next, backfill, requests }
    }
}

/// The timetable's dates that could start now in this many places, and the date after those.
fn due_dates(
    ledger: &Ledger,
    places: usize,
    now: Timestamp,
) -> (Vec<Occurrence>, Option<Occurrence>) {
    if ledger.pause.is_some() || ledger.withdrawal.is_some() {
        return (Vec::new(), None);
    }
    let most = match ledger.awaited_date() {
        Some(_) => 0,
        None if ledger.schedule.depends_on_past => 1,
        None => ROUND_RUNS_MAX,
    };
    let mut dates = ledger.schedule.timetable.upcoming(ledger.last, now).peekable();
    let due = std::iter::from_fn(|| dates.next_if(|date| date.run_after <= now));
    (due.take(most.min(places)).collect(), dates.next())
}

#[derive(Default)]
pub(super) struct Decisions {
    pub(super) starts: Vec<(ScheduledRun, Reuse)>,
    /// The ids of reruns that may go on.
    pub(super) grants: Vec<String>,
    /// Each date with its launcher.
    pub(super) cancellations: Vec<(Timestamp, String)>,
    pub(super) wake_at: Option<Timestamp>,
}

pub(super) struct Round<'a> {
    ledger: &'a mut Ledger,
    now: Timestamp,
    decisions: Decisions,
}

impl<'a> Round<'a> {
    /// Decides what to start now, and counts it as started.
    pub(super) fn decide(ledger: &'a mut Ledger, outlook: Outlook, now: Timestamp) -> Decisions {
        let mut round = Self { ledger, now, decisions: Decisions::default() };
        round.order_unassigned();
        if round.ledger.is_patched {
            let left = round.grant_reruns(outlook.requests);
            (0..left).for_each(|_| round.start_triggered(0));
        } else {
            while round.ledger.places() > 0 && !round.ledger.triggered.is_empty() {
                round.start_triggered(0);
            }
        }
        outlook.due.into_iter().for_each(|run| round.start_scheduled(run));
        round.decisions.wake_at = outlook.next.and_then(|next| round.meet(next));
        round.start_backfill(outlook.backfill);
        // Those of the dates that have just been given a place.
        round.grant_reruns(0);
        round.order_cancellations();
        if round.ledger.is_patched && outlook.requests > 0 && round.ledger.places() > 0 {
            // A request may have turned out to need no place, and left one for another.
            round.decisions.wake_at = Some(now);
        }
        round.decisions
    }

    /// Orders successors whose turn has come, and runs that a lost launcher never started.
    fn order_unassigned(&mut self) {
        let unassigned = self.ledger.active.values().filter(|run| run.launcher.is_none());
        for (mut run, reuse) in unassigned.filter_map(|run| run.order.as_deref().cloned()) {
            run.started_at = self.now;
            self.decisions.starts.push((run, reuse));
        }
    }

    /// Says how many of the places are left.
    fn grant_reruns(&mut self, mut places: usize) -> usize {
        for id in std::mem::take(&mut self.ledger.waiting_reruns) {
            if !self.ledger.date_has_place(&id) {
                if places == 0 {
                    self.ledger.waiting_reruns.push_back(id);
                    continue;
                }
                places -= 1;
                self.ledger.timetable_went_last = false;
            }
            self.ledger.reruns.insert(id.clone());
            self.decisions.grants.push(id);
        }
        places
    }

    /// Starts the trigger that waits at this position, if there is one.
    fn start_triggered(&mut self, position: usize) {
        if let Some(run) = self.ledger.triggered.remove(position) {
            let mut active = self.prepare(run, self.ledger.last_started, Reuse::Never);
            active.is_triggered = true;
            self.start(active);
            self.ledger.timetable_went_last = false;
        }
    }

    fn start_scheduled(&mut self, run: ScheduledRun) {
        self.start_trigger_for(run.logical_date);
        let ledger = &mut *self.ledger;
        ledger.last = Some(run.occurrence);
        ledger.timetable_went_last = true;
        ledger.failed.retain(|date| *date >= run.logical_date);
        let previous = ledger.last_started.replace(run.logical_date);
        self.start(self.prepare(run, previous, Reuse::Never));
    }

    fn start_backfill(&mut self, runs: Vec<ScheduledRun>) {
        let counts = self.ledger.backfill_counts();
        let Some(mut backfill) = self.ledger.backfill.take() else { return };
        for run in runs {
            self.start_trigger_for(run.logical_date);
            let previous = backfill.last.map(|last| last.logical_date);
            backfill.note_start(run.occurrence);
            if !self.start(self.prepare(run, previous, backfill.request.reprocess.reuse())) {
                backfill.note_end(Outcome::Existed);
                // No report will come of this date to prompt the next round.
                self.decisions.wake_at = Some(self.now);
            } else if counts {
                self.ledger.timetable_went_last = false;
            }
        }
        self.ledger.backfill = Some(backfill);
    }

    /// A waiting trigger goes before any other run of its date, which would leave it no id.
    fn start_trigger_for(&mut self, date: Timestamp) {
        let position = self.ledger.triggered.iter().position(|run| run.logical_date == date);
        if let Some(position) = position.filter(|_| self.ledger.is_patched) {
            self.start_triggered(position);
        }
    }

    fn prepare(&self, mut run: ScheduledRun, previous: Option<Timestamp>, reuse: Reuse) -> Active {
        let previous = previous.filter(|date| *date < run.logical_date);
        run.previous_run = previous.map(|date| run_id(&run.schedule, date));
        run.started_at = self.now;
        Active::new(run, reuse, self.now)
    }

    /// Gives false, and starts nothing, if the date's own run is open or about to be.
    fn start(&mut self, new: Active) -> bool {
        let Some(order) = new.order.as_deref() else { return false };
        let (date, is_patched) = (order.0.logical_date, self.ledger.is_patched);
        match self.ledger.active.get_mut(&date) {
            None => {
                self.decisions.starts.push(order.clone());
                self.ledger.active.insert(date, new);
            }
            Some(open)
                if is_patched && open.kind == RunKind::Manual && open.successor.is_none() =>
            {
                open.successor = Some(Box::new(new));
            }
            Some(_) => return false,
        }
        true
    }

    /// Deals with the first run that has not been started, and says when to look again.
    fn meet(&mut self, next: Occurrence) -> Option<Timestamp> {
        let ledger = &mut *self.ledger;
        if next.run_after > self.now || ledger.places() > 0 && ledger.awaited_date().is_none() {
            return Some(next.run_after);
        }
        // Only the timetable's own runs can cost it a date, or be cancelled for one.
        let is_patched = ledger.is_patched;
        let is_own = |run: &&mut Active| match is_patched {
            true => run.kind == RunKind::Scheduled && !run.is_triggered,
            false => run.kind != RunKind::Backfill,
        };
        let own: Vec<_> = ledger.active.values_mut().filter(is_own).collect();
        let overlaps = own.len() >= ledger.schedule.max_active_runs
            && own.iter().all(|run| run.since < next.run_after);
        match ledger.schedule.overlap {
            Overlap::Skip if overlaps => {
                (ledger.last, ledger.skipped) = (Some(next), ledger.skipped + 1);
                return Some(self.now);
            }
            Overlap::Replace if overlaps => {
                let oldest = own.into_iter().min_by_key(|run| run.since);
                oldest.into_iter().for_each(Active::want_cancelled);
            }
            _ => {}
        }
        None
    }

    fn order_cancellations(&mut self) {
        for (date, run) in &mut self.ledger.active {
            // Only a run's parent can cancel it, so an orphan is left to end.
            let Some(launcher) = run.launcher.as_ref().filter(|_| !run.is_orphan) else { continue };
            if run.cancellation == Cancellation::Wanted {
                run.cancellation = Cancellation::Ordered;
                self.decisions.cancellations.push((*date, launcher.clone()));
            }
        }
    }
}
