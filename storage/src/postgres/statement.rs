//! The statements that commit batches.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use tokio_postgres::Row;

use super::rows;
use super::server::{Connection, Params};
use crate::codec::Put;
use crate::seal::seal_blob;
use crate::{Batch, Partition, Receipt, RunKey, Summary};

const COMMIT: &str = "SELECT commit_batches($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12,
    $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25)";
const PLAIN_COMMITS: &str = include_str!("plain_commits.sql");
/// How many parameters the two have in common.
const COMMON_PARAMS: usize = 18;

#[derive(Clone, Copy)]
enum Statement {
    Whole,
    Plain,
}

/// A batch as the tables take it. Another thread may send it.
pub(super) struct Commit {
    scope: Vec<i16>,
    epoch: i64,
    number: i64,
    last_key: i64,
    note: Option<Vec<u8>>,
    /// Each run's first position in the batch, and its events.
    events: BTreeMap<i64, (i64, Vec<u8>)>,
    runs: Vec<Summary>,
    receipts: Vec<Receipt>,
    blobs: Vec<(i64, i64, Vec<u8>)>,
    purges: Vec<RunKey>,
}

impl Commit {
    pub(super) fn new(scope: Vec<i16>, epoch: i64, number: i64, batch: &Batch) -> Self {
        let mut events = BTreeMap::new();
        for (run, position, event) in batch.events() {
            let (_, packed) = events.entry(rows::key(run)).or_insert((position.into(), Vec::new()));
            packed.put_bytes(event);
        }
        let blobs =
            batch.blobs.iter().map(|it| (rows::key(it.run), it.number.into(), seal_blob(it)));
        Self {
            scope,
            epoch,
            number,
            last_key: batch.last_key().cast_signed(),
            note: batch.note.clone(),
            events,
            runs: batch.summaries.clone(),
            receipts: batch.receipts.clone(),
            blobs: blobs.collect(),
            purges: batch.purges.clone(),
        }
    }

    fn is_plain(&self) -> bool {
        self.scope.len() == 1
            && self.receipts.is_empty()
            && self.blobs.is_empty()
            && self.purges.is_empty()
    }

    /// The size of its events and blobs.
    pub(super) fn bytes(&self) -> usize {
        let events = self.events.values().map(|(_, packed)| packed.len());
        events.chain(self.blobs.iter().map(|(.., sealed)| sealed.len())).sum()
    }
}

/// Applies all of them or none, and says whether the server has them now. Gives `None` if the epoch
/// of any is over.
pub(super) async fn send(
    connection: &mut Connection,
    commits: &[Arc<Commit>],
) -> Result<Option<bool>, tokio_postgres::Error> {
    let answer = execute(connection, commits, Statement::Whole).await?;
    answer.first().map_or(Ok(None), |row| row.try_get(0))
}

/// Says of each commit whether the server has it now. Only [`send`] can tell why one was not applied.
pub(super) async fn send_shared(
    connection: &mut Connection,
    commits: &[Arc<Commit>],
) -> Result<Vec<bool>, tokio_postgres::Error> {
    if !commits.iter().all(|commit| commit.is_plain()) {
        return Ok(vec![send(connection, commits).await? == Some(true); commits.len()]);
    }
    let answer = execute(connection, commits, Statement::Plain).await?;
    let applied: Vec<i32> = answer.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?;
    Ok((1..).take(commits.len()).map(|place| applied.contains(&place)).collect())
}

async fn execute(
    connection: &mut Connection,
    commits: &[Arc<Commit>],
    statement: Statement,
) -> Result<Vec<Row>, tokio_postgres::Error> {
    let all = || commits.iter();
    let parts: Vec<_> = all().flat_map(|it| it.scope.iter().map(move |part| (*part, it))).collect();
    let events: Vec<_> = all().flat_map(|it| &it.events).collect();
    let runs: Vec<_> = all().flat_map(|it| &it.runs).collect();
    let receipts: Vec<_> = all().flat_map(|it| &it.receipts).collect();
    let blobs: Vec<_> = all().flat_map(|it| &it.blobs).collect();
    let params: Params<'_> = &[
        &each(&parts, |(part, _)| *part),
        &each(&parts, |(_, commit)| commit.epoch),
        &each(&parts, |(_, commit)| commit.number),
        &each(&parts, |(_, commit)| commit.last_key),
        &each(&parts, |(_, commit)| &commit.note),
        &each(&events, |(run, _)| *run),
        &each(&events, |(_, (first, _))| *first),
        &each(&events, |(_, (_, packed))| packed),
        &each(&runs, |run| rows::key(run.key)),
        &each(&runs, |run| SystemTime::from(run.started_at)),
        &each(&runs, |run| run.closed_at.map(SystemTime::from)),
        &each(&runs, |run| run.wake_at.map(SystemTime::from)),
        &each(&runs, |run| Partition::of(&run.id).index() as i16),
        &each(&runs, |run| rows::escape(&run.id)),
        &each(&runs, |run| rows::escape(&run.workflow)),
        &each(&runs, |run| run.status.name()),
        &each(&runs, |run| rows::labels(&run.labels)),
        &each(&runs, |run| &run.detail),
        &each(&receipts, |receipt| rows::key(receipt.run)),
        &each(&receipts, |receipt| rows::escape(&receipt.id)),
        &each(&receipts, |receipt| rows::escape(&receipt.request_key)),
        &each(&blobs, |(run, ..)| *run),
        &each(&blobs, |(_, number, _)| *number),
        &each(&blobs, |(.., sealed)| sealed),
        &each(all().flat_map(|it| &it.purges), |run| rows::key(*run)),
    ];
    match statement {
        Statement::Whole => connection.query(COMMIT, params).await,
        Statement::Plain => {
            let of_events = places(commits, |commit| commit.events.len());
            let of_runs = places(commits, |commit| commit.runs.len());
            let params = [&params[..COMMON_PARAMS], &[&of_events, &of_runs]].concat();
            connection.query(PLAIN_COMMITS, &params).await
        }
    }
}

/// For each row of one kind, the place of its commit, counted from 1.
fn places(commits: &[Arc<Commit>], rows: fn(&Commit) -> usize) -> Vec<i32> {
    (1..).zip(commits).flat_map(|(place, it)| std::iter::repeat_n(place, rows(it))).collect()
}

fn each<I: IntoIterator, T>(items: I, column: impl Fn(I::Item) -> T) -> Vec<T> {
    items.into_iter().map(column).collect()
}
