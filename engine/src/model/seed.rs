//! A run's randomness: everything that must be unpredictable, yet the same on replay.

use std::hash::Hasher;

use musher_storage::RunKey;
use serde::{Deserialize, Serialize};
use siphasher::sip128::{Hasher128, SipHasher24};

/// The key of a pseudorandom function. Stored runs depend on its outputs, so they never change.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Seed([u8; 16]);

/// Keeps the streams apart, so that showing one reveals nothing of another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    NewRun = 0,
    Random = 1,
    IdempotencyKey = 2,
    Token = 3,
    Jitter = 4,
    ChildId = 5,
    RequestKey = 6,
    Secret = 7,
}

impl Seed {
    pub(crate) fn idempotency_key(&self, run: RunKey, op: u32) -> String {
        uuid(self.draw(Purpose::IdempotencyKey, &[run.0, op.into()]))
    }

    pub(crate) fn submission_key(&self, run: RunKey, op: u32, submission: u32) -> String {
        uuid(self.draw(Purpose::IdempotencyKey, &[run.0, op.into(), submission.into()]))
    }

    pub(crate) fn new(bits: u128) -> Self {
        Self(bits.to_le_bytes())
    }

    pub(crate) fn draw(&self, purpose: Purpose, words: &[u64]) -> u128 {
        let mut hasher = SipHasher24::new_with_key(&self.0);
        hasher.write(&[purpose as u8]);
        words.iter().for_each(|word| hasher.write(&word.to_le_bytes()));
        hasher.finish128().as_u128()
    }
}

impl std::fmt::Debug for Seed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Seed")
    }
}

/// Random bits as a number in `0.0..1.0`.
pub(crate) fn fraction(bits: u128) -> f64 {
    (bits >> 75) as f64 / (1u64 << 53) as f64
}

/// Random bits as a version 4 UUID.
pub(crate) fn uuid(bits: u128) -> String {
    uuid::Builder::from_random_bytes(bits.to_le_bytes()).into_uuid().to_string()
}
