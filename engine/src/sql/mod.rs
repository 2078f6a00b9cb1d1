//! Working with the service's own database, through `sqlx`. It need not be the engine's store.
//!
//! A start or a signal that is made in a transaction happens if and only if that commits. The
//! writes of a [transactional activity](crate::Builder::transactional) take effect exactly once.
//!
//! ```no_run
//! use musher::sql::Database;
//! use musher::{Activity, Engine, Workflow};
//!
//! const ORDER: Workflow<i64, ()> = Workflow::new("order");
//! const DEBIT: Activity<i64, ()> = Activity::new("debit");
//!
//! # async fn serve(pool: sqlx::SqlitePool) -> Result<(), Box<dyn std::error::Error>> {
//! let database = Database::new(pool.clone()).await?;
//! let engine = Engine::builder()
//!     .workflow(ORDER, |ctx, order| ctx.call(DEBIT, order))
//!     .transactional(&database, DEBIT, async |_, tx, order| {
//!         sqlx::query("INSERT INTO ledger VALUES ($1)").bind(order).execute(tx).await?;
//!         Ok(())
//!     })
//!     .open("data")?;
//!
//! let mut tx = pool.begin().await?;
//! sqlx::query("INSERT INTO orders VALUES (7)").execute(&mut *tx).await?;
//! database.start(&mut tx, engine.launch(ORDER, "order-7", 7)).await?;
//! tx.commit().await?;
//! # Ok(())
//! # }
//! ```

mod dialect;
pub(crate) mod outbox;
mod results;

use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlx::Pool;
use tokio::runtime::Handle;
use tokio::sync::Notify;

pub use self::dialect::Dialect;
pub use self::outbox::Refusal;
use crate::builder::Builder;
use crate::client::Client;
use crate::model::Error;

/// After a request is written, the outbox is looked at again and again, since nothing says when its
/// transaction commits. The longest pause bounds the wait of a request from another process.
const PAUSE_MIN: Duration = Duration::from_millis(1);
const PAUSE_MAX: Duration = Duration::from_millis(100);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const TRIM_INTERVAL: Duration = Duration::from_secs(60);
/// An attempt that was given up on is told to stop long before this.
const RESULT_MARGIN: Duration = Duration::from_secs(600);

/// A SQLite or PostgreSQL database of the service's, with the tables that Musher keeps in it.
///
/// It serves one store. Clones are cheap.
pub struct Database<DB: Dialect>(Arc<Shared<DB>>);

struct Shared<DB: Dialect> {
    pool: Pool<DB>,
    runtime: Handle,
    written: Notify,
}

impl<DB: Dialect> Database<DB> {
    /// Creates the tables `musher_outbox` and `musher_results`, unless they are there.
    ///
    /// Call it on the tokio runtime that is to do its work.
    pub async fn new(pool: Pool<DB>) -> Result<Self, Error> {
        let runtime = Handle::try_current().map_err(|cause| Error::Invalid(cause.to_string()))?;
        // A role that may only use the tables must not be asked to create them.
        let probe = "SELECT 1 FROM musher_outbox, musher_results WHERE false";
        let is_ready = DB::fetch(&mut *pool.acquire().await?, probe, &[]).await.is_ok();
        if !is_ready {
            DB::create_tables(&mut *pool.acquire().await?).await?;
        }
        Ok(Self(Arc::new(Shared { pool, runtime, written: Notify::new() })))
    }

    /// Goes on until the engine has closed.
    async fn attend(self, client: Client) {
        let (mut pause, mut trimmed) = (PAUSE_MAX, None::<Instant>);
        while !matches!(client.health(), Err(Error::ShutDown | Error::Stopped(_)))
            && !self.0.pool.is_closed()
        {
            let mut outcome = self.deliver(&client).await.map(drop);
            if trimmed.is_none_or(|last| last.elapsed() > TRIM_INTERVAL) {
                let is_done = self.trim_some(&client, RESULT_MARGIN).await;
                trimmed = is_done.as_ref().map_or(true, |it| *it).then(Instant::now);
                outcome = outcome.and(is_done.map(drop));
            }
            if let Err(error) = outcome {
                tracing::warn!(%error, "the outbox will be tried again");
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
            let was_written = tokio::time::timeout(pause, self.0.written.notified()).await.is_ok();
            pause = if was_written || trimmed.is_none() {
                PAUSE_MIN
            } else {
                PAUSE_MAX.min(pause * 3 / 2)
            };
        }
    }
}

impl Builder {
    /// Has the engine take the starts and signals that are written to this database, and trim
    /// Musher's tables in it. [`transactional`](Self::transactional) does so too.
    ///
    /// In the [test kit](crate::testing), call [`Database::deliver`] after a commit instead.
    pub fn database<DB: Dialect>(self, database: &Database<DB>) -> Self {
        let database = database.clone();
        self.companion(Arc::as_ptr(&database.0).addr(), move |client| {
            database.0.runtime.spawn(database.clone().attend(client));
        })
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(Arc::new(error))
    }
}

impl<DB: Dialect> Clone for Database<DB> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<DB: Dialect> std::fmt::Debug for Database<DB> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Database").finish_non_exhaustive()
    }
}
