//! A [wait](crate::wait) in which each look is a program.
//!
//! A look that finds nothing has its folder deleted, and its log gives way to the next one's.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use musher::{Attempt, Data, Failure, Job, JobStatus};
use parking_lot::Mutex;

use super::{Ended, Launch, Logged, POLL_INTERVAL, Program, Scratch, VANISHED};
use crate::Workspace;
use crate::secrets::mask_failure;
use crate::wait::Wait;

/// How many such programs an engine runs at once.
const RUNNING_MAX: usize = 32;
/// One that is not polled for this long has been stopped.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(5);

/// The launches that are running, with when each was last polled.
#[derive(Default)]
struct Running(Mutex<HashMap<PathBuf, Instant>>);

impl Running {
    fn admit(&self, launch: &Launch, has_begun: bool) -> bool {
        let mut running = self.0.lock();
        running.retain(|_, seen| seen.elapsed() < FORGOTTEN_AFTER);
        let is_admitted = has_begun || running.len() < RUNNING_MAX;
        running.extend(is_admitted.then(|| (launch.process.folder.clone(), Instant::now())));
        is_admitted
    }
}

/// Like an [`attended_job`](super::attended_job), but while `collect` gives `None`, the program is
/// run again.
pub(crate) fn repeated_job<I: Data, N: Data, O: Data>(
    workspace: Workspace,
    prepare: impl Fn(&Scratch<'_>, &I) -> Result<(Program, N), Failure> + Send + Sync + 'static,
    attend: impl Fn(&Scratch<'_>) -> Result<(), Failure> + Send + Sync + 'static,
    collect: impl Fn(&Ended, N) -> Result<Option<O>, Failure> + Send + Sync + 'static,
) -> Job<Logged<Wait<I>>, Option<O>, Logged<Wait<I>>> {
    let (for_stop, running) = (workspace.clone(), Running::default());
    let poll = move |attempt: &Attempt, Logged { log, input: wait }: Logged<Wait<I>>| {
        let launch = Launch::of(&workspace, attempt, &log)?;
        let has_begun = launch.process.has_begun()?;
        if !running.admit(&launch, has_begun) {
            return Ok(JobStatus::AskAgainIn(10 * POLL_INTERVAL));
        }
        if !has_begun {
            launch.log.clear()?;
            return match launch.submit(attempt, |scratch| prepare(scratch, &wait.target)) {
                Ok(()) => Ok(JobStatus::Running),
                Err(it) => attempt.heartbeat().map(|()| JobStatus::Failed(mask_failure(it))),
            };
        }
        let status = Launch::of(&workspace, attempt, &log)?.poll(attempt, &attend, &collect)?;
        if !matches!(status, JobStatus::Running) {
            running.0.lock().remove(&launch.process.folder);
        }
        match status {
            JobStatus::Done(None) => {}
            JobStatus::Failed(failure) if failure.code() == Some(VANISHED) => {}
            status => return Ok(status),
        }
        launch.process.stop()?;
        launch.process.remove_files()?;
        fs::remove_dir_all(&launch.process.folder)?;
        Ok(wait.go_on(attempt.now()))
    };
    Job::submit(|_, wait| Ok(wait)).poll(POLL_INTERVAL, poll).on_stop(move |attempt, wait| {
        Ok(Launch::of(&for_stop, attempt, &wait.log)?.process.stop()?)
    })
}
