//! Where a file is, and which files of defaults it has.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::reader::Reader;

/// The first is preferred.
const DEFAULTS_FILES: [&str; 2] = ["defaults.yml", "defaults.yaml"];

/// What Airflow calls its folder of DAGs.
const USUAL_ROOT: &str = "dags";

pub(in crate::dag) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

pub(in crate::dag) fn holds_defaults(path: &Path) -> bool {
    DEFAULTS_FILES.iter().any(|name| path.ends_with(name))
}

/// Links stay in it, since a deploy may repoint them. Only what leads up to a `..` is resolved.
pub(in crate::dag) fn absolute(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or(path.into()).components() {
        plain.push(part);
        if part == Component::ParentDir {
            plain = plain.canonicalize().unwrap_or(plain);
        }
    }
    plain
}

/// For a file that is read alone: the nearest folder named `dags`, or else the outermost that has
/// defaults. Another user's are passed over, since anyone may write to a folder such as `/tmp`.
pub(super) fn likely_root(file: &Path) -> PathBuf {
    let owner = |file: &Path| file.symlink_metadata().ok().map(|it| it.uid());
    let is_ours = |defaults: PathBuf| defaults.is_file() && owner(&defaults) == owner(file);
    let has_defaults = |folder: &&Path| DEFAULTS_FILES.iter().any(|it| is_ours(folder.join(it)));
    let folders = || file.ancestors().skip(1);
    let usual = folders().find(|folder| folder.ends_with(USUAL_ROOT));
    let root = usual.or_else(|| folders().filter(has_defaults).last()).or(file.parent());
    root.unwrap_or(file).into()
}

/// The nearest first. A file outside the root has those of its own folder, and the root's.
pub(super) fn defaults_files(reader: &Reader, file: &Path, root: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<_> =
        file.ancestors().skip(1).take_while(|it| it.starts_with(root)).collect();
    if folders.is_empty() {
        folders.extend(file.parent().into_iter().chain([root]));
    }
    // One that is there but cannot be read must be reported, and not passed over.
    let is_there = |file: &PathBuf| reader.finds(file) || file.symlink_metadata().is_ok();
    let in_folder = |folder: &Path| DEFAULTS_FILES.iter().map(|it| folder.join(it)).find(is_there);
    folders.into_iter().filter_map(in_folder).collect()
}
