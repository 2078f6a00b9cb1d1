//! The event log of the Musher workflow engine.
//!
//! A [`Store`] keeps each run's history, as opaque bytes, beside a [`Summary`] that the engine
//! projects from it. Services use this crate through `musher`; depend on it to write a store.
//!
//! A store written against this version goes on compiling: methods that [`Store`] gains have
//! defaults. Items that these pages do not show serve Musher's own crates, and may change.

#![forbid(unsafe_code)]
#![warn(missing_debug_implementations)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod backup;
mod batch;
mod codec;
#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
mod export;
mod files;
mod filling;
mod filter;
mod memory;
mod partition;
#[cfg(feature = "postgres")]
pub mod postgres;
mod seal;
mod sled_store;
mod store;
mod summary;
mod time;

pub use batch::{Batch, Blob, Receipt};
pub use error::{CommitError, Error};
pub use export::{Exporter, Sink};
pub use filter::{Cursor, Filter, Page};
pub use memory::MemoryStore;
#[doc(hidden)]
pub use partition::Partition;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use sled_store::fuzzing::fuzz_decoders;
pub use sled_store::{Durability, Loss, Salvaged, SledOptions, SledStore, salvage};
pub use store::{Lease, Store, Vitals, Wake};
pub use summary::{RunKey, Status, Summary};
pub use time::{ParseTimestampError, Timestamp};
