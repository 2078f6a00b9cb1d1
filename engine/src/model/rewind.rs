//! Where a run is taken back to, and what it keeps of its calls.

use std::borrow::Cow;

use musher_storage::RunKey;
use serde::{Deserialize, Serialize};

use super::Payload;

/// The point from which a [rewound](crate::RunHandle::rewind) run carries on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rewind {
    /// The activity call that failed the run or, if none did, one that failed with nothing begun
    /// after it. It is made again, with the same input and its retries renewed. This is refused if
    /// the run has since called a child or sent a signal, which it would repeat.
    FailedCall,
    /// Just before the event at this position.
    Event(u32),
    /// Just before the first event that the build of this name recorded.
    Build(String),
}

/// A call that a run made before it was rewound. A call of the same activity with the same
/// input has its idempotency key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EarlierCall {
    /// The activity's name.
    pub activity: Cow<'static, str>,
    /// The run that first made it.
    pub run: RunKey,
    /// Its number there.
    pub op: u32,
    /// The run and the position of the event that holds its result, if it has ever succeeded.
    pub result: Option<(RunKey, u32)>,
    /// A digest of its input, or null if the call has been copied.
    pub(crate) input_digest: Payload,
}
