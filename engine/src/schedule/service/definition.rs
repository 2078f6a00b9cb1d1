//! A timetable joined to a workflow.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::json::Json;
use crate::model::{Data, Error, Workflow};
use crate::schedule::{ScheduledRun, Timetable};

/// The most runs that a schedule, or a backfill, may have open at once.
const ACTIVE_RUNS_MAX: usize = 10_000;

const SCHEDULER_PREFIX: &str = "schedule:";

/// What happens to a run that falls due while the timetable's earlier runs hold all of a schedule's
/// places.
///
/// A run always waits for a place that a trigger, a backfill or a rerun holds. So does one that was
/// already overdue when the last place was taken, so that catching up loses nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Overlap {
    /// It waits for a place. Without catch-up, only the latest waits.
    #[default]
    Wait,
    /// It is left out. A backfill can make it later.
    Skip,
    /// The oldest open run is cancelled, and it starts when that has ended.
    Replace,
}

/// Runs a workflow for each logical date of a timetable. Pass it to
/// [`Client::define_schedule`](crate::Client::define_schedule).
///
/// ```
/// # use musher::Workflow;
/// # use musher::schedule::{Overlap, Schedule, Timetable};
/// const SWEEP: Workflow<(), ()> = Workflow::new("sweep");
///
/// let often = Timetable::from_now("10m".parse()?).catchup(false);
/// let sweep = Schedule::plain("sweep", often, SWEEP, ()).max_active_runs(1).overlap(Overlap::Skip);
/// # Ok::<(), musher::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Schedule {
    pub(super) name: String,
    pub(super) timetable: Timetable,
    pub(super) target: Target,
    pub(super) max_active_runs: usize,
    pub(super) overlap: Overlap,
    pub(super) depends_on_past: bool,
    pub(super) begin_paused: Option<String>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub(super) details: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) failures_max: Option<NonZeroU32>,
}

/// What is started for each date.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Target {
    pub(super) workflow: String,
    /// Or why it could not be encoded, which defining the schedule reports.
    input: Result<Value, String>,
    takes_dates: bool,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) timeout: Option<Duration>,
}

impl Target {
    pub(super) fn input<I: Data>(self) -> Result<I, Error> {
        let input = serde_json::from_value(self.input.map_err(Error::BadValue)?);
        input.map_err(|cause| Error::BadValue(format!("the schedule has another input: {cause}")))
    }

    pub(super) fn input_for(&self, run: &ScheduledRun) -> Result<Value, Error> {
        let input = self.input.clone().map_err(Error::BadValue)?;
        if self.takes_dates {
            encode(&run.with_input(input)).map_err(Error::BadValue)
        } else {
            Ok(input)
        }
    }
}

fn encode(input: &impl Serialize) -> Result<Value, String> {
    Json::of(input)
        .and_then(|json| json.check_fits_a_value())
        .and_then(|()| serde_json::to_value(input))
        .map_err(|cause| format!("the schedule's input does not encode: {cause}"))
}

impl Schedule {
    /// Schedules a workflow that is told its dates, with `input` beside them.
    pub fn new<I: Data, O>(
        name: impl Into<String>,
        timetable: Timetable,
        workflow: Workflow<ScheduledRun<I>, O>,
        input: I,
    ) -> Self {
        let workflow = Workflow::<I, O>::named(workflow.name());
        let mut schedule = Self::plain(name, timetable, workflow, input);
        schedule.target.takes_dates = true;
        schedule
    }

    /// Schedules any workflow, which is given `input` as it is. Its logical date is in
    /// [its id](crate::schedule::logical_date_of).
    pub fn plain<I: Data, O>(
        name: impl Into<String>,
        timetable: Timetable,
        workflow: Workflow<I, O>,
        input: I,
    ) -> Self {
        let target = Target {
            workflow: workflow.name().into(),
            input: encode(&input),
            takes_dates: false,
            labels: BTreeMap::new(),
            timeout: None,
        };
        Self {
            name: name.into(),
            timetable,
            target,
            max_active_runs: 16,
            overlap: Overlap::Wait,
            depends_on_past: false,
            begin_paused: None,
            details: Value::Null,
            failures_max: None,
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its timetable.
    pub fn timetable(&self) -> &Timetable {
        &self.timetable
    }

    /// Limits its open runs, to from 1 to 10,000. The default is 16.
    ///
    /// Triggered runs and [reruns](super::within_limit) count, and so do those of a backfill that
    /// has no [limit of its own](super::Backfill::max_active_runs).
    pub fn max_active_runs(self, max_active_runs: usize) -> Self {
        Self { max_active_runs, ..self }
    }

    /// What happens to a run that falls due at that limit.
    pub fn overlap(self, overlap: Overlap) -> Self {
        Self { overlap, ..self }
    }

    /// Starts each run only once the one before it has succeeded. After a failure the schedule
    /// waits until a backfill has run that date again successfully.
    pub fn depends_on_past(self) -> Self {
        Self { depends_on_past: true, ..self }
    }

    /// If the schedule is new, it begins paused and shows this reason. Resuming it ends that
    /// pause, and so does defining it without this setting.
    pub fn begin_paused(self, reason: impl Into<String>) -> Self {
        Self { begin_paused: Some(reason.into()), ..self }
    }

    /// Pauses it once this many of its runs in a row have not succeeded. With 0, it never does.
    pub fn pause_after_failures(self, count: u32) -> Self {
        Self { failures_max: NonZeroU32::new(count), ..self }
    }

    /// Adds a label to the schedule and to each of its runs.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.target.labels.insert(name.into(), value.into());
        self
    }

    /// Gives it a value that its [status](super::ScheduleStatus::details) shows.
    pub fn details(self, details: Value) -> Self {
        Self { details, ..self }
    }

    /// Limits how long each run may take.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.target.timeout = Some(limit);
        self
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        if self.name.is_empty() || self.name.contains('@') {
            let name = &self.name;
            let problem = format!("`{name}` cannot name a schedule; give a name without `@`");
            return Err(Error::Invalid(problem));
        }
        self.timetable.cadence.check()?;
        check_active_runs(self.max_active_runs)
    }
}

/// The id of the run that keeps the schedule with this name.
pub(super) fn scheduler_id(name: &str) -> String {
    format!("{SCHEDULER_PREFIX}{name}")
}

/// Undoes [`scheduler_id`].
pub(super) fn name_of_scheduler(id: &str) -> &str {
    id.strip_prefix(SCHEDULER_PREFIX).unwrap_or(id)
}

pub(super) fn check_active_runs(limit: usize) -> Result<(), Error> {
    if (1..=ACTIVE_RUNS_MAX).contains(&limit) {
        return Ok(());
    }
    let problem = format!("`max_active_runs` is {limit}, but must be from 1 to {ACTIVE_RUNS_MAX}");
    Err(Error::Invalid(problem))
}
