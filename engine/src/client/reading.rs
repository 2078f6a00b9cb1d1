//! Reading a store, with or without an engine.

use std::sync::Arc;

use musher_storage::{RunKey, Store};

use super::{Client, Pending};
use crate::model::{Error, Event};
use crate::projection::{RunInfo, decode_events, fetch_values};
use crate::registry::Registry;
use crate::request::{Length, Link, Read, Request};
use crate::workflow::Workflows;

const EVENTS_MAX: usize = 10_000;

impl Client {
    /// A client that reads a store directly. It writes nothing and takes no lease, so an engine
    /// that has the store is not disturbed. Any other request is an [`Error::Offline`].
    pub fn reader(store: Arc<dyn Store>) -> Result<Self, Error> {
        let workflows =
            Workflows { registry: Arc::new(Registry::offline()), code: Default::default() };
        Ok(Self::new(Arc::new(Reader { store, workflows: Arc::new(workflows) })))
    }

    /// Where any run stands, such as an [earlier one](RunInfo::previous) of some id.
    pub fn info(&self, run: RunKey) -> Pending<RunInfo> {
        self.read(move |store, payloads| {
            let summary = store.summary(run)?.ok_or_else(|| Error::NotFound(format!("#{run}")))?;
            RunInfo::reveal(summary, payloads)
        })
    }

    /// Up to `limit` of a run's events from position `from`, and at most 10,000.
    pub fn events(&self, run: RunKey, from: u32, limit: usize) -> Pending<Vec<Event>> {
        self.read(move |store, payloads| {
            let stored = store.history(run, from, limit.min(EVENTS_MAX))?;
            let mut events = decode_events(run, from, &stored)?;
            fetch_values(store, run, &mut events)?;
            events.iter_mut().try_for_each(|event| event.reveal(payloads))?;
            Ok(events)
        })
    }

    /// The names of the registered workflows, in order.
    pub fn workflows(&self) -> Vec<String> {
        self.registry().workflow_names().map(String::from).collect()
    }
}

struct Reader {
    store: Arc<dyn Store>,
    workflows: Arc<Workflows>,
}

impl Link for Reader {
    fn registry(&self) -> Arc<Registry> {
        self.workflows.registry.clone()
    }

    fn workflows(&self) -> Arc<Workflows> {
        self.workflows.clone()
    }

    fn submit(&self, _bytes: usize, _request: Request) -> Result<(), Error> {
        Err(Error::Offline("take this request"))
    }

    fn read(&self, _length: Length, read: Read) -> Result<(), Error> {
        read(&*self.store);
        Ok(())
    }

    fn check_open(&self) -> Result<(), Error> {
        Ok(())
    }
}
