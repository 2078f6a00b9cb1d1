//! `musher resume`

use anyhow::Result;
use musher_console::api::{Resume, SkipSignal};

use crate::{Context, Exit};

/// Let a paused run go on, or give a stalled one another try
#[derive(clap::Args)]
#[command(after_help = "Example:\n  musher resume order-17")]
pub(crate) struct Args {
    /// The run's id
    id: String,
    /// Go on without the signal at this position, which the code cannot read
    #[arg(long, value_name = "POSITION")]
    skip_signal: Option<u32>,
}

pub(super) fn run(Args { id, skip_signal }: Args, context: &Context) -> Result<Exit> {
    match skip_signal {
        Some(position) => super::steer(context, "Resumed", SkipSignal { id, position }),
        None => super::steer(context, "Resumed", Resume { id }),
    }
}
