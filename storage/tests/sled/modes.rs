//! Who may read a store and its backups.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use musher_storage::{SledOptions, SledStore, backup};

use crate::traffic::Traffic;

/// The folder, and all that is in it.
fn paths(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.chain([folder.to_owned()]).collect()
}

#[track_caller]
fn assert_private(path: &Path) {
    let expected = if path.is_dir() { 0o700 } else { 0o600 };
    assert_eq!(path.metadata().unwrap().mode() & 0o777, expected, "{}", path.display());
}

/// Leaves it with a table that was written after it opened.
fn used_store(folder: &Path) -> SledStore {
    let store = SledStore::open_with(folder, SledOptions::tiny()).unwrap();
    Traffic::new(1).commit(20, &[&store]);
    store.settle().unwrap();
    assert!(paths(folder).iter().any(|path| path.to_str().unwrap().contains("table-")));
    store
}

#[test]
fn a_new_store_and_its_backup_are_for_their_owner_alone() {
    let scratch = tempfile::tempdir().unwrap();
    let [parent, folder, file] = ["new", "new/data", "backup"].map(|it| scratch.path().join(it));
    backup::write(&used_store(&folder), &file).unwrap();
    paths(&folder).iter().chain([&parent, &file]).for_each(|path| assert_private(path));
    drop(SledStore::open(&folder).unwrap());
    paths(&folder).iter().for_each(|path| assert_private(path));
}

#[test]
fn a_store_that_others_could_read_is_closed_to_them_when_it_opens() {
    let (folder, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    drop(used_store(folder.path()));
    let own = paths(folder.path());
    for path in own.iter().map(PathBuf::as_path).chain([elsewhere.path()]) {
        let mode = if path.is_dir() { 0o755 } else { 0o644 };
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }
    let link = folder.path().join("link");
    std::os::unix::fs::symlink(&elsewhere, &link).unwrap();
    let _store = SledStore::open(&folder).unwrap();
    fs::remove_file(link).unwrap();
    paths(folder.path()).iter().for_each(|path| assert_private(path));
    assert_eq!(elsewhere.path().metadata().unwrap().mode() & 0o777, 0o755);
}

#[test]
#[ignore = "needs root"]
fn what_root_adds_to_a_store_belongs_to_its_owner() {
    const OWNER: u32 = 54_321;
    let folder = tempfile::tempdir().unwrap();
    chown(&folder, Some(OWNER), Some(OWNER)).unwrap();
    drop(used_store(folder.path()));
    drop(SledStore::open(&folder).unwrap());
    for path in paths(folder.path()) {
        assert_eq!(path.metadata().unwrap().uid(), OWNER, "{}", path.display());
    }
}
