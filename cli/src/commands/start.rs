//! `musher start`

use anyhow::Result;
use musher::{Status, Timestamp};
use musher_console::api::{GetRun, Json, Kind, RunDetails, StartRun};

use crate::output::plain;
use crate::session::Session;
use crate::{Context, Exit, arguments};

/// Start a workflow that a live engine has
#[derive(clap::Args)]
#[command(after_help = "Examples:
  musher start order --id order-17 '{\"item\": \"sled\", \"cents\": 4200}'
  musher start order --id order-18 @order.json --label team=north --wait")]
pub(crate) struct Args {
    /// The workflow's name
    workflow: String,
    /// Its input: JSON, @FILE, or - for standard input
    #[arg(value_parser = arguments::json, default_value = "null", allow_negative_numbers = true)]
    input: Json,
    /// The run's id. An id runs once, so giving one makes the command safe to repeat
    #[arg(long)]
    id: Option<String>,
    /// A label to list it by
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = arguments::pair)]
    labels: Vec<(String, String)>,
    /// The queue in which it waits for its turn
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Whose run it is, in that queue
    #[arg(long, value_name = "KEY", requires = "queue")]
    queue_key: Option<String>,
    /// In that queue, higher priorities go first
    #[arg(long, value_name = "N", requires = "queue", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// When it begins, if not at once
    #[arg(long, value_name = "TIME", value_parser = arguments::time)]
    at: Option<Timestamp>,
    /// Wait for it to end or stall, and exit with 1 unless it completes
    #[arg(long)]
    wait: bool,
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let Args { workflow, input, id, labels, queue, queue_key, priority, at, wait } = args;
    let id = id.unwrap_or_else(|| format!("{workflow}-{}", Timestamp::now().as_micros()));
    let labels = labels.into_iter().collect();
    let session = Session::open(&context.place, Kind::Read)?;
    let started = session.call(StartRun {
        workflow,
        id,
        input,
        labels,
        queue,
        queue_key,
        priority,
        at,
        ..StartRun::default()
    })?;
    if !wait {
        let verb = if started.is_new { "Started" } else { "Found, already started:" };
        context.output.show(&started, |run| format!("{verb} {}", plain(&run.id)))?;
        return Ok(Exit::Success);
    }
    context.output.note(format_args!("Waiting for {}", started.id));
    let details = wait_for_end(&session, &started.id)?;
    super::show::print(context, &session, &details)?;
    Ok(if details.run.status == Status::Completed { Exit::Success } else { Exit::Unsuccessful })
}

pub(super) fn wait_for_end(session: &Session, id: &str) -> Result<RunDetails> {
    loop {
        let details = session.call(GetRun { id: id.into(), key: None, wait_seconds: Some(30) })?;
        if !details.run.status.is_open() || details.run.status == Status::Stalled {
            return Ok(details);
        }
    }
}
