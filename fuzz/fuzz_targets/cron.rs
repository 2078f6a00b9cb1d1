//! Cadences and times as people write them.

#![no_main]

use musher::Timestamp;
use musher::schedule::{Timetable, Zone, parse_time};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let now = Timestamp::from_micros(1_615_680_000_000_000);
    let zone: Zone = "America/New_York".parse().unwrap();
    _ = parse_time(text, &zone, now);
    let Ok(cadence) = text.parse() else { return };
    let timetable = Timetable::new(cadence, now).zone(zone);
    _ = timetable.to_string();
    let dates: Vec<_> = timetable.upcoming(None, now).take(4).map(|it| it.logical_date).collect();
    assert!(dates.is_sorted_by(|earlier, later| earlier < later));
});
