//! The one statement that commits batches.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::rows;
use super::server::{Connection, Params};
use crate::codec::Put;
use crate::seal::seal_blob;
use crate::{Batch, Partition, Receipt, RunKey, Summary};

const COMMIT: &str = "SELECT commit_batches($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12,
    $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25)";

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
    commits: &[&Commit],
) -> Result<Option<bool>, tokio_postgres::Error> {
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
    connection.query(COMMIT, params).await?.first().map_or(Ok(None), |row| row.try_get(0))
}

fn each<I: IntoIterator, T>(items: I, column: impl Fn(I::Item) -> T) -> Vec<T> {
    items.into_iter().map(column).collect()
}
