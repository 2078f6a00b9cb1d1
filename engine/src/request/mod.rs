//! What clients ask of a shard, and the links that take it there.

#[cfg(feature = "postgres")]
pub(crate) mod answers;
pub(crate) mod calls;
mod link;
#[cfg(feature = "postgres")]
pub(crate) mod relay;

pub(crate) use link::{Length, Link, Read, Request};
