//! A console's settings, and what its requests share.

use std::path::PathBuf;
use std::sync::Arc;

use musher::{Client, History, Replayer, RunInfo, RunKey};
use tokio::sync::{Semaphore, watch};

use crate::builtin::Mask;
use crate::counts::CountCache;
use crate::{Access, Announcement, Metrics, Problem};

/// The largest value by default, and room for what surrounds it.
const BODY_BYTES: usize = 9 << 20;
const REQUESTS_MAX: usize = 256;
const STREAMS_MAX: usize = 64;
/// Each holds a whole history in memory.
const HISTORIES_MAX: usize = 2;
/// Each holds a copy of the store on disk.
const BACKUPS_MAX: usize = 2;

/// The HTTP API and web UI of one engine.
#[derive(Clone, Debug)]
#[must_use]
pub struct Console {
    pub(crate) client: Client,
    pub(crate) access: Access,
    /// What the command line was told, with a token that admits it whatever the access.
    pub(crate) announced: Option<Announcement>,
    pub(crate) body_bytes: usize,
    pub(crate) metrics: Option<Metrics>,
    pub(crate) scratch: PathBuf,
    #[cfg(feature = "flows")]
    pub(crate) workspace: Option<musher_flows::Workspace>,
    #[cfg(feature = "flows")]
    pub(crate) oozie: Option<musher_flows::oozie::Rest>,
    #[cfg(feature = "flows")]
    pub(crate) tasks: Arc<crate::api::TaskCache>,
    /// The code that replays histories, where the client has none.
    replayer: Option<Arc<Replayer>>,
    pub(crate) counts: Arc<CountCache>,
    pub(crate) backups: Arc<Semaphore>,
    pub(crate) requests: Arc<Semaphore>,
    pub(crate) callbacks: Arc<Semaphore>,
    pub(crate) streams: Arc<Semaphore>,
    histories: Arc<Semaphore>,
    are_streams_ended: watch::Sender<bool>,
}

impl Console {
    /// A console that is closed until [`access`](Self::access) says who gets in. Callbacks and
    /// `/healthz` work meanwhile, and a [`Listener`](crate::Listener) generates a token.
    pub fn new(client: Client) -> Self {
        Self {
            client,
            access: Access::new(),
            announced: None,
            body_bytes: BODY_BYTES,
            metrics: None,
            scratch: std::env::temp_dir(),
            #[cfg(feature = "flows")]
            workspace: None,
            #[cfg(feature = "flows")]
            oozie: None,
            #[cfg(feature = "flows")]
            tasks: Arc::default(),
            replayer: None,
            counts: CountCache::new().into(),
            backups: Semaphore::new(BACKUPS_MAX).into(),
            requests: Semaphore::new(REQUESTS_MAX).into(),
            callbacks: Semaphore::new(REQUESTS_MAX).into(),
            streams: Semaphore::new(STREAMS_MAX).into(),
            histories: Semaphore::new(HISTORIES_MAX).into(),
            are_streams_ended: watch::Sender::new(false),
        }
    }

    /// Chooses who gets in.
    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// The largest request body. Default: 9 MiB, so raise it to send larger values over HTTP.
    pub fn body_bytes(self, body_bytes: usize) -> Self {
        Self { body_bytes, ..self }
    }

    /// How many live streams and waits may be open at once. Default: 64.
    pub fn streams(self, streams: u16) -> Self {
        Self { streams: Semaphore::new(streams.into()).into(), ..self }
    }

    /// Serves these at `/metrics`.
    pub fn metrics(self, metrics: Metrics) -> Self {
        Self { metrics: Some(metrics), ..self }
    }

    /// Where a backup is kept while it is downloaded. Default: the system's temporary folder.
    pub fn scratch(self, folder: impl Into<PathBuf>) -> Self {
        Self { scratch: folder.into(), ..self }
    }

    /// Where the logs of Oozie actions and DAG tasks are.
    #[cfg(feature = "flows")]
    pub fn workspace(self, workspace: musher_flows::Workspace) -> Self {
        Self { workspace: Some(workspace), ..self }
    }

    /// Serves Oozie's REST API under `/oozie`. Operators can then run its applications.
    #[cfg(feature = "flows")]
    pub fn oozie(self, rest: musher_flows::oozie::Rest) -> Self {
        Self { oozie: Some(rest), ..self }
    }

    /// For the command line, which has the code of DAGs and Oozie jobs even with no engine.
    #[doc(hidden)]
    pub fn with_replayer(self, replayer: Replayer) -> Self {
        Self { replayer: Some(replayer.into()), ..self }
    }

    pub(crate) fn replayer(&self) -> Arc<Replayer> {
        self.replayer.clone().unwrap_or_else(|| self.client.replayer().into())
    }

    /// Ends the live streams and waits of this console and its clones, now and from now on. Call it
    /// as a graceful shutdown begins, or the server waits for every open page.
    pub fn end_streams(&self) {
        self.are_streams_ended.send_replace(true);
    }

    pub(crate) fn streams_ended(&self) -> impl Future<Output = ()> + Send + use<> {
        let ended = self.are_streams_ended.clone();
        async move { _ = ended.subscribe().wait_for(|is_ended| *is_ended).await }
    }

    /// The newest run with this id, or the one of them with this key.
    pub(crate) async fn find(&self, id: &str, key: Option<u64>) -> Result<RunInfo, Problem> {
        let Some(key) = key else { return Ok(self.client.by_id(id).info().await?) };
        let run = self.client.info(RunKey(key)).await?;
        if run.id != id {
            return Err(Problem::not_found(format!("`{id}` has no run with the key {key}")));
        }
        Ok(run)
    }

    /// Works on a run's history, off the async threads.
    pub(crate) async fn with_history<T: Send + 'static>(
        &self,
        id: &str,
        key: Option<u64>,
        work: impl FnOnce(History, Mask) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let run = self.find(id, key).await?;
        let turn = self.histories.clone().acquire_owned().await.map_err(Problem::internal)?;
        let history = self.client.history(run.key).await?;
        blocking(move || {
            let _turn = turn;
            let mask = Mask::of(&run, &history);
            work(history, mask)
        })
        .await
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(Problem::internal)?
}
