//! Opening and closing an engine.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use musher_storage::{Store, Timestamp};

use super::HostRuntime;
use super::driver::Driver;
use super::reader::Reader;
use super::resources::Resources;
use crate::client::Client;
use crate::model::Error;
use crate::request::Link;
use crate::service::Service;

/// Attempts get a second to stop, and the store has the rest to close.
const DROP_GRACE: Duration = Duration::from_secs(1);
const DROP_LIMIT: Duration = Duration::from_secs(10);
const CLOSING_MAX: Duration = Duration::from_secs(1);

/// A running engine. It derefs to a [`Client`].
///
/// Dropping it is a [`shutdown`](Self::shutdown) that gives attempts a second to stop.
///
/// ```
/// # use musher::{Engine, Workflow};
/// # use std::time::Duration;
/// const GREET: Workflow<String, String> = Workflow::new("greet");
///
/// # let folder = tempfile::tempdir()?;
/// let engine = Engine::builder()
///     .workflow(GREET, |_, name| async move { Ok(format!("Hello, {name}")) })
///     .open(&folder)?;
/// assert_eq!(engine.run(GREET, "first", "Ada".into()).wait()?, "Hello, Ada");
/// engine.shutdown(Duration::from_secs(30))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Engine {
    client: Client,
    /// Takes the time by which attempts must end.
    begin_shutdown: Box<dyn Fn(Option<Instant>) + Send + Sync>,
    /// Disconnected once the engine's threads have let go of the store.
    alive: Receiver<()>,
    is_shutting_down: AtomicBool,
}

impl Engine {
    /// A client to hand to other threads and tasks.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Stops the engine and closes its store, blocking for `limit` at most.
    ///
    /// No run is cancelled, and no timer waited for. Running attempts are
    /// [told to stop](crate::Attempt::stop_reason); those that have not ended in time are recorded
    /// as interrupted, and run again when the engine is next opened. A second call waits for the
    /// shutdown that the first began.
    pub fn shutdown(&self, limit: Duration) -> Result<(), Error> {
        self.stop(limit - (limit / 2).min(CLOSING_MAX), limit)
    }

    fn stop(&self, grace: Duration, limit: Duration) -> Result<(), Error> {
        if !self.is_shutting_down.swap(true, Ordering::Relaxed) {
            (self.begin_shutdown)(Instant::now().checked_add(grace));
        }
        match (self.alive.recv_timeout(limit), self.client.health()) {
            (_, Err(failure @ Error::Stopped(_))) => Err(failure),
            (Err(RecvTimeoutError::Timeout), _) => Err(Error::ShutdownLate),
            _ => Ok(()),
        }
    }

    pub(crate) fn start_on(
        store: Arc<dyn Store>,
        service: Service,
        runtime: HostRuntime,
    ) -> Result<Self, Error> {
        let reader = Reader::start(store.clone())?;
        let resources = Resources::start(service, runtime, reader.reads(), false)?;
        let (mut driver, alive) = Driver::new(store, &resources)?;
        let inbox = driver.inbox();
        driver.reader = Some(reader);
        driver.begin();
        inbox.check_open()?;
        super::threads::spawn("driver", move || driver.run())?;
        Ok(Self::new(Client::new(inbox.clone()), alive, move |until| inbox.shut_down(until)))
    }

    /// Begins the [check](Client::build_check) of the open runs. It ends with the engine.
    pub(crate) fn check_build(&self, opened_at: Timestamp) -> Result<(), Error> {
        let (client, alive) = (self.client(), self.alive.clone());
        let pause = move |time| alive.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        super::threads::spawn("checker", move || client.check_build(opened_at, pause)).map(drop)
    }

    pub(crate) fn new(
        client: Client,
        alive: Receiver<()>,
        begin_shutdown: impl Fn(Option<Instant>) + Send + Sync + 'static,
    ) -> Self {
        Self {
            client,
            begin_shutdown: Box::new(begin_shutdown),
            alive,
            is_shutting_down: false.into(),
        }
    }
}

impl Deref for Engine {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if !*self.is_shutting_down.get_mut()
            && let Err(error @ Error::ShutdownLate) = self.stop(DROP_GRACE, DROP_LIMIT)
        {
            tracing::warn!(%error);
        }
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").finish_non_exhaustive()
    }
}
