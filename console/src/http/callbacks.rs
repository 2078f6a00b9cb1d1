//! Completing an attempt from another system. The token in the path is all the leave it needs.

use std::time::Duration;

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use musher::{Failure, Token};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::body;
use crate::{Console, Problem, api};

pub(super) const COMPLETE: &str = "/api/callbacks/{token}/complete";
pub(super) const FAIL: &str = "/api/callbacks/{token}/fail";

/// Fails the attempt that made the token. Its policy may retry it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FailAttempt {
    /// What went wrong, for people.
    message: String,
    /// A code for the workflow and its retry policy to match on.
    code: Option<String>,
    /// Whether trying again is pointless.
    #[serde(default)]
    permanent: bool,
    /// The delay before the next attempt, in place of the policy's.
    retry_after_seconds: Option<u32>,
}

/// The callback was taken, so it need not be sent again.
#[derive(Serialize, JsonSchema)]
pub(super) struct Settled {
    settled: Effect,
}

/// What came of a callback.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Effect {
    /// It settled its attempt.
    Now,
    /// An earlier callback or a poll had ended the attempt the same way.
    Already,
    /// The run will never hear of it, so work that it reports may have to be undone.
    TooLate,
    /// An operator had supplied the result, or asked for a new attempt.
    Superseded,
}

impl From<musher::Settled> for Settled {
    fn from(settled: musher::Settled) -> Self {
        let settled = match settled {
            musher::Settled::Now => Effect::Now,
            musher::Settled::Already => Effect::Already,
            musher::Settled::Superseded => Effect::Superseded,
            _ => Effect::TooLate,
        };
        Self { settled }
    }
}

pub(super) fn routes() -> Router<Console> {
    Router::new()
        .route(COMPLETE, post(complete))
        .route(FAIL, post(fail))
        .route("/api/callbacks/oozie", get(acknowledge).post(acknowledge))
}

/// Answers the URL that `wf:callback` gives. In Oozie it only prompts a poll, and here polls are
/// frequent.
async fn acknowledge() {}

async fn complete(
    State(console): State<Console>,
    token: Result<Path<String>, PathRejection>,
    content: Body,
) -> Result<Json<Settled>, Problem> {
    let (token, result): (_, api::Json) = read(&console, token, content).await?;
    Ok(Json(console.client.complete(&token, result).await?.into()))
}

async fn fail(
    State(console): State<Console>,
    token: Result<Path<String>, PathRejection>,
    content: Body,
) -> Result<Json<Settled>, Problem> {
    let (token, fail): (_, FailAttempt) = read(&console, token, content).await?;
    Ok(Json(console.client.fail(&token, fail.into()).await?.into()))
}

/// Anyone may call, so no body is read and no run loaded until the token has proved genuine.
async fn read<T: DeserializeOwned>(
    console: &Console,
    token: Result<Path<String>, PathRejection>,
    content: Body,
) -> Result<(Token, T), Problem> {
    let token: Token = token.map_err(Problem::invalid)?.parse()?;
    let _place = console.callbacks.try_acquire().map_err(|_| Problem::busy("callbacks"))?;
    console.client.check_token(&token).await?;
    Ok((token, body::json(content, console.body_bytes).await?))
}

impl From<FailAttempt> for Failure {
    fn from(FailAttempt { message, code, permanent, retry_after_seconds }: FailAttempt) -> Self {
        let mut failure = if permanent { Self::permanent(message) } else { Self::new(message) };
        if let Some(code) = code {
            failure = failure.with_code(code);
        }
        match retry_after_seconds {
            Some(seconds) => failure.retry_after(Duration::from_secs(seconds.into())),
            None => failure,
        }
    }
}
