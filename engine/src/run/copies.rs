//! Runs that begin with a copy of another's history: forks, and rewound runs.

use std::sync::Arc;

use musher_storage::RunKey;

use super::outcomes::Cause;
use super::txn::RunTxn;
use crate::model::payload::Payloads;
use crate::model::{
    AttemptEnd, EarlierCall, Ending, Error, Event, EventKind, Interruption, Rewind,
};
use crate::projection::{Operation, Place, Run};
use crate::workflow::SetAside;

/// What a rewound run is made of.
pub(crate) struct Rewinding {
    /// The events to copy, and then those to record again.
    pub(crate) events: Vec<Event>,
    copied: usize,
    mark: EventKind,
    keeps_place: bool,
}

impl RunTxn<'_> {
    /// Makes a new run a fork of the run `from`, whose `events` follow its start.
    pub(crate) fn copy_history(&mut self, from: Arc<str>, events: impl Iterator<Item = Event>) {
        events.for_each(|event| self.append(event, true));
        self.record(EventKind::Forked { from });
        self.record(EventKind::Reseeded { salt: self.run.key.0 });
        self.leave_attempts_behind();
        self.carry_on();
    }

    /// Makes a new run carry on from where another is rewound to.
    pub(crate) fn take_up(&mut self, rewinding: Rewinding) {
        let Rewinding { mut events, copied, mark, keeps_place } = rewinding;
        let carried = events.split_off(copied);
        events.into_iter().skip(1).for_each(|event| self.append(event, true));
        self.record(mark);
        if keeps_place {
            self.record(EventKind::Admitted);
        }
        self.leave_attempts_behind();
        carried.into_iter().for_each(|event| self.record(event.kind));
        self.carry_on();
    }

    /// Ends a run that goes on as `next`, which has its signals. If it has ended already, it stays
    /// as it is.
    pub(crate) fn give_way_to(&mut self, next: RunKey) {
        if self.run.is_open() {
            self.close(Ending::Rewound(next));
            self.end_lag();
        }
    }

    /// The call from before a rewind whose key this one has.
    pub(super) fn earlier_call(&mut self, op: u32) -> Result<Option<Arc<EarlierCall>>, Error> {
        let inheritance = self.run.projection.inheritance.as_mut();
        inheritance.map_or(Ok(None), |it| it.of(op, &self.registry.payloads))
    }

    fn leave_attempts_behind(&mut self) {
        for op in self.run.operations.calls_where(|_| true) {
            self.end_any_attempt(op, AttemptEnd::Interrupted(Interruption::Fork), Cause::Left);
        }
    }

    /// The copy may stop between an event and the commands that it led to, so none of it is marked
    /// as handled: the code is held to the commands that are there, and then is free.
    fn carry_on(&mut self) {
        self.distrust_signals_so_far();
        (self.run.code.feed, self.run.code.handled) = (Vec::new(), 0);
        if self.run.begun && self.run.needs_place() {
            self.enqueue();
        }
        self.reconcile_calls();
    }

    /// They were accepted for another run, perhaps under other code.
    pub(crate) fn distrust_signals_so_far(&mut self) {
        self.run.code.set_aside = SetAside::from(self.run.length);
    }
}

impl Rewinding {
    /// `events` are all those of `run`.
    pub(crate) fn plan(
        run: &mut Run,
        mut events: Vec<Event>,
        to: &Rewind,
        payloads: &Payloads,
    ) -> Result<Self, Error> {
        // The code has nothing before its beginning, and must be there for the updates.
        let began = events.iter().position(|event| event.kind == EventKind::Began);
        let length = match position_of(run, &events, to)? {
            0 => 0,
            position => position.max(began.map_or(0, |began| began as u32 + 1)),
        };
        let then = run_before(run, &events, length, "rewound to")?;
        let inherited = run.inheritance.take().unwrap_or_default();
        let calls = inherited.pass_on((run.key, &events, length), payloads)?.into();
        let later = events.split_off(length as usize);
        let copied = events.iter().filter_map(|event| match event.kind {
            EventKind::ActivityCalled { op, .. } => Some(op),
            _ => None,
        });
        let mark = EventKind::Rewound { from: run.key, calls, copied: copied.collect() };

        // Whoever chooses an event means to repeat the calls that were open there.
        let keeps_results = !matches!(to, Rewind::Event(_));
        let is_carried = |event: &Event| match event.kind {
            EventKind::SignalReceived { .. } | EventKind::UpdateAccepted { .. } => true,
            EventKind::OperationCompleted { op, .. } => {
                keeps_results && then.operations.activity(op).is_some()
            }
            _ => false,
        };
        let copied = events.len();
        events.extend(later.into_iter().filter(is_carried));
        // The id has the receipts already.
        for event in &mut events {
            if let EventKind::SignalReceived { request_key, .. }
            | EventKind::UpdateAccepted { request_key, .. } = &mut event.kind
            {
                *request_key = None;
            }
        }
        Ok(Self { events, copied, mark, keeps_place: run.place == Place::Held })
    }
}

fn position_of(run: &Run, events: &[Event], to: &Rewind) -> Result<u32, Error> {
    let refusal = |problem| Error::Invalid(format!("`{}` cannot be rewound: {problem}", run.id));
    let position = match to {
        Rewind::Event(position) => return Ok(*position),
        Rewind::Build(name) => {
            let first = events.iter().position(|event| event.kind.build() == Some(name.as_str()));
            first
                .ok_or_else(|| refusal(format!("the build `{name}` recorded none of its events")))?
        }
        Rewind::FailedCall => {
            let problem = "it has not ended with a failed activity call; choose an event";
            let failed = failed_call(run, events).ok_or_else(|| refusal(problem.into()))?;
            if events[failed..].iter().any(|event| reaches_another_run(&event.kind)) {
                return Err(refusal(format!(
                    "since its call failed it has called a child or sent a signal, and would do so \
                     again; if that is safe, choose event {failed}"
                )));
            }
            failed
        }
    };
    Ok(position.max(1) as u32)
}

/// Compensation may have failed too, after the call that the run's own failure names.
fn failed_call(run: &Run, events: &[Event]) -> Option<usize> {
    let cause = match &run.closing.as_ref()?.ending {
        Ending::Completed(_) | Ending::Continued(_) | Ending::Rewound(_) => return None,
        Ending::Failed(failure) => failure.activity(),
        _ => None,
    };
    let mut calls = std::collections::BTreeSet::new();
    let failures = events.iter().enumerate().filter_map(|(position, event)| match &event.kind {
        EventKind::ActivityCalled { op, .. } => {
            calls.insert(*op);
            None
        }
        EventKind::OperationFailed { op, failure } if calls.contains(op) => {
            (!failure.is_cancelled()).then_some((position, failure.activity()))
        }
        _ => None,
    });
    let last = failures.filter(|(_, activity)| cause.is_none() || *activity == cause).last();
    // A failure that the run does not name, and has gone on from, was handled.
    let goes_on = |event: &Event| {
        matches!(event.kind, EventKind::ActivityCalled { .. } | EventKind::TimerStarted { .. })
    };
    let (position, _) = last?;
    (cause.is_some() || !events[position..].iter().any(goes_on)).then_some(position)
}

fn reaches_another_run(event: &EventKind) -> bool {
    matches!(event, EventKind::ChildCalled { .. } | EventKind::SignalSent { .. })
}

/// The run as it was before position `length`, if it can be `copied` there.
pub(crate) fn run_before(
    run: &Run,
    events: &[Event],
    length: u32,
    copied: &str,
) -> Result<Run, Error> {
    let refuse = |problem: &str| {
        Err(Error::Invalid(format!("`{}` cannot be {copied} event {length}: {problem}", run.id)))
    };
    let last = run.closing.as_ref().map_or(run.length, |closing| closing.position);
    if !(1..=last).contains(&length) {
        return refuse(&format!("choose an event from 1 to {last}"));
    }
    let then = Run::fold(run.key, run.id.clone(), &events[..length as usize])?;
    let involves_another =
        |it: &Operation| matches!(it, Operation::Child { .. } | Operation::Signal);
    if !then.outbox.is_empty() || then.operations.iter().any(|(_, it)| involves_another(it)) {
        return refuse(
            "a child or a signal is under way there; choose an event before or after it",
        );
    }
    Ok(then)
}
