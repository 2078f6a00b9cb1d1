//! `musher show`

use anyhow::Result;
use musher_console::api::{GetGraph, GetRun, Json, Kind, Node, Run, RunDetails};
use musher_flows::dag::DAG;
use serde::Serialize;
use serde_json::Value;

use super::Which;
use crate::output::{Cell, DIM, table, time};
use crate::session::Session;
use crate::{Context, Exit};

/// Show where a run stands, with its input and result, or a pipeline's tasks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  musher show order-17")]
pub(crate) struct Args {
    #[command(flatten)]
    run: Which,
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    run: &'a Run,
    input: &'a Json,
    result: &'a Option<Json>,
    parent: &'a Option<String>,
    /// Those of a DAG's run or an Oozie job.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tasks: Vec<Node>,
}

pub(super) fn run(Args { run }: Args, context: &Context) -> Result<Exit> {
    let session = Session::open(&context.place, Kind::Read)?;
    let details = session.call(GetRun { id: run.id, key: run.key, wait_seconds: None })?;
    print(context, &session, &details).map(|()| Exit::Success)
}

pub(super) fn print(context: &Context, session: &Session, details: &RunDetails) -> Result<()> {
    let RunDetails { run, input, result, parent, .. } = details;
    let graph =
        || session.call(GetGraph { id: run.id.clone(), key: Some(run.key), as_of: None }).ok();
    let graph = musher_console::is_builtin(&run.workflow).then(graph).flatten();
    let tasks = graph.map(|graph| graph.nodes).unwrap_or_default();
    context.output.show(&Shown { run, input, result, parent, tasks }, describe)
}

fn describe(Shown { run, input, result, parent, tasks }: &Shown<'_>) -> String {
    let dropped = |count: u32| {
        (count > 0).then(|| Cell::new(format!("{count}; `musher explain` has their values")))
    };
    let is_dag = run.workflow == DAG.name() || run.workflow == crate::coordinators::WORKFLOW;
    let dag_run: Value =
        serde_json::from_str(input.as_str()).ok().filter(|_| is_dag).unwrap_or_default();
    let part = |pointer| {
        let part =
            dag_run.pointer(pointer).filter(|it| it.as_object().is_none_or(|it| !it.is_empty()))?;
        Some(part.as_str().map_or_else(|| Cell::new(part), Cell::new))
    };
    let fields = [
        ("id", Some(Cell::new(&run.id))),
        ("workflow", (!is_dag).then(|| Cell::new(&run.workflow))),
        (if run.workflow == DAG.name() { "DAG" } else { "coordinator" }, part("/schedule")),
        ("file", part("/input/dag/about/file").or(part("/input/coordinator/file"))),
        ("logical date", part("/occurrence/logical_date")),
        ("conf", part("/conf")),
        ("status", Some(Cell::status(run.status))),
        ("reason", run.reason.as_ref().map(Cell::new)),
        ("dropped results", dropped(run.dropped_results)),
        ("unread signals", dropped(run.unread_signals)),
        ("started", Some(Cell::new(time(run.started_at)))),
        ("ended", run.closed_at.map(time).map(Cell::new)),
        ("parent", parent.as_ref().map(Cell::new)),
        ("key", Some(Cell::new(run.key))),
        ("previous key", run.previous.map(Cell::new)),
        ("input", (!is_dag).then(|| Cell::new(input))),
        ("result", result.as_ref().filter(|_| tasks.is_empty()).map(Cell::new)),
    ];
    let labels = run.labels.iter().filter(|_| !is_dag);
    let labels = labels.map(|(name, it)| ("label", Some(Cell::new(format!("{name}={it}")))));
    let rows = fields.into_iter().chain(labels);
    let facts = table(
        rows.filter_map(|(name, value)| Some([Cell::new(name).style(DIM), value?])).collect(),
    );
    if tasks.is_empty() { facts } else { format!("{facts}\n\n{}", describe_tasks(tasks)) }
}

fn describe_tasks(tasks: &[Node]) -> String {
    let row = |task: &Node| {
        let took = task.ended_at.zip(task.started_at).map(|(end, start)| end.since(start));
        let took = took.map(|took| format!("{:.1} s", took.as_secs_f64())).unwrap_or_default();
        let tries = if task.logs.is_empty() { String::new() } else { task.logs.len().to_string() };
        let note = task.message.clone().unwrap_or_default();
        [task.name.clone(), task.state.clone(), tries, took, note].map(Cell::new)
    };
    let instances = tasks.iter().flat_map(|task| match &task.instances[..] {
        [] => std::slice::from_ref(task),
        instances => instances,
    });
    let headings = ["TASK", "STATE", "TRIES", "TOOK", "NOTE"].map(|it| Cell::new(it).style(DIM));
    table([headings].into_iter().chain(instances.map(row)).collect())
}
