//! Running part of a definition file again.

use std::collections::BTreeMap;

use musher_flows::{GRAPH, dag, oozie};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, Endpoint, GetRun, Kind};
use crate::builtin::is_oozie;
use crate::{Console, Problem};

/// Runs part of an Oozie or DAG run again, under the same id. By default, that is what failed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rerun {
    /// The run's id, or with `actions` or `dates` the name of a coordinator's schedule.
    pub id: String,
    /// Numbers of a coordinator's actions, as in `1,3-5`.
    pub actions: Option<String>,
    /// Their nominal times, as in `2009-01-01T01:00Z::2009-01-01T05:00Z`.
    pub dates: Option<String>,
    /// Whether a coordinator's action deletes its outputs first, and skips no node.
    #[serde(default)]
    pub clean_up: bool,
    /// Tasks of a DAG to run again, with all that follow them.
    #[serde(default)]
    pub tasks: Vec<String>,
    /// The nodes of an Oozie job to skip, in place of all that succeeded.
    pub skip_nodes: Option<Vec<String>>,
    /// Laid over an Oozie job's earlier properties.
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
}

/// A rerun has begun.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RerunStarted {
    /// The run's id, or for a sub-workflow its parent's.
    pub id: String,
    /// The tasks of a DAG that will be run or judged again.
    pub tasks: Vec<String>,
    /// The ids of all the runs that have begun again.
    pub runs: Vec<String>,
}

impl Endpoint for Rerun {
    const PATH: &'static str = "/api/run/rerun";
    const KIND: Kind = Kind::Steer;
    type Answer = RerunStarted;

    async fn answer(self, console: &Console) -> Result<RerunStarted, Problem> {
        let mut request = self;
        while request.actions.is_none()
            && request.dates.is_none()
            && console.find(&request.id, None).await?.workflow == "oozie.sub-workflow"
        {
            let Self { id, clean_up, tasks, skip_nodes, properties, .. } = request;
            if skip_nodes.is_some() || !properties.is_empty() || clean_up || !tasks.is_empty() {
                return Err(Problem::invalid(
                    "a sub-workflow is rerun through its parent; name that",
                ));
            }
            request = through_parent(console, id).await?;
        }
        let Self { id, actions, dates, clean_up, tasks, skip_nodes, properties } = request;
        let actions = match (actions, dates) {
            (Some(_), Some(_)) => {
                return Err(Problem::invalid("give `actions` or `dates`, not both"));
            }
            (numbers, dates) => {
                numbers.map(oozie::Actions::Numbers).or(dates.map(oozie::Actions::Dates))
            }
        };
        if actions.is_none() && !is_oozie(&console.client.by_id(&id).info().await?.workflow) {
            if skip_nodes.is_some() || !properties.is_empty() || clean_up {
                let problem =
                    "only an Oozie job takes properties or nodes to skip; name a DAG's tasks";
                return Err(Problem::invalid(problem));
            }
            let tasks = dag::rerun(&console.client, &id, tasks).await?;
            return Ok(RerunStarted { runs: vec![id.clone()], id, tasks });
        }
        if !tasks.is_empty() {
            return Err(Problem::invalid(
                "an Oozie job has no tasks to clear; name the nodes to skip",
            ));
        }
        let how = skip_nodes.into_iter().fold(oozie::Rerun::new(), oozie::Rerun::skip_nodes);
        let how = if clean_up { how.clean_up() } else { how }.properties(properties);
        let runs = match actions {
            Some(actions) => oozie::rerun_actions(&console.client, &id, actions, how).await?,
            None => vec![oozie::rerun(&console.client, &id, how).await?.id().into()],
        };
        Ok(RerunStarted { id, tasks, runs })
    }
}

/// The request that has a sub-workflow's parent run it again.
async fn through_parent(console: &Console, id: String) -> Result<Rerun, Problem> {
    let parent = GetRun { id: id.clone(), ..GetRun::default() }
        .answer(console)
        .await?
        .parent
        .unwrap_or_default();
    if is_oozie(&console.find(&parent, None).await?.workflow) {
        return Ok(Rerun { id: parent, ..Rerun::default() });
    }
    let graph = console.client.by_id(&parent).query(GRAPH, ()).await?;
    let task =
        graph.instances().find(|node| node.child.as_ref() == Some(&id)).ok_or_else(|| {
            Problem::invalid(format!("its task has run again since; rerun that in `{parent}`"))
        })?;
    Ok(Rerun { tasks: vec![task.name.clone()], id: parent, ..Rerun::default() })
}

/// Has a task of a DAG's run, or an action of an Oozie job, count as succeeded or failed. The run goes
/// on from there, and one that has ended begins again under its id.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mark {
    /// The run's id.
    pub id: String,
    /// The task, or one instance of it such as `load[3]`.
    pub task: String,
    /// How it is to count.
    #[schemars(with = "String", extend("enum" = ["success", "failed"]))]
    pub state: musher_flows::Mark,
}

impl Endpoint for Mark {
    const PATH: &'static str = "/api/run/mark";
    const KIND: Kind = Kind::Steer;
    type Answer = Done;

    async fn answer(self, console: &Console) -> Result<Done, Problem> {
        let marked = musher_flows::mark(&console.client, &self.id, &self.task, self.state);
        Done::after(marked, console, self.id).await
    }
}
