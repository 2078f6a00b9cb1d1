//! Giving a run's code its turn, and recording what it decides.

use musher_storage::RunKey;

use super::state::Asked;
use super::txn::{Effect, RunTxn};
use crate::model::{Ending, Error, EventKind, Payload, Stall, invariant};
use crate::workflow::{Activation, Decisions, Finish, Mode, Probe, Question, Verdict};

impl RunTxn<'_> {
    /// What the executor is to do. Nothing else may touch the run until [`end_turn`](Self::end_turn).
    pub(crate) fn begin_turn(&mut self) -> Result<Activation, Stall> {
        let mut events = std::mem::take(&mut self.run.code.feed);
        if events.is_empty() && !self.run.code.has_future {
            events = (0..).zip(self.history().map_err(Stall::undecodable)?).collect();
        }
        // From here on the executor alone knows whether there is a future, until its verdict.
        self.run.code.has_future = false;
        let (run, code) = (&*self.run, &self.run.code);
        let asked = code.asked.as_ref().filter(|_| !run.has_events_for_code());
        let mode = if asked.is_some() || code.owes_unread_list { Mode::Past } else { Mode::Live };
        Ok(Activation {
            seen: code.handled,
            now: self.event_time(),
            keep: run.may_run(),
            probe: asked.map(|asked| asked.probe.clone()),
            set_aside: code.set_aside,
            lists_unread: code.owes_unread_list,
            ..Activation::new(run, events, mode)
        })
    }

    /// If the run continues as new, its successor gets `next_key`.
    pub(crate) fn end_turn(&mut self, verdict: Verdict, next_key: RunKey) {
        let was_question = !self.run.has_events_for_code();
        let asked = self.run.code.asked.take_if(|_| was_question);
        let owed_unread_list = std::mem::take(&mut self.run.code.owes_unread_list);
        match verdict {
            Verdict::Decided(it) if owed_unread_list => self.record_unread(it.unread, true),
            _ if owed_unread_list => self.record_unread_without_code(),
            Verdict::Decided(decisions) => self.carry_out(decisions, next_key),
            Verdict::Answered { answer, kept } => {
                self.run.code.has_future = kept;
                self.take_answer(*invariant(asked, "only a question is answered"), answer);
            }
            Verdict::Stalled(stall) => {
                if let Some(asked) = asked {
                    self.answer(asked.responder, Err(self.run.stalled(stall.clone())));
                }
                self.stall(stall);
            }
        }
        let can_answer = self.run.is_open() && !self.run.is_halted();
        if let Some((_, responder)) = self.run.code.answering.take_if(|_| !can_answer) {
            self.answer(responder, Err(self.run.hindrance("answer the update")));
        }
    }

    fn carry_out(&mut self, decisions: Decisions, next_key: RunKey) {
        let Decisions { commands, cancels, dropped_results, finish, unread } = decisions;
        let (length, code) = (self.run.length, &mut self.run.code);
        (code.has_future, code.has_news, code.handled) = (finish.is_none(), false, length);
        if std::mem::take(&mut code.is_on_trial) {
            self.lift_halt();
        }
        let first_op = self.run.next_op;
        commands.into_iter().for_each(|command| self.record_command(command));
        dropped_results.into_iter().for_each(|op| self.record_dropped_result(op));
        if finish.is_some() {
            cancels.iter().for_each(|op| self.cancel_surviving_child(*op));
        }
        match finish {
            Some(Finish::End(ending)) => self.close(ending),
            Some(Finish::Continue(next)) => {
                self.close(Ending::Continued(next_key));
                self.emit(Effect::Continue(next));
            }
            None => {
                cancels.into_iter().for_each(|op| self.cancel_operation(op));
                (first_op..self.run.next_op).for_each(|op| self.reconcile_call(op));
            }
        }
        self.record_unread(unread, true);
    }

    fn record_command(&mut self, command: EventKind) {
        if let EventKind::UpdateAnswered { update, output } = &command
            && let Some((_, responder)) = self.run.code.answering.take_if(|(at, _)| at == update)
        {
            self.answer(responder, Ok(output.clone()));
        }
        let set_aside = match command {
            EventKind::SignalSetAside { signal, .. } => vec![signal],
            _ => Vec::new(),
        };
        self.record(command);
        self.record_unread(set_aside, true);
    }

    fn take_answer(&mut self, asked: Asked, answer: Result<Payload, Error>) {
        let Asked { probe: Probe { question, name, input }, request_key, responder } = asked;
        if question == Question::Query {
            return self.answer(responder, answer);
        }
        // The run may have ended or stalled on the events that went first.
        if let Err(error) = self.check_updatable().and(answer) {
            return self.answer(responder, Err(error));
        }
        self.record(EventKind::UpdateAccepted { name, input, request_key });
        self.run.code.answering = Some((self.run.length - 1, responder));
    }

    /// Hears that the run's future was woken by something that the engine does not record.
    pub(crate) fn handle_foreign_wake(&mut self) {
        if self.run.code.has_future {
            self.stall(Stall::foreign_future());
        }
    }
}
