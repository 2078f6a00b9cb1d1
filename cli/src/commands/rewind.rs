//! `musher rewind`

use anyhow::Result;
use musher_console::api::{Rewind, RewindPoint};

use crate::{Context, Exit};

/// Carry a run on from its failed call, under the same id and idempotency keys
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  musher rewind order-17\n  musher rewind order-17 --to-event 5"
)]
pub(crate) struct Args {
    /// The run's id
    id: String,
    #[command(flatten)]
    point: Point,
}

/// Where a run is rewound to, if not to its failed call.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
#[group(multiple = false)]
pub(super) struct Point {
    /// Go back to just before this event, as `history` numbers them
    #[arg(long, value_name = "POSITION")]
    to_event: Option<u32>,
    /// Go back to just before the first event that this build recorded
    #[arg(long, value_name = "NAME")]
    to_build: Option<String>,
}

impl From<Point> for RewindPoint {
    fn from(Point { to_event, to_build }: Point) -> Self {
        to_event.map(Self::Event).or(to_build.map(Self::Build)).unwrap_or_default()
    }
}

pub(super) fn run(Args { id, point }: Args, context: &Context) -> Result<Exit> {
    super::steer(context, "Rewound", Rewind { id, to: point.into() })
}
