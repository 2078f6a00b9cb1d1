//! Timetables that are valid, but seldom what was meant.

use std::time::Duration;

use musher_storage::Timestamp;
use serde::Serialize;

use super::{Cadence, Cron, Occurrence, Timetable, Zone};

/// Daily, on the day that the clocks go forward.
const ABOUT_A_DAY: Duration = Duration::from_secs(23 * 3600);

/// A way in which a timetable is likely to surprise its author.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Trap {
    /// Its kind: `six-fields`, `ds-differs`, `late-first-run` or `never-runs`.
    pub code: &'static str,
    /// What will happen, and what to do about it.
    pub message: String,
}

impl Timetable {
    /// What may surprise someone who reads this timetable at `now`, and lives in `reader`.
    pub fn traps(&self, now: Timestamp, reader: &Zone) -> Vec<Trap> {
        let cron = if let Cadence::Cron(cron) = &self.cadence { Some(cron) } else { None };
        let found = [
            ("six-fields", cron.and_then(six_fields)),
            ("ds-differs", self.ds_differs(now, reader)),
            ("late-first-run", self.late_first_run(now)),
            ("never-runs", self.never_runs(now)),
        ];
        found.into_iter().filter_map(|(code, it)| Some(Trap { code, message: it? })).collect()
    }

    fn ds_differs(&self, now: Timestamp, reader: &Zone) -> Option<String> {
        let run = self.next(None, now).filter(|run| self.is_daily_or_rarer(run))?;
        let is_local = self.zone != Zone::utc();
        let place = if is_local { &self.zone } else { reader };
        let ds = Zone::utc().at(run.logical_date).date();
        let expected = place.at(run.logical_date).date();
        let shift = (expected.duration_since(ds).as_hours() / 24).signum();
        let name = match shift {
            0 => return None,
            _ if is_local => "local_ds",
            1 => "tomorrow_ds",
            _ => "yesterday_ds",
        };
        let (fires, fire_day) = (place.format(run.run_after), place.at(run.run_after).date());
        let mut message = format!(
            "`ds` is a date in UTC: the run that fires at {fires} has `ds` {ds}, though its \
             logical date in {place} is {expected}. That is `{name}`"
        );
        if fire_day != expected {
            message += &format!(
                "; the day on which it fires there, {fire_day}, is \
                 `data_interval_end.in_timezone('{place}') | ds`"
            );
        }
        if !is_local {
            message += &format!(". Or write the schedule in {place} time, and use `local_ds`");
        }
        Some(message)
    }

    fn is_daily_or_rarer(&self, run: &Occurrence) -> bool {
        let next = self.ticks(run.run_after).after(run.run_after);
        next.is_some_and(|next| next.since(run.run_after) >= ABOUT_A_DAY)
    }

    fn late_first_run(&self, now: Timestamp) -> Option<String> {
        let day = |time| self.zone.at(time).date();
        let first = self.next(None, now).filter(|_| self.joins_ticks())?;
        let has_begun = self.start <= now || day(self.start) == day(now);
        (has_begun && day(first.run_after) > day(now) && self.is_daily_or_rarer(&first)).then(
            || {
                format!(
                    "nothing runs until {}, because a run fires at the end of its interval. For a \
                 run today, start an interval earlier, or fire at the tick",
                    self.zone.format(first.run_after)
                )
            },
        )
    }

    fn never_runs(&self, now: Timestamp) -> Option<String> {
        let end =
            self.end.filter(|_| !matches!(self.cadence, Cadence::Never | Cadence::Custom(_)))?;
        let remedy = match self.clone().catchup(true).next(None, now) {
            _ if self.next(None, now).is_some() => return None,
            Some(_) => "it has passed and catch-up is off; turn catch-up on, or backfill",
            None => "it comes before the first tick; move it later",
        };
        Some(format!("nothing will run: the end date is {}, and {remedy}", self.zone.format(end)))
    }
}

/// Seconds come last. Quartz and Spring put them first, and a stray `*` is easy to miss.
fn six_fields(cron: &Cron) -> Option<String> {
    let text = cron.to_string();
    let fields: Vec<_> = text.split(' ').collect();
    if !matches!(fields[..], [_, _, _, _, _, "*" | "?"] | [_, _, _, "?", _, _]) {
        return None;
    }
    let offer = |five: &[&str]| {
        let meant: Cron = five.join(" ").parse().ok()?;
        Some(format!("`{meant}` ({})", meant.in_words()))
    };
    let mut message = format!(
        "`{text}` has six fields, and the last is seconds: it fires {}, {} times a day. You \
         probably meant {}",
        cron.in_words(),
        cron.ticks_per_day(),
        offer(&fields[..5])?
    );
    if let Some(quartz) = offer(&fields[1..]) {
        message += &format!("; or, if seconds were meant to come first, {quartz}");
    }
    Some(message)
}
