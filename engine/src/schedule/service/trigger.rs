//! Asking for one run.

use musher_storage::Timestamp;
use serde::{Deserialize, Serialize};

use super::ScheduleStatus;
use crate::schedule::{Occurrence, RunKind, ScheduledRun};

/// A request for one run. It never costs the timetable an interval.
///
/// | If its logical date is | The run |
/// |---|---|
/// | One of the timetable's, and due | Is that date's [scheduled](RunKind::Scheduled) run, and the timetable makes no other |
/// | One of the timetable's, not yet due | Is a manual run over that date's unfinished interval. The timetable still runs the date when it is due, under the same id. |
/// | Any other | Is a [manual](crate::schedule::Timetable::manual) run |
///
/// ```
/// # use musher::schedule::Trigger;
/// let trigger = Trigger::new().logical_date("2021-03-07T00:00:00Z".parse()?).conf("region", "eu");
/// # Ok::<(), musher::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct Trigger {
    /// The run's logical date. By default, now.
    pub logical_date: Option<Timestamp>,
    /// Whether `logical_date` stands for its [day](Self::day).
    pub whole_day: bool,
    /// Values for [`ScheduledRun::conf`].
    pub conf: serde_json::Map<String, serde_json::Value>,
}

impl Trigger {
    /// Asks for a run whose logical date is now.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the logical date. A date that has a run is refused, so the request is safe to repeat.
    pub fn logical_date(self, date: Timestamp) -> Self {
        Self { logical_date: Some(date), whole_day: false, ..self }
    }

    /// Chooses the timetable's logical date on the day that holds `time`, in the schedule's zone.
    /// If that day has none or several, the logical date is `time`.
    pub fn day(self, time: Timestamp) -> Self {
        Self { logical_date: Some(time), whole_day: true, ..self }
    }

    /// Adds a value to [`ScheduledRun::conf`].
    pub fn conf(mut self, name: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
        self.conf.insert(name.into(), value.into());
        self
    }

    pub(super) fn into_run(self, schedule: &ScheduleStatus, now: Timestamp) -> ScheduledRun {
        let (kind, dates) = match self.date_in_timetable(schedule, now) {
            Some(date) if date.run_after <= now => (RunKind::Scheduled, date),
            Some(date) => (RunKind::Manual, Occurrence { run_after: date.logical_date, ..date }),
            None => (RunKind::Manual, schedule.timetable.manual(self.logical_date.unwrap_or(now))),
        };
        let mut run = ScheduledRun::new(&schedule.name, &schedule.timetable, kind, dates, now);
        run.conf = self.conf;
        run
    }

    fn date_in_timetable(&self, schedule: &ScheduleStatus, now: Timestamp) -> Option<Occurrence> {
        let (time, timetable) = (self.logical_date?, &schedule.timetable);
        let only_date = |(from, to)| {
            let mut dates = timetable.between(from, to, schedule.last, now);
            dates.next().filter(|_| dates.next().is_none())
        };
        let day = timetable.zone.day_of(time).filter(|_| self.whole_day);
        day.and_then(only_date).or_else(|| only_date((time, time)))
    }
}
