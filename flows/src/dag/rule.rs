//! Whether a task runs, given the tasks before it.

use serde::{Deserialize, Serialize};

use crate::NodeState;

/// Airflow's trigger rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TriggerRule {
    AllSuccess,
    AllFailed,
    AllDone,
    AllDoneMinOneSuccess,
    AllDoneSetupSuccess,
    AllSkipped,
    OneSuccess,
    OneFailed,
    OneDone,
    NoneFailed,
    #[serde(alias = "none_failed_or_skipped")]
    NoneFailedMinOneSuccess,
    NoneSkipped,
    #[serde(alias = "dummy")]
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Run,
    Wait,
    Skip,
    UpstreamFailed,
}

/// How the tasks straight before one stand.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    total: usize,
    succeeded: usize,
    failed: usize,
    upstream_failed: usize,
    skipped: usize,
}

impl Tally {
    pub(super) fn of(states: impl ExactSizeIterator<Item = NodeState>) -> Self {
        let mut tally = Self { total: states.len(), ..Self::default() };
        states.for_each(|state| tally.count(state));
        tally
    }

    pub(super) fn add_pending(&mut self, count: usize) {
        self.total += count;
    }

    pub(super) fn is_done(self) -> bool {
        self.succeeded + self.failed + self.upstream_failed + self.skipped == self.total
    }

    /// Notes that one of them has come to this state.
    pub(super) fn count(&mut self, state: NodeState) {
        match state {
            NodeState::Succeeded => self.succeeded += 1,
            NodeState::Failed | NodeState::Killed => self.failed += 1,
            NodeState::UpstreamFailed => self.upstream_failed += 1,
            NodeState::Skipped => self.skipped += 1,
            _ => {}
        }
    }
}

impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            total: self.total + other.total,
            succeeded: self.succeeded + other.succeeded,
            failed: self.failed + other.failed,
            upstream_failed: self.upstream_failed + other.upstream_failed,
            skipped: self.skipped + other.skipped,
        }
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), std::ops::Add::add)
    }
}

impl TriggerRule {
    /// Whether some task before must come to a certain state, so that having none is not enough.
    pub(super) fn needs_one(self) -> bool {
        matches!(
            self,
            Self::OneSuccess | Self::OneFailed | Self::OneDone | Self::NoneFailedMinOneSuccess
        )
    }

    /// As in Airflow, a verdict comes as soon as it is certain that the task will or will not run.
    pub(super) fn verdict(self, tally: Tally) -> Verdict {
        use Verdict::{Run, Skip, UpstreamFailed, Wait};
        let Tally { total, succeeded, failed, upstream_failed, skipped } = tally;
        let failures = failed + upstream_failed;
        let once_done = |verdict| if tally.is_done() { verdict } else { Wait };
        match self {
            _ if total == 0 => Run,
            Self::Always => Run,
            Self::AllSuccess | Self::NoneFailed | Self::NoneFailedMinOneSuccess if failures > 0 => {
                UpstreamFailed
            }
            Self::AllSuccess | Self::NoneSkipped | Self::AllDoneMinOneSuccess if skipped > 0 => {
                Skip
            }
            Self::AllFailed if succeeded + skipped > 0 => Skip,
            Self::AllSkipped if succeeded + failures > 0 => Skip,
            Self::NoneFailedMinOneSuccess | Self::OneSuccess if skipped == total => Skip,
            Self::OneSuccess if succeeded > 0 => Run,
            Self::OneFailed if failures > 0 => Run,
            Self::OneDone if succeeded + failed > 0 => Run,
            Self::OneSuccess | Self::AllDoneMinOneSuccess if succeeded == 0 => {
                once_done(UpstreamFailed)
            }
            Self::OneFailed | Self::OneDone => once_done(Skip),
            _ => once_done(Run),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize)]
    struct Case {
        rule: TriggerRule,
        upstream: Vec<NodeState>,
        verdict: Verdict,
    }

    #[test]
    #[ignore = "needs ../shared"]
    fn verdicts_agree_with_airflow() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/airflow/trigger-rules.jsonl");
        let text = std::fs::read_to_string(path).unwrap().replace("\"success\"", "\"succeeded\"");
        assert!(!text.is_empty());
        for line in text.lines() {
            let Case { rule, upstream, verdict } = serde_json::from_str(line).unwrap();
            assert_eq!(rule.verdict(Tally::of(upstream.into_iter())), verdict, "{line}");
        }
    }
}
