//! A durable workflow engine that lives inside a Rust service.
//!
//! A *workflow* is an async function whose every step is appended to a log, so that it carries on
//! after a crash. It acts on the world through *activities*, which are retried until they succeed.
//!
//! ```
//! use musher::{Activity, Context, Engine, Failure, Workflow};
//!
//! const DOUBLE: Activity<u32, u32> = Activity::new("double");
//! const QUADRUPLE: Workflow<u32, u32> = Workflow::new("quadruple");
//!
//! async fn quadruple(ctx: Context, number: u32) -> Result<u32, Failure> {
//!     let doubled = ctx.call(DOUBLE, number).await?;
//!     ctx.call(DOUBLE, doubled).await
//! }
//!
//! # let folder = tempfile::tempdir()?;
//! let engine = Engine::builder()
//!     .workflow(QUADRUPLE, quadruple)
//!     .activity(DOUBLE, |_, number| Ok(number * 2))
//!     .open(&folder)?;
//! assert_eq!(engine.run(QUADRUPLE, "first", 3).wait()?, 12);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Register code and open an engine | [`Builder`], [`Engine`] |
//! | Write a workflow | [`Context`], [`State`], [`select`] |
//! | Write an activity | [`Attempt`], [`Policy`], [`Failure`], [`Job`] |
//! | Start, watch and steer runs | [`Client`], [`RunHandle`] |
//! | Queue runs, or gather events into one | [`Queue`], [`Launch::queue`], [`Client::debounce`] |
//! | Stream items to readers | [`Attempt::emit`], [`RunHandle::feed`] |
//! | Repair runs, one or many | [`RunHandle::rewind`], [`Client::batch`] |
//! | Run a workflow on a timetable | [`schedule`] |
//! | Learn what a run is waiting for | [`explain`] |
//! | Test workflows | [`testing`] |
//! | Check a build before deploying it | [`Replayer`] |
//! | Choose, verify or back up a store | [`store`] |
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `tokio` | Async activities, on the host's runtime |
//! | `postgres` | Engines that share a PostgreSQL database |
//! | `sqlx` | Starts, signals and activities in the transactions of the service's own database, for `sqlx` 0.9 |
//! | `schemars` | JSON schemas of the types in [`explain`], for `schemars` 1 |
//!
//! # Stability
//!
//! Later versions open every store made with this one, and finish its runs. A program that follows
//! these pages keeps working, unless a change makes it safer; the changelog then gives the upgrade
//! step. That does not cover the wording of messages, or items that these pages do not show.
//! The API names types of `serde`, `serde_json` and `tokio` 1, and the `Stream` of `futures` 0.3.

#![forbid(unsafe_code)]
#![warn(missing_debug_implementations)]
#![cfg_attr(
    not(feature = "postgres"),
    allow(dead_code, reason = "parts of a shard serve only groups")
)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod activity;
mod batch;
mod builder;
mod client;
mod commit;
mod debounce;
mod dispatch;
pub mod explain;
#[cfg(feature = "fuzzing")]
mod fuzzing;
#[cfg(feature = "postgres")]
mod group;
mod inspect;
mod meters;
mod model;
mod projection;
mod registry;
mod request;
#[cfg(feature = "postgres")]
mod route;
mod run;
mod runtime;
pub mod schedule;
mod service;
mod shard;
#[cfg(all(test, feature = "postgres", feature = "sqlx"))]
mod simulation;
#[cfg(feature = "sqlx")]
pub mod sql;
pub mod store;
pub mod testing;
mod work;
mod workflow;

pub use musher_storage::{Cursor, Filter, Page, ParseTimestampError, RunKey, Status, Timestamp};
pub use musher_worker::StopReason;

pub use activity::{Attempt, Job, JobStatus};
pub use batch::{Batch, BatchAction, BatchReport};
pub use builder::Builder;
pub use client::{Client, FeedCursor, FeedItem, Launch, Pending, RunHandle, Settled, Subscription};
pub use debounce::Window;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use fuzzing::fuzz_history;
pub use inspect::{
    AttemptRecord, DeployCheck, DroppedKind, DroppedOutcome, History, OpenCall, Replayer,
};
pub use model::{
    Activity, AttemptEnd, Binary, BuildCheck, ChildStart, Codec, Data, Debounce, EarlierCall,
    Ending, Error, Event, EventKind, Failure, FailureKind, Fault, Interruption, Limits, OnCancel,
    OnInterrupt, OnParentClose, Parent, Payload, Policy, Query, Queue, Retry, Reuse, Rewind,
    Signal, Stall, StallCause, StallKind, Start, Stream, Timeout, Update, Workflow,
};
pub use projection::RunInfo;
pub use runtime::Engine;
pub use work::Token;
pub use workflow::{Call, Child, ChildCall, Context, Either, Interests, State, select};

/// Has the tests compile the Rust in the docs.
#[cfg(doctest)]
mod docs {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/writing.md")]
    struct Writing;
    #[doc = include_str!("../../docs/activities.md")]
    struct Activities;
    #[doc = include_str!("../../docs/messages.md")]
    struct Messages;
    #[doc = include_str!("../../docs/cancellation.md")]
    struct Cancellation;
    #[doc = include_str!("../../docs/limits.md")]
    struct Limits;
    #[doc = include_str!("../../docs/queues.md")]
    struct Queues;
    #[doc = include_str!("../../docs/streams.md")]
    struct Streams;
    #[cfg(feature = "sqlx")]
    #[doc = include_str!("../../docs/database.md")]
    struct Database;
    #[doc = include_str!("../../docs/values.md")]
    struct Values;
    #[doc = include_str!("../../docs/testing.md")]
    struct Testing;
    #[doc = include_str!("../../docs/upgrading.md")]
    struct Upgrading;
    #[doc = include_str!("../../docs/scaling.md")]
    struct Scaling;
    #[doc = include_str!("../../docs/storage.md")]
    struct Storage;
    #[doc = include_str!("../../docs/schedules.md")]
    struct Schedules;
}
