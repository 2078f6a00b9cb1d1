//! Settings of the sled store.

use std::time::Duration;

/// What an acknowledged commit survives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// A crash or a loss of power. Every commit waits for `fdatasync`.
    #[default]
    Synced,
    /// The death of the process. A loss of power may take the latest commits with it.
    ProcessCrash,
}

/// Settings for [`SledStore::open_with`](crate::SledStore::open_with).
#[derive(Clone, Debug)]
#[must_use]
pub struct SledOptions {
    pub(super) durability: Durability,
    pub(super) regroup_bytes: usize,
    pub(super) inline_bytes: usize,
    pub(super) block_bytes: usize,
    pub(super) segment_bytes: usize,
    pub(super) cache_bytes: u64,
    pub(super) reserve_bytes: u64,
    /// How long purges wait for the journal to fill before they are regrouped anyway.
    pub(super) purge_delay: Duration,
}

impl Default for SledOptions {
    fn default() -> Self {
        Self {
            durability: Durability::default(),
            regroup_bytes: 4 << 20,
            inline_bytes: 32 << 10,
            block_bytes: 16 << 10,
            segment_bytes: 2 << 20,
            cache_bytes: 8 << 20,
            reserve_bytes: 128 << 20,
            purge_delay: Duration::from_secs(5),
        }
    }
}

impl SledOptions {
    /// Sizes so small that a few hundred commits regroup, merge and reuse segments. For tests.
    #[doc(hidden)]
    pub fn tiny() -> Self {
        Self { purge_delay: Duration::from_millis(50), inline_bytes: 500, ..Self::default() }
            .regroup_bytes(2 << 10)
            .block_bytes(256)
            .segment_bytes(0)
            .cache_bytes(4 << 10)
    }

    /// What a commit survives. The default is [`Durability::Synced`].
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// How much journal gathers before it is regrouped. The default is 4 MiB.
    ///
    /// Up to twice as much is held in memory, and read again at start-up.
    pub fn regroup_bytes(self, bytes: usize) -> Self {
        Self { regroup_bytes: bytes.max(1), ..self }
    }

    /// How much is compressed, and so read, as one piece. The default is 16 KiB.
    #[doc(hidden)]
    pub fn block_bytes(self, bytes: usize) -> Self {
        Self { block_bytes: bytes.max(1), ..self }
    }

    /// The most bytes of blobs that a commit keeps in the journal. The default is 32 KiB.
    #[doc(hidden)]
    pub fn inline_bytes(self, bytes: usize) -> Self {
        Self { inline_bytes: bytes, ..self }
    }

    /// The unit in which sled takes and reuses space. The default is 2 MiB.
    ///
    /// It is rounded up to a power of two from 128 KiB to 16 MiB. An existing store keeps its own.
    #[doc(hidden)]
    pub fn segment_bytes(self, bytes: usize) -> Self {
        Self { segment_bytes: segment_size(bytes), ..self }
    }

    /// Memory for blocks that were read lately. The default is 8 MiB.
    pub fn cache_bytes(self, bytes: u64) -> Self {
        Self { cache_bytes: bytes, ..self }
    }

    /// Free space below which new runs are refused, so that open ones can finish. The default is
    /// 128 MiB.
    ///
    /// The size of the store's tables is added to it, since a purge frees space by rewriting them.
    pub fn reserve_bytes(self, bytes: u64) -> Self {
        Self { reserve_bytes: bytes, ..self }
    }
}

/// The nearest size that a segment may have.
pub(super) fn segment_size(bytes: usize) -> usize {
    bytes.clamp(128 << 10, 16 << 20).next_power_of_two()
}
