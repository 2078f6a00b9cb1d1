//! Playing the activities a step at a time, and the other system that runs jobs.

use super::dice::Dice;
use super::faults::{Fault, Plant};
use super::ledger::{Charge, Execution, Exit, Source};
use super::process::Alive;
use super::requests::Request;
use super::workers::{Job, Straggler, Worker};
use super::workload::{CALLBACK_JOB, DEADLY, POLLED_JOB};
use super::world::World;
use crate::activity::{OpId, Outcome, Report, Role, Work};
use crate::model::payload::Payloads;
use crate::{Attempt, Failure, Payload, Timestamp};

impl World {
    pub(super) fn hand_out(&mut self, work: Work) {
        let overtaken = |it: &mut Straggler| it.attempt.work().id.call == work.id.call;
        for straggler in self.process.stragglers.extract_if(.., overtaken) {
            straggler.attempt.end(straggler.began, Ok(straggler.outcome));
        }
        let attempt = Attempt::new(work, self.process.port.clone());
        self.assign(attempt);
    }

    fn assign(&mut self, attempt: Attempt) {
        let execution = Execution {
            call: attempt.work().id.call,
            attempt: attempt.number(),
            role: attempt.work().role,
            idempotency_key: attempt.idempotency_key(),
            inherited_progress: attempt.progress().unwrap(),
            handed_out: self.ledger.tick(),
            signs_of_life: Vec::new(),
            dropped: None,
        };
        let place = self.ledger.executions.len();
        self.ledger.executions.push(execution);
        self.process.workers.push(Worker { attempt, execution: place, began: None });
    }

    /// Has some worker begin, beat or end, and says whether there was one.
    pub(super) fn advance_worker(&mut self) -> Alive<bool> {
        let Some(place) = self.rng.place(&self.process.workers) else { return Ok(false) };
        let mut worker = self.process.workers.swap_remove(place);
        let attempt = worker.attempt.clone();
        match worker.began {
            None => {
                worker.began = attempt.begin();
                if worker.began.is_none() {
                    return Ok(true);
                }
            }
            Some(began) if is_to_be_dropped(&attempt) => {
                let dropped = Some((self.ledger.tick(), self.uptime()));
                self.ledger.executions[worker.execution].dropped = dropped;
                attempt.end(began, Ok(Outcome::Undecided));
                return Ok(true);
            }
            Some(_) if self.is_stormy && attempt.activity() == DEADLY.name() => {
                return Err(Exit::Crash);
            }
            Some(_) if self.rng.one_in(6) => _ = attempt.heartbeat(),
            Some(_) if self.rng.one_in(6) => _ = attempt.report_progress(&self.ledger.tick()),
            Some(began) => {
                self.end_work(attempt, worker.execution, began);
                return Ok(true);
            }
        }
        self.note_sign_of_life(worker.execution);
        self.process.workers.push(worker);
        Ok(true)
    }

    fn note_sign_of_life(&mut self, execution: usize) {
        let sign = (self.ledger.tick(), self.uptime());
        self.ledger.executions[execution].signs_of_life.push(sign);
    }

    fn end_work(&mut self, attempt: Attempt, execution: usize, began: Timestamp) {
        let is_job = [POLLED_JOB.name(), CALLBACK_JOB.name()].contains(&attempt.activity());
        let (call, number) = (attempt.work().id.call, attempt.number());
        let outcome = match attempt.work().role {
            Role::CancelJob => outcome(self.any_result(Source::Job { call, attempt: number })),
            Role::PollJob => {
                let job = &self.jobs[attempt.work().argument.decode::<usize>().unwrap()];
                job.result.clone().map_or(Outcome::Undecided, outcome)
            }
            Role::Attempt if attempt.stop_reason().is_some() && self.rng.bool() => {
                self.note_sign_of_life(execution);
                outcome(attempt.heartbeat().map(|()| 0))
            }
            Role::Attempt if is_job => Outcome::Submitted(encode(self.submit(&attempt))),
            Role::Attempt => outcome(self.charge(call, number)),
        };
        // Only a timeout can make up for a lost result.
        if attempt.work().timed && self.strikes(Fault::ResultLost) {
            return;
        }
        if attempt.work().timed && self.is_due(Fault::ResultLate) {
            return self.process.stragglers.push(Straggler { attempt, began, outcome });
        }
        attempt.end(began, Ok(outcome));
        if self.plant == Some(Plant::RepeatedActivity) && self.rng.one_in(4) {
            self.assign(attempt);
        }
    }

    fn charge(&mut self, call: OpId, attempt: u32) -> Result<u64, Failure> {
        let receipt = self.any_result(Source::Attempt { call, attempt })?;
        self.ledger.charges.insert(receipt, Charge { call, reported: None });
        Ok(receipt)
    }

    fn any_result(&mut self, source: Source) -> Result<u64, Failure> {
        let number = self.ledger.number(source);
        let failure = match self.rng.u8(..12) {
            _ if !self.is_stormy => return Ok(number),
            0 => Failure::permanent("for good"),
            1 => Failure::new("busy").retry_after(self.rng.span()),
            2..=4 => Failure::new("for now"),
            _ => return Ok(number),
        };
        Err(failure.with_code(number.to_string()))
    }

    /// Gives the core one of the reports on their way, in any order.
    pub(super) fn deliver_report(&mut self) -> Alive<bool> {
        let port = self.process.port.clone();
        let Some(place) = self.rng.place(&port.reports.lock()) else { return Ok(false) };
        let mut report = port.reports.lock().remove(place);
        if let Report::Ended { work, began, at, outcome: Outcome::Done(value) } = &mut report {
            let successor = self.process.workers.iter().map(|worker| worker.attempt.work().id);
            let successor = successor.filter(|id| id.call == work.call && id.serial > work.serial);
            let successor = successor.max_by_key(|id| id.serial);
            let told = (self.ledger.process(), self.ledger.tick());
            if let Some(charge) = self.ledger.charges.get_mut(&value.decode().unwrap()) {
                charge.reported.get_or_insert(told);
            }
            if let Some(successor) = successor {
                self.coverage.note(&Fault::ResultLate);
                match self.plant {
                    Some(Plant::StaleResult) => *work = successor,
                    Some(Plant::IgnoredLateResult) => return Ok(true),
                    _ => {}
                }
            }
            if self.strikes(Fault::ResultRepeated) {
                let outcome = Outcome::Done(value.clone());
                port.reports.lock().push(Report::Ended {
                    work: *work,
                    began: *began,
                    at: *at,
                    outcome,
                });
            }
        }
        if place > 0 {
            self.coverage.note(&Fault::ReportsReordered);
        }
        self.feed(|core| core.handle_report(report)).map(|()| true)
    }

    /// Submitting again under the same token finds the same job.
    fn submit(&mut self, attempt: &Attempt) -> u64 {
        let token = attempt.token();
        let handle = self.jobs.iter().position(|job| job.token == token).unwrap_or_else(|| {
            self.jobs.push(Job {
                id: attempt.run_id().into(),
                source: Source::Job { call: token.call, attempt: attempt.number() },
                token,
                result: None,
                calls_back: attempt.activity() == CALLBACK_JOB.name() || self.rng.bool(),
                callback: None,
            });
            self.jobs.len() - 1
        });
        handle as u64
    }

    /// Ends some job or has one call back, which it does until it has an answer.
    pub(super) fn advance_job(&mut self) -> bool {
        let is_owed = |callback: usize| {
            matches!(
                self.ledger.exchanges[callback].answer,
                Some((_, Err(crate::Error::OutcomeUnknown(_) | crate::Error::ShutDown)))
            )
        };
        let busy = (0..self.jobs.len()).filter(|place| {
            let job = &self.jobs[*place];
            job.result.is_none() || (job.calls_back && job.callback.is_none_or(is_owed))
        });
        let Some(place) = self.rng.choice(busy.collect::<Vec<_>>()) else { return false };
        let job = &mut self.jobs[place];
        if let Some(result) = job.result.clone() {
            job.callback = Some(self.ledger.exchanges.len());
            let (id, token) = (job.id.clone(), job.token.clone());
            self.send(id, Request::Callback { token, result });
        } else {
            let source = job.source.clone();
            self.jobs[place].result = Some(self.any_result(source));
        }
        true
    }
}

fn is_to_be_dropped(attempt: &Attempt) -> bool {
    attempt.work().def.is_async() && attempt.work().line.interest.stop_reason().is_some()
}

fn encode(value: u64) -> Payload {
    Payloads::PLAIN.encode(&value, "a number").unwrap()
}

fn outcome(result: Result<u64, Failure>) -> Outcome {
    result.map_or_else(Outcome::Failed, |value| Outcome::Done(encode(value)))
}
