//! A run of a definition file, as a graph to draw.

use musher::{Query, Timestamp};
use serde::{Deserialize, Serialize};

/// Asks an Oozie or DAG run, open or finished, for its graph. Passwords in the answer are masked.
///
/// ```
/// # fn show(client: &musher::Client, workspace: &musher_flows::Workspace) -> Result<(), Box<dyn std::error::Error>> {
/// for node in client.by_id("nightly-7").query(musher_flows::GRAPH, ()).wait()?.nodes {
///     println!("{} {}", node.name, node.state.as_str());
///     if let Some(log) = node.logs.last() {
///         print!("{}", workspace.read_log("nightly-7", log, 0, 4096)?.text);
///     }
/// }
/// # Ok(())
/// # }
/// ```
pub const GRAPH: Query<(), Graph> = Query::new("graph");

/// A run's nodes, each with its state, and the edges between them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Graph {
    /// The definition's name.
    pub name: String,
    /// In the order of the file. There are none until the run has read its definition.
    pub nodes: Vec<Node>,
    /// They form no cycle among the nodes that can be reached.
    pub edges: Vec<Edge>,
}

/// An action, a control node or a task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Node {
    /// Unique within the graph.
    pub name: String,
    /// What it is: `shell`, `fork`, `bash` and so on.
    pub kind: String,
    /// Where it stands.
    pub state: NodeState,
    /// Why it failed, waits or is held.
    pub message: Option<String>,
    /// When its first try began.
    pub started_at: Option<Timestamp>,
    /// When it reached its final state.
    pub ended_at: Option<Timestamp>,
    /// When its next try or look is due, if it waits for a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// A log for each try, oldest first, for [`Workspace::read_log`](crate::Workspace::read_log).
    pub logs: Vec<String>,
    /// The id of the child run that it started last.
    pub child: Option<String>,
    /// For a mapped task, a node for each index, such as `load[3]`. Those have the logs, and this
    /// one sums them up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instances: Vec<Node>,
}

impl Graph {
    /// Its nodes, with each mapped task's instances in that task's place.
    pub fn instances(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().flat_map(|node| match &node.instances[..] {
            [] => std::slice::from_ref(node),
            instances => instances,
        })
    }
}

impl Node {
    /// The [kind](Self::kind) of the node for a DAG's own callback, which is no task.
    pub const CALLBACK: &str = "callback";
}

/// Where a [`Node`] stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NodeState {
    /// It has not been reached, and may never be.
    #[default]
    Pending,
    /// It is under way.
    Running,
    /// A try failed, and it waits for the next.
    Retrying,
    /// It waits for an operator.
    Held,
    /// It succeeded.
    Succeeded,
    /// It failed for good.
    Failed,
    /// It did not run, because a task before it failed.
    UpstreamFailed,
    /// It was passed over.
    Skipped,
    /// It was stopped before its end.
    Killed,
}

/// Leads from one node to another, by their names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Edge {
    /// The node that comes first.
    pub from: String,
    /// The node that follows.
    pub to: String,
    /// When it is taken, if not always: `ok`, `error`, `case` or `default`.
    pub label: Option<String>,
    /// Whether an Oozie job went this way, once the first node has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_taken: Option<bool>,
}

impl NodeState {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Retrying => "retrying",
            Self::Held => "held",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::UpstreamFailed => "upstream_failed",
            Self::Skipped => "skipped",
            Self::Killed => "killed",
        }
    }

    /// Airflow's name for it. A task that has not begun has none, and one that its run's timeout or
    /// cancellation cut short is `skipped`.
    pub fn in_airflow(self) -> Option<&'static str> {
        match self {
            Self::Pending | Self::Held => None,
            Self::Retrying => Some("up_for_retry"),
            Self::Succeeded => Some("success"),
            Self::Killed => Some("skipped"),
            same => Some(same.as_str()),
        }
    }

    /// Whether the node has ended.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Retrying | Self::Held)
    }
}
