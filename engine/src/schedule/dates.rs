//! A stretch of a timetable's runs.

use musher_storage::Timestamp;

use super::time::INSTANT;
use super::{Listed, Occurrence, Timetable};

/// Consecutive runs of a [`Timetable`], worked out one at a time from either end.
#[derive(Clone, Debug)]
pub struct Dates<'a> {
    timetable: &'a Timetable,
    /// The first run's tick.
    first: Option<Timestamp>,
    /// No run's tick is later.
    limit: Timestamp,
    /// The runs of a custom timetable, which has no ticks.
    listed: &'a [Listed],
}

impl<'a> Dates<'a> {
    pub(super) fn new(table: &'a Timetable, first: Option<Timestamp>, limit: Timestamp) -> Self {
        Self { timetable: table, first, limit, listed: &[] }
    }

    pub(super) fn listing(timetable: &'a Timetable, listed: &'a [Listed]) -> Self {
        Self { timetable, first: None, limit: Timestamp::MAX, listed }
    }

    /// How many are left, without going through them one by one.
    pub fn total(&self) -> u64 {
        let count = |first| self.timetable.ticks(first).count(first, self.limit);
        self.first.map_or(self.listed.len() as u64, count)
    }

    pub(super) fn due_by(mut self, now: Timestamp) -> Self {
        self.listed = self.split_listed(|run| run.run_after > now).0;
        if !self.timetable.joins_ticks() {
            self.limit = self.limit.min(now);
        } else if let Some(first) = self.first {
            self.stop_before(self.timetable.ticks(first).at_or_before(now).unwrap_or(first));
        }
        self
    }

    /// Leaves out `run`, which is one of these, and those before it.
    pub(super) fn following(mut self, run: Occurrence) -> Self {
        self.listed = self.split_listed(|it| it == run).1.get(1..).unwrap_or_default();
        let tick = self.tick_of(run);
        self.first = self.timetable.ticks(tick).after(tick);
        self
    }

    /// Leaves out `run`, which is one of these, and those after it.
    pub(super) fn preceding(mut self, run: Occurrence) -> Self {
        self.listed = self.split_listed(|it| it == run).0;
        self.stop_before(self.tick_of(run));
        self
    }

    /// Splits the listed runs before the first that meets a condition.
    fn split_listed(&self, meets: impl Fn(Occurrence) -> bool) -> (&'a [Listed], &'a [Listed]) {
        let position = self.listed.iter().position(|run| meets(run.occurrence));
        self.listed.split_at(position.unwrap_or(self.listed.len()))
    }

    fn tick_of(&self, run: Occurrence) -> Timestamp {
        if self.timetable.joins_ticks() { run.interval_start } else { run.interval_end }
    }

    fn stop_before(&mut self, tick: Timestamp) {
        self.first = self.first.filter(|first| *first < tick);
        self.limit = self.limit.min(tick - INSTANT);
    }
}

impl Iterator for Dates<'_> {
    type Item = Occurrence;

    fn next(&mut self) -> Option<Occurrence> {
        if let Some(run) = self.listed.split_off_first() {
            return Some(run.occurrence);
        }
        let tick = self.first.filter(|tick| *tick <= self.limit)?;
        self.first = self.timetable.ticks(tick).after(tick);
        self.timetable.run_at(tick)
    }
}

impl DoubleEndedIterator for Dates<'_> {
    fn next_back(&mut self) -> Option<Occurrence> {
        if let Some(run) = self.listed.split_off_last() {
            return Some(run.occurrence);
        }
        let first = self.first.filter(|tick| *tick <= self.limit)?;
        let tick = self.timetable.ticks(first).at_or_before(self.limit)?;
        self.stop_before(tick);
        // The last tick of the calendar begins no interval.
        self.timetable.run_at(tick).or_else(|| self.next_back())
    }
}
