//! Telling the command line where a store's console is.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::private::{self, create_private_folder, failure};
use crate::{Console, token};

/// Where the console of a store's engine is. It is kept in the store's folder, for its owner alone.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Announcement {
    /// The console's URL.
    pub url: String,
    /// An operator's token. It ends with its process, so a stale file can neither mislead nor give
    /// anything away to whoever has the port next.
    pub token: String,
}

impl Console {
    /// Leaves a note in the store's folder, so that `musher --store` finds a console that is
    /// mounted in the service's own router, and gets in. The `url` includes its prefix.
    pub fn announce(mut self, store: impl AsRef<Path>, url: &str) -> io::Result<Self> {
        let announcement = Announcement::new(url.into())?;
        announcement.write(&Announcement::path(store.as_ref()))?;
        self.announced = Some(announcement);
        Ok(self)
    }
}

impl Announcement {
    pub(crate) fn new(url: String) -> io::Result<Self> {
        Ok(Self { url, token: token::random()? })
    }

    pub(crate) fn path(folder: &Path) -> PathBuf {
        folder.join("console.json")
    }

    pub(crate) fn path_for_port(folder: &Path, port: u16) -> PathBuf {
        folder.join(format!("console-{port}.json"))
    }

    /// The readable announcements in a folder. An engine that was killed leaves its own behind.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let is_one = |name: &str| name.starts_with("console") && name.ends_with(".json");
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_name().to_str().is_some_and(is_one))
            .filter_map(|entry| serde_json::from_slice(&fs::read(entry.path()).ok()?).ok())
            .collect()
    }

    pub(crate) fn write(&self, path: &Path) -> io::Result<()> {
        path.parent().map_or(Ok(()), create_private_folder)?;
        let draft = private::draft(path, &serde_json::to_vec(self)?);
        let written = draft.and_then(|draft| Ok(draft.persist(path)?));
        written.map(drop).map_err(failure("write", path))
    }
}

impl std::fmt::Debug for Announcement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Announcement").finish_non_exhaustive()
    }
}
