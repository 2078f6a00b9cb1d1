//! The store's folder: recognising it, locking it, and creating it in a way that a crash can
//! interrupt.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::names::{BLOBS, LOG, MANIFEST, NEXT_MANIFEST, SETTINGS, SNAPSHOT, WATERMARK};
use super::options::segment_size;
use super::{SledOptions, private};
use crate::Error;
use crate::files::{sync_file, sync_folder, sync_parent};

const FORMAT_VERSION: u32 = 2;

/// Marks a store, and gives its format version and segment size.
const FORMAT: &str = "format";
/// Stands in for [`FORMAT`] until the store is complete.
const UNFINISHED: &str = "format.new";
/// Takes the place of [`FORMAT`] when the version is raised.
const RAISED: &str = "format.next";
const LOCK: &str = "lock";

/// What file systems and version control leave in a folder that people think of as empty, and the
/// console's token, which a service may generate before it opens its store.
const IGNORED: [&str; 6] =
    ["lost+found", ".DS_Store", ".gitignore", ".gitkeep", ".keep", "console.token"];

/// A folder that this process alone has open.
pub(super) struct Folder {
    /// Absolute, so that the host may change its directory. It ends in neither `.` nor `//`,
    /// under which sled finds no snapshot, and may then erase its log.
    path: PathBuf,
    _lock: Lock,
    pub(super) segment_bytes: usize,
    /// Whether the store has yet to be made.
    pub(super) is_new: bool,
    version: u32,
}

impl Folder {
    pub(super) fn claim(path: &Path, options: &SledOptions) -> Result<Self, Error> {
        create_folder(path)?;
        // A folder that is refused must not gain a lock file.
        recognise(path)?;
        let lock = Lock::take(path)?;
        let existing = recognise(path)?;
        let folder = Self {
            path: std::path::absolute(path).map_err(Error::io("find", path))?,
            _lock: lock,
            segment_bytes: existing.map_or(options.segment_bytes, |(_, bytes)| bytes),
            version: existing.map_or(FORMAT_VERSION, |(version, _)| version),
            is_new: existing.is_none(),
        };
        folder.keep_private()?;
        if folder.is_new {
            folder.begin_creation()?;
        }
        Ok(folder)
    }

    /// Keeps others out of a store, however damaged, without writing to its disk.
    pub(super) fn lock_for_reading(path: &Path) -> Result<Option<Lock>, Error> {
        match recognise(path) {
            Ok(Some(_)) | Err(Error::Damaged { .. }) => match File::open(path.join(LOCK)) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
                file => Lock::on(file, path).map(Some),
            },
            Ok(None) => Err(Error::io("find a store in", path)(ErrorKind::NotFound.into())),
            Err(error) => Err(error),
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Covers what [`private`] did not create: a folder that was there already, the files of an
    /// earlier release, and sled's own.
    pub(super) fn keep_private(&self) -> Result<(), Error> {
        _ = private::close_to_others(&self.path);
        let paths = names(&self.path)?.into_iter().map(|name| self.path.join(name));
        for path in paths.filter(|path| !path.is_symlink()) {
            _ = private::close_to_others(&path);
            _ = private::give_to_folder_owner(&path);
        }
        Ok(())
    }

    /// The files whose names are chosen.
    pub(super) fn files(&self, chosen: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>, Error> {
        let paths = names(&self.path)?.into_iter().filter(|name| chosen(name));
        Ok(paths.map(|name| self.path.join(name)).filter(|path| path.is_file()).collect())
    }

    /// Removes the files whose names are chosen.
    pub(super) fn remove(&self, chosen: impl Fn(&str) -> bool) -> Result<(), Error> {
        let mut files = self.files(chosen)?.into_iter();
        files.try_for_each(|file| fs::remove_file(&file).map_err(Error::io("remove", &file)))
    }

    fn begin_creation(&self) -> Result<(), Error> {
        self.remove(|name| name != LOCK && name != UNFINISHED)?;
        self.write_marker(UNFINISHED)?;
        sync_folder(&self.path)
    }

    fn write_marker(&self, name: &str) -> Result<PathBuf, Error> {
        let marker = self.path.join(name);
        let text = format!("musher {FORMAT_VERSION}\nsegment {}\n", self.segment_bytes);
        let fill = |mut file: File| file.write_all(text.as_bytes());
        private::create(&marker).and_then(fill).map_err(Error::io("write", &marker))?;
        Ok(marker)
    }

    /// Migrates a store of version 1. All that it holds is valid in version 2, so one rename does
    /// that. The folder is synced as the store opens, so an interrupted rename is not built on.
    pub(super) fn raise_format(&self) -> Result<(), Error> {
        if self.version == FORMAT_VERSION {
            return Ok(());
        }
        let (raised, marker) = (self.write_marker(RAISED)?, self.path.join(FORMAT));
        sync_file(&raised)?;
        fs::rename(raised, &marker).map_err(Error::io("replace", &marker))?;
        sync_folder(&self.path)
    }

    /// Makes everything in the folder durable, and only then marks it as a store.
    pub(super) fn finish_creation(&self) -> Result<(), Error> {
        let paths = names(&self.path)?.into_iter().map(|name| self.path.join(name));
        paths.filter(|path| path.is_file()).try_for_each(|file| sync_file(&file))?;
        sync_folder(&self.path)?;
        sync_parent(&self.path)?;
        let marker = self.path.join(FORMAT);
        fs::rename(self.path.join(UNFINISHED), &marker).map_err(Error::io("create", &marker))?;
        sync_folder(&self.path)
    }
}

pub(super) struct Lock(File);

impl Lock {
    fn take(path: &Path) -> Result<Self, Error> {
        let file = private::open(&path.join(LOCK), |it| it.create(true).append(true).read(true));
        Self::on(file, path)
    }

    fn on(file: io::Result<File>, path: &Path) -> Result<Self, Error> {
        let file = file.map_err(Error::io("lock", path))?;
        match file.try_lock() {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => Err(Error::Locked { path: path.to_owned() }),
            Err(TryLockError::Error(cause)) => Err(Error::io("lock", path)(cause)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child process, forked but not yet started, shares the file.
        let _ = self.0.unlock();
    }
}

fn create_folder(path: &Path) -> Result<(), Error> {
    let missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
    let created: Vec<_> = path.ancestors().take_while(missing).collect();
    private::create_folder(path).map_err(Error::io("create the folder", path))?;
    created.into_iter().try_for_each(sync_parent)
}

fn names(path: &Path) -> Result<Vec<String>, Error> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    let names = fs::read_dir(path).and_then(|found| found.map(name).collect());
    let mut names: Vec<String> = names.map_err(Error::io("list", path))?;
    names.retain(|name| !IGNORED.contains(&name.as_str()));
    Ok(names)
}

/// Whether an interrupted creation may have left a file of this name.
fn is_made_at_creation(name: &str) -> bool {
    [UNFINISHED, LOCK, LOG, SETTINGS, BLOBS, MANIFEST, NEXT_MANIFEST, WATERMARK].contains(&name)
        || name.starts_with(SNAPSHOT)
}

/// The version and segment size of the store in this folder, or `None` if one may be made there.
fn recognise(path: &Path) -> Result<Option<(u32, usize)>, Error> {
    let names = names(path)?;
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    let marker = path.join(FORMAT);
    if names.iter().all(|name| name == LOCK || has(UNFINISHED) && is_made_at_creation(name)) {
        return Ok(None);
    }
    let text = match fs::read(&marker) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(_) if !marker.is_file() => String::new(),
        Err(cause) => return Err(Error::io("read", &marker)(cause)),
    };
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name)?.parse::<u32>().ok());
    match (field("musher "), field("segment ").map(|bytes| bytes as usize)) {
        (Some(found), _) if found > FORMAT_VERSION => {
            Err(Error::NewerFormat { path: path.to_owned(), found, supported: FORMAT_VERSION })
        }
        (Some(version @ 1..), Some(bytes)) if bytes == segment_size(bytes) => {
            Ok(Some((version, bytes)))
        }
        _ if has(LOCK) && has(LOG) => {
            Err(Error::damaged(marker.display(), "it is missing or garbled"))
        }
        _ => Err(Error::NotAStore { path: path.to_owned() }),
    }
}
