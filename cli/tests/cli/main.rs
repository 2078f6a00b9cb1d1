//! The `musher` binary, as a user runs it.

mod access;
mod connection_strings;
mod dags;
mod dates;
mod help;
mod oozie;
mod service;
mod steering;
mod storage;
mod support;
