//! Gathering a run's events into steps, each with a start and an end.

use std::collections::HashMap;

use musher_storage::Timestamp;
use serde::{Deserialize, Serialize};

use super::Style;
use crate::inspect::History;
use crate::model::{AttemptEnd, Event, EventKind, Failure, FailureKind, OnParentClose};

/// A call can be retried for ever, so only its first and latest attempts are kept.
const ATTEMPTS_MAX: usize = 20;

/// Something that a run did or that happened to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Step {
    /// What sort of step it is.
    pub kind: StepKind,
    /// The name of its activity, workflow or message.
    pub name: String,
    /// The Oozie node or DAG task that it is for.
    pub node: Option<String>,
    /// The number of its operation, if the code waits for it.
    pub op: Option<u32>,
    /// The position of its first event, which holds its input.
    pub position: u32,
    /// The position of its last event, which holds its outcome.
    pub end_position: Option<u32>,
    /// Where it stands.
    pub state: State,
    /// When it began.
    #[cfg_attr(feature = "schemars", schemars(with = "super::style::Time"))]
    pub start: Timestamp,
    /// When it ended.
    #[cfg_attr(feature = "schemars", schemars(with = "Option<super::style::Time>"))]
    pub end: Option<Timestamp>,
    /// When its timer fires, or its next attempt is due.
    #[cfg_attr(feature = "schemars", schemars(with = "Option<super::style::Time>"))]
    pub until: Option<Timestamp>,
    /// The id of its child, or of the run that it signals.
    pub other_run: Option<String>,
    /// The beginning of its latest value, progress or failure.
    pub note: Option<String>,
    /// Its first attempt, and up to 19 of the latest.
    pub attempts: Vec<Attempt>,
    #[serde(skip)]
    pub(super) is_cancelling: bool,
    #[serde(skip)]
    pub(super) is_held: bool,
    /// What becomes of it if the run ends first.
    #[serde(skip)]
    state_at_close: Option<State>,
}

/// The sorts of [`Step`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// A call of an activity.
    Activity,
    /// A sleep.
    Timer,
    /// A child workflow.
    Child,
    /// A signal to another run.
    SignalSent,
    /// A signal to this run.
    Signal,
    /// An update.
    Update,
    /// A time during which the run was paused or stalled.
    Halt,
    /// A request to cancel, a fork or a change of build.
    Mark,
}

/// Where a [`Step`] or an [`Attempt`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// Waiting for its turn or its time.
    Waiting,
    /// Under way.
    Running,
    /// Its job is under way in another system.
    Elsewhere,
    /// It failed, and waits to be tried again.
    Retrying,
    /// It ended well.
    Succeeded,
    /// It failed.
    Failed,
    /// It was cut short, so its effect may or may not have happened.
    Interrupted,
    /// It was given up on.
    Cancelled,
    /// It is a child that was ended by force.
    Terminated,
    /// It is a child that was left to go on when the run ended.
    Abandoned,
}

/// One attempt at an activity.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Attempt {
    /// Counts the call's attempts from 1.
    pub number: u32,
    /// The build of the service that ran it.
    pub build: String,
    /// Where it stands.
    pub state: State,
    /// When it began, or was handed out if that is all that is known.
    #[cfg_attr(feature = "schemars", schemars(with = "super::style::Time"))]
    pub start: Timestamp,
    /// When its end was reported or noticed.
    #[cfg_attr(feature = "schemars", schemars(with = "Option<super::style::Time>"))]
    pub end: Option<Timestamp>,
    /// How it ended, in words.
    pub outcome: Option<String>,
    #[serde(skip)]
    pub(super) ending: Option<AttemptEnd>,
    #[serde(skip)]
    before_fork: bool,
}

impl Attempt {
    /// Whether it was made by the run that this one was forked from, under that run's key.
    pub(super) fn is_inherited(&self) -> bool {
        self.before_fork
    }
}

impl History {
    /// What the run did and what happened to it, in order of start.
    pub fn steps(&self, style: &dyn Style) -> Vec<Step> {
        let mut gathered = Gathered::default();
        (0..).zip(self.events()).for_each(|(position, event)| gathered.add(position, event, style));
        gathered.steps
    }
}

#[derive(Default)]
struct Gathered {
    steps: Vec<Step>,
    /// The index of each operation that has no outcome yet.
    open: HashMap<u32, usize>,
    halts: Vec<usize>,
    build: String,
}

impl Gathered {
    fn add(&mut self, position: u32, event: &Event, style: &dyn Style) {
        match &event.kind {
            EventKind::Started(start) => self.build = start.build.to_string(),
            EventKind::BuildChanged { build, .. } => self.build = build.to_string(),
            EventKind::Resumed | EventKind::Admitted => self.end_halts(position, event.at),
            kind if kind.ends_copy() => {
                self.end_halts(position, event.at);
                let attempts = self.steps.iter_mut().flat_map(|step| &mut step.attempts);
                attempts.for_each(|attempt| attempt.before_fork = true);
            }
            EventKind::Closed(_) => {
                self.end_halts(position, event.at);
                for (_, index) in self.open.drain() {
                    let step = &mut self.steps[index];
                    step.finish(
                        step.state_at_close.unwrap_or(State::Cancelled),
                        position,
                        event.at,
                    );
                }
            }
            _ => self.advance(position, event, style),
        }
        if let Some(step) = Step::begun_by(position, event, style) {
            self.open.extend(step.op.map(|op| (op, self.steps.len())));
            self.halts.extend((step.kind == StepKind::Halt).then_some(self.steps.len()));
            self.steps.push(step);
        }
    }

    fn end_halts(&mut self, position: u32, at: Timestamp) {
        for index in self.halts.drain(..) {
            let halt = &mut self.steps[index];
            halt.finish(halt.state, position, at);
        }
    }

    fn advance(&mut self, position: u32, event: &Event, style: &dyn Style) {
        let Some(op) = operation_of(&event.kind) else { return };
        let Some(step) = self.open.get(&op).map(|index| &mut self.steps[*index]) else { return };
        step.advance(position, event, style, &self.build);
        if step.end.is_some() {
            self.open.remove(&op);
        }
    }
}

/// The open operation that an event moves on.
fn operation_of(event: &EventKind) -> Option<u32> {
    match event {
        EventKind::AttemptStarted { op, .. }
        | EventKind::ProgressReported { op, .. }
        | EventKind::JobSubmitted { op, .. }
        | EventKind::AttemptEnded { op, .. }
        | EventKind::RetryScheduled { op, .. }
        | EventKind::RetryDue { op, .. }
        | EventKind::CallHeld { op, .. }
        | EventKind::TimerFired { op, .. }
        | EventKind::ChildStarted { op, .. }
        | EventKind::OperationCancelling { op, .. }
        | EventKind::OperationCompleted { op, .. }
        | EventKind::OperationFailed { op, .. } => Some(*op),
        _ => None,
    }
}

impl Step {
    /// What people know it by.
    pub(super) fn title(&self) -> &str {
        self.node.as_deref().unwrap_or(&self.name)
    }

    fn begun_by(position: u32, event: &Event, style: &dyn Style) -> Option<Self> {
        let open = |kind, name: &str, op| Self {
            kind,
            name: name.into(),
            node: None,
            op,
            position,
            end_position: None,
            state: State::Waiting,
            start: event.at,
            end: None,
            until: None,
            other_run: None,
            note: None,
            attempts: Vec::new(),
            is_cancelling: false,
            is_held: false,
            state_at_close: None,
        };
        let mark = |kind, name: &str, note| Self {
            state: State::Succeeded,
            end: Some(event.at),
            note,
            ..open(kind, name, None)
        };
        Some(match &event.kind {
            EventKind::ActivityCalled { op, name, input, .. } => {
                Self { node: style.node(name, input), ..open(StepKind::Activity, name, Some(*op)) }
            }
            EventKind::TimerStarted { op, until, .. } => {
                Self { until: Some(*until), ..open(StepKind::Timer, "timer", Some(*op)) }
            }
            EventKind::ChildCalled { op, child, .. } => Self {
                other_run: Some(child.id.to_string()),
                state_at_close: match child.on_parent_close {
                    OnParentClose::Terminate => Some(State::Terminated),
                    OnParentClose::Abandon => Some(State::Abandoned),
                    OnParentClose::Cancel => None,
                },
                ..open(StepKind::Child, &child.workflow, Some(*op))
            },
            EventKind::SignalSent { op, to, name, .. } => Self {
                other_run: Some(to.to_string()),
                ..open(StepKind::SignalSent, name, Some(*op))
            },
            EventKind::SignalReceived { name, value, .. } => {
                mark(StepKind::Signal, name, Some(style.excerpt(value)))
            }
            EventKind::UpdateAccepted { name, input, .. } => {
                mark(StepKind::Update, name, Some(style.excerpt(input)))
            }
            EventKind::Enqueued { .. } => open(StepKind::Halt, "queued", None),
            EventKind::Paused { .. } => open(StepKind::Halt, "paused", None),
            EventKind::Stalled { stall, .. } => Self {
                state: State::Failed,
                note: Some(style.excerpt(stall)),
                ..open(StepKind::Halt, "stalled", None)
            },
            EventKind::CancelRequested
            | EventKind::Forked { .. }
            | EventKind::Rewound { .. }
            | EventKind::UpdateFailed { .. }
            | EventKind::LateResult { .. }
            | EventKind::ResultDropped { .. }
            | EventKind::BuildChanged { .. } => {
                mark(StepKind::Mark, &style.excerpt(&event.kind), None)
            }
            _ => return None,
        })
    }

    fn advance(&mut self, position: u32, event: &Event, style: &dyn Style, build: &str) {
        match &event.kind {
            EventKind::AttemptStarted { attempt, .. } => {
                self.begin_attempt(*attempt, build, event.at)
            }
            EventKind::AttemptEnded { began, reported, end, .. } => {
                self.end_attempt(*began, reported.unwrap_or(event.at), end, style);
            }
            EventKind::ProgressReported { progress, .. } => {
                self.note = Some(format!("progress: {}", style.excerpt(progress)));
            }
            EventKind::JobSubmitted { .. } => self.state = State::Elsewhere,
            EventKind::RetryScheduled { until, .. } => {
                (self.state, self.until) = (State::Retrying, Some(*until));
            }
            EventKind::RetryDue { .. } => (self.state, self.until) = (State::Waiting, None),
            EventKind::OperationCancelling { .. } => self.is_cancelling = true,
            EventKind::CallHeld { .. } => self.is_held = true,
            EventKind::ChildStarted { .. } => self.state = State::Running,
            EventKind::TimerFired { .. } => self.finish(State::Succeeded, position, event.at),
            EventKind::OperationCompleted { output, .. } => {
                self.note = Some(style.excerpt(output));
                self.finish(State::Succeeded, position, event.at);
            }
            EventKind::OperationFailed { failure, .. } => {
                self.note = Some(style.excerpt(failure));
                self.finish(State::after(failure), position, event.at);
            }
            _ => {}
        }
    }

    fn begin_attempt(&mut self, number: u32, build: &str, start: Timestamp) {
        if self.attempts.len() == ATTEMPTS_MAX {
            self.attempts.remove(1);
        }
        let (state, build) = (State::Running, build.into());
        self.attempts.push(Attempt {
            number,
            build,
            state,
            start,
            end: None,
            outcome: None,
            ending: None,
            before_fork: false,
        });
        (self.state, self.until, self.is_held) = (state, None, false);
    }

    fn end_attempt(
        &mut self,
        began: Option<Timestamp>,
        at: Timestamp,
        end: &AttemptEnd,
        style: &dyn Style,
    ) {
        let Some(attempt) = self.attempts.last_mut().filter(|it| it.end.is_none()) else { return };
        attempt.state = match end {
            AttemptEnd::Succeeded => State::Succeeded,
            AttemptEnd::Failed(failure) => State::after(failure),
            AttemptEnd::Interrupted(_) => State::Interrupted,
            _ => State::Cancelled,
        };
        (attempt.start, attempt.end) = (began.unwrap_or(attempt.start), Some(at));
        (attempt.outcome, attempt.ending) = (Some(style.excerpt(end)), Some(end.clone()));
        self.note.clone_from(&attempt.outcome);
        self.state =
            if attempt.state == State::Interrupted { State::Interrupted } else { State::Waiting };
    }

    fn finish(&mut self, state: State, position: u32, at: Timestamp) {
        (self.state, self.end_position, self.end) = (state, Some(position), Some(at));
    }
}

impl State {
    fn after(failure: &Failure) -> Self {
        match failure.kind() {
            FailureKind::Cancelled => Self::Cancelled,
            FailureKind::Terminated => Self::Terminated,
            _ => Self::Failed,
        }
    }
}
