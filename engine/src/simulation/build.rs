//! The builds of the simulated service, sound and flawed.

use std::time::Duration;

use fastrand::Rng;

use super::dice::Dice;
use crate::model::StallKind;

pub(super) const RETENTION: Duration = Duration::from_secs(1);
pub(super) const GRACE: Duration = Duration::from_millis(160);
pub(super) const CRASHES_MAX: u32 = 3;

#[derive(Clone, Copy)]
pub(super) struct QueueLimits {
    pub(super) name: &'static str,
    pub(super) concurrency: usize,
    pub(super) per_key: usize,
    pub(super) spacing: Option<Duration>,
}

pub(super) const QUEUES: [QueueLimits; 3] = [
    QueueLimits { name: "narrow", concurrency: 1, per_key: usize::MAX, spacing: None },
    QueueLimits { name: "keyed", concurrency: 3, per_key: 1, spacing: None },
    QueueLimits {
        name: "paced",
        concurrency: usize::MAX,
        per_key: usize::MAX,
        spacing: Some(Duration::from_millis(300)),
    },
];

#[derive(Clone, Copy, Debug)]
pub(super) struct Build {
    pub(super) number: u32,
    pub(super) flaw: Option<Flaw>,
    /// Whether its workflow has a change that the first builds lack.
    pub(super) is_patched: bool,
    pub(super) resident_runs: usize,
    pub(super) busy_runs: usize,
    pub(super) memory_bytes: usize,
    pub(super) threads: usize,
    pub(super) hung_threads: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    Panics,
    Diverges,
    CallsWrongly,
    MisreadsResults,
    AwaitsForeignFuture,
    LacksWorkflow,
    LacksActivity,
    LimitsHistory,
    /// The code of some runs blocks its thread.
    Blocks,
    /// The code of some runs kills the process.
    Kills,
}

/// Each flaw, and the stall that it is to cause.
pub(super) const FLAWS: [(Flaw, StallKind); 10] = [
    (Flaw::Panics, StallKind::Panicked),
    (Flaw::Diverges, StallKind::Diverged),
    (Flaw::CallsWrongly, StallKind::InvalidCall),
    (Flaw::MisreadsResults, StallKind::Undecodable),
    (Flaw::AwaitsForeignFuture, StallKind::ForeignFuture),
    (Flaw::LacksWorkflow, StallKind::Unregistered),
    (Flaw::LacksActivity, StallKind::Unregistered),
    (Flaw::LimitsHistory, StallKind::HistoryFull),
    (Flaw::Blocks, StallKind::Blocked),
    (Flaw::Kills, StallKind::Crashing),
];

impl Build {
    pub(super) fn first(rng: &mut Rng) -> Self {
        Self {
            number: 1,
            flaw: None,
            is_patched: rng.one_in(3),
            resident_runs: rng.pick(&[0, 1, 3, 1000]),
            busy_runs: rng.pick(&[1, 3, 1000, 1000]),
            memory_bytes: rng.pick(&[0, 20 << 10, 1 << 30]),
            threads: rng.pick(&[1, 3, 16]),
            hung_threads: rng.pick(&[1, 32]),
        }
    }

    /// A sound build to follow this one.
    pub(super) fn next(self, rng: &mut Rng) -> Self {
        let next = Self::first(rng);
        Self { number: self.number + 1, is_patched: self.is_patched || next.is_patched, ..next }
    }
}
