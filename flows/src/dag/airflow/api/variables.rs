//! Variables and connections. The runner has looked in the environment and in Airflow's secrets
//! backends before it asks here.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Caller, Params, Refusal, Served, check_size};
use crate::dag::airflow::variables;

pub(super) fn routes() -> Router<Served> {
    Router::new()
        .route("/variables/{*key}", get(read).put(write).delete(remove))
        .route("/connections/{*id}", get(connection))
}

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    prefix: String,
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

#[derive(Deserialize)]
struct Written {
    val: Option<String>,
}

async fn read(
    caller: Caller,
    Path(key): Path<String>,
    Params(page): Params<Page>,
) -> Result<Json<Value>, Refusal> {
    // The list has the path of a variable that is called `keys`, and always has a limit.
    if let Some(limit) = page.limit {
        let mut keys = variables::keys(&caller.client).await?;
        keys.retain(|key| key.starts_with(&page.prefix));
        let shown: Vec<_> = keys.iter().skip(page.offset).take(limit).collect();
        return Ok(Json(json!({"keys": shown, "total_entries": keys.len()})));
    }
    match variables::get(&caller.client, key.clone()).await? {
        Some(value) => Ok(Json(json!({"key": key, "value": value}))),
        None => Err(Refusal::not_found(format!("there is no variable `{key}`"))),
    }
}

async fn write(
    caller: Caller,
    Path(key): Path<String>,
    Json(Written { val }): Json<Written>,
) -> Result<StatusCode, Refusal> {
    check_size(&key, val.as_deref().unwrap_or_default())?;
    variables::set(&caller.client, key, val).await?;
    Ok(StatusCode::CREATED)
}

async fn remove(caller: Caller, Path(key): Path<String>) -> Result<StatusCode, Refusal> {
    variables::set(&caller.client, key, None).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Musher stores none.
async fn connection(_: Caller, Path(id): Path<String>) -> Refusal {
    Refusal::not_found(format!("there is no connection `{id}`"))
}
