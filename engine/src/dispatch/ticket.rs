//! What a shard and the dispatcher tell each other.

use std::time::Duration;

use crate::model::queue::Key;
use crate::work::{OpId, WorkId};

/// Work that asks for its turn. Later changes name it by its serial.
#[derive(Debug)]
pub(crate) struct Ticket {
    pub(crate) work: WorkId,
    /// The default queue is 0, and the registered ones follow.
    pub(crate) queue: usize,
    pub(crate) key: Option<Key>,
    pub(crate) priority: i32,
    /// Whether it has been taken back before, and so goes ahead of others of its priority.
    pub(crate) has_waited: bool,
    /// A job that already runs elsewhere has none. It takes its place whatever the limits.
    pub(crate) demand: Option<Demand>,
}

/// Whose times and hung threads are counted together. A job's stops have an account of their own, so
/// that they still run when its polls hang.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Account {
    pub(crate) activity: usize,
    pub(crate) is_stop: bool,
}

/// The kind of slot that work needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    pub(crate) account: Account,
    pub(crate) is_async: bool,
    /// Whether being started has to mean beginning at once.
    pub(crate) needs_free_thread: bool,
    /// Whether it was running during several crashes. Only one such call runs at a time, so that
    /// the next crash points to it.
    pub(crate) is_suspect: bool,
}

#[derive(Debug)]
pub(crate) enum Change {
    Enqueue(Ticket),
    /// The attempt has returned after this long, so its slot is free. It keeps its place.
    Returned(u64, Duration),
    /// The work has waited far longer than was expected, and will not begin.
    TakenBack(u64),
    /// The ticket is void, and all that it held is free.
    Leave(u64),
}

pub(crate) enum Decision {
    /// A `surplus` start waits in the pool for a thread.
    Start { work: WorkId, is_surplus: bool },
    /// The call has to wait until some of its activity's hung threads return.
    Hold(OpId),
}

/// Which of a shard's tickets may start.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Admission {
    #[default]
    None,
    DefaultQueue,
    All,
}
