//! The sensors that wait for a time.

use std::time::Duration;

use musher::schedule::{Zone, parse_time};
use musher::{Failure, Timestamp};
use serde::Deserialize;

use super::Scope;
use crate::dag::model::Class;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Arguments {
    target_time: String,
    /// In seconds.
    #[serde(alias = "time_to_wait")]
    delta: f64,
}

pub(super) fn target(
    class: Class,
    scope: &Scope,
    arguments: Arguments,
    now: Timestamp,
) -> Result<Timestamp, Failure> {
    let (Arguments { target_time, delta }, zone) = (arguments, &scope.run.zone);
    let parse = |text: &str, zone| {
        parse_time(text, zone, now)
            .map_err(|cause| Failure::permanent(format!("in `target_time`, {cause}")))
    };
    match class {
        Class::DateTimeSensor => parse(&target_time, &Zone::utc()),
        Class::TimeSensor => parse(&format!("{:.10} {target_time}", zone.format(now)), zone),
        Class::WaitSensor => Ok(shifted(now, delta)),
        _ => Ok(shifted(scope.run.interval_end, delta)),
    }
}

pub(super) fn shifted(time: Timestamp, seconds: f64) -> Timestamp {
    let length = Duration::try_from_secs_f64(seconds.abs()).unwrap_or(Duration::MAX);
    if seconds < 0.0 { time - length } else { time + length }
}
