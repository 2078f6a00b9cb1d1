//! What an explanation is made of.

use serde::{Deserialize, Serialize};

/// A few sentences about one thing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Finding {
    /// The sentences. Names are between backticks.
    pub text: String,
    /// What an operator can do about it.
    pub remedies: Vec<Remedy>,
}

/// Something that an operator can do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(tag = "action", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Remedy {
    /// Resume the run.
    Resume,
    /// Go on without a signal that the code cannot read.
    SkipSignal {
        /// The position of its event.
        position: u32,
    },
    /// Make a call's next attempt now.
    Retry {
        /// The call's number.
        op: u32,
        /// The number of its latest attempt.
        after_attempt: u32,
    },
    /// Supply a call's result.
    Complete {
        /// The call's number.
        op: u32,
    },
    /// Send a signal.
    Signal {
        /// Its name.
        name: String,
    },
    /// Look at another run.
    Explain {
        /// Its id.
        id: String,
    },
}

impl Finding {
    pub(super) fn new(text: String, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        Self { text, remedies: remedies.into_iter().collect() }
    }
}
