//! A large value in memory, and the hashes by which its repeats are known.

use std::sync::{Arc, OnceLock};

use fastcdc::v2020::FastCDC;
use serde::{Deserialize, Serialize};

/// A change to a value costs about one chunk of this size, and each chunk costs 20 bytes.
const CHUNK_BYTES: usize = 8 << 10;

/// The first half of a BLAKE3 hash. Values come from outside, so it must resist collisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Digest([u8; 16]);

pub(crate) struct Large {
    bytes: Vec<u8>,
    /// That of its JSON, if a codec has encoded it. It would tell something, so it is never stored.
    plain_digest: Option<Digest>,
    digest: OnceLock<Digest>,
    chunks: OnceLock<Vec<(Digest, usize)>>,
}

impl Digest {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let hash = blake3::hash(bytes);
        Self(std::array::from_fn(|index| hash.as_bytes()[index]))
    }
}

impl Large {
    pub(super) fn new(mut bytes: Vec<u8>, plain_digest: Option<Digest>) -> Arc<Self> {
        bytes.shrink_to_fit();
        Arc::new(Self { bytes, plain_digest, digest: OnceLock::new(), chunks: OnceLock::new() })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn is_coded(&self) -> bool {
        self.bytes.starts_with(&[super::CODED])
    }

    pub(crate) fn digest(&self) -> Digest {
        *self.digest.get_or_init(|| Digest::of(&self.bytes))
    }

    /// The same for equal values, even if a codec has given them different bytes.
    pub(crate) fn identity(&self) -> Digest {
        self.plain_digest.unwrap_or_else(|| self.digest())
    }

    /// The digest and length of each chunk. The cuts follow the content, so a value that has grown
    /// or changed in a few places has most of its chunks in common with what it was.
    pub(crate) fn chunks(&self) -> &[(Digest, usize)] {
        self.chunks.get_or_init(|| {
            if self.bytes.len() < 2 * CHUNK_BYTES {
                return vec![(self.digest(), self.bytes.len())];
            }
            FastCDC::new(&self.bytes, CHUNK_BYTES / 2, CHUNK_BYTES, CHUNK_BYTES * 4)
                .map(|it| (Digest::of(&self.bytes[it.offset..][..it.length]), it.length))
                .collect()
        })
    }

    pub(super) fn prepare(&self) {
        self.digest();
        self.chunks();
    }
}
