//! `depends_on_past` and `wait_for_downstream`: a task's wait for the run before.

use std::time::Duration;

use musher::schedule::{RunKind, ScheduledRun};
use musher::{
    Activity, Attempt, Context, Either, Error, Failure, Job, JobStatus, OnCancel, Policy, State,
    Timestamp, select,
};
use serde::{Deserialize, Serialize};

use super::attempt::Stop;
use super::board::Board;
use super::contract::INSTANCES;
use super::progress::Key;
use crate::dag::airflow::runs::{earlier, logical_date};
use crate::dag::model::Past;

/// A job, so that it holds no thread and its polls add nothing to a history.
pub(in crate::dag) const AWAIT_PAST: Activity<Awaited, ()> = Activity::new("musher.dag.await-past");

/// The id of a DAG's last run before a logical date, for a run that its schedule has not told.
pub(in crate::dag) const FIND_PAST: Activity<(String, Timestamp), Option<String>> =
    Activity::new("musher.dag.find-past");

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Runs that are due together may start out of order, so a run that is not there counts as purged
/// only after this long.
const START_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(in crate::dag) struct Awaited {
    run: String,
    tasks: Vec<String>,
}

/// Gives false if the wait was stopped, or the task has been skipped meanwhile.
pub(super) async fn wait(
    ctx: Context,
    board: State<Board>,
    key: Key,
    dates: ScheduledRun,
    stop: Stop,
) -> Result<bool, Failure> {
    let run = match dates.previous_run {
        None if dates.kind != RunKind::Backfill && logical_date(&dates).is_some() => {
            ctx.shielded().call(FIND_PAST, (dates.schedule, dates.occurrence.logical_date)).await?
        }
        named => named,
    };
    let Some(run) = run else { return Ok(true) };
    let tasks = board.change(|board| {
        board.instance(key).node.message = Some(format!("waiting for its past in `{run}`"));
        let waits_for_next = board.task(key).past == Some(Past::Downstream);
        let next = board.relations.after[key.task].iter().filter(|_| waits_for_next);
        next.chain([&key.task]).map(|task| board.relations.tasks[*task].id.clone()).collect()
    });
    let call = ctx.shielded().call(AWAIT_PAST, Awaited { run, tasks });
    let is_needless = board.until(move |board| board.first_pending(key.task).is_none());
    let ended =
        select(call.policy(Policy::new().on_cancel(OnCancel::Try)), select(stop, is_needless))
            .await;
    board.change(|board| {
        let node = &mut board.instance(key).node;
        node.message.take_if(|_| !node.state.is_final());
    });
    match ended {
        Either::Left(met) => met.map(|()| true),
        Either::Right(_) => Ok(false),
    }
}

pub(in crate::dag) fn find(
    attempt: &Attempt,
    (dag, date): (String, Timestamp),
) -> Result<Option<String>, Failure> {
    let (client, mut runs) = (attempt.client(), earlier(&attempt.client(), &dag, date));
    let found = client.in_steps(async move { runs.next_run().await }).wait()?;
    Ok(found.map(|run| run.info.id.to_string()))
}

pub(in crate::dag) fn job() -> Job<Awaited, (), (Awaited, Timestamp)> {
    Job::submit(|_, awaited| Ok((awaited, Timestamp::now()))).poll(POLL_INTERVAL, poll)
}

/// A task that the run before did not have has no past to wait for.
fn poll(
    attempt: &Attempt,
    (awaited, since): (Awaited, Timestamp),
) -> Result<JobStatus<()>, Failure> {
    let is_met =
        match attempt.client().by_id(awaited.run).query(INSTANCES, Some(awaited.tasks)).wait() {
            Err(Error::NotFound(_)) => Timestamp::now().since(since) >= START_PATIENCE,
            found => {
                found?.iter().all(|it| matches!(it.state.as_deref(), Some("success" | "skipped")))
            }
        };
    Ok(if is_met { JobStatus::Done(()) } else { JobStatus::Running })
}
