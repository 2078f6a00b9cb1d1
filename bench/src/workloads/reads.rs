//! Reading from a store that holds many runs.

use anyhow::{Result, ensure};
use musher::{Cursor, EventKind, Filter, Status};
use musher_bench::Traffic;

use crate::figures::{Figures, Latencies};
use crate::options::Options;
use crate::rig::Rig;

const READS: u64 = 200;
const PAGE: usize = 50;
/// Matches one id in sixteen.
const PREFIX_BYTES: usize = "order-0".len();

pub(super) fn reads(rig: &Rig, options: &Options) -> Result<Figures> {
    let (client, workflows) = (&rig.engine, options.workflows());
    let traffic = Traffic::new(client, options.steps());
    traffic.run(workflows, options.in_flight())?;
    rig.settle()?;

    let any_run = || client.by_id(traffic.ids.get(fastrand::u64(..workflows)));
    let history_ms = median_ms(any_run, |run| {
        let history = run.history().wait()?;
        let last = history.events().last().map(|event| &event.kind);
        ensure!(matches!(last, Some(EventKind::Closed(_))), "`{}` has no end", run.id());
        Ok(())
    })?;

    let list = |filter: Result<Filter>| anyhow::Ok(client.list(filter?, PAGE).wait()?.runs);
    let page_ms = |filter: &dyn Fn() -> Result<Filter>| {
        median_ms(filter, |filter| {
            ensure!(!list(filter)?.is_empty(), "a page that should have runs is empty");
            Ok(())
        })
    };
    let from_anywhere = || {
        let run = any_run().info().wait()?;
        // One past the run, so that the page has at least that run.
        let key = musher::RunKey(run.key.0 + 1);
        Ok(Filter::all().after(Cursor::new(run.id, key)))
    };
    let by_prefix = || Ok(Filter::all().id_prefix(&any_run().id()[..PREFIX_BYTES]));
    let failed = || Ok(Filter::all().status(Status::Failed));
    let no_match_ms = median_ms(failed, |filter| {
        ensure!(list(filter)?.is_empty(), "some runs have failed");
        Ok(())
    })?;
    Ok(Figures::new()
        .with("workflows", workflows)
        .with("history_ms", history_ms)
        .with("first_page_ms", page_ms(&|| Ok(Filter::all()))?)
        .with("any_page_ms", page_ms(&from_anywhere)?)
        .with("prefix_page_ms", page_ms(&by_prefix)?)
        .with("empty_page_ms", no_match_ms))
}

/// Times `read` alone, on something new from `prepare` each time.
fn median_ms<T>(prepare: impl Fn() -> T, read: impl Fn(T) -> Result<()>) -> Result<f64> {
    let mut latencies = Latencies::new()?;
    for _ in 0..READS {
        let prepared = prepare();
        latencies.time(|| read(prepared))?;
    }
    Ok(latencies.quantile_ms(0.5))
}
