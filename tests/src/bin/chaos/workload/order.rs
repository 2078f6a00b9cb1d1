//! What clients ask for, and what must come of it.

use clap::ValueEnum;
use fastrand::Rng;
use musher::Status;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
pub enum Kind {
    Sequence,
    FanOut,
    Retries,
    Timeout,
    AtMostOnce,
    Timers,
    Delayed,
    /// Fans out on a queue with limits.
    Queued,
    Signals,
    /// Is started by its first signal.
    Inbox,
    Updates,
    /// Its client subscribes to its events.
    Watched,
    Children,
    /// Continues as new after each step, while signals keep coming.
    Relay,
    /// Fails, and is started again under the same id.
    Reused,
    /// Is cancelled at any point, and compensates.
    Saga,
    /// Is cancelled while an activity and a child are at work.
    Recalled,
    /// Is terminated, with a child for each thing that a parent's end can do.
    Terminated,
    Callback,
    Polling,
    /// Its code gains a patch with each new build.
    Upgraded,
    /// Is paused, retried, resumed and given a result by an operator.
    Repaired,
    Forked,
    /// Records large values, so that the store's files turn over.
    Bulk,
    /// Its code is slow, so the engine goes on without it.
    Sluggish,
    /// Ends at once, and is deleted by retention.
    Ephemeral,
    /// Its charge outlasts a deadline.
    Overdue,
    /// Each attempt of its charge outlasts its timeout.
    ChargedLate,
    /// Is cancelled during its charge, and then refunds.
    Refunded,
    /// Is terminated during its charge.
    Stranded,
}

impl Kind {
    /// Whether it is judged by the bank's books.
    pub fn is_payment(self) -> bool {
        matches!(self, Self::Overdue | Self::ChargedLate | Self::Refunded | Self::Stranded)
    }
}

/// One workflow, and all that its client does with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub id: String,
    pub kind: Kind,
    /// How many steps, branches, signals or children it has.
    pub size: u32,
    /// Whether the client purges it once it has ended.
    pub purge: bool,
    /// The build of the service that it was placed with.
    pub build: usize,
    /// If it has any, the order is a large value wherever it is passed.
    pub remarks: String,
}

/// A line of a workflow's result.
pub enum Line {
    /// Whatever the call of this step came to.
    Step(u32),
    /// The value of a signal or an update.
    Message(u32),
}

impl Order {
    pub fn random(id: String, build: usize, rng: &mut Rng) -> Self {
        let kinds = Kind::value_variants();
        let kind = kinds[rng.usize(..kinds.len())];
        let size = match kind {
            Kind::Ephemeral => 0,
            Kind::Timeout | Kind::Callback | Kind::Polling | Kind::Reused | Kind::Repaired => 1,
            Kind::Retries | Kind::Saga | Kind::Forked => 2,
            Kind::Recalled | Kind::Terminated => 3,
            Kind::FanOut => rng.u32(2..=12),
            _ => rng.u32(2..=4),
        };
        let remarks = (0..[0, 0, 1200][rng.usize(..3)]).map(|_| rng.alphanumeric()).collect();
        let purge = kind != Kind::Ephemeral && rng.u32(..3) == 0;
        Self { id, kind, size, purge, build, remarks }
    }

    /// The result that it must give, worked out without the workflow's code. If it is not to
    /// complete, these are the steps that it must take all the same.
    pub fn lines(&self) -> Vec<Line> {
        let numbers = 0..self.size;
        match self.kind {
            Kind::Signals | Kind::Inbox | Kind::Updates => numbers.map(Line::Message).collect(),
            Kind::Relay | Kind::Children => {
                numbers.flat_map(|number| [Line::Message(number), Line::Step(number)]).collect()
            }
            Kind::Terminated => numbers.skip(1).map(Line::Step).collect(),
            _ => numbers.map(Line::Step).collect(),
        }
    }

    /// How the runs of each of its [`ids`](Self::ids) must end, the newest first.
    pub fn endings(&self) -> Vec<Status> {
        use Status::{Cancelled, Completed, Continued, Failed, Terminated};
        match self.kind {
            Kind::Relay => [vec![Completed], vec![Continued; self.size as usize - 1]].concat(),
            Kind::Reused => vec![Completed, Failed],
            Kind::Saga => vec![Cancelled],
            Kind::Stranded => vec![Terminated],
            Kind::Recalled => vec![Cancelled, Cancelled],
            Kind::Terminated => vec![Terminated, Terminated, Cancelled, Completed],
            _ => self.ids().map(|_| Completed).collect(),
        }
    }

    /// How many timers must fire.
    pub fn timers(&self) -> usize {
        if self.kind == Kind::Timers { self.size as usize } else { 0 }
    }

    /// The id of a child, or of a fork.
    pub fn child_id(&self, number: u32) -> String {
        format!("{}/child-{number}", self.id)
    }

    /// Its own id, then its children's.
    pub fn ids(&self) -> impl Iterator<Item = String> {
        let children = match self.kind {
            Kind::Children | Kind::Terminated => self.size,
            Kind::Recalled | Kind::Forked => 1,
            _ => 0,
        };
        [self.id.clone()].into_iter().chain((0..children).map(|number| self.child_id(number)))
    }
}
