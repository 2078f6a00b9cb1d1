//! Times as text, and text as times.

use std::sync::LazyLock;

use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime::{self, BrokenDownTime};
use minijinja::{Error, Value};
use regex::{Captures, Regex};

use super::arguments::bind;
use super::invalid;
use super::time::Time;

/// The tokens of Pendulum's `format`, each with its directive for `strftime`.
const TOKENS: [(&str, &str); 27] = [
    ("YYYY", "%Y"),
    ("YY", "%y"),
    ("Q", "%q"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("M", "%-m"),
    ("DDDD", "%j"),
    ("DDD", "%-j"),
    ("DD", "%d"),
    ("D", "%-d"),
    ("dddd", "%A"),
    ("ddd", "%a"),
    ("E", "%u"),
    ("HH", "%H"),
    ("H", "%-H"),
    ("hh", "%I"),
    ("h", "%-I"),
    ("mm", "%M"),
    ("m", "%-M"),
    ("ss", "%S"),
    ("SSSSSS", "%f"),
    ("SSS", "%3f"),
    ("A", "%p"),
    ("ZZ", "%z"),
    ("Z", "%:z"),
    ("X", "%s"),
];

impl Time {
    /// As Python's `isoformat` writes it.
    pub(super) fn iso(&self, separator: char) -> String {
        self.iso_to(separator, "auto").unwrap_or_default()
    }

    fn iso_to(&self, separator: char, precision: &str) -> Result<String, Error> {
        let time = match precision {
            _ if matches!(self, Self::Date(_)) => return self.strftime("%F"),
            "hours" => "%H",
            "minutes" => "%R",
            "seconds" => "%T",
            "auto" if self.clock().subsec_nanosecond() == 0 => "%T",
            "milliseconds" => "%T.%3f",
            "auto" | "microseconds" => "%T.%f",
            _ => return Err(invalid(format!("`{precision}` is no `timespec`"))),
        };
        Ok(format!("{}{separator}{}", self.strftime("%F")?, self.strftime(&format!("{time}%:z"))?))
    }

    pub(super) fn strftime(&self, pattern: &str) -> Result<String, Error> {
        static DIRECTIVE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("%(?::z|.)").ok());
        let has_zone = matches!(self, Self::Zoned(_));
        let as_in_python = |found: &Captures<'_>| match &found[0] {
            "%f" => "%6f".into(),
            "%c" => "%a %b %e %T %Y".into(),
            "%x" => "%m/%d/%y".into(),
            "%X" => "%T".into(),
            "%r" => "%I:%M:%S %p".into(),
            "%z" | "%:z" | "%Z" if !has_zone => String::new(),
            other => other.to_owned(),
        };
        let pattern =
            DIRECTIVE.as_ref().map_or(pattern.into(), |it| it.replace_all(pattern, as_in_python));
        strtime::format(&*pattern, &self.zoned()?).map_err(invalid)
    }

    /// Pendulum's `format`. A token that is not known is refused, and never printed as it is.
    fn format(&self, pattern: &str) -> Result<String, Error> {
        let (mut rest, mut directives) = (pattern, String::new());
        while let Some(next) = rest.chars().next() {
            let run = rest.len() - rest.trim_start_matches(next).len();
            let (token, after) = match rest.split_once(']') {
                Some((literal, after)) if next == '[' => (literal, after),
                _ => rest.split_at(run),
            };
            let known = TOKENS.iter().find(|it| it.0 == token && !after.starts_with('o'));
            directives += &match known {
                Some((_, directive)) => (*directive).into(),
                None if "YQMDdEeHhmsSAaZzXxLWwGgk\\".contains(next) => {
                    return Err(invalid(format!(
                        "`{token}` is not supported here; use `strftime`"
                    )));
                }
                None => token.trim_start_matches('[').replace('%', "%%"),
            };
            rest = after;
        }
        self.strftime(&directives)
    }

    pub(super) fn zone_name(&self) -> Option<String> {
        let Self::Zoned(time) = self else { return None };
        time.time_zone().iana_name().map(Into::into).or_else(|| self.strftime("%:z").ok())
    }

    /// Python's `repr`, which is how it prints inside a list.
    pub(super) fn repr(&self) -> String {
        let clock = self.clock();
        let date = format!("{}, {}, {}", clock.year(), clock.month(), clock.day());
        let time = format!("{}, {}", clock.hour(), clock.minute());
        let seconds = match clock.subsec_nanosecond() / 1000 {
            0 if clock.second() == 0 && matches!(self, Self::Naive(_)) => String::new(),
            0 => format!(", {}", clock.second()),
            micros => format!(", {}, {micros}", clock.second()),
        };
        match (self, self.zone_name()) {
            (Self::Date(_), _) => format!("datetime.date({date})"),
            (_, None) => format!("datetime.datetime({date}, {time}{seconds})"),
            (_, Some(zone)) => {
                format!("DateTime({date}, {time}{seconds}, tzinfo=Timezone('{zone}'))")
            }
        }
    }

    pub(super) fn call_for_text(
        &self,
        method: &str,
        args: &[Value],
    ) -> Result<Option<String>, Error> {
        let spelt = match method {
            "strftime" => self.strftime(bind(args, ["format"])?[0].text()?),
            "format" => self.format(bind(args, ["fmt"])?[0].text()?),
            "isoformat" => {
                let [separator, precision] = bind(args, ["sep", "timespec"])?;
                let separator = separator.text_or("T")?.parse().map_err(invalid)?;
                self.iso_to(separator, precision.text_or("auto")?)
            }
            "to_date_string" => self.strftime("%F"),
            "to_time_string" => self.strftime("%T"),
            "to_datetime_string" => self.strftime("%F %T"),
            "to_rfc3339_string" => Ok(self.iso('T')),
            "to_iso8601_string" if self.zone_name().is_some_and(|zone| zone == "UTC") => {
                Ok(self.iso('T').replace("+00:00", "Z"))
            }
            "to_iso8601_string" => Ok(self.iso('T')),
            _ => return Ok(None),
        };
        spelt.map(Some)
    }

    /// Python's `strptime`, in which what is not given is that of 1 January 1900.
    pub(super) fn strptime(text: &str, pattern: &str) -> Result<Self, Error> {
        let text = match text.strip_suffix('Z').filter(|_| pattern.ends_with("%z")) {
            Some(in_utc) => format!("{in_utc}+0000"),
            None => text.into(),
        };
        let parsed = BrokenDownTime::parse(pattern, &text).or_else(|error| {
            BrokenDownTime::parse(pattern.replace("%z", "%:z"), &text).map_err(|_| invalid(error))
        })?;
        let date = parsed.to_date().or_else(|_| {
            let (month, day) = (parsed.month().unwrap_or(1), parsed.day().unwrap_or(1));
            Date::new(parsed.year().unwrap_or(1900), month, day)
        });
        let clock = date.map_err(invalid)?.to_datetime(parsed.to_time().map_err(invalid)?);
        Ok(Self::with_offset(clock, parsed.offset()))
    }

    /// Python's `fromisoformat`.
    pub(super) fn parse_iso(text: &str) -> Result<Self, Error> {
        let pieces = jiff::fmt::temporal::Pieces::parse(text).map_err(invalid)?;
        let clock = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        Ok(Self::with_offset(clock, pieces.to_numeric_offset()))
    }

    fn with_offset(clock: DateTime, offset: Option<jiff::tz::Offset>) -> Self {
        let zoned = offset.and_then(|offset| clock.to_zoned(offset.to_time_zone()).ok());
        zoned.map_or(Self::Naive(clock), Self::Zoned)
    }
}
