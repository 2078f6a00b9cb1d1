//! The engine through its public API. Most tests run on the virtual clock of the test kit; those
//! about threads, files and shutdown open a real engine.

mod attempts;
mod backups;
mod batches;
mod cancellation;
mod children;
mod codec;
#[cfg(feature = "sqlx")]
mod database;
mod deadlines;
mod debounce;
mod dropped;
mod faults;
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
mod rewinds;
mod run_queues;
mod schedules;
mod signal_types;
mod slots;
mod slow_code;
mod stalls;
mod starts;
mod streams;
mod support;
mod threads;
#[cfg(feature = "tokio")]
mod tokio_activities;
mod updates;
mod upgrades;
mod values;
