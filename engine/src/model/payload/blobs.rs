//! Reading large values back, from any thread.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use musher_storage::{Blob, RunKey, Store};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::{Extent, Large, Reference};
use crate::model::Error;

/// How many blobs the store is asked for at once.
const PAGE: usize = 64;

/// The blobs in a store, and those in memory that it may not have yet.
#[derive(Default)]
pub(crate) struct Blobs {
    in_memory: RwLock<FxHashMap<(RunKey, u32), Bytes>>,
    store: RwLock<Option<Arc<dyn Store>>>,
    fault: OnceLock<String>,
}

impl Blobs {
    pub(crate) fn new(store: Arc<dyn Store>) -> Arc<Self> {
        Arc::new(Self { store: Some(store).into(), ..Self::default() })
    }

    /// Reads into memory the blobs that these extents lie in.
    pub(super) fn fetch<'a>(
        store: &dyn Store,
        run: RunKey,
        extents: impl Iterator<Item = &'a Extent>,
    ) -> Result<Arc<Self>, Error> {
        let numbers = Vec::from_iter(extents.map(|it| it.blob).collect::<BTreeSet<_>>());
        let blobs = Self::default();
        for page in numbers.chunks(PAGE) {
            name_blobs(run, page, store.blobs(run, page)?)?.iter().for_each(|it| blobs.add(it));
        }
        Ok(Arc::new(blobs))
    }

    pub(crate) fn add(&self, blob: &Blob) {
        self.in_memory.write().insert((blob.run, blob.number), blob.bytes.clone());
    }

    /// Hears that the store has these now.
    pub(crate) fn forget(&self, blobs: &[Blob]) {
        if !blobs.is_empty() {
            let mut in_memory = self.in_memory.write();
            blobs.iter().for_each(|blob| _ = in_memory.remove(&(blob.run, blob.number)));
        }
    }

    /// Lets go of the store, since a value may outlive its engine.
    pub(crate) fn close(&self) {
        *self.store.write() = None;
    }

    /// Why the engine must stop, if a read has failed for any reason but damage.
    pub(crate) fn fault(&self) -> Option<&str> {
        self.fault.get().map(String::as_str)
    }

    pub(super) fn read(&self, run: RunKey, reference: &Reference) -> Result<Arc<Large>, Error> {
        let (mut places, mut offset) = (BTreeMap::<_, Vec<_>>::new(), 0);
        for extent in &reference.extents {
            places.entry(extent.blob).or_default().push((offset, *extent));
            offset += extent.length as usize;
        }
        let mut bytes = vec![0; reference.length];
        for page in Vec::from_iter(places.keys().copied()).chunks(PAGE) {
            for blob in self.get(run, page)? {
                for (offset, extent) in &places[&blob.number] {
                    let part = extent.of(&blob.bytes).ok_or_else(|| missing(run, blob.number))?;
                    bytes[*offset..][..part.len()].copy_from_slice(part);
                }
            }
        }
        let value = Large::new(bytes, None);
        if value.digest() != reference.digest {
            return Err(Error::damaged(format!("a value of run {run}"), "it fails its checksum"));
        }
        Ok(value)
    }

    /// The blobs with these numbers, in any order.
    pub(crate) fn get(&self, run: RunKey, numbers: &[u32]) -> Result<Vec<Blob>, Error> {
        let (mut blobs, mut stored) = (Vec::new(), Vec::new());
        for &number in numbers {
            match self.in_memory.read().get(&(run, number)) {
                Some(bytes) => blobs.push(Blob::new(run, number, bytes.clone())),
                None => stored.push(number),
            }
        }
        for page in stored.chunks(PAGE) {
            let found = self.store.read().as_ref().ok_or(Error::ShutDown)?.blobs(run, page);
            blobs.extend(name_blobs(run, page, found.inspect_err(|it| self.note(it))?)?);
        }
        Ok(blobs)
    }

    /// Damage concerns the run that it hit. Any other failure concerns the whole engine.
    fn note(&self, error: &musher_storage::Error) {
        if !matches!(error, musher_storage::Error::Damaged { .. }) {
            self.fault.get_or_init(|| error.to_string());
        }
    }
}

/// Pairs what a store has found with the numbers that it was asked for. None may be missing.
fn name_blobs(
    run: RunKey,
    numbers: &[u32],
    found: Vec<Option<Vec<u8>>>,
) -> Result<Vec<Blob>, Error> {
    let blob = |(&number, bytes): (&u32, Option<_>)| {
        bytes.map(|bytes| Blob::new(run, number, bytes)).ok_or_else(|| missing(run, number))
    };
    numbers.iter().zip(found).map(blob).collect()
}

fn missing(run: RunKey, number: u32) -> Error {
    Error::damaged(format!("a value of run {run}"), format!("blob {number} is missing or short"))
}
