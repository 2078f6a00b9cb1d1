//! Clearing and marking tasks, and beginning a run again for that.

use std::collections::BTreeSet;

use musher::schedule::ScheduledRun;
use musher::{Client, Error, Pending, Reuse, RunInfo, Timestamp};

use super::board::Board;
use super::clearing::{named, to_clear};
use super::progress::Key;
use super::reload::{RELOAD, Reload};
use super::requests::{CLEAR, MARK, STANDING};
use super::{DAG, Plan};
use crate::{Mark, NodeState};

/// Clears these tasks of a DAG's run and all that follow them, and gives the names of those that
/// will be run or judged again. With no names, it clears those that failed. `load[3]` names one
/// instance of a mapped task.
///
/// The run takes the DAG as its file now has it, and keeps the other tasks' results. An open run
/// goes on where it is. One that has ended is begun again under the same id, and waits for a place
/// within the DAG's `max_active_runs`.
pub fn rerun(client: &Client, id: &str, tasks: Vec<String>) -> Pending<Vec<String>> {
    let (sender, id) = (client.clone(), id.to_owned());
    client.in_steps(async move {
        match clear(&sender, &id, &tasks).await {
            // It ended while its file was being read.
            Err(Error::WrongStatus { status, .. }) if !status.is_open() => {
                clear(&sender, &id, &tasks).await
            }
            cleared => cleared,
        }
    })
}

async fn clear(client: &Client, id: &str, tasks: &[String]) -> Result<Vec<String>, Error> {
    let (handle, info) = (client.handle(DAG, id), find(client, id).await?);
    let nothing =
        || Error::Invalid(format!("no task of `{id}` has failed; name the tasks to run again"));
    let mut run = handle.query(STANDING, BTreeSet::new()).await?;
    let Plan { dag, earlier } = &mut run.input;
    let edited = dag.read_again(client)?;
    let is_edited = edited != *dag;
    *dag = edited;

    let now = Timestamp::now();
    let mut board = Board::new(dag.tasks.clone(), earlier.clone(), now);
    let tasks = if tasks.is_empty() { failed(&board) } else { tasks.into() };
    let cleared =
        to_clear(&board, &tasks).map_err(|failure| Error::Invalid(failure.message().into()))?;
    if info.status.is_open() {
        if cleared.is_empty() && dag.tasks.iter().all(|task| earlier.contains_key(&task.id)) {
            return Err(nothing());
        }
        return match is_edited {
            true => handle.update(RELOAD, Reload { dag: dag.clone(), clear: tasks }).await,
            false => handle.update(CLEAR, tasks).await,
        };
    }
    board.reset(&cleared);
    let has_ended = |key: &Key| board.state(*key).is_some_and(NodeState::is_final);
    let (kept, again): (Vec<_>, Vec<_>) = board.keys().partition(has_ended);
    let again: Vec<_> = again.into_iter().map(|key| board.name(key)).collect();
    if again.is_empty() {
        return Err(nothing());
    }
    // Only now is it known whose values are carried over.
    let kept = kept.into_iter().map(|key| board.task(key).id.clone()).collect();
    let whole = handle.query(STANDING, kept).await.map_err(too_much)?.input.earlier;
    let mut board = Board::new(dag.tasks.clone(), whole, now);
    board.reset(&cleared);
    begin_again(client, &info, run, board).await.map(|()| again)
}

pub(crate) async fn mark(client: &Client, id: &str, task: String, mark: Mark) -> Result<(), Error> {
    let handle = client.handle(DAG, id);
    if find(client, id).await?.status.is_open() {
        match handle.update(MARK, (task.clone(), mark)).await {
            Err(Error::WrongStatus { status, .. }) if !status.is_open() => {}
            Err(Error::Rejected(failure)) => return Err(Error::Invalid(failure.message().into())),
            marked => return marked,
        }
    }
    let names = handle.query(STANDING, BTreeSet::new()).await?.input.earlier.into_keys();
    let mut run = handle.query(STANDING, names.collect()).await.map_err(too_much)?;
    run.input.dag = run.input.dag.read_again(client)?;
    let (now, earlier) = (Timestamp::now(), std::mem::take(&mut run.input.earlier));
    let mut board = Board::new(run.input.dag.tasks.clone(), earlier, now);
    let keys = named(&board, &task).map_err(|failure| Error::Invalid(failure.message().into()))?;
    board.mark(&keys, mark, now);
    begin_again(client, &find(client, id).await?, run, board).await
}

async fn find(client: &Client, id: &str) -> Result<RunInfo, Error> {
    match client.by_id(id).info().await? {
        run if run.workflow == DAG.name() => Ok(run),
        run => Err(Error::Invalid(format!("`{id}` is a run of `{}`, not of a DAG", run.workflow))),
    }
}

async fn begin_again(
    client: &Client,
    ended: &RunInfo,
    mut run: ScheduledRun<Plan>,
    board: Board,
) -> Result<(), Error> {
    run.input.earlier = board.progress.into_iter().map(|it| (it.node.name.clone(), it)).collect();
    let launch = client.launch(DAG, &ended.id, run).reuse(Reuse::IfFinished);
    let launch = ended.labels.iter().fold(launch, |it, (name, value)| it.label(name, value));
    launch.start().await.map(drop)
}

fn too_much(error: Error) -> Error {
    match error {
        Error::TooLarge { .. } => Error::Invalid(
            "the tasks that the rerun would keep have passed on too much to carry over; clear an \
             earlier task too"
                .into(),
        ),
        other => other,
    }
}

/// With those that a failure has held back, since an edit may have removed the task that failed.
fn failed(board: &Board) -> Vec<String> {
    let is_bad = |it| matches!(it, NodeState::Failed | NodeState::UpstreamFailed);
    let failed = board.keys().filter(|key| board.state(*key).is_some_and(is_bad));
    failed.map(|key| board.name(key)).collect()
}
