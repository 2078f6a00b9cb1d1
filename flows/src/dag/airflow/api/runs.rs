//! The routes that look at DAGs and their runs, and that trigger and clear runs.

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use musher::schedule::ScheduledRun;
use musher::{Client, Error, Timestamp};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Caller, Params, Refusal, Served};
use crate::dag::airflow::assets::conceal;
use crate::dag::airflow::runs::{self, Cause, Details, Found, Known, Order};
use crate::dag::model::About;
use crate::dag::run::contract::INSTANCES;

pub(super) fn routes() -> Router<Served> {
    Router::new()
        .route("/dags/{dag}", get(dag))
        .route("/dag-runs/count", get(count))
        .route("/dag-runs/previous", get(previous))
        .route("/dag-runs/{dag}/{run}", get(detail).post(trigger))
        .route("/dag-runs/{dag}/{run}/state", get(state))
        .route("/dag-runs/{dag}/{run}/clear", post(clear))
        .route("/task-instances/{id}/previous-successful-dagrun", get(previous_success))
}

/// A DAG's run, which may still wait for a place.
pub(super) enum Run {
    Queued(Box<ScheduledRun<About>>),
    Started(Box<Found>),
}

impl Run {
    fn state(&self) -> &'static str {
        match self {
            Self::Queued(_) => "queued",
            Self::Started(run) => run.state(),
        }
    }

    async fn about(&self) -> Result<ScheduledRun<About>, Error> {
        match self {
            Self::Queued(run) => Ok((**run).clone()),
            Self::Started(run) => run.about().await,
        }
    }

    async fn shown(&self) -> Result<Value, Error> {
        let run = self.about().await?;
        let mut shown = runs::dag_run(&run, &run.input, self.state());
        match self {
            Self::Queued(_) => shown["start_date"] = Value::Null,
            Self::Started(run) => shown["end_date"] = json!(run.info.closed_at),
        }
        Ok(shown)
    }
}

impl Caller {
    /// Does work that may read files or ask the helper, given the caller's DAG.
    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Client, &About) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (client, about) = (self.client.clone(), self.asker.run.input.clone());
        let done = tokio::task::spawn_blocking(move || work(&client, &about)).await;
        Ok(done.map_err(|cause| Refusal::new(StatusCode::BAD_REQUEST, cause.to_string()))??)
    }

    pub(super) async fn dag(&self, id: &str) -> Result<Known, Refusal> {
        let wanted = id.to_owned();
        let found = self.blocking(move |client, own| Known::find(client, own, &wanted)).await?;
        found.ok_or_else(|| {
            Refusal::not_found(format!("no DAG `{id}` is served, or in this DAG's folder"))
        })
    }

    /// Ask for these before the runs that have started, so that none is missed in between.
    async fn queued(&self, dag: &str) -> Result<Vec<ScheduledRun<About>>, Error> {
        let schedule = self.client.schedule(dag);
        let runs = match schedule.unstarted().await {
            Err(Error::Unknown(_)) => Vec::new(),
            runs => runs?,
        };
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        let entry = runs::Entry::of_schedule(&schedule.status().await?);
        Ok(entry
            .iter()
            .flat_map(|it| runs.iter().map(|run| run.with_input(it.about.clone())))
            .collect())
    }

    async fn by_run_id(&self, dag: &str, id: &str) -> Result<Option<Run>, Error> {
        let queued = if self.asker.is(dag, id) { Vec::new() } else { self.queued(dag).await? };
        let queued = queued.into_iter().find(|run| runs::run_id(run, &run.input) == id);
        let mut started = Found::by_run_id(&self.client, &self.asker, dag, id).await?;
        // Airflow 2's trigger goes on with whichever run has the date that it asked for.
        if started.is_none()
            && queued.is_none()
            && self.asker.run.input.is_legacy()
            && let Some(Ok(date)) = id.strip_prefix("manual__").map(str::parse)
        {
            started = Found::by_date(&self.client, &self.asker, dag, date).await?;
        }
        Ok(started
            .map(|run| Run::Started(run.into()))
            .or(queued.map(|run| Run::Queued(run.into()))))
    }

    async fn existing(&self, dag: &str, id: &str) -> Result<Run, Refusal> {
        let run = self.by_run_id(dag, id).await?;
        run.ok_or_else(|| Refusal::not_found(format!("the DAG `{dag}` has no run `{id}`")))
    }

    /// A DAG's runs that have one of these ids and one of these dates. An empty list allows any.
    pub(super) async fn runs(
        &self,
        dag: &str,
        ids: &[String],
        dates: &[Timestamp],
    ) -> Result<Vec<Run>, Error> {
        let is_wanted = |date: Option<Timestamp>| {
            dates.is_empty() || date.is_some_and(|it| dates.contains(&it))
        };
        let mut found = Vec::new();
        if !ids.is_empty() {
            for id in ids.iter().collect::<std::collections::BTreeSet<_>>() {
                let Some(run) = self.by_run_id(dag, id).await? else { continue };
                if dates.is_empty() || is_wanted(runs::logical_date(&run.about().await?)) {
                    found.push(run);
                }
            }
            return Ok(found);
        }
        let (mut queued, mut started) = (self.queued(dag).await?, Vec::new());
        for date in dates.iter().collect::<std::collections::BTreeSet<_>>() {
            started.extend(Found::by_date(&self.client, &self.asker, dag, *date).await?);
        }
        let mut all = runs::earlier(&self.client, dag, Timestamp::MAX);
        while dates.is_empty()
            && let Some(run) = all.next_run().await?
        {
            started.push(run);
        }
        queued.retain(|run| {
            let id = musher::schedule::run_id(dag, run.logical_date);
            is_wanted(runs::logical_date(run)) && started.iter().all(|it| it.info.id != id)
        });
        found.extend(started.into_iter().map(|run| Run::Started(run.into())));
        found.extend(queued.into_iter().map(|run| Run::Queued(run.into())));
        Ok(found)
    }

    /// The latest run before a logical date, in this state if one is given.
    async fn previous(
        &self,
        dag: &str,
        before: Timestamp,
        state: Option<&str>,
    ) -> Result<Option<Value>, Error> {
        let mut earlier = runs::earlier(&self.client, dag, before);
        while let Some(run) = earlier.next_run().await? {
            if state.is_none_or(|state| state == run.state()) {
                let shown = Run::Started(run.into()).shown().await?;
                if !shown["logical_date"].is_null() {
                    return Ok(Some(shown));
                }
            }
        }
        Ok(None)
    }
}

async fn dag(caller: Caller, Path(id): Path<String>) -> Result<Json<Value>, Refusal> {
    let known = caller.dag(&id).await?;
    let (is_paused, next) = match &known {
        Known::Served(it) => (it.paused, it.upcoming(Timestamp::now()).next()),
        Known::Read(_) => (false, None),
    };
    let entry = known.entry();
    let about = entry.as_ref().map(|entry| &entry.about);
    let root = about.map(|it| it.root.clone().unwrap_or_else(|| it.folder()));
    let file = about.zip(root).and_then(|(it, root)| it.file.strip_prefix(root).ok());
    Ok(Json(json!({
        "dag_id": id,
        "is_paused": is_paused,
        "bundle_name": "dags-folder",
        "bundle_version": null,
        "relative_fileloc": file.map(|file| file.to_string_lossy()),
        "owners": entry.as_ref().map(|entry| entry.owners.join(", ")),
        "tags": about.map_or(&[][..], |it| &it.tags),
        "next_dagrun": next.map(|run| run.logical_date),
    })))
}

#[derive(Deserialize)]
struct Counted {
    dag_id: String,
    #[serde(default)]
    logical_dates: Vec<Timestamp>,
    #[serde(default)]
    run_ids: Vec<String>,
    #[serde(default)]
    states: Vec<String>,
}

async fn count(caller: Caller, Params(wanted): Params<Counted>) -> Result<Json<usize>, Refusal> {
    let Counted { dag_id, logical_dates, run_ids, states } = wanted;
    let runs = caller.runs(&dag_id, &run_ids, &logical_dates).await?;
    let counts = |run: &&Run| states.is_empty() || states.iter().any(|it| it == run.state());
    Ok(Json(runs.iter().filter(counts).count()))
}

#[derive(Deserialize)]
struct Before {
    dag_id: String,
    logical_date: Timestamp,
    state: Option<String>,
}

async fn previous(
    caller: Caller,
    Params(wanted): Params<Before>,
) -> Result<Json<Option<Value>>, Refusal> {
    Ok(Json(caller.previous(&wanted.dag_id, wanted.logical_date, wanted.state.as_deref()).await?))
}

async fn previous_success(caller: Caller) -> Result<Json<Map<String, Value>>, Refusal> {
    let own = &caller.asker.run;
    let before = runs::logical_date(own).unwrap_or(Timestamp::EPOCH);
    let run = caller.previous(&own.input.id, before, Some("success")).await?.unwrap_or_default();
    let keys = ["data_interval_start", "data_interval_end", "start_date", "end_date"];
    Ok(Json(keys.into_iter().map(|key| (key.into(), run[key].clone())).collect()))
}

async fn detail(
    caller: Caller,
    Path((dag, id)): Path<(String, String)>,
) -> Result<Json<Value>, Refusal> {
    Ok(Json(caller.existing(&dag, &id).await?.shown().await?))
}

async fn state(
    caller: Caller,
    Path((dag, id)): Path<(String, String)>,
) -> Result<Json<Value>, Refusal> {
    Ok(Json(json!({ "state": caller.existing(&dag, &id).await?.state() })))
}

#[derive(Deserialize)]
struct Asked {
    logical_date: Option<Timestamp>,
    run_after: Option<Timestamp>,
    #[serde(default)]
    conf: Map<String, Value>,
    note: Option<String>,
    partition_key: Option<String>,
}

async fn trigger(
    caller: Caller,
    Path((dag, name)): Path<(String, String)>,
    headers: HeaderMap,
    Json(asked): Json<Asked>,
) -> Result<StatusCode, Refusal> {
    // A task repeats a request under the same id if the answer does not reach it.
    let correlation = headers.get("correlation-id").and_then(|it| it.to_str().ok());
    let request = Some(format!("{}/{}", caller.asker.try_key, correlation.unwrap_or_default()));
    let made = caller.by_run_id(&dag, &name).await?.is_none()
        && start(&caller, &dag, name.clone(), asked, request.clone()).await?;
    if !made {
        let Some(run) = caller.by_run_id(&dag, &name).await? else {
            let message = format!("`{dag}` has another run for that logical date");
            return Err(Refusal::new(StatusCode::CONFLICT, message));
        };
        if Details::of(&run.about().await?).request != request {
            let message = format!("`{dag}` has the run `{name}` already");
            return Err(Refusal::new(StatusCode::CONFLICT, message));
        }
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Gives false if the name or the date has a run.
async fn start(
    caller: &Caller,
    dag: &str,
    name: String,
    asked: Asked,
    request: Option<String>,
) -> Result<bool, Refusal> {
    let known = caller.dag(dag).await?;
    let entry = known.entry();
    if entry.as_ref().is_some_and(|it| it.links.refuses_tasks) {
        let message = format!("the `allowed_run_types` of `{dag}` do not let a task trigger it");
        return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
    }
    // Only Airflow 3 has runs with no dates, and only its tasks reveal what is concealed in `conf`.
    let runtime = entry.and_then(|entry| entry.about.airflow);
    let is_new = runtime.as_ref().is_some_and(|it| !it.is_legacy);
    let conf = match runtime.is_some().then(|| conceal(asked.conf.clone().into())).transpose()? {
        Some(Value::Object(conf)) => conf,
        _ => asked.conf,
    };
    let (now, date) = (Timestamp::now(), asked.logical_date);
    let run_after = asked.run_after.unwrap_or(now);
    let details = Details {
        cause: Some(Cause::Task),
        is_undated: is_new && date.is_none(),
        run_after: Some(run_after),
        note: asked.note,
        parent: Some(caller.asker.id.clone()),
        request,
        is_concealed: runtime.is_some(),
        partition_key: asked.partition_key,
        ..Details::default()
    };
    // A SubDAG shares its parent's interval.
    let own = &caller.asker.run;
    let is_part = own.input.is_legacy()
        && dag.starts_with(&format!("{}.", own.input.id))
        && date == Some(own.logical_date);
    let shared = is_part.then_some((own.interval_start, own.interval_end));
    let start = move |client: &Client, _: &About| {
        // Airflow 3 takes the interval from the time of the trigger, and not from its date.
        let interval = is_new.then(|| known.interval_at(run_after)).transpose()?.or(shared);
        known.start(client, Order { name, date: date.unwrap_or(now), interval, conf, details })
    };
    caller.blocking(start).await
}

async fn clear(
    caller: Caller,
    Path((dag, id)): Path<(String, String)>,
) -> Result<StatusCode, Refusal> {
    if let Run::Started(run) = caller.existing(&dag, &id).await? {
        let instances = run.handle.query(INSTANCES, None).await?;
        let mut tasks: Vec<_> = instances.into_iter().map(|it| it.id.task).collect();
        tasks.dedup();
        caller
            .blocking(move |client, _| crate::dag::rerun(client, &run.info.id, tasks).wait())
            .await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
