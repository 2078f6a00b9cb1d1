//! Times and zones as Oozie writes them, and Java's arithmetic on them.

use std::sync::LazyLock;

use jiff::civil::Date;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Span, Zoned};
use musher::Timestamp;
use musher::schedule::Zone;
use regex::Regex;
use serde::{Deserialize, Serialize};

/// Java's short names for zones, where the time-zone database lacks them.
const SHORT_NAMES: &str = "ACT=Australia/Darwin AET=Australia/Sydney BET=America/Sao_Paulo \
    CST=America/Chicago CTT=Asia/Shanghai ECT=Europe/Paris IST=Asia/Kolkata JST=Asia/Tokyo \
    NST=Pacific/Auckland PST=America/Los_Angeles";

static SPELLING: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let time = r"([0-9]{1,2}):([0-9]{2})(?::00)?";
    let date = r"([0-9]{4})-([0-9]{1,2})-([0-9]{1,2})";
    Regex::new(&format!("(?i)^{date}T{time}(?:Z|([+-])([0-9]{{2}}):?([0-9]{{2}}))$")).ok()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(in crate::oozie) enum Unit {
    Minute,
    Day,
    Week,
    Month,
}

/// Reads a time such as `2009-01-01T08:00Z`. `24:00` is the end of its day.
pub(in crate::oozie) fn parse(text: &str) -> Result<Timestamp, String> {
    let read = || {
        let parts = SPELLING.as_ref()?.captures(text.trim())?;
        let number = |at| parts.get(at).map_or(0, |it| it.as_str().parse().unwrap_or(0_i16));
        let date = Date::new(number(1), number(2) as i8, number(3) as i8).ok()?;
        let minutes =
            Some(number(4) * 60 + number(5)).filter(|it| *it <= 1440 && number(5) < 60)?;
        let sign = if parts.get(6).is_some_and(|it| it.as_str() == "-") { -1 } else { 1 };
        let minutes = minutes - sign * (number(7) * 60 + number(8));
        let midnight = date.to_zoned(TimeZone::UTC).ok()?.timestamp();
        midnight.checked_add(SignedDuration::from_mins(minutes.into())).ok()
    };
    let time = read().ok_or_else(|| format!("`{text}` is not a time like 2009-01-01T08:00Z"))?;
    instant(time).ok_or_else(|| format!("`{text}` is before 1970"))
}

pub(in crate::oozie) fn spell(time: Timestamp) -> String {
    spell_in(time, &Zone::utc())
}

/// As Oozie does, it ends a local time with `Z` too.
pub(super) fn spell_in(time: Timestamp, zone: &Zone) -> String {
    local(time, zone).strftime("%FT%H:%MZ").to_string()
}

/// Reads one of Java's names for a zone, such as `Asia/Seoul`, `PST` or `GMT+05:30`.
pub(in crate::oozie) fn zone(text: &str) -> Result<Zone, String> {
    let upper = text.trim().to_uppercase();
    let mut names = SHORT_NAMES.split(' ').filter_map(|pair| pair.split_once('='));
    let named = names.find(|(short, _)| *short == upper).map(|(_, name)| name);
    let offset = upper.strip_prefix("GMT").filter(|it| it.starts_with(['+', '-']) && it.len() > 2);
    named.or(offset).unwrap_or(text).parse().map_err(|error: musher::Error| error.to_string())
}

pub(in crate::oozie) fn local(time: Timestamp, zone: &Zone) -> Zoned {
    let rules = DateTimeParser::new().parse_time_zone(zone.to_string()).unwrap_or(TimeZone::UTC);
    let time = jiff::Timestamp::from_microsecond(time.as_micros() as i64);
    time.unwrap_or(jiff::Timestamp::MAX).to_zoned(rules)
}

/// Gives `None` before 1970.
pub(super) fn instant(time: jiff::Timestamp) -> Option<Timestamp> {
    time.as_microsecond().try_into().ok().map(Timestamp::from_micros)
}

/// Days and longer units keep the time of day. Where the clocks skip it, Java goes back by the gap.
pub(super) fn add(time: Timestamp, count: i64, unit: Unit, zone: &Zone) -> Option<Timestamp> {
    let later = |minutes: i64| {
        let micros = count.checked_mul(minutes * 60_000_000)?;
        let later = Timestamp::from_micros(time.as_micros().checked_add_signed(micros)?);
        Some(later).filter(|it| *it <= Timestamp::MAX)
    };
    let later = match unit {
        Unit::Minute => return later(1),
        Unit::Day => later(1440)?,
        Unit::Week => later(7 * 1440)?,
        Unit::Month => {
            let span = Span::new().try_months(count).ok()?;
            return instant(local(time, zone).checked_add(span).ok()?.timestamp());
        }
    };
    let (from, to) = (local(time, zone), local(later, zone));
    instant(to.timestamp().checked_add(from.offset().duration_since(to.offset())).ok()?)
}

/// Where the day, the week or the month that holds `time` ends. Weeks begin on Sunday.
pub(super) fn end_of(unit: Unit, time: Timestamp, zone: &Zone) -> Option<Timestamp> {
    let time = local(time, zone);
    let days = match unit {
        Unit::Minute | Unit::Day => 1,
        Unit::Week => 7 - time.weekday().to_sunday_zero_offset(),
        Unit::Month => time.days_in_month() - time.day() + 1,
    };
    let day = time.date().checked_add(Span::new().days(days)).ok()?;
    instant(day.to_zoned(time.time_zone().clone()).ok()?.timestamp())
}

/// Its offset from UTC, and whether that is for daylight saving.
pub(super) fn offset(time: Timestamp, zone: &Zone) -> (Offset, bool) {
    let time = local(time, zone);
    (time.offset(), time.time_zone().to_offset_info(time.timestamp()).dst().is_dst())
}
