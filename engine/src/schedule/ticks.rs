//! The ticks of any cadence.

use std::time::Duration;

use musher_storage::Timestamp;

use super::time::{INSTANT, from_jiff, to_jiff};
use super::{Cadence, Zone};

/// A rising row of instants. Fixed steps run both ways from `anchor`. A custom cadence has none.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticks<'a> {
    pub(super) cadence: &'a Cadence,
    pub(super) zone: &'a Zone,
    pub(super) anchor: Timestamp,
}

impl Ticks<'_> {
    pub(super) fn after(&self, time: Timestamp) -> Option<Timestamp> {
        match self.cadence {
            Cadence::Cron(cron) => from_jiff(cron.tick_after(&self.zone.rules, to_jiff(time))?),
            Cadence::Every(step) => self.step_from(time, *step, 1),
            Cadence::Once => Some(self.anchor).filter(|tick| *tick > time),
            Cadence::Never | Cadence::Custom(_) => None,
        }
    }

    pub(super) fn at_or_after(&self, time: Timestamp) -> Option<Timestamp> {
        match self.cadence {
            Cadence::Cron(cron) => {
                let just_before = to_jiff(time).checked_sub(INSTANT).ok()?;
                from_jiff(cron.tick_after(&self.zone.rules, just_before)?)
            }
            _ => self.at_or_before(time).filter(|tick| *tick == time).or_else(|| self.after(time)),
        }
    }

    pub(super) fn at_or_before(&self, time: Timestamp) -> Option<Timestamp> {
        match self.cadence {
            Cadence::Cron(_) => self.search_back(time),
            Cadence::Every(step) => self.step_from(time, *step, 0),
            Cadence::Once => Some(self.anchor).filter(|tick| *tick <= time),
            Cadence::Never | Cadence::Custom(_) => None,
        }
    }

    pub(super) fn before(&self, time: Timestamp) -> Option<Timestamp> {
        self.at_or_before(time - INSTANT).filter(|tick| *tick < time)
    }

    /// Counts the ticks from `first`, which is one, to `last`.
    pub(super) fn count(&self, first: Timestamp, last: Timestamp) -> u64 {
        match self.cadence {
            _ if last < first => 0,
            Cadence::Cron(cron) => {
                cron.count_ticks(&self.zone.rules, to_jiff(first), to_jiff(last))
            }
            Cadence::Every(step) => (last.since(first).as_micros() / micros(*step)) as u64 + 1,
            Cadence::Once | Cadence::Never | Cadence::Custom(_) => 1,
        }
    }

    /// The tick that is `steps` after the last one at or before `time`.
    fn step_from(&self, time: Timestamp, step: Duration, steps: i128) -> Option<Timestamp> {
        let (anchor, step) = (i128::from(self.anchor.as_micros()), micros(step) as i128);
        let index = (i128::from(time.as_micros()) - anchor).div_euclid(step) + steps;
        let tick = Timestamp::from_micros((anchor + index * step).try_into().ok()?);
        Some(tick).filter(|tick| *tick < Timestamp::MAX)
    }

    /// Bisects with the forward search, so that the two directions cannot disagree.
    fn search_back(&self, time: Timestamp) -> Option<Timestamp> {
        let tick_from = |from| self.at_or_after(from).filter(|tick| *tick <= time);
        let mut reaches = (0..40).map(|doublings| Duration::from_secs(1 << doublings));
        let (mut latest, mut end) = (reaches.find_map(|reach| tick_from(time - reach))?, time);
        while end.since(latest) >= Duration::from_secs(1) {
            let middle = latest + end.since(latest) / 2;
            match tick_from(middle) {
                Some(tick) => latest = tick,
                None => end = middle,
            }
        }
        Some(latest)
    }
}

fn micros(step: Duration) -> u128 {
    step.as_micros().max(1)
}
