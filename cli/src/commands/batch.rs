//! `musher batch`

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::Result;
use musher::{Status, Timestamp};
use musher_console::api::{Action, BatchProgress, DryRunBatch, GetBatch, Kind, StartBatch};

use super::list::Filter;
use super::rewind::Point;
use super::signal::Message;
use crate::output::plain;
use crate::session::Session;
use crate::{Context, Exit};

const PAUSE: Duration = Duration::from_millis(200);

/// Act on every run that matches a filter. Without --yes, only say which those are
#[derive(clap::Args)]
#[command(after_help = "Examples:
  musher batch rewind --status failed --failure-code bank-down
  musher batch rewind --status failed --failure-code bank-down --per-second 20 --yes
  musher batch show batch-17")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Ask each run to cancel
    Cancel(Terms),
    /// End each run at once
    Terminate {
        /// Why, for their histories
        #[arg(long, default_value = "by an operator")]
        reason: String,
        #[command(flatten)]
        terms: Terms,
    },
    /// Hold each run back
    Pause(Terms),
    /// Let each run go on
    Resume(Terms),
    /// Retry each call that waits for its next attempt or for a decision
    Retry(Terms),
    /// Carry each run on from its failed call
    Rewind {
        #[command(flatten)]
        point: Point,
        #[command(flatten)]
        terms: Terms,
    },
    /// Send a signal to each run of one workflow
    Signal {
        #[command(flatten)]
        message: Message,
        #[command(flatten)]
        terms: Terms,
    },
    /// Delete each run that has ended
    Purge(Terms),
    /// Follow a batch to its end
    Show {
        /// The batch's id
        id: String,
    },
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Terms {
    #[command(flatten)]
    filter: Filter,
    /// Do it. The engine goes on with the batch if this command is stopped
    #[arg(long)]
    yes: bool,
    /// Act on at most this many runs in a second
    #[arg(long, value_name = "N")]
    per_second: Option<NonZeroU32>,
    /// The batch's own id. An id runs once, so giving one makes the command safe to repeat
    #[arg(long)]
    id: Option<String>,
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let session = Session::open(&context.place, Kind::Read)?;
    let (action, Terms { filter, yes, per_second, id }) = match args.command {
        Command::Cancel(terms) => (Action::Cancel, terms),
        Command::Terminate { reason, terms } => (Action::Terminate(reason), terms),
        Command::Pause(terms) => (Action::Pause, terms),
        Command::Resume(terms) => (Action::Resume, terms),
        Command::Retry(terms) => (Action::Retry, terms),
        Command::Rewind { point, terms } => (Action::Rewind(point.into()), terms),
        Command::Signal { message: Message { name, value }, terms } => {
            (Action::Signal { name, value }, terms)
        }
        Command::Purge(terms) => (Action::Purge, terms),
        Command::Show { id } => return follow(context, &session, id),
    };
    let filter = filter.into();
    if !yes {
        let found = session.call(DryRunBatch { filter, action })?;
        context.output.show(&found, |it| format!("{} runs match{}", it.matched, details(it)))?;
        context.output.note("Nothing has been changed; add --yes to act on them.");
        return Ok(Exit::Success);
    }
    let id = id.unwrap_or_else(|| format!("batch-{}", Timestamp::now().as_micros()));
    let per_second = per_second.map(u32::from);
    session.call(StartBatch { id: id.clone(), filter, action, per_second })?;
    context.output.note(format_args!("Started {id}, which `musher pause` and `cancel` can stop."));
    follow(context, &session, id)
}

fn follow(context: &Context, session: &Session, id: String) -> Result<Exit> {
    let counts =
        |it: &BatchProgress| format!("{} of {} done, {} refused", it.done, it.matched, it.refused);
    let mut shown = 0;
    loop {
        let progress = session.call(GetBatch { id: id.clone() })?;
        if progress.status.is_some_and(|status| !status.is_open() || status == Status::Stalled) {
            context.output.show(&progress, |it| counts(it) + &details(it))?;
            let is_whole = progress.status == Some(Status::Completed) && progress.refused == 0;
            return Ok(if is_whole { Exit::Success } else { Exit::Unsuccessful });
        }
        if std::mem::replace(&mut shown, progress.done + progress.refused) != shown {
            context.output.note(counts(&progress));
        }
        std::thread::sleep(PAUSE);
    }
}

fn details(progress: &BatchProgress) -> String {
    let examples = Some(progress.examples.join(", ")).filter(|ids| !ids.is_empty());
    let examples = examples.map(|ids| format!("such as {ids}"));
    let refusals = progress.refusals.iter().map(|refusal| format!("refused by {refusal}"));
    examples.into_iter().chain(refusals).map(|line| format!("\n  {}", plain(line))).collect()
}
