//! Running users' workflow code, live and on replay.
//!
//! The [`Executor`] takes an [`Activation`] from a shard and returns what the code decided. It
//! holds only futures, which are a cache: any of them can be dropped and rebuilt by replay.

mod activation;
mod builds;
mod call;
mod child;
mod command;
mod context;
mod deadline;
mod environment;
mod executor;
mod handlers;
mod instance;
mod operation;
mod quiet;
mod sample;
mod script;
mod select;
mod state;
mod waits;
mod waker;
mod within;

pub use activation::Interests;
pub(crate) use activation::{
    Activation, Continuation, Decisions, Finish, Mode, Probe, Question, SetAside, Task, Verdict,
};
pub use call::Call;
pub use child::{Child, ChildCall};
pub use context::Context;
pub(crate) use environment::Progress;
pub(crate) use executor::{Executor, Workflows};
pub(crate) use instance::{WorkflowCode, launch};
pub use select::{Either, select};
pub use state::State;
