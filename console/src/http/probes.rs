//! What an orchestrator and Prometheus ask.

use axum::Router;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use musher::Error;

use crate::api::{CountRuns, Endpoint};
use crate::console::blocking;
use crate::{Console, Problem, Role};

pub(super) const HEALTH: &str = "/healthz";
pub(super) const METRICS: &str = "/metrics";

pub(super) fn routes() -> Router<Console> {
    Router::new().route(HEALTH, get(health)).route(METRICS, get(metrics))
}

/// Probes carry no token, so the cause is left to `/api/about`.
async fn health(State(console): State<Console>) -> Result<&'static str, Problem> {
    let (kind, detail) = match console.client.health() {
        Ok(()) => return Ok("ok\n"),
        Err(Error::HungThreads { .. }) => {
            ("hung_threads", "an activity has too many hung threads; `api/about` names it")
        }
        Err(Error::BlockedThreads { .. }) => {
            ("blocked_threads", "a workflow has too many blocked threads; `api/about` names it")
        }
        Err(_) => ("stopped", "the engine has stopped; its log and `api/about` say why"),
    };
    Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, kind, detail))
}

async fn metrics(
    State(console): State<Console>,
    head: Parts,
) -> Result<impl IntoResponse, Problem> {
    let _place = console.enter(&head, Role::Reader)?;
    let missing = "this console serves no metrics; give it some with `Console::metrics`";
    let page = console.metrics.clone().ok_or_else(|| Problem::not_found(missing))?;
    metrics::describe_gauge!("musher_up", "1 while the engine runs, and 0 once it has stopped");
    metrics::describe_gauge!("musher_runs", "Open runs");
    let is_up = matches!(
        console.client.health(),
        Ok(()) | Err(Error::HungThreads { .. } | Error::BlockedThreads { .. })
    );
    metrics::gauge!("musher_up").set(u8::from(is_up));
    // A stopped engine cannot count, and its other figures are wanted more than ever.
    let counts = CountRuns {}.answer(&console).await;
    for (status, runs) in counts.into_iter().flat_map(|counts| counts.open) {
        metrics::gauge!("musher_runs", "status" => status).set(runs as f64);
    }
    let text = blocking(move || Ok(page.render())).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
