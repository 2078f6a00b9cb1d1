//! Many streams, each with a reader.

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use futures_util::stream::select_all;
use musher::Timestamp;
use musher_bench::Ids;
use musher_bench::workflows::{SPEAKER, TOKEN_PAUSE, TOKENS};

use crate::figures::{Figures, Latencies};
use crate::options::Options;
use crate::process::Stopwatch;
use crate::rig::Rig;

/// An item's latency is from its `emit` to its reader.
pub(super) fn streams(rig: &Rig, options: &Options) -> Result<Figures> {
    let (streams, ids) = (options.workflows(), Ids::fresh());
    let each =
        u32::try_from(u128::from(options.seconds.unwrap_or(30)) * 1000 / TOKEN_PAUSE.as_millis())?;
    let (watch, syncs_before, mut latencies) = (Stopwatch::start(), rig.syncs(), Latencies::new()?);
    let starts: Vec<_> =
        (0..streams).map(|it| rig.engine.start(SPEAKER, ids.get(it), each)).collect();
    let mut feeds = Vec::new();
    for (reader, start) in starts.into_iter().enumerate() {
        feeds.push(start.wait()?.feed(TOKENS, None).map(move |item| (reader, item)));
    }
    let (mut expected, mut items) = (vec![0; feeds.len()], select_all(feeds));
    while let Some((reader, item)) = pollster::block_on(items.next()) {
        let (number, emitted_at) = item?.value;
        ensure!(number == expected[reader], "a reader got item {number}, not {}", expected[reader]);
        expected[reader] += 1;
        latencies.record(Timestamp::now().since(emitted_at));
    }
    ensure!(expected.iter().all(|count| *count == each), "a reader missed the last items");
    let items = latencies.count();
    let syncs = rig.syncs().zip(syncs_before).map(|(after, before)| after - before);
    let figures = Figures::new()
        .with_rate("items_per_s", items, watch.elapsed())
        .with_latencies(&latencies)
        .with("cpu_us_per_item", watch.cpu_us_per(items))
        .with("items_per_sync", syncs.map(|syncs| items as f64 / syncs as f64));
    rig.settle()?;
    Ok(figures.with("bytes_per_item", rig.disk_bytes()? as f64 / items as f64))
}
