//! What the `load` binary and the criterion benchmarks share: the workflows that are measured, and
//! a cheap way to keep many of them in flight.

pub mod order;
mod traffic;
pub mod workflows;

pub use traffic::{Ids, Traffic, keep_in_flight};
