//! Following a run's events, or every change of status.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt};
use musher_storage::RunKey;

use super::handle::locate;
use super::pending::poll_lending;
use super::{Client, Pending, RunHandle};
use crate::model::{Data, Error, Event, EventKind};
use crate::projection::{RunInfo, Target};
use crate::request::Link;
use crate::request::calls::Watch;
use crate::shard::Subscriber;

const EVENTS_PER_READ: usize = 256;

/// Items that come as they become durable. It is also a `Stream`, and ends after an error.
///
/// ```
/// # use musher::{Client, Error};
/// async fn watch(client: &Client) -> Result<(), Error> {
///     let mut changes = client.changes().await?;
///     while let Some(run) = changes.recv().await? {
///         println!("{} is {}", run.id, run.status);
///     }
///     Ok(())
/// }
/// ```
#[must_use]
pub struct Subscription<T> {
    pub(super) link: Arc<dyn Link>,
    pub(super) items: BoxStream<'static, Result<T, Error>>,
}

impl<T> Subscription<T> {
    /// The next item, or `None` if there will be no more.
    pub async fn recv(&mut self) -> Result<Option<T>, Error> {
        self.try_next().await
    }

    /// The next item if it has come already, and otherwise `None`.
    #[doc(hidden)]
    pub fn try_recv(&mut self) -> Result<Option<T>, Error> {
        self.items.next().now_or_never().flatten().transpose()
    }

    /// Like [`recv`](Self::recv), but blocks this thread.
    pub fn wait(&mut self) -> Result<Option<T>, Error> {
        pollster::block_on(self.recv())
    }
}

impl<T> Stream for Subscription<T> {
    type Item = Result<T, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { link, items } = self.get_mut();
        poll_lending(&**link, || items.poll_next_unpin(cx))?
    }
}

impl<T> std::fmt::Debug for Subscription<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}

impl Client {
    /// Answers once a run has an event at this position, or has ended without one.
    #[doc(hidden)]
    pub fn await_event(&self, run: RunKey, position: u32) -> Pending<()> {
        self.pending(self.send(Watch { run, length: position }))
    }

    /// Follows every start and change of status, from when this answers.
    ///
    /// Changes to one run within one commit come as one. A subscriber that falls 65,536 changes
    /// behind gets [`Error::Lagged`], so it never slows the engine. On PostgreSQL, so does one
    /// that may have missed changes while runs moved between engines.
    pub fn changes(&self) -> Pending<Subscription<RunInfo>> {
        let (subscriber, receiver) = Subscriber::new();
        let sent = self.subscribe(subscriber);
        self.pending_then(sent, |client, ()| {
            let (link, registry) = (client.link.clone(), client.registry());
            let reveal = move |run| RunInfo::reveal(run, &registry.payloads);
            let why_it_ended =
                stream::once(async move { client.link.check_open().and(Err(Error::Lagged)) });
            Ok(Subscription { link, items: receiver.map(reveal).chain(why_it_ended).boxed() })
        })
    }
}

impl<O: Data> RunHandle<O> {
    /// Follows the run's events from its first, through continuations, until it ends.
    ///
    /// They are read from the store, so a slow subscriber misses none.
    pub fn events(&self) -> Subscription<Event> {
        let reader =
            Reader { client: self.client.clone(), next: Next::Locate(self.target.clone()) };
        let pages = stream::try_unfold(reader, |mut reader| async move {
            let page = reader.next_page().await?;
            Ok::<_, Error>(page.map(|events| (stream::iter(events).map(Ok), reader)))
        });
        Subscription { link: self.client.link.clone(), items: pages.try_flatten().fuse().boxed() }
    }
}

struct Reader {
    client: Client,
    next: Next,
}

enum Next {
    Locate(Target),
    Read { run: RunKey, from: u32 },
    End,
}

impl Reader {
    async fn next_page(&mut self) -> Result<Option<Vec<Event>>, Error> {
        let (run, from) = match std::mem::replace(&mut self.next, Next::End) {
            Next::Locate(target) => {
                (self.client.read(move |store, _| locate(store, &target)).await?.key, 0)
            }
            Next::Read { run, from } => (run, from),
            Next::End => return Ok(None),
        };
        let client = &self.client;
        client.await_event(run, from).await?;
        let events = client.events(run, from, EVENTS_PER_READ).await?;
        let ending = events.iter().find_map(|event| match &event.kind {
            EventKind::Closed(ending) => Some(ending),
            _ => None,
        });
        self.next = match ending {
            Some(ending) => ending.successor().map_or(Next::End, |run| Next::Read { run, from: 0 }),
            None if events.is_empty() => return Err(Error::NotFound(format!("#{run}"))),
            None => Next::Read { run, from: from + events.len() as u32 },
        };
        Ok(Some(events))
    }
}
