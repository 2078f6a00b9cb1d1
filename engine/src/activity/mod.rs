//! Running users' activities: their code, and the `Attempt` that it is given.

mod attempt;
mod definition;
mod job;

pub use attempt::Attempt;
pub(crate) use attempt::Host;
pub(crate) use definition::{ActivityDef, Body};
pub use job::{Job, JobStatus};
