//! `musher debounce`

use anyhow::Result;
use musher_console::api::{Debounce, Json};

use crate::output::plain;
use crate::{Context, Exit, arguments};

/// Add an event to those of a key, which become one run once they let up
#[derive(clap::Args)]
#[command(after_help = "Example:\n  musher debounce edits page-7 '\"new title\"'")]
pub(crate) struct Args {
    /// The name that the service has registered these events under
    name: String,
    /// Whose event it is
    key: String,
    /// The event: JSON, @FILE, or - for standard input
    #[arg(value_parser = arguments::json, default_value = "null", allow_negative_numbers = true)]
    value: Json,
}

pub(super) fn run(Args { name, key, value }: Args, context: &Context) -> Result<Exit> {
    let done = context.call(Debounce { name, key, value })?;
    context
        .output
        .show(&done, |done| format!("Added it to the next run of {}.", plain(&done.id)))?;
    Ok(Exit::Success)
}
