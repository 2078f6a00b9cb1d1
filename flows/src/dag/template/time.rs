//! Python's `date` and `datetime`, with the commoner methods of Pendulum's.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Zoned};
use minijinja::value::{DynObject, Object, ObjectRepr, Tuple};
use minijinja::{Error, ErrorKind, State, Value};
use musher::Timestamp;

use super::arguments::{Argument, bind};
use super::invalid;
use super::timedelta::{Shift, TimeDelta};

#[derive(Clone, Debug)]
pub(super) enum Time {
    Date(Date),
    /// A time on a clock, in no zone.
    Naive(DateTime),
    Zoned(Zoned),
}

pub(super) const FIELDS: [&str; 8] =
    ["year", "month", "day", "hour", "minute", "second", "microsecond", "tzinfo"];

impl Time {
    pub(super) fn at(time: Timestamp, zone: &str) -> Result<Self, Error> {
        let time = jiff::Timestamp::try_from(std::time::SystemTime::from(time)).map_err(invalid)?;
        Ok(Self::Zoned(time.to_zoned(zone_named(zone)?)))
    }

    pub(super) fn on_clock(clock: DateTime, zone: Option<&str>) -> Result<Self, Error> {
        zone.map_or(Ok(Self::Naive(clock)), |zone| Self::in_zone(clock, &zone_named(zone)?))
    }

    /// As in Pendulum, a time that a change of offset skips or repeats is taken as the later one.
    fn in_zone(clock: DateTime, zone: &TimeZone) -> Result<Self, Error> {
        zone.to_ambiguous_zoned(clock).later().map(Self::Zoned).map_err(invalid)
    }

    pub(super) fn clock(&self) -> DateTime {
        match self {
            Self::Date(date) => (*date).into(),
            Self::Naive(clock) => *clock,
            Self::Zoned(time) => time.datetime(),
        }
    }

    /// Another of the same kind, and in the same zone.
    pub(super) fn with_clock(&self, clock: DateTime) -> Result<Self, Error> {
        match self {
            Self::Date(_) => Ok(Self::Date(clock.date())),
            Self::Naive(_) => Ok(Self::Naive(clock)),
            Self::Zoned(time) if time.datetime() == clock => Ok(self.clone()),
            Self::Zoned(time) => Self::in_zone(clock, time.time_zone()),
        }
    }

    /// A time in no zone is taken to be the machine's.
    pub(super) fn zoned(&self) -> Result<Zoned, Error> {
        match self {
            Self::Zoned(time) => Ok(time.clone()),
            _ => self.clock().to_zoned(TimeZone::system()).map_err(invalid),
        }
    }

    pub(super) fn order(&self, other: &Self) -> Option<Ordering> {
        self.since(other).map(|length| length.0.cmp(&SignedDuration::ZERO))
    }

    pub(super) fn since(&self, earlier: &Self) -> Option<TimeDelta> {
        match (self, earlier) {
            (Self::Zoned(end), Self::Zoned(start)) => Some(TimeDelta(end.duration_since(start))),
            (Self::Date(_), Self::Date(_)) | (Self::Naive(_), Self::Naive(_)) => {
                Some(TimeDelta(self.clock().duration_since(earlier.clock())))
            }
            _ => None,
        }
    }

    pub(super) fn after(&self, length: SignedDuration) -> Result<Self, Error> {
        match self {
            Self::Zoned(time) => time.checked_add(length).map(Self::Zoned).map_err(invalid),
            _ => self.with_clock(self.clock().checked_add(length).map_err(invalid)?),
        }
    }

    pub(super) fn type_name(&self) -> &'static str {
        match self {
            Self::Date(_) => "date",
            Self::Naive(_) => "datetime with no zone",
            Self::Zoned(_) => "datetime",
        }
    }

    /// Takes the [`FIELDS`] that are given.
    pub(super) fn replace(&self, fields: [Argument; 8]) -> Result<Self, Error> {
        let ([year, month, day, hour, minute, second, microsecond, zone], old) =
            (fields, self.clock());
        let clock = DateTime::new(
            year.whole_or(old.year())?,
            month.whole_or(old.month())?,
            day.whole_or(old.day())?,
            hour.whole_or(old.hour())?,
            minute.whole_or(old.minute())?,
            second.whole_or(old.second())?,
            microsecond.whole_or(old.subsec_nanosecond() / 1000)?.saturating_mul(1000),
        );
        let clock = clock.map_err(invalid)?;
        match zone.value {
            Some(zone) => Self::on_clock(clock, Some(&zone.to_string())),
            None => self.with_clock(clock),
        }
    }

    /// The first moment of its year, month, week, day, hour or minute, and that of the next.
    fn bounds(&self, unit: &str) -> Result<(DateTime, DateTime), Error> {
        let (clock, one) = (self.clock(), Span::new());
        let (date, weekday) = (clock.date(), clock.weekday().to_monday_zero_offset());
        let (start, length) = match unit {
            "year" => (date.first_of_year().into(), one.years(1)),
            "month" => (date.first_of_month().into(), one.months(1)),
            "week" => (date.saturating_sub(one.days(weekday)).into(), one.weeks(1)),
            "day" => (date.into(), one.days(1)),
            "hour" => (date.at(clock.hour(), 0, 0, 0), one.hours(1)),
            "minute" => (date.at(clock.hour(), clock.minute(), 0, 0), one.minutes(1)),
            _ => return Err(invalid(format!("`{unit}` is no unit from `minute` to `year`"))),
        };
        Ok((start, DateTime::checked_add(start, length).map_err(invalid)?))
    }

    fn call_for_time(&self, method: &str, args: &[Value]) -> Result<Option<Self>, Error> {
        let text = |name| bind(args, [name]).and_then(|[it]| Ok(it.required()?.to_string()));
        Ok(Some(match method {
            "date" => Self::Date(self.clock().date()),
            "naive" => Self::Naive(self.clock()),
            "replace" | "set" => {
                let drops_zone = args.last().and_then(|it| it.get_attr("tzinfo").ok());
                let replaced = self.replace(bind(args, FIELDS)?)?;
                match drops_zone.is_some_and(|zone| zone.is_none()) {
                    true => Self::Naive(replaced.clock()),
                    false => replaced,
                }
            }
            "add" => Shift::of_units(args)?.apply(self, 1)?,
            "subtract" => Shift::of_units(args)?.apply(self, -1)?,
            "start_of" => self.with_clock(self.bounds(&text("unit")?)?.0)?,
            "end_of" => {
                let (_, next) = self.bounds(&text("unit")?)?;
                self.with_clock(next.saturating_sub(SignedDuration::from_micros(1)))?
            }
            "in_timezone" | "in_tz" | "astimezone" => {
                Self::Zoned(self.zoned()?.with_time_zone(zone_named(&text("tz")?)?))
            }
            _ => return Ok(None),
        }))
    }
}

fn zone_named(name: &str) -> Result<TimeZone, Error> {
    let known: musher::schedule::Zone = name.parse().map_err(invalid)?;
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(known.to_string()).map_err(invalid)
}

impl From<Time> for Value {
    fn from(time: Time) -> Self {
        Self::from_object(time)
    }
}

impl Object for Time {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let clock = self.clock();
        Some(match key.as_str()? {
            "year" => clock.year().into(),
            "month" => clock.month().into(),
            "day" => clock.day().into(),
            "quarter" => ((clock.month() + 2) / 3).into(),
            "day_of_week" => clock.weekday().to_monday_zero_offset().into(),
            "day_of_year" => clock.day_of_year().into(),
            "week_of_year" => clock.iso_week_date().week().into(),
            "days_in_month" => clock.days_in_month().into(),
            _ if matches!(**self, Self::Date(_)) => return None,
            "hour" => clock.hour().into(),
            "minute" => clock.minute().into(),
            "second" => clock.second().into(),
            "microsecond" => (clock.subsec_nanosecond() / 1000).into(),
            "int_timestamp" => self.zoned().ok()?.timestamp().as_second().into(),
            "tzinfo" | "tz" | "timezone" | "timezone_name" => self.zone_name().into(),
            _ => return None,
        })
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        method: &str,
        args: &[Value],
    ) -> Result<Value, Error> {
        if let Some(time) = self.call_for_time(method, args)? {
            return Ok(time.into());
        }
        if let Some(text) = self.call_for_text(method, args)? {
            return Ok(text.into());
        }
        let week_date = self.clock().iso_week_date();
        let weekday = week_date.weekday().to_monday_one_offset();
        Ok(match method {
            "timestamp" => (self.zoned()?.timestamp().as_microsecond() as f64 / 1e6).into(),
            "weekday" => (weekday - 1).into(),
            "isoweekday" => weekday.into(),
            "isocalendar" => {
                Tuple::new(vec![week_date.year().into(), week_date.week().into(), weekday.into()])
                    .into()
            }
            _ => return Err(ErrorKind::UnknownMethod.into()),
        })
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        self.order(other.downcast_ref()?)
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iso(' '))
    }
}
