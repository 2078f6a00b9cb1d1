//! How fast workflows run: many at once, one at a time, long, and wide.

use anyhow::{Result, ensure};
use musher_bench::workflows::FAN_OUT;
use musher_bench::{Ids, Traffic};

use crate::figures::{Figures, Latencies};
use crate::options::Options;
use crate::process::Stopwatch;
use crate::rig::Rig;

pub(super) fn chain(rig: &Rig, options: &Options) -> Result<Figures> {
    let (workflows, bytes_before) = (options.workflows(), rig.disk_bytes()?);
    let watch = Stopwatch::start();
    Traffic::new(&rig.engine, options.steps()).run(workflows, options.in_flight())?;
    rig.settle()?;
    Ok(Figures::new()
        .with("workflows", workflows)
        .with_rate("workflows_per_s", workflows, watch.elapsed())
        .with("cpu_us_per_workflow", watch.cpu_us_per(workflows))
        .with("bytes_per_workflow", rig.disk_bytes()?.saturating_sub(bytes_before) / workflows))
}

pub(super) fn latency(rig: &Rig, options: &Options) -> Result<Figures> {
    let (workflows, syncs_before) = (options.workflows(), rig.syncs());
    let (traffic, mut latencies) = (Traffic::new(&rig.engine, options.steps()), Latencies::new()?);
    for number in 0..workflows {
        latencies.time(|| traffic.run_one(number))?;
    }
    rig.settle()?;
    let syncs = rig.syncs().zip(syncs_before).map(|(after, before)| after - before);
    Ok(Figures::new()
        .with("workflows", workflows)
        .with_latencies(&latencies)
        .with("syncs_per_workflow", syncs.map(|syncs| syncs as f64 / workflows as f64)))
}

pub(super) fn long(rig: &Rig, options: &Options) -> Result<Figures> {
    let traffic = Traffic::new(&rig.engine, options.steps());
    one_at_a_time(rig, options, |number| traffic.run_one(number))
}

pub(super) fn fan_out(rig: &Rig, options: &Options) -> Result<Figures> {
    let (ids, width) = (Ids::fresh(), options.steps());
    let expected = width * (width + 1) / 2;
    one_at_a_time(rig, options, |number| {
        let sum = rig.engine.run(FAN_OUT, ids.get(number), width).wait()?;
        ensure!(sum == expected, "a fan-out of {width} gave {sum}, not {expected}");
        Ok(())
    })
}

fn one_at_a_time(rig: &Rig, options: &Options, run: impl Fn(u64) -> Result<()>) -> Result<Figures> {
    let (workflows, steps, watch) = (options.workflows(), options.steps(), Stopwatch::start());
    (0..workflows).try_for_each(run)?;
    rig.settle()?;
    let elapsed = watch.elapsed();
    Ok(Figures::new()
        .with("steps", steps)
        .with("seconds_per_workflow", elapsed.as_secs_f64() / workflows as f64)
        .with("cpu_us_per_step", watch.cpu_us_per(workflows * steps))
        .with_rate("steps_per_s", workflows * steps, elapsed))
}
