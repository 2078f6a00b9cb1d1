//! Oozie and DAG runs: their graphs, and what their programs printed.

use std::io::ErrorKind;

use musher::Timestamp;
use musher_flows::GRAPH;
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
    /// Where it stands, such as `pending` or `upstream_failed`.
    pub state: String,
    /// Why it failed, waits or is held.
    pub message: Option<String>,
    /// When its first try began.
    #[schemars(with = "Option<values::Time>")]
    pub started_at: Option<Timestamp>,
    /// When it reached its final state.
    #[schemars(with = "Option<values::Time>")]
    pub ended_at: Option<Timestamp>,
    /// The name of each try's log, oldest first.
    pub logs: Vec<String>,
    /// The id of the child run that it started last.
    pub child: Option<String>,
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
}

impl Endpoint for GetGraph {
    const PATH: &'static str = "/api/run/graph";
    const KIND: Kind = Kind::Read;
    type Answer = Graph;

    async fn answer(self, console: &Console) -> Result<Graph, Problem> {
        let replayer = console.client.replayer();
        let graph = console.with_history(&self.id, self.key, move |history, _| {
            Ok(replayer.query(&history.as_of(self.as_of.unwrap_or(u32::MAX)), GRAPH, ())?)
        });
        let musher_flows::Graph { name, nodes, edges, .. } = graph.await?;
        let edge = |musher_flows::Edge { from, to, label, .. }| Edge { from, to, label };
        let nodes = nodes.into_iter().map(Node::from).collect();
        Ok(Graph { name, nodes, edges: edges.into_iter().map(edge).collect() })
    }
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
            logs: node.logs,
            child: node.child,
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
