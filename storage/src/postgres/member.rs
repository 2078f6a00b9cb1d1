//! A place in the group of engines that share a store: its lease, partitions and letters.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use tokio_postgres::Row;

use super::connect::Listener;
use super::group_commit::GroupCommit;
use super::server::{ANSWER_LIMIT, Connection, Params, Server, Trouble};
use super::{PostgresStore, rows};
use crate::{Error, Lease, Partition, RunKey};

const JOIN: &str = "INSERT INTO members (name, works, expires_at)
    VALUES ($1, $2, now() + make_interval(secs => $3))
    RETURNING id, pg_notify(current_schema(), 'roster')::text";
const RENEW: &str = "UPDATE members SET works = $2, expires_at = now() + make_interval(secs => $3)
    WHERE id = $1 RETURNING id";
const ROSTER: &str = "SELECT members.id, works, partition, epoch
    FROM members LEFT JOIN partitions ON owner = members.id ORDER BY members.id";
const CLAIM: &str = "UPDATE partitions SET owner = $1, epoch = epoch + 1, commits = 0
    WHERE partition = $2 AND owner IS NULL
    RETURNING epoch, (SELECT max(last_key) FROM partitions), last_key, note,
        pg_notify(current_schema(), 'roster')::text";
const RELEASE: &str = "UPDATE partitions SET owner = NULL WHERE partition = $2 AND owner = $1
    RETURNING pg_notify(current_schema(), 'roster')::text";

/// Numbers a member. A process that is expelled and joins again gets a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId(i64);

impl From<i64> for MemberId {
    fn from(number: i64) -> Self {
        Self(number)
    }
}

/// A message, with its recipient when it is sent and its sender when it is received.
pub type Letter = (MemberId, Vec<u8>);

/// A hint that there is something to read. Hints are lost while the connection is down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// The [`Roster`] has changed.
    Roster,
    /// Letters have come.
    Letters,
}

/// Who is in the group, and who holds what.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Roster {
    /// Every member, oldest first, and whether it takes partitions.
    pub members: Vec<(MemberId, bool)>,
    /// Each partition's owner and epoch, if it has an owner.
    pub holders: [Option<(MemberId, u64)>; Partition::COUNT],
}

/// A member of the group. It lasts while it is [renewed](Self::renew), by the server's clock.
///
/// No call is retried, and after an error any of them may or may not have taken effect. All are
/// safe to repeat.
pub struct Member {
    server: Arc<Server>,
    group_commit: Arc<GroupCommit>,
    id: Arc<AtomicI64>,
    listener: Listener,
    connection: Option<Connection>,
    /// The last batch of letters, if it is not known to be stored.
    unconfirmed: Vec<Letter>,
    batches: i64,
    /// Letters that have been returned, and are yet to be deleted.
    read: Vec<i64>,
}

impl Member {
    /// One that has yet to [`join`](Self::join). `hear` is called on another thread.
    pub fn new(store: &PostgresStore, hear: impl Fn(News) + Send + Sync + 'static) -> Self {
        let id = Arc::new(AtomicI64::new(0));
        let me = id.clone();
        let listener = Arc::new(move |news: &str| match news.parse::<i64>() {
            Ok(recipient) if recipient == me.load(Ordering::Relaxed) => hear(News::Letters),
            Ok(_) => {}
            Err(_) => hear(News::Roster),
        });
        let (server, (unconfirmed, read)) = (store.server.clone(), Default::default());
        let group_commit = store.group_commit.clone();
        Self { server, group_commit, id, listener, connection: None, unconfirmed, batches: 0, read }
    }

    /// Its number since it last joined.
    pub fn id(&self) -> MemberId {
        MemberId(self.id.load(Ordering::Relaxed))
    }

    /// The time within which its partitions are taken over if it dies.
    pub fn lease(&self) -> Duration {
        self.server.address.lease
    }

    /// How often to renew it, and to [remove](Self::remove_expired) others.
    pub fn beat(&self) -> Duration {
        self.lease() / 10
    }

    /// What to report when the server has kept this engine waiting for longer than the lease.
    pub fn silence(&self) -> Error {
        self.server.error(&Trouble::Silent(self.lease()))
    }

    /// Two beats are left for others to notice and take over within the lease.
    fn lifetime(&self) -> f64 {
        (self.beat() * 8).as_secs_f64()
    }

    /// Enters the group under a new number, with no partitions or letters.
    pub fn join(&mut self, works: bool) -> Result<(), Error> {
        let name = self.server.name.clone();
        for row in self.ask(JOIN, &[&name, &works, &self.lifetime()])? {
            self.id.store(rows::column(&row, 0)?, Ordering::Relaxed);
        }
        (self.unconfirmed, self.batches, self.read) = Default::default();
        Ok(())
    }

    /// Extends its life. False if it has been expelled, and so has lost its partitions.
    pub fn renew(&mut self, works: bool) -> Result<bool, Error> {
        Ok(!self.ask(RENEW, &[&self.id().0, &works, &self.lifetime()])?.is_empty())
    }

    /// Expels the members that were not renewed in time, which frees their partitions.
    pub fn remove_expired(&mut self) -> Result<(), Error> {
        self.ask("SELECT remove_members(NULL)::text", &[]).map(drop)
    }

    /// Leaves the group, which frees its partitions at once.
    pub fn leave(&mut self) -> Result<(), Error> {
        self.ask("SELECT remove_members($1)::text", &[&self.id().0]).map(drop)
    }

    /// The group as it is now.
    pub fn roster(&mut self) -> Result<Roster, Error> {
        let mut roster = Roster::default();
        for row in self.ask(ROSTER, &[])? {
            let member = MemberId(rows::column(&row, 0)?);
            roster.members.push((member, rows::column(&row, 1)?));
            if let Some(partition) = rows::column::<Option<i16>>(&row, 2)? {
                let partition = Partition::from(u64::from(partition.cast_unsigned()));
                roster.holders[partition.index()] = Some((member, rows::number(&row, 3)?));
            }
        }
        roster.members.dedup();
        Ok(roster)
    }

    /// Takes a partition, if it is free, under a new epoch. The store that it gives commits, lists
    /// and wakes that partition alone, and waits out any outage until it is
    /// [abandoned](PostgresStore::abandon).
    pub fn claim(&mut self, partition: Partition) -> Result<Option<PostgresStore>, Error> {
        let claimed = self.ask(CLAIM, &[&self.id().0, &(partition.index() as i16)])?;
        let Some(row) = claimed.first() else { return Ok(None) };
        // The subquery does not see a commit that the update had to wait for.
        let last_key = rows::number(row, 1)?.max(rows::number(row, 2)?);
        let next_key = RunKey(last_key.saturating_add(1));
        let lease = Lease { epoch: rows::number(row, 0)?, next_key, note: rows::column(row, 3)? };
        Ok(Some(PostgresStore::view(
            self.server.clone(),
            self.group_commit.clone(),
            Some((partition, lease)),
        )))
    }

    /// Frees a partition, if it is this member's.
    pub fn release(&mut self, partition: Partition) -> Result<(), Error> {
        self.ask(RELEASE, &[&self.id().0, &(partition.index() as i16)]).map(drop)
    }

    /// Sends the letters that `next` gives, one at most for each recipient, and returns all of
    /// those that have come. Between two members, each letter arrives once and in order.
    ///
    /// After an error, the next call sends the same letters again, and does not call `next`.
    pub fn exchange(&mut self, next: impl FnOnce() -> Vec<Letter>) -> Result<Vec<Letter>, Error> {
        if self.unconfirmed.is_empty() {
            self.unconfirmed = next();
            self.batches += i64::from(!self.unconfirmed.is_empty());
        }
        let (recipients, bodies): (Vec<_>, Vec<_>) =
            self.unconfirmed.iter().map(|(recipient, body)| (recipient.0, body)).unzip();
        let sql = "SELECT id, sender, body FROM exchange_letters($1, $2, $3, $4, $5)";
        let params: Params<'_> = &[&self.id().0, &self.batches, &recipients, &bodies, &self.read];
        let connection = (&*self.server, &mut self.connection, &self.listener);
        let arrived = query(connection, ANSWER_LIMIT, sql, params)?;
        self.unconfirmed.clear();
        self.read = arrived.iter().map(|row| rows::column(row, 0)).collect::<Result<_, _>>()?;
        let letter = |row| Ok((MemberId(rows::column(row, 1)?), rows::column(row, 2)?));
        arrived.iter().map(letter).collect()
    }

    fn ask(&mut self, sql: &'static str, params: Params<'_>) -> Result<Vec<Row>, Error> {
        let limit = self.lease();
        query((&self.server, &mut self.connection, &self.listener), limit, sql, params)
    }
}

impl std::fmt::Debug for Member {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Member").field("id", &self.id()).finish_non_exhaustive()
    }
}

/// A member has a connection to itself, so that its renewals never wait behind commits.
fn query(
    (server, kept, listener): (&Server, &mut Option<Connection>, &Listener),
    limit: Duration,
    sql: &'static str,
    params: Params<'_>,
) -> Result<Vec<Row>, Error> {
    let mut attempt = || {
        let connection = kept.take().map_or_else(|| server.connect(Some(listener)), Ok)?;
        let (rows, connection) =
            server.run(connection, limit, async |it| it.query(sql, params).await)?;
        *kept = Some(connection);
        Ok(rows)
    };
    attempt().map_err(|trouble| server.error(&trouble))
}
