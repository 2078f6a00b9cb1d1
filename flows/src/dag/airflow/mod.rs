//! Airflow's Python DAG files. The user's own Airflow reads them and runs their tasks.

mod api;
pub(super) mod assets;
pub(super) mod helper;
pub(super) mod jobs;
mod package;
pub(super) mod params;
pub(super) mod read;
pub(super) mod runs;
pub(super) mod timetable;
pub(super) mod variables;
