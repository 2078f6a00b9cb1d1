//! Committing a batch in one round trip, and settling one whose answer was lost.

use std::sync::Arc;
use std::time::Instant;

use super::PostgresStore;
use super::group_commit::Tried;
use super::server::{Connection, Trouble};
use super::statement::{Commit, send};
use crate::{Batch, CommitError, Error};

const CHECK_EPOCH: &str = "SELECT CASE WHEN bool_and(epoch = $2) THEN bool_and(commits = $3) END
    FROM partitions WHERE partition = ANY ($1)";

impl PostgresStore {
    /// Commits are numbered, so one whose answer was lost is settled by sending it again.
    pub(super) fn write(&self, epoch: u64, batch: &Batch) -> Result<(), CommitError> {
        let mut commits = self.commits.lock();
        let number =
            commits.clone().map_err(CommitError::NotApplied)? + i64::from(!batch.is_empty());
        *self.commit_began.lock() = Some(Instant::now());
        let (answer, is_in_doubt) = self.send(epoch.cast_signed(), number, batch);
        *self.commit_began.lock() = None;
        let database = |problem: &str| Error::Database {
            place: self.server.address.place(),
            problem: problem.into(),
        };
        let failure = match answer {
            Ok(Some(true)) => {
                *commits = Ok(number);
                return Ok(());
            }
            Ok(None) if !is_in_doubt => return Err(CommitError::Fenced),
            Ok(None) => database("another engine took over while the connection was down"),
            Ok(Some(false)) => database("it has lost commits; make its replication synchronous"),
            Err(trouble @ (Trouble::Failed(_) | Trouble::Unreachable(_))) if !is_in_doubt => {
                return Err(CommitError::NotApplied(self.server.error(&trouble)));
            }
            Err(trouble) => self.server.error(&trouble),
        };
        *commits = Err(failure.clone());
        Err(CommitError::OutcomeUnknown(failure))
    }

    /// Gives whether the server has the commit, or `None` if the epoch is over. Also says whether
    /// a try may have got through unanswered.
    fn send(
        &self,
        epoch: i64,
        number: i64,
        batch: &Batch,
    ) -> (Result<Option<bool>, Trouble>, bool) {
        let commit =
            (!batch.is_empty()).then(|| Arc::new(Commit::new(self.scope(), epoch, number, batch)));
        let tried = match commit.as_ref().filter(|_| self.claim.is_some()) {
            Some(commit) => self.group_commit.try_once(&self.server, commit),
            None => Tried::NotApplied,
        };
        if tried == Tried::Applied {
            return (Ok(Some(true)), false);
        }
        let (mut is_in_doubt, mut persists) = (tried == Tried::InDoubt, self.patience());
        let answer = self.server.persevere(
            |trouble| {
                is_in_doubt |= trouble.leaves_doubt();
                persists(trouble)
            },
            async |connection| match &commit {
                Some(commit) => send(connection, std::slice::from_ref(commit)).await,
                // Answers that wait on it must not come from an engine that has been replaced.
                None => self.check_epoch(connection, epoch, number).await,
            },
        );
        (answer, is_in_doubt)
    }

    async fn check_epoch(
        &self,
        connection: &mut Connection,
        epoch: i64,
        number: i64,
    ) -> Result<Option<bool>, tokio_postgres::Error> {
        let answer = connection.query(CHECK_EPOCH, &[&self.scope(), &epoch, &number]).await?;
        answer.first().map_or(Ok(None), |row| row.try_get(0))
    }
}
