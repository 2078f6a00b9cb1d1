//! Asking for one run.

use musher_storage::Timestamp;
use serde::{Deserialize, Serialize};

use super::ScheduleStatus;
use crate::client::Client;
use crate::model::Error;
use crate::schedule::{Occurrence, Question, RunKind, ScheduledRun, Timetable};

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
    /// The run's [`name`](ScheduledRun::name). It is refused if another of the schedule's has it.
    pub name: Option<String>,
    /// Values for [`ScheduledRun::details`].
    pub details: serde_json::Map<String, serde_json::Value>,
    /// The start and end of the run's interval, unless its date is one of the timetable's.
    pub interval: Option<(Timestamp, Timestamp)>,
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

    pub(super) fn into_run(
        self,
        client: &Client,
        schedule: &ScheduleStatus,
        now: Timestamp,
    ) -> Result<ScheduledRun, Error> {
        let (kind, dates, timetable) = match self.date_in_timetable(client, schedule, now)? {
            Some((date, timetable)) if date.run_after <= now => {
                (RunKind::Scheduled, date, timetable)
            }
            Some((date, timetable)) => {
                (RunKind::Manual, Occurrence { run_after: date.logical_date, ..date }, timetable)
            }
            None => {
                let date = self.logical_date.unwrap_or(now);
                let timetable = client.consult(&schedule.timetable, Question::Manual(date))?;
                let mut dates = timetable.manual(date);
                if let Some(interval) = self.interval {
                    (dates.interval_start, dates.interval_end) = interval;
                }
                (RunKind::Manual, dates, timetable)
            }
        };
        let mut run = ScheduledRun::new(&schedule.name, &timetable, kind, dates, now);
        (run.conf, run.name) = (self.conf, self.name.or(run.name));
        run.details.extend(self.details);
        Ok(run)
    }

    /// With the timetable as it knows that date.
    fn date_in_timetable(
        &self,
        client: &Client,
        schedule: &ScheduleStatus,
        now: Timestamp,
    ) -> Result<Option<(Occurrence, Timetable)>, Error> {
        let Some(time) = self.logical_date.filter(|_| !schedule.timetable.is_adrift()) else {
            return Ok(None);
        };
        let day = schedule.timetable.zone.day_of(time).filter(|_| self.whole_day);
        for (from, until) in day.into_iter().chain([(time, time)]) {
            let question = Question::Latest { until, limit: 2 };
            let timetable = client.consult(&schedule.timetable, question)?;
            let mut dates = timetable.between(from, until, schedule.last, now);
            if let Some(date) = dates.next().filter(|_| dates.next().is_none()) {
                return Ok(Some((date, timetable)));
            }
        }
        Ok(None)
    }
}
