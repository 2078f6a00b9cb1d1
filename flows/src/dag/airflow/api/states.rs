//! The routes that tell a task how other tasks stand, in its own run or in any other.

use std::collections::BTreeMap;

use axum::extract::Path;
use axum::routing::get;
use axum::{Json, Router};
use musher::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::runs::Run;
use super::{Caller, Params, Refusal, Served};
use crate::dag::airflow::runs::{self, Found};
use crate::dag::run::contract::{INSTANCES, InstanceInfo};

const FINAL_STATES: [&str; 5] = ["success", "failed", "skipped", "upstream_failed", "removed"];

pub(super) fn routes() -> Router<Served> {
    Router::new()
        .route("/task-instances/count", get(count))
        .route("/task-instances/states", get(states))
        .route("/task-instances/breadcrumbs", get(breadcrumbs))
        .route("/task-instances/previous/{dag}/{task}", get(previous))
}

/// An empty list allows any.
#[derive(Deserialize)]
struct Wanted {
    dag_id: String,
    map_index: Option<i64>,
    task_group_id: Option<String>,
    #[serde(default)]
    task_ids: Vec<String>,
    #[serde(default)]
    logical_dates: Vec<Timestamp>,
    #[serde(default, alias = "run_id")]
    run_ids: Vec<String>,
    #[serde(default)]
    states: Vec<String>,
}

/// The tasks of a group.
enum Group {
    Listed(Vec<String>),
    Prefixed(String),
}

impl Group {
    async fn find(caller: &Caller, dag: &str, id: &str) -> Result<Self, Refusal> {
        let entry = caller.dag(dag).await?.entry().filter(|it| it.about.airflow.is_some());
        match entry.map(|mut entry| entry.links.groups.remove(id)) {
            Some(None) => Err(Refusal::not_found(format!("`{dag}` has no task group `{id}`"))),
            Some(Some(Some(tasks))) => Ok(Self::Listed(tasks)),
            _ => Ok(Self::Prefixed(format!("{id}."))),
        }
    }

    fn has(&self, task: &String) -> bool {
        match self {
            Self::Listed(tasks) => tasks.contains(task),
            Self::Prefixed(prefix) => task.starts_with(prefix),
        }
    }
}

impl Wanted {
    /// Each run's instances. Given both tasks and a group, `combine` says whether a task counts.
    async fn instances(
        &self,
        caller: &Caller,
        combine: fn(bool, bool) -> bool,
    ) -> Result<Vec<(Box<Found>, Vec<InstanceInfo>)>, Refusal> {
        let group = match &self.task_group_id {
            Some(id) => Some(Group::find(caller, &self.dag_id, id).await?),
            None => None,
        };
        let only = Some(self.task_ids.clone()).filter(|it| !it.is_empty() && group.is_none());
        let is_wanted = |it: &InstanceInfo| match &group {
            _ if self.map_index.is_some_and(|index| index != map_index(it)) => false,
            Some(group) if self.task_ids.is_empty() => group.has(&it.id.task),
            Some(group) => combine(group.has(&it.id.task), self.task_ids.contains(&it.id.task)),
            None => true,
        };
        let mut all = Vec::new();
        for run in caller.runs(&self.dag_id, &self.run_ids, &self.logical_dates).await? {
            if let Run::Started(run) = run {
                let mut instances = run.handle.query(INSTANCES, only.clone()).await?;
                instances.retain(is_wanted);
                all.push((run, instances));
            }
        }
        Ok(all)
    }
}

fn map_index(instance: &InstanceInfo) -> i64 {
    instance.id.map_index.map_or(-1, i64::from)
}

fn duration(instance: &InstanceInfo) -> Option<f64> {
    Some(instance.ended_at?.since(instance.started_at?).as_secs_f64())
}

async fn count(caller: Caller, Params(wanted): Params<Wanted>) -> Result<Json<usize>, Refusal> {
    let instances = wanted.instances(&caller, |a, b| a && b).await?;
    let counts = |it: &&InstanceInfo| {
        let state = it.state.as_deref().unwrap_or("null");
        wanted.states.is_empty() || wanted.states.iter().any(|wanted| wanted == state)
    };
    Ok(Json(instances.iter().flat_map(|(_, instances)| instances).filter(counts).count()))
}

async fn states(caller: Caller, Params(wanted): Params<Wanted>) -> Result<Json<Value>, Refusal> {
    let mut by_run = BTreeMap::new();
    for (found, instances) in wanted.instances(&caller, |a, b| a || b).await? {
        let entry = |InstanceInfo { id, state, .. }| match id.map_index {
            Some(index) => (format!("{}_{index}", id.task), state),
            None => (id.task, state),
        };
        let states: BTreeMap<_, _> = instances.into_iter().map(entry).collect();
        if !states.is_empty() {
            let run = found.about().await?;
            by_run.insert(runs::run_id(&run, &run.input), states);
        }
    }
    Ok(Json(json!({ "task_states": by_run })))
}

async fn breadcrumbs(
    caller: Caller,
    Params(wanted): Params<Wanted>,
) -> Result<Json<Value>, Refusal> {
    let runs = wanted.instances(&caller, |a, _| a).await?;
    let mut ended: Vec<_> = runs.iter().flat_map(|(_, instances)| instances).collect();
    ended.retain(|it| it.state.as_deref().is_some_and(|state| FINAL_STATES.contains(&state)));
    ended.sort_by_key(|it| (&it.id.task, it.id.map_index));
    let crumb = |it: &InstanceInfo| {
        json!({
            "task_id": it.id.task,
            "map_index": map_index(it),
            "state": it.state,
            "operator": it.operator,
            "duration": duration(it),
        })
    };
    Ok(Json(json!({ "breadcrumbs": ended.into_iter().map(crumb).collect::<Vec<_>>() })))
}

#[derive(Deserialize)]
struct Before {
    logical_date: Option<Timestamp>,
    map_index: Option<i64>,
    state: Option<String>,
}

async fn previous(
    caller: Caller,
    Path((dag, task)): Path<(String, String)>,
    Params(wanted): Params<Before>,
) -> Result<Json<Value>, Refusal> {
    let is_wanted = |it: &InstanceInfo| {
        map_index(it) == wanted.map_index.unwrap_or(-1)
            && (wanted.state.is_none() || it.state == wanted.state)
    };
    let mut earlier =
        runs::earlier(&caller.client, &dag, wanted.logical_date.unwrap_or(Timestamp::MAX));
    while let Some(found) = earlier.next_run().await? {
        let instances = found.handle.query(INSTANCES, Some(vec![task.clone()])).await?;
        let Some(instance) = instances.into_iter().find(is_wanted) else { continue };
        let run = found.about().await?;
        if runs::logical_date(&run).is_some() || wanted.logical_date.is_none() {
            return Ok(Json(json!({
                "task_id": task,
                "dag_id": dag,
                "run_id": runs::run_id(&run, &run.input),
                "logical_date": runs::logical_date(&run),
                "start_date": instance.started_at,
                "end_date": instance.ended_at,
                "state": instance.state,
                "try_number": instance.try_number,
                "map_index": map_index(&instance),
                "duration": duration(&instance),
            })));
        }
    }
    Ok(Json(Value::Null))
}
