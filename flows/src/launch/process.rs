//! A detached process group, known only by the files in its folder.
//!
//! | File | Meaning |
//! |---|---|
//! | `lock` | Locked for as long as the program or its supervisor lives |
//! | `group` | The group's id, synced before the program starts |
//! | `supervised` | It has a supervisor that obeys `stop`. Those of release 0.1.0 have not. |
//! | `stop` | It has been asked to stop |
//! | `stdout` | The part of its output that is [kept](super::Kept), with secrets concealed |
//! | `exit` | The program's exit status, if it ran to its end |
//!
//! The kernel frees a lock when its last holder dies, and a reboot frees all. So unlike a process
//! id, which may since have been reused, the lock cannot make a dead program look alive.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::supervisor::{self, LONG_GRACE, SHORT_GRACE};
use crate::workspace::{create_private_folder, if_found, private_file};

const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Process {
    pub(super) folder: PathBuf,
}

pub(super) enum Liveness {
    Running,
    Exited(i32),
    /// It was stopped before its end.
    Stopped,
    /// It is gone, and left no exit status.
    Vanished,
}

impl Process {
    /// Takes the right to start it, unless it has been started.
    pub(super) fn claim(&self) -> io::Result<Option<File>> {
        create_private_folder(&self.folder)?;
        self.touch("lock")?;
        loop {
            let lock = self.try_lock()?;
            if self.has_begun()? {
                return Ok(None);
            }
            if lock.is_some() {
                return Ok(lock);
            }
            // A supervisor that the last engine started is about to write the file.
            std::thread::sleep(STOP_CHECK_INTERVAL);
        }
    }

    /// Hands a [request](supervisor::Request) to a new supervisor, which works in `folder`.
    pub(super) fn start(
        &self,
        lock: File,
        perl: &Path,
        folder: &Path,
        request: &[u8],
        log: File,
    ) -> io::Result<()> {
        self.touch("supervised")?;
        let mut command = Command::new(perl);
        command.args(["-e", supervisor::SCRIPT]).env_clear().current_dir(folder).process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(lock).stderr(log).spawn()?;
        let written = child.stdin.take().map_or(Ok(()), |mut input| input.write_all(request));
        let status = child.wait()?;
        if status.success() {
            return written;
        }
        Err(io::Error::other(format!("its supervisor ended with {status}; the log says why")))
    }

    pub(super) fn liveness(&self) -> io::Result<Liveness> {
        // The lock goes first: once it is free, no exit status can still be on its way.
        let is_alive = self.is_alive()?;
        Ok(match self.number("exit")? {
            Some(code) => Liveness::Exited(code),
            None if is_alive => Liveness::Running,
            None if self.file("stop").try_exists()? => Liveness::Stopped,
            None => Liveness::Vanished,
        })
    }

    /// Has it and all that it started sent TERM, and waits until they have ended or been killed.
    pub(super) fn stop(&self) -> io::Result<()> {
        // Signalling the group 1 would reach every process.
        let group = self.number("group")?.filter(|id| *id > 1).and_then(Pid::from_raw);
        let (Some(group), true) = (group, self.is_alive()?) else { return Ok(()) };
        // Signals fail only if the group has gone meanwhile.
        let patience = if self.file("supervised").try_exists()? {
            self.touch("stop")?;
            LONG_GRACE + SHORT_GRACE
        } else {
            _ = kill_process_group(group, Signal::TERM);
            SHORT_GRACE
        };
        let deadline = Instant::now() + patience;
        while self.is_alive()? && Instant::now() < deadline {
            std::thread::sleep(STOP_CHECK_INTERVAL);
        }
        _ = kill_process_group(group, Signal::KILL);
        Ok(())
    }

    pub(super) fn has_begun(&self) -> io::Result<bool> {
        self.file("group").try_exists()
    }

    /// A supervisor outlives its record of the exit status by a moment.
    pub(super) fn is_gone_soon(&self) -> io::Result<bool> {
        for _ in 0..10 {
            if !self.is_alive()? {
                return Ok(true);
            }
            std::thread::sleep(STOP_CHECK_INTERVAL);
        }
        Ok(false)
    }

    /// `exit` goes first, or after a crash here it could be taken for that of the next start.
    pub(super) fn remove_files(&self) -> io::Result<()> {
        let names = ["exit", "group", "supervised", "stop", "stdout", super::NOTE_FILE, "lock"];
        names.iter().try_for_each(|name| if_found(fs::remove_file(self.file(name))).map(drop))
    }

    pub(super) fn working_folder(&self) -> PathBuf {
        self.file("work")
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub(super) fn touch(&self, name: &str) -> io::Result<()> {
        private_file().append(true).open(self.file(name)).map(drop)
    }

    pub(super) fn is_alive(&self) -> io::Result<bool> {
        let Some(lock) = if_found(File::open(self.file("lock")))? else { return Ok(false) };
        // Shared, so that two who ask at once do not take each other for the program.
        Ok(!was_free(lock.try_lock_shared())?)
    }

    fn try_lock(&self) -> io::Result<Option<File>> {
        let lock = File::open(self.file("lock"))?;
        Ok(was_free(lock.try_lock())?.then_some(lock))
    }

    fn number(&self, name: &str) -> io::Result<Option<i32>> {
        let text = if_found(fs::read_to_string(self.file(name)))?;
        Ok(text.and_then(|text| text.trim().parse().ok()))
    }
}

fn was_free(locked: Result<(), TryLockError>) -> io::Result<bool> {
    match locked {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
