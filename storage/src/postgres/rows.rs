//! Our values as columns.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::Deserialize;
use serde::de::value::{Error as NameError, StrDeserializer};
use tokio_postgres::Row;
use tokio_postgres::types::FromSql;

use crate::codec::Reader;
use crate::seal::unseal_blob;
use crate::{Blob, Error, RunKey, Status, Summary};

/// A query of `runs` whose rows [`summary`] can read.
macro_rules! select_runs {
    ($rest:literal) => {
        concat!(
            "SELECT key, id, workflow, labels::text, started_at, closed_at, status, wake_at, detail
            FROM runs ",
            $rest
        )
    };
}
pub(super) use select_runs;

/// PostgreSQL's text cannot hold NUL. This escapes it in a way that keeps order and prefixes.
pub(super) fn escape(text: &str) -> String {
    text.replace('\u{1}', "\u{1}\u{2}").replace('\0', "\u{1}\u{1}")
}

pub(super) fn unescape(text: &str) -> String {
    text.replace("\u{1}\u{1}", "\0").replace("\u{1}\u{2}", "\u{1}")
}

pub(super) fn key(run: RunKey) -> i64 {
    run.0.try_into().unwrap_or(i64::MAX)
}

pub(super) fn labels<'a>(labels: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let escaped = labels.into_iter().map(|(name, value)| (escape(name), escape(value)));
    serde_json::Value::from_iter(escaped).to_string()
}

pub(super) fn column<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T, Error> {
    row.try_get(index).map_err(|cause| Error::damaged("a row of the store", cause))
}

pub(super) fn number(row: &Row, index: usize) -> Result<u64, Error> {
    column(row, index).map(i64::cast_unsigned)
}

pub(super) fn summary(row: &Row) -> Result<Summary, Error> {
    let key = RunKey(number(row, 0)?);
    let damaged = |cause: &dyn ToString| Error::damaged(format!("run #{key}"), cause.to_string());
    let time = |index| column::<Option<SystemTime>>(row, index).map(|time| time.map(Into::into));
    let labels: BTreeMap<String, String> =
        serde_json::from_str(column(row, 3)?).map_err(|cause| damaged(&cause))?;
    let status = Status::deserialize(StrDeserializer::<NameError>::new(column(row, 6)?));
    Ok(Summary {
        key,
        id: unescape(column(row, 1)?).into(),
        workflow: unescape(column(row, 2)?).into(),
        labels: labels.iter().map(|(name, value)| (unescape(name), unescape(value))).collect(),
        started_at: column::<SystemTime>(row, 4)?.into(),
        closed_at: time(5)?,
        status: status.map_err(|cause| damaged(&cause))?,
        wake_at: time(7)?,
        detail: column(row, 8)?,
    })
}

/// The events in a row of `first_position, packed`, which must begin at `next`. It moves `next` on.
pub(super) fn events(run: RunKey, row: &Row, next: &mut u64) -> Result<Vec<Vec<u8>>, Error> {
    let place = || format!("the history of run #{run}");
    if number(row, 0)? != *next {
        return Err(Error::damaged(place(), format_args!("event {next} is missing")));
    }
    let (mut packed, mut events) = (Reader::new(column(row, 1)?), Vec::new());
    while !packed.rest().is_empty() {
        events.push(packed.bytes().map_err(|malformed| malformed.at(place()))?.to_vec());
    }
    *next += events.len() as u64;
    Ok(events)
}

/// Reads the columns `run`, `number` and `sealed` of a blob.
pub(super) fn blob(row: &Row) -> Result<Blob, Error> {
    let (run, stored_number) = (RunKey(number(row, 0)?), number(row, 1)?);
    let damaged =
        || Error::damaged(format!("blob {stored_number} of run {run}"), "it fails its checksum");
    let number = u32::try_from(stored_number).map_err(|_| damaged())?;
    let contents = unseal_blob(run, number, column(row, 2)?).map_err(|_| damaged())?;
    Ok(Blob::new(run, number, contents))
}
