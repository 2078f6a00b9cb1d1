//! The activities through which a schedule's workflows see runs that are not their children.

use std::time::Duration;

use musher_storage::{RunKey, Status, Timestamp};
use serde::{Deserialize, Serialize};

use crate::activity::{Attempt, Job, JobStatus};
use crate::builder::Builder;
use crate::client::Client;
use crate::model::{Activity, Error, Failure, OnCancel, Policy};
use crate::projection::RunInfo;
use crate::schedule::{KIND_LABEL, Occurrence, RunKind};
use crate::workflow::Context;

const LOOK_UP: Activity<String, Option<Found>> = Activity::new("musher.schedule.look_up");
/// A job, so that it holds no thread and its polls add nothing to a history.
const WATCH: Activity<(String, RunKey), Option<Found>> = Activity::new("musher.schedule.watch");

pub(super) const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// The run that has an id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Found {
    /// The same for all runs of one chain of continuations.
    origin: RunKey,
    pub(super) status: Status,
    pub(super) is_manual: bool,
    pub(super) started_at: Timestamp,
}

impl Found {
    pub(super) async fn by_id(client: &Client, id: &str) -> Result<Option<Self>, Error> {
        let run = match client.by_id(id).info().await {
            Err(Error::NotFound(_)) => return Ok(None),
            found => found?,
        };
        let is_manual = run.labels.get(KIND_LABEL) == Some(&RunKind::Manual.to_string());
        let RunInfo { origin, status, started_at, .. } = run;
        Ok(Some(Self { origin, status, is_manual, started_at }))
    }

    /// Whether this run, which has the id of one of the timetable's dates, is that date's run.
    ///
    /// A manual run that has such an id came too early, or had the interval before. Only a date
    /// with no interval leaves it no way to differ, once that date is due.
    pub(super) fn covers(&self, date: &Occurrence) -> bool {
        let has_interval = date.interval_start < date.interval_end;
        !self.is_manual || !has_interval && self.started_at >= date.run_after
    }
}

pub(super) fn register(builder: Builder) -> Builder {
    let watch = Job::submit(|_, run| Ok(run)).poll(POLL_INTERVAL, poll);
    // They only read, so nothing has to wait for them to stop.
    let policy = || Policy::new().on_cancel(OnCancel::Try);
    builder
        .activity(LOOK_UP, |attempt, id| find(attempt, &id))
        .job(WATCH, watch)
        .policy(LOOK_UP, policy())
        .policy(WATCH, policy())
}

/// The newest run with this id, if there is one.
pub(super) async fn look_up(ctx: &Context, id: &str) -> Result<Option<Found>, Failure> {
    ctx.call(LOOK_UP, id.to_owned()).await
}

/// Like [`look_up`], but waits for that run to end. It gives `None` if the run has been purged by
/// then, or another has taken its id.
pub(super) async fn wait_for_end(ctx: &Context, id: &str) -> Result<Option<Found>, Failure> {
    match look_up(ctx, id).await? {
        Some(run) if run.status.is_open() => ctx.call(WATCH, (id.to_owned(), run.origin)).await,
        ended => Ok(ended),
    }
}

fn poll(
    attempt: &Attempt,
    (id, origin): (String, RunKey),
) -> Result<JobStatus<Option<Found>>, Failure> {
    Ok(match find(attempt, &id)?.filter(|run| run.origin == origin) {
        Some(run) if run.status.is_open() => JobStatus::Running,
        ended => JobStatus::Done(ended),
    })
}

fn find(attempt: &Attempt, id: &str) -> Result<Option<Found>, Failure> {
    Ok(pollster::block_on(Found::by_id(&attempt.client(), id))?)
}
