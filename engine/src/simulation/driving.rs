//! Driving the process, with its commits taken apart into stages that a fault can split.

use musher_storage::Store;

use super::build::Flaw;
use super::dice::Dice;
use super::faults::{Fault, Plant};
use super::ledger::{Exit, Gathering};
use super::process::Alive;
use super::world::World;
use crate::Timestamp;
use crate::activity::Host;
use crate::core::{Core, Effect};
use crate::model::uptime::Uptime;
use crate::workflow::Task;

/// Inputs.
impl World {
    pub(super) fn now(&self) -> Timestamp {
        self.process.port.now()
    }

    pub(super) fn uptime(&self) -> Uptime {
        self.process.port.uptime()
    }

    /// Gives the core one input, and runs the workflow code that it leads to.
    pub(super) fn feed<T>(&mut self, input: impl FnOnce(&mut Core) -> T) -> Alive<T> {
        let output = input(&mut self.process.core);
        while let Some(task) = self.process.core.poll_task() {
            if let Some(commit) = self.process.core.precaution(&task) {
                self.write()?;
                self.store.commit(commit.epoch, &commit.batch).or(Err(Exit::StorageFailure))?;
            }
            self.perform(task)?;
        }
        Ok(output)
    }

    fn perform(&mut self, task: Task) -> Alive {
        let is_afflicted = matches!(&task, Task::Activate(it) if it.run.0.is_multiple_of(3));
        match self.build().flaw.filter(|_| is_afflicted) {
            Some(Flaw::Kills) => return Err(Exit::Crash),
            Some(Flaw::Blocks) => {
                self.process.replace_executor();
                self.process.core.handle_blocked();
            }
            _ => {
                let verdict = self.process.executor.perform(task);
                verdict.into_iter().for_each(|verdict| self.process.core.handle_verdict(verdict));
            }
        }
        Ok(())
    }

    pub(super) fn take_request(&mut self) -> Alive<bool> {
        let has_room = self.process.core.has_room();
        let request = self.process.port.requests.lock().pop_front_if(|_| has_room);
        request.map_or(Ok(false), |request| self.feed(request).map(|()| true))
    }
}

/// Commits.
impl World {
    /// Takes the commit one stage on, and says whether there was one.
    pub(super) fn advance_commit(&mut self) -> Alive<bool> {
        let process = &mut self.process;
        if process.sealed.is_some() {
            self.write()?;
        } else if !process.unreleased.is_empty() && (!process.is_unheard || self.rng.bool()) {
            self.release();
        } else if std::mem::take(&mut process.is_unheard) {
            self.feed(Core::handle_committed)?;
        } else {
            return self.seal();
        }
        Ok(true)
    }

    pub(super) fn seal(&mut self) -> Alive<bool> {
        self.note_failed_read();
        let Some(mut commit) = self.process.core.poll_commit() else {
            return self.process.core.fault().map_or(Ok(false), |_| Err(self.stop_on_fault()));
        };
        let (now, sealed) = (self.now(), self.ledger.tick());
        let gathering = Gathering {
            process: self.ledger.process(),
            from: std::mem::replace(&mut self.process.gathering_from, sealed),
            sealed,
            clock_when_sealed: now,
            uptime_when_sealed: self.uptime(),
            clock_max: std::mem::replace(&mut self.process.clock_max, now),
            steps_back: self.steps_back,
        };
        if self.plant == Some(Plant::ReplyBeforeCommit) {
            let replies = commit.effects.extract_if(.., |it| matches!(it, Effect::Reply(_)));
            self.process.unreleased.extend(replies);
            self.release();
        }
        self.process.sealed = Some((commit, gathering));
        Ok(true)
    }

    fn stop_on_fault(&self) -> Exit {
        let is_explained = self.ledger.processes[self.ledger.process()].read_failed.is_some();
        assert!(is_explained, "the core stopped by itself: {:?}", self.process.core.fault());
        Exit::StorageFailure
    }

    fn note_failed_read(&mut self) {
        if self.store.take_failure() {
            self.coverage.note(&Fault::ReadFails);
            let (tick, process) = (self.ledger.tick(), self.ledger.process());
            self.ledger.processes[process].read_failed.get_or_insert(tick);
        }
    }

    fn write(&mut self) -> Alive {
        let Some((commit, gathering)) = self.process.sealed.take() else { return Ok(()) };
        self.release();
        let fault = self.process.commit_fault.inspect(|fault| self.coverage.note(fault));
        if fault == Some(Fault::CommitRefused) || (fault.is_some() && self.rng.bool()) {
            return Err(Exit::StorageFailure);
        }
        let is_lost = self.plant == Some(Plant::LostCommit) && self.rng.one_in(20);
        if !is_lost {
            self.store.commit(commit.epoch, &commit.batch).or(Err(Exit::StorageFailure))?;
        }
        self.ledger.note_commit(&commit.batch, gathering);
        if fault.is_some() {
            return Err(Exit::StorageFailure);
        }
        (self.process.unreleased, self.process.is_unheard) = (commit.effects, true);
        if is_lost {
            self.plant = None;
            self.release();
            return Err(Exit::Crash);
        }
        Ok(())
    }

    fn release(&mut self) {
        for effect in std::mem::take(&mut self.process.unreleased) {
            match effect {
                Effect::Reply(reply) => reply(),
                Effect::Run(work) => self.hand_out(work),
                Effect::LoseInterest(line) => line.lose_interest(),
                Effect::Stop { line, reason, abandoned } => line.stop(reason, abandoned),
            }
        }
        self.hear_answers();
    }
}
