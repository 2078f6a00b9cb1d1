//! Running a range of past dates.

use std::collections::VecDeque;

use musher_storage::{Status, Timestamp};
use serde::{Deserialize, Serialize};

use super::Schedule;
use super::definition::check_active_runs;
use super::launcher::Outcome;
use crate::model::{Error, Reuse};
use crate::schedule::{Dates, Occurrence, Timetable};

/// Which dates a backfill runs again. It leaves a date whose run is still open alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reprocess {
    /// None: it runs only dates that have no run.
    #[default]
    None,
    /// Those whose run did not succeed.
    Failed,
    /// The same, and it leaves the dates that have no run alone too.
    OnlyFailed,
    /// All whose run has ended, in success or not. The name is Airflow's.
    Completed,
}

impl Reprocess {
    pub(super) fn reuse(self) -> Reuse {
        match self {
            Self::None => Reuse::Never,
            Self::Failed | Self::OnlyFailed => Reuse::IfUnsuccessful,
            Self::Completed => Reuse::IfFinished,
        }
    }

    /// Whether it runs a date whose run has this status, or that has none.
    pub(super) fn runs(self, existing: Option<Status>) -> bool {
        let Some(existing) = existing else { return self != Self::OnlyFailed };
        match self {
            Self::None => false,
            Self::Failed | Self::OnlyFailed => !existing.is_open() && existing != Status::Completed,
            Self::Completed => !existing.is_open(),
        }
    }
}

/// A request to run the logical dates in a range. See [`Timetable::backfill`] for which they are.
///
/// ```
/// # use musher::schedule::{Backfill, Reprocess};
/// async fn redo_march(client: &musher::Client) -> Result<u64, musher::Error> {
///     let march = Backfill::new("2021-03-01T00:00:00Z".parse()?, "2021-03-31T23:59:59Z".parse()?);
///     let sales = client.schedule("sales");
///     sales.backfill(march.reprocess(Reprocess::Failed).max_active_runs(2)).await?;
///     Ok(sales.backfill_result().await?.failed)
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Backfill {
    /// The earliest logical date.
    pub from: Timestamp,
    /// The latest logical date.
    pub to: Timestamp,
    /// Which dates are run again.
    #[serde(default)]
    pub reprocess: Reprocess,
    /// How many of its runs may be open at once. While this is left at its default of 10, they
    /// also count towards the schedule's limit.
    #[serde(default = "default_active_runs")]
    pub max_active_runs: usize,
    /// Tells a limit of 10 that was asked for from the default.
    #[serde(default)]
    states_limit: bool,
    /// Whether the latest date goes first.
    #[serde(default)]
    pub backwards: bool,
}

fn default_active_runs() -> usize {
    10
}

impl Backfill {
    /// Runs the dates from `from` to `to` that have no run, oldest first.
    pub fn new(from: Timestamp, to: Timestamp) -> Self {
        let (max_active_runs, states_limit) = (default_active_runs(), false);
        let (reprocess, backwards) = (Reprocess::None, false);
        Self { from, to, reprocess, max_active_runs, states_limit, backwards }
    }

    /// Chooses which dates are run again.
    pub fn reprocess(self, reprocess: Reprocess) -> Self {
        Self { reprocess, ..self }
    }

    /// Gives it a limit of its own, from 1 to 10,000. Its runs then neither count towards the
    /// schedule's [limit](Schedule::max_active_runs) nor wait for it.
    pub fn max_active_runs(self, max_active_runs: usize) -> Self {
        Self { max_active_runs, states_limit: true, ..self }
    }

    /// Runs the latest date first.
    pub fn backwards(self) -> Self {
        Self { backwards: true, ..self }
    }

    pub(super) fn has_own_limit(&self) -> bool {
        self.states_limit || self.max_active_runs != default_active_runs()
    }

    pub(super) fn check(&self, schedule: &Schedule) -> Result<(), Error> {
        if schedule.depends_on_past && (self.backwards || self.reprocess == Reprocess::None) {
            return Err(Error::Invalid(format!(
                "each run of `{}` depends on the one before, so a backfill must go forwards, and \
                 must reprocess `failed` or `completed` dates",
                schedule.name
            )));
        }
        check_active_runs(self.max_active_runs)
    }

    pub(super) fn first(&self, dates: Dates<'_>, count: usize) -> Vec<Occurrence> {
        if self.backwards { dates.rev().take(count).collect() } else { dates.take(count).collect() }
    }
}

/// How far a backfill has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BackfillProgress {
    /// The start of its range.
    pub from: Timestamp,
    /// The end of its range.
    pub to: Timestamp,
    /// The dates in that range.
    pub total: u64,
    /// Dates that it ran successfully.
    pub succeeded: u64,
    /// Dates that it ran without success.
    pub failed: u64,
    /// Dates whose runs were cancelled when it was stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cancelled: u64,
    /// Dates that it left alone, because they had a run.
    pub skipped: u64,
    /// Its open runs.
    pub active: usize,
    /// Whether it is over: done, cancelled, or stopped by a failure that later dates depend on.
    pub finished: bool,
    /// Whether it starts no more of its dates, for either of those last two reasons.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped: bool,
    /// Whether its schedule's pause holds it back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What a backfill would do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DryRun {
    /// The dates in its range.
    pub total: u64,
    /// The first of them.
    pub dates: Vec<PlannedDate>,
}

/// What a backfill would do about one date.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlannedDate {
    /// The date.
    pub occurrence: Occurrence,
    /// Where its run stands, if it has one. A triggered run that only has its id does not count.
    pub existing: Option<Status>,
    /// Whether the backfill would run it.
    pub will_run: bool,
}

/// A backfill under way. It keeps its timetable, so that an edit cannot shift its dates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct BackfillState {
    pub(super) request: Backfill,
    pub(super) timetable: Timetable,
    pub(super) asked_at: Timestamp,
    pub(super) progress: BackfillProgress,
    /// The date that was last handed out.
    pub(super) last: Option<Occurrence>,
    /// The dates that are yet to be handed out, if it runs only some of its range.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    chosen: Option<VecDeque<Occurrence>>,
    /// A pause holds a backfill that it finds under way, and not one that is asked for later.
    pub(super) is_held: bool,
    pub(super) is_stopped: bool,
}

impl BackfillState {
    pub(super) fn new(
        request: Backfill,
        timetable: Timetable,
        chosen: Option<VecDeque<Occurrence>>,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let Backfill { from, to, .. } = request;
        let all = timetable.backfill(from, to, now)?.total();
        let total = chosen.as_ref().map_or(all, |dates| dates.len() as u64);
        let progress =
            BackfillProgress { from, to, total, finished: total == 0, ..Default::default() };
        let (last, is_held, is_stopped) = (None, false, false);
        Ok(Self { request, timetable, asked_at: now, progress, last, chosen, is_held, is_stopped })
    }

    /// The dates to hand out now. With `in_turn`, each waits for the one before it.
    pub(super) fn next_dates(&self, in_turn: bool) -> Vec<Occurrence> {
        let Backfill { from, to, backwards, max_active_runs, .. } = self.request;
        let limit = if in_turn { 1 } else { max_active_runs };
        let dates = match (self.timetable.backfill(from, to, self.asked_at), self.last) {
            _ if self.is_held || self.is_stopped => return Vec::new(),
            (Ok(dates), Some(last)) if backwards => dates.preceding(last),
            (Ok(dates), Some(last)) => dates.following(last),
            (Ok(dates), None) => dates,
            (Err(_), _) => return Vec::new(),
        };
        let count = limit.saturating_sub(self.progress.active);
        match &self.chosen {
            Some(chosen) => chosen.iter().take(count).copied().collect(),
            None => self.request.first(dates, count),
        }
    }

    pub(super) fn note_start(&mut self, date: Occurrence) {
        self.last = Some(date);
        self.chosen.as_mut().map(VecDeque::pop_front);
        self.progress.active += 1;
    }

    pub(super) fn note_end(&mut self, outcome: Outcome) {
        let progress = &mut self.progress;
        progress.active = progress.active.saturating_sub(1);
        match outcome {
            Outcome::Succeeded => progress.succeeded += 1,
            Outcome::Failed => progress.failed += 1,
            Outcome::Existed => progress.skipped += 1,
        }
        self.settle();
    }

    pub(super) fn note_cancelled(&mut self) {
        self.progress.active = self.progress.active.saturating_sub(1);
        self.progress.cancelled += 1;
        self.settle();
    }

    pub(super) fn report(&self) -> BackfillProgress {
        let BackfillProgress { total, succeeded, failed, skipped, finished, .. } = self.progress;
        let stopped = self.is_stopped && succeeded + failed + skipped < total;
        BackfillProgress { stopped, held: self.is_held && !finished, ..self.progress.clone() }
    }

    /// Hands out no more dates.
    pub(super) fn stop(&mut self) {
        self.is_stopped = true;
        self.settle();
    }

    fn settle(&mut self) {
        let BackfillProgress { total, succeeded, failed, skipped, active, .. } = self.progress;
        self.progress.finished =
            active == 0 && (self.is_stopped || succeeded + failed + skipped >= total);
    }
}
