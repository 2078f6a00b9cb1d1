//! Running an engine on the store, with a console that other commands find.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, bail};
use musher::store::Store;
use musher::{Builder, Client, Engine, Event, EventKind, Filter, RunInfo};
use musher_console::{
    Access, Announcement, Console, Listener, Metrics, Role, Server, create_private_folder,
    is_builtin,
};
use musher_flows::alert::Alerts;
use serde_json::json;

use crate::output::Output;
use crate::place::Place;

const BUILD_PREFIX: &str = "musher ";
const DELIVERY_LIMIT: Duration = Duration::from_secs(30);
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(10);

/// Where the console listens, and who gets in. The operator's token is `--token`, and one is
/// generated if neither token is given.
#[derive(clap::Args, Default)]
#[command(about = None, long_about = None)]
pub(crate) struct Listen {
    /// The console's address. Beyond loopback, it needs a token of your own
    #[arg(long, value_name = "ADDRESS", value_parser = crate::arguments::address)]
    pub(crate) listen: Option<SocketAddr>,
    /// A token that lets callers look, and change nothing
    #[arg(long, value_name = "TOKEN", env = "MUSHER_READ_TOKEN", hide_env_values = true)]
    read_token: Option<String>,
}

/// A store and a port, taken for an engine that is yet to open.
pub(crate) struct Site {
    store: Arc<dyn Store>,
    /// Engines share a database by its URL.
    database: Option<String>,
    listener: Listener,
    access: Access,
    folder: PathBuf,
}

/// A running engine and its console.
pub(crate) struct Host {
    // First, so that it stops before the engine does.
    server: Server,
    url: String,
    pub(crate) engine: Engine,
    alerts: Alerts,
}

impl Site {
    /// With no address given, the console takes a free port on loopback.
    pub(crate) fn claim(place: &Place, listen: &Listen) -> Result<Self> {
        let mut access = Access::new();
        for (role, token) in [(Role::Operator, &place.token), (Role::Reader, &listen.read_token)] {
            access = token.iter().try_fold(access, |access, token| access.token(role, token))?;
        }
        if let Some(address) = listen.listen {
            access.check_address(address)?;
        }
        let store = place.open_store()?;
        check_has_no_foreign_runs(&store)?;
        let listener = listen.listen.map_or_else(|| any_port(place), Listener::bind)?;
        let folder = place.folder().to_owned();
        create_private_folder(&folder)?;
        let database = place.database().map(str::to_owned);
        let listener = match database {
            Some(_) => listener.announce_among_others(&folder),
            None => listener.announce(&folder),
        };
        Ok(Self { store, database, listener, access, folder })
    }

    /// The console's URL.
    pub(crate) fn url(&self) -> String {
        self.listener.url()
    }

    /// Opens the engine, which resumes the store's open runs, and serves its console.
    pub(crate) fn open(
        self,
        code: Builder,
        alerts: Alerts,
        configure: impl FnOnce(Console) -> Console,
    ) -> Result<Host> {
        let code = code.build_name(format!("{BUILD_PREFIX}{}", env!("CARGO_PKG_VERSION")));
        // There is one recorder for the process, however many engines a command opens.
        static METRICS: LazyLock<Option<Metrics>> = LazyLock::new(|| Metrics::install().ok());
        let metrics = METRICS.clone();
        let engine = match self.database {
            Some(url) => code.open(url)?,
            None => code.open_store(self.store)?,
        };
        alerts.start(&engine).wait()?;
        let console = Console::new(engine.client()).access(self.access).scratch(self.folder);
        let console = configure(metrics.into_iter().fold(console, Console::metrics));
        Ok(Host { url: self.listener.url(), server: self.listener.serve(console)?, engine, alerts })
    }
}

/// This program lacks a service's code, so its engine would stall the service's runs. The build
/// gives away a service's schedules and DAGs, which go on to call that code.
fn check_has_no_foreign_runs(store: &Arc<dyn Store>) -> Result<()> {
    let reader = Client::reader(store.clone())?;
    let is_ours = |run: &RunInfo| {
        let first = reader.events(run.key, 0, 1).wait().ok().and_then(|mut events| events.pop());
        let is_our_start = |event: Event| match event.kind {
            EventKind::Started(start) => start.build.starts_with(BUILD_PREFIX),
            _ => false,
        };
        is_builtin(&run.workflow) && first.is_some_and(is_our_start)
    };
    let mut filter = Filter::all().open();
    loop {
        let page = reader.list(filter.clone(), 1000).wait()?;
        if let Some(RunInfo { id, .. }) = page.runs.iter().find(|run| !is_ours(run)) {
            bail!(
                "the store belongs to a service, and its open run `{id}` needs that service's \
                 code; start the service, or choose another store with --store"
            );
        }
        let Some(cursor) = page.next else { return Ok(()) };
        filter = filter.after(cursor);
    }
}

/// Prefers the port of an engine that was killed, since its jobs still call back there.
fn any_port(place: &Place) -> std::io::Result<Listener> {
    let port = |earlier: Announcement| earlier.url.rsplit_once(':')?.1.parse().ok();
    let mut earlier = Announcement::all_in(place.folder()).into_iter().filter_map(port);
    let bind = |port: u16| Listener::bind((Ipv4Addr::LOCALHOST, port));
    earlier.find_map(|port| bind(port).ok()).map_or_else(|| bind(0), Ok)
}

impl Host {
    /// Prints where the console is. The link signs in if the token was generated.
    pub(crate) fn show_link(&self, output: &Output) -> Result<()> {
        let (url, link) = (&self.url, self.server.link());
        output.show(&json!({ "url": url, "link": link }), |_| format!("The console is at {link}"))
    }

    /// For a command that is about to end.
    pub(crate) fn deliver_alerts(&self, output: &Output) -> Result<()> {
        if !self.alerts.finish(&self.engine, DELIVERY_LIMIT)? {
            output.note("An alert has not been delivered, and is left to the store's next engine; `musher list --workflow musher.alert` says why.");
        }
        Ok(())
    }

    /// Stops in good order. Open runs go on when the store is next opened.
    pub(crate) fn close(self) -> Result<()> {
        drop(self.server);
        Ok(self.engine.shutdown(SHUTDOWN_LIMIT)?)
    }
}

/// Waits for `work`, or gives `None` at Ctrl-C or SIGTERM.
pub(crate) fn until_stopped<T>(work: impl Future<Output = T>) -> Result<Option<T>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        tokio::select! {
            biased;
            stop = stop_signal() => stop.map(|()| None),
            output = work => Ok(Some(output)),
        }
    })
}

#[cfg(unix)]
async fn stop_signal() -> Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        interrupt = tokio::signal::ctrl_c() => Ok(interrupt?),
        _ = terminate.recv() => Ok(()),
    }
}

#[cfg(not(unix))]
async fn stop_signal() -> Result<()> {
    Ok(tokio::signal::ctrl_c().await?)
}
