//! File commands on the local disk, with the meaning that they have on HDFS.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command as Process;
use std::time::SystemTime;

use musher::Failure;

use super::command::{Command, Reach};
use super::{Entry, Files, Location, glob, missing, output};
use crate::oozie::outcome::{error, io_error};
use crate::workspace::if_found;

pub(super) fn apply(
    files: &Files,
    command: &Command,
    location: &Location,
    path: &Path,
) -> Result<(), Failure> {
    let matches = || glob::find(location, files.mounts());
    let reached = |reach| match matches()? {
        found if found.is_empty() => Err(missing("FS009", location)),
        found => within(found, reach),
    };
    match command {
        Command::Delete { skips_trash: false } => {
            matches()?.iter().try_for_each(|path| move_to_trash(files, location, path))
        }
        Command::Delete { skips_trash: true } => each(matches()?, "FS005", |path| {
            let is_folder = path.symlink_metadata()?.is_dir();
            if is_folder { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
            sync_parent(path)
        }),
        Command::Mkdir if path.exists() => Ok(()),
        Command::Mkdir => {
            each([path], "FS004", |path| fs::create_dir_all(path).and_then(|()| sync_parent(path)))
        }
        Command::Touchz => each([path], "FS004", touch),
        Command::Move { target } => match (matches()?, target.local(files.mounts())?) {
            (sources, _) if sources.is_empty() => files.source_is_missing(location),
            (sources, Some(target)) => move_all(sources, &target),
            _ => Err(error("FS007", format!("`{target}` is not mounted, and `{location}` is"))),
        },
        Command::Chmod { mode, reach } => each(reached(*reach)?, "FS014", |path| {
            fs::set_permissions(path, Permissions::from_mode(*mode))
        }),
        // Only the system's own program knows every source of group names.
        Command::Chgrp { group, reach } => reached(*reach)?.chunks(256).try_for_each(|paths| {
            let mut chgrp = Process::new("chgrp");
            output::of(chgrp.args(["--", group]).args(paths), files.attempt)?.or_error("FS014")?;
            Ok(())
        }),
        Command::Setrep { .. } if path.exists() => Ok(()),
        Command::Setrep { .. } => Err(missing("FS009", location)),
    }
}

pub(super) fn entry(path: &Path) -> Result<Option<Entry>, Failure> {
    let found = match path.metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotADirectory => None,
        found => if_found(found).map_err(|cause| io_error("JA009", path, &cause))?,
    };
    Ok(found.map(|it| Entry {
        is_folder: it.is_dir(),
        bytes: if it.is_dir() { 0 } else { it.len() },
        block_bytes: it.blksize(),
    }))
}

fn each<P: AsRef<Path>>(
    paths: impl IntoIterator<Item = P>,
    code: &str,
    change: impl Fn(&Path) -> io::Result<()>,
) -> Result<(), Failure> {
    let mut paths = paths.into_iter();
    paths
        .try_for_each(|it| change(it.as_ref()).map_err(|cause| io_error(code, it.as_ref(), &cause)))
}

/// Children come before their folders, which a change may close. Links are not followed.
fn within(roots: Vec<PathBuf>, reach: Reach) -> Result<Vec<PathBuf>, Failure> {
    let (mut unseen, mut found): (Vec<_>, _) =
        (roots.into_iter().map(|root| (root, reach != Reach::Itself)).collect(), Vec::new());
    while let Some((path, is_entered)) = unseen.pop() {
        if is_entered && path.is_dir() {
            let children = glob::children(&path)?.into_iter().filter(|child| !child.is_symlink());
            unseen.extend(children.map(|child| (child, reach == Reach::Descendants)));
        }
        found.push(path);
    }
    found.reverse();
    Ok(found)
}

/// The trash of a mount is in its folder, and that of the local disk is where Hadoop has it.
fn move_to_trash(files: &Files, pattern: &Location, path: &Path) -> Result<(), Failure> {
    let root = pattern.split(files.mounts())?.map(|(root, _)| root).unwrap_or_default();
    let owner = if root.parent().is_some() { Some(root.clone()) } else { std::env::home_dir() };
    let trash =
        owner.ok_or_else(|| error("FS005", "the trash needs a home; set HOME"))?.join(".Trash");
    if path.starts_with(&trash) {
        return Ok(());
    }
    let below = path.strip_prefix(&root).unwrap_or(path);
    let mut target = trash.join("Current").join(below.strip_prefix("/").unwrap_or(below));
    if target.symlink_metadata().is_ok() {
        target.as_mut_os_string().push(format!("-{}", files.attempt.idempotency_key()));
    }
    each(target.parent(), "FS005", |folder| fs::create_dir_all(folder))?;
    // The trash may be on another disk, which a rename cannot reach.
    output::of(Process::new("mv").arg(path).arg(&target), files.attempt)?.or_error("FS005")?;
    each([&*target, path], "FS005", sync_parent)
}

fn touch(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let file = File::options().append(true).create(true).open(path)?;
    if file.metadata()?.len() > 0 {
        return Err(io::Error::other("touchz is refused on a file that is not empty"));
    }
    file.set_modified(SystemTime::now())?;
    sync_parent(path)
}

fn move_all(sources: Vec<PathBuf>, target: &Path) -> Result<(), Failure> {
    let is_folder = target.is_dir();
    if sources.len() > 1 && !is_folder {
        let message = format!("several files are moved to {}; make it a folder", target.display());
        return Err(error("FS012", message));
    }
    each(sources, "FS008", |source| {
        let name = source.file_name().filter(|_| is_folder);
        let target = name.map_or(target.into(), |name| target.join(name));
        let refusal = |cause| format!("cannot be moved to {}: {cause}", target.display());
        if target.symlink_metadata().is_ok() {
            return Err(io::Error::other(refusal("it exists".into())));
        }
        fs::rename(source, &target).map_err(|it| io::Error::other(refusal(it.to_string())))?;
        sync_parent(&target)
    })
}

/// A change that history records must not be undone by a loss of power.
fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
}
