//! Sending the API's requests to a live engine or to a store, alike.

mod address;
mod remote;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use musher::store::{self, PostgresStore, Store};
use musher::{Client, Engine};
use musher_console::api::{Endpoint, Kind};
use musher_console::{Announcement, Console};
use tokio::runtime::Runtime;

pub(crate) use self::remote::Remote;
use crate::Context;
use crate::place::{Place, patiently};

/// How often a request that waits makes sure that an engine is left to answer it.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// A way to a store's runs. It may hold the store, so drop it before printing at length.
pub(crate) enum Session {
    Live(Remote),
    Stored(Box<Stored>),
}

/// A store that no engine has, or a database.
pub(crate) struct Stored {
    console: Console,
    runtime: Runtime,
    /// The database, if engines were running on it.
    shared: Option<PostgresStore>,
    /// It passes requests to those engines, or else records them. It runs nothing.
    _engine: Option<Engine>,
}

impl Context {
    /// Sends one request.
    pub(crate) fn call<E: Endpoint>(&self, request: E) -> Result<E::Answer> {
        let session = Session::open(&self.place, E::KIND)?;
        let answer = session.call(request)?;
        if E::KIND == Kind::Steer && !session.is_live() {
            self.output
                .note("No engine is running; the next one to open the store goes on from here.");
        }
        Ok(answer)
    }
}

impl Session {
    /// Finds the live engine, or else opens the store, which only `Kind::Steer` may write to.
    pub(crate) fn open(place: &Place, kind: Kind) -> Result<Self> {
        match Found::at(place)? {
            Found::Engine(remote) => Ok(Self::Live(remote)),
            Found::Store(store) => {
                let (joined, shared) = place.join_engines()?.unzip();
                let offline = || (kind == Kind::Steer).then(|| Engine::offline(store.clone()));
                let engine = joined.map(Ok).or_else(offline).transpose()?;
                let client =
                    engine.as_ref().map_or_else(|| Client::reader(store), |it| Ok(it.client()))?;
                let runtime =
                    tokio::runtime::Builder::new_current_thread().enable_time().build()?;
                Ok(Self::Stored(Box::new(Stored {
                    console: Console::new(client)
                        .workspace(place.workspace())
                        .with_replayer(crate::flows::replayer(place.workspace())?),
                    runtime,
                    shared,
                    _engine: engine,
                })))
            }
        }
    }

    pub(crate) fn is_live(&self) -> bool {
        match self {
            Self::Live(_) => true,
            Self::Stored(stored) => stored.shared.is_some(),
        }
    }

    /// A refusal is a [`musher_console::Problem`], for callers that need its code.
    pub(crate) fn call<E: Endpoint>(&self, request: E) -> Result<E::Answer> {
        match self {
            Self::Live(remote) => remote.call(&request),
            Self::Stored(stored) => stored.call(request),
        }
    }
}

impl Stored {
    /// An engine that was killed counts as running until its lease ends, and a client would then
    /// wait for the next for ever.
    fn call<E: Endpoint>(&self, request: E) -> Result<E::Answer> {
        let mut answer = pin!(request.answer(&self.console));
        loop {
            let wait = async { tokio::time::timeout(LOOK_INTERVAL, answer.as_mut()).await };
            if let Ok(answer) = self.runtime.block_on(wait) {
                return Ok(answer?);
            }
            if self.shared.as_ref().map(PostgresStore::engines).transpose()? == Some(0) {
                bail!(
                    "the database's last engine has gone without answering, so the request may \
                     or may not have taken effect; look at the run before you repeat it"
                );
            }
        }
    }
}

/// What `--store` and `--url` lead to.
pub(crate) enum Found {
    Engine(Remote),
    Store(Arc<dyn Store>),
}

impl Found {
    pub(crate) fn at(place: &Place) -> Result<Self> {
        if let Some(url) = &place.url {
            return Ok(Self::Engine(Remote::named(url, place)?));
        }
        place.check_exists()?;
        let found = patiently(|| match place.try_store() {
            Err(locked @ store::Error::Locked { .. }) => {
                announced(place).map(Self::Engine).ok_or(locked)
            }
            opened => opened.map(Self::Store),
        });
        match found {
            Err(store::Error::Locked { path }) => bail!(
                "the store at {} is in use, by a process that has announced no console; \
                 give its console's address with --url, or stop it",
                path.display()
            ),
            found => Ok(found?),
        }
    }
}

/// The console that the store's folder names, if it answers.
fn announced(place: &Place) -> Option<Remote> {
    let connect = |Announcement { url, token, .. }| Remote::new(&url, Some(token)).ok();
    Announcement::all_in(place.folder()).into_iter().filter_map(connect).find(Remote::answers)
}
