//! `musher backup`

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use musher::store::{self, Totals};
use serde_json::json;

use crate::session::{Found, Remote};
use crate::{Context, Exit};

/// Copy the store to a new file, as of one commit, even while its engine runs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  musher backup monday.backup --store data")]
pub(crate) struct Args {
    /// The file to make. One that exists is never replaced
    file: PathBuf,
}

pub(super) fn run(Args { file }: Args, context: &Context) -> Result<Exit> {
    let totals = match Found::at(&context.place)? {
        Found::Store(source) => store::backup(&*source, &file)?,
        Found::Engine(remote) => {
            let copy = create_private(&file)
                .with_context(|| format!("could not create the backup {}", file.display()))?;
            context.output.note("The engine is writing its backup.");
            download(&remote, copy, &file).inspect_err(|_| drop(fs::remove_file(&file)))?
        }
    };
    report(context, "Backed up", totals)
}

fn create_private(path: &Path) -> std::io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}

fn download(remote: &Remote, mut copy: File, path: &Path) -> Result<Totals> {
    std::io::copy(&mut remote.backup()?, &mut copy).context("the download broke off")?;
    copy.sync_all()?;
    #[cfg(unix)]
    File::open(std::path::absolute(path)?.parent().unwrap_or(path))?.sync_all()?;
    Ok(store::verify_backup(path)?)
}

pub(super) fn report(context: &Context, done: &str, totals: Totals) -> Result<Exit> {
    let Totals { runs, events, .. } = totals;
    let text = format!("{done} {runs} runs and {events} events.");
    context.output.show(&json!({ "runs": runs, "events": events }), |_| text)?;
    Ok(Exit::Success)
}
