//! A second copy of sled's snapshot.
//!
//! sled renames its new snapshot and removes the old one with no sync between, so a loss of power
//! can leave neither. It cannot always make another from its log: once it has erased the segment
//! before the newest, it takes the whole log for a torn write, and erases the rest too.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use super::folder::Folder;
use super::names::SNAPSHOT;
use super::private;
use crate::Error;
use crate::files::sync_folder;

pub(super) const SPARE: &str = "spare-snapshot";

/// Copies the latest snapshot, which must be durable already, since the copy is not atomic.
pub(super) fn renew(folder: &Folder) -> Result<(), Error> {
    let Some(snapshot) = latest(folder)? else { return Ok(()) };
    copy(&snapshot, &folder.path().join(SPARE))?;
    sync_folder(folder.path())
}

/// Puts the spare in place if there is no snapshot. The caller syncs the folder.
pub(super) fn restore(folder: &Folder) -> Result<(), Error> {
    let spare = folder.path().join(SPARE);
    if latest(folder)?.is_some() || !spare.is_file() {
        return Ok(());
    }
    // sled reads the name that sorts last, so this one gives way to any that it makes.
    let snapshot = folder.path().join(format!("{SNAPSHOT}{:016X}", 0));
    fs::rename(&spare, &snapshot).map_err(Error::io("create", &snapshot))
}

fn latest(folder: &Folder) -> Result<Option<PathBuf>, Error> {
    Ok(folder.files(|name| name.starts_with(SNAPSHOT))?.into_iter().max())
}

fn copy(from: &Path, to: &Path) -> Result<(), Error> {
    let bytes = fs::read(from).map_err(Error::io("read", from))?;
    let fill = |mut file: File| file.write_all(&bytes).and_then(|()| file.sync_data());
    private::create(to).and_then(fill).map_err(Error::io("write", to))
}
