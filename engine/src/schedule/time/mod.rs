//! Zones, and times as people write them.

mod spelling;
mod zone;

use std::time::{Duration, SystemTime};

pub use spelling::{parse_duration, parse_time};
pub use zone::Zone;

use musher_storage::Timestamp;

/// The least difference between two timestamps.
pub(super) const INSTANT: Duration = Duration::from_micros(1);

pub(super) fn to_jiff(time: Timestamp) -> jiff::Timestamp {
    SystemTime::from(time).try_into().unwrap_or(jiff::Timestamp::MAX)
}

/// Gives `None` before 1970.
pub(super) fn from_jiff(time: jiff::Timestamp) -> Option<Timestamp> {
    time.as_microsecond().try_into().ok().map(Timestamp::from_micros)
}
