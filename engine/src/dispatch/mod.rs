//! Which waiting work runs next.
//!
//! An engine has one [`Dispatcher`], however many shards it has. Runs describe their work in
//! [tickets](Ticket), and it starts the best one that has both a place in its queue and a
//! [slot](slots). In a group, a place in a limited queue takes a [permit](permits) from the group's
//! one [`Limiter`]. Whole runs get their places from a [`RunLimiter`].

mod dispatcher;
mod limiter;
mod line;
mod permits;
mod run_limiter;
mod slots;
mod table;
#[cfg(test)]
mod tests;
mod ticket;
mod wait_queue;

pub(crate) use dispatcher::{Dispatcher, ShardDispatch};
pub(crate) use limiter::Limiter;
pub(crate) use permits::Claims;
pub(crate) use run_limiter::{RunLimiter, Standing, Standings};
pub(crate) use ticket::{Account, Admission, Change, Decision, Demand, Ticket};
pub(crate) use wait_queue::Openings;
