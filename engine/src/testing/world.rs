//! What a test engine's clients reach it through.

use std::collections::VecDeque;
use std::sync::Arc;

use musher_storage::{MemoryStore, Timestamp};
use parking_lot::Mutex;

use super::director::Director;
use super::lockstep::Lockstep;
use super::queued::{Action, Queued};
use crate::client::Client;
use crate::dispatch::Dispatcher;
use crate::model::Error;
use crate::registry::Registry;
use crate::request::{Length, Link, Read, Request};
use crate::service::Service;
use crate::workflow::Workflows;

/// 2030-01-01T00:00:00Z.
pub(super) const START: Timestamp = Timestamp::from_micros(1_893_456_000_000_000);

pub(super) struct World {
    pub(super) store: Arc<MemoryStore>,
    pub(super) lockstep: Arc<Lockstep>,
    queued: Arc<Mutex<Queued>>,
    /// `None` once the test engine is dropped.
    director: Mutex<Option<Director>>,
}

impl World {
    pub(super) fn open(service: Service) -> Result<Arc<Self>, Error> {
        let (store, lockstep) = (Arc::new(MemoryStore::new()), Lockstep::new(START)?);
        let queued = Queued {
            dispatcher: Dispatcher::new(service.registry.clone(), false),
            service,
            requests: VecDeque::new(),
            script: VecDeque::new(),
            ended: None,
        };
        let queued = Arc::new(Mutex::new(queued));
        let world = Arc::new(Self { store, lockstep, queued, director: Mutex::new(None) });
        let Self { store, lockstep, queued, .. } = &*world;
        let client = Client::new(world.clone());
        let director = Director::open(store.clone(), lockstep.clone(), queued.clone(), client)?;
        *world.director.lock() = Some(director);
        Ok(world)
    }

    pub(super) fn script(&self, time: Timestamp, action: Action) {
        let script = &mut self.queued.lock().script;
        script.insert(script.partition_point(|(other, _)| *other <= time), (time, action));
    }

    pub(super) fn direct<T>(
        &self,
        direct: impl FnOnce(&mut Director) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.check_open()?;
        direct(self.director.lock().as_mut().ok_or(Error::ShutDown)?)
    }

    /// The director and scripted actions hold clients, which would keep the world alive for ever.
    pub(super) fn close(&self) {
        let unused = {
            let mut queued = self.queued.lock();
            queued.ended = Some(Error::ShutDown);
            (std::mem::take(&mut queued.requests), std::mem::take(&mut queued.script))
        };
        drop((unused, self.director.lock().take()));
        self.lockstep.close();
    }
}

impl Link for World {
    fn registry(&self) -> Arc<Registry> {
        self.queued.lock().service.registry.clone()
    }

    fn workflows(&self) -> Arc<Workflows> {
        self.queued.lock().service.workflows.clone()
    }

    fn submit(&self, _: usize, request: Request) -> Result<(), Error> {
        self.check_open()?;
        self.queued.lock().requests.push_back(request);
        Ok(())
    }

    fn read(&self, _: Length, read: Read) -> Result<(), Error> {
        read(&*self.store);
        Ok(())
    }

    fn check_open(&self) -> Result<(), Error> {
        self.queued.lock().ended.clone().map_or(Ok(()), Err)
    }

    fn health(&self) -> Result<(), Error> {
        self.check_open()?;
        let dispatcher = self.queued.lock().dispatcher.clone();
        dispatcher.health()
    }

    fn lend_thread(&self) -> Result<bool, Error> {
        if Lockstep::is_actor() {
            self.lockstep.await_commit();
            self.check_open()?;
        } else {
            self.direct(Director::make_progress)?;
        }
        Ok(true)
    }
}
