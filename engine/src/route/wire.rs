//! What members of a group say to each other.
//!
//! Two releases may run side by side, so these types and the calls within them may gain variants
//! at their ends, and nothing else. A call that changes shape takes a new name.

use std::borrow::Cow;

use bytes::Bytes;
use musher_storage::Partition;
use serde::{Deserialize, Serialize};

/// One sending of one call: its number at its caller, and the epoch that it was sent to.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Tag {
    pub(crate) number: u64,
    pub(crate) partition: Partition,
    pub(crate) epoch: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EncodedCall {
    pub(crate) name: Cow<'static, str>,
    pub(crate) body: Bytes,
    /// Whether its sender has none of the service's code.
    pub(crate) needs_vetting: bool,
    /// Whether it has been sent before, and so may have been performed.
    pub(crate) is_repeat: bool,
}

impl EncodedCall {
    pub(crate) fn new(name: &'static str, body: Vec<u8>, needs_vetting: bool) -> Self {
        Self { name: name.into(), body: body.into(), needs_vetting, is_repeat: false }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Call(Tag, EncodedCall),
    Answer(Tag, Bytes),
    /// The caller has gone.
    Withdraw(Tag),
}

impl Message {
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Call(_, EncodedCall { body, .. }) | Self::Answer(_, body) => body.len(),
            Self::Withdraw(_) => 0,
        }
    }
}
