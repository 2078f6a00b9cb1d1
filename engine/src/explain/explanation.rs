//! What a run is waiting for and why, in plain sentences.

use musher_storage::{Status, Summary};
use serde::{Deserialize, Serialize};

use super::style::when;
use super::{Finding, Remedy, State, Step, StepKind, Style, dropped, repeats, waits};
use crate::inspect::{History, Replayer};
use crate::model::{Ending, Error, Event, EventKind, Stall, StallKind};
use crate::projection::RunInfo;
use crate::workflow::Interests;

/// A fan-out can have thousands.
const FINDINGS_MAX: usize = 20;

/// A run, in plain sentences.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Explanation {
    /// Where it stands, and why.
    pub summary: Finding,
    /// The results and signals that reached no code.
    pub dropped: Vec<Finding>,
    /// What it is waiting for.
    pub waits: Vec<Finding>,
    /// Why activities ran more than once, the latest first.
    pub repeats: Vec<Finding>,
    /// The queries that its code answers, if the code could be asked.
    pub queries: Vec<String>,
    /// The updates that its code takes, if the code could be asked.
    pub updates: Vec<String>,
}

impl Replayer {
    /// Says in plain sentences where the run stands after these events, what it is waiting for, and
    /// why an activity ran more than once.
    ///
    /// It replays the workflow's code on this thread to learn which signals that awaits, if it is
    /// [safe](Self::interests) to.
    pub fn explain(&self, history: &History, style: &dyn Style) -> Result<Explanation, Error> {
        explain(history, self.interests(history).ok(), style)
    }
}

/// `interests` is what the run's code is open to, if that is known.
fn explain(
    history: &History,
    interests: Option<Interests>,
    style: &dyn Style,
) -> Result<Explanation, Error> {
    let (run, steps) = (history.info()?, history.steps(style));
    let mut open: Vec<_> = steps.iter().filter(|it| it.op.is_some() && it.end.is_none()).collect();
    open.sort_by_key(|step| !matches!(step.state, State::Interrupted | State::Retrying));
    let mut waits = some(&open, "operations are open", |step| {
        let usual = waits::on_step(step, history, &run);
        Finding { text: style.wait(step).unwrap_or(usual.text), ..usual }
    });
    if matches!(run.status, Status::Running | Status::Retrying) {
        waits.extend(waits::on_messages(interests.as_ref(), open.is_empty()));
    }
    let repeated: Vec<_> = steps.iter().rev().filter(|step| step.attempts.len() > 1).collect();
    let repeats = some(&repeated, "calls ran more than once", |step| repeats::why(step, style));
    let dropped = history.dropped_outcomes();
    let dropped = some(&dropped, "outcomes reached no code", |it| dropped::describe(it, style));
    let Interests { queries, updates, .. } = interests.unwrap_or_default();
    let summary = summary(&run, history, &steps, style);
    Ok(Explanation { summary, dropped, waits, repeats, queries, updates })
}

fn some<T>(items: &[T], what: &str, describe: impl Fn(&T) -> Finding) -> Vec<Finding> {
    let rest = items.len().saturating_sub(FINDINGS_MAX);
    let rest = (rest > 0).then(|| Finding::new(format!("{rest} more {what}."), []));
    items.iter().take(FINDINGS_MAX).map(describe).chain(rest).collect()
}

fn summary(run: &RunInfo, history: &History, steps: &[Step], style: &dyn Style) -> Finding {
    let since = |wanted: fn(&EventKind) -> bool| {
        let latest = history.events().iter().rfind(|event| wanted(&event.kind));
        when(latest.map_or(run.started_at, |event| event.at))
    };
    let reason = run.reason.as_deref().unwrap_or_default();
    let (mut text, remedy) = match run.status {
        Status::Stalled => {
            let since = since(|kind| matches!(kind, EventKind::Stalled { .. }));
            let (advice, remedy) = match run.stall {
                Some(StallKind::Interrupted) => ("It waits for an operator to decide.", None),
                Some(StallKind::Crashing) => {
                    ("It waits for an operator or another build.", Some(Remedy::Resume))
                }
                _ => ("It is tried again whenever the engine opens.", Some(Remedy::Resume)),
            };
            (format!("The run has been stalled since {since}: {reason}. {advice}"), remedy)
        }
        Status::Paused => {
            let since = since(|kind| matches!(kind, EventKind::Paused { .. }));
            let text = format!(
                "An operator paused the run at {since}. Results, signals and timers are still \
                 recorded, but its code and new attempts are held back."
            );
            let stall = history.latest_stall().map(|it| format!(" It is also stalled: {it}."));
            (text + &stall.unwrap_or_default(), Some(Remedy::Resume))
        }
        Status::Scheduled => ("The run is recorded, and has yet to begin.".into(), None),
        Status::Queued => {
            let since = since(|kind| matches!(kind, EventKind::Enqueued { .. }));
            let queue = run.labels.get(Summary::QUEUE).map_or("", String::as_str);
            (format!("The run has waited for a place in the queue `{queue}` since {since}."), None)
        }
        Status::Retrying => ("The run is retrying an activity that failed.".into(), None),
        Status::Running => (format!("The run has been open since {}.", when(run.started_at)), None),
        _ => match failed_child(history, steps) {
            Some(id) => {
                let text = ending(run, history, style);
                let text =
                    format!("{}. That came from its child `{id}`.", text.trim_end_matches('.'));
                (text, Some(Remedy::Explain { id: id.into() }))
            }
            None => (ending(run, history, style), None),
        },
    };
    if run.status.is_open() {
        text.extend(history.events().iter().filter_map(|event| circumstance(event, run.status)));
    }
    let signal = history.latest_stall().filter(|_| run.status == Status::Stalled);
    let skip = signal.and_then(Stall::signal).map(|position| Remedy::SkipSignal { position });
    Finding::new(text, remedy.into_iter().chain(skip))
}

/// A sentence, with its leading space, for an event that bears on how an open run will end.
fn circumstance(event: &Event, status: Status) -> Option<String> {
    match &event.kind {
        EventKind::Started(start) => {
            let begins = start.not_before.filter(|_| status == Status::Scheduled);
            let begins = begins.map(|time| {
                let limit = "or later if the engine is at its limit of `busy_runs`";
                format!(" It is due at {}, {limit}.", when(time))
            });
            let ends = start.deadline.map(|time| format!(" It times out at {}.", when(time)));
            Some(begins.into_iter().chain(ends).collect())
        }
        EventKind::CancelRequested if matches!(status, Status::Stalled | Status::Paused) => {
            let until =
                if status == Status::Paused { "it is resumed" } else { "the stall is mended" };
            Some(format!(
                " It was asked to cancel at {}, but its code cannot clean up until {until}. To end it \
                 without that, terminate it.",
                when(event.at)
            ))
        }
        EventKind::CancelRequested => Some(format!(
            " It was asked to cancel at {}, and its code has not finished yet.",
            when(event.at)
        )),
        _ => None,
    }
}

/// The child whose failure the run has ended with, perhaps in other words around it.
fn failed_child<'a>(history: &History, steps: &'a [Step]) -> Option<&'a str> {
    let kind_at =
        |position: Option<u32>| history.events().get(position? as usize).map(|it| &it.kind);
    let Some(EventKind::Closed(Ending::Failed(own))) =
        kind_at(history.info().ok()?.closing_position())
    else {
        return None;
    };
    let is_cause = |step: &&Step| {
        step.kind == StepKind::Child
            && matches!(kind_at(step.end_position), Some(EventKind::OperationFailed { failure, .. })
                if own.message().contains(failure.message()))
    };
    steps.iter().rfind(is_cause)?.other_run.as_deref()
}

fn ending(run: &RunInfo, history: &History, style: &dyn Style) -> String {
    let closing = run.closing_position().and_then(|at| history.events().get(at as usize));
    let at = when(run.closed_at.unwrap_or(run.started_at));
    match closing.map(|event| &event.kind) {
        Some(EventKind::Closed(Ending::Failed(failure))) => {
            format!("The run failed at {at}: {failure}")
        }
        Some(EventKind::Closed(Ending::Terminated(reason))) => {
            format!("The run was terminated at {at}: {reason}")
        }
        Some(EventKind::Closed(Ending::Completed(result))) => {
            format!("The run completed at {at} with {}.", style.excerpt(result))
        }
        Some(EventKind::Closed(Ending::Cancelled)) => format!("The run was cancelled at {at}."),
        Some(EventKind::Closed(Ending::Continued(_))) => {
            format!("The run handed over to a new one with the same id at {at}.")
        }
        Some(EventKind::Closed(Ending::Rewound(_))) => {
            format!("The run was rewound at {at}, and a new one with the same id carries on.")
        }
        _ => format!("The run {} at {at}.", run.status),
    }
}
