//! What an event holds of a large value. The order of fields is the stored format.

use serde::{Deserialize, Serialize};

use super::Digest;
use crate::model::envelope;

/// A record begins with its version. No JSON text begins with these, nor what a codec has encoded.
const RECORD_VERSIONS: std::ops::RangeInclusive<u8> = 1..=8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reference {
    pub(crate) length: usize,
    pub(crate) digest: Digest,
    pub(crate) is_coded: bool,
    /// Its bytes, in order.
    pub(crate) extents: Vec<Extent>,
    /// The chunks that it added to its run, for later values to share. A value of one chunk lists none.
    pub(crate) new_chunks: Vec<(Digest, Extent)>,
}

/// A part of one of a run's blobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(crate) blob: u32,
    pub(crate) start: u32,
    pub(crate) length: u32,
}

impl Reference {
    pub(super) fn encode(&self) -> Vec<u8> {
        envelope::encode(self)
    }

    /// Gives `None` for a value that lies in its event.
    pub(super) fn decode(bytes: &[u8]) -> Result<Option<Self>, String> {
        if !bytes.first().is_some_and(|first| RECORD_VERSIONS.contains(first)) {
            return Ok(None);
        }
        let reference: Self = envelope::decode(bytes)?;
        let length: u64 = reference.extents.iter().map(|it| u64::from(it.length)).sum();
        if length != reference.length as u64 || reference.length > envelope::BYTES_MAX {
            return Err("the parts of its value do not add up".into());
        }
        Ok(Some(reference))
    }
}

impl Extent {
    pub(super) fn of(self, blob: &[u8]) -> Option<&[u8]> {
        blob.get(self.start as usize..)?.get(..self.length as usize)
    }
}
