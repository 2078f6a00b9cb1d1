//! Which engine of a group, and which of its shards, gets a call.
//!
//! The [`Router`] takes every call to the engine that holds its run, and sends it again if that
//! changes before it is answered. The [`call_table`] decides all of that, with no threads or clock.

mod call_table;
mod callers;
mod health;
mod router;
mod serve;
mod wire;

pub(crate) use health::Health;
pub(crate) use router::Router;
pub(crate) use serve::Mailbox;
pub(crate) use wire::Message;
#[cfg(test)]
pub(crate) use {
    call_table::{CallTable, Serving},
    wire::EncodedCall,
};
