//! Explaining a DAG's or an Oozie job's run by its tasks, and not by timers and calls.

use musher::explain::{Explanation, Plain, State, Step, StepKind, Style};
use musher::{Error, History, Payload, Replayer, Timestamp};

use crate::{GRAPH, Graph, Node, NodeState, Secrets, dag, oozie};

const LEASE: &str = "It waits for its turn in a pool, or under its coordinator's `concurrency`.";

/// The name of the node or task that a call in an Oozie or DAG run's history is for.
pub fn node_of_call(activity: &str, input: &Payload) -> Option<String> {
    dag::task_of(activity, input).or_else(|| oozie::node_of(activity, input))
}

/// Explains a run with these passwords masked, and with its calls named by their nodes.
impl Style for Secrets {
    /// Masking comes first, or the cut could leave half of a password.
    fn excerpt(&self, text: &dyn std::fmt::Display) -> String {
        Plain.excerpt(&self.mask(&text.to_string()))
    }

    fn node(&self, activity: &str, input: &Payload) -> Option<String> {
        node_of_call(activity, input)
    }
}

/// Says what an Oozie or DAG run is waiting for, task by task, with its passwords masked.
pub fn explain(replayer: &Replayer, history: &History) -> Result<Explanation, Error> {
    let graph = replayer.query(history, GRAPH, ()).unwrap_or_default();
    let is_dag = history.info()?.workflow == dag::DAG.name();
    let style = ByTask { secrets: Secrets::of_history(history), graph, is_dag };
    let mut explanation = replayer.explain(history, &style)?;
    // Its signals and updates are Musher's own.
    let of_messages = [
        "It takes the updates",
        "It is waiting for the signal",
        "No activity",
        "Its code has not read",
    ];
    explanation.waits.retain(|wait| !of_messages.iter().any(|it| wait.text.starts_with(it)));
    // A lease stays open while its task runs, so it is of interest only where nothing else is.
    let (mut leases, others): (Vec<_>, Vec<_>) =
        explanation.waits.into_iter().partition(|wait| wait.text == LEASE);
    leases.truncate(1);
    leases.iter_mut().for_each(|lease| lease.remedies.clear());
    explanation.waits = if others.is_empty() { leases } else { others };
    Ok(explanation)
}

struct ByTask {
    secrets: Secrets,
    graph: Graph,
    is_dag: bool,
}

impl Style for ByTask {
    fn excerpt(&self, text: &dyn std::fmt::Display) -> String {
        self.secrets.excerpt(text)
    }

    fn node(&self, activity: &str, input: &Payload) -> Option<String> {
        node_of_call(activity, input)
    }

    fn wait(&self, step: &Step) -> Option<String> {
        let mut nodes = self.graph.instances();
        match step.kind {
            StepKind::Timer => {
                match nodes.find(|it| it.until.is_some() && it.until == step.until) {
                    Some(node) => Some(describe(node)),
                    None => self.describe_deadline(step.until?),
                }
            }
            StepKind::Activity if step.state == State::Elsewhere && step.name != "oozie.remote" => {
                nodes.find(|node| Some(&node.name) == step.node.as_ref()).map(describe)
            }
            StepKind::Child if step.name.ends_with(".lease") => Some(LEASE.into()),
            _ => None,
        }
    }
}

impl ByTask {
    fn describe_deadline(&self, time: Timestamp) -> Option<String> {
        let has_begun = self.graph.instances().any(|node| node.started_at.is_some());
        (self.is_dag && has_begun)
            .then(|| format!("Its `dagrun_timeout` ends it at {}.", when(time)))
    }
}

fn describe(Node { name, state, message, until, started_at, .. }: &Node) -> String {
    let since = when(started_at.unwrap_or_default());
    match (state, message, until) {
        (NodeState::Retrying, Some(failure), Some(until)) => {
            format!(
                "The task `{name}` is tried again at {}. Its last try failed: {failure}",
                when(*until)
            )
        }
        (_, Some(message), _) => format!("The task `{name}` began at {since}, and is {message}."),
        _ => format!("The task `{name}` has been running since {since}."),
    }
}

fn when(time: Timestamp) -> Timestamp {
    Timestamp::from_micros(time.as_micros() / 1_000_000 * 1_000_000)
}
