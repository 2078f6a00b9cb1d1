//! When runs are due, and for which dates.

use std::fmt;
use std::time::Duration;

use musher_storage::Timestamp;
use serde::{Deserialize, Serialize};

use super::ticks::Ticks;
use super::time::INSTANT;
use super::{Cadence, Dates, Zone};
use crate::model::Error;

/// How late a scheduler may wake, and not have missed a tick.
const SLACK: Duration = Duration::from_secs(5);

/// What makes up for missed ticks, with [`Fire::Tick`] and no catch-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MakeUp {
    /// A run for the latest of them.
    #[default]
    Latest,
    /// The same, but a schedule's first run is for a past tick only if that is at most this old. With
    /// `None`, that is a tenth of the time to the next tick, and at least five minutes.
    Recent(Option<Duration>),
    /// For fixed steps, or `@once`: a run for the present moment, from which the steps then count.
    Now,
}

impl MakeUp {
    fn is_default(&self) -> bool {
        *self == Self::Latest
    }
}

/// When a run fires.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fire {
    /// At the end of the interval between two ticks. Its logical date is the interval's start.
    #[default]
    End,
    /// At each tick, which is its logical date.
    Tick,
}

/// The times of one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Occurrence {
    /// The date that the run is for. A schedule has one run for each.
    pub logical_date: Timestamp,
    /// Where its data begins.
    pub interval_start: Timestamp,
    /// Where its data ends, and the next run's begins.
    pub interval_end: Timestamp,
    /// When it is due.
    pub run_after: Timestamp,
}

impl Occurrence {
    /// The run that is for `start`, and due at `end`.
    pub fn spanning(start: Timestamp, end: Timestamp) -> Self {
        Self { logical_date: start, interval_start: start, interval_end: end, run_after: end }
    }
}

/// Says when runs are due, and for which dates. It prints in words.
///
/// ```
/// # use musher::schedule::Timetable;
/// let timetable = Timetable::new("*/10 * * * *".parse()?, "2021-03-07T00:00:00Z".parse()?);
/// assert_eq!(timetable.due(None, "2021-03-08T08:34:00Z".parse()?).total(), 195);
/// # Ok::<(), musher::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Timetable {
    /// How often it ticks.
    pub cadence: Cadence,
    /// Whose clocks a cron expression follows.
    pub zone: Zone,
    /// No tick before this counts.
    pub start: Timestamp,
    /// The latest logical date.
    pub end: Option<Timestamp>,
    /// Whether every missed run is made up for, or only the latest.
    pub catchup: bool,
    /// When a run fires.
    pub fire: Fire,
    /// With [`Fire::Tick`], how far a run's interval and logical date reach back from the tick.
    pub lookback: Duration,
    /// With [`Fire::Tick`] and no catch-up, what makes up for missed ticks.
    #[serde(default, skip_serializing_if = "MakeUp::is_default")]
    pub make_up: MakeUp,
    /// Words for what triggers its runs besides, such as "when sales is updated". They only print.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub also: Option<String>,
    /// Whether `start` is yet to be replaced by the time at which its schedule was first defined.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_floating: bool,
}

/// Settings.
impl Timetable {
    /// A timetable in UTC that fires at the end of each interval, and catches up from `start`.
    ///
    /// Give a fixed date. The current time would move at each start of the service, and leave
    /// out the run that was next; use [`from_now`](Self::from_now) for that.
    pub fn new(cadence: Cadence, start: Timestamp) -> Self {
        let (zone, fire, lookback) = (Zone::utc(), Fire::End, Duration::ZERO);
        let (end, make_up, also, is_floating) = (None, MakeUp::Latest, None, false);
        Self {
            cadence,
            zone,
            start,
            end,
            catchup: true,
            fire,
            lookback,
            make_up,
            also,
            is_floating,
        }
    }

    /// Like [`new`](Self::new), starting when its schedule is first defined. Defining the schedule
    /// again keeps that start.
    pub fn from_now(cadence: Cadence) -> Self {
        Self { is_floating: true, ..Self::new(cadence, Timestamp::now()) }
    }

    /// Takes the place of `earlier`. This fixes the start of a timetable [from now](Self::from_now),
    /// and one that is otherwise the same keeps its listed runs.
    pub(super) fn anchor(&mut self, earlier: &Self, now: Timestamp) {
        if std::mem::take(&mut self.is_floating) {
            self.start = if earlier.is_floating { now } else { earlier.start };
        }
        if self.custom().is_some() && *self == earlier.listing(Vec::new()) {
            self.clone_from(earlier);
        }
    }

    /// Follows the clocks of this zone.
    pub fn zone(self, zone: Zone) -> Self {
        Self { zone, ..self }
    }

    /// Stops after this logical date.
    pub fn end(self, end: Timestamp) -> Self {
        Self { end: Some(end), ..self }
    }

    /// With false, makes up only for the latest of the runs that were missed.
    pub fn catchup(self, catchup: bool) -> Self {
        Self { catchup, ..self }
    }

    /// Chooses when a run fires.
    pub fn fire(self, fire: Fire) -> Self {
        Self { fire, ..self }
    }

    /// With [`Fire::Tick`], has each run's interval and logical date reach back this far.
    pub fn lookback(self, lookback: Duration) -> Self {
        Self { lookback, ..self }
    }

    /// With [`Fire::Tick`] and no catch-up, chooses what makes up for missed ticks.
    pub fn make_up(self, make_up: MakeUp) -> Self {
        Self { make_up, ..self }
    }
}

/// Arithmetic. `last` is the latest run that the schedule has made, if any. A custom timetable has
/// to [`consult`](Self::consult) its calendar first.
impl Timetable {
    /// The run after `last`, whether or not it is due by `now`.
    pub fn next(&self, last: Option<Occurrence>, now: Timestamp) -> Option<Occurrence> {
        self.upcoming(last, now).next()
    }

    /// Every run after `last`, for a scheduler that looks at `now` and keeps up from then on.
    pub fn upcoming(&self, last: Option<Occurrence>, now: Timestamp) -> Dates<'_> {
        if self.custom().is_some() {
            return Dates::listing(self, self.listed_after(last));
        }
        Dates::new(self, self.next_tick(last, now), self.end.unwrap_or(Timestamp::MAX))
    }

    /// The runs after `last` that are due by `now`.
    pub fn due(&self, last: Option<Occurrence>, now: Timestamp) -> Dates<'_> {
        self.upcoming(last, now).due_by(now)
    }

    /// The runs with logical dates from `from` to `to` whose intervals ended before `now`.
    ///
    /// The timetable's own start and end do not count, and fixed steps are taken from `from`.
    pub fn backfill(
        &self,
        from: Timestamp,
        to: Timestamp,
        now: Timestamp,
    ) -> Result<Dates<'_>, Error> {
        if matches!(self.cadence, Cadence::Once | Cadence::Never) {
            let cadence = &self.cadence;
            let problem = format!("the schedule `{cadence}` has no dates to fill; trigger a run");
            return Err(Error::Invalid(problem));
        }
        if to < from {
            let problem =
                format!("the backfill ends at {to}, before it begins at {from}; swap them");
            return Err(Error::Invalid(problem));
        }
        if self.custom().is_some() {
            return Ok(Dates::listing(self, self.listed()).due_by(now - INSTANT));
        }
        let (from, to) = (from + self.reach(), to + self.reach());
        Ok(Dates::new(self, self.ticks(from).at_or_after(from), to).due_by(now - INSTANT))
    }

    /// The runs with logical dates from `from` to `to`, due or not, whatever the start and end.
    /// Fixed steps fall in with the run after `last`.
    pub(super) fn between(
        &self,
        from: Timestamp,
        to: Timestamp,
        last: Option<Occurrence>,
        now: Timestamp,
    ) -> Dates<'_> {
        if self.custom().is_some() {
            let listed = self.listed();
            let listed = &listed[..listed.partition_point(|run| run.occurrence.logical_date <= to)];
            let first = listed.partition_point(|run| run.occurrence.logical_date < from);
            return Dates::listing(self, &listed[first..]);
        }
        let ticks = self.ticks(self.next_tick(last, now).unwrap_or(self.start));
        Dates::new(self, ticks.at_or_after(from + self.reach()), to + self.reach())
    }

    /// A run apart from the timetable. Its interval is the latest that is complete at that date.
    pub fn manual(&self, logical_date: Timestamp) -> Occurrence {
        let ticks = self.ticks(logical_date);
        let complete = || {
            let end = ticks.at_or_before(logical_date).filter(|_| self.joins_ticks())?;
            Some((ticks.before(end)?, end))
        };
        let listed = self.listed().first().map(|run| run.occurrence);
        let listed = listed.map(|run| (run.interval_start, run.interval_end));
        let (interval_start, interval_end) =
            complete().or(listed).unwrap_or((logical_date - self.reach(), logical_date));
        Occurrence { logical_date, interval_start, interval_end, run_after: logical_date }
    }

    fn next_tick(&self, last: Option<Occurrence>, now: Timestamp) -> Option<Timestamp> {
        if self.cadence == Cadence::Once && last.is_some() {
            return None;
        }
        let first = self.ticks(self.start).at_or_after(self.start)?;
        let following = match last {
            Some(last) => Some(self.tick_following(last)?),
            None => None,
        };
        let next = following.map_or(first, |following| following.max(first));
        if self.catchup {
            return Some(next);
        }
        let made_up = match self.make_up {
            _ if self.joins_ticks() => self.latest_due_tick(now),
            MakeUp::Recent(age) if last.is_none() => self.recent_or_next_tick(age, now),
            MakeUp::Now if !matches!(self.cadence, Cadence::Cron(_)) => {
                let is_passed = self.ticks(next).after(next).is_some_and(|tick| tick <= now);
                Some(now).filter(|_| is_passed || next + SLACK < now)
            }
            _ => self.latest_due_tick(now),
        };
        Some(next).max(made_up)
    }

    fn recent_or_next_tick(&self, age: Option<Duration>, now: Timestamp) -> Option<Timestamp> {
        let ticks = self.ticks(self.start);
        let (past, next) = (ticks.at_or_before(now)?, ticks.at_or_after(now)?);
        let age = age.unwrap_or((next.since(past) / 10).max(Duration::from_secs(300)));
        Some(if now.since(past) <= age.max(SLACK) { past } else { next })
    }

    /// Whether its dates depend on when its scheduler happens to look.
    pub(super) fn is_adrift(&self) -> bool {
        self.make_up == MakeUp::Now && !self.catchup && !self.joins_ticks()
    }

    /// After an edit, `last` may end between two ticks. Then the next run overlaps it rather than
    /// leave a gap, unless that would take the logical dates backwards.
    fn tick_following(&self, last: Occurrence) -> Option<Timestamp> {
        let ticks = self.ticks(last.interval_end);
        let joined = self.joins_ticks().then(|| ticks.at_or_before(last.interval_end)).flatten();
        joined.filter(|tick| *tick > last.logical_date).or_else(|| ticks.after(last.interval_end))
    }

    fn latest_due_tick(&self, now: Timestamp) -> Option<Timestamp> {
        if !self.joins_ticks() {
            return self.ticks(self.start).at_or_before(now);
        }
        // Here Airflow counts fixed steps from 1970, not from the start date.
        let ticks = self.ticks(Timestamp::EPOCH);
        ticks.before(ticks.at_or_before(now)?)
    }

    pub(super) fn ticks(&self, anchor: Timestamp) -> Ticks<'_> {
        Ticks { cadence: &self.cadence, zone: &self.zone, anchor }
    }

    /// Whether a run spans the time between two ticks.
    pub(super) fn joins_ticks(&self) -> bool {
        self.fire == Fire::End && matches!(self.cadence, Cadence::Cron(_) | Cadence::Every(_))
    }

    /// How long before its tick a run's logical date is.
    pub(super) fn reach(&self) -> Duration {
        if self.fire == Fire::Tick { self.lookback } else { Duration::ZERO }
    }

    pub(super) fn run_at(&self, tick: Timestamp) -> Option<Occurrence> {
        let end = if self.joins_ticks() { self.ticks(tick).after(tick)? } else { tick };
        Some(Occurrence::spanning(tick - self.reach(), end))
    }
}

impl fmt::Display for Timetable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = self.zone.format(self.start);
        match &self.also {
            Some(also) if self.cadence == Cadence::Never => return f.write_str(also),
            Some(also) => write!(f, "{also}, and ")?,
            None => {}
        }
        match &self.cadence {
            Cadence::Cron(cron) => write!(f, "{} ({})", cron.in_words(), self.zone)?,
            Cadence::Every(_) => write!(f, "every {}", self.cadence)?,
            Cadence::Custom(_) => write!(f, "{}", self.cadence)?,
            Cadence::Once if self.is_adrift() => return write!(f, "once, as soon as possible"),
            Cadence::Once => return write!(f, "once, at {start}"),
            Cadence::Never => return write!(f, "only when triggered"),
        }
        if self.start != Timestamp::EPOCH {
            write!(f, ", from {start}")?;
        }
        self.end.map_or(Ok(()), |end| write!(f, " to {}", self.zone.format(end)))
    }
}
