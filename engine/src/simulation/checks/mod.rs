//! The checkers. Each holds one promise against the ledger of a finished simulation.

/// Ends a check with a problem, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($problem:tt)+) => {
        if !$condition {
            return Err(format!($($problem)+));
        }
    };
}

mod acknowledged;
mod bank;
mod children;
mod errands;
mod finished;
mod kept;
mod messages;
mod once;
mod outcomes;
mod queues;
mod replay;
mod retries;
mod schedule;
mod slots;
mod stalls;
mod stops;
mod storage_failure;
mod taps;
mod timers;

use std::fmt;

use super::ledger::{Entry, Ledger, RunRecord};
use super::world::World;
use crate::model::{EventKind, Policy};
use crate::work::OpId;

type Checked = Result<(), String>;

pub(super) struct Violation {
    pub(super) check: &'static str,
    pub(super) problem: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` fails: {}", self.check, self.problem)
    }
}

/// The first problem that each checker finds.
pub(super) fn all(world: &World) -> Vec<Violation> {
    let (ledger, store) = (&world.ledger, &world.database.memory);
    let (calls, workflows) = (calls(ledger), &world.engines[0].port.service.workflows);
    let checks = [
        ("acknowledged", acknowledged::check(ledger)),
        ("kept", kept::check(ledger, store)),
        ("once", once::check(ledger)),
        ("retries", retries::check(ledger, &calls)),
        ("outcomes", outcomes::check(ledger, &calls)),
        ("stalls", stalls::check(ledger)),
        ("replay", replay::check(ledger, store, workflows)),
        ("storage failure", storage_failure::check(ledger)),
        ("bank", bank::check(ledger, workflows)),
        ("stops", stops::check(ledger, &calls)),
        ("queues", queues::check(ledger, &calls)),
        ("slots", slots::check(ledger)),
        ("schedule", schedule::check(ledger)),
        ("timers", timers::check(ledger, &calls)),
        ("messages", messages::check(ledger)),
        ("children", children::check(ledger)),
        ("errands", errands::check(ledger, store)),
        ("batches", taps::check_batches(ledger)),
        ("outbox", taps::check_outbox(ledger, &world.tables.borrow())),
        ("finished", finished::check(ledger, world.is_at_rest)),
    ];
    let failed =
        |(check, checked): (_, Checked)| Some(Violation { check, problem: checked.err()? });
    checks.into_iter().filter_map(failed).collect()
}

/// An activity call and its events.
struct Call<'a> {
    run: &'a RunRecord,
    id: OpId,
    policy: Policy,
    entries: Vec<&'a Entry>,
}

impl fmt::Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "operation {} of run {}", self.id.op, self.id.run)
    }
}

fn calls(ledger: &Ledger) -> Vec<Call<'_>> {
    let mut calls = Vec::new();
    for run in ledger.runs.values() {
        for (op, entries) in run.operations() {
            if let EventKind::ActivityCalled { policy, .. } = entries[0].kind() {
                let policy = policy.as_deref().cloned().unwrap_or_default();
                calls.push(Call { run, id: OpId { run: run.key, op }, policy, entries });
            }
        }
    }
    calls
}

/// Whether these events of a call leave it with a job out.
fn is_elsewhere(entries: &[&Entry]) -> bool {
    let latest = entries.iter().rev().find_map(|entry| match entry.kind() {
        EventKind::JobSubmitted { .. } => Some(true),
        EventKind::AttemptEnded { .. } => Some(false),
        _ => None,
    });
    latest.unwrap_or(false)
}
