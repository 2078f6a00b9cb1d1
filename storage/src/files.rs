//! Making files private, and them and their names durable.

use std::fs::{File, OpenOptions};
use std::path::Path;

use crate::Error;

/// For writing. A file that they create is for its owner alone, whatever the umask.
pub(crate) fn private_options() -> OpenOptions {
    let mut options = File::options();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

pub(crate) fn sync_file(path: &Path) -> Result<(), Error> {
    let file = File::options().write(true).open(path);
    file.and_then(|file| file.sync_all()).map_err(Error::io("sync", path))
}

/// Makes durable the creations, renames and removals in a folder. Only Unix can be asked to.
pub(crate) fn sync_folder(path: &Path) -> Result<(), Error> {
    if cfg!(unix) {
        File::open(path).and_then(|folder| folder.sync_all()).map_err(Error::io("sync", path))?;
    }
    Ok(())
}

pub(crate) fn sync_parent(path: &Path) -> Result<(), Error> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    sync_folder(parent.unwrap_or(Path::new(".")))
}
