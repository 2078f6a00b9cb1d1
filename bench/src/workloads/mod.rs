//! One function for each workload. Those that give a rate count the work that the store put off.

mod bystander;
mod crash;
mod queued;
mod reads;
mod speed;
mod steady;
mod streams;
mod surge;
mod values;

use std::time::Duration;

use anyhow::Result;
use musher_bench::workflows::{self, CHAIN};

use crate::figures::Figures;
use crate::options::{Options, Role, Workload};
use crate::process::peak_rss_mib;
use crate::rig::{Place, Rig};

pub(crate) fn measure(options: &Options) -> Result<Figures> {
    let place = Place::new(options.store.as_deref())?;
    let workload = match (options.workload, options.role) {
        (_, Some(Role::Victim)) => crash::victim,
        (_, Some(Role::Successor)) => crash::successor,
        (Workload::Parked | Workload::Waiting | Workload::Restart, _) => {
            return crash::supervise(options, &place);
        }
        (Workload::Chain, _) => speed::chain,
        (Workload::Latency, _) => speed::latency,
        (Workload::Long, _) => speed::long,
        (Workload::FanOut, _) => speed::fan_out,
        (Workload::Timers, _) => surge::timers,
        (Workload::Overload, _) => surge::overload,
        (Workload::Steady, _) => steady::steady,
        (Workload::Values, _) => values::values,
        (Workload::Agent, _) => values::agent,
        (Workload::Bystander, _) => bystander::bystander,
        (Workload::Streams, _) => streams::streams,
        (Workload::Queued, _) => queued::queued,
        (Workload::Reads, _) => reads::reads,
    };
    let builder = match options.retention {
        Some(seconds) => workflows::builder().retention(CHAIN, Duration::from_secs(seconds)),
        None => workflows::builder(),
    };
    // Each stream's activity sleeps on a thread.
    let builder = match options.workload {
        Workload::Streams => builder.threads(options.workflows().try_into()?),
        _ => builder,
    };
    #[cfg(feature = "console")]
    let watcher = options.console.map(crate::watcher::Watcher::new).transpose()?;
    let rig = Rig::open(builder, place)?;
    #[cfg(feature = "console")]
    let _server = watcher.map(|watcher| watcher.serve(&rig.engine)).transpose()?;
    Ok(workload(&rig, options)?.with("rss_mib", peak_rss_mib()))
}
