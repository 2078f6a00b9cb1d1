//! A history as people think of it: its steps, and in plain sentences what it is waiting for.
//!
//! The console and `musher explain` show just this.
//!
//! ```
//! use musher::explain::Plain;
//! use musher::{Engine, Signal, Workflow};
//!
//! const WAIT: Workflow<(), u32> = Workflow::new("wait");
//! const GO: Signal<u32> = Signal::new("go");
//!
//! let engine = Engine::builder().workflow(WAIT, |ctx, ()| ctx.receive(GO)).test()?;
//! let history = engine.start(WAIT, "first", ()).wait()?.history().wait()?;
//! let explanation = engine.replayer().explain(&history, &Plain)?;
//! assert_eq!(explanation.waits[0].text, "It is waiting for the signal `go`.");
//! # Ok::<(), musher::Error>(())
//! ```

mod dropped;
mod explanation;
mod finding;
mod repeats;
mod steps;
mod style;
mod waits;

pub use explanation::Explanation;
pub use finding::{Finding, Remedy};
pub use steps::{Attempt, State, Step, StepKind};
pub use style::{Plain, Style};
