//! How long small runs wait while others do something heavy.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use musher::Binary;
use musher_bench::workflows::{COLLECTED, COLLECTOR, REVERSER, SLUGGARD};
use musher_bench::{Ids, Traffic, keep_in_flight};

use crate::figures::{Figures, Latencies};
use crate::options::Options;
use crate::rig::Rig;

const SLUGGARDS: u64 = 5;
/// For each byte of `--bytes`, which makes 1.5 seconds by default.
const SLUGGARD_NANOS: u64 = 1500;

pub(super) fn bystander(rig: &Rig, options: &Options) -> Result<Figures> {
    let (engine, ids, count, bytes) = (&rig.engine, Ids::fresh(), options.steps(), options.bytes());
    let collector = engine.start(COLLECTOR, ids.get(0), (count, bytes)).wait()?;
    collector.result().wait()?;
    rig.settle()?;
    // A finished run has no future, so a query replays all of it.
    let replay = beside(rig, "replay", || {
        let collected = collector.query(COLLECTED, ()).wait()?;
        ensure!(collected == count, "the replay found {collected} of {count} orders");
        Ok(())
    })?;

    let time = Duration::from_nanos(SLUGGARD_NANOS * bytes as u64);
    let dawdle = |number| engine.run(SLUGGARD, ids.get(1 + number), time);
    let slow_code = beside(rig, "slow_code", || {
        keep_in_flight(SLUGGARDS, SLUGGARDS as usize, dawdle, |_, ()| Ok(()))
    })?;

    let mut noise = Binary(vec![0; 64 * bytes]);
    fastrand::fill(&mut noise);
    let disk_before = rig.disk_bytes()?;
    let large_value = beside(rig, "large_value", || {
        let reversed = engine.run(REVERSER, ids.get(1 + SLUGGARDS), noise.clone()).wait()?;
        ensure!(reversed.iter().eq(noise.iter().rev()), "the bytes came back wrong");
        Ok(())
    })?;
    let stored = rig.disk_bytes()?.saturating_sub(disk_before) as f64 / (2 * noise.len()) as f64;
    Ok(replay.and(slow_code).and(large_value).with("stored_per_binary_byte", stored))
}

/// Runs chains one at a time for as long as the work takes, and reports the longest.
fn beside(rig: &Rig, name: &str, work: impl FnOnce() -> Result<()> + Send) -> Result<Figures> {
    let (traffic, mut latencies, began) =
        (Traffic::new(&rig.engine, 3), Latencies::new()?, Instant::now());
    std::thread::scope(|scope| {
        let working = scope.spawn(work);
        while latencies.count() == 0 || !working.is_finished() {
            let number = latencies.count();
            latencies.time(|| traffic.run_one(number))?;
        }
        working.join().map_err(|_| anyhow!("the work panicked"))?
    })?;
    Ok(Figures::new()
        .with(&format!("{name}_ms"), began.elapsed().as_secs_f64() * 1e3)
        .with(&format!("{name}_wait_ms"), latencies.quantile_ms(1.0)))
}
