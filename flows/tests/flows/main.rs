//! Tests of the public API, with real files and real programs.

mod dags;
mod oozie;
mod server;
mod support;
