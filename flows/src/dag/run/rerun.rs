//! Clearing tasks, so that they run again.

use std::collections::BTreeSet;

use musher::{Client, Error, Pending, Reuse, Timestamp};

use super::board::Board;
use super::reload::{RELOAD, Reload};
use super::{CLEAR, DAG, Plan, STANDING};
use crate::NodeState;

/// Clears these tasks of a DAG's run and all that follow them, and gives the names of those that
/// will be run or judged again. With no names, it clears those that failed.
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
    let handle = client.handle(DAG, id);
    let info = handle.info().await?;
    if info.workflow != DAG.name() {
        return Err(Error::Invalid(format!(
            "`{id}` is a run of `{}`, not of a DAG",
            info.workflow
        )));
    }
    let nothing =
        || Error::Invalid(format!("no task of `{id}` has failed; name the tasks to run again"));
    let mut run = handle.query(STANDING, BTreeSet::new()).await?;
    let Plan { dag, earlier } = &mut run.input;
    let edited = dag.read_again()?;
    let is_edited = edited != *dag;
    *dag = edited;

    let mut board = Board::new(dag.tasks.clone(), earlier.clone(), Timestamp::now());
    let tasks = if tasks.is_empty() { failed(&board) } else { tasks.into() };
    let cleared =
        board.to_clear(&tasks).map_err(|failure| Error::Invalid(failure.message().into()))?;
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
    let again = board.progress.iter().filter(|it| !it.node.state.is_final());
    let again: Vec<_> = again.map(|it| it.node.name.clone()).collect();
    if again.is_empty() {
        return Err(nothing());
    }
    let kept = board.progress.iter().filter(|it| it.node.state.is_final());
    let kept: BTreeSet<_> = kept.map(|it| it.node.name.clone()).collect();
    let mut whole = handle.query(STANDING, kept.clone()).await.map_err(too_much)?.input.earlier;
    whole.retain(|name, _| kept.contains(name));
    *earlier = board.progress.into_iter().map(|it| (it.node.name.clone(), it)).collect();
    // A task that has just been judged, as one that is skipped may be, has no values to keep.
    whole.retain(|name, it| earlier[name].node.state == it.node.state);
    earlier.append(&mut whole);
    let launch = client.launch(DAG, id, run).reuse(Reuse::IfFinished);
    let started =
        info.labels.iter().fold(launch, |it, (name, value)| it.label(name, value)).start();
    started.await.map(|_| again)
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
    let nodes = board.progress.iter().map(|it| &it.node);
    let failed =
        nodes.filter(|node| matches!(node.state, NodeState::Failed | NodeState::UpstreamFailed));
    failed.map(|node| node.name.clone()).collect()
}
