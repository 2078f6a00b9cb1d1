//! The plain data that every other part speaks in, and that the log stores.

pub(crate) mod budget;
pub(crate) mod canonical;
pub(crate) mod envelope;
mod error;
mod event;
pub(crate) mod failure;
mod invariant;
pub(crate) mod json;
mod limits;
pub(crate) mod maps;
mod names;
pub(crate) mod payload;
mod policy;
mod queue;
pub(crate) mod request_keys;
mod retry;
pub(crate) mod seed;
mod stall;
pub(crate) mod start;
pub(crate) mod uptime;

pub use error::Error;
pub use event::{AttemptEnd, Ending, Event, EventKind, Interruption};
pub use failure::{Failure, FailureKind, Timeout};
pub(crate) use invariant::{BROKEN, invariant};
pub use limits::Limits;
pub(crate) use names::SCHEDULER_NAME;
pub use names::{Activity, Query, Signal, Update, Workflow};
pub use payload::{Binary, Codec, Data, Payload};
pub use policy::{OnCancel, OnInterrupt, OnParentClose, Policy, Reuse};
pub use queue::Queue;
pub use retry::Retry;
pub use stall::{Stall, StallKind};
pub use start::{ChildStart, Parent, Start};
