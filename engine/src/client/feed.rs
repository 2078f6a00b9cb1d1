//! Following one of a run's streams.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use futures_util::{StreamExt, TryStreamExt, stream};
use musher_storage::{RunKey, Store};
use serde::{Deserialize, Serialize};

use super::handle::locate;
use super::{Client, Pending, RunHandle, Subscription};
use crate::model::stream::{Emitted, blob_of};
use crate::model::{Data, Error, EventKind, Stream, envelope};
use crate::projection::{RunInfo, Target, decode_events};
use crate::request::calls::WatchPages;

const PAGES_PER_READ: u32 = 16;
const NAMING_PAGES: u32 = 64;

/// One item of a stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FeedItem<T> {
    /// What was emitted.
    pub value: T,
    /// Give it to [`RunHandle::feed`] to go on from here.
    pub cursor: FeedCursor,
    /// Names the activity call that emitted it, unless the workflow's own code did. No other call
    /// of the run has that name, even after it has continued as new.
    pub call: Option<String>,
    /// Whether it is the first that a retry of that call has emitted. The call's earlier items are
    /// then those of an attempt that did not finish.
    pub begins_again: bool,
}

/// The place of an item in its stream. It prints and parses as text, and outlasts restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct FeedCursor {
    run: RunKey,
    page: u32,
    index: u32,
}

impl<O: Data> RunHandle<O> {
    /// Follows what the run and its activities [emit](crate::Attempt::emit) to a stream, from the
    /// item after a cursor or, given `None`, from the first.
    ///
    /// Items come in order, once they are durable, until the run ends. They are read from the
    /// store, so a slow reader misses none, and they are kept for as long as their run is.
    ///
    /// ```
    /// # use musher::{Error, FeedCursor, RunHandle, Stream};
    /// const TOKENS: Stream<String> = Stream::new("tokens");
    ///
    /// async fn print(run: RunHandle<()>, last_seen: Option<FeedCursor>) -> Result<(), Error> {
    ///     let mut tokens = run.feed(TOKENS, last_seen);
    ///     while let Some(token) = tokens.recv().await? {
    ///         print!("{}", token.value);
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub fn feed<T: Data + Send>(
        &self,
        stream: Stream<T>,
        after: Option<FeedCursor>,
    ) -> Subscription<FeedItem<T>> {
        let (client, target) = (self.client.clone(), self.target.clone());
        let reader = Reader { client, target, stream: stream.name, after, next: None };
        let pages = stream::try_unfold(reader, |mut reader| async move {
            let items = reader.next_items().await?;
            Ok::<_, Error>(items.map(|items| (stream::iter(items).map(Ok), reader)))
        });
        Subscription { link: self.client.link.clone(), items: pages.try_flatten().fuse().boxed() }
    }

    /// The names of the streams among the first items that it has emitted.
    pub fn streams(&self) -> Pending<BTreeSet<String>> {
        let target = self.target.clone();
        self.client.read(move |store, _| {
            let (run, _) = beginning(store, &target, None)?;
            let pages = store.blobs(run, &Vec::from_iter((0..NAMING_PAGES).map(blob_of)))?;
            let pages =
                pages.iter().flatten().filter_map(|it| envelope::decode::<Vec<Emitted>>(it).ok());
            Ok(pages.flatten().map(|item| item.stream.to_string()).collect())
        })
    }
}

struct Reader {
    client: Client,
    target: Target,
    stream: Cow<'static, str>,
    after: Option<FeedCursor>,
    /// The page to read next, once its run has been found.
    next: Option<(RunKey, u32)>,
}

impl Reader {
    async fn next_items<T: Data>(&mut self) -> Result<Option<Vec<FeedItem<T>>>, Error> {
        let (client, target, after) = (&self.client, self.target.clone(), self.after);
        let Some((run, first)) = self.next else {
            self.next = Some(client.read(move |store, _| beginning(store, &target, after)).await?);
            return Ok(Some(Vec::new()));
        };
        let extent = client.pending(client.send(WatchPages { run, pages: first })).await?;
        if extent.pages <= first && !extent.is_open {
            let successor = client.read(move |store, _| successor(store, run)).await?;
            self.next = successor.map(|run| (run, 0));
            return Ok(successor.map(|_| Vec::new()));
        }
        let pages = first..extent.pages.min(first + PAGES_PER_READ);
        self.next = Some((run, pages.end));
        let numbers: Vec<_> = pages.clone().map(blob_of).collect();
        let stored = client.read(move |store, _| Ok(store.blobs(run, &numbers)?)).await?;
        let mut items = Vec::new();
        for (page, bytes) in pages.zip(stored) {
            let bytes = bytes.ok_or_else(|| Error::NotFound(target.id.to_string()))?;
            self.decode(FeedCursor { run, page, index: 0 }, &bytes, &mut items)?;
        }
        Ok(Some(items))
    }

    fn decode<T: Data>(
        &self,
        at: FeedCursor,
        page: &[u8],
        items: &mut Vec<FeedItem<T>>,
    ) -> Result<(), Error> {
        let (name, registry) = (&self.stream, self.client.registry());
        let place = || format!("page {} of the streams of run {}", at.page, at.run);
        let page: Vec<Emitted> =
            envelope::decode(page).map_err(|it| Error::damaged(place(), it))?;
        for (index, Emitted { stream, value, call, begins_again }) in (0..).zip(page) {
            let cursor = FeedCursor { index, ..at };
            if stream == *name && Some(cursor) > self.after {
                let what = format_args!("item {cursor} of stream `{name}`");
                let value = registry.payloads.decode(&value, what)?;
                let call = call.map(|(run, op)| format!("{run}-{op}"));
                items.push(FeedItem { value, cursor, call, begins_again });
            }
        }
        Ok(())
    }
}

/// The cursor's own page, or the first page of the oldest run that the chain still has.
fn beginning(
    store: &dyn Store,
    target: &Target,
    after: Option<FeedCursor>,
) -> Result<(RunKey, u32), Error> {
    let newest = locate(store, target)?;
    let Some(cursor) = after else {
        return Ok((earliest_after(store, newest, RunKey(0))?, 0));
    };
    if info(store, Some(cursor.run))?.is_some_and(|run| run.origin == newest.origin) {
        return Ok((cursor.run, cursor.page));
    }
    Err(Error::Unknown(format!(
        "the cursor {cursor} is not one of `{}`, or its run has been purged; read from the start",
        target.id
    )))
}

/// The run that continues this one, or that it has been rewound to.
fn successor(store: &dyn Store, key: RunKey) -> Result<Option<RunKey>, Error> {
    let Some(run) = info(store, Some(key))? else { return Ok(None) };
    let position = run.closing_position.unwrap_or(0);
    let closing = decode_events(key, position, &store.history(key, position, 1)?)?.pop();
    if let Some(EventKind::Closed(ending)) = closing.map(|event| event.kind)
        && let Some(next) = ending.successor()
    {
        return Ok(Some(next));
    }
    let newest = locate(store, &Target { id: run.id.into(), origin: Some(run.origin) })?;
    (newest.key > key).then(|| earliest_after(store, newest, key)).transpose()
}

/// Walks back along a chain, as far as its runs come after `bound`.
fn earliest_after(store: &dyn Store, mut run: RunInfo, bound: RunKey) -> Result<RunKey, Error> {
    while let Some(earlier) = info(store, run.previous.filter(|it| *it > bound))?
        && earlier.origin == run.origin
    {
        run = earlier;
    }
    Ok(run.key)
}

fn info(store: &dyn Store, key: Option<RunKey>) -> Result<Option<RunInfo>, Error> {
    key.map(|key| store.summary(key)).transpose()?.flatten().map(RunInfo::decode).transpose()
}

impl fmt::Display for FeedCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.run, self.page, self.index)
    }
}

impl FromStr for FeedCursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut parts = text.trim().splitn(3, '-');
        let mut parse = || {
            let (run, page) = (RunKey(parts.next()?.parse().ok()?), parts.next()?.parse().ok()?);
            Some(Self { run, page, index: parts.next()?.parse().ok()? })
        };
        let problem = || format!("`{text:.40}` is not a cursor; pass one on as an item gave it");
        parse().ok_or_else(|| Error::Invalid(problem()))
    }
}

impl From<FeedCursor> for String {
    fn from(cursor: FeedCursor) -> Self {
        cursor.to_string()
    }
}

impl TryFrom<String> for FeedCursor {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
