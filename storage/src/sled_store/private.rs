//! Keeping a store's files for the owner of its folder alone.
//!
//! Files are created closed to others. Changes of mode and owner come on top of that, and may fail:
//! a mounted folder often belongs to someone else, and some file systems have neither.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::Path;

use crate::files::private_options;

/// Opens one of the store's files, which `choose` may allow to be created.
pub(super) fn open(
    path: &Path,
    choose: impl FnOnce(&mut OpenOptions) -> &mut OpenOptions,
) -> io::Result<File> {
    let file = choose(&mut private_options()).open(path)?;
    _ = give_to_folder_owner(path);
    Ok(file)
}

/// Like [`File::create`].
pub(super) fn create(path: &Path) -> io::Result<File> {
    open(path, |options| options.create(true).truncate(true))
}

/// Like [`File::create_new`].
pub(super) fn create_new(path: &Path) -> io::Result<File> {
    open(path, |options| options.create_new(true))
}

/// Like [`fs::create_dir_all`].
pub(super) fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Takes away what the group and others may do, for what was not created here.
#[cfg(unix)]
pub(super) fn close_to_others(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let mode = fs::metadata(path)?.permissions().mode();
    if mode & 0o077 == 0 {
        return Ok(());
    }
    fs::set_permissions(path, fs::Permissions::from_mode(mode & !0o077))
}

/// Otherwise `sudo musher list` would leave files that the service cannot read.
#[cfg(unix)]
pub(super) fn give_to_folder_owner(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, lchown};
    const ROOT: u32 = 0;
    let folder = fs::metadata(path.parent().unwrap_or(path))?;
    if fs::symlink_metadata(path)?.uid() != ROOT || folder.uid() == ROOT {
        return Ok(());
    }
    lchown(path, Some(folder.uid()), Some(folder.gid()))
}

#[cfg(not(unix))]
pub(super) fn close_to_others(_: &Path) -> io::Result<()> {
    Ok(())
}

#[cfg(not(unix))]
pub(super) fn give_to_folder_owner(_: &Path) -> io::Result<()> {
    Ok(())
}
