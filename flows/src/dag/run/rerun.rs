//! Clearing tasks, so that they run again.

use musher::{Client, Error, Pending, Reuse, Timestamp};

use super::board::Board;
use super::{CLEAR, DAG, Plan, STANDING};

/// Clears these tasks of a DAG's run and all that follow them, and gives the names of those that
/// will be run or judged again. With no names, it clears those that failed.
///
/// An open run restarts them where it is. One that has ended is begun again under the same id, with
/// the other tasks' results, and with the DAG as its file now has it.
pub fn rerun(client: &Client, id: &str, tasks: Vec<String>) -> Pending<Vec<String>> {
    let (sender, id) = (client.clone(), id.to_owned());
    client.in_steps(async move { clear(&sender, &id, &tasks).await })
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
    if info.status.is_open() {
        let cleared = handle.update(CLEAR, tasks.into()).await?;
        return Some(cleared).filter(|names| !names.is_empty()).ok_or_else(nothing);
    }
    let mut run = handle.query(STANDING, ()).await?;
    let Plan { dag, earlier } = &mut run.input;
    *dag = dag.read_again()?;
    let mut board = Board::new(dag.tasks.clone(), earlier.clone(), Timestamp::now());
    let cleared =
        board.to_clear(tasks).map_err(|failure| Error::Invalid(failure.message().into()))?;
    board.reset(&cleared);
    let again = board.progress.iter().filter(|it| !it.node.state.is_final());
    let again: Vec<_> = again.map(|it| it.node.name.clone()).collect();
    if again.is_empty() {
        return Err(nothing());
    }
    *earlier = board.progress.into_iter().map(|it| (it.node.name.clone(), it)).collect();
    let launch = client.launch(DAG, id, run).reuse(Reuse::IfFinished);
    let started =
        info.labels.iter().fold(launch, |it, (name, value)| it.label(name, value)).start();
    started.await.map(|_| again)
}
