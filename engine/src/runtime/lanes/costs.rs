//! Telling beforehand which turns would hold up other runs.

use std::sync::Arc;
use std::time::Duration;

use musher_storage::RunKey;
use rustc_hash::FxHashMap;

use crate::model::EventKind;
use crate::workflow::Activation;

/// Either takes about ten milliseconds to replay.
const REPLAY_EVENTS_MAX: usize = 20_000;
const REPLAY_BYTES_MAX: usize = 4 << 20;

/// A busy machine can make any one turn take this long, so it takes three to count.
const LONG_TURN: Duration = Duration::from_millis(20);
const SLOW_TURN: Duration = Duration::from_millis(100);

/// A workflow counts as slow from this score. Each quick turn takes one off.
const SLOW_SCORE: u32 = 64;
const SCORE_MAX: u32 = 2 * SLOW_SCORE;
const LONG_TURN_SCORE: u32 = SLOW_SCORE * 3 / 8;

/// A turn that has begun.
pub(super) struct Turn {
    pub(super) run: RunKey,
    pub(super) id: Arc<str>,
    pub(super) workflow: Arc<str>,
    /// Whether its length is that of a history, which is no fault of the code.
    pub(super) is_long_replay: bool,
    pub(super) is_whole: bool,
    pub(super) is_costly: bool,
}

impl Turn {
    /// One that is expected to hold nobody up.
    pub(super) fn quick(activation: &Activation) -> Self {
        Self {
            run: activation.run,
            id: activation.id.clone(),
            workflow: activation.workflow.clone(),
            is_long_replay: false,
            is_whole: activation.is_whole(),
            is_costly: false,
        }
    }
}

/// The workflows whose turns have lately been long.
#[derive(Default)]
pub(super) struct SlowWorkflows(FxHashMap<Arc<str>, u32>);

impl SlowWorkflows {
    pub(super) fn contains(&self, workflow: &str) -> bool {
        !self.0.is_empty() && self.0.get(workflow).is_some_and(|score| *score >= SLOW_SCORE)
    }

    /// Hears that a turn has outlasted the watchdog's patience.
    pub(super) fn note_overrun(&mut self, turn: &Turn) {
        self.0.insert(turn.workflow.clone(), SCORE_MAX);
    }

    pub(super) fn note_turn(&mut self, turn: &Turn, took: Duration) {
        if turn.is_long_replay {
            return;
        }
        if took >= SLOW_TURN {
            let (run, workflow, ms) = (&*turn.id, &*turn.workflow, took.as_millis() as u64);
            tracing::warn!(
                run,
                workflow,
                ms,
                "workflow code is slow; move its work into an activity"
            );
            metrics::counter!("musher_slow_turns_total", "workflow" => turn.workflow.clone())
                .increment(1);
            self.note_overrun(turn);
        } else if took >= LONG_TURN {
            let score = self.0.entry(turn.workflow.clone()).or_default();
            *score = SCORE_MAX.min(*score + LONG_TURN_SCORE);
        } else if !self.0.is_empty()
            && let Some(score) = self.0.get_mut(&turn.workflow)
        {
            *score -= 1;
            self.0.retain(|_, score| *score > 0);
        }
    }
}

pub(super) fn is_long_replay(activation: &Activation) -> bool {
    let bytes = |kind: &EventKind| match kind {
        EventKind::Started(start) => start.input.len(),
        EventKind::ChildCalled { child, .. } => child.input.len(),
        EventKind::ActivityCalled { input: value, .. }
        | EventKind::OperationCompleted { output: value, .. }
        | EventKind::SignalSent { value, .. }
        | EventKind::ValueRecorded { value, .. }
        | EventKind::SignalReceived { value, .. }
        | EventKind::UpdateAccepted { input: value, .. } => value.len(),
        _ => 0,
    };
    let events = &activation.events;
    activation.is_whole()
        && (events.len() > REPLAY_EVENTS_MAX
            || events.iter().map(|(_, event)| bytes(&event.kind)).sum::<usize>() > REPLAY_BYTES_MAX)
}
