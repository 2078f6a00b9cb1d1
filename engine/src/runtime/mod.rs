//! The threads around a shard.
//!
//! Callers and attempts post to the [`inbox`]. The [`driver`] feeds the shard from it and runs
//! workflow code, under the eye of the [`watchdog`]. The [`writer`] makes each commit durable,
//! then releases its replies and hands its attempts to the [`workers`]. Listings and histories
//! come from the [`reader`].

mod driver;
mod engine;
mod host_runtime;
mod inbox;
mod lanes;
mod reader;
mod resources;
mod threads;
mod watchdog;
mod workers;
mod writer;

#[cfg(any(feature = "postgres", feature = "sqlx"))]
pub(crate) use driver::fresh_seed;
pub use engine::Engine;
pub(crate) use host_runtime::HostRuntime;
pub(crate) use threads::{no_thread, spawn};
#[cfg(feature = "postgres")]
pub(crate) use {
    driver::Driver,
    inbox::{Inbox, Input},
    reader::{Reader, Reads},
    resources::Resources,
};
