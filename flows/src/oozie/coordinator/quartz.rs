//! Quartz's cron, in which 1 is Sunday, put into the engine's dialect.

use std::time::Duration;

use musher::schedule::Cadence;

/// The cadence, and how long before each of its ticks the expression fires, as `L-3` does.
pub(super) fn translate(text: &str) -> Result<(Cadence, Duration), String> {
    let lowered = text.to_lowercase();
    let from_least = |it: &str| if it.starts_with('/') { format!("*{it}") } else { it.into() };
    let fields: Vec<String> = lowered.split_whitespace().map(from_least).collect();
    let [minute, hour, day, month, weekday] = &fields[..] else {
        return Err(format!(
            "`{text}` is neither a number of minutes nor the five fields of a cron expression"
        ));
    };
    let (day, days_before) = match day.strip_prefix("l-").map(str::parse::<u64>) {
        Some(Ok(days @ ..28)) if ["*", "?"].contains(&&**weekday) => ("l", days),
        Some(_) => return Err(format!("in `{text}`, `L-` takes up to 27 days, and no weekday")),
        None if day == "lw" => ("31w", 0),
        None => (&**day, 0),
    };
    let weekdays = weekday.split(',').map(|item| {
        from_zero(item).ok_or_else(|| format!("in `{text}`, weekdays are 1 for Sunday to 7"))
    });
    let weekdays = weekdays.collect::<Result<Vec<_>, _>>()?.join(",");
    let ours = format!("{minute} {hour} {day} {month} {weekdays}");
    let cron =
        ours.parse().map_err(|error: musher::Error| error.to_string().replace(&ours, text))?;
    Ok((Cadence::Cron(cron), Duration::from_secs(days_before * 86_400)))
}

fn from_zero(item: &str) -> Option<String> {
    let (days, rest) = item.split_at(item.find(['/', '#']).unwrap_or(item.len()));
    let (last, days) = match days.strip_suffix('l') {
        Some("") => return Some("6".into()),
        Some(day) => ("l", day),
        None => ("", days),
    };
    let lower = |day: &str| match day.parse::<u8>() {
        Ok(number @ 1..=7) => Some((number - 1).to_string()),
        Ok(_) => None,
        Err(_) => Some(day.into()),
    };
    let days = days.split('-').map(lower).collect::<Option<Vec<_>>>()?.join("-");
    Some(format!("{last}{days}{rest}"))
}
