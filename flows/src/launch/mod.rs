//! Programs that outlive the engine that launched them.
//!
//! A program runs in a process group of its own, under a supervisor that logs its output and
//! records its exit status. A restarted engine finds it again by the attempt's idempotency key and
//! round, which is what a token stands for, so even a crash between launching and recording starts
//! no second.

mod forked;
mod process;
mod program;
mod repeated;
mod supervisor;
#[cfg(test)]
mod tests;
pub(crate) mod tidy;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use musher::{
    Attempt, Context, Data, Failure, Job, JobStatus, OnCancel, OnInterrupt, Policy, Retry,
    StopReason,
};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use crate::secrets::{Vault, mask_failure, reveal_in};
use crate::workspace::{Log, create_private_folder, if_found, plain_name, private_file};
use crate::{Secrets, Workspace};
pub(crate) use forked::Forked;
use process::{Liveness, Process};
pub(crate) use program::{Kept, Program, quote};
pub(crate) use repeated::repeated_job;

/// The [code](Failure::code) of a failure for a program that is gone and left no exit status, as
/// after a reboot. It may have done any part of its work.
pub(crate) const VANISHED: &str = "vanished";
/// The [code](Failure::code) of a failure for a program that is not there, or not executable.
pub(crate) const NOT_FOUND: &str = "program-not-found";

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const SEARCHED_BYTES_MAX: usize = 1 << 20;
const NOTE_FILE: &str = "note.json";

/// An activity's input, with the name of the log that its output goes to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Logged<I> {
    /// For [`Node::logs`](crate::Node::logs). All attempts of one call share it.
    pub(crate) log: String,
    /// The input itself.
    pub(crate) input: I,
}

impl<I> Logged<I> {
    /// Gives the input a new log, named after a node.
    pub(crate) fn new(ctx: &Context, node: &str, input: I) -> Self {
        let unique: String = ctx.uuid().chars().take(13).collect();
        Self { log: format!("{}-{unique}", plain_name(node)), input }
    }
}

/// The place in which a program is prepared.
pub(crate) struct Scratch<'a> {
    attempt: &'a Attempt,
    folder: PathBuf,
    log: &'a Log,
}

impl Scratch<'_> {
    /// The attempt that launches it.
    pub(crate) fn attempt(&self) -> &Attempt {
        self.attempt
    }

    /// An empty folder, by its absolute path, in which the program runs by default.
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The log that its output goes to.
    pub(crate) fn log(&self) -> &Log {
        self.log
    }
}

/// A program that has exited.
pub(crate) struct Ended {
    /// Its exit status. Death by a signal gives 128 and the signal's number.
    pub(crate) code: i32,
    /// The [folder](Scratch::folder) that it was prepared in.
    pub(crate) folder: PathBuf,
    /// The attempt that collects it.
    pub(crate) attempt: Attempt,
    stdout: PathBuf,
    log: Log,
}

impl Ended {
    /// The signal that seems to have killed it, if that is a usual one.
    pub(crate) fn signal(&self) -> Option<&'static str> {
        let usual = [
            (Signal::KILL, "SIGKILL, as when the machine runs out of memory"),
            (Signal::SEGV, "SIGSEGV"),
            (Signal::ABORT, "SIGABRT"),
            (Signal::TERM, "SIGTERM"),
        ];
        usual.into_iter().find(|it| 128 + it.0.as_raw() == self.code).map(|it| it.1)
    }

    /// The first `bytes_max` of what was [kept](Program::kept) of its output, as it was printed.
    pub(crate) fn stdout(&self, bytes_max: usize) -> io::Result<Vec<u8>> {
        let kept = if_found(fs::read(&self.stdout))?.unwrap_or_default();
        let revealed = crate::secrets::reveal(&String::from_utf8_lossy(&kept));
        let mut bytes = revealed.map_err(|it| io::Error::other(it.into_error()))?.into_bytes();
        bytes.truncate(bytes_max);
        Ok(bytes)
    }

    /// The file that holds what was kept, with secrets concealed.
    pub(crate) fn stdout_path(&self) -> &Path {
        &self.stdout
    }

    /// About the last `bytes_max` of its log, with passwords masked.
    pub(crate) fn log_tail(&self, bytes_max: usize) -> io::Result<String> {
        self.log.tail(bytes_max)
    }
}

/// What a job can launch.
pub(crate) trait Start {
    /// Starts it under a supervisor, which takes over the launch's lock.
    fn start(self, launch: &Launch, lock: File) -> Result<(), Failure>;
}

/// The policy that a launch needs: a restart reattaches, a cancellation waits for the program to
/// die, and a failure goes to the workflow. Add a timeout, a queue or other retries to it.
pub(crate) fn policy() -> Policy {
    Policy::new().retry(Retry::never()).on_interrupt(OnInterrupt::Repeat).on_cancel(OnCancel::Wait)
}

/// A job that runs a program.
///
/// `prepare` says what to run, and leaves a note of type `N` for `collect`, which turns the
/// program's end into the result. `prepare` never runs again once the program has started;
/// `collect` may. Cancelling the call or passing its timeout ends all that the program started.
/// Secrets that are concealed in the input are revealed to `prepare`.
pub(crate) fn job<I: Data, N: Data, O: Data>(
    workspace: Workspace,
    prepare: impl Fn(&Scratch<'_>, I) -> Result<(Program, N), Failure> + Send + Sync + 'static,
    collect: impl Fn(&Ended, N) -> Result<O, Failure> + Send + Sync + 'static,
) -> Job<Logged<I>, O, String> {
    let prepare = move |scratch: &Scratch<'_>, input| prepare(scratch, reveal_in(input)?);
    attended_job(workspace, prepare, |_| Ok(()), collect)
}

/// A [`job`] that takes its input as it is, and calls `attend` at each poll while the program runs.
pub(crate) fn attended_job<I: Data, P: Start, N: Data, O: Data>(
    workspace: Workspace,
    prepare: impl Fn(&Scratch<'_>, I) -> Result<(P, N), Failure> + Send + Sync + 'static,
    attend: impl Fn(&Scratch<'_>) -> Result<(), Failure> + Send + Sync + 'static,
    collect: impl Fn(&Ended, N) -> Result<O, Failure> + Send + Sync + 'static,
) -> Job<Logged<I>, O, String> {
    let (for_poll, for_stop) = (workspace.clone(), workspace.clone());
    Job::submit(move |attempt, Logged { log, input }| {
        let launch = Launch::of(&workspace, attempt, &log)?;
        launch.submit(attempt, |scratch| prepare(scratch, input)).map_err(mask_failure)?;
        Ok(log)
    })
    .poll(POLL_INTERVAL, move |attempt, log: String| {
        Launch::of(&for_poll, attempt, &log)?.poll(attempt, &attend, &collect)
    })
    .on_stop(move |attempt, log| Ok(Launch::of(&for_stop, attempt, &log)?.process.stop()?))
}

/// Stops whatever still runs of the programs that write to a log, and waits for its end.
pub(crate) fn stop_all(log: &Log) -> io::Result<()> {
    processes(log)?.iter().try_for_each(Process::stop)
}

/// The launches that write to a log.
fn processes(log: &Log) -> io::Result<Vec<Process>> {
    let entries = if_found(fs::read_dir(&log.folder))?.into_iter().flatten();
    let paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.is_dir()).map(|folder| Process { folder }).collect())
}

/// One start of a program.
pub(crate) struct Launch {
    log: Log,
    process: Process,
}

impl Launch {
    fn of(workspace: &Workspace, attempt: &Attempt, log: &str) -> io::Result<Self> {
        let log = workspace.log(attempt.run_id(), log)?;
        let folder = log.folder.join(format!("{}-{}", attempt.idempotency_key(), attempt.round()));
        Ok(Self { log, process: Process { folder } })
    }

    fn submit<P: Start, N: Data>(
        &self,
        attempt: &Attempt,
        prepare: impl FnOnce(&Scratch<'_>) -> Result<(P, N), Failure>,
    ) -> Result<(), Failure> {
        if let Some(lock) = self.process.claim()? {
            attempt.heartbeat()?;
            let scratch =
                Scratch { attempt, folder: self.process.working_folder(), log: &self.log };
            if_found(fs::remove_dir_all(&scratch.folder))?;
            create_private_folder(&scratch.folder)?;
            let (program, note) = prepare(&scratch)?;
            self.write_down(&note)?;
            attempt.heartbeat()?;
            program.start(self, lock)?;
        }
        // An attempt that was given up on meanwhile has no handle recorded to be stopped by.
        if attempt.stop_reason().is_some_and(|reason| reason != StopReason::Shutdown) {
            self.process.stop()?;
        }
        Ok(())
    }

    fn write_down(&self, note: &impl Serialize) -> io::Result<()> {
        let mut file = private_file().truncate(true).open(self.process.file(NOTE_FILE))?;
        file.write_all(&serde_json::to_vec(note)?)?;
        file.sync_all()
    }

    fn poll<N: Data, O>(
        self,
        attempt: &Attempt,
        attend: impl FnOnce(&Scratch<'_>) -> Result<(), Failure>,
        collect: impl FnOnce(&Ended, N) -> Result<O, Failure>,
    ) -> Result<JobStatus<O>, Failure> {
        let code = match self.process.liveness()? {
            Liveness::Running => {
                attend(&Scratch {
                    attempt,
                    folder: self.process.working_folder(),
                    log: &self.log,
                })?;
                return Ok(JobStatus::Running);
            }
            Liveness::Exited(code) => code,
            Liveness::Stopped => {
                return Ok(JobStatus::Failed(Failure::new("the program was stopped")));
            }
            Liveness::Vanished => {
                let message = "the program is gone and left no exit status; engines that share a \
                               store must share their work folder too";
                return Ok(JobStatus::Failed(Failure::new(message).with_code(VANISHED)));
            }
        };
        let Self { log, process } = self;
        let (folder, stdout) = (process.working_folder(), process.file("stdout"));
        let conclude = || {
            let note = serde_json::from_slice(&fs::read(process.file(NOTE_FILE))?)?;
            collect(&Ended { code, folder, attempt: attempt.clone(), stdout, log }, note)
        };
        Ok(conclude().map_err(mask_failure).map_or_else(JobStatus::Failed, JobStatus::Done))
    }
}

impl Start for Program {
    fn start(self, launch: &Launch, lock: File) -> Result<(), Failure> {
        self.check()?;
        let executable = self.locate().ok_or_else(|| not_found(&self))?;
        let perl = supervisor::perl()?;

        let mut secrets = self.all_secrets();
        let vault = Vault::of_environment_with(&secrets);
        secrets.include(&vault.secrets());
        let vault = vault.without_coincidences(&self.source);
        launch.log.note(format_args!("running {}", self.describe(&secrets)))?;

        let folder = self.folder.clone().unwrap_or_else(|| launch.process.working_folder());
        let mut erased = files_with_secrets(&launch.process.working_folder(), &secrets)?;
        erased.extend_from_slice(&self.erased);
        let request = supervisor::Request {
            launch: &launch.process.folder,
            executable: &executable,
            program: &self,
            environment: self.environment(&folder),
            erased: &erased,
            secrets: &secrets,
            vault: &vault,
        };
        Ok(launch.process.start(lock, &perl, &folder, &request.encode(), launch.log.open()?)?)
    }
}

/// Those that were prepared in a folder, such as a configuration with a password.
fn files_with_secrets(folder: &Path, secrets: &Secrets) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // Links lead to the user's own files, and are not followed.
        let (path, kind) = (entry.path(), entry.file_type()?);
        if kind.is_dir() {
            found.extend(files_with_secrets(&path, secrets)?);
        } else if kind.is_file() && secrets.are_in(&read_start(&path, SEARCHED_BYTES_MAX)?) {
            found.push(path);
        }
    }
    Ok(found)
}

fn not_found(program: &Program) -> Failure {
    let name = program.path.display();
    let message = format!("the program `{name}` is missing or not executable; install it");
    Failure::new(message).with_code(NOT_FOUND)
}

/// The first `bytes_max` of a file, or nothing if there is no such file.
pub(crate) fn read_start(path: &Path, bytes_max: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(file) = if_found(File::open(path))? {
        file.take(bytes_max as u64).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}
