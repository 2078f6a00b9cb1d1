//! An operator's word on how a task has ended.

use musher::{Client, Pending};
use serde::{Deserialize, Serialize};

use crate::{dag, oozie};

/// How a task is to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mark {
    /// As if it had succeeded, with no result.
    Success,
    /// As if it had failed its last try.
    Failed,
}

/// Has a task of a DAG's run, or an action of an Oozie job, count as succeeded or failed. The run
/// goes on from there, and one that has ended begins again under its id.
///
/// A DAG's task that is running is stopped. In an open Oozie job, only a held action can be marked.
pub fn mark(client: &Client, id: &str, task: &str, mark: Mark) -> Pending<()> {
    let (sender, id, task) = (client.clone(), id.to_owned(), task.to_owned());
    client.in_steps(async move {
        let run = sender.by_id(&id).info().await?;
        match run.workflow.split('.').next() == Some(oozie::WORKFLOW.name()) {
            true => oozie::mark(&sender, &run, &task, mark).await,
            false => dag::mark(&sender, &id, task, mark).await,
        }
    })
}
