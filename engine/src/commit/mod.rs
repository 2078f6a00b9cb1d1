//! Gathering events into commits, and holding back whatever reveals them until they are durable.

mod deferred;
mod log;
mod value_index;

pub(crate) use deferred::{Deferred, Responder};
pub(crate) use log::{AfterCommit, Commit, Log};
pub(crate) use value_index::ValueIndex;
