//! The routes about the caller's own try. Its ticket names that, so the id in a path is not read.

use std::time::Duration;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{delete, get, patch, put};
use axum::{Json, Router};
use musher::{Failure, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::xcoms::{open, stored};
use super::{Caller, Refusal, Served};
use crate::dag::airflow::runs;
use crate::dag::run::contract::{
    INSTANCES, InstanceId, InstanceInfo, SKIP, STORE, STORED, StoreChange, TurnEnd,
};
use crate::secrets::Vault;
use crate::workspace::if_found;

const MESSAGE_BYTES_MAX: usize = 2000;

pub(super) fn routes() -> Router<Served> {
    Router::new()
        .route("/task-instances/{id}/run", patch(start))
        .route("/task-instances/{id}/state", patch(end))
        .route("/task-instances/{id}/heartbeat", put(discard))
        .route("/task-instances/{id}/skip-downstream", patch(skip))
        .route("/task-instances/{id}/rtif", put(discard))
        .route("/task-instances/{id}/rendered-map-index", patch(discard))
        .route("/task-reschedules/{id}/start_date", get(first_start))
        .route("/store/ti/{id}", delete(clear_store))
        .route("/store/ti/{id}/{*key}", get(read_store).put(write_store).delete(remove_from_store))
        // Not Airflow's. Files for Airflow 2 would ask its database for these.
        .route("/musher/instances", get(instances))
}

async fn start(caller: Caller, _: String) -> Json<Value> {
    let run = &caller.asker.run;
    let dag_run = runs::dag_run(run, &run.input, "running");
    let Some(turn) = &caller.turn else { return Json(json!({"dag_run": dag_run, "max_tries": 0})) };
    let resume = |name| turn.resume.as_ref().and_then(|it| it.get(name));
    Json(json!({
        "dag_run": dag_run,
        "max_tries": turn.max_tries,
        "should_retry": turn.scope.try_number <= turn.max_tries,
        "task_reschedule_count": turn.reschedules,
        "next_method": resume("next_method"),
        "next_kwargs": resume("next_kwargs"),
        "start_date": turn.resume.as_ref().map(|_| turn.began_at),
    }))
}

/// Airflow's body of the state call, with what `endings.py` adds to it.
#[derive(Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub(in crate::dag) enum Ending {
    Success(Success),
    Skipped,
    Failed(Failed),
    UpForRetry(Failed),
    UpForReschedule { reschedule_date: Timestamp },
    Deferred { trigger: Value },
}

#[derive(Serialize, Deserialize)]
pub(in crate::dag) struct Success {
    end_date: Timestamp,
    task_outlets: Vec<Value>,
    outlet_events: Vec<Value>,
}

#[derive(Deserialize)]
pub(in crate::dag) struct Failed {
    message: String,
    was_reported: bool,
    retry_delay_seconds: Option<f64>,
}

impl Ending {
    /// What the run records of it, which is free of the environment's secrets.
    pub(in crate::dag) fn recorded(self) -> Result<TurnEnd, Failure> {
        Ok(match self {
            Self::Success(it) if it.task_outlets.is_empty() && it.outlet_events.is_empty() => {
                TurnEnd::Succeeded { outlets: None }
            }
            Self::Success(it) => {
                let vault = Vault::of_environment().without_coincidences("");
                TurnEnd::Succeeded { outlets: Some(vault.conceal_in(serde_json::to_value(it)?)?) }
            }
            Self::Skipped => TurnEnd::Skipped,
            Self::Failed(failed) => failed.recorded(true),
            Self::UpForRetry(failed) => failed.recorded(false),
            Self::UpForReschedule { reschedule_date } => {
                TurnEnd::Rescheduled { until: reschedule_date }
            }
            Self::Deferred { trigger } => TurnEnd::Deferred { trigger },
        })
    }
}

impl Failed {
    fn recorded(self, is_final: bool) -> TurnEnd {
        // Masking comes first, or the cut could leave half of a password.
        let mut message = Vault::of_environment().secrets().mask(&self.message);
        if message.len() > MESSAGE_BYTES_MAX {
            message.truncate(message.floor_char_boundary(MESSAGE_BYTES_MAX));
            message.push('…');
        }
        let retry_delay =
            self.retry_delay_seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
        TurnEnd::Failed { message, is_final, retry_delay, was_reported: self.was_reported }
    }
}

async fn end(caller: Caller, Json(ending): Json<Ending>) -> Result<StatusCode, Refusal> {
    caller.client.complete(&caller.token, ending.recorded()?).await?;
    if_found(std::fs::remove_file(&caller.ticket_file))?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
struct Skip {
    tasks: Vec<Skipped>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Skipped {
    Task(String),
    Instance(String, i64),
}

async fn skip(caller: Caller, Json(Skip { tasks }): Json<Skip>) -> Result<StatusCode, Refusal> {
    let instances = tasks.into_iter().map(|it| match it {
        Skipped::Task(task) => InstanceId { task, map_index: None },
        Skipped::Instance(task, index) => InstanceId { task, map_index: index.try_into().ok() },
    });
    caller.run().update(SKIP, (caller.try_id()?, instances.collect())).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Rendered templates may hold secrets, and a launch's lock tells better than a heartbeat that it lives.
async fn discard(_: Caller, _: String) -> StatusCode {
    StatusCode::NO_CONTENT
}

async fn first_start(caller: Caller) -> Json<Option<Timestamp>> {
    Json(caller.turn.filter(|turn| turn.reschedules > 0).map(|turn| turn.began_at))
}

async fn instances(caller: Caller) -> Result<Json<Vec<InstanceInfo>>, Refusal> {
    Ok(Json(caller.run().query(INSTANCES, None).await?))
}

#[derive(Serialize, Deserialize)]
struct Entry {
    value: Box<RawValue>,
}

type Key = Path<(String, String)>;

async fn read_store(caller: Caller, Path((_, key)): Key) -> Result<Json<Entry>, Refusal> {
    let found = caller.run().query(STORED, (caller.try_id()?.instance, key.clone())).await?;
    let found = found.ok_or_else(|| Refusal::not_found(format!("nothing is kept as `{key}`")))?;
    Ok(Json(Entry { value: open(found)? }))
}

async fn write_store(
    caller: Caller,
    Path((_, key)): Key,
    Json(entry): Json<Entry>,
) -> Result<StatusCode, Refusal> {
    let value = stored(&caller, &key, &entry.value)?;
    change_store(caller, StoreChange::Set(key, value)).await
}

async fn remove_from_store(caller: Caller, Path((_, key)): Key) -> Result<StatusCode, Refusal> {
    change_store(caller, StoreChange::Remove(key)).await
}

async fn clear_store(caller: Caller) -> Result<StatusCode, Refusal> {
    change_store(caller, StoreChange::Clear).await
}

async fn change_store(caller: Caller, change: StoreChange) -> Result<StatusCode, Refusal> {
    caller.run().update(STORE, (caller.try_id()?, change)).await?;
    Ok(StatusCode::NO_CONTENT)
}
