//! A store in PostgreSQL, which several engines can share.

mod commit;
mod connect;
mod export;
mod group_commit;
mod listing;
mod member;
mod rows;
mod schema;
mod server;
mod statement;
mod wording;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use tokio_postgres::Row;

use self::connect::Address;
use self::group_commit::GroupCommit;
use self::listing::Listing;
#[doc(hidden)]
pub use self::member::{Letter, Member, MemberId, News, Roster};
use self::rows::select_runs;
use self::server::{Params, Server, Trouble};
use crate::filling::check_filled;
use crate::{
    Batch, CommitError, Error, Filter, Lease, Page, Partition, RunKey, Sink, Store, Summary, Wake,
};

const ACQUIRE: &str = "UPDATE partitions
    SET owner = NULL, commits = 0, epoch = (SELECT max(epoch) + 1 FROM partitions)
    WHERE NOT EXISTS (SELECT FROM members WHERE works AND expires_at >= now())
    RETURNING epoch, last_key, note";
const HISTORY: &str = "SELECT first_position, packed FROM events
    WHERE run = $1 AND first_position < $3 AND first_position >= coalesce(
        (SELECT max(first_position) FROM events WHERE run = $1 AND first_position <= $2), 0)
    ORDER BY first_position";
const BLOBS: &str = "SELECT run, number, sealed FROM blobs WHERE run = $1 AND number = ANY ($2)";
const UNUSED_IDS: &str = "SELECT wanted FROM unnest($1::text[]) AS wanted
    WHERE (SELECT key FROM runs WHERE id = wanted LIMIT 1) IS NULL";
const RECEIPT: &str =
    "SELECT run FROM receipts WHERE id = $1 AND request_key = $2 ORDER BY run DESC LIMIT 1";
const WAKES: &str = "SELECT due.* FROM unnest($1::smallint[]) AS scope (home), LATERAL (
        SELECT wake_at, key FROM runs WHERE partition = home AND (wake_at, key) > ($2, $3)
            AND wake_at IS NOT NULL
        ORDER BY wake_at, key LIMIT $4
    ) due ORDER BY wake_at, key LIMIT $4";

/// A store in a schema of a PostgreSQL database.
///
/// Engines share one by opening its URL. Open it yourself to back it up, restore it or verify it.
/// While the server is away, a call waits for it for as long as the lease, and then fails.
pub struct PostgresStore {
    server: Arc<Server>,
    group_commit: Arc<GroupCommit>,
    /// The one partition that it stands for, if it does not stand for all.
    claim: Option<(Partition, Lease)>,
    /// The number of this epoch's last commit, or why there can be no more.
    commits: Mutex<Result<i64, Error>>,
    commit_began: Mutex<Option<Instant>>,
    is_abandoned: AtomicBool,
}

impl PostgresStore {
    /// The longest id, name or key that fits in its indexes, in bytes.
    pub const NAME_BYTES_MAX: usize = 1200;

    /// Connects to `postgres://user:password@host:5432/database` or `host=… dbname=…`, and creates
    /// or migrates the schema. What the address leaves out comes from libpq's variables and files,
    /// such as `PGSSLMODE` and `~/.pgpass`. Besides libpq's parameters, it takes these:
    ///
    /// | Parameter | Default | Meaning |
    /// |---|---|---|
    /// | `schema` | `musher` | Where the tables are. |
    /// | `lease` | 10 | The seconds within which a dead engine's runs are taken over. |
    /// | `connections` | 4 | The size of the pool. An engine holds one more. |
    pub fn open(url: &str) -> Result<Self, Error> {
        let server = Server::new(Address::parse(url)?)?;
        schema::migrate(&server)?;
        Ok(Self::view(Arc::new(server), Arc::default(), None))
    }

    /// Whether the URL's schema holds anything. Unlike [`open`](Self::open), it creates nothing.
    pub fn exists(url: &str) -> Result<bool, Error> {
        schema::exists(&Server::new(Address::parse(url)?)?)
    }

    /// How many engines are running on it, not counting those that are only clients.
    pub fn engines(&self) -> Result<u64, Error> {
        self.count("SELECT count(*) FROM members WHERE works AND expires_at >= now()")
    }

    /// The size of its tables and indexes on the server's disk.
    pub fn bytes_used(&self) -> Result<u64, Error> {
        self.count(
            "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
            WHERE relnamespace = quote_ident(current_schema())::regnamespace AND relkind = 'r'",
        )
    }

    /// Makes calls that wait for the server fail instead, now and later.
    #[doc(hidden)]
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }

    /// Fails if a restore or a salvage began to fill it, and has not finished.
    #[doc(hidden)]
    pub fn check_filled(&self) -> Result<(), Error> {
        let notes = self.query("SELECT note FROM partitions", &[])?;
        notes.iter().try_for_each(|row| check_filled(rows::column(row, 0)?))
    }

    /// Fails if the database cannot hold all text. Such a store can be read, but not written.
    #[doc(hidden)]
    pub fn check_encoding(&self) -> Result<(), Error> {
        match self.query(schema::WRONG_ENCODING, &[])?.first() {
            Some(row) => Err(schema::must_move(&self.server, rows::column(row, 0)?)),
            None => Ok(()),
        }
    }

    /// When the commit that is under way began, if one is.
    #[doc(hidden)]
    pub fn commit_began(&self) -> Option<Instant> {
        *self.commit_began.lock()
    }

    fn view(
        server: Arc<Server>,
        group_commit: Arc<GroupCommit>,
        claim: Option<(Partition, Lease)>,
    ) -> Self {
        Self {
            server,
            group_commit,
            claim,
            commits: Mutex::new(Ok(0)),
            commit_began: Mutex::default(),
            is_abandoned: AtomicBool::new(false),
        }
    }

    fn scope(&self) -> Vec<i16> {
        let is_ours = |it: &Partition| self.partition().is_none_or(|own| own == *it);
        Partition::all().filter(is_ours).map(|it| it.index() as i16).collect()
    }

    /// Says, after each failure of one call, whether to go on waiting.
    fn patience(&self) -> impl FnMut(&Trouble) -> bool {
        let began = Instant::now();
        move |_| {
            !self.is_abandoned.load(Ordering::Relaxed)
                && (self.claim.is_some() || began.elapsed() < self.server.address.lease)
        }
    }

    fn count(&self, sql: &'static str) -> Result<u64, Error> {
        self.query(sql, &[])?.first().map_or(Ok(0), |row| rows::number(row, 0))
    }

    fn query(&self, sql: &'static str, params: Params<'_>) -> Result<Vec<Row>, Error> {
        let rows = self.server.persevere(self.patience(), async |it| it.query(sql, params).await);
        rows.map_err(|trouble| self.server.error(&trouble))
    }
}

impl Store for PostgresStore {
    fn acquire(&self) -> Result<Lease, Error> {
        if let Some((_, lease)) = &self.claim {
            return Ok(lease.clone());
        }
        self.check_encoding()?;
        let mut commits = self.commits.lock();
        let partitions = self.query(ACQUIRE, &[])?;
        let first = partitions.first().ok_or_else(|| Error::Database {
            place: self.server.address.place(),
            problem: "engines are running on it; stop them, or join them by opening its URL".into(),
        })?;
        let last_key = partitions
            .iter()
            .try_fold(0, |last, row| rows::number(row, 1).map(|key| key.max(last)))?;
        *commits = Ok(0);
        Ok(Lease {
            epoch: rows::number(first, 0)?,
            next_key: RunKey(last_key.saturating_add(1)),
            note: rows::column(first, 2)?,
        })
    }

    fn commit(&self, epoch: u64, batch: &Batch) -> Result<(), CommitError> {
        self.write(epoch, batch)
    }

    fn partition(&self) -> Option<Partition> {
        self.claim.as_ref().map(|(partition, _)| *partition)
    }

    fn find(&self, id: &str) -> Result<Option<Summary>, Error> {
        // Ordering by id too keeps the planner from walking the primary key backwards.
        let sql = select_runs!("WHERE id BETWEEN $1 AND $1 ORDER BY id DESC, key DESC LIMIT 1");
        self.query(sql, &[&rows::escape(id)])?.first().map(rows::summary).transpose()
    }

    fn unused_ids(&self, ids: &[Arc<str>]) -> Result<Vec<Arc<str>>, Error> {
        let escaped: Vec<_> = ids.iter().map(|id| rows::escape(id)).collect();
        let unused = self.query(UNUSED_IDS, &[&escaped])?;
        unused.iter().map(|row| Ok(rows::unescape(rows::column(row, 0)?).into())).collect()
    }

    fn summary(&self, run: RunKey) -> Result<Option<Summary>, Error> {
        let sql = select_runs!("WHERE key = $1");
        self.query(sql, &[&rows::key(run)])?.first().map(rows::summary).transpose()
    }

    fn history(&self, run: RunKey, from: u32, limit: usize) -> Result<Vec<Vec<u8>>, Error> {
        let end = i64::try_from(limit).unwrap_or(i64::MAX).saturating_add(from.into());
        let stretches = self.query(HISTORY, &[&rows::key(run), &i64::from(from), &end])?;
        let Some(first) = stretches.first() else { return Ok(Vec::new()) };
        let first = rows::number(first, 0)?.min(from.into());
        let (mut next, mut events) = (first, Vec::new());
        for row in stretches {
            events.append(&mut rows::events(run, &row, &mut next)?);
        }
        Ok(events.into_iter().skip((u64::from(from) - first) as usize).take(limit).collect())
    }

    fn keeps_blobs(&self) -> bool {
        true
    }

    fn blobs(&self, run: RunKey, numbers: &[u32]) -> Result<Vec<Option<Vec<u8>>>, Error> {
        let wanted: Vec<_> = numbers.iter().copied().map(i64::from).collect();
        let found = self.query(BLOBS, &[&rows::key(run), &wanted])?;
        let found: Vec<_> = found.iter().map(rows::blob).collect::<Result<_, _>>()?;
        let found: HashMap<_, _> = found.into_iter().map(|it| (it.number, it.bytes)).collect();
        Ok(numbers.iter().map(|number| found.get(number).map(|bytes| bytes.to_vec())).collect())
    }

    fn receipt(&self, id: &str, request_key: &str) -> Result<Option<RunKey>, Error> {
        let found = self.query(RECEIPT, &[&rows::escape(id), &rows::escape(request_key)])?;
        found.first().map(|row| rows::number(row, 0).map(RunKey)).transpose()
    }

    fn list(&self, filter: &Filter, limit: usize) -> Result<Page, Error> {
        let listing = Listing::new(filter, self.partition(), limit);
        let runs = self.server.persevere(self.patience(), async |connection| {
            connection.session.client.query(&listing.sql, &listing.params()).await
        });
        let runs = runs.map_err(|trouble| self.server.error(&trouble))?;
        Page::collect(runs.iter().map(rows::summary), limit)
    }

    fn wakes(&self, after: Option<Wake>, limit: usize) -> Result<Vec<Wake>, Error> {
        let (time, key) =
            after.map_or((SystemTime::UNIX_EPOCH, -1), |(time, key)| (time.into(), rows::key(key)));
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let wake =
            |row| Ok((rows::column::<SystemTime>(row, 0)?.into(), RunKey(rows::number(row, 1)?)));
        let due = self.query(WAKES, &[&self.scope(), &time, &key, &limit])?;
        due.iter().map(wake).collect()
    }

    /// The server looks after its own checksums and indexes.
    fn check(&self) -> Result<(), Error> {
        self.check_filled()
    }

    fn export(&self, sink: &mut Sink<'_>) -> Result<(), Error> {
        export::export(&self.server, sink)
    }
}

impl std::fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("PostgresStore").field(&self.server.address.place()).finish()
    }
}
