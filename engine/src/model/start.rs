//! The terms on which a run starts. The order of fields is the stored format.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use musher_storage::{RunKey, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::seed::Seed;
use super::{OnCancel, OnParentClose, Payload, Reuse};

/// How a run was started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Start {
    /// The workflow's name.
    pub workflow: Arc<str>,
    /// Its input.
    pub input: Payload,
    /// The build of the service that accepted it.
    pub build: Arc<str>,
    /// Labels to list it by.
    pub labels: BTreeMap<String, String>,
    /// When it may begin, if not at once.
    pub not_before: Option<Timestamp>,
    /// When it times out.
    pub deadline: Option<Timestamp>,
    /// The operation that it is the child of.
    pub parent: Option<Parent>,
    /// The run that had this id before it.
    pub previous: Option<RunKey>,
    /// The first run of its chain, if it continues one.
    pub origin: Option<RunKey>,
    pub(crate) seed: Seed,
    #[serde(default)]
    pub(crate) edition: Edition,
    /// The key of the run's tokens. It is stored in the event's extension, and never exported.
    #[serde(skip)]
    pub(crate) secret: Option<Seed>,
}

/// Numbers the rules that a run's code replays under. It is stored in the event's extension.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Edition(pub(super) u8);

/// The operation in another run that waits for a child.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Parent {
    /// That run's id.
    pub id: Arc<str>,
    /// That run's key.
    pub run: RunKey,
    /// The operation's number.
    pub op: u32,
}

/// The child that a workflow asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChildStart {
    /// The child's id.
    pub id: Arc<str>,
    /// Its workflow's name.
    pub workflow: Arc<str>,
    /// Its input.
    pub input: Payload,
    /// Labels to list it by.
    pub labels: BTreeMap<String, String>,
    /// How long it may take.
    pub timeout: Option<Duration>,
    /// Whether it may take the id of a finished run.
    pub reuse: Reuse,
    /// What cancelling it does.
    pub on_cancel: OnCancel,
    /// What the parent's end does to it.
    pub on_parent_close: OnParentClose,
}

impl Start {
    /// Runs of the first release have no secret, and their tokens must stay valid.
    pub(crate) fn token_key(&self) -> Seed {
        self.secret.unwrap_or(self.seed)
    }
}

impl Edition {
    /// A deadline waits for what it cancels, where before it dropped it.
    pub(crate) const WAITING_DEADLINES: Self = Self(1);
    pub(crate) const LATEST: Self = Self::WAITING_DEADLINES;
}

impl Serialize for Edition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_u8(self.0)
        } else {
            serializer.serialize_unit()
        }
    }
}

impl<'de> Deserialize<'de> for Edition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            u8::deserialize(deserializer).map(Self)
        } else {
            Ok(Self::default())
        }
    }
}
