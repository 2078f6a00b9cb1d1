//! `musher feed`

use anyhow::Result;
use musher_console::api::{Kind, ReadFeed};

use crate::output::plain;
use crate::session::Session;
use crate::{Context, Exit};

/// Print the items of one of a run's streams
#[derive(clap::Args)]
#[command(after_help = "Example:\n  musher feed chat-4 tokens --follow")]
pub(crate) struct Args {
    /// The run's id
    id: String,
    /// The stream's name
    stream: String,
    /// Begin after the item with this cursor, as --json gives it
    #[arg(long, value_name = "CURSOR")]
    after: Option<String>,
    /// Wait for more until the run ends
    #[arg(long)]
    follow: bool,
}

pub(super) fn run(Args { id, stream, after, follow }: Args, context: &Context) -> Result<Exit> {
    // Only a shard can say where a stream ends, so a store's reader will not do.
    let session = Session::open(&context.place, Kind::Steer)?;
    let wait_seconds = (follow && session.is_live()).then_some(30);
    let mut request = ReadFeed { id, stream, after, limit: Some(1000), wait_seconds };
    loop {
        let page = session.call(request.clone())?;
        for item in &page.items {
            if item.begins_again {
                context.output.note("A retry begins here.");
            }
            context.output.show(item, |item| plain(&item.value))?;
            request.after = Some(item.cursor.clone());
        }
        if page.is_over || (wait_seconds.is_none() && Some(page.items.len()) < request.limit) {
            return Ok(Exit::Success);
        }
    }
}
