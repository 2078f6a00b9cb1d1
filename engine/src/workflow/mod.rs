//! Running users' workflow code, live and on replay.
//!
//! The [`Executor`] takes an [`Activation`] from the core and returns what the code decided. It
//! holds only futures, which are a cache: any of them can be dropped and rebuilt by replay.

mod activation;
mod call;
mod child;
mod context;
mod deadline;
mod executor;
mod handlers;
mod instance;
mod operation;
mod quiet;
mod request;
mod sample;
mod script;
mod select;
mod stage;
mod state;
mod waits;
mod waker;
mod within;

pub(crate) use activation::{
    Activation, Continuation, Decisions, Finish, Mode, Probe, Question, SetAside, Task, Verdict,
};
pub use call::Call;
pub use child::{Child, ChildCall};
pub use context::Context;
pub(crate) use executor::Executor;
pub(crate) use instance::launch;
pub use select::{Either, select};
pub use state::State;
