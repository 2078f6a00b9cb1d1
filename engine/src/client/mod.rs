//! Starting, watching and steering runs, from async code or plain threads.

mod build_check;
mod callbacks;
mod feed;
mod handle;
mod launch;
mod listing;
mod operator;
mod pending;
mod reading;
mod repeats;
mod sending;
mod subscription;

use std::path::Path;
use std::sync::Arc;

pub use callbacks::Settled;
pub use feed::{FeedCursor, FeedItem};
pub use handle::RunHandle;
pub use launch::Launch;
pub use pending::Pending;
pub use subscription::Subscription;

use musher_storage::RunKey;

use crate::inspect::{History, Replayer};
use crate::model::{Activity, Data, Error, Workflow};
use crate::projection::{RunInfo, Target};
use crate::request::{Length, Link};
use crate::store::{self, Totals};

/// Sends requests to an [`Engine`](crate::Engine), which derefs to one.
///
/// Clones are cheap, and can go to any thread. They do not keep the engine open.
///
/// ```
/// # use musher::{Client, Error, Filter, Workflow};
/// const ORDER: Workflow<u64, String> = Workflow::new("order");
///
/// async fn place(client: &Client, id: &str, cents: u64) -> Result<String, Error> {
///     let run = client.start(ORDER, id, cents).await?;
///     println!("{} orders are open", client.count(Filter::all().workflow("order").open()).await?);
///     run.result().await
/// }
/// ```
#[derive(Clone)]
pub struct Client {
    link: Arc<dyn Link>,
}

impl Client {
    pub(crate) fn new(link: Arc<dyn Link>) -> Self {
        Self { link }
    }

    /// Starts a run, and answers once its start is durable.
    ///
    /// If the id exists, open or finished, this gives that run, so it is safe to repeat. With a
    /// different workflow or input it is an [`Error::Conflict`].
    pub fn start<I: Data, O: Data>(
        &self,
        workflow: Workflow<I, O>,
        id: impl AsRef<str>,
        input: I,
    ) -> Pending<RunHandle<O>> {
        self.launch(workflow, id, input).start()
    }

    /// Like [`start`](Self::start), but answers with the run's [result](RunHandle::result).
    pub fn run<I: Data, O: Data>(
        &self,
        workflow: Workflow<I, O>,
        id: impl AsRef<str>,
        input: I,
    ) -> Pending<O> {
        self.launch(workflow, id, input).run()
    }

    /// Prepares a start with options: a queue, a delay, a timeout, labels, reuse of the id, or a signal.
    pub fn launch<I: Data, O: Data>(
        &self,
        workflow: Workflow<I, O>,
        id: impl AsRef<str>,
        input: I,
    ) -> Launch<'_, O> {
        Launch::new(self, workflow.name(), id.as_ref(), &input)
    }

    /// Prepares a run that only calls this activity, under its policy. The activity must have been
    /// registered as [`standalone`](crate::Builder::standalone).
    pub fn enqueue<I: Data, O: Data>(
        &self,
        activity: Activity<I, O>,
        id: impl AsRef<str>,
        input: I,
    ) -> Launch<'_, O> {
        Launch::new(self, activity.name(), id.as_ref(), &input)
    }

    /// A handle on the newest run with this id. The workflow gives the type of its result.
    pub fn handle<I, O: Data>(
        &self,
        _workflow: Workflow<I, O>,
        id: impl AsRef<str>,
    ) -> RunHandle<O> {
        RunHandle::new(self.clone(), Target { id: id.as_ref().into(), origin: None })
    }

    /// Like [`handle`](Self::handle), for a run of any workflow. Its result comes as JSON,
    /// and is refused if it holds an integer of over 64 bits, which a `Value` would round.
    pub fn by_id(&self, id: impl AsRef<str>) -> RunHandle<serde_json::Value> {
        self.handle(Workflow::<(), _>::new(""), id)
    }

    /// Like [`by_id`](Self::by_id), for exactly this run: not a later one that takes its id.
    pub fn by_info(&self, run: &RunInfo) -> RunHandle<serde_json::Value> {
        let target = Target { id: run.id.as_str().into(), origin: Some(run.origin) };
        RunHandle::new(self.clone(), target)
    }

    /// The history of any run, such as an [earlier one](RunInfo::previous) of some id.
    pub fn history(&self, run: RunKey) -> Pending<History> {
        self.read(move |store, payloads| {
            let summary = store.summary(run)?.ok_or_else(|| Error::NotFound(format!("#{run}")))?;
            History::read(store, run, &summary.id, payloads)
        })
    }

    /// Writes the store, as of one commit, to a new file, while the engine goes on.
    ///
    /// Read it back with [`store::restore`]. A shutdown waits for it, up to its deadline.
    pub fn backup(&self, path: impl AsRef<Path>) -> Pending<Totals> {
        let path = path.as_ref().to_owned();
        self.read_for(Length::Long, |source, _| Ok(store::backup(source, path)?))
    }

    /// The size of the store and the room on its disk, unless it is not on this machine.
    pub fn vitals(&self) -> Pending<Option<store::Vitals>> {
        self.read(|store, _| Ok(store.vitals()))
    }

    /// A [`Replayer`] of this engine's code.
    pub fn replayer(&self) -> Replayer {
        Replayer::new(self.link.workflows())
    }

    /// Fails, with the reason, once the engine has shut down or stopped. It also fails for as long
    /// as an activity has too many [hung threads](Error::HungThreads), a workflow has too many
    /// [blocked ones](Error::BlockedThreads), or the database is away.
    pub fn health(&self) -> Result<(), Error> {
        self.link.health()
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
