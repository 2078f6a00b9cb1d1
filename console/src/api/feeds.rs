//! Reading a run's streams.

use std::time::Duration;

use futures_util::StreamExt;
use musher::{Stream, Subscription};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::runs::patience;
use super::{Endpoint, Json, Kind, page_size};
use crate::{Console, Problem};

/// Items that are stored already come well within this.
const GATHERING: Duration = Duration::from_millis(200);

/// Names a run's streams, as far as its first items show them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListStreams {
    /// The run's id.
    pub id: String,
}

/// A run's streams.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Streams {
    /// Their names, in order.
    pub names: Vec<String>,
}

impl Endpoint for ListStreams {
    const PATH: &'static str = "/api/run/streams";
    const KIND: Kind = Kind::Read;
    type Answer = Streams;

    async fn answer(self, console: &Console) -> Result<Streams, Problem> {
        Ok(Streams { names: console.client.by_id(self.id).streams().await?.into_iter().collect() })
    }
}

/// Gives the next items of one of a run's streams.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFeed {
    /// The run's id.
    pub id: String,
    /// The stream's name.
    pub stream: String,
    /// The cursor of the last item that was seen.
    pub after: Option<String>,
    /// The most items to give. Default: 100.
    #[schemars(range(min = 1, max = 1000))]
    pub limit: Option<usize>,
    /// Waits up to this many seconds for the first.
    #[schemars(range(max = 30))]
    pub wait_seconds: Option<u64>,
}

/// Some items of a stream.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FeedPage {
    /// The items, in order.
    pub items: Vec<FeedItem>,
    /// Whether the run has ended, and these are its last.
    pub is_over: bool,
}

/// One item of a stream.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FeedItem {
    /// What was emitted.
    pub value: Json,
    /// Pass it as `after` to go on from here.
    pub cursor: String,
    /// Names the activity call that emitted it, unless the workflow's own code did.
    pub call: Option<String>,
    /// Whether it is the first that a retry of that call has emitted.
    pub begins_again: bool,
}

impl From<musher::FeedItem<Json>> for FeedItem {
    fn from(
        musher::FeedItem { value, cursor, call, begins_again, .. }: musher::FeedItem<Json>,
    ) -> Self {
        Self { value, cursor: cursor.to_string(), call, begins_again }
    }
}

impl Console {
    pub(crate) fn feed(
        &self,
        id: &str,
        stream: String,
        after: Option<&str>,
    ) -> Result<Subscription<musher::FeedItem<Json>>, Problem> {
        let after = after.map(str::parse::<musher::FeedCursor>).transpose()?;
        Ok(self.client.by_id(id).feed(Stream::named(stream), after))
    }
}

impl Endpoint for ReadFeed {
    const PATH: &'static str = "/api/run/feed";
    const KIND: Kind = Kind::Read;
    type Answer = FeedPage;

    async fn answer(self, console: &Console) -> Result<FeedPage, Problem> {
        let (limit, wait) = (page_size(self.limit)?, patience(self.wait_seconds.unwrap_or(0))?);
        let _place =
            console.streams.try_acquire().map_err(|_| Problem::busy("waits and streams"))?;
        let feed = console.feed(&self.id, self.stream, self.after.as_deref())?;
        let mut feed = feed.take_until(Box::pin(console.streams_ended()));
        let mut page = FeedPage { items: Vec::new(), is_over: false };
        let mut until = tokio::time::Instant::now() + wait.max(GATHERING);
        while page.items.len() < limit && !page.is_over {
            match tokio::time::timeout_at(until, feed.next()).await {
                Ok(Some(item)) => page.items.push(item?.into()),
                Ok(None) if feed.take_result().is_none() => page.is_over = true,
                _ => break,
            }
            until = until.min(tokio::time::Instant::now() + GATHERING);
        }
        Ok(page)
    }
}
