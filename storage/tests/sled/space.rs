//! Purged runs give their space back, and a full disk is seen coming.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use musher_storage::{Batch, Blob, Error, RunKey, SledOptions, SledStore, Store};

const EVENT_BYTES: u64 = 1000;

fn table_bytes(folder: &Path) -> u64 {
    bytes_of("table-", folder)
}

fn bytes_of(prefix: &str, folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    // A merge may remove one meanwhile.
    files.filter_map(|entry| entry.metadata().ok()).map(|file| file.len()).sum()
}

/// A settled store of 200 runs that do not compress.
fn filled(folder: &Path, options: SledOptions) -> SledStore {
    let store = SledStore::open_with(folder, options.regroup_bytes(1 << 20)).unwrap();
    let (mut batch, mut rng) = (Batch::default(), fastrand::Rng::with_seed(1));
    for run in (1..=200).map(RunKey) {
        let noise: Vec<_> = (0..EVENT_BYTES).map(|_| rng.u8(..)).collect();
        batch.append(run, 0, &noise);
        batch.blobs.push(Blob::new(run, 0, noise));
    }
    store.commit(store.acquire().unwrap().epoch, &batch).unwrap();
    store.settle().unwrap();
    assert!(table_bytes(folder) > 200 * EVENT_BYTES);
    store
}

fn purge(store: &SledStore, runs: Range<u64>) {
    let mut batch = Batch::default();
    batch.purges.extend(runs.map(RunKey));
    store.commit(store.acquire().unwrap().epoch, &batch).unwrap();
}

#[test]
fn a_purge_frees_its_space_with_no_further_commit() {
    let folder = tempfile::tempdir().unwrap();
    let store = filled(folder.path(), SledOptions::tiny());
    purge(&store, 1..191);
    let began = Instant::now();
    while table_bytes(folder.path()).max(bytes_of("values-", folder.path())) > 14 * EVENT_BYTES {
        assert!(began.elapsed() < Duration::from_secs(120), "the space was not freed");
        std::thread::sleep(Duration::from_millis(10));
    }
    let event = store.history(RunKey(191), 0, 9).unwrap().pop().unwrap();
    assert_eq!(store.blobs(RunKey(191), &[0]).unwrap(), [Some(event)]);
}

#[test]
fn settling_frees_the_space_of_even_one_run() {
    let folder = tempfile::tempdir().unwrap();
    let store = filled(folder.path(), SledOptions::tiny());
    let (before, values_before) = (table_bytes(folder.path()), bytes_of("values-", folder.path()));
    purge(&store, 7..8);
    store.settle().unwrap();
    assert!(bytes_of("values-", folder.path()) <= values_before - EVENT_BYTES);
    assert!(table_bytes(folder.path()) <= before - EVENT_BYTES);
}

#[test]
fn room_is_kept_to_rewrite_the_tables_and_without_it_they_wait() {
    let folder = tempfile::tempdir().unwrap();
    let store = filled(folder.path(), SledOptions::tiny().reserve_bytes(1 << 60));
    let before = table_bytes(folder.path());
    let Err(Error::NoRoom { reserve, .. }) = store.check_room() else { panic!("it has room") };
    assert_eq!(reserve, (1 << 60) + before);

    purge(&store, 1..201);
    store.settle().unwrap();
    assert!(table_bytes(folder.path()) >= before);
    assert!(store.history(RunKey(1), 0, 9).unwrap().is_empty());
}
