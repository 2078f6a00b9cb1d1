//! What stays the same over all the lives of one store.

use clap::ValueEnum;
use fastrand::Rng;
use musher_storage::{Durability, SledOptions};
use serde::{Deserialize, Serialize};

/// The free space below which the store refuses new runs.
pub const RESERVE_BYTES: u64 = 24 << 20;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub segment_bytes: usize,
    regroup_bytes: usize,
    inline_bytes: usize,
    pub has_codec: bool,
    pub unsynced: bool,
    pub plant: Option<Plant>,
}

impl Setup {
    /// Mostly far smaller than the defaults, so that a store goes through in seconds what would
    /// take days in a service.
    pub fn random(rng: &mut Rng, unsynced: bool, plant: Option<Plant>) -> Self {
        let segment_bytes = [128 << 10, 128 << 10, 512 << 10, 2 << 20][rng.usize(..4)];
        let regroup_bytes = 8 << rng.usize(10..=13);
        let inline_bytes = [0, 4 << 10, 32 << 10][rng.usize(..3)];
        Self { segment_bytes, regroup_bytes, inline_bytes, has_codec: rng.bool(), unsynced, plant }
    }

    pub fn store_options(self) -> SledOptions {
        let durability = if self.unsynced { Durability::ProcessCrash } else { Durability::Synced };
        SledOptions::default()
            .durability(durability)
            .segment_bytes(self.segment_bytes)
            .regroup_bytes(self.regroup_bytes)
            .inline_bytes(self.inline_bytes)
            .block_bytes(4 << 10)
            .cache_bytes(64 << 10)
            .reserve_bytes(RESERVE_BYTES)
    }
}

/// A bug put in from outside the library, to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
pub enum Plant {
    /// Commits are acknowledged before they are made.
    EarlyReply,
    /// Syncs do nothing.
    SkippedSync,
    /// Each attempt runs twice.
    RepeatedActivity,
    /// A timed-out attempt's value is taken as the result.
    StaleResult,
    /// A deadline discards the receipt of a charge that outlasts it.
    LostReceipt,
    /// New runs are accepted until the disk is full.
    NoReserve,
    /// Each node of a group keeps a schedule for itself.
    LocalSchedule,
    /// A group's queue runs one attempt more than its limit.
    WideQueue,
    /// A signal between two runs of a group comes twice.
    RepeatedSignal,
}
