//! Server-sent events. They are made as they are read, so a slow reader holds up only itself.

use std::convert::Infallible;

use axum::Router;
use axum::extract::State;
use axum::http::request::Parts;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use musher::RunKey;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::body;
use crate::api::{Endpoint, Event, FeedItem, ListEvents, Run};
use crate::{Console, Problem, Role};

pub(super) const CHANGES: &str = "/api/live/changes";
pub(super) const EVENTS: &str = "/api/live/events";
pub(super) const FEED: &str = "/api/live/feed";

/// Follows every start and change of status, as `Run`s, from when the response's head arrives.
/// A reader that falls 65,536 changes behind gets a `problem` event, and the stream ends.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FollowChanges {
    /// Ends the stream after this many.
    limit: Option<u32>,
}

/// Follows a run's `Event`s until it ends. `Last-Event-ID` resumes after a position.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FollowEvents {
    /// The run's id.
    id: String,
    /// Chooses an earlier run of that id.
    key: Option<u64>,
    /// The position of the first.
    #[serde(default)]
    from: u32,
    /// Ends the stream after this many.
    limit: Option<u32>,
}

/// Follows the `FeedItem`s of one of a run's streams. `Last-Event-ID` resumes after a cursor. When
/// the run has ended, an `end` event tells the reader not to connect again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FollowFeed {
    /// The run's id.
    id: String,
    /// The stream's name.
    stream: String,
    /// The cursor of the last item that was seen.
    after: Option<String>,
    /// Ends the stream after this many.
    limit: Option<u32>,
}

pub(super) fn routes() -> Router<Console> {
    Router::new().route(CHANGES, get(changes)).route(EVENTS, get(events)).route(FEED, get(feed))
}

async fn changes(State(console): State<Console>, head: Parts) -> Result<Response, Problem> {
    let _place = console.enter(&head, Role::Reader)?;
    let FollowChanges { limit } = body::query(&head)?;
    let changes = console.client.changes().await?;
    respond(&console, changes.map(|run| message(&Run::from(run?))), limit)
}

async fn events(State(console): State<Console>, head: Parts) -> Result<Response, Problem> {
    let _place = console.enter(&head, Role::Reader)?;
    let FollowEvents { id, key, from, limit } = body::query(&head)?;
    let from = last_event(&head)?.map_or(from, |last| last.saturating_add(1));
    let run = console.find(&id, key).await?.key;
    let pages =
        stream::try_unfold((console.clone(), id, from), move |(console, id, from)| async move {
            let events = next_events(&console, &id, run, from).await?;
            let next = events.last().map(|last| last.position + 1);
            Ok::<_, Problem>(next.map(|next| (stream::iter(events).map(Ok), (console, id, next))))
        });
    let numbered = |event: Event| Ok(message(&event)?.id(event.position.to_string()));
    respond(&console, pages.try_flatten().map(move |event| event.and_then(numbered)), limit)
}

async fn feed(State(console): State<Console>, head: Parts) -> Result<Response, Problem> {
    let _place = console.enter(&head, Role::Reader)?;
    let FollowFeed { id, stream, after, limit } = body::query(&head)?;
    let last = head.headers.get("last-event-id").map(|it| it.to_str().unwrap_or_default());
    let feed = console.feed(&id, stream, last.or(after.as_deref()))?;
    console.find(&id, None).await?;
    let messages = stream::try_unfold(Some(feed), async |feed| {
        let Some(mut feed) = feed else { return Ok(None) };
        Ok(Some(match feed.recv().await?.map(FeedItem::from) {
            Some(item) => (message(&item)?.id(item.cursor), Some(feed)),
            None => (message(&())?.event("end"), None),
        }))
    });
    respond(&console, messages, limit)
}

/// There are none once the run has ended.
async fn next_events(
    console: &Console,
    id: &str,
    run: RunKey,
    from: u32,
) -> Result<Vec<Event>, Problem> {
    console.client.await_event(run, from).await?;
    let request = ListEvents { id: id.into(), key: Some(run.0), from, limit: None };
    Ok(request.answer(console).await?.events)
}

fn last_event(request: &Parts) -> Result<Option<u32>, Problem> {
    let Some(header) = request.headers.get("last-event-id") else { return Ok(None) };
    let position = header.to_str().ok().and_then(|text| text.parse().ok());
    position.map(Some).ok_or_else(|| Problem::invalid("`Last-Event-ID` is not a position"))
}

fn message(value: &impl Serialize) -> Result<sse::Event, Problem> {
    sse::Event::default().json_data(value).map_err(Problem::internal)
}

fn respond(
    console: &Console,
    messages: impl Stream<Item = Result<sse::Event, Problem>> + Send + 'static,
    limit: Option<u32>,
) -> Result<Response, Problem> {
    let place = console.streams.clone().try_acquire_owned();
    let place = place.map_err(|_| Problem::busy("waits and streams"))?;
    let messages = messages.take_until(console.streams_ended());
    let messages = messages.take(limit.map_or(usize::MAX, |limit| limit as usize)).map(move |it| {
        let _held = &place;
        let report = |problem: Problem| message(&problem).unwrap_or_default().event("problem");
        Ok::<_, Infallible>(it.unwrap_or_else(report))
    });
    // The comments also find readers who have gone, and the header stops nginx from buffering.
    let stream = Sse::new(messages).keep_alive(KeepAlive::default());
    Ok(([("x-accel-buffering", "no")], stream).into_response())
}
