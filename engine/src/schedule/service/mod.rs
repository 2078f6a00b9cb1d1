//! The workflows that keep a schedule, and the client's way to them.
//!
//! The *scheduler* is one long-lived run for each schedule. It keeps a *ledger*, which decides what
//! to start, and it continues as new whenever its history grows long. A run that has continued
//! cannot wait for its children, so a *launcher* starts the runs on its behalf, waits for them, and
//! reports back by signal. Each generation of the scheduler has its own launcher.
//!
//! Any run can be terminated, and then reports nothing. So the scheduler also watches whatever it
//! expects a report from.

mod backfill;
mod consult;
mod definition;
mod grid;
mod handle;
mod launcher;
mod ledger;
mod limit;
mod lookup;
mod round;
mod scheduler;
mod status;
mod trigger;
mod watches;

use std::time::Duration;

pub use backfill::{Backfill, BackfillProgress, DryRun, PlannedDate, Reprocess};
pub use definition::{Overlap, Schedule};
pub use grid::{Cell, Grid};
pub use handle::ScheduleHandle;
pub use limit::within_limit;
pub use status::ScheduleStatus;
pub use trigger::Trigger;

use crate::builder::Builder;

/// How long the finished generations of schedulers and launchers are kept.
const RETENTION: Duration = Duration::from_secs(7 * 86_400);

/// Before this patch, backfills and reruns took no places, a triggered run could keep the
/// timetable from its date, and nothing was watched.
const EVERY_RUN_COUNTS: &str = "musher.schedule.every-run-counts";

impl Builder {
    /// Registers the workflows and activities that keep [schedules](crate::schedule).
    pub fn enable_schedules(self) -> Self {
        lookup::register(self)
            .workflow(scheduler::SCHEDULER, scheduler::keep_schedule)
            .workflow(launcher::LAUNCHER, launcher::serve_orders)
            .retention(scheduler::SCHEDULER, RETENTION)
            .retention(launcher::LAUNCHER, RETENTION)
    }
}
