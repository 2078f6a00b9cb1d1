//! What real values cost.

use anyhow::{Result, ensure};
use musher_bench::order::Order;
use musher_bench::workflows::{AGENT, ORDER};
use musher_bench::{Ids, keep_in_flight};

use crate::figures::Figures;
use crate::options::Options;
use crate::process::{Stopwatch, bytes_written};
use crate::rig::Rig;

/// The engine and its baseline take turns, so that both meet the same moods of the machine.
const ROUNDS: u64 = 5;

pub(super) fn values(rig: &Rig, options: &Options) -> Result<Figures> {
    let (bytes, steps) = (options.bytes(), options.steps());
    let per_round = options.workflows().div_ceil(ROUNDS);
    let check = |number, order: Order| {
        ensure!(order.is(number, bytes, steps), "order {number} came back wrong");
        Ok(())
    };
    let (written_before, disk_before) = (bytes_written(), rig.disk_bytes()?);
    let (mut seconds, mut cpu, mut serde_cpu) = (0.0, Some(0.0), Some(0.0));
    let add =
        |total: Option<f64>, watch: Stopwatch| Some(total? + watch.cpu_us_per(per_round * ROUNDS)?);
    for _ in 0..ROUNDS {
        let watch = Stopwatch::start();
        (0..per_round).try_for_each(|n| check(n, without_engine(Order::new(n, bytes), steps)?))?;
        serde_cpu = add(serde_cpu, watch);

        let (watch, ids) = (Stopwatch::start(), Ids::fresh());
        let run = |n| rig.engine.run(ORDER, ids.get(n), (Order::new(n, bytes), steps));
        keep_in_flight(per_round, options.in_flight(), run, check)?;
        rig.settle()?;
        seconds += watch.elapsed().as_secs_f64();
        cpu = add(cpu, watch);
    }
    let workflows = per_round * ROUNDS;
    let input_bytes = serde_json::to_vec(&Order::new(0, bytes))?.len() as f64;
    let per_input_byte = |bytes: u64| bytes as f64 / (workflows as f64 * input_bytes);
    let written = bytes_written().zip(written_before).map(|(after, before)| after - before);
    Ok(Figures::new()
        .with("workflows", workflows)
        .with("input_bytes", input_bytes)
        .with("workflows_per_s", workflows as f64 / seconds)
        .with("cpu_us_per_workflow", cpu)
        .with("serde_us_per_workflow", serde_cpu)
        .with("cpu_against_serde", cpu.zip(serde_cpu).map(|(cpu, serde)| cpu / serde))
        .with("written_per_input_byte", written.map(per_input_byte))
        .with(
            "stored_per_input_byte",
            per_input_byte(rig.disk_bytes()?.saturating_sub(disk_before)),
        ))
}

/// The same changes, with a round trip through JSON wherever the engine passes the value on.
fn without_engine(order: Order, steps: u64) -> serde_json::Result<Order> {
    let pass_on = |order: Order| serde_json::from_slice::<Order>(&serde_json::to_vec(&order)?);
    let step = |order, _| pass_on(pass_on(order)?.changed());
    pass_on((0..steps).try_fold(pass_on(order)?, step)?)
}

pub(super) fn agent(rig: &Rig, options: &Options) -> Result<Figures> {
    let (turns, bytes) = (options.steps(), options.bytes());
    let (watch, disk_before) = (Stopwatch::start(), rig.disk_bytes()?);
    let transcript = rig.engine.run(AGENT, Ids::fresh().get(0), (turns, bytes)).wait()?;
    ensure!(transcript >= turns as usize * bytes, "the transcript has only {transcript} bytes");
    rig.settle()?;
    Ok(Figures::new()
        .with("transcript_mb", transcript as f64 / 1e6)
        .with("seconds", watch.elapsed().as_secs_f64())
        .with("disk_mb", rig.disk_bytes()?.saturating_sub(disk_before) as f64 / 1e6))
}
