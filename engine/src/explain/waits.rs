//! What an open run is waiting for.

use musher_storage::Status;

use super::style::when;
use super::{Finding, Remedy, State, Step, StepKind};
use crate::inspect::History;
use crate::model::EventKind;
use crate::projection::RunInfo;
use crate::workflow::Interests;

pub(super) fn on_step(step: &Step, history: &History, run: &RunInfo) -> Finding {
    let (name, since) = (&step.name, when(step.start));
    let other = step.other_run.as_deref().unwrap_or_default();
    match step.kind {
        StepKind::Activity => on_activity(step, history, run),
        StepKind::Timer => {
            let until = when(step.until.unwrap_or(step.start));
            Finding::new(format!("A timer, set at {since}, fires at {until}."), [])
        }
        StepKind::Child => Finding::new(
            format!("Its child `{other}`, a run of `{name}` called at {since}, has not ended."),
            [Remedy::Explain { id: other.into() }],
        ),
        _ => Finding::new(format!("Its signal `{name}` is on its way to `{other}`."), []),
    }
}

fn on_activity(step: &Step, history: &History, run: &RunInfo) -> Finding {
    let op = step.op.unwrap_or_default();
    let call = format!("`{}` (op {op})", step.title());
    let latest = step.attempts.last();
    let number = latest.map_or(0, |attempt| attempt.number);
    let began = when(latest.map_or(step.start, |attempt| attempt.start));
    let note = step.note.as_deref().unwrap_or_default();
    let next = next_attempt(step, history, run);
    let mut text = match step.state {
        State::Running => format!(
            "Attempt {number} of {call} was handed out at {began}, and has not reported its end."
        ),
        State::Elsewhere => format!(
            "Attempt {number} of {call} submitted a job to another system at {began}, and waits \
             for its result."
        ),
        State::Interrupted => format!(
            "Attempt {number} of {call} began at {began} and was {note}, so its effect may or may \
             not have happened. {next}"
        ),
        State::Succeeded => {
            format!("{call} has succeeded, and the code has yet to take its result.")
        }
        _ if number == 0 => format!("{call} was called at {began}. {next}"),
        _ => format!("Attempt {number} of {call} {}. {next}", note.trim_end_matches('.')),
    };
    if step.is_cancelling {
        text.push_str(" It has been asked to stop, and the run waits until it reports its end.");
    }
    // It is what an operator looks for in the other system.
    if latest.is_some_and(|attempt| !attempt.is_inherited()) {
        text.extend(
            history.idempotency_key(op).map(|key| format!(" Its idempotency key is `{key}`.")),
        );
    }
    let is_under_way = matches!(step.state, State::Running | State::Elsewhere);
    let retry = (number > 0).then_some(Remedy::Retry { op, after_attempt: number });
    Finding {
        is_under_way,
        ..Finding::new(text, retry.into_iter().chain([Remedy::Complete { op }]))
    }
}

fn next_attempt(step: &Step, history: &History, run: &RunInfo) -> String {
    if matches!(run.status, Status::Paused | Status::Stalled) {
        return format!("No attempt begins while the run is {}.", run.status);
    }
    if let Some(until) = step.until {
        return format!("The next attempt is due at {}.", when(until));
    }
    if step.is_held {
        return "It was held back by its activity's hung attempts, and waits for its turn. The engine's health says whether they still hang.".into();
    }
    let queue = match history.events().get(step.position as usize).map(|event| &event.kind) {
        Some(EventKind::ActivityCalled { policy: Some(policy), .. }) => policy.queue_name(),
        _ => None,
    };
    match queue {
        Some(queue) => format!("It waits for its turn in the queue `{queue}`."),
        None => "It waits for a free worker.".into(),
    }
}

/// History does not record a wait for a message, so only the code can name it.
pub(super) fn on_messages(interests: Option<&Interests>, is_all: bool) -> Vec<Finding> {
    let signals = interests.into_iter().flat_map(|interests| &interests.signals);
    let on_signal = |name: &String| {
        let text = format!("It is waiting for the signal `{name}`.");
        let example = interests.and_then(|it| it.examples.get(name)).cloned();
        Finding { example, ..Finding::new(text, [Remedy::Signal { name: name.clone() }]) }
    };
    let mut findings: Vec<_> = signals.map(on_signal).collect();
    if findings.is_empty() && is_all {
        let text = "No activity, timer or child is open. Unless its code is about to take a step, it \
                    is waiting for a signal, an update or a request to cancel.";
        findings.push(Finding::new(text.into(), []));
    }
    let Some(Interests { updates, unread_signals, .. }) = interests else { return findings };
    for (words, names) in
        [("It takes the updates", updates), ("Its code has not read the signals", unread_signals)]
    {
        if !names.is_empty() {
            findings.push(Finding::new(format!("{words} `{}`.", names.join("`, `")), []));
        }
    }
    findings
}
