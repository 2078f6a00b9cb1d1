//! Files, wherever their paths lead.

mod command;
mod glob;
mod hadoop;
mod local;
mod location;
pub(super) mod output;
mod probe;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub(super) use glob::children;
pub(super) use location::Location;
pub use location::Mount;
use musher::{Attempt, Failure};
pub(super) use probe::{Presence, Probe};
use tempfile::TempDir;

use self::command::Command;
use super::el::Value;
use super::outcome::error;
use super::{Element, Settings};

/// One attempt's way to the file systems.
pub(super) struct Files<'a> {
    pub(super) attempt: &'a Attempt,
    pub(super) settings: &'a Settings,

    /// Generic options for the Hadoop client.
    pub(super) options: &'a [String],
}

pub(super) struct Entry {
    pub(super) is_folder: bool,
    bytes: u64,
    block_bytes: u64,
}

impl<'a> Files<'a> {
    pub(super) fn new(attempt: &'a Attempt, settings: &'a Settings) -> Self {
        Self { attempt, settings, options: &[] }
    }

    pub(super) fn mounts(&self) -> &[Mount] {
        &self.settings.mounts
    }

    /// Carries out one command of `<fs>` or `<prepare>`.
    pub(super) fn apply(&self, element: &Element, name_node: Option<&str>) -> Result<(), Failure> {
        let (command, location) = Command::read(element, name_node)?;
        match (location.local(self.mounts())?, &command) {
            (Some(path), _) => local::apply(self, &command, &location, &path),
            (None, Command::Move { target }) if target.local(self.mounts())?.is_some() => {
                Err(error("FS007", format!("`{target}` is mounted, and `{location}` is not")))
            }
            (None, _) => hadoop::apply(self, &command, &location),
        }
    }

    pub(super) fn delete(&self, path: &str, name_node: Option<&str>) -> Result<(), Failure> {
        let (name, attributes) = ("delete".into(), [("path".into(), path.into())].into());
        self.apply(&Element { name, attributes, ..Element::default() }, name_node)
    }

    /// Answers one of the `fs:` functions.
    pub(super) fn answer(&self, function: &str, location: &Location) -> Result<Value, Failure> {
        let size = |bytes: Option<u64>| {
            Value::Integer(bytes.and_then(|bytes| bytes.try_into().ok()).unwrap_or(-1))
        };
        if function == "fs:exists" {
            return Ok(Value::Boolean(!self.matches(location)?.is_empty()));
        }
        let entry = self.entry(location)?;
        let is_folder = entry.as_ref().is_some_and(|entry| entry.is_folder);
        Ok(match function {
            "fs:isDir" => Value::Boolean(is_folder),
            "fs:fileSize" => size(entry.map(|entry| entry.bytes)),
            "fs:blockSize" => size(entry.map(|entry| entry.block_bytes)),
            _ if is_folder => {
                size(Some(self.matches(&location.join("*"))?.iter().map(|it| it.bytes).sum()))
            }
            _ => size(None),
        })
    }

    pub(super) fn entry(&self, location: &Location) -> Result<Option<Entry>, Failure> {
        match location.local(self.mounts())? {
            Some(path) => local::entry(&path),
            None => Ok(hadoop::entries(self, location)?.pop()),
        }
    }

    /// The path of a file or folder, which is first copied into `cache` if it is on a cluster.
    pub(super) fn fetch(&self, from: &Location, cache: &Path) -> Result<Option<PathBuf>, Failure> {
        if let Some(path) = from.local(self.mounts())? {
            return Ok(local::entry(&path)?.map(|_| path));
        }
        let copy = private().tempdir_in(cache)?.keep().join(from.name());
        let arguments = ["-get", &from.to_string(), &copy.to_string_lossy()];
        Ok(hadoop::fs(self, "JA009", &arguments)?.map(|_| copy.clone()))
    }

    /// Copies what a local folder holds to a cluster. It is safe to repeat.
    pub(super) fn upload(&self, folder: &Path, to: &Location) -> Result<(), Failure> {
        let target = to.to_string();
        hadoop::fs(self, "JA018", &["-mkdir", "-p", &target])?;
        // The client reads a local path as a URI.
        let sources =
            children(folder)?.into_iter().map(|it| it.to_string_lossy().replace(' ', "%20"));
        let sources: Vec<_> = sources.collect();
        let sources = sources.iter().map(String::as_str);
        let arguments: Vec<_> =
            ["-put", "-f"].into_iter().chain(sources).chain([&*target]).collect();
        hadoop::fs(self, "JA018", &arguments)?.map(drop).ok_or_else(|| missing("JA018", to))
    }

    fn matches(&self, pattern: &Location) -> Result<Vec<Entry>, Failure> {
        if pattern.local(self.mounts())?.is_none() {
            return hadoop::entries(self, pattern);
        }
        let found = glob::find(pattern, self.mounts())?;
        found.iter().filter_map(|path| local::entry(path).transpose()).collect()
    }

    /// An attempt that a crash cut short may have made the move.
    fn source_is_missing(&self, source: &Location) -> Result<(), Failure> {
        let was_interrupted = self.attempt.number() > self.attempt.round() + 1;
        if was_interrupted { Ok(()) } else { Err(missing("FS006", source)) }
    }
}

/// A temporary folder that other users cannot read.
pub(super) fn private_folder() -> std::io::Result<TempDir> {
    private().tempdir()
}

fn private() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.permissions(Permissions::from_mode(0o700));
    builder
}

pub(super) fn missing(code: &str, location: &Location) -> Failure {
    error(code, format!("`{location}` does not exist"))
}
