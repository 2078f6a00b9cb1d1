//! How a run that its schedule did not start counts towards that schedule's limit.

use serde::{Deserialize, Serialize};

use super::EVERY_RUN_COUNTS;
use super::definition::scheduler_id;
use super::lookup::{POLL_INTERVAL, wait_for_end};
use crate::model::{Failure, Signal};
use crate::schedule::ScheduledRun;
use crate::workflow::{Context, Either, select};

pub(super) const PLACE: Signal<PlaceRequest> = Signal::new("place");
pub(super) const GRANT: Signal<()> = Signal::new("musher.schedule.place");

/// Each names the run that sends it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum PlaceRequest {
    Claim(String),
    Release(String),
    Leave(String),
}

impl<I> ScheduledRun<I> {
    /// Has this run no longer count towards its schedule's [limit](super::Schedule::max_active_runs),
    /// though it stays open. It suits a workflow whose later part has a limit of its own.
    pub async fn leave_place(&self, ctx: &Context) {
        let request = PlaceRequest::Leave(ctx.id());
        // It fails only if the schedule has been removed.
        _ = ctx.signal(&scheduler_id(&self.schedule), PLACE, request).await;
    }
}

/// Does a run's `work` within the [limit](super::Schedule::max_active_runs) of the named schedule.
///
/// Wrap a scheduled workflow in it if clients also start that workflow, as they do to rerun a date.
/// Such a run then waits for a place, and holds it until `work` is done. A run that has a parent,
/// as the schedule's own have, does not wait. Nor does any, if there is no such schedule.
///
/// It has a [patch](Context::patched) of its own, so open runs replay once it is added.
///
/// ```
/// # use musher::schedule::{ScheduledRun, within_limit};
/// # use musher::{Activity, Context, Failure};
/// const LOAD: Activity<String, ()> = Activity::new("load");
///
/// async fn report(ctx: Context, run: ScheduledRun) -> Result<(), Failure> {
///     within_limit(&ctx, &run.schedule, ctx.call(LOAD, run.ds())).await
/// }
/// ```
pub async fn within_limit<T>(
    ctx: &Context,
    schedule: &str,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    if ctx.parent_id().is_some() || !ctx.patched(EVERY_RUN_COUNTS) {
        return work.await;
    }
    let scheduler = scheduler_id(schedule);
    let result = match wait_for_place(ctx, &scheduler).await {
        Ok(Wait::NoSchedule) => return work.await,
        Ok(Wait::Granted) => work.await,
        Err(cancelled) => Err(cancelled),
    };
    // It fails only if the schedule has been removed.
    _ = ctx.signal(&scheduler, PLACE, PlaceRequest::Release(ctx.id())).await;
    // A place may have come just as the run was cancelled.
    _ = ctx.try_receive(GRANT);
    result
}

enum Wait {
    Granted,
    NoSchedule,
}

async fn wait_for_place(ctx: &Context, scheduler: &str) -> Result<Wait, Failure> {
    while ctx.signal(scheduler, PLACE, PlaceRequest::Claim(ctx.id())).await.is_ok() {
        let removed = async {
            // A place that is free comes before this, and then nothing has to be watched.
            ctx.sleep(POLL_INTERVAL).await?;
            wait_for_end(ctx, scheduler).await
        };
        match select(ctx.receive(GRANT), removed).await {
            Either::Left(granted) => return granted.map(|()| Wait::Granted),
            Either::Right(removed) => _ = removed?,
        }
    }
    Ok(Wait::NoSchedule)
}
