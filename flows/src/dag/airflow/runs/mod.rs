//! Musher's runs, as Airflow knows them.
//!
//! A run's id here is `DAG@DATE`, unless it was started by hand. Airflow's id for it follows from
//! its kind and dates, unless its trigger gave it a name.

mod catalog;
mod search;
mod trigger;

use musher::schedule::ScheduledRun;
use musher::{Client, Context, Failure, Pending, RunHandle, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub(in crate::dag) use self::catalog::{Entry, Known, Links, neighbours};
pub(in crate::dag) use self::search::{Earlier, Found, earlier, find, with_earlier};
pub use self::trigger::wait_for_triggered;
pub(in crate::dag) use self::trigger::{Order, has_run_named};
use crate::dag::model::{About, is_default};
use crate::dag::{DAG, Plan};
use crate::pipeline::DAG_LABEL;
use crate::secrets::reveal_in;

/// With the DAG's own, the label that a run which was started by hand is found by.
const DATE_LABEL: &str = "logical_date";

/// The run of a task that looks at runs.
#[derive(Clone)]
pub(in crate::dag) struct Asker {
    /// Musher's id for it.
    pub(in crate::dag) id: String,
    pub(in crate::dag) run: ScheduledRun<About>,
    /// Tells this turn of the task from all others.
    pub(in crate::dag) try_key: String,
}

/// What Airflow knows of a run beyond its dates. It is kept as [`ScheduledRun::details`].
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::dag) struct Details {
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) cause: Option<Cause>,
    /// Whether Airflow 3 would give it no logical date. The one that it has only sets it apart.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) is_undated: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) run_after: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) note: Option<String>,
    /// Musher's id for the run whose task triggered it.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) parent: Option<String>,
    /// The request that started it, so that a repeat of that request finds it.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) request: Option<String>,
    /// Whether `conf` came from a task, and has the environment's secrets concealed.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) is_concealed: bool,
    /// Its `consumed_asset_events`, concealed.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) events: Vec<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) partition_key: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) partition_date: Option<Timestamp>,
}

/// What triggered a run, other than a person.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::dag) enum Cause {
    Task,
    Assets,
}

impl Details {
    pub(in crate::dag) fn of<I>(run: &ScheduledRun<I>) -> Self {
        Self::deserialize(&run.details).unwrap_or_default()
    }

    pub(in crate::dag) fn to_map(&self) -> Map<String, Value> {
        if let Value::Object(map) = json!(self) { map } else { Map::new() }
    }
}

impl About {
    pub(in crate::dag) fn is_legacy(&self) -> bool {
        self.airflow.as_ref().is_some_and(|airflow| airflow.is_legacy)
    }
}

/// Airflow's id for a run.
pub(in crate::dag) fn run_id<I>(run: &ScheduledRun<I>, about: &About) -> String {
    let time = if about.is_legacy() { run.logical_date } else { run.run_after };
    run.name.clone().unwrap_or_else(|| format!("{}__{}", run.kind, iso(time)))
}

/// Airflow's word for what started a run.
pub(in crate::dag) fn run_type<I>(run: &ScheduledRun<I>, about: &About) -> String {
    match Details::of(run).cause {
        Some(Cause::Assets) => "asset_triggered".into(),
        Some(Cause::Task) if about.is_legacy() => "manual".into(),
        Some(Cause::Task) => "operator_triggered".into(),
        None => run.kind.to_string(),
    }
}

/// As Python's `isoformat` writes it.
pub(in crate::dag) fn iso(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_microsecond(time.as_micros() as i64).unwrap_or_default();
    let fraction = if time.subsec_nanosecond() == 0 { "" } else { "%.6f" };
    time.strftime(&format!("%FT%T{fraction}+00:00")).to_string()
}

/// The logical date that Airflow sees.
pub(in crate::dag) fn logical_date<I>(run: &ScheduledRun<I>) -> Option<Timestamp> {
    Some(run.logical_date).filter(|_| !run.details.contains_key("is_undated"))
}

/// The Execution API's `DagRun`, for a run that has started and not ended.
pub(in crate::dag) fn dag_run<I>(run: &ScheduledRun<I>, about: &About, state: &str) -> Value {
    let details = Details::of(run);
    let date = |time: Timestamp| logical_date(run).map(|_| time);
    // A secret that has left the environment stays a reference, which is no reason to fail the run.
    let reveal = |value: Value| reveal_in(value.clone()).unwrap_or(value);
    let conf = Value::from(run.conf.clone());
    json!({
        "dag_id": about.id,
        "run_id": run_id(run, about),
        "run_type": run_type(run, about),
        "state": state,
        "logical_date": date(run.logical_date),
        "data_interval_start": date(run.interval_start),
        "data_interval_end": date(run.interval_end),
        "run_after": details.run_after.unwrap_or(run.run_after),
        "start_date": run.started_at,
        "end_date": null,
        "conf": if details.is_concealed { reveal(conf) } else { conf },
        "consumed_asset_events": reveal(details.events.into()),
        "partition_key": details.partition_key,
        "partition_date": details.partition_date,
        "note": details.note,
    })
}

/// Holds back a run whose trigger gave it a `run_after` that has yet to come.
pub(in crate::dag) async fn wait_until_due(
    ctx: &Context,
    run: &ScheduledRun,
) -> Result<(), Failure> {
    match Details::of(run).run_after.filter(|time| *time > ctx.now()) {
        Some(time) => ctx.sleep_until(time).await,
        None => Ok(()),
    }
}

/// Starts a run under any id, so that other runs can still find it by its DAG and its date.
pub(crate) fn start_by_hand(
    client: &Client,
    id: &str,
    run: ScheduledRun<Plan>,
) -> Pending<RunHandle<()>> {
    let (dag, date) = (run.schedule.clone(), run.logical_date.to_string());
    let deadline = run.input.dag.deadline_label();
    let launch = client.launch(DAG, id, run).label(DAG_LABEL, dag).label(DATE_LABEL, date);
    deadline.into_iter().fold(launch, |it, (name, value)| it.label(name, value)).start()
}
