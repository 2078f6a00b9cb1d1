//! Where the data is: `--store` and `--url`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use musher::Engine;
use musher::store::{self, PostgresStore, SledStore, Store};
use musher_console::Announcement;
use musher_flows::Workspace;

const DEFAULT_STORE: &str = ".musher";
/// Where an engine on a database keeps its own files.
const WORK_FOLDER: &str = ".musher-work";
/// Another command may have the store for a moment, or an engine may be about to announce itself.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
const LOCK_PAUSE: Duration = Duration::from_millis(25);

#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Options for every command")]
pub(crate) struct Place {
    /// The store's folder, a postgres:// URL or a libpq connection string
    #[arg(long, global = true, value_name = "DIR|URL", default_value = DEFAULT_STORE)]
    #[arg(env = "MUSHER_STORE", hide_env_values = true)]
    store: PathBuf,
    /// The console of a live engine, in place of a store
    #[arg(long, global = true, env = "MUSHER_URL", hide_env_values = true)]
    pub(crate) url: Option<String>,
    /// The operator's token, or a reader's for commands that only look
    #[arg(long, global = true, env = "MUSHER_TOKEN", hide_env_values = true)]
    pub(crate) token: Option<String>,
}

impl Place {
    /// Not a parser for clap, whose errors repeat the value.
    pub(crate) fn check(&self) -> Result<()> {
        if self.url.as_deref().is_some_and(store::is_url) {
            bail!("--url takes a console's address; give a database with --store");
        }
        if self.database().is_none() {
            store::check_folder(&self.store)?;
        }
        Ok(())
    }

    /// The store's folder, where its engine keeps its other files too.
    pub(crate) fn folder(&self) -> &Path {
        if self.database().is_some() { Path::new(WORK_FOLDER) } else { &self.store }
    }

    /// The consoles of this store, and of engines on a database that were started here.
    pub(crate) fn announcements(&self) -> impl Iterator<Item = Announcement> {
        [self.folder(), Path::new(WORK_FOLDER)].into_iter().flat_map(Announcement::all_in)
    }

    /// The store's URL, if it is in PostgreSQL.
    pub(crate) fn database(&self) -> Option<&str> {
        self.store.to_str().filter(|store| store::is_url(store))
    }

    /// Joins the engines that are running on the database, if there are any, as a client alone.
    pub(crate) fn join_engines(&self) -> Result<Option<(Engine, PostgresStore)>> {
        let Some(url) = self.database() else { return Ok(None) };
        let database = PostgresStore::open(url)?;
        if database.engines()? == 0 {
            return Ok(None);
        }
        Ok(Some((Engine::builder().connect(url)?, database)))
    }

    /// Where launched programs work, and leave their logs.
    pub(crate) fn workspace(&self) -> Workspace {
        Workspace::new(self.folder().join("work"))
    }

    /// Opens the store, or makes one. `musher` alone then has it until it is dropped.
    pub(crate) fn open_store(&self) -> Result<Arc<dyn Store>> {
        if self.url.is_some() {
            bail!("this command works on a store, not a live engine; leave out --url");
        }
        Ok(patiently(|| self.try_store())?)
    }

    pub(crate) fn exists(&self) -> Result<bool> {
        Ok(match (self.database(), self.store.read_dir()) {
            (Some(url), _) => PostgresStore::exists(url)?,
            (None, Ok(mut entries)) => entries.next().is_some(),
            (None, Err(error)) => error.kind() != std::io::ErrorKind::NotFound,
        })
    }

    /// Fails if there is no store, so that a mistyped path or schema does not make one.
    pub(crate) fn check_exists(&self) -> Result<()> {
        match self.database() {
            _ if self.exists()? => Ok(()),
            Some(_) => bail!("there is no store in that schema of the database; check `?schema=`"),
            None => bail!(
                "there is no store at {}; name one with --store, or a live engine with --url",
                self.store.display()
            ),
        }
    }

    pub(crate) fn try_store(&self) -> Result<Arc<dyn Store>, store::Error> {
        Ok(match self.database() {
            Some(url) => Arc::new(PostgresStore::open(url)?),
            None => Arc::new(SledStore::open(&self.store)?),
        })
    }
}

/// Tries again for a while, as long as the store is locked.
pub(crate) fn patiently<T>(
    mut attempt: impl FnMut() -> Result<T, store::Error>,
) -> Result<T, store::Error> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(store::Error::Locked { .. }) if began.elapsed() < LOCK_PATIENCE => {
                std::thread::sleep(LOCK_PAUSE);
            }
            outcome => return outcome,
        }
    }
}
