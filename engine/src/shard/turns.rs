//! Runs' turns on the executor.

use std::collections::VecDeque;

use musher_storage::RunKey;

use super::Shard;
use super::cache::CachedRun;
use crate::model::maps::SerialMap;
use crate::model::{Error, invariant};
use crate::projection::Target;
use crate::run::Asked;
use crate::workflow::{Task, Verdict};

type Questions = VecDeque<(Target, Asked)>;

#[derive(Default)]
pub(super) struct Turns {
    /// The run that the executor has just been given.
    current: Option<Box<CachedRun>>,
    /// The runs whose turns the shard no longer waits for, with the questions that have come since.
    delayed: SerialMap<RunKey, Questions>,
    /// What those questions count as, against the limit on requests.
    question_bytes: usize,
    /// Those that waited for a turn which has now ended.
    released: Questions,
}

impl Turns {
    pub(super) fn is_any_delayed(&self) -> bool {
        !self.delayed.is_empty()
    }
}

impl Shard {
    /// The executor's next task. After an activation, the next call must be
    /// [`handle_verdict`](Self::handle_verdict) for its run, or [`handle_delay`](Self::handle_delay).
    pub(crate) fn poll_task(&mut self) -> Option<Task> {
        loop {
            if let Some(runs) = self.cache.take_unwanted_futures() {
                return Some(Task::Forget(runs));
            }
            let Some(mut run) = self.cache.take_next_in_line() else {
                let (target, asked) = self.turns.released.pop_front()?;
                self.ask(target, asked);
                continue;
            };
            if !run.state.needs_executor() {
                self.put_back(run);
                continue;
            }
            let (key, activation) = (run.state.key, self.apply(&mut run, |txn| txn.begin_turn()));
            self.turns.current = Some(run);
            match self.recovery.check_innocent(key).and(activation) {
                Ok(activation) => return Some(Task::Activate(activation)),
                Err(stall) => self.handle_verdict(key, Verdict::Stalled(stall)),
            }
        }
    }

    /// Goes on without waiting for the verdict on the last activation, if there is one.
    pub(crate) fn handle_delay(&mut self) {
        let Some(mut run) = self.turns.current.take() else { return };
        self.turns.delayed.insert(run.state.key, Questions::new());
        self.transact(&mut run, |_| {});
        self.put_back(run);
    }

    pub(crate) fn handle_verdict(&mut self, key: RunKey, verdict: Verdict) {
        let run = self.turns.current.take().or_else(|| {
            let questions = self.turns.delayed.remove(&key)?;
            let bytes: usize = questions.iter().map(|(_, asked)| self.weigh(asked)).sum();
            self.turns.question_bytes -= bytes;
            self.turns.released.extend(questions);
            self.cache.take(key)
        });
        let mut run = invariant(run.filter(|it| it.state.key == key), "a verdict ends a turn");
        let (next_key, was_open) = (self.coming_key(), run.state.is_open());
        self.transact(&mut run, |txn| txn.end_turn(verdict, next_key));
        if was_open && let Some(asked) = run.state.take_question_for_successor() {
            let target = Target { id: run.state.id.clone(), origin: Some(run.state.origin()) };
            self.turns.released.push_front((target, asked));
        }
        self.put_back(run);
    }

    pub(crate) fn handle_foreign_wake(&mut self, key: RunKey) {
        self.update_cached(key, |txn| txn.handle_foreign_wake());
    }

    /// Puts a query or an update in line. The answer comes after the run's turn.
    pub(crate) fn ask(&mut self, target: Target, asked: Asked) {
        let key = self.turns.is_any_delayed().then(|| self.resolve(&target).ok()).flatten();
        let bytes = self.turns.question_bytes + self.weigh(&asked);
        match key.and_then(|key| self.turns.delayed.get_mut(&key)) {
            Some(waiting) if waiting.is_empty() || bytes <= self.registry.limits.request_bytes => {
                self.turns.question_bytes = bytes;
                waiting.push_back((target, asked));
            }
            Some(_) => self.reply(asked.responder, Err(Error::Overloaded)),
            None => self.ask_now(&target, asked),
        }
    }

    fn weigh(&self, asked: &Asked) -> usize {
        self.registry.limits.weigh_request(asked.probe.input.len())
    }
}
