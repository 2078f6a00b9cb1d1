//! Filling a new store from a backup or a salvage, so that a part never passes for the whole.

use crate::{Batch, Error, Filter, RunKey, Store};

/// The store's note until the last batch of an export replaces it. No engine's note begins with 0.
const UNFINISHED: &[u8] = b"\0unfinished";

/// Takes a lease on a store that must never have held a run, and marks it as unfinished.
pub(crate) fn begin_filling(store: &dyn Store) -> Result<u64, Error> {
    // Looking first spares a store in use the loss of its lease.
    if !store.list(&Filter::all(), 1)?.runs.is_empty() {
        return Err(Error::NotEmpty);
    }
    let lease = store.acquire()?;
    if lease.next_key > RunKey(1) {
        return Err(Error::NotEmpty);
    }
    let mut mark = Batch::default();
    mark.note = Some(UNFINISHED.to_vec());
    store.commit(lease.epoch, &mark)?;
    Ok(lease.epoch)
}

/// A store that keeps no blobs would drop them without a word.
pub(crate) fn check_fits(store: &dyn Store, batch: &Batch) -> Result<(), Error> {
    if batch.blobs.is_empty() || store.keeps_blobs() {
        return Ok(());
    }
    Err(Error::Unsupported("blobs, which hold the large values of these runs"))
}

pub(crate) fn check_filled(note: &[u8]) -> Result<(), Error> {
    if note == UNFINISHED { Err(Error::Unfinished) } else { Ok(()) }
}
