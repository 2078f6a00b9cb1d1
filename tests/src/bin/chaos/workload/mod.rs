//! The service under test: its orders, workflows and activities.

mod activities;
mod bank;
mod order;
mod workflows;

use std::error::Error;
use std::time::Duration;

use musher::{Builder, Codec, Engine, Limits};

pub use activities::{CALLBACKS, Conduct, Task};
pub use bank::close_account;
pub use order::{Kind, Line, Order};
pub use workflows::{ADD, DOOMED, EPHEMERAL, NOTE, ORDER, TOTAL};

use crate::setup::Setup;

/// How long a delayed start waits.
pub const DELAY: Duration = Duration::from_millis(25);
/// A wait that is always ended by something else.
const AGES: Duration = Duration::from_secs(24 * 3600);
/// Fewer than the runs in flight, so that futures are evicted and replayed all the time.
const RESIDENT_RUNS: usize = 4;
const RETENTION: Duration = Duration::from_millis(20);

pub fn service(setup: Setup, build: usize) -> Builder {
    let mut limits = Limits::default();
    limits.resident_runs = RESIDENT_RUNS;
    let builder = Engine::builder().build_name(build.to_string()).limits(limits).threads(8);
    let builder = if setup.has_codec { builder.codec(Reversal) } else { builder };
    let builder = bank::register(activities::register(builder, setup.plant));
    workflows::register(builder, build, setup.plant).retention(EPHEMERAL, RETENTION)
}

/// A codec whose output is not JSON, so that a value which misses its decoding is noticed.
struct Reversal;

impl Codec for Reversal {
    fn encode(&self, json: &[u8]) -> Result<Vec<u8>, Box<dyn Error + Send + Sync>> {
        Ok(json.iter().rev().copied().collect())
    }

    fn decode(&self, stored: &[u8]) -> Result<Vec<u8>, Box<dyn Error + Send + Sync>> {
        self.encode(stored)
    }
}
