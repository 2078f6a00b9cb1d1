//! Cron expressions, in the dialect of Airflow's croniter.
//!
//! The cron crates put seconds first and treat changes of the clocks differently.

mod field;
mod ticks;
mod words;

use std::fmt;
use std::str::FromStr;

use field::{DAY, HOUR, MINUTE, MONTH, SECOND, Set, WEEKDAY};
use jiff::civil::{Date, Time, date};

use crate::model::Error;

const PRESETS: [(&str, &str); 8] = [
    ("@hourly", "0 * * * *"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@weekly", "0 0 * * 0"),
    ("@monthly", "0 0 1 * *"),
    ("@quarterly", "0 0 1 */3 *"),
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
];

/// Stands for "the last" in [`Cron::nth_weekdays`].
const LAST: i8 = -1;

/// A preset such as `@daily`, or `minute hour day month weekday`, then optionally `second`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cron {
    text: String,
    seconds: Set,
    minutes: Set,
    hours: Set,
    months: Set,
    days: Set,
    /// `L`
    last_day: bool,
    /// `15W`
    workdays_near: Set,
    /// Sunday is 0.
    weekdays: Set,
    /// `1#2` and `L5`: the weekday, then which of the month's.
    nth_weekdays: Vec<(i8, i8)>,
    /// Neither day field is `*`, so it is enough for one of them to match.
    either_day: bool,
}

impl FromStr for Cron {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        Self::parse(&text).map_err(|problem| {
            Error::Invalid(format!("`{text}` is not a valid schedule: {problem}"))
        })
    }
}

impl Cron {
    fn parse(text: &str) -> Result<Self, String> {
        let lowered = text.to_lowercase();
        let preset = PRESETS.iter().find(|(name, _)| *name == lowered);
        let fields: Vec<_> = preset.map_or(&*lowered, |(_, fields)| fields).split(' ').collect();
        let (&[minute, hour, day, month, weekday], second) = match fields.split_first_chunk() {
            Some((five, [])) => (five, "0"),
            Some((five, [second])) => (five, *second),
            _ => return Err(wrong_shape(text, fields.len())),
        };
        let is_any = |field: &str| field == "?" || field.split(',').any(|item| item == "*");
        let mut cron = Self {
            text: text.into(),
            minutes: MINUTE.list(minute)?,
            hours: HOUR.list(hour)?,
            months: MONTH.list(month)?,
            seconds: SECOND.list(second)?,
            days: Set::EMPTY,
            last_day: false,
            workdays_near: Set::EMPTY,
            weekdays: Set::EMPTY,
            nth_weekdays: Vec::new(),
            either_day: !is_any(day) && !is_any(weekday),
        };
        day.split(',').try_for_each(|item| cron.add_day(item))?;
        weekday.split(',').try_for_each(|item| cron.add_weekday(item))?;
        // Every pairing of date and weekday comes round within 28 years.
        match cron.first_day(date(2000, 1, 1), date(2028, 1, 1)) {
            Some(_) => Ok(cron),
            None => Err("those months have no such day, so it would never fire".into()),
        }
    }

    fn add_day(&mut self, item: &str) -> Result<(), String> {
        if let Some(day) = item.strip_suffix('w') {
            self.workdays_near |= Set::of([DAY.value(day)?]);
        } else if item == "l" {
            self.last_day = true;
        } else {
            self.days |= DAY.item(&item.replace("-l", "-31"))?;
        }
        Ok(())
    }

    fn add_weekday(&mut self, item: &str) -> Result<(), String> {
        let (weekdays, nth) = match (item.strip_prefix('l'), item.split_once('#')) {
            (Some(weekday), _) => (weekday, LAST),
            (_, Some((weekday, nth))) => match nth.parse() {
                Ok(nth @ 1..=5) => (weekday, nth),
                _ => return Err(format!("in `{item}`, the number after `#` must be from 1 to 5")),
            },
            _ if item.ends_with('l') => {
                return Err("for a month's last Friday, write `L5` and not `5L`".into());
            }
            _ => return WEEKDAY.item(item).map(|weekdays| self.weekdays |= weekdays),
        };
        self.nth_weekdays.extend(WEEKDAY.item(weekdays)?.iter().map(|weekday| (weekday, nth)));
        self.nth_weekdays.sort_unstable();
        self.nth_weekdays.dedup();
        Ok(())
    }

    fn first_day(&self, from: Date, to: Date) -> Option<Date> {
        std::iter::successors(Some(from), |day| day.tomorrow().ok())
            .take_while(|day| *day <= to)
            .find(|day| self.fires_on(*day))
    }

    fn fires_on(&self, date: Date) -> bool {
        if !self.months.contains(date.month()) {
            return false;
        }
        let (day, length) = (date.day(), date.days_in_month());
        let weekday = date.weekday().to_sunday_zero_offset();
        let by_day = self.days.contains(day)
            || self.last_day && day == length
            || self.workdays_near.iter().any(|near| nearest_workday(date, near) == day);
        let is_nth = |nth| if nth == LAST { day + 7 > length } else { (day + 6) / 7 == nth };
        let by_weekday = self.weekdays.contains(weekday)
            || self.nth_weekdays.iter().any(|&(wanted, nth)| wanted == weekday && is_nth(nth));
        if self.either_day { by_day || by_weekday } else { by_day && by_weekday }
    }

    /// The first time of day that matches, from `from` on.
    fn first_time(&self, from: Time) -> Option<Time> {
        self.hours.starting_at(from.hour()).find_map(|hour| {
            let same_hour = hour == from.hour();
            let least_minute = if same_hour { from.minute() } else { 0 };
            self.minutes.starting_at(least_minute).find_map(|minute| {
                let same_minute = same_hour && minute == from.minute();
                let least_second = if same_minute { from.second() } else { 0 };
                Time::new(hour, minute, self.seconds.starting_at(least_second).next()?, 0).ok()
            })
        })
    }

    /// How many times it fires on a day when it fires at all.
    pub(super) fn ticks_per_day(&self) -> u64 {
        self.hours.len() * self.minutes.len() * self.seconds.len()
    }
}

/// The day from Monday to Friday that is nearest to day `near` of this month, and within it.
fn nearest_workday(month: Date, near: i8) -> i8 {
    let length = month.days_in_month();
    let near = near.min(length);
    match (month.weekday().to_sunday_zero_offset() + near - month.day()).rem_euclid(7) {
        6 if near == 1 => 3,
        6 => near - 1,
        0 if near == length => near - 2,
        0 => near + 1,
        _ => near,
    }
}

fn wrong_shape(text: &str, fields: usize) -> String {
    if text.starts_with('@') {
        let presets: Vec<_> = PRESETS.iter().map(|(name, _)| *name).collect();
        return format!("the presets are @once, {}", presets.join(", "));
    }
    format!(
        "cron takes five fields (minute, hour, day, month, weekday) and optionally seconds as a \
         sixth, but this has {fields}; 03:30 every day is `30 3 * * *`"
    )
}

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
