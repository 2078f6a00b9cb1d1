//! Answers as they travel between the engines of a group.
//!
//! Two releases may run side by side, so [`Refusal`] may gain variants at its end, and nothing else.

use std::borrow::Cow;

use bytes::Bytes;
use musher_storage::Status;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::{Error, Failure, Stall, envelope};

pub(crate) fn encode_answer<T: Serialize>(answer: Result<T, Error>) -> Bytes {
    envelope::encode(&answer.map_err(Refusal::from)).into()
}

pub(crate) fn decode_answer<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let answer: Result<T, Refusal> = envelope::decode(bytes).map_err(|problem| {
        Error::OutcomeUnknown(format!("another engine's answer cannot be read ({problem})"))
    })?;
    answer.map_err(Error::from)
}

/// The errors that a shard answers with.
#[derive(Serialize, Deserialize)]
enum Refusal {
    Unsuccessful(String, Status, Failure),
    Stalled(String, Stall),
    NotFound(String),
    Conflict(String, String),
    WrongStatus(String, Status, Cow<'static, str>),
    Rejected(Failure),
    Unknown(String),
    Invalid(String),
    BadValue(String),
    TooLarge(String, usize, usize, Cow<'static, str>),
    Damaged(String, String),
    KeyConflict(String, String, String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Unsuccessful { id, status, failure } => Self::Unsuccessful(id, status, failure),
            Error::Stalled { id, stall } => Self::Stalled(id, stall),
            Error::NotFound(id) => Self::NotFound(id),
            Error::Conflict { id, difference, request_key: None } => Self::Conflict(id, difference),
            Error::Conflict { id, difference, request_key: Some(key) } => {
                Self::KeyConflict(id, difference, key)
            }
            Error::WrongStatus { id, status, action } => Self::WrongStatus(id, status, action),
            Error::Rejected(failure) => Self::Rejected(failure),
            Error::Unknown(message) => Self::Unknown(message),
            Error::BadValue(message) => Self::BadValue(message),
            Error::TooLarge { what, size, limit, setting } => {
                Self::TooLarge(what, size, limit, setting)
            }
            Error::Store(musher_storage::Error::Damaged { place, problem }) => {
                Self::Damaged(place, problem)
            }
            other => Self::Invalid(other.to_string()),
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unsuccessful(id, status, failure) => {
                Self::Unsuccessful { id, status, failure }
            }
            Refusal::Stalled(id, stall) => Self::Stalled { id, stall },
            Refusal::NotFound(id) => Self::NotFound(id),
            Refusal::Conflict(id, difference) => Self::conflict(id, difference),
            Refusal::KeyConflict(id, difference, key) => {
                Self::Conflict { id, difference, request_key: Some(key) }
            }
            Refusal::WrongStatus(id, status, action) => Self::WrongStatus { id, status, action },
            Refusal::Rejected(failure) => Self::Rejected(failure),
            Refusal::Unknown(message) => Self::Unknown(message),
            Refusal::Invalid(message) => Self::Invalid(message),
            Refusal::BadValue(message) => Self::BadValue(message),
            Refusal::TooLarge(what, size, limit, setting) => {
                Self::TooLarge { what, size, limit, setting }
            }
            Refusal::Damaged(place, problem) => Self::damaged(place, problem),
        }
    }
}
