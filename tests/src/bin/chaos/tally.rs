//! Counts what was done, shows progress, and prints the report.

use std::collections::BTreeMap;
use std::fmt::Display;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::ledger::{Entry, Violation};

pub struct Tally {
    seed: u64,
    rounds_wanted: u64,
    rounds: u64,
    workflows: u64,
    counts: BTreeMap<String, u64>,
    figures: BTreeMap<String, u128>,
    progress: ProgressBar,
}

impl Tally {
    pub fn new(seed: u64, rounds_wanted: u64) -> Self {
        let style = ProgressStyle::with_template("{bar:40} {pos}/{len} rounds, {msg}, {eta} left");
        let progress = ProgressBar::new(rounds_wanted);
        progress.set_style(style.expect("the template should be valid"));
        let (counts, figures) = Default::default();
        Self { seed, rounds_wanted, rounds: 0, workflows: 0, counts, figures, progress }
    }

    pub fn is_complete(&self) -> bool {
        self.rounds >= self.rounds_wanted
    }

    pub fn count_round(&mut self) {
        self.rounds += 1;
        self.progress.set_position(self.rounds);
        self.progress.set_message(format!("{} workflows", self.workflows));
        // A log has no terminal to draw on.
        if self.progress.is_hidden() && self.rounds.is_multiple_of(100) {
            eprintln!("{}/{} rounds", self.rounds, self.rounds_wanted);
        }
    }

    pub fn count_workflow(&mut self) {
        self.workflows += 1;
    }

    pub fn count(&mut self, what: impl Into<String>) {
        *self.counts.entry(what.into()).or_default() += 1;
    }

    pub fn measure(&mut self, what: impl Into<String>, figure: u128) {
        self.figures.insert(what.into(), figure);
    }

    pub fn say(&self, news: impl Display) {
        self.progress.suspend(|| eprintln!("{news}"));
    }

    pub fn note(&mut self, entry: &Entry) {
        match entry {
            Entry::Ordered(_) => self.count_workflow(),
            Entry::Refused { .. } => {
                self.workflows = self.workflows.saturating_sub(1);
                self.count("starts refused for lack of room");
            }
            Entry::Acknowledged { .. } => self.count("answers to clients"),
            Entry::BackedUp(_) => self.count("backups taken under load and restored"),
            Entry::Charged { .. } => self.count("charges at the bank"),
            Entry::Shown { receipts, .. } if !receipts.is_empty() => {
                self.count("runs with charges shown as dropped");
            }
            Entry::Committed => self.count("commits"),
            Entry::Executed(execution) if execution.attempt > 1 => self.count("activities rerun"),
            Entry::Dying(moment) => self.count(format!("kills {}", moment.name())),
            Entry::Panicked(_) => self.count("panics that the host survived"),
            Entry::Pardoned => self.count("runs resumed after being blamed for kills"),
            _ => {}
        }
    }

    pub fn report(self, violation: Option<&Violation>, as_json: bool) {
        self.progress.finish_and_clear();
        let Self { seed, rounds, workflows, counts, figures, .. } = self;
        let violations = usize::from(violation.is_some());
        if as_json {
            let report = json!({
                "rounds": rounds,
                "workflows": workflows,
                "violations": violations,
                "seed": seed,
                "counts": counts,
                "figures": figures,
                "violation": violation,
            });
            return println!("{report}");
        }
        for (what, count) in counts {
            println!("{count:>9}  {what}");
        }
        for (what, figure) in figures {
            println!("{figure:>9}  {what}");
        }
        if let Some(violation) = violation {
            println!("\nVIOLATION in round {rounds}. {violation}");
        }
        println!("\n{rounds} rounds, {workflows} workflows, {violations} violations, seed {seed}");
    }
}
