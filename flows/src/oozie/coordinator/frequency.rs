//! The nominal times of a coordinator, and the instances of a dataset.

use std::time::Duration;

use musher::schedule::{Cadence, Dates, Fire, Listed, Occurrence, Question, Timetable, Zone};
use musher::{Failure, Timestamp};
use serde::{Deserialize, Serialize};

use super::time::{self, Unit};

/// The name that [`calendar`] is registered under.
pub(in crate::oozie) const CALENDAR: &str = "oozie";

const INSTANT: Duration = Duration::from_micros(1);
const DAY: Duration = Duration::from_secs(86_400);
/// No daylight saving moves a time further.
const SHIFT_MAX: Duration = Duration::from_secs(2 * 3600);

/// Times at equal steps of a zone's calendar. The first has the index 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::oozie) struct Steps {
    pub(super) first: Timestamp,
    pub(in crate::oozie) count: u32,
    pub(in crate::oozie) unit: Unit,
    pub(super) zone: Zone,
}

impl Steps {
    pub(super) fn nth(&self, index: i64) -> Option<Timestamp> {
        time::add(self.first, index.checked_mul(self.count.into())?, self.unit, &self.zone)
    }

    /// That of the last step at or before a time.
    pub(super) fn index_at(&self, time: Timestamp) -> i64 {
        let minutes = match self.unit {
            Unit::Minute => 1,
            Unit::Day => 1440,
            Unit::Week => 7 * 1440,
            Unit::Month => 43_829,
        };
        let elapsed = (time.as_micros() as i64 - self.first.as_micros() as i64) / 60_000_000;
        let guess = elapsed / (minutes * i64::from(self.count.max(1)));
        let is_reached = |index: &i64| self.nth(*index).map_or(*index < 0, |it| it <= time);
        (guess - 3..=guess + 3).rfind(is_reached).unwrap_or(guess)
    }

    /// That of the first step at or after a time.
    pub(super) fn index_from(&self, time: Timestamp) -> i64 {
        let index = self.index_at(time);
        index + i64::from(self.nth(index) != Some(time))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::oozie) enum Frequency {
    Steps(Steps),
    Cron(Box<Cron>),
}

/// It ticks by UTC, whatever the coordinator's zone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::oozie) struct Cron {
    pub(in crate::oozie) written: String,
    ticks: Timetable,
    start: Timestamp,
    zone: Zone,
}

impl Cron {
    pub(super) fn new(written: &str, start: Timestamp, zone: Zone) -> Result<Self, String> {
        let (cadence, before) = super::quartz::translate(written)?;
        let ticks = Timetable::new(cadence, start).fire(Fire::Tick).lookback(before);
        Ok(Self { written: written.into(), ticks, start, zone })
    }

    fn dates(&self, from: Timestamp, to: Timestamp) -> Option<Dates<'_>> {
        self.ticks.backfill(from, to, Timestamp::MAX).ok()
    }

    /// Ticks that are a day or more apart keep the local time that they had at the start.
    fn shifted(&self, tick: Timestamp) -> Timestamp {
        let (first, now) = (time::offset(self.start, &self.zone), time::offset(tick, &self.zone));
        let is_apart = || self.dates(tick - DAY + INSTANT, tick).is_some_and(|it| it.total() == 1);
        let minutes = first.0.duration_since(now.0).as_mins();
        let shifted = || time::add(tick, minutes, Unit::Minute, &self.zone);
        (first.1 != now.1 && is_apart()).then(shifted).flatten().unwrap_or(tick)
    }

    /// The tick that a nominal time comes from.
    fn tick_of(&self, nominal: Timestamp) -> Option<Timestamp> {
        let near = self.dates(nominal - SHIFT_MAX, nominal + SHIFT_MAX)?;
        near.map(|it| it.logical_date).find(|tick| self.shifted(*tick) == nominal)
    }
}

impl Frequency {
    /// The nominal times from one time to another, whatever the coordinator's start and end.
    pub(super) fn between(
        &self,
        from: Timestamp,
        to: Timestamp,
    ) -> Box<dyn DoubleEndedIterator<Item = Timestamp> + '_> {
        match self {
            Self::Steps(steps) => {
                let indexes = steps.index_from(from)..=steps.index_at(to);
                Box::new(indexes.filter_map(|index| steps.nth(index)))
            }
            Self::Cron(cron) => {
                let ticks = cron.dates(from - SHIFT_MAX, to + SHIFT_MAX).into_iter().flatten();
                let times = ticks.map(|tick| cron.shifted(tick.logical_date));
                Box::new(times.filter(move |time| (from..=to).contains(time)))
            }
        }
    }

    pub(super) fn after(&self, time: Timestamp) -> Option<Timestamp> {
        self.between(time + INSTANT, Timestamp::MAX).next()
    }

    /// The number of the action for a nominal time. They count from 1.
    pub(in crate::oozie) fn number_of(&self, nominal: Timestamp) -> Option<u64> {
        let number = match self {
            Self::Steps(steps) => {
                let index = steps.index_at(nominal);
                u64::try_from(index).ok().filter(|_| steps.nth(index) == Some(nominal))? + 1
            }
            Self::Cron(cron) => cron.dates(cron.start, cron.tick_of(nominal)?)?.total(),
        };
        Some(number).filter(|it| *it > 0)
    }

    /// Undoes [`number_of`](Self::number_of).
    pub(in crate::oozie) fn time_of(&self, number: u64) -> Option<Timestamp> {
        let cron = match self {
            Self::Steps(steps) => return steps.nth(number.checked_sub(1)?.try_into().ok()?),
            Self::Cron(cron) => cron,
        };
        // A year at a time, since ticks are quicker to count than to go through.
        let (mut from, mut left) = (cron.start, number.checked_sub(1)?);
        while from < Timestamp::MAX - 366 * DAY {
            let mut year = cron.dates(from, from + 365 * DAY - INSTANT)?;
            match left.checked_sub(year.total()) {
                Some(later) => (from, left) = (from + 365 * DAY, later),
                None => return Some(cron.shifted(year.nth(left as usize)?.logical_date)),
            }
        }
        None
    }

    fn in_words(&self) -> String {
        let (count, unit) = match self {
            Self::Cron(cron) => return format!("on Oozie's cron `{}`", cron.written),
            Self::Steps(Steps { count, unit: Unit::Minute, .. }) if count % 60 == 0 => {
                (count / 60, "hour".into())
            }
            Self::Steps(steps) => (steps.count, format!("{:?}", steps.unit).to_lowercase()),
        };
        if count == 1 { format!("every {unit}") } else { format!("every {count} {unit}s") }
    }

    /// No run is due before `kick_off`.
    pub(super) fn cadence(&self, kick_off: Timestamp) -> Cadence {
        Cadence::custom(CALENDAR, self.in_words(), serde_json::json!((self, kick_off)))
    }
}

/// Answers for the timetables of coordinators. Pass it to [`Timetable::consult`].
pub fn calendar(timetable: &Timetable, question: Question) -> Result<Vec<Listed>, Failure> {
    let Cadence::Custom(custom) = &timetable.cadence else { return Ok(Vec::new()) };
    let (frequency, kick_off) = <(Frequency, Timestamp)>::deserialize(custom.definition())?;
    let (start, end) = (timetable.start, timetable.end.unwrap_or(Timestamp::MAX));
    let times: Vec<_> = match question {
        Question::Next { last, now, limit, mut ahead } => {
            let from = last.map_or(start, |last| start.max(last.logical_date + INSTANT));
            let is_wanted = |time: &Timestamp| {
                kick_off.max(*time) <= now || ahead.checked_sub(1).map(|it| ahead = it).is_some()
            };
            frequency.between(from, end).take_while(is_wanted).take(limit).collect()
        }
        Question::Between { from, to, limit } => frequency.between(from, to).take(limit).collect(),
        Question::Latest { until, limit } => {
            let latest: Vec<_> =
                frequency.between(start, until.min(end)).rev().take(limit).collect();
            latest.into_iter().rev().collect()
        }
        Question::Manual(time) => vec![time],
        _ => Vec::new(),
    };
    let listed = |time| {
        let mut dates = Occurrence::spanning(time, time);
        dates.run_after = kick_off.max(time);
        dates.into()
    };
    Ok(times.into_iter().map(listed).collect())
}
