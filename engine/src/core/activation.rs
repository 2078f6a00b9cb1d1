//! Giving runs their turns on the executor, and recording what their code decides.

use std::collections::VecDeque;

use super::Core;
use super::residents::{Asked, Resident};
use crate::workflow::{Activation, Decisions, Finish, Mode, Probe, Question, Task, Verdict};
use crate::{Error, EventKind, Payload, RunKey, Stall, StallKind};

#[derive(Default)]
pub(super) struct Turns {
    line: VecDeque<RunKey>,
    /// The run that the executor has now, and the question that it is answering.
    current: Option<(Box<Resident>, Option<Box<Asked>>)>,
    unwanted_futures: Vec<RunKey>,
}

impl Turns {
    pub(super) fn enqueue(&mut self, run: &mut Resident) {
        if !std::mem::replace(&mut run.in_line, true) {
            self.line.push_back(run.key);
        }
    }

    pub(super) fn drop_future(&mut self, run: &mut Resident) {
        if std::mem::take(&mut run.has_future) {
            run.feed = Vec::new();
            self.unwanted_futures.push(run.key);
        }
    }
}

impl Core {
    /// The executor's next task. After an activation, the next call must give its verdict.
    pub(crate) fn poll_task(&mut self) -> Option<Task> {
        loop {
            if !self.turns.unwanted_futures.is_empty() {
                return Some(Task::Forget(std::mem::take(&mut self.turns.unwanted_futures)));
            }
            let mut run = self.residents.take(self.turns.line.pop_front()?)?;
            run.in_line = false;
            if !run.needs_executor() {
                self.put_back(run);
                continue;
            }
            // New events go first, so that a question is answered from the latest state.
            let has_news = (run.stirred && run.may_run()) || run.awaits_unread_list;
            let asked = if has_news { None } else { run.asked.take() };
            let activation = self.prepare(&mut run, asked.as_deref());
            self.turns.current = Some((run, asked));
            match activation {
                Ok(activation) => return Some(Task::Activate(activation)),
                Err(stall) => self.handle_verdict(Verdict::Stalled(stall)),
            }
        }
    }

    fn prepare(&mut self, run: &mut Resident, asked: Option<&Asked>) -> Result<Activation, Stall> {
        self.recovery.check_innocent(run.key)?;
        let mut events = std::mem::take(&mut run.feed);
        if events.is_empty() && !run.has_future {
            events = (0..).zip(self.log.history(run).map_err(Stall::undecodable)?).collect();
        }
        // From here on the executor alone knows whether there is a future, until its verdict.
        run.has_future = false;
        let mode = if asked.is_some() || run.awaits_unread_list { Mode::Past } else { Mode::Live };
        Ok(Activation {
            seen: run.handled,
            now: self.now.max(run.last_at),
            keep: run.may_run(),
            probe: asked.map(|asked| asked.probe.clone()),
            set_aside: run.set_aside,
            lists_unread: run.awaits_unread_list,
            ..Activation::new(run, events, mode)
        })
    }

    pub(crate) fn handle_verdict(&mut self, verdict: Verdict) {
        let Some((mut run, asked)) = self.turns.current.take() else { return };
        let lists_unread = std::mem::take(&mut run.awaits_unread_list);
        match (verdict, asked) {
            (Verdict::Decided(decisions), _) if lists_unread => {
                self.record_unread(&mut run, decisions.unread, true);
            }
            _ if lists_unread => self.record_unread_without_code(&mut run),
            (Verdict::Decided(decisions), _) => self.carry_out(&mut run, decisions),
            (Verdict::Answered { answer, kept }, Some(asked)) => {
                run.has_future = kept;
                self.answered(&mut run, *asked, answer);
            }
            (Verdict::Answered { .. }, None) => {}
            (Verdict::Stalled(stall), asked) => {
                if let Some(asked) = asked {
                    self.reply(asked.responder, Err(run.stalled(stall.clone())));
                }
                self.stall(&mut run, stall);
            }
        }
        if let Some((_, responder)) =
            run.answering.take_if(|_| !run.run.is_open() || run.run.is_halted())
        {
            self.reply(responder, Err(run.hindrance("answer the update")));
        }
        self.put_back(run);
    }

    fn carry_out(&mut self, run: &mut Resident, decisions: Decisions) {
        let Decisions { commands, cancels, dropped_results, finish, unread } = decisions;
        (run.has_future, run.stirred, run.handled) = (finish.is_none(), false, run.length);
        if std::mem::take(&mut run.on_trial) {
            self.lift_halt(run);
        }
        let first_op = run.next_op;
        for command in commands {
            if let EventKind::UpdateAnswered { update, output } = &command
                && let Some((_, responder)) =
                    run.answering.take_if(|(position, _)| position == update)
            {
                self.reply(responder, Ok(output.clone()));
            }
            let set_aside = match command {
                EventKind::SignalSetAside { signal, .. } => vec![signal],
                _ => Vec::new(),
            };
            self.record(run, command);
            self.record_unread(run, set_aside, true);
        }
        dropped_results.into_iter().for_each(|op| self.record_dropped_result(run, op));
        if finish.is_some() {
            cancels.iter().for_each(|op| self.cancel_surviving_child(run, *op));
        }
        match finish {
            Some(Finish::End(ending)) => self.close(run, ending),
            Some(Finish::Continue(next)) => self.continue_as_new(run, *next),
            None => {
                cancels.into_iter().for_each(|op| self.cancel_operation(run, op));
                (first_op..run.next_op).for_each(|op| self.tend(run, op));
            }
        }
        self.record_unread(run, unread, true);
    }

    fn answered(&mut self, run: &mut Resident, asked: Asked, answer: Result<Payload, Error>) {
        let Asked { probe: Probe { question, name, input }, request_key, responder } = asked;
        // The run may have ended or stalled on the events that went first.
        let answer = match question {
            Question::Query => return self.reply(responder, answer),
            Question::Validate => self.check_updatable(run).and(answer),
        };
        match answer {
            Ok(_) => {
                self.record(run, EventKind::UpdateAccepted { name, input, request_key });
                run.answering = Some((run.length - 1, responder));
            }
            Err(error) => self.reply(responder, Err(error)),
        }
    }

    /// Hears that a run's future was woken by something that the engine does not record.
    pub(crate) fn handle_foreign_wake(&mut self, key: RunKey) {
        if self.residents.get(key).is_some_and(|run| run.has_future) {
            self.attend(key, |core, run| core.stall(run, Stall::foreign_future()));
        }
    }

    /// Hears that the executor has been replaced by an empty one.
    pub(crate) fn handle_futures_lost(&mut self) {
        self.residents.forget_futures();
    }

    /// Hears that the executor is stuck in its current task, and has been replaced by an empty one.
    pub(crate) fn handle_blocked(&mut self) {
        self.handle_futures_lost();
        let message =
            "the workflow's code blocked its thread; move slow or blocking work into an activity";
        self.handle_verdict(Verdict::Stalled(Stall::new(StallKind::Blocked, message)));
    }
}
