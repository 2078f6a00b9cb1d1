//! The patterns of Java's `SimpleDateFormat`.

use jiff::civil::Date;
use jiff::{Span, Zoned};

/// Writes a time that is in UTC.
pub(super) fn format(time: &Zoned, pattern: &str) -> Result<String, String> {
    let (mut text, mut rest, mut is_quoted) = (String::new(), pattern.chars().peekable(), false);
    while let Some(next) = rest.next() {
        if next == '\'' && rest.next_if_eq(&'\'').is_none() {
            is_quoted = !is_quoted;
        } else if is_quoted || !next.is_ascii_alphabetic() {
            text.push(next);
        } else {
            let width = 1 + std::iter::from_fn(|| rest.next_if_eq(&next)).count();
            text += &field(time, next, width).ok_or_else(|| {
                format!("`{next}` means nothing in the pattern `{pattern}`; put it in quotes")
            })?;
        }
    }
    if is_quoted { Err(format!("a quote is not closed in `{pattern}`")) } else { Ok(text) }
}

fn field(time: &Zoned, letter: char, width: usize) -> Option<String> {
    let words = |format| Some(time.strftime(format).to_string());
    let hour = i16::from(time.hour());
    let number = match (letter, width) {
        ('y', 2) => time.year() % 100,
        ('y', _) => time.year(),
        ('Y', 2) => end_of_week(time)?.year() % 100,
        ('Y', _) => end_of_week(time)?.year(),
        ('w', _) => (end_of_week(time)?.day_of_year() + 6) / 7,
        ('M' | 'L', 3) => return words("%b"),
        ('M' | 'L', 4..) => return words("%B"),
        ('M' | 'L', _) => time.month().into(),
        ('W', _) => {
            let before = time.date().first_of_month().weekday().to_sunday_zero_offset();
            ((time.day() + before + 6) / 7).into()
        }
        ('F', _) => ((time.day() + 6) / 7).into(),
        ('D', _) => time.day_of_year(),
        ('d', _) => time.day().into(),
        ('E', 4..) => return words("%A"),
        ('E', _) => return words("%a"),
        ('u', _) => time.weekday().to_monday_one_offset().into(),
        ('a', _) => return words("%p"),
        ('H', _) => hour,
        ('k', _) => (hour + 23) % 24 + 1,
        ('K', _) => hour % 12,
        ('h', _) => (hour + 11) % 12 + 1,
        ('m', _) => time.minute().into(),
        ('s', _) => time.second().into(),
        ('S', _) => time.millisecond(),
        ('G', _) => return words("AD"),
        ('z', 4..) => return words("Coordinated Universal Time"),
        ('z', _) => return words("UTC"),
        ('Z', _) => return words("+0000"),
        ('X', _) => return words("Z"),
        _ => return None,
    };
    let digits = number.to_string();
    Some("0".repeat(width.saturating_sub(digits.len())) + &digits)
}

/// A week belongs to the year of its Saturday, as in the United States.
fn end_of_week(time: &Zoned) -> Option<Date> {
    time.date().checked_add(Span::new().days(6 - time.weekday().to_sunday_zero_offset())).ok()
}
