//! Playing the activities a step at a time, and the other system that runs jobs.

use std::sync::Arc;

use musher_storage::Timestamp;

use super::coverage::Situation;
use super::dice::Dice;
use super::faults::{Fault, Plant};
use super::ledger::{Charge, Execution, Exit, Source};
use super::requests::Request;
use super::shards::Alive;
use super::workers::{Job, Straggler, Worker};
use super::workload::{CALLBACK_JOB, DEADLY, POLLED_JOB};
use super::world::World;
use crate::activity::Attempt;
use crate::commit::Deferred;
use crate::model::payload::Payloads;
use crate::model::{BATCH_NAME, Failure, OnInterrupt, Payload};
use crate::work::{OpId, Outcome, Report, Role, WorkHandle};

impl World {
    pub(super) fn hand_out(&mut self, at: usize, handle: Arc<WorkHandle>) {
        let (engine, inbox) = (self.shards[at].engine, self.shards[at].inbox.clone());
        let overtaken = |it: &mut Straggler| it.attempt.work().id.call == handle.work.id.call;
        for straggler in self.engines[engine].stragglers.extract_if(.., overtaken) {
            straggler.attempt.end(straggler.began, Ok(straggler.outcome));
        }
        let attempt = Attempt::new(handle, inbox);
        if attempt.activity().starts_with(BATCH_NAME) {
            self.begin_batch_attempt(engine, attempt);
        } else if attempt.activity().starts_with("musher.") {
            attempt.run_here();
        } else {
            self.assign(engine, attempt);
        }
    }

    pub(super) fn write_off(&mut self, engine: usize, deferred: &Deferred) {
        for worker in &mut self.engines[engine].workers {
            let is_own = |handle| Arc::ptr_eq(handle, worker.attempt.handle());
            worker.is_written_off |= deferred.written_off.iter().any(is_own);
        }
    }

    fn assign(&mut self, engine: usize, attempt: Attempt) {
        let work = attempt.work();
        let cannot_wait = self.ledger.policy(work.id.call).is_some_and(|policy| {
            policy.interrupt_action() != OnInterrupt::Repeat || policy.queue_timeout.is_some()
        });
        let needs_free_thread = cannot_wait && work.id.role == Role::Attempt && !work.is_async;
        let (call, role, execution) = (work.id.call, work.id.role, self.ledger.executions.len());
        let host = &mut self.engines[engine];
        host.workers.push(Worker {
            attempt: attempt.clone(),
            execution,
            began: None,
            needs_free_thread,
            is_written_off: false,
        });
        let out = host
            .workers
            .iter()
            .filter(|it| it.needs_free_thread && it.attempt.handle().is_awaited());
        let execution = Execution {
            call,
            attempt: attempt.number(),
            role,
            idempotency_key: attempt.idempotency_key(),
            inherited_progress: attempt.progress().unwrap(),
            handed_out: self.ledger.tick(),
            threads: (host.build.threads, out.count()),
            signs_of_life: Vec::new(),
            dropped: None,
        };
        self.ledger.executions.push(execution);
    }

    /// Has some worker begin, beat or end, and says whether there was one.
    pub(super) fn advance_worker(&mut self, engine: usize) -> bool {
        let (workers, threads) =
            (&self.engines[engine].workers, self.engines[engine].build.threads);
        let is_thread_free = workers.iter().filter(|worker| worker.has_thread()).count() < threads;
        let can_move =
            |it: &Worker| is_thread_free || it.began.is_some() || it.attempt.work().is_async;
        let movable: Vec<_> =
            (0..workers.len()).filter(|place| can_move(&workers[*place])).collect();
        let Some(place) = self.rng.choice(movable) else { return false };
        let mut worker = self.engines[engine].workers.remove(place);
        let attempt = worker.attempt.clone();
        match worker.began {
            None => {
                if !attempt.handle().is_waiting() {
                    self.coverage.note(&Situation::WorkTakenBack);
                }
                worker.began = attempt.begin();
                if worker.began.is_none() {
                    return true;
                }
            }
            Some(began) if is_to_be_dropped(&attempt) => {
                let dropped = Some((self.ledger.tick(), self.uptime()));
                self.ledger.executions[worker.execution].dropped = dropped;
                attempt.end(began, Ok(Outcome::Undecided));
                return true;
            }
            Some(_) if self.is_stormy && attempt.activity() == DEADLY.name() => {
                self.restart(engine, Exit::Crash);
                return true;
            }
            Some(_) if self.rng.one_in(6) => _ = attempt.heartbeat(),
            Some(_) if self.rng.one_in(6) => _ = attempt.report_progress(&self.ledger.tick()),
            Some(began) => {
                self.end_work(engine, attempt, worker.execution, began);
                return true;
            }
        }
        self.note_sign_of_life(worker.execution);
        self.engines[engine].workers.push(worker);
        true
    }

    /// Lets the threads that have hung return, and says whether there were any.
    pub(super) fn end_stragglers(&mut self) -> bool {
        let stragglers = self.engines.iter_mut().flat_map(|engine| engine.stragglers.drain(..));
        stragglers.map(|it| it.attempt.end(it.began, Ok(it.outcome))).count() > 0
    }

    fn note_sign_of_life(&mut self, execution: usize) {
        let sign = (self.ledger.tick(), self.uptime());
        self.ledger.executions[execution].signs_of_life.push(sign);
    }

    fn end_work(&mut self, engine: usize, attempt: Attempt, execution: usize, began: Timestamp) {
        let is_job = [POLLED_JOB.name(), CALLBACK_JOB.name()].contains(&attempt.activity());
        let (call, number) = (attempt.work().id.call, attempt.number());
        let outcome = match attempt.work().id.role {
            Role::StopJob => outcome(self.any_result(Source::Job { call, attempt: number })),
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
        let has_timeout = attempt.work().is_timed && attempt.work().id.role == Role::Attempt;
        if has_timeout && self.strikes(Fault::ResultLost) {
            return attempt.handle().end();
        }
        if has_timeout && self.is_due(Fault::ResultLate) {
            return self.engines[engine].stragglers.push(Straggler { attempt, began, outcome });
        }
        attempt.end(began, Ok(outcome));
        if self.plant == Some(Plant::RepeatedActivity) && self.rng.one_in(4) {
            self.assign(engine, attempt);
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

    /// Gives the shard one of the reports on their way, in any order.
    pub(super) fn deliver_report(&mut self, shard: usize) -> Alive<bool> {
        let (inbox, engine) = (self.shards[shard].inbox.clone(), self.shards[shard].engine);
        let Some(place) = self.rng.place(&inbox.reports.lock()) else { return Ok(false) };
        let mut report = inbox.reports.lock().remove(place);
        if let Report::Ended { work, began, at, outcome: Outcome::Done(value) } = &mut report
            && let Ok(receipt) = value.decode()
        {
            let successor =
                self.engines[engine].workers.iter().map(|worker| worker.attempt.work().id);
            let successor = successor.filter(|id| id.call == work.call && id.serial > work.serial);
            let successor = successor.max_by_key(|id| id.serial);
            let told = (self.shards[shard].tenure, self.ledger.tick());
            // A batch's count is a number too.
            let charge = self.ledger.charges.get_mut(&receipt).filter(|it| it.call == work.call);
            if let Some(charge) = charge {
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
                inbox.reports.lock().push(Report::Ended {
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
        self.feed(shard, |shard| shard.handle_report(report)).map(|()| true)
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
                Some((
                    _,
                    Err(crate::model::Error::OutcomeUnknown(_) | crate::model::Error::ShutDown)
                ))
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
    attempt.work().is_async && attempt.handle().interest.stop_reason().is_some()
}

fn encode(value: u64) -> Payload {
    Payloads::PLAIN.encode(&value, "a number").unwrap()
}

fn outcome(result: Result<u64, Failure>) -> Outcome {
    result.map_or_else(Outcome::Failed, |value| Outcome::Done(encode(value)))
}
