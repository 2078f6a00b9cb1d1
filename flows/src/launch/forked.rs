//! A program that is the fork of a warm process, and so costs no start of an interpreter.
//!
//! The fork begins a session, forks the program, and then becomes its supervisor by `exec`. From
//! there on it is a launch like any other.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use musher::Failure;
use serde::Serialize;

use super::{Launch, Program, Start, processes, supervisor};
use crate::Secrets;
use crate::secrets::Vault;
use crate::workspace::if_found;

type Fork = dyn FnOnce(&Supervision<'_>, [BorrowedFd<'_>; 2]) -> Result<(), Failure>;

/// Such programs take turns at their log, and each deletes the folders of those that have ended.
pub(crate) struct Forked {
    /// What its log says was run.
    pub(crate) title: String,
    /// Masked in its log, with those of the service's environment.
    pub(crate) secrets: Secrets,
    /// Files that are deleted when it ends.
    pub(crate) erased: Vec<PathBuf>,
    /// Has the fork made, and gives it the launch's lock and the log, for its supervisor's standard
    /// output and standard error.
    pub(crate) fork: Box<Fork>,
}

/// How a fork becomes a supervisor. `supervisor.pl` tells what arguments to add.
#[derive(Serialize)]
pub(crate) struct Supervision<'a> {
    command: [&'a Path; 3],
    /// For its standard input.
    request: Vec<u8>,
    /// Exists once the program has been asked to stop. The program may make it too.
    stop_file: PathBuf,
}

impl Start for Forked {
    fn start(self, launch: &Launch, lock: File) -> Result<(), Failure> {
        let Self { title, mut secrets, erased, fork } = self;
        let Launch { log, process } = launch;
        let perl = supervisor::perl()?;
        secrets.include(&Vault::of_environment_with(&secrets).secrets());
        log.note(format_args!("running {title}"))?;

        let request = supervisor::Request {
            launch: &process.folder,
            executable: Path::new(""),
            program: &Program::default(),
            environment: Default::default(),
            erased: &erased,
            secrets: &secrets,
            vault: &Vault::default(),
        };
        let supervision = Supervision {
            command: [&perl, "-e".as_ref(), supervisor::SCRIPT.as_ref()],
            request: request.encode(),
            stop_file: process.file("stop"),
        };
        process.touch("supervised")?;
        let forked = fork(&supervision, [lock.as_fd(), log.open()?.as_fd()]);
        drop(lock);
        // Only this tells whether it runs, and from now on it can be stopped.
        if process.claim()?.is_some() {
            forked?;
            return Err(Failure::new("its supervisor could not be started; the log says why"));
        }
        if let Err(error) = remove_ended(launch) {
            tracing::warn!(%error, folder = ?log.folder, "could not delete a task's earlier folders");
        }
        Ok(())
    }
}

fn remove_ended(launch: &Launch) -> io::Result<()> {
    for other in processes(&launch.log)? {
        if other.folder != launch.process.folder && !other.is_alive()? {
            if_found(fs::remove_dir_all(&other.folder))?;
        }
    }
    Ok(())
}
