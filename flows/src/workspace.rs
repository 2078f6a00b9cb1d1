//! The folder in which launched programs work and leave their output.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use musher::{Builder, Client, Error, Pending, store};
use siphasher::sip::SipHasher13;

use crate::Secrets;
use crate::secrets::Vault;

const OUTPUT_FILE: &str = "output.log";
/// Release 0.1.0 masked a log only as it was read, and kept here what to mask.
const SECRETS_FILE: &str = "secrets.json";
const READABLE_CHARS_MAX: usize = 60;
const CHUNK_BYTES_MAX: usize = 1 << 20;

/// Holds a folder for each run, and in that, one for each try of a node. Clones are cheap.
///
/// A restart finds its programs here, so give the same folder each time, on a local disk. Only
/// its owner can read what Musher makes in it. A run's folder is deleted when the run is purged.
#[derive(Clone, Debug)]
pub struct Workspace(Arc<Path>);

/// A part of a log, with its passwords masked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogChunk {
    /// What was printed.
    pub text: String,
    /// The offset to read on from.
    pub next: u64,
    /// The log's size in bytes, so far.
    pub size: u64,
}

impl Workspace {
    /// Names the folder, which is created when it is first needed.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        let folder = folder.as_ref();
        Self(std::path::absolute(folder).as_deref().unwrap_or(folder).into())
    }

    /// Its folder, by its absolute path.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Reads about `bytes_max`, at most 1 MiB, from an offset in one of a
    /// [node's logs](crate::Node::logs). It may still be growing, and is empty until it exists.
    /// It shrinks if it passes 32 MiB, and when a sensor's program begins again.
    pub fn read_log(
        &self,
        run_id: &str,
        log: &str,
        offset: u64,
        bytes_max: usize,
    ) -> io::Result<LogChunk> {
        self.log(run_id, log)?.read(offset, bytes_max)
    }

    /// Deletes the logs and working folders of every run that had this id.
    pub fn remove(&self, run_id: &str) -> io::Result<()> {
        if_found(fs::remove_dir_all(self.run_folder(run_id))).map(drop)
    }

    /// [Purges](musher::RunHandle::purge) a run, and deletes its logs here. An engine that has these
    /// flows registered deletes its own by itself, so this is for any other: one that is
    /// [offline](musher::Engine::offline), or on another machine.
    pub fn purge(&self, client: &Client, run_id: &str) -> Pending<()> {
        let (purged, workspace, id) =
            (client.by_id(run_id).purge(), self.clone(), run_id.to_owned());
        client.in_steps(async move {
            purged.await?;
            workspace.remove(&id).map_err(|cause| {
                let action = format!("delete the logs of `{id}`, which has been purged");
                Error::Store(store::Error::Io { action, cause: cause.into() })
            })
        })
    }

    /// Has an engine delete a run's logs when it purges the run.
    pub(crate) fn remove_on_purge(&self, builder: Builder) -> Builder {
        let workspace = self.clone();
        builder.on_purge(move |run| {
            if let Err(error) = workspace.remove(&run.id) {
                let folder = workspace.run_folder(&run.id);
                tracing::warn!(%error, ?folder, "could not delete a purged run's logs");
            }
        })
    }

    pub(crate) fn log(&self, run_id: &str, name: &str) -> io::Result<Log> {
        if !is_plain_name(name) {
            let message = format!("`{name}` is not a log's name; take one from the run's graph");
            return Err(io::Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Log { folder: self.run_folder(run_id).join(name) })
    }

    pub(crate) fn logs(&self, run_id: &str) -> io::Result<Vec<Log>> {
        let entries = if_found(fs::read_dir(self.run_folder(run_id)))?.into_iter().flatten();
        entries.map(|entry| Ok(Log { folder: entry?.path() })).collect()
    }

    fn run_folder(&self, run_id: &str) -> PathBuf {
        let hash = SipHasher13::new().hash(run_id.as_bytes());
        self.0.join(format!("{}-{hash:016x}", plain_name(run_id)))
    }
}

/// The output of one try of a node, in a folder that also holds its launches.
pub(crate) struct Log {
    pub(crate) folder: PathBuf,
}

impl Log {
    /// Opens it for appending.
    pub(crate) fn open(&self) -> io::Result<File> {
        create_private_folder(&self.folder)?;
        private_file().append(true).open(self.folder.join(OUTPUT_FILE))
    }

    pub(crate) fn clear(&self) -> io::Result<()> {
        self.open()?.set_len(0)
    }

    /// Adds a line of our own.
    pub(crate) fn note(&self, line: impl std::fmt::Display) -> io::Result<()> {
        self.add(&format!("[musher] {line}\n"))
    }

    /// Adds whole lines, with the environment's secrets masked.
    pub(crate) fn add(&self, lines: &str) -> io::Result<()> {
        self.open()?.write_all(Vault::of_environment().secrets().mask(lines).as_bytes())
    }

    /// About the last `bytes_max` of it.
    pub(crate) fn tail(&self, bytes_max: usize) -> io::Result<String> {
        let size = if_found(self.folder.join(OUTPUT_FILE).metadata())?.map_or(0, |it| it.len());
        Ok(self.read(size.saturating_sub(bytes_max as u64), bytes_max)?.text)
    }

    fn secrets(&self) -> io::Result<Secrets> {
        let json = if_found(fs::read(self.folder.join(SECRETS_FILE)))?;
        Ok(json.map(|json| serde_json::from_slice(&json)).transpose()?.unwrap_or_default())
    }

    fn read(&self, offset: u64, bytes_max: usize) -> io::Result<LogChunk> {
        let Some(file) = if_found(File::open(self.folder.join(OUTPUT_FILE)))? else {
            return Ok(LogChunk::default());
        };
        let (size, mut secrets) = (file.metadata()?.len(), self.secrets()?);
        let start = offset.min(size);
        let end = size.min(start + bytes_max.clamp(1, CHUNK_BYTES_MAX) as u64);
        // Reading past both ends finds a password, or a character, that an end would cut in two.
        let margin = secrets.longest_bytes().max(256) as u64;
        let from = start.saturating_sub(margin);
        let mut bytes = vec![0; (size.min(end + margin) - from) as usize];
        match file.read_exact_at(&mut bytes, from) {
            Err(shrunk) if shrunk.kind() == ErrorKind::UnexpectedEof => {
                return self.read(offset, bytes_max);
            }
            read => read?,
        }
        secrets.search(&String::from_utf8_lossy(&bytes));
        secrets.blot(&mut bytes);
        let rest = &bytes[(end - from) as usize..];
        let end = end + rest.iter().take(3).take_while(|byte| *byte & 0xc0 == 0x80).count() as u64;
        let wanted = &bytes[(start - from) as usize..(end - from) as usize];
        let wanted =
            &wanted[wanted.iter().take(3).take_while(|byte| *byte & 0xc0 == 0x80).count()..];
        Ok(LogChunk { text: String::from_utf8_lossy(wanted).into(), next: end, size })
    }
}

/// The start of a name, in characters that are safe in a path and in a URL.
pub(crate) fn plain_name(name: &str) -> String {
    name.chars().take(READABLE_CHARS_MAX).map(|it| if is_plain(it) { it } else { '_' }).collect()
}

pub(crate) fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_plain)
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_')
}

/// Makes a folder, and any above it, for their owner alone.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file for writing, and if it is new, for its owner alone.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.write(true).create(true).mode(0o600);
    options
}

/// Turns "not found" into `None`.
pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
