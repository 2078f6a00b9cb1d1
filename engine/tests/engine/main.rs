//! The engine through its public API. Most tests run on the virtual clock of the test kit; those
//! about threads, files and shutdown open a real engine.

mod attempts;
mod backups;
mod cancellation;
mod children;
mod codec;
mod deadlines;
mod dropped;
mod futures;
mod job_stops;
mod jobs;
mod kit;
mod large_values;
mod lifecycle;
mod listing;
mod logging;
mod messages;
mod offline;
mod opening;
mod operators;
mod queues;
mod request_keys;
mod retention;
mod schedules;
mod signal_types;
mod slots;
mod slow_code;
mod stalls;
mod starts;
mod support;
mod threads;
#[cfg(feature = "tokio")]
mod tokio_activities;
mod upgrades;
mod values;
