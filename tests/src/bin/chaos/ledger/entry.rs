//! What the child tells the ledger, as it happens.

use musher::{Event, Timestamp, Token};
use serde::{Deserialize, Serialize};

use super::Inventory;
use super::inventory::Changes;
use crate::plan::Moment;
use crate::tap::Struck;
use crate::workload::{Order, Task};

/// One run's events.
pub type History = Vec<Event>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    /// The store opened and holds this. The engine has not seen it yet.
    Recovered(Inventory),
    /// The engine handed the store a batch.
    Committing(Changes),
    /// The store said that the batch is durable.
    Committed,
    /// A backup is about to be asked for.
    BackingUp,
    /// That backup restores to this.
    BackedUp(Inventory),

    /// A client is about to start this order.
    Ordered(Order),
    /// The engine answered a client.
    Acknowledged { order: String, request: Request, answer: String },
    /// The engine would not start this order, for lack of room.
    Refused { order: String },
    /// The engine would not start a later run of this order, for lack of room.
    Postponed { order: String },
    /// An activity had its effect.
    Executed(Execution),
    /// The bank took an order's money.
    Charged { order: String, receipt: String },
    /// The bank gave back whatever it had taken for an order.
    Refunded { order: String },
    /// The receipts that an operator is shown as having reached no code.
    Shown { order: String, receipts: Vec<String> },
    /// What an unfinished order has on record after a restart, before its client goes on.
    Found { order: String, histories: Vec<History> },
    /// The histories of an order that has ended, with its children's.
    Ended { order: String, histories: Vec<History> },

    /// The tap harmed a call.
    Struck(Struck),
    /// The process is killing itself.
    Dying(Moment),
    /// The store would not open, or the engine stopped, and said this.
    Stopped(String),
    /// The engine gave a client an answer that no fault excuses.
    Surprised(String),
    /// A thread panicked.
    Panicked(String),
    /// Several kills in a row made the engine stall an innocent run, which was resumed.
    Pardoned,
    /// What the engine's own verification found wrong, if anything.
    Verified(Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Request {
    Start,
    Signal(u32),
    Update(u32),
    /// The event at this position, from a subscription.
    Event(u32),
    Cancel,
    Terminate,
    /// A callback, or an operator's result.
    Complete,
    /// A start that reuses the id.
    Restart,
    Pause,
    RetryNow,
    Resume,
    Fork,
    Result,
    Purge,
}

impl Request {
    /// The key by which the engine recognises a repeat.
    pub fn key(self) -> String {
        format!("{self:?}")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Execution {
    pub task: Task,
    pub attempt: u32,
    pub idempotency_key: String,
    pub at: Timestamp,
    /// What earlier attempts had reported.
    pub progress: Option<u32>,
    pub token: Option<Token>,
}

/// An event as the answer to a [`Request::Event`].
pub fn quote(event: &Event) -> String {
    serde_json::to_string(event).expect("events should convert to JSON")
}
