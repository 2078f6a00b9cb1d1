//! Airflow's Execution API, which its task runner talks to.
//!
//! It keeps nothing in memory. A request's [ticket](Ticket) tells who asks, and the runs hold the
//! rest, so any engine that has the workspace can answer it.

mod assets;
mod instances;
mod refusal;
mod runs;
mod server;
mod states;
mod ticket;
mod variables;
mod xcoms;

use std::path::PathBuf;

use axum::Router;
use axum::extract::{DefaultBodyLimit, FromRequestParts};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use musher::{Client, RunHandle, Token};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(super) use self::instances::Ending;
use self::refusal::Refusal;
pub(super) use self::server::Api;
pub(super) use self::ticket::Ticket;
use super::runs::Asker;
use crate::Workspace;
use crate::dag::run::contract::{InstanceId, TryId, Turn};

/// The versions of the API whose messages these are.
const VERSIONS: [&str; 1] = ["2026-06-30"];
/// The most that a task may pass on, or keep, under one key.
const VALUE_BYTES_MAX: usize = 16 << 20;

#[derive(Clone)]
struct Served {
    client: Client,
    workspace: Workspace,
}

fn router(served: Served) -> Router {
    Router::new()
        .merge(assets::routes())
        .merge(instances::routes())
        .merge(runs::routes())
        .merge(states::routes())
        .merge(variables::routes())
        .merge(xcoms::routes())
        .fallback(unsupported)
        // A value that is just over its limit is read, and is refused by name.
        .layer(DefaultBodyLimit::max(2 * VALUE_BYTES_MAX))
        .with_state(served)
}

async fn unsupported(_: Caller, uri: Uri) -> Refusal {
    let message = format!("Musher does not support the Execution API's `{}`", uri.path());
    Refusal::new(StatusCode::BAD_REQUEST, message)
}

/// The holder of a valid ticket.
struct Caller {
    client: Client,
    asker: Asker,
    /// `None` for the callback of a DAG.
    turn: Option<Turn>,
    /// Settles the call that the ticket was issued for.
    token: Token,
    ticket_file: PathBuf,
}

impl FromRequestParts<Served> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, served: &Served) -> Result<Self, Refusal> {
        let text = |name: &str| parts.headers.get(name).and_then(|it| it.to_str().ok());
        let bearer = text(header::AUTHORIZATION.as_str()).and_then(|it| it.strip_prefix("Bearer "));
        let found = Ticket::find(&served.workspace, bearer.unwrap_or_default())?;
        let Some((Ticket { run_id, run, key, turn, token }, ticket_file)) = found else {
            let message = "the token is not that of a try that is running";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, message));
        };
        let version = text("airflow-api-version").unwrap_or_default();
        if !VERSIONS.contains(&version) {
            let message = format!(
                "Musher has not been tested with version `{version}` of the Execution API; run \
                 `pip install 'apache-airflow==3.3.*'`"
            );
            return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
        }
        let asker = Asker { id: run_id, run, try_key: key };
        Ok(Self { client: served.client.clone(), asker, turn, token, ticket_file })
    }
}

impl Caller {
    /// Its own run.
    fn run(&self) -> RunHandle<Value> {
        self.client.by_id(&self.asker.id)
    }

    fn try_id(&self) -> Result<TryId, Refusal> {
        let refusal = || Refusal::new(StatusCode::FORBIDDEN, "only a task can do that");
        self.turn.as_ref().map(try_of).ok_or_else(refusal)
    }
}

fn try_of(turn: &Turn) -> TryId {
    let instance = InstanceId { task: turn.scope.task.id.clone(), map_index: turn.scope.map_index };
    TryId { instance, number: turn.scope.try_number }
}

/// A query string, in which a name that is repeated gives a list.
struct Params<T>(T);

impl<T: DeserializeOwned> FromRequestParts<Served> for Params<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &Served) -> Result<Self, Refusal> {
        serde_html_form::from_str(parts.uri.query().unwrap_or_default())
            .map(Self)
            .map_err(|error| Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, error.to_string()))
    }
}

fn check_size(key: &str, value: &str) -> Result<(), Refusal> {
    if value.len() <= VALUE_BYTES_MAX {
        return Ok(());
    }
    let message = format!(
        "the value of `{key}` has {} bytes, over the limit of {VALUE_BYTES_MAX}; write it to a \
         file, and pass on the path",
        value.len()
    );
    Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message))
}
