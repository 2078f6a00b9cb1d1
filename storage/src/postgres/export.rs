//! Reading the whole store from one snapshot.

use std::collections::BTreeMap;
use std::iter;
use std::pin::pin;

use futures_util::TryStreamExt;
use tokio_postgres::Row;

use super::rows::{self, select_runs};
use super::server::{ANSWER_LIMIT, Connection, Params, Server};
use crate::{Error, Exporter, Receipt, RunKey, Sink, Summary};

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
const HEAD: &str =
    "SELECT note, (SELECT max(last_key) FROM partitions) FROM partitions WHERE partition = 0";
const RUNS: &str = select_runs!("WHERE key > $1 ORDER BY key LIMIT 1000");
const RECEIPTS: &str = "SELECT run, id, request_key FROM receipts WHERE run BETWEEN $1 AND $2";
const EVENTS: &str = "SELECT first_position, packed, run FROM events
    WHERE run BETWEEN $1 AND $2 ORDER BY run, first_position";
const BLOBS: &str = "SELECT run, number, sealed FROM blobs WHERE run BETWEEN $1 AND $2";

struct Snapshot<'a> {
    server: &'a Server,
    connection: Connection,
}

pub(super) fn export(server: &Server, sink: &mut Sink<'_>) -> Result<(), Error> {
    let connection = server.connect(None).map_err(|trouble| server.error(&trouble))?;
    let snapshot = Snapshot { server, connection };
    snapshot.query(BEGIN, &[])?;
    let (mut exporter, mut last) = (Exporter::new(sink), 0);
    loop {
        let runs = snapshot.query(RUNS, &[&last])?;
        let runs: Vec<_> = runs.iter().map(rows::summary).collect::<Result<_, _>>()?;
        let Some(end) = runs.last().map(|run| rows::key(run.key)) else { break };
        snapshot.export_page(runs, [last + 1, end], &mut exporter)?;
        snapshot.export_blobs([last + 1, end], &mut exporter)?;
        last = end;
    }
    let head = snapshot.query(HEAD, &[])?;
    let head =
        head.first().ok_or_else(|| Error::damaged("the table of partitions", "it is empty"))?;
    exporter.finish(rows::column(head, 0)?, RunKey(rows::number(head, 1)?))
}

impl Snapshot<'_> {
    /// Events are streamed, since one run's may not fit in memory.
    fn export_page(
        &self,
        runs: Vec<Summary>,
        keys: [i64; 2],
        exporter: &mut Exporter<'_, '_>,
    ) -> Result<(), Error> {
        let mut receipts = self.receipts(keys)?;
        let mut stream = pin!(self.wait(self.connection.session.client.query_raw(EVENTS, keys))?);
        let mut stretches = iter::from_fn(|| self.wait(stream.try_next()).transpose()).peekable();
        for summary in runs {
            let (run, mut next) = (summary.key, 0);
            let is_later = |row: &Row| rows::number(row, 2).is_ok_and(|key| key > run.0);
            let own = iter::from_fn(|| stretches.next_if(|row| !row.as_ref().is_ok_and(is_later)));
            let events =
                own.flat_map(|row| match row.and_then(|row| rows::events(run, &row, &mut next)) {
                    Ok(events) => events.into_iter().map(Ok).collect(),
                    Err(error) => vec![Err(error)],
                });
            exporter.run(summary, receipts.remove(&run).unwrap_or_default(), events)?;
        }
        Ok(())
    }

    fn export_blobs(&self, keys: [i64; 2], exporter: &mut Exporter<'_, '_>) -> Result<(), Error> {
        let mut stream = pin!(self.wait(self.connection.session.client.query_raw(BLOBS, keys))?);
        while let Some(row) = self.wait(stream.try_next())? {
            exporter.blob(rows::blob(&row)?)?;
        }
        Ok(())
    }

    fn receipts(&self, [first, last]: [i64; 2]) -> Result<BTreeMap<RunKey, Vec<Receipt>>, Error> {
        let mut receipts = BTreeMap::<_, Vec<_>>::new();
        for row in self.query(RECEIPTS, &[&first, &last])? {
            let text = |index| rows::column(&row, index).map(|text| rows::unescape(text).into());
            let run = RunKey(rows::number(&row, 0)?);
            receipts.entry(run).or_default().push(Receipt {
                id: text(1)?,
                request_key: text(2)?,
                run,
            });
        }
        Ok(receipts)
    }

    fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Error> {
        self.wait(self.connection.session.client.query(sql, params))
    }

    fn wait<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Error> {
        self.server.wait(ANSWER_LIMIT, work).map_err(|trouble| self.server.error(&trouble))
    }
}
