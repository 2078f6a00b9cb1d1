//! Giving a run's code its turn, and recording what it decides.

use std::mem::take;

use musher_storage::RunKey;

use super::state::{Asked, Purpose, Turn};
use super::txn::{Effect, RunTxn};
use crate::model::{Ending, Error, Event, EventKind, Payload, Stall, invariant};
use crate::workflow::{Activation, Decisions, Finish, Mode, Probe, Question, Verdict};

impl RunTxn<'_> {
    /// What the executor is to do. Whether or not that fails, [`end_turn`](Self::end_turn) follows.
    pub(crate) fn begin_turn(&mut self) -> Result<Activation, Stall> {
        let (has_events, length) = (self.run.has_events_for_code(), self.run.length);
        let code = &mut self.run.code;
        let purpose = match code.asked.take_if(|_| !has_events) {
            Some(asked) => Purpose::Answer(asked),
            None if take(&mut code.owes_unread_list) => Purpose::ListUnread,
            None => Purpose::HandleEvents,
        };
        let (mode, probe) = match &purpose {
            Purpose::HandleEvents => (Mode::Live, None),
            Purpose::Answer(asked) => (Mode::Past, Some(Box::new(asked.probe.clone()))),
            Purpose::ListUnread => (Mode::Past, None),
        };
        let lists_unread = matches!(purpose, Purpose::ListUnread);
        code.has_news &= mode != Mode::Live;
        code.turn = Some(Turn { length, purpose, is_void: false, new_results: Vec::new() });

        // From here on the executor alone knows whether there is a future, until its verdict.
        let (had_future, mut events) = (take(&mut code.has_future), take(&mut code.feed));
        if events.is_empty() && !had_future {
            events = (0..).zip(self.history().map_err(Stall::undecodable)?).collect();
        }
        Ok(Activation {
            seen: self.run.code.handled,
            now: self.event_time(),
            keep: self.run.may_run(),
            probe,
            set_aside: self.run.code.set_aside,
            lists_unread,
            ..Activation::new(self.run, events, mode)
        })
    }

    /// If the run continues as new, its successor gets `next_key`.
    pub(crate) fn end_turn(&mut self, verdict: Verdict, next_key: RunKey) {
        let Turn { length, purpose, is_void, new_results } =
            invariant(self.run.code.turn.take(), "only a turn has a verdict");
        let unseen = take(&mut self.run.code.feed);
        match (if is_void { Verdict::FutureLost } else { verdict }, purpose) {
            (Verdict::FutureLost, purpose) => {
                self.emit(Effect::DropFuture);
                self.repeat_turn(purpose);
            }
            (Verdict::Decided(it), Purpose::ListUnread) => self.record_unread(it.unread, true),
            (_, Purpose::ListUnread) => self.record_unread_without_code(),
            (Verdict::Decided(mut decisions), _) => {
                match decisions.finish {
                    Some(_) => decisions.add_unseen(unseen, new_results),
                    None => self.keep_future(unseen),
                }
                match decisions.load_carried() {
                    Ok(()) => self.carry_out(decisions, length, next_key),
                    Err(error) => self.stall(Stall::undecodable(error)),
                }
            }
            (Verdict::Answered { answer, kept }, purpose) => {
                let Purpose::Answer(asked) = purpose else { unreachable!("it was not asked") };
                if kept {
                    self.keep_future(unseen);
                }
                self.take_answer(asked, answer);
            }
            (Verdict::Stalled(stall), purpose) => {
                self.emit(Effect::DropFuture);
                if let Purpose::Answer(asked) = purpose {
                    self.answer(asked.responder, Err(self.run.stalled(stall.clone())));
                }
                self.stall(stall);
            }
        }
    }

    fn keep_future(&mut self, unseen: Vec<(u32, Event)>) {
        (self.run.code.has_future, self.run.code.feed) = (true, unseen);
    }

    fn repeat_turn(&mut self, purpose: Purpose) {
        match purpose {
            Purpose::HandleEvents => self.run.code.has_news = true,
            Purpose::Answer(asked) => self.run.code.asked = Some(asked),
            Purpose::ListUnread => self.run.code.owes_unread_list = true,
        }
    }

    fn carry_out(&mut self, decisions: Decisions, handled: u32, next_key: RunKey) {
        let Decisions { commands, cancels, dropped_results, items, finish, unread } = decisions;
        self.run.code.handled = handled;
        if take(&mut self.run.code.is_on_trial) {
            self.lift_halt();
        }
        let first_op = self.run.next_op;
        self.emit_items(items);
        commands.into_iter().for_each(|command| self.record_command(command));
        dropped_results.into_iter().for_each(|op| self.record_dropped_result(op));
        if finish.is_some() {
            cancels.iter().for_each(|op| self.cancel_surviving_child(*op));
            self.end_lag();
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

    fn record_command(&mut self, mut command: EventKind) {
        command.failure_mut().into_iter().for_each(|it| self.registry.payloads.seal(it));
        if let Some((update, answer)) = command.update_answer() {
            self.emit(Effect::AnswerUpdate(update, Box::new(answer)));
        }
        let set_aside = match command {
            EventKind::SignalSetAside { signal, .. } => vec![signal],
            _ => Vec::new(),
        };
        self.record(command);
        self.record_unread(set_aside, true);
    }

    fn take_answer(&mut self, asked: Box<Asked>, answer: Result<Payload, Error>) {
        // An update is applied to the very state that validated it.
        if asked.probe.question == Question::Validate && self.run.has_events_for_code() {
            return self.repeat_turn(Purpose::Answer(asked));
        }
        let Asked { probe: Probe { question, name, input }, request_key, responder } = *asked;
        if question == Question::Query {
            return self.answer(responder, answer);
        }
        // The run may have ended or stalled on the events that went first.
        if let Err(error) = self.check_updatable().and(answer) {
            return self.answer(responder, Err(error));
        }
        self.record(EventKind::UpdateAccepted { name, input, request_key });
        self.emit(Effect::AwaitUpdate(self.run.length - 1, responder));
    }

    /// Hears that the run's future was woken by something that the engine does not record.
    pub(crate) fn handle_foreign_wake(&mut self) {
        if self.run.code.has_future {
            self.stall(Stall::foreign_future());
        }
    }
}
