//! Signals and results that a run accepted, and will never read.
//!
//! Only its code knows which signals it has read. So a run that is ended by force is replayed once more,
//! as for a query, and the answer goes into the same commit as its ending, unless the code lags.

use std::collections::BTreeSet;

use musher_storage::{RunKey, Status};

use super::txn::RunTxn;
use crate::model::{Ending, Error, Event, EventKind};

impl RunTxn<'_> {
    /// Ends the run wherever its code has got to.
    pub(super) fn close_by_force(&mut self, ending: Ending) {
        let is_offline = self.registry.is_offline();
        let may_replay = self.run.begun && !is_offline && self.run.check_safe_to_replay().is_ok();
        if self.run.is_halted() || self.run.is_lagging || is_offline {
            self.record_unhandled_results();
        }
        self.close(ending);
        if self.run.has_signals && may_replay {
            self.run.code.owes_unread_list = true;
            return;
        }
        if self.run.has_signals {
            self.record_unread_without_code();
        }
        self.end_lag();
    }

    /// Lists the results that came while the run's code was held back.
    fn record_unhandled_results(&mut self) {
        let (mut calls, mut unhandled) = (BTreeSet::new(), Vec::new());
        for (position, event) in (0..).zip(self.history_if_readable()) {
            match event.kind {
                EventKind::ActivityCalled { op, .. } => _ = calls.insert(op),
                EventKind::OperationCompleted { op, .. } if position >= self.run.code.handled => {
                    unhandled.extend(calls.take(&op));
                }
                kind if kind.ends_copy() => unhandled.clear(),
                _ => {}
            }
        }
        unhandled.into_iter().for_each(|op| self.record_dropped_result(op));
    }

    /// Lists every signal, since any of them may be unread.
    pub(super) fn record_unread_without_code(&mut self) {
        let mut signals = BTreeSet::new();
        for (position, event) in (0..).zip(self.history_if_readable()) {
            match event.kind {
                EventKind::SignalReceived { .. } => _ = signals.insert(position),
                EventKind::SignalSetAside { signal, .. } => _ = signals.remove(&signal),
                _ => {}
            }
        }
        let has_seen_none = signals.first().is_none_or(|first| *first >= self.run.code.handled);
        self.record_unread(signals.into_iter().collect(), !self.run.begun || has_seen_none);
    }

    pub(super) fn record_unread(&mut self, signals: Vec<u32>, is_certain: bool) {
        if signals.is_empty() {
            return;
        }
        if self.run.status() != Status::Continued {
            let (run, count) = (&*self.run.id, signals.len());
            tracing::warn!(run, count, "accepted signals have reached no code");
        }
        self.record(EventKind::SignalsUnread { signals, is_certain });
    }

    /// Damage must not keep a run from being ended.
    fn history_if_readable(&mut self) -> Vec<Event> {
        let log = |error: &Error| tracing::error!(%error, "dropped outcomes cannot be listed");
        self.history().inspect_err(log).unwrap_or_default()
    }
}

/// The run that an unread signal passed to, and its place among that run's signals. Fails if the
/// signal will never be read.
pub(crate) fn carried_to(
    id: &str,
    events: &[Event],
    position: u32,
) -> Result<Option<(RunKey, usize)>, Error> {
    let mut ending = None;
    for event in events {
        match &event.kind {
            EventKind::SignalSetAside { signal, reason } if *signal == position => {
                return Err(Error::BadValue(format!("`{id}` has set this signal aside: {reason}")));
            }
            EventKind::Closed(closed) => ending = Some(closed),
            EventKind::SignalsUnread { signals, is_certain } => {
                let Some((ending, index)) = ending.zip(signals.binary_search(&position).ok())
                else {
                    continue;
                };
                let action = match ending {
                    Ending::Continued(next) => return Ok(Some((*next, index))),
                    _ if *is_certain => "read this signal, which it had accepted but never read",
                    _ => "read this signal, which it had accepted but may not have read",
                };
                let (id, status) = (id.into(), ending.status());
                return Err(Error::WrongStatus { id, status, action: action.into() });
            }
            _ => {}
        }
    }
    Ok(None)
}
