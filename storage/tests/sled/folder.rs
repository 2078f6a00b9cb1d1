//! What is, and is not, done to the folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use musher_storage::{Batch, Durability, Error, RunKey, SledOptions, SledStore, Store};

pub(crate) fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.is_file())
        .map(|path| (path.file_name().unwrap().display().to_string(), fs::read(path).unwrap()))
        .collect()
}

fn refusal(folder: &Path) -> Error {
    let before = files(folder);
    let error = SledStore::open(folder).unwrap_err();
    assert!(files(folder) == before, "the folder changed");
    assert!(error.to_string().contains(folder.to_str().unwrap()), "{error}");
    error
}

#[test]
fn an_open_store_is_refused_until_it_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    for _ in 0..10 {
        let _store = SledStore::open_with(&folder, SledOptions::tiny()).unwrap();
        assert!(matches!(refusal(folder.path()), Error::Locked { .. }));
    }
}

#[test]
fn a_folder_of_other_files_is_refused() {
    for name in ["notes.txt", "format", "db"] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), "mine").unwrap();
        assert!(matches!(refusal(folder.path()), Error::NotAStore { .. }));
    }
}

#[test]
fn other_files_are_not_taken_for_an_interrupted_creation() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["format.new", "thesis.tex"] {
        fs::write(folder.path().join(name), "mine").unwrap();
    }
    assert!(matches!(refusal(folder.path()), Error::NotAStore { .. }));
}

#[test]
fn a_placeholder_neither_stops_a_creation_nor_is_removed() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(".gitignore"), "*").unwrap();
    drop(SledStore::open(&folder).unwrap());
    assert_eq!(files(folder.path())[".gitignore"], b"*");
}

/// sled removes its old snapshot only if it has found it.
#[test]
fn sled_finds_its_snapshot_however_the_path_is_spelt() {
    for ending in ["/.", "/./", "//"] {
        let folder = tempfile::tempdir().unwrap();
        let path = format!("{}{ending}", folder.path().display());
        for epoch in 1..=3 {
            let store = SledStore::open_with(&path, SledOptions::tiny()).unwrap();
            assert_eq!(store.acquire().unwrap().epoch, epoch);
        }
        let snapshots = files(folder.path()).into_keys().filter(|name| name.starts_with("snap."));
        assert_eq!(snapshots.count(), 1, "{path}");
    }
}

/// A store with no blobs is the same in both versions, but for its marker.
#[test]
fn version_1_is_raised_wherever_an_earlier_try_was_cut_short() {
    let folder = tempfile::tempdir().unwrap();
    drop(SledStore::open_with(&folder, SledOptions::tiny()).unwrap());
    let raised = fs::read_to_string(folder.path().join("format")).unwrap();
    for (written, epoch) in [0, 5, raised.len()].into_iter().zip(1..) {
        fs::write(folder.path().join("format"), raised.replace("musher 2", "musher 1")).unwrap();
        fs::write(folder.path().join("format.next"), &raised[..written]).unwrap();
        assert_eq!(SledStore::open(&folder).unwrap().acquire().unwrap().epoch, epoch);
        let files = files(folder.path());
        assert!(files["format"] == raised.as_bytes() && !files.contains_key("format.next"));
    }
}

#[test]
fn a_newer_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    drop(SledStore::open(&folder).unwrap());
    fs::write(folder.path().join("format"), "musher 3\n").unwrap();
    assert!(matches!(refusal(folder.path()), Error::NewerFormat { found: 3, supported: 2, .. }));
}

#[test]
fn an_interrupted_creation_begins_again() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["format.new", "db", "conf"] {
        fs::write(folder.path().join(name), "half written").unwrap();
    }
    assert_eq!(SledStore::open(&folder).unwrap().acquire().unwrap().epoch, 1);
}

#[test]
fn large_values_make_no_blobs() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (options, bytes) in [(SledOptions::default(), 8 << 20), (SledOptions::tiny(), 256 << 10)] {
        let folder = tempfile::tempdir().unwrap();
        let store = SledStore::open_with(&folder, options).unwrap();
        let mut event = vec![0; bytes];
        rng.fill(&mut event);
        let mut batch = Batch::default();
        batch.append(RunKey(1), 0, &event);
        store.commit(store.acquire().unwrap().epoch, &batch).unwrap();
        assert_eq!(fs::read_dir(folder.path().join("blobs")).unwrap().count(), 0);
        store.settle().unwrap();
        assert_eq!(fs::read_dir(folder.path().join("blobs")).unwrap().count(), 0);
        assert!(store.history(RunKey(1), 0, 1).unwrap() == [event]);
    }
}

#[test]
fn only_synced_commits_count_as_syncs() {
    for (durability, syncs) in [(Durability::Synced, 3), (Durability::ProcessCrash, 0)] {
        let folder = tempfile::tempdir().unwrap();
        let options = SledOptions::tiny().durability(durability);
        let store = SledStore::open_with(&folder, options).unwrap();
        let epoch = store.acquire().unwrap().epoch;
        (0..3).for_each(|_| store.commit(epoch, &Batch::default()).unwrap());
        assert_eq!(store.syncs(), syncs);
    }
}

#[test]
fn starts_are_refused_within_the_reserve_while_commits_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let open = |reserve| SledStore::open_with(&folder, SledOptions::tiny().reserve_bytes(reserve));
    open(1).unwrap().check_room().unwrap();
    let store = open(u64::MAX).unwrap();
    store.commit(store.acquire().unwrap().epoch, &Batch::default()).unwrap();
    assert!(matches!(store.check_room(), Err(Error::NoRoom { .. })));
}
