//! Following a definition's run to its end, node by node.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use musher::{Ending, EventKind, History, StallKind, Status};
use musher_flows::dag::DAG;
use musher_flows::oozie::KILLED;
use musher_flows::{Node, NodeState, Secrets};
use serde::Serialize;

use crate::engine::Engine;
use crate::hosting::until_stopped;
use crate::output::plain;
use crate::{Context, Exit};

const PAUSE_MIN: Duration = Duration::from_millis(50);
const PAUSE_MAX: Duration = Duration::from_secs(2);
/// A large graph is looked at less often, to leave the engine most of its time.
const PAUSES_PER_LOOK: u32 = 10;

#[derive(Serialize)]
struct Verdict {
    id: String,
    status: &'static str,
    message: Option<String>,
    /// Only a DAG's run has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    tasks: Option<Vec<TaskState>>,
}

/// In Airflow's terms.
#[derive(Serialize)]
struct TaskState {
    task_id: String,
    map_index: i64,
    state: Option<&'static str>,
}

/// Shows the progress of an Oozie or DAG run, then how it ended, and lets go of the engine.
pub(crate) fn follow(context: &Context, engine: Engine, id: &str) -> Result<Exit> {
    let verdict = until_stopped(watch(context, &engine, id))?;
    if let (Some(Ok(_)), Engine::Own(host)) = (&verdict, &engine) {
        crate::schedule::finish_triggered(context, &host.engine, id)?;
    }
    if let (Some(_), Engine::Own(host)) = (&verdict, &engine) {
        host.deliver_alerts(&context.output)?;
    }
    let is_own = engine.is_own();
    engine.close()?;
    let verdict = match verdict.transpose()? {
        Some(verdict) => verdict,
        None if is_own => bail!(
            "stopped while `{id}` is open; its programs go on, and `run --id {id}` resumes it"
        ),
        None => bail!("the running engine goes on with `{id}`; `musher cancel {id}` stops it"),
    };
    context.output.show(&verdict, |Verdict { id, status, message, .. }| {
        let reason = message.iter().flat_map(|message| message.lines());
        reason.fold(format!("{} {status}", plain(id)), |text, line| text + "\n  " + &plain(line))
    })?;
    Ok(if verdict.status == "succeeded" { Exit::Success } else { Exit::Unsuccessful })
}

async fn watch(context: &Context, engine: &Engine, id: &str) -> Result<Verdict> {
    let (mut shown, mut was) = (BTreeMap::new(), Status::Running);
    loop {
        let (began, info) = (Instant::now(), engine.info(id)?);
        // A run that has yet to take its first step has no graph.
        let nodes = engine.graph(id).map(|graph| graph.nodes).unwrap_or_default();
        let has_tasks = !info.status.is_open() && info.workflow == DAG.name();
        let tasks = has_tasks.then(|| nodes.iter().flat_map(task_states).collect());
        let mut nodes: Vec<_> = nodes.into_iter().flat_map(instances).collect();
        let is_idle = |node: &Node| node.state == NodeState::Pending && node.message.is_none();
        nodes.retain(|node| !is_idle(node) && node.kind != "start");
        nodes.sort_by_key(|node| {
            (node.kind == "notification", node.ended_at.or(node.started_at), node.started_at)
        });
        for node in nodes {
            if shown.insert(node.name.clone(), node.state) != Some(node.state) {
                context.output.note(describe(&node));
            }
        }
        if !info.status.is_open() {
            return verdict(&engine.history(id)?, tasks);
        }
        let reason = Secrets::default().mask(info.reason.as_deref().unwrap_or_default());
        if info.stall.is_some_and(|kind| kind != StallKind::Interrupted) {
            bail!("`{id}` is stalled: {reason}");
        }
        if std::mem::replace(&mut was, info.status) != info.status
            && matches!(info.status, Status::Paused | Status::Stalled)
        {
            context.output.note(format_args!("Waiting for `musher resume {id}`"));
        }
        tokio::time::sleep((began.elapsed() * PAUSES_PER_LOOK).clamp(PAUSE_MIN, PAUSE_MAX)).await;
    }
}

fn instances(node: Node) -> Vec<Node> {
    if node.instances.is_empty() { vec![node] } else { node.instances }
}

fn task_states(node: &Node) -> impl Iterator<Item = TaskState> {
    let is_plain_task = node.instances.is_empty() && node.kind != Node::CALLBACK;
    let instances = (0..).zip(&node.instances).chain(is_plain_task.then_some((-1, node)));
    instances.map(|(map_index, instance)| TaskState {
        task_id: node.name.clone(),
        map_index,
        state: instance.state.in_airflow(),
    })
}

fn describe(node: &Node) -> String {
    let took = node.ended_at.zip(node.started_at).map(|(end, start)| end.since(start));
    let took = took.map(|took| format!(" {:.1} s", took.as_secs_f64())).unwrap_or_default();
    let message = node.message.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    format!("{:<10} {} ({}){took}{message}", node.state.as_str(), node.name, node.kind)
}

fn verdict(history: &History, tasks: Option<Vec<TaskState>>) -> Result<Verdict> {
    let ending = history.events().iter().rev().find_map(|event| match &event.kind {
        EventKind::Closed(ending) => Some(ending),
        _ => None,
    });
    let (status, message) = match ending {
        Some(Ending::Completed(_)) => ("succeeded", None),
        Some(Ending::Failed(failure)) if failure.code() == Some(KILLED) => {
            ("killed", Some(failure.message()))
        }
        Some(Ending::Failed(failure)) => ("failed", Some(failure.message())),
        Some(Ending::Cancelled) => ("killed", Some("cancelled")),
        Some(Ending::Terminated(reason)) => ("killed", Some(&**reason)),
        Some(Ending::TimedOut) => ("failed", Some("it timed out")),
        _ => bail!("`{}` has been started again meanwhile; see `musher show`", history.id()),
    };
    let message = message.map(|message| Secrets::of_history(history).mask(message));
    Ok(Verdict { id: history.id().into(), status, message, tasks })
}
