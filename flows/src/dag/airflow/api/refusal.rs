//! The API's errors.

use std::io;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use musher::{Error, Failure, Status};
use serde_json::json;

/// An answer other than success. The task repeats a request for as long as it gets 503.
pub(super) struct Refusal {
    status: StatusCode,
    message: String,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(super) fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Rejected(failure) => return failure.clone().into(),
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::WrongStatus { status, .. }
                if !status.is_open() && *status != Status::Continued =>
            {
                StatusCode::GONE
            }
            Error::Conflict { .. } => StatusCode::CONFLICT,
            Error::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            Error::Unknown(_) | Error::Invalid(_) | Error::BadValue(_) | Error::BadHistory(_) => {
                StatusCode::BAD_REQUEST
            }
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.to_string())
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, failure.message())
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        // Airflow's client makes a `detail` that is text the message of its exception.
        (self.status, Json(json!({ "detail": self.message }))).into_response()
    }
}
