//! Starts and signals that are written in the service's transactions.
//!
//! A row is sent to the engine and then deleted. It carries a mark, so that the engine knows a row
//! which a crash has it send again.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sqlx::Transaction;

use super::dialect::Argument::{Bytes, Number, Text};
use super::{Database, Dialect};
use crate::client::{Client, Launch, Pending, RunHandle};
use crate::model::seed::Seed;
use crate::model::{Data, Error, Signal, envelope};
use crate::request::calls::{Call, Command, Steer};
use crate::runtime::fresh_seed;
use crate::shard::NewRun;

const ROWS_AT_ONCE: usize = 256;

/// A start or a signal that was committed, and that the engine then refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The `number` of its row in `musher_outbox`. Set that row's `refusal` to null to have it sent
    /// again, or delete it.
    pub number: i64,
    /// The id that it was for.
    pub id: String,
    /// Why it was refused.
    pub reason: String,
}

/// The order of variants is the stored format.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Start(NewRun),
    Signal(Steer),
}

impl Request {
    pub(crate) fn start<O: Data>(launch: Launch<'_, O>, mark: Seed) -> Result<Self, Error> {
        let mut new = launch.checked()?;
        new.make_repeatable(mark);
        Ok(Self::Start(new))
    }

    pub(crate) fn signal<O: Data, T: Data>(
        run: &RunHandle<O>,
        (signal, value): (Signal<T>, T),
        mark: Seed,
    ) -> Result<Self, Error> {
        let signal = run.client.new_signal(signal, &value, None)?;
        let mut steer = Steer(run.target.clone(), Command::Signal(signal), None);
        steer.make_repeatable(mark);
        Ok(Self::Signal(steer))
    }

    pub(crate) fn id(&self) -> &str {
        match self {
            Self::Start(new) => &new.id,
            Self::Signal(Steer(target, ..)) => &target.id,
        }
    }
}

/// The rows that are left for another build, as during a deploy. Later rows of their ids wait too.
#[derive(Default)]
pub(crate) struct Skipped {
    rows: BTreeSet<i64>,
    ids: BTreeSet<String>,
}

impl<DB: Dialect> Database<DB> {
    /// Starts a run if and only if this transaction commits.
    ///
    /// What can be checked now is an error here. If the id then turns out to be another run's, the
    /// request is [kept as refused](Self::refusals).
    pub async fn start<O: Data>(
        &self,
        transaction: &mut Transaction<'_, DB>,
        launch: Launch<'_, O>,
    ) -> Result<(), Error> {
        self.write(transaction, Request::start(launch, fresh_seed()?)?).await
    }

    /// Signals a run exactly once, if and only if this transaction commits. The run may be one that
    /// the same transaction starts.
    ///
    /// If it has ended by then, the request is [kept as refused](Self::refusals).
    pub async fn signal<O: Data, T: Data>(
        &self,
        transaction: &mut Transaction<'_, DB>,
        run: &RunHandle<O>,
        signal: Signal<T>,
        value: T,
    ) -> Result<(), Error> {
        self.write(transaction, Request::signal(run, (signal, value), fresh_seed()?)?).await
    }

    async fn write(&self, tx: &mut DB::Connection, request: Request) -> Result<(), Error> {
        let insert = "INSERT INTO musher_outbox (id, request) VALUES ($1, $2)";
        DB::fetch(tx, insert, &[Text(request.id()), Bytes(&envelope::encode(&request))]).await?;
        self.0.written.notify_one();
        Ok(())
    }

    /// Sends the engine all that has been committed, and gives the number of those requests.
    ///
    /// An engine that has the [database](crate::Builder::database) does this by itself, but the
    /// test kit does not.
    pub async fn deliver(&self, client: &Client) -> Result<usize, Error> {
        let (mut delivered, mut skipped) = (0, Skipped::default());
        loop {
            let (rows, was_full) = self.deliver_some(client, &mut skipped).await?;
            delivered += rows;
            if !was_full {
                return Ok(delivered);
            }
        }
    }

    async fn deliver_some(
        &self,
        client: &Client,
        skipped: &mut Skipped,
    ) -> Result<(usize, bool), Error> {
        macro_rules! waiting {
            ($lock:literal) => {
                concat!(
                    "SELECT number, id, request FROM musher_outbox WHERE refusal IS NULL ",
                    "ORDER BY number LIMIT $1",
                    $lock
                )
            };
        }
        let most = ROWS_AT_ONCE + skipped.rows.len();
        let limit = [Number(most as i64)];
        let mut rows = DB::fetch(&mut *self.0.pool.acquire().await?, waiting!(""), &limit).await?;
        if rows.is_empty() {
            return Ok((0, false));
        }
        let mut tx = self.0.pool.begin().await?;
        // Engines take turns, so that none sends a row long after another has.
        if DB::LOCKS_ROWS {
            rows = DB::fetch(&mut tx, waiting!(" FOR UPDATE"), &limit).await?;
        }
        let was_full = rows.len() == most;
        rows.retain(|(number, ..)| !skipped.rows.contains(number));
        let answers = send_in_order(client, &rows, skipped).await;
        let answered = answers.len();
        for (number, id, answer) in answers {
            match answer {
                Ok(()) => {
                    let delete = "DELETE FROM musher_outbox WHERE number = $1";
                    DB::fetch(&mut tx, delete, &[Number(number)]).await?;
                }
                Err(error) if error.may_pass() => {
                    tx.commit().await?;
                    return Err(error);
                }
                Err(error) => {
                    tracing::error!(run = id, number, %error, "a committed request was refused");
                    metrics::counter!("musher_outbox_refusals_total").increment(1);
                    let keep = "UPDATE musher_outbox SET refusal = $1 WHERE number = $2";
                    DB::fetch(&mut tx, keep, &[Text(&error.to_string()), Number(number)]).await?;
                }
            }
        }
        tx.commit().await?;
        Ok((answered, was_full))
    }

    /// The requests that the engine has refused, oldest first. They stay until you delete them.
    pub async fn refusals(&self) -> Result<Vec<Refusal>, Error> {
        let query = "SELECT number, refusal, request FROM musher_outbox WHERE refusal IS NOT NULL \
                     ORDER BY number";
        let rows = DB::fetch(&mut *self.0.pool.acquire().await?, query, &[]).await?;
        let describe = |(number, reason, request): (i64, String, Vec<u8>)| {
            let id =
                envelope::decode(&request).map(|it: Request| it.id().into()).unwrap_or_default();
            Refusal { number, id, reason }
        };
        Ok(rows.into_iter().map(describe).collect())
    }
}

/// Each id has one request under way at a time, or a later one could pass one that has to be sent
/// again.
pub(crate) async fn send_in_order<'a>(
    client: &Client,
    rows: &'a [(i64, String, Vec<u8>)],
    skipped: &mut Skipped,
) -> Vec<(i64, &'a str, Result<(), Error>)> {
    let (mut left, mut answers) = (Vec::from_iter(rows), Vec::new());
    let mut must_wait = false;
    while !left.is_empty() && !must_wait {
        let (mut ids, mut sent) = (BTreeSet::new(), Vec::new());
        for (number, id, request) in left.extract_if(.., |(_, id, _)| ids.insert(id.as_str())) {
            match (!skipped.ids.contains(id)).then(|| send(client, request)).flatten() {
                Some(answer) => sent.push((*number, id.as_str(), answer)),
                None => {
                    skipped.rows.insert(*number);
                    skipped.ids.insert(id.clone());
                }
            }
        }
        for (number, id, answer) in sent {
            let answer = answer.await;
            must_wait |= answer.as_ref().is_err_and(Error::may_pass);
            answers.push((number, id, answer));
        }
    }
    answers
}

/// Gives `None` for a request that only the build which wrote it can take.
fn send(client: &Client, request: &[u8]) -> Option<Pending<()>> {
    match envelope::decode(request) {
        Ok(Request::Start(new)) => {
            let started = send_vetted(client, new)?;
            Some(client.in_steps(async move { started.await.map(drop) }))
        }
        Ok(Request::Signal(steer)) => send_vetted(client, steer),
        Err(problem) => Some(client.pending(Err(Error::damaged("the request", problem)))),
    }
}

fn send_vetted<C: Call>(client: &Client, call: C) -> Option<Pending<C::Answer>> {
    let registry = client.registry();
    if !registry.is_client
        && let Err(error) = call.vet(&registry)
    {
        tracing::debug!(%error, "a committed request is left for another build");
        metrics::counter!("musher_outbox_skips_total").increment(1);
        return None;
    }
    Some(client.pending(client.send(call)))
}
