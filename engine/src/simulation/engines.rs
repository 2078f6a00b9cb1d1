//! Simulated engines, and all that each loses in a crash.

use std::sync::{Arc, OnceLock};

use futures::future::LocalBoxFuture;
use futures_channel::mpsc;
use musher_storage::postgres::MemberId;
use parking_lot::Mutex;

use super::build::Build;
use super::group::Member;
use super::ledger::Exit;
use super::port::Port;
use super::workers::{Straggler, Worker};
use super::world::World;
use crate::client::Client;
use crate::dispatch::Dispatcher;
use crate::model::Error;
use crate::model::seed::Seed;
use crate::route::CallTable;
use crate::service::Service;

pub(super) struct Engine {
    pub(super) build: Build,
    pub(super) port: Arc<Port>,
    pub(super) dispatcher: Dispatcher,
    /// In the order handed out.
    pub(super) workers: Vec<Worker>,
    pub(super) stragglers: Vec<Straggler>,
    pub(super) background: Vec<LocalBoxFuture<'static, ()>>,
    pub(super) is_shutting_down: bool,
    pub(super) member: Option<Member>,
}

impl Engine {
    pub(super) fn client(&self) -> Client {
        Client::new(self.port.clone())
    }
}

impl World {
    /// Starts the engine with this index, in place of any that had it.
    pub(super) fn start_engine(&mut self, index: usize, build: Build, service: Service) {
        let (sender, receiver) = mpsc::unbounded();
        let is_in_group = self.group.is_some();
        let port = Port {
            service,
            store: self.database.memory.clone(),
            inbox: OnceLock::new(),
            calls: is_in_group.then(|| Mutex::new(CallTable::new(MemberId::default(), sender))),
            closed: OnceLock::new(),
            seed: Seed::new(self.rng.u128(..)),
            marks: 0.into(),
        };
        let engine = Engine {
            build,
            dispatcher: Dispatcher::new(port.service.registry.clone(), is_in_group),
            port: Arc::new(port),
            workers: Vec::new(),
            stragglers: Vec::new(),
            background: Vec::new(),
            is_shutting_down: false,
            member: is_in_group.then(|| Member::new(receiver)),
        };
        self.engines.splice(index..self.engines.len().min(index + 1), [engine]);
        if !is_in_group {
            let inbox = self.open_shard(index, self.database.claim(None));
            self.engines[index].port.inbox.get_or_init(|| inbox);
        }
    }

    pub(super) fn restart(&mut self, index: usize, exit: Exit) {
        self.stop_engine(index, exit);
        let build = self.next_build();
        self.start_engine(index, build, build.service(&self.side_effects));
        self.hear_answers();
    }

    pub(super) fn stop_engine(&mut self, index: usize, exit: Exit) {
        let port = self.engines[index].port.clone();
        port.closed.get_or_init(|| match exit {
            Exit::Shutdown => Error::ShutDown,
            Exit::Crash | Exit::StorageFailure => Error::Stopped(format!("{exit:?}")),
        });
        self.engines[index].background.clear();
        while let Some(shard) = self.shards.iter().position(|shard| shard.engine == index) {
            self.remove_shard(shard, exit);
        }
        port.calls.iter().for_each(|calls| calls.lock().give_up());
    }

    pub(super) fn begin_shutdown(&mut self, index: usize) {
        self.engines[index].is_shutting_down = true;
        for shard in self.shards.iter_mut().filter(|shard| shard.engine == index) {
            shard.begin_shutdown();
        }
    }
}
