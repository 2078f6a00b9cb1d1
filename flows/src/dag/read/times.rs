//! Durations, zones and dates, in each of dag-factory's spellings.

use std::time::Duration;

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use musher::Timestamp;
use musher::schedule::{Zone, parse_duration, parse_time};

use super::keys::Setting;
use super::values::Typed;
use crate::dag::data::Data;
use crate::dag::scalar;

/// In the order of `timedelta`'s arguments, each with its microseconds.
const UNITS: [(&str, f64); 7] = [
    ("days", 86_400e6),
    ("seconds", 1e6),
    ("microseconds", 1.0),
    ("milliseconds", 1e3),
    ("minutes", 60e6),
    ("hours", 3600e6),
    ("weeks", 604_800e6),
];

/// A date as a file gives it.
pub(super) enum Written {
    /// The time on a clock, and the zone that it names.
    Clock(DateTime, Option<Zone>),
    /// A day, a time before today began such as `2 days`, or another spelling of people's.
    Text(String),
}

impl Typed<'_> {
    /// Of a `timedelta`.
    pub(super) fn length(&self) -> Option<SignedDuration> {
        let mut microseconds = 0.0;
        for (part, (_, unit)) in self.arguments(UNITS.map(|(name, _)| name))?.iter().zip(UNITS) {
            let most = (1e18 / unit).floor();
            microseconds += part.as_ref().map_or(Some(0.0), |it| it.number(-most..=most))? * unit;
        }
        Some(SignedDuration::from_micros(microseconds.round_ties_even() as i64))
    }

    /// Of a `datetime` or a `date`.
    pub(super) fn time(&self) -> Option<(DateTime, Option<Zone>)> {
        let [parts @ .., fraction, tzinfo, tz] = self.arguments([
            "year",
            "month",
            "day",
            "hour",
            "minute",
            "second",
            "microsecond",
            "tzinfo",
            "tz",
        ])?;
        let number = |part: Option<Setting<'_>>| part.map_or(Some(0), |it| it.number(0..=999_999));
        let [year, month, day, hour, minute, second] = parts.map(number);
        let text = format!(
            "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}",
            year?,
            month?,
            day?,
            hour?,
            minute?,
            second?,
            number(fraction)?
        );
        let Ok(time) = text.parse() else {
            let remedy = "give a `year`, a `month` and a `day` that exist";
            let message = format!("there is no such time as {text:.19}");
            return self.keys.reader.refuse(self.keys.place, "bad-date", message, remedy);
        };
        match tzinfo.or(tz) {
            Some(zone) => Some((time, Some(zone.zone()?))),
            None => Some((time, None)),
        }
    }
}

impl Setting<'_> {
    /// A `timedelta`, a number of seconds, or text such as `5m`.
    pub(super) fn duration(&self) -> Option<Duration> {
        let length = match self.typed() {
            Some(typed) if ["timedelta", "duration", "relativedelta"].contains(&typed.class()) => {
                typed.length()?.try_into().ok()
            }
            _ if self.node.scalar().is_none() => {
                return self.expected("a duration such as `5m`, or a `datetime.timedelta`");
            }
            _ => match self.numeral()?.parse() {
                Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
                Err(_) => return self.accept("bad-duration", parse_duration(&self.text()?)),
            },
        };
        length.or_else(|| self.expected("a length of time"))
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        let limit = self.duration()?;
        if limit.is_zero() { self.expected("more than zero, or leave it out") } else { Some(limit) }
    }

    pub(super) fn zone(&self) -> Option<Zone> {
        let named = match self.typed() {
            Some(typed) => typed.arguments(["key", "name"])?.into_iter().flatten().next(),
            None => None,
        };
        let named = named.as_ref().unwrap_or(self);
        named.accept("unknown-zone", named.text()?.parse())
    }

    pub(super) fn written_time(&self) -> Option<Written> {
        match self.typed() {
            Some(typed) if typed.class().eq_ignore_ascii_case("datetime") => {
                typed.time().map(|(time, zone)| Written::Clock(time, zone))
            }
            Some(typed) if typed.class().eq_ignore_ascii_case("date") => {
                Some(Written::Text(typed.time()?.0.date().to_string()))
            }
            _ if self.node.scalar().is_none() => {
                self.expected("a date such as `2021-03-07`, or a `datetime.datetime`")
            }
            _ => {
                let text = self.text()?;
                Some(clock(&text).unwrap_or(Written::Text(text)))
            }
        }
    }
}

impl Written {
    /// `zone` is for one that names none.
    pub(super) fn time(&self, zone: &Zone, now: Timestamp) -> Result<Timestamp, musher::Error> {
        match self {
            Self::Clock(time, own) => {
                let whole = time.strftime("%F %T").to_string();
                let fraction = Duration::from_nanos(time.subsec_nanosecond().unsigned_abs().into());
                Ok(parse_time(&whole, own.as_ref().unwrap_or(zone), now)? + fraction)
            }
            Self::Text(text) => match parse_duration(text.trim_end_matches("ago")) {
                Ok(span) => parse_time("today", zone, now).map(|today| today - span),
                Err(_) => parse_time(text, zone, now),
            },
        }
    }

    /// What dag-factory keeps of it: not its zone, and of a length of time only the first unit.
    pub(super) fn as_dag_factory_reads(&self) -> Self {
        match self {
            Self::Clock(time, _) => Self::Clock(*time, None),
            Self::Text(text) => {
                let first = text.split_whitespace().take(2).collect::<Vec<_>>().join(" ");
                Self::Text(if parse_duration(&first).is_ok() { first } else { text.clone() })
            }
        }
    }
}

/// A time of day in YAML's form, or in ISO 8601's.
fn clock(text: &str) -> Option<Written> {
    if let Some(Data::DateTime(time, offset)) = scalar::resolve(text) {
        return Some(Written::Clock(time, offset.map(|it| it.parse()).transpose().ok()?));
    }
    let pieces = Pieces::parse(text).ok().filter(|it| it.time_zone_annotation().is_none())?;
    let time = pieces.date().to_datetime(pieces.time()?);
    let offset = pieces.to_numeric_offset().map(|offset| offset.to_string().parse());
    Some(Written::Clock(time, offset.transpose().ok()?))
}
