//! Schedules: where each stands, and what an operator can do to one.

mod backfill;
mod define;
mod grid;

use std::collections::HashSet;

use axum::http::StatusCode;
pub use backfill::{Backfill, BackfillProgress, DryRun, DryRunBackfill, PlannedDate};
pub use define::DefineSchedule;
pub use grid::{Cell, GetGrid, Grid};
use musher::schedule::{self, ScheduleStatus};
use musher::{Error, Pending, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Kind, Run, Started, page_size, values};
use crate::console::blocking;
use crate::{Console, Problem};

const COMING: usize = 5;
const RECENT: usize = 10;

/// Where a schedule stands.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Schedule {
    /// Its name.
    pub name: String,
    /// The workflow that it runs.
    pub workflow: String,
    /// The `description` in its details, as a DAG has.
    pub description: Option<String>,
    /// The `tags` in its details.
    #[serde(default)]
    pub tags: Vec<String>,
    /// The served file that it comes from.
    pub file: Option<String>,
    /// Its latest runs, the newest first, if a list was asked for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<Run>,
    /// Its timetable, in words.
    pub timetable: String,
    /// Whose clocks it follows.
    pub zone: String,
    /// Whether it is paused.
    pub paused: bool,
    /// Whether its timetable has made its last run.
    #[serde(default)]
    pub ended: bool,
    /// Whether it starts no more runs, because its file is gone or it has been killed.
    #[serde(default)]
    pub withdrawn: bool,
    /// Whether the run that keeps it has stalled. The note says why.
    #[serde(default)]
    pub stalled: bool,
    /// Why it is starting no runs, unless an operator simply paused it.
    pub note: Option<String>,
    /// The ids of its open runs.
    pub active: Vec<String>,
    /// Runs that are due, triggered or to be run again, and wait for a place.
    pub waiting: u64,
    /// The ids that the triggered ones will have.
    #[serde(default)]
    pub triggered: Vec<String>,
    /// Its next five runs.
    pub coming: Vec<Coming>,
    /// Its latest backfill.
    pub backfill: Option<BackfillProgress>,
}

/// A run that is yet to start.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Coming {
    /// The date that it is for.
    #[schemars(with = "values::Time")]
    pub logical_date: Timestamp,
    /// When it is due.
    #[schemars(with = "values::Time")]
    pub run_after: Timestamp,
    /// The same, by the schedule's own clocks.
    pub local_time: String,
    /// The logical date by those clocks.
    #[serde(default)]
    pub local_date: String,
}

impl From<ScheduleStatus> for Schedule {
    fn from(status: ScheduleStatus) -> Self {
        let (now, zone) = (Timestamp::now(), &status.timetable.zone);
        let coming = status.upcoming(now).take(COMING).map(|it| Coming {
            logical_date: it.logical_date,
            run_after: it.run_after,
            local_time: zone.format(it.run_after),
            local_date: zone.format(it.logical_date),
        });
        Self {
            coming: coming.collect(),
            description: status.details["description"].as_str().map(Into::into),
            tags: Vec::deserialize(&status.details["tags"]).unwrap_or_default(),
            file: status.labels.get("dag_file").cloned(),
            recent: Vec::new(),
            waiting: status.backlog(now) + status.queued as u64,
            ended: status.has_ended(now),
            withdrawn: status.withdrawn,
            timetable: status.timetable.to_string(),
            zone: zone.to_string(),
            name: status.name,
            workflow: status.workflow,
            paused: status.paused,
            stalled: status.stalled,
            note: status.note,
            active: status.active,
            triggered: status.triggered,
            backfill: status.backfill.map(BackfillProgress::from),
        }
    }
}

impl Console {
    /// The calendar's arithmetic is kept off the async threads.
    async fn schedule(&self, name: &str) -> Result<Schedule, Problem> {
        let status = self.client.schedule(name).status().await?;
        blocking(|| Ok(status.into())).await
    }

    /// A withdrawn schedule still has its last definition, which nobody should be able to run.
    async fn check_is_defined(&self, name: &str) -> Result<(), Problem> {
        let status = self.client.schedule(name).status().await?;
        let Some(reason) = status.note.filter(|_| status.withdrawn) else { return Ok(()) };
        let detail =
            format!("`{name}` is deleted, since {reason}; put it back, or remove the schedule");
        Err(Problem::new(StatusCode::CONFLICT, "withdrawn", detail))
    }

    /// An id that has been run again counts once.
    async fn recent_runs(&self, name: &str) -> Result<Vec<Run>, Problem> {
        let page = self.client.list(self.client.schedule(name).runs(), 2 * RECENT).await?;
        let mut seen = HashSet::new();
        let newest = page.runs.into_iter().filter(|run| seen.insert(run.id.clone()));
        Ok(newest.take(RECENT).map(|run| Run { reason: None, ..run.into() }).collect())
    }
}

/// Waits off the async threads for a request that does a timetable's arithmetic, or asks a calendar.
async fn consulting<T: Send + 'static>(request: Pending<T>) -> Result<Result<T, Error>, Problem> {
    blocking(|| Ok(request.wait())).await
}

/// Lists schedules, by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSchedules {
    /// Keeps those that have all of these words in their names, descriptions or tags.
    pub search: Option<String>,
    /// Gives each with its latest runs.
    #[serde(default)]
    pub with_recent: bool,
    /// The previous page's `next`.
    pub after: Option<String>,
    /// The size of the page. Default: 100.
    #[schemars(range(min = 1, max = 1000))]
    pub limit: Option<usize>,
}

/// One page of schedules.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SchedulePage {
    /// The schedules, in order.
    pub schedules: Vec<Schedule>,
    /// Pass it as `after` for the next page. The last page has none.
    pub next: Option<String>,
}

impl Endpoint for ListSchedules {
    const PATH: &'static str = "/api/schedules";
    const KIND: Kind = Kind::Read;
    type Answer = SchedulePage;

    async fn answer(self, console: &Console) -> Result<SchedulePage, Problem> {
        let (limit, mut all) = (page_size(self.limit)?, console.client.schedules().await?);
        let search = self.search.unwrap_or_default().to_lowercase();
        all.retain(|it| {
            let about = format!(
                "{} {} {}",
                it.name,
                it.details["description"].as_str().unwrap_or_default(),
                it.details.get("tags").map_or(String::new(), ToString::to_string)
            );
            Some(&it.name) > self.after.as_ref()
                && search.split_whitespace().all(|word| about.to_lowercase().contains(word))
        });
        let next = (all.len() > limit).then(|| all[limit - 1].name.clone());
        let page = all.into_iter().take(limit).map(Schedule::from);
        let mut schedules: Vec<_> = blocking(|| Ok(page.collect())).await?;
        for schedule in schedules.iter_mut().filter(|_| self.with_recent) {
            schedule.recent = console.recent_runs(&schedule.name).await?;
        }
        Ok(SchedulePage { schedules, next })
    }
}

/// Declares a request that takes only a schedule's name, and answers with where it then stands.
macro_rules! plain_request {
    ($(#[$doc:meta])* $name:ident, $kind:ident, $path:literal $(, $method:ident $(, $check:ident)?)?) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// The schedule's name.
            pub name: String,
        }

        impl Endpoint for $name {
            const PATH: &'static str = $path;
            const KIND: Kind = Kind::$kind;
            type Answer = Schedule;

            async fn answer(self, console: &Console) -> Result<Schedule, Problem> {
                $($(console.$check(&self.name).await?;)?
                console.client.schedule(&self.name).$method().await?;)?
                console.schedule(&self.name).await
            }
        }
    };
}

plain_request! {
    /// Gives a schedule with its coming runs.
    GetSchedule, Read, "/api/schedule"
}

plain_request! {
    /// Holds back a schedule's timetable. Its open runs go on.
    PauseSchedule, Steer, "/api/schedule/pause", pause
}

plain_request! {
    /// Ends a schedule's pause.
    ResumeSchedule, Steer, "/api/schedule/resume", resume, check_is_defined
}

plain_request! {
    /// Starts no more of a backfill's dates, and cancels its open runs.
    CancelBackfill, Steer, "/api/schedule/backfill/cancel", cancel_backfill
}

/// Ends a schedule and forgets its place. It answers with how it last stood.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveSchedule {
    /// The schedule's name.
    pub name: String,
}

impl Endpoint for RemoveSchedule {
    const PATH: &'static str = "/api/schedule/remove";
    const KIND: Kind = Kind::Steer;
    type Answer = Schedule;

    async fn answer(self, console: &Console) -> Result<Schedule, Problem> {
        let schedule = console.schedule(&self.name).await?;
        console.client.schedule(self.name).remove().await?;
        Ok(schedule)
    }
}

/// Asks a schedule for one run. For a date of its timetable that is due, it is that date's run.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    /// The schedule's name.
    pub name: String,
    /// By default, now. A date that has a run is refused, so giving one makes this safe to repeat.
    #[schemars(with = "Option<values::Time>")]
    pub logical_date: Option<Timestamp>,
    /// Whether to take the timetable's logical date on the day of `logical_date`, in the schedule's
    /// zone, if that day has exactly one.
    #[serde(default)]
    pub whole_day: bool,
    /// Values for the run.
    #[serde(default)]
    pub conf: serde_json::Map<String, serde_json::Value>,
}

impl Endpoint for Trigger {
    const PATH: &'static str = "/api/schedule/trigger";
    const KIND: Kind = Kind::Steer;
    type Answer = Started;

    async fn answer(self, console: &Console) -> Result<Started, Problem> {
        console.check_is_defined(&self.name).await?;
        let mut trigger = schedule::Trigger::new();
        (trigger.logical_date, trigger.conf) = (self.logical_date, self.conf);
        trigger.whole_day = self.whole_day;
        let id = consulting(console.client.schedule(self.name).trigger(trigger)).await?.map_err(
            |error| match error {
                Error::Conflict { id, difference, .. } => {
                    let remedy = "choose another date, or have a backfill reprocess this one";
                    Problem::new(
                        StatusCode::CONFLICT,
                        "conflict",
                        format!("`{id}` is a run {difference}; {remedy}"),
                    )
                }
                error => error.into(),
            },
        )?;
        Ok(Started { id, is_new: true })
    }
}
