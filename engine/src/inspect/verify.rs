//! Checking that every projection is what its log gives.

use std::collections::{BTreeSet, HashSet};

use musher_storage::backup::Totals;
use musher_storage::{Filter, RunKey, Store, Summary, Wake};

use super::for_each_run;
use crate::model::{Error, Event};
use crate::projection::{Run, fetch_values, read_events};

/// Checks every checksum, rebuilds every run from its events, and compares that with the store's
/// summaries and indexes.
///
/// No engine may be writing to the store; verify a backup of a live one. The first difference or
/// damage is the error.
pub fn verify(store: &dyn Store) -> Result<Totals, Error> {
    store.check()?;
    let (mut verified, mut wakes) = (Totals::default(), BTreeSet::new());
    for_each_run(store, Filter::all().oldest_first(), |summary| {
        verified.runs += 1;
        verified.events += verify_run(store, &summary)?;
        wakes.extend(summary.wake());
        Ok(())
    })?;
    verify_wakes(store, wakes)?;
    Ok(verified)
}

/// Returns the number of its events.
fn verify_run(store: &dyn Store, summary: &Summary) -> Result<u64, Error> {
    let Summary { key, id, .. } = summary;
    let damaged = |problem: &str| Err(Error::damaged(format!("run {key} (`{id}`)"), problem));
    let mut events = read_events(store, *key)?;
    verify_values(store, *key, &mut events)?;
    if Run::fold(*key, id.clone(), &events)?.summary() != *summary {
        return damaged("its summary is not what its events give");
    }
    if store.find(id)?.is_none_or(|newest| newest.key < *key) {
        return damaged("the index by id does not lead to it");
    }
    for request_key in events.iter().filter_map(|event| event.kind.request_key()) {
        if store.receipt(id, request_key)?.is_none() {
            return damaged(&format!("the receipt for request {request_key:?} is missing"));
        }
    }
    Ok(events.len() as u64)
}

/// Puts each large value together once, which checks it against its digest.
fn verify_values(store: &dyn Store, run: RunKey, events: &mut [Event]) -> Result<(), Error> {
    fetch_values(store, run, events)?;
    let mut checked = HashSet::new();
    Event::values_mut(events)
        .filter(|value| value.reference().is_some_and(|it| checked.insert(it.digest)))
        .try_for_each(|value| value.clone().load())
}

fn verify_wakes(store: &dyn Store, mut expected: BTreeSet<Wake>) -> Result<(), Error> {
    let damaged = |(time, run): Wake, how| {
        Err(Error::damaged("the wake index", format!("it {how} run {run} at {time}")))
    };
    let mut page = store.wakes(None, 4096)?;
    while let Some(&last) = page.last() {
        if let Some(extra) = page.into_iter().find(|wake| !expected.remove(wake)) {
            return damaged(extra, "should not hold");
        }
        page = store.wakes(Some(last), 4096)?;
    }
    expected.pop_first().map_or(Ok(()), |missing| damaged(missing, "lacks"))
}
