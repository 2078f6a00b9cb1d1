//! Several engines on one PostgreSQL database, each in a process of its own.
//!
//! | Module | Process | Job |
//! |---|---|---|
//! | `rounds` | parent | Chooses and makes the faults |
//! | `fleet` | parent | Keeps the nodes busy, and takes what they tell to the judges |
//! | `process` | parent | Starts, signals and ends one node |
//! | `audit` | parent | Judges the promises that concern the whole group |
//! | `journal` | all | One order for all that the nodes tell |
//! | `node` | child | Opens an engine, and plays its clients |
//! | `cuts` | child | Cuts its connections to the database |
//! | `shifts` | child | A schedule whose runs crowd a queue and signal each other |

mod audit;
mod cuts;
mod fleet;
mod journal;
mod node;
mod process;
mod rounds;
mod shifts;

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;

pub use journal::tell_ledger;
pub use node::serve;

use crate::campaign::Halt;
use crate::setup::{Plant, Setup};
use crate::tally::Tally;

const LEASE: Duration = Duration::from_secs(2);

/// What the command line asks for. It holds a password, so it is not `Debug`.
pub struct Group<'a> {
    pub url: &'a str,
    pub nodes: usize,
    pub restart_command: Option<&'a str>,
    pub plant: Option<Plant>,
}

impl Group<'_> {
    pub fn run(&self, folder: &Path, rng: &mut Rng, tally: &mut Tally) -> Result<(), Halt> {
        let mut stopwatch = rounds::Stopwatch::default();
        let mut outcome = Ok(());
        while outcome.is_ok() && !tally.is_complete() {
            let setup = Setup::random(rng, false, self.plant);
            let fleet = fleet::Fleet::new(self, setup, folder, rng, tally);
            outcome = fleet.and_then(|fleet| rounds::run(self, fleet, &mut stopwatch));
        }
        tally.measure("lease_ms", self.lease().as_millis());
        stopwatch.report(tally);
        outcome
    }

    /// The lease that the URL names. The engine refuses a URL in which it cannot be read.
    fn named_lease(&self) -> Option<&str> {
        let (_, query) = self.url.split_once('?')?;
        query.rsplit('&').find_map(|pair| pair.strip_prefix("lease="))
    }

    fn lease(&self) -> Duration {
        let seconds = self.named_lease().and_then(|text| text.trim().parse().ok());
        seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(LEASE)
    }

    /// Of two parameters with one name the last counts, so the URL's own schema is never opened.
    fn url_of(&self, schema: &str) -> String {
        let separator = if self.url.contains('?') { '&' } else { '?' };
        let url = format!("{}{separator}schema={schema}", self.url.trim());
        if self.named_lease().is_some() { url } else { format!("{url}&lease={}", LEASE.as_secs()) }
    }
}
