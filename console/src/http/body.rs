//! Reading what a request carries, within bounds of size and time.

use std::fmt::Display;
use std::time::Duration;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;

use crate::Problem;

const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn query<T: DeserializeOwned>(request: &Parts) -> Result<T, Problem> {
    let query = request.uri.query().unwrap_or_default().as_bytes();
    serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(query))
        .map_err(|cause| malformed("query", cause))
}

/// A form on another site cannot send this type, and a script there needs our leave to.
pub(super) fn require_json(request: &Parts) -> Result<(), Problem> {
    let media = request.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media = media.and_then(|media| media.split(';').next()).unwrap_or_default();
    if media.trim().eq_ignore_ascii_case("application/json") {
        return Ok(());
    }
    let detail = "send JSON, with `Content-Type: application/json`";
    Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "invalid", detail))
}

/// An empty body counts as `null`.
pub(super) async fn json<T: DeserializeOwned>(body: Body, bytes_max: usize) -> Result<T, Problem> {
    let bytes = bytes(body, bytes_max).await?;
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let mut parser =
        serde_json::Deserializer::from_slice(if bytes.is_empty() { b"null" } else { bytes });
    let value =
        serde_path_to_error::deserialize(&mut parser).map_err(|cause| malformed("body", cause))?;
    parser.end().map_err(|cause| malformed("body", cause))?;
    Ok(value)
}

pub(super) async fn bytes(body: Body, bytes_max: usize) -> Result<Vec<u8>, Problem> {
    let late = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "invalid", "the body came too slowly");
    tokio::time::timeout(PATIENCE, read(body, bytes_max)).await.map_err(late)?
}

async fn read(body: Body, bytes_max: usize) -> Result<Vec<u8>, Problem> {
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.try_next().await.map_err(|cause| malformed("body", cause))? {
        if bytes.len() + chunk.len() > bytes_max {
            let detail = format!(
                "the body is over the limit of {bytes_max} bytes; shrink it or raise \
                 `Console::body_bytes`"
            );
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

fn malformed(part: &str, cause: impl Display) -> Problem {
    Problem::invalid(format!("the {part} cannot be read: {cause}"))
}
