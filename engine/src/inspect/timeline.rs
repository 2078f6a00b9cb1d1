//! Histories and events as people read them.

use std::fmt::{self, Display, Formatter};

use super::History;
use crate::model::failure::cut;
use crate::model::{AttemptEnd, Ending, EventKind, Interruption};

const LINE_BYTES_MAX: usize = 300;

/// One line for each event: its position, its time and what happened.
impl Display for History {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.events().iter().enumerate().try_for_each(|(position, event)| {
            let text = cut(event.kind.to_string(), LINE_BYTES_MAX).replace(char::is_control, " ");
            writeln!(f, "{position:>4}  {:<27}  {text}", event.at.to_string())
        })
    }
}

impl Display for EventKind {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Started(start) => write!(f, "started `{}` with {}", start.workflow, start.input),
            Self::Began => write!(f, "began"),
            Self::BuildChanged { build } => write!(f, "taken up by build `{build}`"),
            Self::ActivityCalled { op, name, input, .. } => {
                write!(f, "op {op}: called `{name}` with {input}")
            }
            Self::AttemptStarted { op, attempt } => write!(f, "op {op}: attempt {attempt} started"),
            Self::ProgressReported { op, progress } => write!(f, "op {op}: progress {progress}"),
            Self::JobSubmitted { op, handle, .. } => write!(f, "op {op}: submitted job {handle}"),
            Self::AttemptEnded { op, end, .. } => write!(f, "op {op}: attempt {end}"),
            Self::RetryScheduled { op, until } => write!(f, "op {op}: will be retried at {until}"),
            Self::RetryDue { op } => write!(f, "op {op}: retry due"),
            Self::TimerStarted { op, until } => write!(f, "op {op}: sleeping until {until}"),
            Self::TimerFired { op } => write!(f, "op {op}: timer fired"),
            Self::ChildCalled { op, child } => {
                write!(
                    f,
                    "op {op}: called child `{}` as `{}` with {}",
                    child.workflow, child.id, child.input
                )
            }
            Self::ChildStarted { op } => write!(f, "op {op}: child started"),
            Self::SignalSent { op, to, name, value } => {
                write!(f, "op {op}: sent `{name}` to `{to}` with {value}")
            }
            Self::OperationCancelling { op } => write!(f, "op {op}: asked to stop"),
            Self::OperationCompleted { op, output } => {
                write!(f, "op {op}: completed with {output}")
            }
            Self::OperationFailed { op, failure } if failure.is_cancelled() => {
                write!(f, "op {op}: {failure}")
            }
            Self::OperationFailed { op, failure } => write!(f, "op {op}: failed: {failure}"),
            Self::ValueRecorded { name, value } => write!(f, "side effect `{name}` gave {value}"),
            Self::Patched { name, .. } => write!(f, "took patch `{name}`"),
            Self::SignalReceived { name, value, .. } => {
                write!(f, "signal `{name}` came with {value}")
            }
            Self::SignalSetAside { signal, reason } => {
                write!(f, "set event {signal} aside: {reason}")
            }
            Self::UpdateAccepted { name, input, .. } => {
                write!(f, "update `{name}` came with {input}")
            }
            Self::UpdateAnswered { update, output } => {
                write!(f, "answered event {update} with {output}")
            }
            Self::CancelRequested => write!(f, "asked to cancel"),
            Self::MessageDelivered { message } => write!(f, "message {message} delivered"),
            Self::Stalled { stall, .. } => write!(f, "stalled: {stall}"),
            Self::Paused { .. } => write!(f, "paused"),
            Self::Resumed => write!(f, "resumed"),
            Self::Forked { from } => write!(f, "forked from `{from}`"),
            Self::Closed(ending) => write!(f, "{ending}"),
            Self::LateResult { op, attempt, output } => {
                write!(f, "op {op}: attempt {attempt} succeeded too late, with {output}")
            }
            Self::ResultDropped { op } => write!(f, "op {op}: the code never read the result"),
            Self::SignalsUnread { signals, is_certain } => {
                let verb = if *is_certain { "did not read" } else { "may not have read" };
                let positions: Vec<_> = signals.iter().map(u32::to_string).collect();
                match &positions[..] {
                    [only] => write!(f, "{verb} the signal of event {only}"),
                    all => write!(f, "{verb} the signals of events {}", all.join(", ")),
                }
            }
            Self::JobStopping { op, handle, .. } => write!(f, "op {op}: stopping job {handle}"),
            Self::JobStopped { op, failure: None, .. } => write!(f, "op {op}: job told to stop"),
            Self::JobStopped { op, failure: Some(failure), .. } => {
                write!(f, "op {op}: job could not be stopped: {failure}")
            }
            Self::CodeLagging { .. } => {
                f.write_str("the code is slow, so other runs go on meanwhile")
            }
            Self::CodeCaughtUp => f.write_str("the code has caught up"),
            Self::CallHeld { op } => write!(f, "op {op}: waits for hung attempts to return"),
            Self::Reseeded { .. } => write!(f, "draws its own random numbers from here"),
            Self::UpdateFailed { update, failure } => write!(f, "event {update} failed: {failure}"),
            Self::Enqueued { .. } => f.write_str("waits for a place in its queue"),
            Self::Admitted => f.write_str("has a place in its queue"),
            Self::Rewound { from, .. } => write!(f, "rewound from run {from}"),
        }
    }
}

impl Display for AttemptEnd {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Succeeded => "succeeded",
            Self::Failed(failure) => return write!(f, "failed: {failure}"),
            Self::Interrupted(Interruption::Crash) => "interrupted by a crash",
            Self::Interrupted(Interruption::Shutdown) => "interrupted by a shutdown",
            Self::Interrupted(Interruption::Fork) => "left behind by a fork or a rewind",
            Self::Withdrawn => "withdrawn before it began",
            Self::Cancelled => "cancelled",
            Self::Superseded => "superseded",
        })
    }
}

impl Display for Ending {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Completed(output) => write!(f, "completed with {output}"),
            Self::Failed(failure) => write!(f, "failed: {failure}"),
            Self::Terminated(reason) => write!(f, "terminated: {reason}"),
            Self::Continued(run) => write!(f, "continued as run {run}"),
            Self::Rewound(run) => write!(f, "rewound, and goes on as run {run}"),
            Self::Cancelled | Self::TimedOut => write!(f, "{}", self.status()),
        }
    }
}
