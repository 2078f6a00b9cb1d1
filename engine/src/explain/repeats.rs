//! Why an activity ran more than once.

use super::style::when;
use super::{Attempt, Finding, Step, Style};
use crate::model::{AttemptEnd, FailureKind, Interruption};

/// The first attempt is always told, and this many of the latest.
const LATEST: usize = 3;

pub(super) fn why(step: &Step, style: &dyn Style) -> Finding {
    let count = step.attempts.last().map_or(0, |attempt| attempt.number);
    let mut sentences =
        vec![format!("`{}` (op {}) has had {count} attempts.", step.title(), step.op.unwrap_or(0))];
    let latest = step.attempts.len().saturating_sub(LATEST).max(1);
    let mut previous = 0;
    for attempt in step.attempts.iter().take(1).chain(step.attempts.iter().skip(latest)) {
        if attempt.number > previous + 1 {
            sentences.push(format!("The timeline has those before attempt {}.", attempt.number));
        }
        sentences.extend([beginning(attempt), end(attempt, style)]);
        previous = attempt.number;
    }
    if !step.attempts.iter().any(Attempt::is_inherited) {
        sentences.push("All of them share one idempotency key.".into());
    }
    Finding::new(sentences.join(" "), [])
}

fn beginning(Attempt { number, build, start, .. }: &Attempt) -> String {
    let build = if build.is_empty() { String::new() } else { format!(" under build `{build}`") };
    let retry = if *number > 1 { " was a retry, not a replay, and" } else { "" };
    format!("Attempt {number}{retry} began at {}{build}.", when(*start))
}

fn end(attempt: &Attempt, style: &dyn Style) -> String {
    const UNKNOWN: &str = "so its effect may have happened";
    let Some(ending) = &attempt.ending else { return "It has not ended.".into() };
    let at = when(attempt.end.unwrap_or(attempt.start));
    match ending {
        AttemptEnd::Failed(failure) if matches!(failure.kind(), FailureKind::TimedOut(_)) => {
            format!("It was given up on at {at} ({failure}), {UNKNOWN}.")
        }
        AttemptEnd::Failed(failure) => {
            format!("It failed at {at}: {}.", style.excerpt(failure).trim_end_matches('.'))
        }
        AttemptEnd::Interrupted(Interruption::Crash) => format!(
            "The engine stopped before any result was recorded, {UNKNOWN}; it had restarted by {at}."
        ),
        AttemptEnd::Interrupted(Interruption::Shutdown) => {
            format!("The engine shut down at {at} before any result was recorded, {UNKNOWN}.")
        }
        AttemptEnd::Interrupted(_) => {
            format!("It belongs to the run that this one was forked from, {UNKNOWN}.")
        }
        AttemptEnd::Superseded => format!("An operator gave up on it at {at}, {UNKNOWN}."),
        AttemptEnd::Withdrawn => "It was withdrawn before any of its code ran.".into(),
        AttemptEnd::Succeeded => format!("It succeeded at {at}."),
        _ => format!("It was {ending} at {at}."),
    }
}
