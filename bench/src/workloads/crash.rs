//! Restarting after `kill -9`.
//!
//! This program runs itself twice: as a victim that fills the store, then as its successor.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use musher::{Client, EventKind, Filter, Pending, Status};
use musher_bench::order::Order;
use musher_bench::workflows::{CHAIN, KEEPER, SLEEPER, WAITER};
use musher_bench::{Ids, Traffic, keep_in_flight};

use crate::figures::Figures;
use crate::options::{Options, Workload};
use crate::process::{Stopwatch, peak_rss_mib};
use crate::rig::{Place, Rig};

const IDLE_TIME: Duration = Duration::from_secs(2);
/// How long `restart` lets the victim work on, so that the store has a backlog when it is killed.
const BUSY_TIME: Duration = Duration::from_millis(500);

pub(super) fn supervise(options: &Options, place: &Place) -> Result<Figures> {
    // A store that cannot be used is best reported from here.
    drop(place.open()?);
    let mut victim = Process::spawn("victim", options, place)?;
    let filled = victim.report()?;
    if options.workload == Workload::Restart {
        std::thread::sleep(BUSY_TIME);
    }
    drop(victim);

    let began = Instant::now();
    let mut successor = Process::spawn("successor", options, place)?;
    let restarted = successor.report()?.with("restart_ms", began.elapsed().as_secs_f64() * 1e3);
    // Its second report says that nothing was lost.
    let memory = successor.report()?.only("restarted_rss_mib");
    Ok(filled.and(restarted).and(memory))
}

pub(super) fn victim(rig: &Rig, options: &Options) -> Result<Figures> {
    let report = |figures: Figures| {
        let figures = figures.with("workflows", options.workflows());
        println!("{}", figures.with("rss_mib", peak_rss_mib()).to_json());
    };
    // If its supervisor dies first, it must not run on.
    std::thread::spawn(|| {
        _ = std::io::stdin().read_line(&mut String::new());
        std::process::exit(1);
    });
    if options.workload != Workload::Restart {
        report(park(rig, options)?);
        loop {
            std::thread::park();
        }
    }
    let traffic = || Traffic::new(&rig.engine, options.steps());
    traffic().run(options.workflows(), options.in_flight())?;
    report(Figures::new());
    traffic().run(u64::MAX, options.in_flight()).map(|()| Figures::new())
}

fn park(rig: &Rig, options: &Options) -> Result<Figures> {
    let (workflows, ids, watch) = (options.workflows(), Ids::fresh(), Stopwatch::start());
    let (engine, in_flight) = (&rig.engine, options.in_flight());
    let order = |number| Order::new(number, options.bytes());
    match (options.workload, options.bytes()) {
        (Workload::Waiting, _) => {
            start(workflows, in_flight, |n| engine.start(WAITER, ids.get(n), order(n)))
        }
        (_, 0) => start(workflows, in_flight, |n| engine.start(SLEEPER, ids.get(n), ())),
        _ => start(workflows, in_flight, |n| engine.start(KEEPER, ids.get(n), order(n))),
    }?;
    wait_until_asleep(&rig.engine, &ids.get(workflows - 1))?;
    rig.settle()?;
    let figures = Figures::new().with_rate("parked_per_s", workflows, watch.elapsed());
    Ok(figures.with("idle_cpu_percent", Stopwatch::cpu_percent_over(IDLE_TIME)))
}

fn start<T>(count: u64, in_flight: usize, send: impl FnMut(u64) -> Pending<T>) -> Result<()> {
    keep_in_flight(count, in_flight, send, |_, _| Ok(()))
}

/// Runs begin in the order started, so when the last has set its timer or made its call, all have.
pub(super) fn wait_until_asleep(client: &Client, id: &str) -> Result<()> {
    let mut events = client.by_id(id).events();
    let mut next = || events.wait()?.with_context(|| format!("`{id}` ended without sleeping"));
    while !matches!(next()?.kind, EventKind::TimerStarted { .. } | EventKind::ActivityCalled { .. })
    {
    }
    Ok(())
}

pub(super) fn successor(rig: &Rig, options: &Options) -> Result<Figures> {
    Traffic::new(&rig.engine, options.steps()).run_one(0)?;
    println!("{}", Figures::new().to_json());
    // Runs with work in hand are loaded behind the first result.
    if options.workload == Workload::Waiting {
        while Stopwatch::cpu_percent_over(BUSY_TIME).is_some_and(|percent| percent > 10.0) {}
    }
    let figures = Figures::new().with("restarted_rss_mib", peak_rss_mib());

    let survivors = match options.workload {
        Workload::Restart => Filter::all().workflow(CHAIN.name()).status(Status::Completed),
        _ => Filter::all().status(Status::Running),
    };
    let (found, expected) = (count(&rig.engine, survivors)?, options.workflows());
    ensure!(found >= expected, "{found} of {expected} runs are there after the restart");
    Ok(figures)
}

fn count(client: &Client, mut filter: Filter) -> Result<u64> {
    let mut count = 0;
    loop {
        let page = client.list(filter.clone(), 10_000).wait()?;
        count += page.runs.len() as u64;
        let Some(cursor) = page.next else { return Ok(count) };
        filter = filter.after(cursor);
    }
}

/// Another copy of this program. Dropping it kills it with `SIGKILL`.
struct Process {
    child: Child,
    reports: Box<dyn BufRead>,
}

impl Process {
    fn spawn(role: &str, options: &Options, place: &Place) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(std::env::args_os().skip(1)).args(["--role", role]);
        if !options.json {
            command.arg("--json");
        }
        if options.store.is_none() {
            command.arg("--store").arg(place.path());
        }
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = child.stdout.take().context("the child process has no output")?;
        Ok(Self { child, reports: Box::new(BufReader::new(output)) })
    }

    fn report(&mut self) -> Result<Figures> {
        let mut line = String::new();
        ensure!(self.reports.read_line(&mut line)? > 0, "the child process ended early");
        Ok(Figures::from_json(&line)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
