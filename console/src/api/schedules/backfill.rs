//! Running a schedule for past dates.

use musher::schedule::{self, Reprocess};
use musher::{Status, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::consulting;
use crate::api::{Endpoint, Kind, page_size, values};
use crate::builtin::is_oozie;
use crate::{Console, Problem};

/// Runs a schedule for each of its logical dates in a range. One backfill runs at a time.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Backfill {
    /// The schedule's name.
    pub name: String,
    /// The earliest logical date.
    #[schemars(with = "values::Time")]
    pub from: Timestamp,
    /// The latest logical date.
    #[schemars(with = "values::Time")]
    pub to: Timestamp,
    /// Which of the dates that have a run are run again.
    #[serde(default)]
    #[schemars(with = "values::Reprocess")]
    pub reprocess: Reprocess,
    /// A limit of its own on its open runs. Without one, it has up to 10, and they count towards
    /// the schedule's limit.
    #[schemars(range(min = 1))]
    pub max_active_runs: Option<usize>,
    /// Whether the latest date goes first.
    #[serde(default)]
    pub backwards: bool,
}

impl Backfill {
    fn request(&self) -> schedule::Backfill {
        let mut request = schedule::Backfill::new(self.from, self.to).reprocess(self.reprocess);
        if let Some(limit) = self.max_active_runs {
            request = request.max_active_runs(limit);
        }
        request.backwards = self.backwards;
        request
    }
}

/// How far a backfill has got.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct BackfillProgress {
    /// The start of its range.
    #[schemars(with = "values::Time")]
    pub from: Timestamp,
    /// The end of its range.
    #[schemars(with = "values::Time")]
    pub to: Timestamp,
    /// The dates in that range.
    pub total: u64,
    /// Dates that it ran successfully.
    pub succeeded: u64,
    /// Dates that it ran without success.
    pub failed: u64,
    /// Dates whose runs were cancelled when it was stopped.
    #[serde(default)]
    pub cancelled: u64,
    /// Dates that it left alone, because they had a run.
    pub skipped: u64,
    /// Its open runs.
    pub active: usize,
    /// Whether it is over.
    pub finished: bool,
    /// Whether it was stopped before its last date.
    #[serde(default)]
    pub stopped: bool,
    /// Whether its schedule's pause holds it back.
    #[serde(default)]
    pub held: bool,
}

impl From<schedule::BackfillProgress> for BackfillProgress {
    fn from(progress: schedule::BackfillProgress) -> Self {
        let schedule::BackfillProgress {
            from,
            to,
            total,
            succeeded,
            failed,
            skipped,
            active,
            finished,
            cancelled,
            stopped,
            held,
            ..
        } = progress;
        Self {
            from,
            to,
            total,
            succeeded,
            failed,
            cancelled,
            skipped,
            active,
            finished,
            stopped,
            held,
        }
    }
}

impl Endpoint for Backfill {
    const PATH: &'static str = "/api/schedule/backfill";
    const KIND: Kind = Kind::Steer;
    type Answer = BackfillProgress;

    async fn answer(self, console: &Console) -> Result<BackfillProgress, Problem> {
        console.check_is_defined(&self.name).await?;
        let (schedule, mut request) = (console.client.schedule(&self.name), self.request());
        let status = schedule.status().await?;
        // A coordinator's places can all be held for weeks, by actions that wait for data.
        if self.max_active_runs.is_none() && is_oozie(&status.workflow) {
            request = request.max_active_runs(status.max_active_runs);
        }
        let backfill = schedule.backfill(request);
        Ok(consulting(backfill).await??.into())
    }
}

/// Says what a backfill would do, and starts nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DryRunBackfill {
    /// The backfill.
    pub backfill: Backfill,
    /// How many of its dates to list. Default: 100.
    #[schemars(range(min = 1, max = 1000))]
    pub limit: Option<usize>,
}

/// What a backfill would do.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DryRun {
    /// The dates in its range.
    pub total: u64,
    /// The first of them.
    pub dates: Vec<PlannedDate>,
}

/// What a backfill would do about one date.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PlannedDate {
    /// The date.
    #[schemars(with = "values::Time")]
    pub logical_date: Timestamp,
    /// The status of its run, if it has one.
    #[schemars(with = "Option<values::Status>")]
    pub existing: Option<Status>,
    /// Whether the backfill would run it.
    pub will_run: bool,
}

impl Endpoint for DryRunBackfill {
    const PATH: &'static str = "/api/schedule/backfill/dry-run";
    const KIND: Kind = Kind::Ask;
    type Answer = DryRun;

    async fn answer(self, console: &Console) -> Result<DryRun, Problem> {
        let schedule = console.client.schedule(&self.backfill.name);
        let plan = schedule.dry_run(self.backfill.request(), page_size(self.limit)?);
        let plan = consulting(plan).await??;
        let dates = plan.dates.into_iter().map(|date| PlannedDate {
            logical_date: date.occurrence.logical_date,
            existing: date.existing,
            will_run: date.will_run,
        });
        Ok(DryRun { total: plan.total, dates: dates.collect() })
    }
}
