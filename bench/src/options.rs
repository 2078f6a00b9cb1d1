//! The command line.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};

/// Measures one workload, with default settings, random ids and every commit synced.
///
/// Every result is checked. Exits with 1 if one is wrong, and 2 if the measurement cannot begin.
#[derive(Debug, Parser)]
#[command(name = "load", version)]
pub(crate) struct Options {
    pub(crate) workload: Workload,
    /// Workflows that are open at once [default: 1000, or as many as hold 32 MB of values]
    #[arg(long, value_name = "N", value_parser = up_to::<usize>(100_000))]
    in_flight: Option<usize>,
    /// The size of each value, as JSON [default: values: 65536; waiting: 100000; agent: 50000; bystander: 1000000; parked: none]
    #[arg(long, value_name = "N", value_parser = up_to::<usize>(64 << 20))]
    bytes: Option<usize>,
    /// Workflows in all [default: 100000; latency: 2000; streams: 1000; parked: 10000; waiting: 6400; values: 300 MB of them; long, fan-out: 1]
    #[arg(long, value_name = "N", value_parser = up_to::<u64>(1_000_000_000))]
    workflows: Option<u64>,
    /// Activities in each workflow [default: 3; long: 1000; fan-out: 10000; agent: 150; bystander: 250]
    #[arg(long, value_name = "N", value_parser = up_to::<u64>(300_000))]
    steps: Option<u64>,
    /// How long `steady` or `streams` lasts, or how far ahead `timers` are set [default: 30; enough to set them]
    #[arg(long, value_name = "N", value_parser = up_to::<u64>(1_000_000))]
    pub(crate) seconds: Option<u64>,
    /// Workflows that `steady` starts each second
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = up_to::<u64>(1_000_000))]
    pub(crate) rate: u64,
    /// Has `steady` delete runs this long after they end
    #[arg(long, value_name = "SECONDS")]
    pub(crate) retention: Option<u64>,
    /// The folder or postgres:// URL to keep the data in [default: a temporary folder, deleted afterwards]
    #[arg(long, value_name = "DIR|URL")]
    pub(crate) store: Option<PathBuf>,
    /// Records metrics, and serves the console at this address meanwhile
    #[cfg(feature = "console")]
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) console: Option<std::net::SocketAddr>,
    /// Prints one line of JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// The part that this process plays in a workload that kills one.
    #[arg(long, hide = true)]
    pub(crate) role: Option<Role>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Workload {
    /// Throughput and disk use of short workflows
    Chain,
    /// The same workflows one at a time, from start to result
    Latency,
    /// The step rate of one long workflow
    Long,
    /// Memory and idle CPU with sleeping runs, and a restart after `kill -9`
    Parked,
    /// One workflow that makes all of its steps at once
    FanOut,
    /// A restart after `kill -9` under load, with many finished runs
    Restart,
    /// Timers that are all due at once, and the latency of new runs meanwhile
    Timers,
    /// Latency, disk and memory at a fixed rate; with `--retention`, a soak
    Steady,
    /// The time to list a page and to read a history
    Reads,
    /// Starts sent as fast as they can be, with no wait for answers
    Overload,
    /// CPU and bytes written when each step changes a struct, beside serde alone
    Values,
    /// Memory with runs whose calls wait in a queue, and a restart after `kill -9`
    Waiting,
    /// The disk that one run takes, when it passes a growing transcript to each call
    Agent,
    /// The latency of small runs beside a long replay, slow code, and a value of 64 times `--bytes`
    Bystander,
    /// Runs whose activities each emit 50 items a second, with a reader for each
    Streams,
    /// Memory with a backlog of queued runs, and the wait of another tenant's
    Queued,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Role {
    /// Fills the store, reports, and waits to be killed.
    Victim,
    /// Opens the store, and reports its first new result.
    Successor,
}

impl Options {
    pub(crate) fn workflows(&self) -> u64 {
        self.workflows.unwrap_or(match self.workload {
            Workload::Long | Workload::FanOut => 1,
            Workload::Latency => 2000,
            Workload::Streams => 1000,
            Workload::Parked => 10_000,
            Workload::Waiting => 6400,
            Workload::Values => 300_000_000u64.div_ceil(self.bytes() as u64).min(100_000),
            _ => 100_000,
        })
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight.unwrap_or((32_000_000 / self.bytes().max(1)).clamp(1, 1000))
    }

    /// It is zero for a workload whose values are numbers.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes.unwrap_or(match self.workload {
            Workload::Values => 64 << 10,
            Workload::Waiting => 100_000,
            Workload::Agent => 50_000,
            Workload::Bystander => 1_000_000,
            _ => 0,
        })
    }

    pub(crate) fn steps(&self) -> u64 {
        self.steps.unwrap_or(match self.workload {
            Workload::Long => 1000,
            Workload::FanOut => 10_000,
            Workload::Agent => 150,
            Workload::Bystander => 250,
            _ => 3,
        })
    }
}

fn up_to<T: TryFrom<u64> + Clone + Send + Sync>(most: u64) -> RangedU64ValueParser<T> {
    (1..=most).into()
}
