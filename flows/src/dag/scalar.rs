//! What a scalar with no quotes round it stands for, in YAML 1.1 as PyYAML reads it.

use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use regex::Regex;

use super::data::Data;

type Pattern = LazyLock<Option<Regex>>;

static INT: Pattern = LazyLock::new(|| {
    whole(r"[-+]?(?:0b[01_]+|0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]*(?::[0-5]?[0-9])*)")
});

static FLOAT: Pattern = LazyLock::new(|| {
    whole(concat!(
        r"(?:[-+]?[0-9][0-9_]*\.|\.[0-9])[0-9_]*(?:[eE][-+][0-9]+)?",
        r"|[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+\.[0-9_]*",
    ))
});

static TIMESTAMP: Pattern = LazyLock::new(|| {
    whole(concat!(
        r"([0-9]{4})-([0-9]{1,2})-([0-9]{1,2})",
        r"(?:(?:[Tt]|[ \t]+)([0-9]{1,2}):([0-9]{2}):([0-9]{2})(?:\.([0-9]*))?",
        r"(?:[ \t]*(?:(Z)|([-+])([0-9]{1,2})(?::([0-9]{2}))?))?)?",
    ))
});

fn whole(pattern: &str) -> Option<Regex> {
    Regex::new(&format!("^(?:{pattern})$")).ok()
}

/// Gives `None` for a date that does not exist, or a number that is empty or has over 127 bits.
pub(super) fn resolve(text: &str) -> Option<Data> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Data::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Data::Bool(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => {
            Data::Bool(false)
        }
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Data::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Data::Float(f64::NEG_INFINITY),
        ".nan" | ".NaN" | ".NAN" => Data::Float(f64::NAN),
        _ if !text.starts_with(|it: char| it.is_ascii_digit() || "+-.".contains(it)) => text.into(),
        _ if INT.as_ref()?.is_match(text) => Data::Int(int(text)?),
        _ if FLOAT.as_ref()?.is_match(text) => Data::Float(float(text)?),
        _ => timestamp(text)?,
    })
}

/// Whether it is negative, and its digits.
fn unsigned(text: &str) -> (bool, String) {
    (text.starts_with('-'), text.trim_start_matches(['+', '-']).replace('_', ""))
}

fn int(text: &str) -> Option<i128> {
    let (is_negative, digits) = unsigned(text);
    let size = match digits.as_bytes() {
        [b'0', b'b', ..] => i128::from_str_radix(&digits[2..], 2).ok()?,
        [b'0', b'x', ..] => i128::from_str_radix(&digits[2..], 16).ok()?,
        [b'0', ..] => i128::from_str_radix(&digits, 8).ok()?,
        // `1:30` is in base 60.
        _ => digits
            .split(':')
            .try_fold(0_i128, |sum, part| sum.checked_mul(60)?.checked_add(part.parse().ok()?))?,
    };
    Some(if is_negative { -size } else { size })
}

fn float(text: &str) -> Option<f64> {
    let (is_negative, digits) = unsigned(text);
    let (mut size, mut unit) = (0.0, 1.0);
    for part in digits.rsplit(':') {
        size += part.parse::<f64>().ok()? * unit;
        unit *= 60.0;
    }
    Some(if is_negative { -size } else { size })
}

/// Gives the text itself if it is not shaped like one.
fn timestamp(text: &str) -> Option<Data> {
    let found = TIMESTAMP.as_ref()?.captures(text);
    // Only with a time may the month and the day have one digit.
    let Some(found) = found.filter(|it| it.get(4).is_some() || text.len() == 10) else {
        return Some(text.into());
    };
    let part = |group| found.get(group).map_or("", |it| it.as_str());
    let number = |group| part(group).parse::<i8>().unwrap_or(0);
    let year = part(1).parse().ok().filter(|year| *year > 0)?;
    let date = Date::new(year, number(2), number(3)).ok()?;
    if part(4).is_empty() {
        return Some(Data::Date(date));
    }
    let microseconds: i32 = format!("{:0<6.6}", part(7)).parse().ok()?;
    let time = Time::new(number(4), number(5), number(6), microseconds * 1000).ok()?;
    let zone = match (part(8), part(9)) {
        ("", "") => None,
        (_, "") => Some("+00:00".into()),
        (_, sign) => Some(format!("{sign}{:02}:{:02}", number(10), number(11))),
    };
    Some(Data::DateTime(date.to_datetime(time), zone))
}
