//! The outcomes in a history that reached no code.

use std::collections::HashMap;

use musher_storage::Timestamp;

use super::History;
use crate::model::{Ending, EventKind, Payload};

/// A result or a signal that the run's code never got. Whatever it reports has still happened.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DroppedOutcome {
    /// Why the code never got it.
    pub kind: DroppedKind,
    /// The name of the activity, the child's workflow or the signal.
    pub name: String,
    /// The result, or the signal's value.
    pub value: Payload,
    /// The position of the event that holds the value.
    pub position: u32,
    /// When it came.
    pub at: Timestamp,
}

/// The kinds of [`DroppedOutcome`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DroppedKind {
    /// An attempt succeeded after it had timed out or been given up on.
    LateResult,
    /// A call succeeded that the code had dropped, as it does the loser of a `select`, or while the
    /// run was paused or stalled, if it was then ended by force.
    UnreadResult,
    /// The run ended without reading a signal, or set it aside.
    UnreadSignal,
}

impl History {
    /// The results and signals that reached no code, in the order in which that became known.
    pub fn dropped_outcomes(&self) -> Vec<DroppedOutcome> {
        let (mut names, mut results) = (HashMap::new(), HashMap::new());
        let mut dropped = Vec::new();
        for (position, event) in (0..).zip(self.events()) {
            match &event.kind {
                EventKind::ActivityCalled { op, name, .. } => _ = names.insert(*op, &**name),
                EventKind::ChildCalled { op, child } => _ = names.insert(*op, &*child.workflow),
                EventKind::OperationCompleted { op, .. } => _ = results.insert(op, position),
                EventKind::LateResult { .. } => dropped.push((DroppedKind::LateResult, position)),
                EventKind::ResultDropped { op } => {
                    dropped.extend(results.get(op).map(|at| (DroppedKind::UnreadResult, *at)));
                }
                EventKind::SignalsUnread { signals, .. } if !self.has_continued_by(position) => {
                    dropped.extend(signals.iter().map(|at| (DroppedKind::UnreadSignal, *at)));
                }
                kind if kind.ends_copy() => dropped.clear(),
                _ => {}
            }
        }
        let describe = |(kind, position): (DroppedKind, u32)| {
            let event = self.events().get(position as usize)?;
            let (name, value) = match &event.kind {
                EventKind::LateResult { op, output, .. }
                | EventKind::OperationCompleted { op, output } => (*names.get(op)?, output),
                EventKind::SignalReceived { name, value, .. } => (&**name, value),
                _ => return None,
            };
            let (name, value) = (name.to_owned(), value.clone());
            Some(DroppedOutcome { kind, name, value, position, at: event.at })
        };
        dropped.into_iter().filter_map(describe).collect()
    }

    /// The signals that pass to the next run are listed straight after the ending.
    fn has_continued_by(&self, position: u32) -> bool {
        let before = position.checked_sub(1).and_then(|at| self.events().get(at as usize));
        before.is_some_and(|event| matches!(event.kind, EventKind::Closed(Ending::Continued(_))))
    }
}
