//! What a scheduler remembers. Nothing here grows with the backlog.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use musher_storage::{Status, Timestamp};
use serde::{Deserialize, Serialize};

use super::Schedule;
use super::backfill::BackfillState;
use super::consult::Asked;
use super::launcher::{Outcome, Report};
use super::lookup::Found;
use super::watches::Watched;
use crate::model::Reuse;
use crate::schedule::{Occurrence, RunKind, ScheduledRun, logical_date_of, run_id};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Ledger {
    pub(super) schedule: Schedule,
    pub(super) pause: Option<Pause>,
    /// Why it has been withdrawn, until it is defined again.
    pub(super) withdrawal: Option<String>,
    /// The timetable's latest run that has been started, found or skipped.
    pub(super) last: Option<Occurrence>,
    /// The latest of those that was not skipped.
    pub(super) last_started: Option<Timestamp>,
    pub(super) skipped: u64,
    pub(super) active: BTreeMap<Timestamp, Active>,
    pub(super) triggered: VecDeque<ScheduledRun>,
    pub(super) backfill: Option<BackfillState>,
    /// Dates from `last_started` on that did not succeed, if runs depend on the past.
    pub(super) failed: BTreeSet<Timestamp>,
    /// The ids of runs that others started, which have been given a place.
    #[serde(default)]
    pub(super) reruns: BTreeSet<String>,
    #[serde(default)]
    pub(super) waiting_reruns: VecDeque<String>,
    /// Whether the latest place went to the timetable, which takes turns with all else.
    #[serde(default)]
    pub(super) timetable_went_last: bool,
    /// `None` until the calendar of a custom timetable is asked about this definition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) asked: Option<Asked>,
    /// How many runs in a row have failed, if that can pause it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    failures: Option<u32>,
    /// False while rounds from before [the patch](super::EVERY_RUN_COUNTS) are replayed.
    #[serde(skip)]
    pub(super) is_patched: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Pause {
    ByOperator,
    AtFirst(String),
    AfterFailures(u32),
}

/// A date that holds a place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Active {
    /// `None` until a launcher has taken the order.
    #[serde(rename = "crew")]
    pub(super) launcher: Option<String>,
    pub(super) kind: RunKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<String>,
    pub(super) since: Timestamp,
    pub(super) cancellation: Cancellation,
    /// Its order, until the run is known to have started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) order: Option<Box<(ScheduledRun, Reuse)>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_triggered: bool,
    /// Whether its launcher has ended without a report of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_orphan: bool,
    /// Whether it has [left its place](ScheduledRun::leave_place).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_left: bool,
    /// If this run is manual, the date's own run, which takes over its id and its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) successor: Option<Box<Active>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cancellation {
    Unwanted,
    Wanted,
    Ordered,
}

impl Ledger {
    pub(super) fn new(schedule: Schedule) -> Self {
        Self {
            pause: schedule.begin_paused.clone().map(Pause::AtFirst),
            schedule,
            withdrawal: None,
            last: None,
            last_started: None,
            skipped: 0,
            active: BTreeMap::new(),
            triggered: VecDeque::new(),
            backfill: None,
            failed: BTreeSet::new(),
            reruns: BTreeSet::new(),
            waiting_reruns: VecDeque::new(),
            timetable_went_last: false,
            asked: None,
            failures: None,
            is_patched: false,
        }
    }

    pub(super) fn redefine(&mut self, mut schedule: Schedule, now: Timestamp) {
        schedule.timetable.anchor(&self.schedule.timetable, now);
        if matches!(self.pause, Some(Pause::AtFirst(_))) {
            self.pause = schedule.begin_paused.clone().map(Pause::AtFirst);
        }
        (self.schedule, self.withdrawal, self.asked) = (schedule, None, None);
    }

    pub(super) fn note_start(&mut self, date: Timestamp) {
        if let Some(run) = self.active.get_mut(&date) {
            run.order = None;
        }
    }

    pub(super) fn note_end(&mut self, Report { logical_date, outcome }: Report) {
        if outcome == Outcome::Succeeded {
            self.failed.remove(&logical_date);
        }
        let Some(ended) = self.active.remove(&logical_date) else { return };
        self.count_failures(outcome);
        if let Some(successor) = ended.successor {
            self.active.insert(logical_date, *successor);
        }
        let blocks = outcome == Outcome::Failed && self.schedule.depends_on_past;
        if blocks && Some(logical_date) >= self.last_started {
            self.failed.insert(logical_date);
        }
        if let Some(backfill) = self.backfill.as_mut().filter(|_| ended.kind == RunKind::Backfill) {
            match outcome {
                Outcome::Failed if ended.cancellation != Cancellation::Unwanted => {
                    backfill.note_cancelled()
                }
                _ => backfill.note_end(outcome),
            }
            if blocks {
                backfill.stop();
            }
        }
    }

    fn count_failures(&mut self, outcome: Outcome) {
        let Some(most) = self.schedule.failures_max else { return };
        match outcome {
            Outcome::Succeeded => self.failures = None,
            Outcome::Failed => *self.failures.get_or_insert(0) += 1,
            Outcome::Existed => {}
        }
        if let Some(count) = self.failures.take_if(|count| *count >= most.get()) {
            self.pause.get_or_insert(Pause::AfterFailures(count));
        }
    }

    /// Notes who has taken the runs that were just decided on.
    pub(super) fn assign_launcher(&mut self, launcher: &str) {
        for run in self.active.values_mut() {
            run.launcher.get_or_insert_with(|| launcher.into());
        }
    }

    /// Notes that a launcher has ended. The runs that it has not reported keep their places.
    pub(super) fn forget_launcher(&mut self, launcher: &str) {
        let mut lost = Vec::new();
        for (date, run) in &mut self.active {
            if run.launcher.as_deref() == Some(launcher) {
                run.is_orphan = true;
                lost.push(*date);
            }
        }
        if !self.is_patched {
            for logical_date in lost {
                self.note_end(Report { logical_date, outcome: Outcome::Existed });
            }
        }
    }

    /// Takes the ended run that has an orphan's id. If the orphan never started, it is ordered again.
    pub(super) fn settle_orphan(&mut self, logical_date: Timestamp, found: Option<Found>) {
        let Some(run) = self.active.get_mut(&logical_date) else { return };
        let is_this_run = |found: &Found| {
            found.started_at >= run.since && found.is_manual == (run.kind == RunKind::Manual)
        };
        if run.order.is_some() && !found.as_ref().is_some_and(is_this_run) {
            (run.launcher, run.is_orphan) = (None, false);
            if run.cancellation == Cancellation::Ordered {
                run.cancellation = Cancellation::Wanted;
            }
            return;
        }
        let outcome = match found {
            Some(found) if found.status == Status::Completed => Outcome::Succeeded,
            Some(_) => Outcome::Failed,
            None => Outcome::Existed,
        };
        self.note_end(Report { logical_date, outcome });
    }

    /// An earlier run with this id has ended, so whatever that held is given up.
    pub(super) fn queue_rerun(&mut self, id: String) {
        self.forget_rerun(&id);
        self.waiting_reruns.push_back(id);
    }

    pub(super) fn forget_rerun(&mut self, id: &str) {
        self.reruns.remove(id);
        self.waiting_reruns.retain(|waiting| waiting != id);
    }

    /// A rerun keeps its place to its end.
    pub(super) fn stop_counting(&mut self, id: &str) {
        let date = logical_date_of(id).filter(|_| !self.reruns.contains(id));
        if let Some(run) = date.and_then(|date| self.active.get_mut(&date)) {
            run.has_left = true;
        }
    }

    pub(super) fn cancel_backfill(&mut self) {
        self.backfill.iter_mut().for_each(BackfillState::stop);
        for run in self.active.values_mut() {
            let run = if let Some(successor) = &mut run.successor { successor } else { run };
            if run.kind == RunKind::Backfill {
                run.want_cancelled();
            }
        }
    }

    /// All that holds a place or will report on one.
    pub(super) fn to_watch(&self) -> BTreeSet<Watched> {
        let dates = self.active.iter().filter_map(|(date, run)| match run.is_orphan {
            true => Some(Watched::Orphan(*date)),
            false => run.launcher.clone().map(Watched::Launcher),
        });
        dates.chain(self.reruns.iter().cloned().map(Watched::Rerun)).collect()
    }

    /// The runs that have been triggered or ordered, and are not known to have started.
    pub(super) fn unstarted(&self) -> impl Iterator<Item = &ScheduledRun> {
        let ordered = self.active.values().filter_map(|run| Some(&run.order.as_ref()?.0));
        ordered.chain(&self.triggered)
    }

    /// Whether a run that is open, or waits, has this name.
    pub(super) fn has_name(&self, name: &Option<String>) -> bool {
        let names = self.active.values().map(|run| &run.name);
        name.is_some() && names.chain(self.triggered.iter().map(|it| &it.name)).any(|it| it == name)
    }

    pub(super) fn open_backfill(&self) -> Option<&BackfillState> {
        self.backfill.as_ref().filter(|backfill| !backfill.progress.finished)
    }

    /// The date that must succeed before the next can start.
    pub(super) fn awaited_date(&self) -> Option<Timestamp> {
        self.last_started.filter(|date| {
            self.schedule.depends_on_past
                && (self.failed.contains(date) || self.active.contains_key(date))
        })
    }

    /// How many more runs may start.
    pub(super) fn places(&self) -> usize {
        let dates = self.active.values().filter(|run| self.counts(run)).count();
        self.schedule.max_active_runs.saturating_sub(dates + self.placed_reruns().count())
    }

    fn counts(&self, run: &Active) -> bool {
        !run.has_left && (run.kind != RunKind::Backfill || self.backfill_counts())
    }

    /// Whether the backfill's runs take the schedule's places.
    pub(super) fn backfill_counts(&self) -> bool {
        self.is_patched && self.backfill.as_ref().is_some_and(|it| !it.request.has_own_limit())
    }

    /// The reruns that hold a place of their own.
    pub(super) fn placed_reruns(&self) -> impl Iterator<Item = &String> {
        self.reruns.iter().filter(|id| !self.date_has_place(id))
    }

    /// Whether the date with this id holds a place. A rerun of it shares that place, since whoever
    /// holds it may be waiting for the rerun to end.
    pub(super) fn date_has_place(&self, id: &str) -> bool {
        let date = logical_date_of(id).filter(|date| run_id(&self.schedule.name, *date) == id);
        date.and_then(|date| self.active.get(&date)).is_some_and(|run| self.counts(run))
    }
}

impl Active {
    pub(super) fn new(run: ScheduledRun, reuse: Reuse, now: Timestamp) -> Self {
        Self {
            launcher: None,
            kind: run.kind,
            name: run.name.clone(),
            since: now,
            cancellation: Cancellation::Unwanted,
            order: Some(Box::new((run, reuse))),
            is_triggered: false,
            is_orphan: false,
            has_left: false,
            successor: None,
        }
    }

    pub(super) fn want_cancelled(&mut self) {
        if self.cancellation == Cancellation::Unwanted {
            self.cancellation = Cancellation::Wanted;
        }
    }
}
