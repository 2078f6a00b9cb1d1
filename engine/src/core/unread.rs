//! Signals and results that a run accepted, and will never read.
//!
//! Only its code knows which signals it has read. So a run that is ended by force is replayed once more,
//! as for a query, and the answer goes into the same commit as its ending.

use std::collections::BTreeSet;

use super::Core;
use super::residents::Resident;
use crate::{Ending, Error, Event, EventKind, RunKey, Stall, StallKind, Status};

impl Core {
    /// Ends a run wherever its code has got to.
    pub(super) fn close_by_force(&mut self, run: &mut Resident, ending: Ending) {
        let harms_the_process =
            |stall: &Stall| matches!(stall.kind, StallKind::Blocked | StallKind::Crashing);
        let may_replay =
            run.begun && !self.is_offline() && !run.stall.as_ref().is_some_and(harms_the_process);
        if run.is_halted() || self.is_offline() {
            self.record_unhandled_results(run);
        }
        self.close(run, ending);
        if run.has_signals && may_replay {
            run.awaits_unread_list = true;
        } else if run.has_signals {
            self.record_unread_without_code(run);
        }
    }

    /// Lists the results that came while the run's code was held back.
    fn record_unhandled_results(&mut self, run: &mut Resident) {
        let events = match self.log.history(run) {
            Ok(events) => events,
            Err(error) => return tracing::error!(%error, "unread results cannot be listed"),
        };
        let (mut calls, mut unhandled) = (BTreeSet::new(), Vec::new());
        for (position, event) in (0..).zip(&events) {
            match event.kind {
                EventKind::ActivityCalled { op, .. } => _ = calls.insert(op),
                EventKind::OperationCompleted { op, .. } if position >= run.handled => {
                    unhandled.extend(calls.take(&op));
                }
                EventKind::Forked { .. } => unhandled.clear(),
                _ => {}
            }
        }
        unhandled.into_iter().for_each(|op| self.record_dropped_result(run, op));
    }

    /// Lists every signal, since any of them may be unread.
    pub(super) fn record_unread_without_code(&mut self, run: &mut Resident) {
        let events = match self.log.history(run) {
            Ok(events) => events,
            Err(error) => return tracing::error!(%error, "unread signals cannot be listed"),
        };
        let mut signals = BTreeSet::new();
        for (position, event) in (0..).zip(&events) {
            match event.kind {
                EventKind::SignalReceived { .. } => _ = signals.insert(position),
                EventKind::SignalSetAside { signal, .. } => _ = signals.remove(&signal),
                _ => {}
            }
        }
        let is_certain = !run.begun || signals.first().is_none_or(|first| *first >= run.handled);
        self.record_unread(run, signals.into_iter().collect(), is_certain);
    }

    pub(super) fn record_unread(
        &mut self,
        run: &mut Resident,
        signals: Vec<u32>,
        is_certain: bool,
    ) {
        if signals.is_empty() {
            return;
        }
        if run.status() != Status::Continued {
            let count = signals.len();
            tracing::warn!(run = &*run.id, count, "accepted signals have reached no code");
            self.meters.unread_signals.increment(count as u64);
        }
        self.record(run, EventKind::SignalsUnread { signals, is_certain });
    }

    /// Fails if the signal at this position will never be read, by its run or those that continue it.
    pub(super) fn check_will_be_read(
        &mut self,
        id: &str,
        mut events: Vec<Event>,
        mut position: u32,
    ) -> Result<(), Error> {
        loop {
            let Some((next, index)) = carried_to(id, &events, position)? else { return Ok(()) };
            events = self.history_of(next)?;
            let is_signal = |event: &Event| matches!(event.kind, EventKind::SignalReceived { .. });
            let mut signals = (0..).zip(&events).filter(|(_, event)| is_signal(event));
            let Some((carried, _)) = signals.nth(index) else { return Ok(()) };
            position = carried;
        }
    }
}

/// The run that an unread signal passed to, and its place among that run's signals.
fn carried_to(id: &str, events: &[Event], position: u32) -> Result<Option<(RunKey, usize)>, Error> {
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
