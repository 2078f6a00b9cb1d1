//! Dates, times and durations as people type them.

use std::time::Duration;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Span, SpanRelativeTo};
use musher_storage::Timestamp;

use super::{Zone, from_jiff};
use crate::model::Error;

/// Orders of a date's words that can be read in only one way.
const PLAIN_ORDERS: [&str; 7] =
    ["%Y %m %d", "%Y %b %d", "%Y %B %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"];

const CLOCKS: [&str; 6] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%H%M%S", "%H%M"];

const UNREADABLE: &str = "is not a date; write it as `2021-03-07` or `2021-03-07 08:30`";

/// Reads a date, with or without a time of day. One that names no zone or offset is in `zone`.
///
/// It takes `2021-03-07T08:30:00Z`, `2021/3/7 8:30`, `20210307`, `7 March 2021`,
/// `Mar 7, 2021 8:30 pm`, `25.12.2021`, `now`, `today`, `yesterday` and `tomorrow`. It refuses
/// what could mean two things: `03/07/2021`, a short year, and an hour that the clocks repeat.
pub fn parse_time(text: &str, zone: &Zone, now: Timestamp) -> Result<Timestamp, Error> {
    let text = text.trim();
    if text.eq_ignore_ascii_case("now") {
        return Ok(now);
    }
    let time = text.parse().or_else(|_| read(text, zone, zone.at(now).date()));
    time.and_then(|time| from_jiff(time).ok_or("is before 1970; choose a later date".into()))
        .map_err(|problem| Error::Invalid(format!("`{text}` {problem}")))
}

/// Reads a fixed length of time, such as `10m`, `2 hours`, `1d` or `PT600S`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration, Error> {
    let text = text.trim();
    let refuse = |problem| Error::Invalid(format!("`{text}` {problem}"));
    let span = text.parse::<Span>().or_else(|_| text.to_lowercase().parse());
    let span = span.map_err(|_| refuse("is not a duration; write it as `90s`, `10m` or `1d`"))?;
    let length = span.to_duration(SpanRelativeTo::days_are_24_hours());
    let length = length.map_err(|_| refuse("has no fixed length; use days, or a cron schedule"))?;
    length.try_into().map_err(|_| refuse("is negative; give a length of time"))
}

fn read(text: &str, zone: &Zone, today: Date) -> Result<jiff::Timestamp, String> {
    let (text, named_zone) = split_zone(text);
    let (date, clock) = split_clock(text);
    let time = match clock.replace(char::is_whitespace, "").as_str() {
        "" => Time::midnight(),
        clock => (CLOCKS.iter().find_map(|format| Time::strptime(format, clock).ok()))
            .ok_or("has no such time of day; write it as `08:30` or `20:30:00`")?,
    };
    let date = read_date(date, today)?;
    place(date.to_datetime(time), named_zone.as_ref().unwrap_or(&zone.rules))
}

/// Takes a closing `Z`, `UTC`, `+09:00` or `Asia/Seoul` off the text.
fn split_zone(text: &str) -> (&str, Option<TimeZone>) {
    let by_name = text.rsplit_once(' ').filter(|(_, name)| name.starts_with(char::is_alphabetic));
    let by_offset = text.rfind(['+', '-']).map(|sign| text.split_at(sign));
    let by_offset = by_offset.filter(|(before, _)| !split_clock(before).1.is_empty());
    let by_letter = text.strip_suffix(['Z', 'z']).map(|before| (before, "UTC"));
    let parse = |(before, name): (_, &str)| Some((before, Some(name.parse::<Zone>().ok()?.rules)));
    [by_name, by_offset, by_letter].into_iter().flatten().find_map(parse).unwrap_or((text, None))
}

fn split_clock(text: &str) -> (&str, &str) {
    let is_digit = |c: char| c.is_ascii_digit();
    let at_colon = text.find(':').map(|colon| text[..colon].trim_end_matches(is_digit).len());
    let after_t = text.find('T').filter(|at| text[..*at].ends_with(is_digit)).map(|at| at + 1);
    match after_t.or(at_colon).map(|at| text.split_at(at)) {
        Some((date, clock)) => (date.strip_suffix('T').unwrap_or(date), clock),
        None => (text, ""),
    }
}

fn read_date(text: &str, today: Date) -> Result<Date, String> {
    let text = text.to_lowercase();
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !is_filler(word));
    let words: Vec<_> = words.map(without_ordinal).collect();
    let joined = words.join(" ");
    let parse = |format| Date::strptime(format, &joined).ok().filter(|date| date.year() >= 1000);
    let date = match words[..] {
        ["today"] => Some(today),
        ["yesterday"] => today.yesterday().ok(),
        ["tomorrow"] => today.tomorrow().ok(),
        [digits] if digits.len() == 8 => parse("%Y%m%d"),
        [_, _, _] if words.iter().all(|word| word.len() != 4 || word.parse::<u16>().is_err()) => {
            return Err("has no four-digit year; write it as `2021-03-07`".into());
        }
        [_, _, _] => match (parse("%d %m %Y"), parse("%m %d %Y")) {
            (Some(one), Some(other)) if one != other => {
                return Err(format!("is ambiguous; write `{one}` or `{other}`"));
            }
            (one, other) => one.or(other).or_else(|| PLAIN_ORDERS.into_iter().find_map(parse)),
        },
        _ => None,
    };
    date.ok_or(UNREADABLE.into())
}

fn is_filler(word: &str) -> bool {
    let days = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    ["", "at", "of"].contains(&word) || word.len() >= 3 && days.iter().any(|d| d.starts_with(word))
}

fn without_ordinal(word: &str) -> &str {
    let number = ["st", "nd", "rd", "th"].iter().find_map(|suffix| word.strip_suffix(suffix));
    number.filter(|number| number.parse::<u8>().is_ok()).unwrap_or(word)
}

/// A time that the clocks skip moves forward, as a cron tick does.
fn place(clock: DateTime, zone: &TimeZone) -> Result<jiff::Timestamp, String> {
    let time = zone.to_ambiguous_timestamp(clock);
    if let AmbiguousOffset::Fold { before, after } = time.offset() {
        return Err(format!("happens twice as the clocks go back; add `{before}` or `{after}`"));
    }
    time.later().map_err(|_| UNREADABLE.into())
}
