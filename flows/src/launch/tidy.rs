//! Deleting all but the logs of a run's programs, once their results are recorded.

use std::fs;
use std::io;
use std::path::Path;

use musher::{Activity, Attempt, Context, Failure};

use super::process::Process;
use super::{policy, processes};
use crate::Workspace;
use crate::workspace::if_found;

/// Given a program's working folder, deletes what is of no more use in it.
pub(crate) type Emptying = fn(&Path) -> io::Result<()>;

/// What cannot be deleted stays until the run is purged, and fails nothing.
pub(crate) async fn after_run<I: musher::Data>(ctx: &Context, tidy: Activity<I, ()>, input: I) {
    if ctx.patched("musher.tidies") {
        _ = ctx.shielded().call(tidy, input).policy(policy()).await;
    }
}

pub(crate) fn run(
    workspace: &Workspace,
    attempt: &Attempt,
    empty: Emptying,
) -> Result<(), Failure> {
    for log in workspace.logs(attempt.run_id())? {
        processes(&log)?.iter().try_for_each(|process| remove(process, empty))?;
    }
    Ok(())
}

pub(crate) fn everything(folder: &Path) -> io::Result<()> {
    if_found(fs::remove_dir_all(folder)).map(drop)
}

fn remove(process: &Process, empty: Emptying) -> io::Result<()> {
    if process.is_gone_soon()? {
        empty(&process.working_folder())?;
        process.remove_files()?;
        // These fail if a task has left files, which later tasks or people may want.
        _ = fs::remove_dir(process.working_folder());
        _ = fs::remove_dir(&process.folder);
    }
    Ok(())
}
