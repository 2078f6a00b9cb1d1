//! Lengths of time, and arithmetic on times.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, Span};
use minijinja::value::{DynObject, Object, ObjectRepr};
use minijinja::{Error, ErrorKind, State, Value};

use super::arguments::{bind, number, whole};
use super::invalid;
use super::operators::floor_division;
use super::time::Time;
use super::values::of_whole;

const DAY_MICROS: i128 = 86_400_000_000;

/// Python's `timedelta`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TimeDelta(pub(super) SignedDuration);

impl TimeDelta {
    pub(super) fn new(args: &[Value]) -> Result<Self, Error> {
        let names =
            ["days", "seconds", "microseconds", "milliseconds", "minutes", "hours", "weeks"];
        let units = [864e8, 1e6, 1.0, 1e3, 6e7, 36e8, 6048e8];
        let amounts = bind(args, names)?.into_iter().zip(units);
        Self::rounded(
            amounts.map(|(it, unit)| Ok(it.number_or_zero()? * unit)).sum::<Result<_, Error>>()?,
        )
    }

    fn rounded(micros: f64) -> Result<Self, Error> {
        Self::of_micros(micros.is_finite().then(|| micros.round_ties_even() as i128))
    }

    fn of_micros(micros: Option<i128>) -> Result<Self, Error> {
        let micros = micros.and_then(|micros| micros.try_into().ok());
        micros
            .map(|it| Self(SignedDuration::from_micros(it)))
            .ok_or_else(|| invalid("a `timedelta` is out of range"))
    }

    /// Days, seconds and microseconds, of which only the days can be negative.
    fn parts(self) -> [i128; 3] {
        let micros = self.0.as_micros();
        let rest = micros.rem_euclid(DAY_MICROS);
        [micros.div_euclid(DAY_MICROS), rest / 1_000_000, rest % 1_000_000]
    }

    pub(super) fn repr(self) -> String {
        let parts = ["days", "seconds", "microseconds"].into_iter().zip(self.parts());
        let parts: Vec<_> =
            parts.filter(|it| it.1 != 0).map(|(unit, it)| format!("{unit}={it}")).collect();
        format!(
            "datetime.timedelta({})",
            if parts.is_empty() { "0".into() } else { parts.join(", ") }
        )
    }

    fn apply(self, name: &str, other: &Value) -> Result<Option<Value>, Error> {
        let micros = self.0.as_micros();
        let length = other.downcast_object_ref::<Self>().map(|it| it.0.as_micros());
        let divide =
            |by| floor_division(micros, by).ok_or_else(|| invalid("a length is divided by zero"));
        let outcome = match (name, length, whole(other), number(other)) {
            ("+", Some(length), ..) => Self::of_micros(Some(micros + length)),
            ("-", Some(length), ..) => Self::of_micros(Some(micros - length)),
            ("%", Some(length), ..) => Self::of_micros(Some(divide(length)?.1)),
            ("//", Some(length), ..) => return Ok(Some(of_whole(divide(length)?.0))),
            ("/", Some(length), ..) => {
                return divide(length).map(|_| Some((micros as f64 / length as f64).into()));
            }
            ("//", _, Some(parts), _) => Self::of_micros(Some(divide(parts)?.0)),
            ("*", _, Some(times), _) => Self::of_micros(micros.checked_mul(times)),
            ("*", _, _, Some(times)) => Self::rounded(micros as f64 * times),
            ("/", _, _, Some(parts)) => Self::rounded(micros as f64 / parts),
            _ => return Ok(None),
        };
        Ok(Some(outcome?.into()))
    }
}

/// Gives `None` if the operator does not work on such values.
pub(super) fn apply(name: &str, left: &Value, right: &Value) -> Result<Option<Value>, Error> {
    let is_time = |value: &Value| value.downcast_object_ref::<Time>().is_some();
    let is_turned = name == "+" && is_time(right) || name == "*" && number(left).is_some();
    let (left, right) = if is_turned { (right, left) } else { (left, right) };
    if let Some(length) = left.downcast_object_ref::<TimeDelta>() {
        return length.apply(name, right);
    }
    let (Some(time), "+" | "-") = (left.downcast_object_ref::<Time>(), name) else {
        return Ok(None);
    };
    let sign = if name == "+" { 1 } else { -1 };
    if let Some(length) = right.downcast_object_ref::<TimeDelta>() {
        let length = match time {
            Time::Date(_) => TimeDelta::of_micros(Some(length.parts()[0] * DAY_MICROS))?,
            _ => *length,
        };
        return Ok(Some(time.after(length.0 * sign)?.into()));
    }
    if let Some(shift) = right.downcast_object_ref::<Shift>() {
        return Ok(Some(shift.apply(time, sign)?.into()));
    }
    let earlier = right.downcast_object_ref().filter(|_| name == "-");
    Ok(earlier.and_then(|earlier| time.since(earlier)).map(Value::from))
}

impl From<TimeDelta> for Value {
    fn from(length: TimeDelta) -> Self {
        Self::from_object(length)
    }
}

impl Object for TimeDelta {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        !self.0.is_zero()
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let index =
            ["days", "seconds", "microseconds"].iter().position(|it| key.as_str() == Some(it))?;
        Some(of_whole(self.parts()[index]))
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        method: &str,
        _: &[Value],
    ) -> Result<Value, Error> {
        Ok(match method {
            "total_seconds" => (self.0.as_micros() as f64 / 1e6).into(),
            "in_seconds" => self.0.as_secs().into(),
            "in_minutes" => self.0.as_mins().into(),
            "in_hours" => self.0.as_hours().into(),
            _ => return Err(ErrorKind::UnknownMethod.into()),
        })
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        Some(self.0.cmp(&other.downcast_ref::<Self>()?.0))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [days, seconds, micros] = self.parts();
        if days != 0 {
            write!(f, "{days} day{}, ", if days.abs() == 1 { "" } else { "s" })?;
        }
        write!(f, "{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
        if micros == 0 { Ok(()) } else { write!(f, ".{micros:06}") }
    }
}

/// A step on the calendar: what Pendulum's `add` takes, or dateutil's `relativedelta`.
#[derive(Debug)]
pub(super) struct Shift {
    months: i32,
    days: i32,
    time: TimeDelta,
    /// The month and the day to go to. A day that the month lacks is its last.
    month: Option<i8>,
    day: Option<i8>,
}

impl Shift {
    pub(super) fn of_units(args: &[Value]) -> Result<Self, Error> {
        let names = [
            "years",
            "months",
            "weeks",
            "days",
            "hours",
            "minutes",
            "seconds",
            "microseconds",
            "month",
            "day",
        ];
        let [years, months, weeks, days, hours, minutes, seconds, micros, month, day] =
            bind(args, names)?;
        let seconds = hours.number_or_zero()? * 3600.0
            + minutes.number_or_zero()? * 60.0
            + seconds.number_or_zero()?;
        Ok(Self {
            months: months
                .whole_or(0_i32)?
                .saturating_add(years.whole_or(0_i32)?.saturating_mul(12)),
            days: days.whole_or(0_i32)?.saturating_add(weeks.whole_or(0_i32)?.saturating_mul(7)),
            time: TimeDelta::rounded(seconds * 1e6 + micros.number_or_zero()?)?,
            month: month.value.is_some().then(|| month.whole()).transpose()?,
            day: day.value.is_some().then(|| day.whole()).transpose()?,
        })
    }

    /// With days or months in it, the whole step is made on the clock, as in Pendulum.
    pub(super) fn apply(&self, time: &Time, sign: i32) -> Result<Time, Error> {
        let Self { months, days, time: TimeDelta(length), month, day } = *self;
        if (months, days, month, day) == (0, 0, None, None) {
            return time.after(length * sign);
        }
        let step = || {
            let old = time.clock();
            let first = old.first_of_month().with().month(month.unwrap_or(old.month())).build()?;
            let first =
                first.checked_add(Span::new().try_months(i64::from(months) * i64::from(sign))?)?;
            let placed =
                first.with().day(day.unwrap_or(old.day()).min(first.days_in_month())).build()?;
            placed
                .checked_add(Span::new().try_days(i64::from(days) * i64::from(sign))?)?
                .checked_add(length * sign)
        };
        time.with_clock(step().map_err(invalid)?)
    }
}

impl Object for Shift {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}
