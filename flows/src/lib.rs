//! Runs definition files as ordinary Musher workflows.
//!
//! | To | See |
//! |---|---|
//! | Run Airflow-style DAGs | [`dag`] |
//! | Run Oozie workflows | [`oozie`] |
//! | Read what is wrong with a file | [`Report`] |
//! | Draw a run | [`GRAPH`] |
//! | Read what a node's program printed | [`Workspace`] |
//! | Keep passwords out of what you print, or [explain](musher::explain) | [`Secrets`] |
//!
//! This crate needs a Unix system, and `perl` to supervise the programs that it launches.

#![forbid(unsafe_code)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod dag;
mod graph;
mod handover;
mod launch;
pub mod oozie;
mod report;
mod secrets;
mod source;
mod spelling;
#[cfg(test)]
#[path = "../tests/flows/support.rs"]
mod support;
mod workspace;

pub use graph::{Edge, GRAPH, Graph, Node, NodeState};
pub use handover::Handover;
use musher::explain::{Plain, Style};
pub use report::{Problem, Report, Severity};
pub use secrets::Secrets;
pub use source::FileLimits;
use source::Source;
use spelling::{closest, offer};
pub use workspace::{LogChunk, Workspace};

/// The name of the node or task that a call in an Oozie or DAG run's history is for.
pub fn node_of_call(activity: &str, input: &musher::Payload) -> Option<String> {
    dag::task_of(activity, input).or_else(|| oozie::node_of(activity, input))
}

/// Explains a run with these passwords masked, and with its calls named by their nodes.
impl Style for Secrets {
    /// Masking comes first, or the cut could leave half of a password.
    fn excerpt(&self, text: &dyn std::fmt::Display) -> String {
        Plain.excerpt(&self.mask(&text.to_string()))
    }

    fn node(&self, activity: &str, input: &musher::Payload) -> Option<String> {
        node_of_call(activity, input)
    }
}
