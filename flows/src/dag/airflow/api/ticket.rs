//! Who may call the API.
//!
//! A ticket is a file beside a try's log, for as long as one turn, trigger or callback lasts. Its
//! holder's token is the file's place and a digest of the engine's token for that call. So the
//! token outlasts a restart, ends with the file, and means nothing to the engine or the console.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use musher::schedule::ScheduledRun;
use musher::{Attempt, Token};
use serde::{Deserialize, Serialize};

use crate::Workspace;
use crate::dag::model::About;
use crate::dag::run::contract::Turn;
use crate::workspace::{Log, create_private_folder, if_found, is_plain_name, private_file};

const EXTENSION: &str = "ticket";

#[derive(Serialize, Deserialize)]
pub(in crate::dag) struct Ticket {
    pub(super) run_id: String,
    pub(super) run: ScheduledRun<About>,
    /// The call's idempotency key.
    pub(super) key: String,
    pub(super) turn: Option<Turn>,
    pub(super) token: Token,
}

impl Ticket {
    /// Writes the ticket of an attempt, and gives the token for its holder.
    pub(in crate::dag) fn issue(
        log: &Log,
        attempt: &Attempt,
        run: ScheduledRun<About>,
        turn: Option<Turn>,
    ) -> io::Result<String> {
        let (run_id, key) = (attempt.run_id().into(), attempt.idempotency_key());
        let ticket = Self { run_id, run, key, turn, token: attempt.token() };
        let file = Self::file(log, attempt);
        create_private_folder(&log.folder)?;
        private_file().truncate(true).open(&file)?.write_all(&serde_json::to_vec(&ticket)?)?;
        let names = log.folder.iter().rev().take(2).map(|it| it.to_string_lossy());
        let place = names.fold(ticket.key.clone(), |place, name| format!("{name}.{place}"));
        Ok(format!("{place}.{}", ticket.digest()))
    }

    /// Deleting this makes the token void.
    pub(in crate::dag) fn file(log: &Log, attempt: &Attempt) -> PathBuf {
        file_in(&log.folder, &attempt.idempotency_key())
    }

    pub(super) fn find(workspace: &Workspace, token: &str) -> io::Result<Option<(Self, PathBuf)>> {
        let parts: Vec<_> = token.split('.').collect();
        let (&[run, log, key, digest], true) = (&*parts, parts.iter().all(|it| is_plain_name(it)))
        else {
            return Ok(None);
        };
        let file = file_in(&workspace.folder().join(run).join(log), key);
        let ticket = if_found(fs::read(&file))?.and_then(|it| serde_json::from_slice(&it).ok());
        // Hashes are compared in constant time.
        let is_genuine = |it: &Self| blake3::Hash::from_hex(digest).is_ok_and(|d| d == it.digest());
        Ok(ticket.filter(is_genuine).map(|ticket| (ticket, file)))
    }

    fn digest(&self) -> blake3::Hash {
        blake3::hash(self.token.to_string().as_bytes())
    }
}

fn file_in(folder: &Path, key: &str) -> PathBuf {
    folder.join(key).with_extension(EXTENSION)
}
