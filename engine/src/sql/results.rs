//! Activities whose writes take effect exactly once.
//!
//! An attempt's transaction first inserts the call's idempotency key, and at its end adds the result.
//! Any other attempt waits on that row, and then finds the result there.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use musher_storage::{RunKey, Status, Timestamp};

use super::dialect::Argument::{Bytes, Number, Text};
use super::{Database, Dialect};
use crate::activity::Attempt;
use crate::builder::Builder;
use crate::client::Client;
use crate::model::{Activity, Data, Ending, Error, EventKind, Failure, Payload, envelope};

const TRIMMED_AT_ONCE: i64 = 256;

impl Builder {
    /// Registers an activity that works in a transaction of this database, and whose writes there
    /// take effect exactly once, whatever crashes and retries there are. That holds through a
    /// rewind too, for a call that has the same input.
    ///
    /// The transaction commits if the code returns a value, and is rolled back if it fails or its
    /// attempt is told to stop. The code must do neither itself. It holds one of the engine's
    /// [threads](Self::threads) and one of the pool's connections.
    pub fn transactional<DB: Dialect, I: Data, O: Data>(
        self,
        database: &Database<DB>,
        activity: Activity<I, O>,
        code: impl AsyncFn(&Attempt, &mut DB::Connection, I) -> Result<O, Failure>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let builder = self.database(database);
        let database = database.clone();
        builder.activity(activity, move |attempt, input| {
            let result = match attempt.work().earlier.as_ref().and_then(|call| call.result) {
                Some((run, position)) => recorded_result(attempt, run, position)?,
                None => {
                    let work = async |tx: &mut DB::Connection| code(attempt, tx, input).await;
                    database.0.runtime.block_on(database.once(attempt, work))?
                }
            };
            attempt.payloads().decode(&result, "the call's result").map_err(Failure::refused)
        })
    }
}

/// Its row may have been trimmed, but the history from before the rewind has the result.
fn recorded_result(attempt: &Attempt, run: RunKey, position: u32) -> Result<Payload, Failure> {
    match attempt.client().events(run, position, 1).wait()?.pop().map(|event| event.kind) {
        Some(EventKind::OperationCompleted { output, .. }) => Ok(output),
        _ => Err(Failure::refused(format_args!(
            "the call has had its effect, and run {run}, which held its result, has been purged"
        ))),
    }
}

impl<DB: Dialect> Database<DB> {
    async fn once<O: Data>(
        &self,
        attempt: &Attempt,
        work: impl AsyncFnOnce(&mut DB::Connection) -> Result<O, Failure>,
    ) -> Result<Payload, Failure> {
        let (key, mut tx) = (attempt.idempotency_key(), self.0.pool.begin().await?);
        let claim = "INSERT INTO musher_results VALUES ($1, $2, $3, $4, $5) \
                     ON CONFLICT DO NOTHING RETURNING run, id, result";
        let run = Number(attempt.work().id.call.run.0.cast_signed());
        let row = [Text(&key), Text(attempt.run_id()), run, micros(Timestamp::now()), Bytes(&[])];
        if DB::fetch(&mut tx, claim, &row).await?.is_empty() {
            let find = "SELECT run, id, result FROM musher_results WHERE key = $1";
            let (_, _, result) = DB::fetch(&mut tx, find, &[Text(&key)])
                .await?
                .pop()
                .ok_or("its result has gone")?;
            tx.rollback().await?;
            return Ok(envelope::decode(&result)?);
        }
        let output = match select(pin!(attempt.stopped()), pin!(work(&mut tx))).await {
            Either::Left((reason, _)) => Err(Failure::stopped(reason)),
            Either::Right((output, _)) => output,
        }?;
        let what = format_args!("the result of activity `{}`", attempt.activity());
        let result = attempt.payloads().encode(&output, what).map_err(Failure::refused)?;
        let keep = "UPDATE musher_results SET result = $1 WHERE key = $2";
        DB::fetch(&mut tx, keep, &[Bytes(&envelope::encode(&result)), Text(&key)]).await?;
        attempt.heartbeat()?;
        // If the answer is lost, only another attempt can find out whether it has committed.
        let unknown = |error| Failure::interrupted(format_args!("the commit failed: {error}"));
        tx.commit().await.map_err(unknown)?;
        Ok(result)
    }

    /// Deletes the results that no attempt can ask for any more, of those that are older than `age`.
    ///
    /// An engine that has the [database](Builder::database) does this by itself, with ten minutes.
    pub async fn trim(&self, client: &Client, age: Duration) -> Result<(), Error> {
        while !self.trim_some(client, age).await? {}
        Ok(())
    }

    /// Returns whether that was all. A row that has to stay is looked at again as if it were new.
    pub(super) async fn trim_some(&self, client: &Client, age: Duration) -> Result<bool, Error> {
        let old = "SELECT run, id, result FROM musher_results WHERE seen_at < $1 LIMIT $2";
        let arguments = [micros(Timestamp::now() - age), Number(TRIMMED_AT_ONCE)];
        let rows = DB::fetch(&mut *self.0.pool.acquire().await?, old, &arguments).await?;
        let mut runs: Vec<_> = rows.iter().map(|(run, id, _)| (*run, id, false)).collect();
        runs.sort();
        runs.dedup();
        for (run, id, is_over) in &mut runs {
            *is_over = has_no_more_attempts(client, RunKey(run.cast_unsigned()), id, age).await?;
        }
        let mut tx = self.0.pool.begin().await?;
        for (run, _, is_over) in runs {
            let (run, now) = (Number(run), micros(Timestamp::now()));
            if is_over {
                DB::fetch(&mut tx, "DELETE FROM musher_results WHERE run = $1", &[run]).await?;
            } else {
                let keep = "UPDATE musher_results SET seen_at = $1 WHERE run = $2";
                DB::fetch(&mut tx, keep, &[now, run]).await?;
            }
        }
        tx.commit().await?;
        Ok(rows.len() < TRIMMED_AT_ONCE as usize)
    }
}

/// A run that did not complete may be rewound, and one of its calls may have committed unheard.
async fn has_no_more_attempts(
    client: &Client,
    key: RunKey,
    id: &str,
    age: Duration,
) -> Result<bool, Error> {
    let is_old = |at: Option<Timestamp>| at.is_some_and(|at| Timestamp::now().since(at) >= age);
    let newest = match client.info(key).await {
        Ok(run) if run.status == Status::Continued && is_old(run.closed_at) => {
            let closing = client.events(key, run.closing_position().unwrap_or(0), 1).await?.pop();
            if let Some(EventKind::Closed(Ending::Continued(_))) = closing.map(|it| it.kind) {
                return Ok(true);
            }
            client.by_info(&run).info().await
        }
        Ok(run) => client.by_info(&run).info().await,
        Err(Error::NotFound(_)) => client.by_id(id).info().await,
        Err(error) => Err(error),
    };
    match newest {
        Ok(run) => Ok(run.status == Status::Completed && is_old(run.closed_at)),
        Err(Error::NotFound(_)) => Ok(true),
        Err(error) => Err(error),
    }
}

fn micros(time: Timestamp) -> super::dialect::Argument<'static> {
    Number(time.as_micros().cast_signed())
}
