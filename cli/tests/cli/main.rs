//! The `musher` binary, as a user runs it.

mod access;
mod airflow;
mod connection_strings;
mod coordinators;
mod dags;
mod dates;
mod help;
mod on_call;
mod oozie;
mod repairs;
mod service;
mod steering;
mod storage;
mod support;
mod tutorials;
