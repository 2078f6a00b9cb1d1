//! Connections to the server, for threads that block.
//!
//! They are driven by a runtime of our own, so callers need none and may be inside another.

use std::collections::HashMap;
use std::error::Error as _;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::connect::{Address, Connector, Listener, Refusal, Session};
use super::wording::{explain, remedy};
use crate::Error;

pub(super) const ANSWER_LIMIT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const PAUSE_MAX: Duration = Duration::from_millis(500);

/// Plans made while a table was small must not scan it once it is large. Compiling a plan costs
/// more than running it. Commits must wait for the disk and for any synchronous standby. That is set
/// even if it is the server's default, which a reload could change under the session.
const SETTINGS: &str = "
    SET enable_seqscan = off; SET jit = off; SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit',
        CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END,
        false)";

/// Ends the backends that we gave up on, since one that is waiting does not notice that its client
/// has gone. It returns those that wait for a standby: to end one would reveal its commit early.
/// The ending is not among the conditions, which the planner may test in any order.
const END_ABANDONED: &str = "SELECT
        CASE WHEN wait_event = 'SyncRep' THEN pid WHEN pg_terminate_backend(pid) THEN NULL END
    FROM pg_stat_activity
    WHERE pid = ANY ($1) AND pid <> pg_backend_pid() AND application_name = $2
        AND usename = current_user";

pub(super) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Server {
    pub(super) address: Address,
    /// Marks our sessions on the server.
    pub(super) name: String,
    connector: Connector,
    idle: Mutex<Vec<Connection>>,
    /// The backends of connections that were dropped with no answer, which may still be there.
    abandoned: Mutex<Vec<i32>>,
    turns: Semaphore,
    handle: Handle,
    runtime: Option<Runtime>,
}

pub(super) struct Connection {
    pub(super) session: Session,
    prepared: HashMap<&'static str, tokio_postgres::Statement>,
}

/// Why a statement gave no answer.
#[derive(Debug)]
pub(super) enum Trouble {
    Failed(tokio_postgres::Error),
    /// The statement was never sent.
    Unreachable(Refusal),
    Silent(Duration),
}

impl Server {
    pub(super) fn new(address: Address) -> Result<Self, Error> {
        let failed = |problem: &dyn ToString| Error::Database {
            place: address.place(),
            problem: problem.to_string(),
        };
        let random = getrandom::u64().map_err(|cause| failed(&cause))?;
        let name = format!("musher {random:016x}");
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("musher-postgres").enable_all().build();
        let runtime = runtime.map_err(|cause| failed(&cause))?;
        Ok(Self {
            connector: Connector::new(&address, &name, random),
            name,
            idle: Mutex::default(),
            abandoned: Mutex::default(),
            turns: Semaphore::new(address.connections),
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            address,
        })
    }

    /// Blocks on work that talks to the server.
    pub(super) fn wait<T, E: Into<Trouble>>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Trouble> {
        self.block_on(within(limit, work))
    }

    /// Runs a task on the thread that drives the connections. It must not block.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.handle.spawn(task);
    }

    pub(super) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        let _context = self.handle.enter();
        // The caller's own task, if it is one, cannot be yielded to from here.
        pollster::block_on(tokio::task::unconstrained(work))
    }

    /// Opens a connection outside the pool. A listener hears the schema's notifications.
    pub(super) fn connect(&self, listener: Option<&Listener>) -> Result<Connection, Trouble> {
        let Address { schema, .. } = &self.address;
        let mut setup = format!("SET search_path = \"{schema}\"; {SETTINGS};");
        if listener.is_some() {
            setup += &format!("LISTEN \"{schema}\"");
        }
        let session = self.block_on(self.connector.connect(&self.address, listener))?;
        self.block_on(self.address.in_time(async {
            self.end_abandoned(&session).await?;
            Ok(session.client.batch_execute(&setup).await?)
        }))?;
        Ok(Connection { session, prepared: HashMap::new() })
    }

    /// Fails while any of them waits for a standby, since a new connection would only join it.
    async fn end_abandoned(&self, session: &Session) -> Result<(), Refusal> {
        let abandoned = self.abandoned.lock().clone();
        if abandoned.is_empty() {
            return Ok(());
        }
        let rows = session.client.query(END_ABANDONED, &[&abandoned, &self.name]).await?;
        let waiting: Vec<i32> =
            rows.iter().filter_map(|row| row.try_get(0).transpose()).collect::<Result<_, _>>()?;
        self.abandoned.lock().retain(|it| waiting.contains(it) || !abandoned.contains(it));
        if waiting.is_empty() {
            return Ok(());
        }
        Err(Refusal::new(
            "its commits are waiting for a synchronous standby",
            "bring the standby back, or change `synchronous_standby_names`",
        ))
    }

    /// Does work on a connection, and gives the connection back unless there was trouble.
    pub(super) fn run<T>(
        &self,
        mut connection: Connection,
        limit: Duration,
        work: impl AsyncFnOnce(&mut Connection) -> Result<T, tokio_postgres::Error>,
    ) -> Result<(T, Connection), Trouble> {
        let answer = self.wait(limit, work(&mut connection));
        self.conclude(connection, answer)
    }

    /// Drops a connection that had trouble.
    pub(super) fn conclude<T>(
        &self,
        connection: Connection,
        answer: Result<T, Trouble>,
    ) -> Result<(T, Connection), Trouble> {
        let is_refused = matches!(&answer, Err(Trouble::Failed(error)) if error.code().is_some());
        if answer.is_err() && !is_refused {
            self.abandoned.lock().push(connection.session.backend);
            // They lead to the same server, and each could take as long to fail.
            self.idle.lock().clear();
        }
        Ok((answer?, connection))
    }

    /// Does work on a pooled connection. After trouble that may pass it does the work again, for as
    /// long as `persists` says to, so the work must be safe to repeat.
    pub(super) fn persevere<T>(
        &self,
        mut persists: impl FnMut(&Trouble) -> bool,
        work: impl AsyncFn(&mut Connection) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Trouble> {
        let (mut pause, mut limit) = (FIRST_PAUSE, ANSWER_LIMIT);
        loop {
            let trouble = match self.attempt(limit, &work) {
                Err(trouble) if trouble.may_pass() && persists(&trouble) => trouble,
                outcome => return outcome,
            };
            tracing::debug!(error = %self.error(&trouble), "trying again");
            if matches!(trouble, Trouble::Silent(waited) if waited == limit) {
                limit = limit.saturating_mul(2);
            }
            std::thread::sleep(pause);
            pause = PAUSE_MAX.min(pause * 2);
        }
    }

    fn attempt<T>(
        &self,
        limit: Duration,
        work: impl AsyncFn(&mut Connection) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Trouble> {
        let (_turn, idle) = self.block_on(self.take_turn());
        let connection = idle.map_or_else(|| self.connect(None), Ok)?;
        let (answer, connection) = self.run(connection, limit, work)?;
        self.give_back(connection);
        Ok(answer)
    }

    /// Waits for the right to use one of the pool's connections, and gives one if any is open.
    pub(super) async fn take_turn(&self) -> (Option<SemaphorePermit<'_>>, Option<Connection>) {
        let turn = self.turns.acquire().await.ok();
        let is_open = |it: &Connection| !it.session.client.is_closed();
        (turn, std::iter::from_fn(|| self.idle.lock().pop()).find(is_open))
    }

    pub(super) fn give_back(&self, connection: Connection) {
        self.idle.lock().push(connection);
    }

    pub(super) fn error(&self, trouble: &Trouble) -> Error {
        let problem = match trouble {
            Trouble::Failed(error) => format!("{}; {}", explain(error), remedy(error)),
            Trouble::Unreachable(Refusal { problem, remedy }) => format!("{problem}; {remedy}"),
            Trouble::Silent(limit) => {
                format!("there was no answer in {limit:?}; check the server and the network")
            }
        };
        Error::Database { place: self.address.place(), problem }
    }
}

/// Gives up on work that talks to the server, if it takes too long.
pub(super) async fn within<T, E: Into<Trouble>>(
    limit: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, Trouble> {
    let answer = tokio::time::timeout(limit, work).await;
    answer.map_err(|_| Trouble::Silent(limit))?.map_err(Into::into)
}

impl Drop for Server {
    fn drop(&mut self) {
        // Dropping a runtime panics inside another.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Connection {
    /// Runs a statement, which is prepared at its first use.
    pub(super) async fn query(
        &mut self,
        sql: &'static str,
        params: Params<'_>,
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        if !self.prepared.contains_key(sql) {
            self.prepared.insert(sql, self.session.client.prepare(sql).await?);
        }
        self.session.client.query(&self.prepared[sql], params).await
    }
}

impl From<Refusal> for Trouble {
    fn from(refusal: Refusal) -> Self {
        Self::Unreachable(refusal)
    }
}

impl From<tokio_postgres::Error> for Trouble {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Failed(error)
    }
}

impl Trouble {
    fn may_pass(&self) -> bool {
        let Self::Failed(error) = self else { return true };
        match error.code().map(|state| state.code()) {
            // Connections, conflicts, resources, shutdown; a server that is now a standby.
            Some(code) => ["08", "40", "53", "57P", "25006"].iter().any(|it| code.starts_with(it)),
            None => error.is_closed() || error.source().is_some_and(|it| it.is::<std::io::Error>()),
        }
    }

    /// Whether the statement may have been carried out all the same.
    pub(super) fn leaves_doubt(&self) -> bool {
        !matches!(self, Self::Unreachable(_)) && self.may_pass()
    }
}
