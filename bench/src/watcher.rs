//! The console and metrics beside a workload, to measure what being watched costs.

use std::io;
use std::net::SocketAddr;

use musher::Engine;
use musher_console::{Console, Listener, Metrics, Server};

pub(crate) struct Watcher {
    listener: Listener,
    metrics: Metrics,
}

impl Watcher {
    /// Comes before the engine opens, or the engine would record nothing.
    pub(crate) fn new(address: SocketAddr) -> io::Result<Self> {
        Ok(Self { listener: Listener::bind(address)?, metrics: Metrics::install()? })
    }

    pub(crate) fn serve(self, engine: &Engine) -> io::Result<Server> {
        let server = self.listener.serve(Console::new(engine.client()).metrics(self.metrics))?;
        eprintln!("The console is at {}", server.link());
        Ok(server)
    }
}
