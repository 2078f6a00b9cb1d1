//! Committing a batch in one round trip.

use std::collections::BTreeMap;
use std::time::{Instant, SystemTime};

use super::server::{Connection, Trouble};
use super::{PostgresStore, rows};
use crate::codec::Put;
use crate::{Batch, CommitError, Error, Partition, Summary};

const COMMIT: &str = "SELECT commit_batch($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11,
    $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22)";
const CHECK_EPOCH: &str = "SELECT CASE WHEN bool_and(epoch = $2) THEN min(commits) END
    FROM partitions WHERE partition = ANY ($1)";

impl PostgresStore {
    /// Commits are numbered, so one whose answer was lost is settled by sending it again.
    pub(super) fn write(&self, epoch: u64, batch: &Batch) -> Result<(), CommitError> {
        let mut commits = self.commits.lock();
        let number =
            commits.clone().map_err(CommitError::NotApplied)? + i64::from(!batch.is_empty());
        let (mut is_in_doubt, mut persists) = (false, self.patience());
        *self.commit_began.lock() = Some(Instant::now());
        let answer = self.server.persevere(
            |trouble| {
                is_in_doubt |= trouble.leaves_doubt();
                persists(trouble)
            },
            async |connection| self.send(connection, epoch.cast_signed(), number, batch).await,
        );
        *self.commit_began.lock() = None;
        let database = |problem: &str| Error::Database {
            place: self.server.address.place(),
            problem: problem.into(),
        };
        let failure = match answer {
            Ok(Some(last)) if last == number => {
                *commits = Ok(number);
                return Ok(());
            }
            Ok(None) if !is_in_doubt => return Err(CommitError::Fenced),
            Ok(None) => database("another engine took over while the connection was down"),
            Ok(Some(_)) => database("it has lost commits; make its replication synchronous"),
            Err(trouble @ (Trouble::Failed(_) | Trouble::Unreachable(_))) if !is_in_doubt => {
                return Err(CommitError::NotApplied(self.server.error(&trouble)));
            }
            Err(trouble) => self.server.error(&trouble),
        };
        *commits = Err(failure.clone());
        Err(CommitError::OutcomeUnknown(failure))
    }

    /// Returns the number of the epoch's last commit, or `None` if the epoch is over.
    async fn send(
        &self,
        connection: &mut Connection,
        epoch: i64,
        number: i64,
        batch: &Batch,
    ) -> Result<Option<i64>, tokio_postgres::Error> {
        let scope = self.scope();
        let answer = if batch.is_empty() {
            // Answers that wait on it must not come from an engine that has been replaced.
            connection.query(CHECK_EPOCH, &[&scope, &epoch]).await?
        } else {
            let (events, runs, receipts) = (pack(batch), &batch.summaries, &batch.receipts);
            let params: super::server::Params<'_> = &[
                &scope,
                &epoch,
                &number,
                &batch.last_key().cast_signed(),
                &batch.note,
                &each(&events, |(run, _)| *run),
                &each(&events, |(_, (first, _))| *first),
                &each(&events, |(_, (_, packed))| packed),
                &each(runs, |run| rows::key(run.key)),
                &each(runs, |run| SystemTime::from(run.started_at)),
                &each(runs, |run| run.closed_at.map(SystemTime::from)),
                &each(runs, |run| run.wake_at.map(SystemTime::from)),
                &each(runs, home),
                &each(runs, |run| rows::escape(&run.id)),
                &each(runs, |run| rows::escape(&run.workflow)),
                &each(runs, |run| run.status.name()),
                &each(runs, |run| rows::labels(&run.labels)),
                &each(runs, |run| &run.detail),
                &each(receipts, |receipt| rows::key(receipt.run)),
                &each(receipts, |receipt| rows::escape(&receipt.id)),
                &each(receipts, |receipt| rows::escape(&receipt.request_key)),
                &each(&batch.purges, |run| rows::key(*run)),
            ];
            connection.query(COMMIT, params).await?
        };
        answer.first().map_or(Ok(None), |row| row.try_get(0))
    }
}

fn each<I: IntoIterator, T>(items: I, column: impl Fn(I::Item) -> T) -> Vec<T> {
    items.into_iter().map(column).collect()
}

fn home(run: &Summary) -> i16 {
    Partition::of(&run.id).index() as i16
}

/// Each run's first position in the batch, and its events.
fn pack(batch: &Batch) -> BTreeMap<i64, (i64, Vec<u8>)> {
    let mut runs = BTreeMap::new();
    for (run, position, event) in batch.events() {
        let (_, packed) = runs.entry(rows::key(run)).or_insert((position.into(), Vec::new()));
        packed.put_bytes(event);
    }
    runs
}
