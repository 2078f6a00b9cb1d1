//! Oozie and DAG runs: their graphs, and what their programs printed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;

use musher::Timestamp;
use musher_flows::{GRAPH, NodeState};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Kind, values};
use crate::console::blocking;
use crate::{Console, Problem};

const LOG_BYTES: usize = 64 << 10;

/// Gives an Oozie or DAG run as a graph.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetGraph {
    /// The run's id.
    pub id: String,
    /// Chooses an earlier run of that id.
    pub key: Option<u64>,
    /// Shows the run as it was just after the event at this position.
    pub as_of: Option<u32>,
}

/// A run's nodes, each with its state, and the edges between them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Graph {
    /// The definition's name.
    pub name: String,
    /// In the order of the file.
    pub nodes: Vec<Node>,
    /// What follows what.
    pub edges: Vec<Edge>,
}

/// An action, a control node or a task.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Node {
    /// Unique within the graph.
    pub name: String,
    /// What it is, such as `shell` or `fork`.
    pub kind: String,
    /// Where it stands, such as `pending` or `upstream_failed`. One that will never begin is
    /// `not_taken`, if its job went another way, or else `not_run`.
    pub state: String,
    /// Why it failed, waits or is held.
    pub message: Option<String>,
    /// When its first try began.
    #[schemars(with = "Option<values::Time>")]
    pub started_at: Option<Timestamp>,
    /// When it reached its final state.
    #[schemars(with = "Option<values::Time>")]
    pub ended_at: Option<Timestamp>,
    /// When its next try or look is due, if it waits for a time.
    #[schemars(with = "Option<values::Time>")]
    pub until: Option<Timestamp>,
    /// The name of each try's log, oldest first.
    pub logs: Vec<String>,
    /// The id of the child run that it started last.
    pub child: Option<String>,
    /// For a mapped task, a node for each index. Those have the logs.
    pub instances: Vec<Node>,
}

/// Leads from one node to another.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Edge {
    /// The name of the node that comes first.
    pub from: String,
    /// The name of the node that follows.
    pub to: String,
    /// When it is taken, if not always.
    pub label: Option<String>,
    /// Whether an Oozie job went this way, once that is known.
    pub is_taken: Option<bool>,
}

impl Endpoint for GetGraph {
    const PATH: &'static str = "/api/run/graph";
    const KIND: Kind = Kind::Read;
    type Answer = Graph;

    async fn answer(self, console: &Console) -> Result<Graph, Problem> {
        let replayer = console.replayer();
        let graph = console.with_history(&self.id, self.key, move |history, _| {
            let history = history.as_of(self.as_of.unwrap_or(u32::MAX));
            Ok(Graph::of(replayer.query(&history, GRAPH, ())?, history.info()?.closed_at))
        });
        graph.await
    }
}

impl Graph {
    /// A run that is ended by force has no chance to say that its nodes have stopped.
    pub(super) fn of(graph: musher_flows::Graph, closed_at: Option<Timestamp>) -> Self {
        let musher_flows::Graph { name, nodes, edges, .. } = graph;
        let edge = |musher_flows::Edge { from, to, label, is_taken, .. }| Edge {
            from,
            to,
            label,
            is_taken,
        };
        let (mut nodes, edges): (Vec<_>, Vec<_>) =
            (nodes.into_iter().map(Node::from).collect(), edges.into_iter().map(edge).collect());
        let passed_by = passed_by(&edges);
        for node in &mut nodes {
            if node.state == "pending" && passed_by.contains(&*node.name) {
                node.state = "not_taken".into();
            }
            closed_at.into_iter().for_each(|time| node.stop(time));
        }
        Self { name, nodes, edges }
    }
}

/// The nodes that only edges which were not taken lead to.
fn passed_by(edges: &[Edge]) -> BTreeSet<&str> {
    let (mut ways_in, mut ways_out) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, Vec<_>>::new());
    for edge in edges {
        *ways_in.entry(&*edge.to).or_default() += 1;
        ways_out.entry(&*edge.from).or_default().push(edge);
    }
    let (mut closed, mut found) =
        (Vec::from_iter(edges.iter().filter(|it| it.is_taken == Some(false))), BTreeSet::new());
    while let Some(edge) = closed.pop() {
        let left = ways_in.entry(&*edge.to).or_default();
        *left = left.saturating_sub(1);
        if *left == 0 && found.insert(&*edge.to) {
            closed.extend(ways_out.get(&*edge.to).into_iter().flatten());
        }
    }
    found
}

impl Node {
    fn stop(&mut self, time: Timestamp) {
        match &*self.state {
            "pending" => (self.state, self.message) = ("not_run".into(), None),
            "running" | "retrying" | "held" => {
                (self.state, self.ended_at, self.until) = ("killed".into(), Some(time), None);
                self.message = Some("its run ended first".into());
            }
            _ => {}
        }
        self.instances.iter_mut().for_each(|it| it.stop(time));
    }
}

/// What a run is waiting for at this node, in a few words.
pub(super) fn wait_of(node: &musher_flows::Node) -> Option<String> {
    let name = &node.name;
    Some(match (node.state, &node.message) {
        (NodeState::Running, Some(message)) if node.kind == "inputs" => message.clone(),
        (NodeState::Running, _) => format!("task {name}"),
        (NodeState::Retrying, _) => format!("retry of {name}"),
        (NodeState::Pending, Some(message)) => format!("task {name}, {message}"),
        _ => return None,
    })
}

impl From<musher_flows::Node> for Node {
    fn from(node: musher_flows::Node) -> Self {
        Self {
            name: node.name,
            kind: node.kind,
            state: node.state.as_str().into(),
            message: node.message,
            started_at: node.started_at,
            ended_at: node.ended_at,
            until: node.until,
            logs: node.logs,
            child: node.child,
            instances: node.instances.into_iter().map(Self::from).collect(),
        }
    }
}

/// Gives up to 64 KiB of what a node's program printed, with passwords masked.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetLog {
    /// The run's id.
    pub id: String,
    /// One of a node's `logs`.
    pub log: String,
    /// Where to begin, in bytes. By default, the page is the log's last.
    pub offset: Option<u64>,
}

/// A part of a log.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Log {
    /// What was printed.
    pub text: String,
    /// Where this part begins.
    pub offset: u64,
    /// The offset to read on from.
    pub next: u64,
    /// The log's size so far.
    pub size: u64,
}

impl Endpoint for GetLog {
    const PATH: &'static str = "/api/run/log";
    const KIND: Kind = Kind::Read;
    type Answer = Log;

    async fn answer(self, console: &Console) -> Result<Log, Problem> {
        let missing = "this console has no logs; give it their folder with `Console::workspace`";
        let workspace = console.workspace.clone().ok_or_else(|| Problem::not_found(missing))?;
        console.find(&self.id, None).await?;
        blocking(move || {
            let read = |offset, bytes| {
                workspace.read_log(&self.id, &self.log, offset, bytes).map_err(|cause| match cause
                    .kind()
                {
                    ErrorKind::InvalidInput | ErrorKind::InvalidFilename => Problem::invalid(cause),
                    _ => Problem::internal(cause),
                })
            };
            let size = read(u64::MAX, 1)?.size;
            let offset = self.offset.unwrap_or(size.saturating_sub(LOG_BYTES as u64)).min(size);
            let chunk = read(offset, LOG_BYTES)?;
            Ok(Log { text: chunk.text, offset, next: chunk.next, size: chunk.size })
        })
        .await
    }
}
