//! The routes for assets, their events and their state stores.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{delete, get};
use axum::{Json, Router};
use musher::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Caller, Params, Refusal, Served};
use crate::dag::airflow::assets::log::{self, Window};
use crate::dag::airflow::assets::{self, Asset, Condition, Event, conceal};
use crate::dag::run::contract::StoreChange;
use crate::secrets::reveal_in;

pub(super) fn routes() -> Router<Served> {
    Router::new()
        .route("/assets/by-name", get(asset))
        .route("/assets/by-uri", get(asset))
        .route("/assets/by-alias", get(assets_of_alias))
        .route("/asset-events/{by}", get(events))
        .route("/store/asset/{by}/value", get(stored).put(store).delete(remove))
        .route("/store/asset/{by}/clear", delete(clear))
        // An asset is known by its name, so no other can put it out of use.
        .route(
            "/task-instances/{id}/validate-inlets-and-outlets",
            get(|_: Caller| async { Json(json!({ "inactive_assets": [] })) }),
        )
}

#[derive(Deserialize)]
struct Wanted {
    name: Option<String>,
    uri: Option<String>,
    alias_name: Option<String>,
    #[serde(default)]
    key: String,
    after: Option<Timestamp>,
    before: Option<Timestamp>,
    ascending: Option<bool>,
    limit: Option<usize>,
}

impl Wanted {
    fn subject(&self) -> Result<Condition, Refusal> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let subject = (given(&self.alias_name).map(Condition::Alias))
            .or(given(&self.name).map(Condition::Name))
            .or(given(&self.uri).map(Condition::Uri));
        let unnamed = || Refusal::new(StatusCode::BAD_REQUEST, "give the asset's name or its URI");
        let subject = conceal(json!(subject.ok_or_else(unnamed)?))?;
        Ok(serde_json::from_value(subject).map_err(musher::Failure::from)?)
    }

    async fn asset(&self, caller: &Caller) -> Result<Asset, Refusal> {
        let subject = self.subject()?;
        let found = caller.blocking(move |client, dag| assets::find(client, dag, &subject)).await?;
        let name = self.name.as_ref().or(self.uri.as_ref()).map_or("", String::as_str);
        found.ok_or_else(|| Refusal::not_found(format!("no DAG has the asset `{name}`")))
    }
}

async fn asset(caller: Caller, Params(wanted): Params<Wanted>) -> Result<Json<Asset>, Refusal> {
    Ok(Json(reveal_in(wanted.asset(&caller).await?)?))
}

async fn assets_of_alias(
    caller: Caller,
    Params(wanted): Params<Wanted>,
) -> Result<Json<Vec<Asset>>, Refusal> {
    let events = log::events(&caller.client, &wanted.subject()?, Window::default()).await?;
    let assets = events.into_iter().map(|event| (event.asset.name.clone(), event.asset));
    let assets: indexmap::IndexMap<_, _> = assets.collect();
    Ok(Json(reveal_in(assets.into_values().collect())?))
}

async fn events(
    caller: Caller,
    Path(by): Path<String>,
    Params(mut wanted): Params<Wanted>,
) -> Result<Json<Value>, Refusal> {
    if by == "by-asset-alias" {
        wanted.alias_name = wanted.name.take();
    }
    let Wanted { after, before, ascending, limit, .. } = wanted;
    let window = Window { after, before, is_newest_first: ascending == Some(false), limit };
    let events = log::events(&caller.client, &wanted.subject()?, window).await?;
    let events: Vec<_> = events.iter().map(Event::listed).collect();
    Ok(Json(reveal_in(json!({ "asset_events": events }))?))
}

/// It is kept as text, which keeps order and long numbers.
#[derive(Deserialize, serde::Serialize)]
struct Stored {
    value: Box<RawValue>,
}

async fn stored(caller: Caller, Params(wanted): Params<Wanted>) -> Result<Json<Stored>, Refusal> {
    let found =
        log::stored(&caller.client, &wanted.asset(&caller).await?, wanted.key.clone()).await?;
    let missing = || Refusal::not_found(format!("the asset's state has no key `{}`", wanted.key));
    let text = reveal_in(found.ok_or_else(missing)?)?;
    let value = serde_json::from_str(text.as_str().unwrap_or_default());
    Ok(Json(Stored { value: value.map_err(musher::Failure::from)? }))
}

async fn store(
    caller: Caller,
    Params(wanted): Params<Wanted>,
    Json(Stored { value }): Json<Stored>,
) -> Result<StatusCode, Refusal> {
    let set = StoreChange::Set(wanted.key.clone(), conceal(value.get().into())?);
    change(&caller, &wanted, set).await
}

async fn remove(caller: Caller, Params(wanted): Params<Wanted>) -> Result<StatusCode, Refusal> {
    change(&caller, &wanted, StoreChange::Remove(wanted.key.clone())).await
}

async fn clear(caller: Caller, Params(wanted): Params<Wanted>) -> Result<StatusCode, Refusal> {
    change(&caller, &wanted, StoreChange::Clear).await
}

async fn change(
    caller: &Caller,
    wanted: &Wanted,
    change: StoreChange,
) -> Result<StatusCode, Refusal> {
    log::change(&caller.client, &wanted.asset(caller).await?, change).await?;
    Ok(StatusCode::NO_CONTENT)
}
