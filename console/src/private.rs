//! Folders and files for their owner alone, whatever the umask.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// Creates a folder for its owner alone, unless it is there.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    musher::store::check_folder(folder).map_err(io::Error::other)?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map_err(failure("create", folder))
}

/// A file with these contents, which is to take the place of `path` whole.
pub(crate) fn draft(path: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    let mut draft = tempfile::Builder::new().prefix("console.new").tempfile_in(folder)?;
    draft.write_all(contents)?;
    Ok(draft)
}

#[cfg(unix)]
pub(crate) fn is_open_to_all(metadata: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o007 != 0
}

#[cfg(not(unix))]
pub(crate) fn is_open_to_all(_: &fs::Metadata) -> bool {
    false
}

/// For `map_err`: the system refused to `verb` this path.
pub(crate) fn failure(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |cause| {
        io::Error::new(cause.kind(), format!("could not {verb} {}: {cause}", path.display()))
    }
}
