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
    /// Whether it is about an attempt that is still under way, which a retry would give up on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_under_way: bool,
    /// If it is about a signal, JSON of the shape that this takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub example: Option<String>,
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
    #[non_exhaustive]
    SkipSignal {
        /// The position of its event.
        position: u32,
    },
    /// Make a call's next attempt now.
    #[non_exhaustive]
    Retry {
        /// The call's number.
        op: u32,
        /// The number of its latest attempt.
        after_attempt: u32,
    },
    /// Supply a call's result.
    #[non_exhaustive]
    Complete {
        /// The call's number.
        op: u32,
    },
    /// Send a signal.
    #[non_exhaustive]
    Signal {
        /// Its name.
        name: String,
    },
    /// Look at another run.
    #[non_exhaustive]
    Explain {
        /// Its id.
        id: String,
    },
}

impl Finding {
    pub(super) fn new(text: String, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        Self { text, remedies: remedies.into_iter().collect(), is_under_way: false, example: None }
    }
}
