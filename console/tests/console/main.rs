//! The console through its router, on a real engine.

mod access;
mod callbacks;
mod connections;
mod explain;
mod live;
mod operations;
mod runs;
mod schedules;
mod support;
