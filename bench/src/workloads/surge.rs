//! More work than the engine can take at once.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use musher::{Error, Timestamp};
use musher_bench::workflows::{ALARM, CHAIN, rings};
use musher_bench::{Ids, Traffic, keep_in_flight};

use super::crash::wait_until_asleep;
use crate::figures::{Figures, Latencies};
use crate::options::Options;
use crate::process::Stopwatch;
use crate::rig::Rig;

/// Well below the rate at which a small machine sets timers.
const TIMERS_SET_PER_S: u64 = 20_000;
/// The rest between new runs while timers fire, and after a refusal.
const PAUSE: Duration = Duration::from_millis(1);

pub(super) fn timers(rig: &Rig, options: &Options) -> Result<Figures> {
    let (timers, ids) = (options.workflows(), Ids::fresh());
    let lead = options.seconds.unwrap_or(2 + timers / TIMERS_SET_PER_S);
    let due = Timestamp::now() + Duration::from_secs(lead);
    let start = |number| rig.engine.start(ALARM, ids.get(number), (number, due));
    keep_in_flight(timers, options.in_flight(), start, |_, _| Ok(()))?;
    wait_until_asleep(&rig.engine, &ids.get(timers - 1))?;
    ensure!(Timestamp::now() < due, "setting the timers took over {lead} s; raise `--seconds`");
    std::thread::sleep(due.since(Timestamp::now()));

    let (watch, mut latencies) = (Stopwatch::start(), Latencies::new()?);
    let newcomers = Traffic::new(&rig.engine, options.steps());
    while rings() < timers {
        let number = latencies.count();
        latencies.time(|| newcomers.run_one(number))?;
        std::thread::sleep(PAUSE);
    }
    rig.settle()?;
    let figures = Figures::new()
        .with("timers", timers)
        .with_rate("timers_per_s", timers, watch.elapsed())
        .with("new_runs", latencies.count())
        .with_latencies(&latencies);
    check_results(Traffic { client: &rig.engine, ids, steps: 1 }, options)?;
    Ok(figures)
}

pub(super) fn overload(rig: &Rig, options: &Options) -> Result<Figures> {
    let (workflows, watch) = (options.workflows(), Stopwatch::start());
    let traffic = Traffic::new(&rig.engine, options.steps());
    let (mut accepted, mut refusals) = (0, 0_u64);
    while accepted + 1 < workflows {
        let start = rig.engine.start(CHAIN, traffic.ids.get(accepted), (accepted, traffic.steps));
        // A refusal comes at once. Any other answer is not waited for.
        match start.now_or_never() {
            Some(Err(Error::Overloaded)) => {
                refusals += 1;
                std::thread::sleep(PAUSE);
            }
            Some(Err(error)) => return Err(error.into()),
            Some(Ok(_)) | None => accepted += 1,
        }
    }
    // The last is run to its end, which comes after the start of all the others.
    while let Err(error) = traffic.run_one(accepted) {
        ensure!(matches!(error.downcast_ref(), Some(Error::Overloaded)), error);
        std::thread::sleep(PAUSE);
    }
    rig.settle()?;
    let figures = Figures::new().with("workflows", workflows).with("refusals", refusals).with_rate(
        "workflows_per_s",
        workflows,
        watch.elapsed(),
    );
    check_results(traffic, options)?;
    Ok(figures)
}

fn check_results(traffic: Traffic<'_>, options: &Options) -> Result<()> {
    let ask = |number| traffic.client.handle(CHAIN, traffic.ids.get(number)).result();
    keep_in_flight(options.workflows(), options.in_flight(), ask, |number, result| {
        traffic.check(number, result)
    })
}
