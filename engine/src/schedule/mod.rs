//! Running a workflow on a timetable, once for each logical date.
//!
//! ```
//! use musher::schedule::{Schedule, ScheduledRun, Timetable};
//! use musher::{Context, Engine, Failure, Workflow};
//!
//! const REPORT: Workflow<ScheduledRun<String>, String> = Workflow::new("report");
//!
//! async fn report(_: Context, run: ScheduledRun<String>) -> Result<String, Failure> {
//!     Ok(format!("{} for {}", run.input, run.ds()))
//! }
//!
//! let engine = Engine::builder().enable_schedules().workflow(REPORT, report).test()?;
//! let nightly = Timetable::new("0 3 * * *".parse()?, "2029-12-30T00:00:00Z".parse()?);
//! engine.define_schedule(Schedule::new("sales", nightly, REPORT, "sales".into())).wait()?;
//!
//! engine.advance(std::time::Duration::from_secs(1))?;
//! let run = engine.handle(REPORT, "sales@2029-12-30T03:00:00Z");
//! assert_eq!(run.result().wait()?, "sales for 2029-12-30");
//! # Ok::<(), musher::Error>(())
//! ```
//!
//! A [`Timetable`] is arithmetic alone, and follows Airflow's. A [`Schedule`] joins one to a
//! workflow. It is kept by ordinary workflows and timers, so it is as durable as any run.

mod cadence;
mod calendar;
mod cron;
mod dates;
mod run;
mod service;
mod ticks;
mod time;
mod timetable;
mod traps;

pub use cadence::Cadence;
pub use calendar::{Calendar, Custom, Listed, Question};
pub use cron::Cron;
pub use dates::Dates;
pub use run::{
    KIND_LABEL, NAME_LABEL, RunKind, ScheduledRun, logical_date_of, run_id, schedule_of,
};
pub use service::{
    Backfill, BackfillProgress, Cell, DryRun, Grid, Overlap, PlannedDate, Reprocess, Schedule,
    ScheduleHandle, ScheduleStatus, Trigger, within_limit,
};
pub use time::{Zone, parse_duration, parse_time};
pub use timetable::{Fire, MakeUp, Occurrence, Timetable};
pub use traps::Trap;
