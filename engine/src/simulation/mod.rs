//! Deterministic simulation: real shards, executors, dispatchers and routing on one thread, in a
//! world of simulated stores, leases, clocks, workers and callers that a seed decides entirely.
//!
//! `SIMULATION_SEEDS=0..100000` runs those seeds in place of the usual few. `SIMULATION_SEEDS=7`
//! runs that one, and prints its ledger.

mod background;
mod build;
mod callers;
mod checks;
mod coverage;
mod dice;
mod engines;
mod errands;
mod faults;
mod group;
mod ledger;
mod playing;
mod port;
mod requests;
mod scenes;
mod service;
mod shards;
mod store;
mod storm;
mod workers;
mod workload;
mod world;

use std::ops::Range;

use musher_worker::catch_panic;

use self::checks::Violation;
use self::coverage::Coverage;
use self::faults::Plant;
use self::world::World;

const USUAL_SEEDS: Range<u64> = 0..250;
const FAILURES_SHOWN: usize = 20;

fn simulate(seed: u64, plant: Option<Plant>) -> (World, Vec<Violation>) {
    let mut world = World::new(seed, plant);
    let violations = match catch_panic(|| world.run()) {
        Ok(()) => checks::all(&world),
        Err(problem) => vec![Violation { check: "no panic", problem }],
    };
    (world, violations)
}

fn chosen_seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SIMULATION_SEEDS") else { return USUAL_SEEDS };
    let number = |text: &str| text.parse().expect("SIMULATION_SEEDS is like `7` or `0..1000`");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn every_promise_holds_under_every_fault() {
    let seeds = chosen_seeds();
    let count = seeds.end.saturating_sub(seeds.start);
    let (mut coverage, mut failures) = (Coverage::default(), Vec::new());
    let (mut runs, mut events, mut restarts) = (0, 0, 0);
    for seed in seeds {
        let (World { ledger, coverage: faults, .. }, violations) = simulate(seed, None);
        if count == 1 {
            println!("{ledger}");
        }
        coverage.add(&faults, &ledger);
        runs += ledger.runs.len();
        events += ledger.runs.values().map(|run| run.entries.len()).sum::<usize>();
        restarts += ledger.tenures.len();
        failures.extend(violations.iter().map(|violation| format!("seed {seed}: {violation}")));
        if failures.len() >= FAILURES_SHOWN {
            break;
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    println!("{count} seeds: {runs} runs, {events} events, {restarts} shards opened, no violation");
    if count != 1 {
        assert_eq!(coverage.missing(), [""; 0], "these were never exercised; run more seeds");
    }
}

#[test]
fn every_promise_holds_in_rare_situations() {
    let situations = [
        (2991, "a batch meets two runs of one chain"),
        (20009, "a run is loaded for an alarm that it no longer has"),
        (88973, "a replaced shard loads a run whose calls have ended since"),
        (229055, "a queued start is answered just after a handover"),
        (376880, "a child's start is sent again after its result has come"),
        (440054, "a handover waits only for a slot that is then taken back"),
        (540074, "the last free slot goes to a stop that is no longer needed"),
    ];
    for (seed, situation) in situations {
        let violations: Vec<_> = simulate(seed, None).1.iter().map(Violation::to_string).collect();
        assert_eq!(violations, [""; 0], "seed {seed}: {situation}");
    }
}

#[test]
fn a_seed_reproduces_its_simulation_exactly() {
    let ledger = |seed| simulate(seed, None).0.ledger.to_string();
    for seed in 0..5 {
        assert_eq!(ledger(seed), ledger(seed));
        assert_ne!(ledger(seed), ledger(seed + 1));
    }
}

#[track_caller]
fn assert_caught(plant: Plant, check: &str) {
    let catches = |seed| simulate(seed, Some(plant)).1.iter().any(|it| it.check == check);
    assert!(USUAL_SEEDS.into_iter().any(catches), "`{check}` did not catch {plant:?}");
}

#[test]
fn a_reply_before_its_commit_is_caught() {
    assert_caught(Plant::ReplyBeforeCommit, "acknowledged");
}

#[test]
fn a_lost_commit_is_caught() {
    assert_caught(Plant::LostCommit, "kept");
}

#[test]
fn a_repeated_activity_is_caught() {
    assert_caught(Plant::RepeatedActivity, "once");
}

#[test]
fn an_accepted_stale_result_is_caught() {
    assert_caught(Plant::StaleResult, "outcomes");
}

#[test]
fn a_charge_that_leaves_no_trace_is_caught() {
    assert_caught(Plant::IgnoredLateResult, "bank");
}

#[test]
fn shards_that_each_count_the_threads_or_keep_the_queues_are_caught() {
    assert_caught(Plant::SlotsPerShard, "slots");
    assert_caught(Plant::SlotsPerShard, "queues");
}
