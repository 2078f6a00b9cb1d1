//! One tenant's backlog of queued runs, and another tenant behind it.

use anyhow::{Result, ensure};
use musher::{Filter, Status};
use musher_bench::workflows::{CHAIN, GATE, OPEN, TENANT_PLACES, TENANTS};
use musher_bench::{Ids, Traffic, keep_in_flight};

use crate::figures::Figures;
use crate::options::Options;
use crate::process::{Stopwatch, rss_mib};
use crate::rig::Rig;

const LATECOMERS: u64 = 3;

/// Gates hold every place until the backlog is complete.
pub(super) fn queued(rig: &Rig, options: &Options) -> Result<Figures> {
    let (client, backlog) = (&*rig.engine, options.workflows());
    let gate =
        |number| client.launch(GATE, format!("gate-{number}"), ()).queue(TENANTS).priority(1);
    let gates: Result<Vec<_>, _> = (0..TENANT_PLACES).map(|it| gate(it).start().wait()).collect();
    let traffic = Traffic { client, ids: Ids::fresh(), steps: options.steps() };
    let start = |number| {
        let launch = client.launch(CHAIN, traffic.ids.get(number), (number, traffic.steps));
        launch.queue(TENANTS).queue_key(if number < backlog { "large" } else { "small" }).start()
    };
    let filling = Stopwatch::start();
    keep_in_flight(backlog + LATECOMERS, options.in_flight(), start, |_, _| Ok(()))?;
    let figures = Figures::new().with_rate("queued_per_s", backlog, filling.elapsed());
    let waiting = client.count(Filter::all().status(Status::Queued)).wait()?;
    ensure!(waiting == backlog + LATECOMERS, "only {waiting} runs are queued");
    let figures = figures.with("backlog_rss_mib", rss_mib());

    let draining = Stopwatch::start();
    let opened: Vec<_> = gates?.iter().map(|gate| gate.signal(OPEN, ())).collect();
    opened.into_iter().try_for_each(musher::Pending::wait)?;
    let result = |number| client.handle(CHAIN, traffic.ids.get(number)).result();
    (backlog..backlog + LATECOMERS).try_for_each(|it| traffic.check(it, result(it).wait()?))?;
    let figures = figures.with("other_tenant_ms", draining.elapsed().as_secs_f64() * 1000.0);
    keep_in_flight(backlog, options.in_flight(), result, |number, it| traffic.check(number, it))?;
    rig.settle()?;
    Ok(figures.with_rate("workflows_per_s", backlog, draining.elapsed()))
}
