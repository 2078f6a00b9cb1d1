//! What a build would do to the runs that it has found open.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Stall, StallKind};

const CAUSES_MAX: usize = 100;
const EXAMPLES_MAX: usize = 10;

/// How far an engine has got with [checking its open runs](crate::Client::build_check), and what it
/// has found. It prints as a report.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BuildCheck {
    /// Whether every run has been checked.
    pub is_finished: bool,
    /// How many have been checked so far.
    pub runs: u64,
    /// How many of those will stall when they next wake.
    pub broken: u64,
    /// Why, the commonest first. At most 100 causes are listed.
    pub causes: Vec<StallCause>,
}

/// The runs of one workflow that would stall for the same reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StallCause {
    /// The workflow's name.
    pub workflow: String,
    /// The stall of the first of them.
    pub stall: Stall,
    /// How many they are.
    pub runs: u64,
    /// The ids of up to 10.
    pub examples: Vec<String>,
}

impl BuildCheck {
    /// Counts a run that would stall, and says whether its cause is a new one.
    pub(crate) fn add_broken(&mut self, workflow: &str, id: &str, stall: &Stall) -> bool {
        self.broken += 1;
        let own = essence(stall);
        let is_same = |it: &StallCause| it.workflow == workflow && essence(&it.stall) == own;
        let known = self.causes.iter().position(is_same);
        let index = known.unwrap_or(self.causes.len());
        if index == CAUSES_MAX {
            return false;
        }
        if known.is_none() {
            let (workflow, stall) = (workflow.into(), stall.clone());
            self.causes.push(StallCause { workflow, stall, runs: 0, examples: Vec::new() });
        }
        let cause = &mut self.causes[index];
        cause.runs += 1;
        cause.examples.extend((cause.examples.len() < EXAMPLES_MAX).then(|| id.into()));
        self.causes.sort_by_key(|cause| std::cmp::Reverse(cause.runs));
        known.is_none()
    }
}

/// A stall without what differs from run to run, such as positions, ids and values. That leaves the
/// names in its message, and the line of code.
fn essence(stall: &Stall) -> (StallKind, Vec<&str>) {
    let parts: Vec<_> = stall.message.split('`').collect();
    let names = parts.chunks_exact(2).filter(|it| !it[0].ends_with(" id ")).map(|it| it[1]);
    let lines = stall.message.split(' ').filter(|word| word.contains(".rs:"));
    (stall.kind, names.chain(lines).collect())
}

impl fmt::Display for BuildCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let so_far = if self.is_finished { "" } else { " checked so far" };
        write!(f, "{} of {} open runs{so_far} will stall", self.broken, self.runs)?;
        self.causes.iter().try_for_each(|StallCause { workflow, stall, runs, examples }| {
            write!(f, "\n  {runs} of `{workflow}`: {stall}\n    such as {}", examples.join(", "))
        })
    }
}
