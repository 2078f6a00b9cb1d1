//! Signals, queries and updates.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::residents::{Asked, Resident};
use super::{Core, Responder};
use crate::model::request_keys::{self, KeyedMessage};
use crate::projection::Target;
use crate::workflow::{Probe, Question};
use crate::{Error, Event, EventKind, Payload, RunKey, Stall};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NewSignal {
    pub(crate) name: Cow<'static, str>,
    pub(crate) value: Payload,
    pub(crate) request_key: Option<Arc<str>>,
}

impl NewSignal {
    pub(super) fn into_event(self) -> EventKind {
        EventKind::SignalReceived {
            name: self.name,
            value: self.value,
            request_key: self.request_key,
        }
    }
}

impl Core {
    /// Records a signal, unless one with the same request key has been.
    pub(crate) fn signal(&mut self, target: &Target, signal: NewSignal) -> Result<(), Error> {
        if self.earlier_taker(&target.id, &signal)?.is_some() {
            return Ok(());
        }
        self.visit_target(target, |core, run| {
            run.must_be_open("take a signal")?;
            core.check_can_store_value(run)?;
            core.check_history_room(run)?;
            core.record(run, signal.into_event());
            Ok(())
        })
    }

    /// Puts a query or an update in line. The answer comes after the run's turn.
    pub(crate) fn ask(
        &mut self,
        target: &Target,
        probe: Probe,
        request_key: Option<Arc<str>>,
        responder: Responder<Payload>,
    ) {
        if self.is_offline() {
            return self.reply(responder, Err(Error::Offline("answer a query or an update")));
        }
        if let Some(key) = &request_key
            && let Some(taker) = self.log.receipt(&target.id, key).transpose()
        {
            let answer = taker.and_then(|taker| {
                self.visit(taker, |core, run| core.earlier_answer(run, key, &probe))
            });
            return self.reply(responder, answer);
        }
        let mut asked = Some(Box::new(Asked { probe, request_key, responder }));
        let placed = self.visit_target(target, |core, run| {
            if asked.as_ref().is_some_and(|asked| asked.probe.question == Question::Validate) {
                core.check_updatable(run)?;
            } else if !run.begun {
                return Err(run.cannot("answer a query"));
            }
            run.asked = asked.take();
            Ok(())
        });
        if let Some((asked, error)) = asked.zip(placed.err()) {
            self.reply(asked.responder, Err(error));
        }
    }

    /// The run that has taken this signal before, under its key. Fails if the key was another
    /// request's, or if the signal will never be read.
    pub(super) fn earlier_taker(
        &mut self,
        id: &Arc<str>,
        signal: &NewSignal,
    ) -> Result<Option<RunKey>, Error> {
        let Some(key) = &signal.request_key else { return Ok(None) };
        let Some(taker) = self.log.receipt(id, key)? else { return Ok(None) };
        // The engine's own repeat only makes up for a lost answer, and gets the same one.
        if !request_keys::is_ours(key) {
            let events = self.history_of(taker)?;
            let repeat = KeyedMessage { kind: "signal", name: &signal.name, value: &signal.value };
            let position = self.find_original(id, &events, key, repeat)?;
            self.check_will_be_read(id, events, position as u32)?;
        }
        Ok(Some(taker))
    }

    /// The position of the message that came under this key, unless it differs from its repeat.
    fn find_original(
        &self,
        id: &str,
        events: &[Event],
        key: &str,
        repeat: KeyedMessage<'_>,
    ) -> Result<usize, Error> {
        let (position, original) = KeyedMessage::find(events, key).ok_or_else(|| {
            Error::damaged(format!("the history of `{id}`"), format!("it lacks request `{key}`"))
        })?;
        let KeyedMessage { kind, name, value } = original;
        let difference = if (kind, name) != (repeat.kind, repeat.name) {
            format!("{kind} `{name}`")
        } else if !self.registry.payloads.are_equal(value, repeat.value)? {
            format!("{kind} `{name}` with another value")
        } else {
            return Ok(position);
        };
        Err(Error::Conflict { id: id.into(), difference, request_key: Some(key.into()) })
    }

    fn earlier_answer(
        &mut self,
        run: &Resident,
        key: &str,
        probe: &Probe,
    ) -> Result<Payload, Error> {
        let events = self.log.history(run)?;
        let repeat = KeyedMessage { kind: "update", name: &probe.name, value: &probe.input };
        let accepted = self.find_original(&run.id, &events, key, repeat)?;
        let answer = events.into_iter().skip(accepted).find_map(|event| match event.kind {
            EventKind::UpdateAnswered { update, output } if update as usize == accepted => {
                Some(output)
            }
            _ => None,
        });
        answer.ok_or_else(|| run.hindrance("answer the update"))
    }

    pub(super) fn check_updatable(&self, run: &Resident) -> Result<(), Error> {
        if run.may_run() {
            self.check_history_room(run)
        } else {
            Err(run.hindrance("take an update"))
        }
    }

    pub(super) fn check_history_room(&self, run: &Resident) -> Result<(), Error> {
        let limit = self.registry.limits.history_events;
        if run.length < limit { Ok(()) } else { Err(run.stalled(Stall::history_full(limit))) }
    }
}
