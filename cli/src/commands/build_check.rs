//! `musher build-check`

use std::time::Duration;

use anyhow::{Result, ensure};
use musher_console::api::{BuildCheck, GetBuildCheck, Kind};

use crate::output::plain;
use crate::session::Session;
use crate::{Context, Exit};

const PAUSE: Duration = Duration::from_millis(500);

/// Wait until a live engine has replayed its open runs, and exit with 1 if any will stall
#[derive(clap::Args)]
#[command(after_help = "Example:\n  musher build-check --url https://shop.example.com/admin")]
pub(crate) struct Args {}

pub(super) fn run(Args {}: Args, context: &Context) -> Result<Exit> {
    let session = Session::open(&context.place, Kind::Read)?;
    ensure!(
        matches!(session, Session::Live(_)),
        "each engine checks its own build; give the address of a live one's console with --url"
    );
    let mut check = session.call(GetBuildCheck {})?;
    while !check.is_finished {
        std::thread::sleep(PAUSE);
        check = session.call(GetBuildCheck {})?;
    }
    context.output.show(&check, describe)?;
    Ok(if check.broken == 0 { Exit::Success } else { Exit::Unsuccessful })
}

fn describe(check: &BuildCheck) -> String {
    let causes = check.causes.iter().map(|cause| {
        let (workflow, examples) = (plain(&cause.workflow), plain(cause.examples.join(", ")));
        format!(
            "\n  {} of {workflow}: {}\n    such as {examples}",
            cause.runs,
            plain(&cause.reason)
        )
    });
    format!("{} of {} open runs will stall{}", check.broken, check.runs, String::from_iter(causes))
}
