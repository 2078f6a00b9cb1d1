//! The commands, a file for each. The text above a command's `Args` is its help.

mod backfill;
mod backup;
mod batch;
mod build_check;
mod cancel;
mod check;
mod clear;
mod complete;
mod completions;
mod debounce;
mod explain;
mod feed;
mod files;
mod fork;
mod history;
mod list;
mod logs;
mod mark;
mod pause;
mod preview;
mod purge;
mod query;
mod rerun;
mod restore;
mod resume;
mod retry;
mod rewind;
mod run;
mod salvage;
mod schedules;
mod serve;
mod show;
mod signal;
mod start;
mod terminate;
mod test;
mod test_alert;
mod trigger;
mod update;
mod verify;

use anyhow::Result;
use musher_console::api::{Done, Endpoint};

use crate::output::plain;
use crate::{Context, Exit};

/// Declares the commands, in the order that `--help` lists them.
macro_rules! commands {
    ($($name:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub(crate) enum Command {
            $($name(Box<$module::Args>),)*
        }

        impl Command {
            pub(crate) fn run(self, context: &Context) -> Result<Exit> {
                match self {
                    $(Self::$name(args) => $module::run(*args, context),)*
                }
            }
        }
    };
}

commands! {
    Preview => preview,
    Test => test,
    Check => check,
    Run => run,
    Rerun => rerun,
    Mark => mark,
    Clear => clear,
    Serve => serve,
    Files => files,
    TestAlert => test_alert,
    Schedules => schedules,
    Trigger => trigger,
    Backfill => backfill,
    List => list,
    Show => show,
    Logs => logs,
    History => history,
    Explain => explain,
    Query => query,
    Feed => feed,
    BuildCheck => build_check,
    Start => start,
    Debounce => debounce,
    Signal => signal,
    Update => update,
    Cancel => cancel,
    Terminate => terminate,
    Pause => pause,
    Resume => resume,
    Retry => retry,
    Complete => complete,
    Fork => fork,
    Rewind => rewind,
    Purge => purge,
    Batch => batch,
    Verify => verify,
    Backup => backup,
    Restore => restore,
    Salvage => salvage,
    Completions => completions,
}

/// Names a run to look at.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Which {
    /// The run's id
    id: String,
    /// An earlier run of that id, by the key that `show` gives
    #[arg(long)]
    key: Option<u64>,
}

/// Sends a request that steers a run, and says what was `done` to it.
fn steer(context: &Context, done: &str, request: impl Endpoint<Answer = Done>) -> Result<Exit> {
    context.output.show(&context.call(request)?, |Done { id, status, note, .. }| match status {
        Some(status) if let Some(note) = note => {
            format!("{done} {}, which is {status}. {note}", plain(id))
        }
        Some(status) => format!("{done} {}, which is {status}.", plain(id)),
        None => format!("{done} {}.", plain(id)),
    })?;
    Ok(Exit::Success)
}
