//! Letting Oozie's clients in to its REST API.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, Response, StatusCode, header};
use axum::routing::any;
use musher_flows::oozie::Rest;

use super::body;
use crate::console::blocking;
use crate::{Console, Problem, Role};

const CALLBACK: &str = "/oozie/callback";

pub(super) fn routes() -> Router<Console> {
    let serve =
        async |State(console), request| answer(console, request).await.unwrap_or_else(refusal);
    Router::new().route("/oozie/{*resource}", any(serve))
}

async fn answer(console: Console, request: Request) -> Result<Response<String>, Problem> {
    let missing = "this console has no Oozie API; `musher serve` has, or use `Console::oozie`";
    let rest = console.oozie.clone().ok_or_else(|| Problem::not_found(missing))?;
    let (head, content) = request.into_parts();
    // Oozie's own client asks this without credentials, to learn whether it needs Kerberos.
    if head.method == Method::OPTIONS {
        return Ok(Response::default());
    }
    // A callback comes from a program that has no token, and it changes nothing.
    if head.uri.path() == CALLBACK {
        return Ok(rest.answer(&console.client, axum::http::Request::from_parts(head, Vec::new())));
    }
    let needed = if head.method == Method::GET { Role::Reader } else { Role::Operator };
    let (_, place) = console.enter(&head, needed)?;
    let content = body::bytes(content, console.body_bytes).await?;
    blocking(move || {
        let _place = place;
        Ok(rest.answer(&console.client, axum::http::Request::from_parts(head, content)))
    })
    .await
}

fn refusal(problem: Problem) -> Response<String> {
    let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let (code, detail) = match status {
        StatusCode::UNAUTHORIZED => ("E1400", "give one of the console's tokens as the password"),
        StatusCode::FORBIDDEN => ("E0508", &*problem.detail),
        _ => ("E0307", &*problem.detail),
    };
    let mut response = Rest::refusal(status, code, detail);
    if status == StatusCode::UNAUTHORIZED {
        let challenge = HeaderValue::from_static("Basic realm=\"Musher\"");
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    }
    response
}
