//! Time zones.

use std::fmt;
use std::str::FromStr;

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use musher_storage::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{INSTANT, from_jiff, to_jiff};
use crate::model::Error;

/// A time zone, parsed from a name such as `Asia/Seoul` or an offset such as `+09:00`.
///
/// Its rules come from the system's database, or from a copy that is compiled in where that lacks them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone {
    name: String,
    pub(in crate::schedule) rules: TimeZone,
}

impl Zone {
    /// Coordinated Universal Time.
    pub fn utc() -> Self {
        Self { name: "UTC".into(), rules: TimeZone::UTC }
    }

    /// What its clocks show at `time`, as in `2021-03-08 00:31:00 KST`.
    pub fn format(&self, time: Timestamp) -> String {
        self.at(time).strftime("%F %T %Z").to_string()
    }

    /// The first and last instants of the day that its clocks show at `time`.
    pub(in crate::schedule) fn day_of(&self, time: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let first = self.at(time).start_of_day().ok()?;
        let next = first.tomorrow().ok()?.start_of_day().ok()?;
        Some((from_jiff(first.timestamp())?, from_jiff(next.timestamp())? - INSTANT))
    }

    pub(in crate::schedule) fn at(&self, time: Timestamp) -> jiff::Zoned {
        to_jiff(time).to_zoned(self.rules.clone())
    }
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        // Some systems leave out older names, such as `US/Eastern`, which a store may hold.
        let rules = TimeZone::get(text).or_else(|_| TimeZoneDatabase::bundled().get(text));
        let rules = rules.or_else(|_| DateTimeParser::new().parse_time_zone(text));
        let rules = rules.map_err(|_| unknown(text))?;
        // `UTC+9` parses as a POSIX rule, in which it means nine hours *behind* UTC.
        let name = rules.iana_name().or(text.starts_with(['+', '-']).then_some(text));
        Ok(Self { name: name.ok_or_else(|| unknown(text))?.into(), rules })
    }
}

fn unknown(text: &str) -> Error {
    let city = |name: &str| name.rsplit('/').next().unwrap_or(name).replace(' ', "_");
    let mut names = jiff::tz::db().available();
    let remedy = match names.find(|name| city(name.as_str()).eq_ignore_ascii_case(&city(text))) {
        Some(name) => format!("write `{name}`"),
        None => "write a name such as `Asia/Seoul` or `UTC`, or an offset such as `+09:00`".into(),
    };
    Error::Invalid(format!("`{text}` is not a time zone; {remedy}"))
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}

impl Serialize for Zone {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Zone {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
    }
}
