//! Runs definition files as ordinary Musher workflows.
//!
//! | To | See |
//! |---|---|
//! | Run Airflow-style DAGs | [`dag`] |
//! | Run Oozie workflows, coordinators and bundles | [`oozie`] |
//! | Be told when a run fails or is late | [`alert`] |
//! | Read what is wrong with a file | [`Report`], [`served_files`] |
//! | Learn what a run waits for, or overrule a task | [`explain()`], [`mark()`] |
//! | Draw a run, or show what a schedule runs | [`GRAPH`], [`outline()`] |
//! | Read what a node's program printed | [`Workspace`] |
//! | Keep passwords out of what you print | [`Secrets`] |
//!
//! This crate needs a Unix system, and `perl` to supervise the programs that it launches.

#![forbid(unsafe_code)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod alert;
pub mod dag;
mod explain;
mod graph;
mod handover;
mod http;
mod launch;
mod mail;
mod mark;
pub mod oozie;
mod outline;
mod pipeline;
mod pool;
mod report;
mod secrets;
mod served;
mod source;
mod spelling;
#[cfg(test)]
#[path = "../tests/flows/support.rs"]
mod support;
mod wait;
mod workspace;

pub use explain::{explain, node_of_call};
pub use graph::{Edge, GRAPH, Graph, Node, NodeState};
pub use handover::Handover;
pub use mail::Mailer;
pub use mark::{Mark, mark};
pub use outline::{Outline, outline};
pub use report::{Problem, Report, Severity};
pub use secrets::Secrets;
pub use served::{FileProblem, ServedFile, served_files};
pub use source::FileLimits;
use source::Source;
use spelling::{closest, offer};
pub use workspace::{LogChunk, Workspace};
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use {
    dag::template::fuzz_shell_guard,
    oozie::fuzzing::{fuzz_expressions, fuzz_properties},
};

/// Has the tests compile the Rust in the docs.
#[cfg(doctest)]
#[doc = include_str!("../../docs/alerts.md")]
struct Docs;
