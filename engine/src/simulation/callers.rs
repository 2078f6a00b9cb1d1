//! Callers and operators, who ask for things at random and note what they are told.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use fastrand::Rng;

use super::dice::Dice;
use super::ledger::{Exchange, RunRecord, Source};
use super::requests::{Launch, Message, Request};
use super::workload::{IDS, Plan, REUSES, any_workflow};
use super::world::World;
use crate::model::EventKind;

impl World {
    pub(super) fn call_at_random(&mut self) {
        if self.has_errands && self.rng.one_in(4) {
            if !self.send_outbox() {
                self.commit_order();
            }
            return;
        }
        if self.has_errands && self.rng.bool() {
            let (id, request) = self.any_errand();
            return self.send(id, request);
        }
        let earlier = self.rng.place(&self.ledger.exchanges).map(|it| &self.ledger.exchanges[it]);
        let (id, request) = match earlier.filter(|it| it.request.may_be_repeated()) {
            Some(earlier) if self.rng.one_in(3) => (earlier.id.clone(), earlier.request.clone()),
            _ if self.rng.one_in(4) => self.any_start(),
            _ => self.any_request_to_a_run().unwrap_or_else(|| self.any_start()),
        };
        self.send(id, request);
    }

    pub(super) fn send(&mut self, id: Arc<str>, request: Request) {
        let client = self.engines[self.rng.usize(..self.engines.len())].client();
        self.awaited.push((self.ledger.exchanges.len(), request.clone().send(&client, &id)));
        let (sent, tenure) =
            (self.ledger.tick(), self.group.is_none().then(|| self.shards[0].tenure));
        self.ledger.exchanges.push(Exchange { id, request, tenure, sent, answer: None });
        self.hear_answers();
    }

    pub(super) fn hear_answers(&mut self) {
        self.poll_background();
        let cx = &mut Context::from_waker(Waker::noop());
        self.awaited.retain_mut(|(exchange, awaited)| {
            let Poll::Ready(answer) = awaited.as_mut().poll(cx) else { return true };
            self.ledger.exchanges[*exchange].answer = Some((self.ledger.tick(), answer));
            false
        });
    }

    fn any_start(&mut self) -> (Arc<str>, Request) {
        let signal = self.rng.one_in(4).then(|| self.new_message());
        let rng = &mut self.rng;
        let launch = Launch {
            workflow: any_workflow(rng),
            plan: Plan::new(rng),
            delay: rng.maybe(6, Rng::span),
            timeout: rng.maybe(6, Rng::span),
            reuse: rng.pick(&REUSES),
            signal,
        };
        (
            rng.pick(&IDS).into(),
            if rng.bool() { Request::Start(launch) } else { Request::Run(launch) },
        )
    }

    /// Mostly to an open run.
    fn any_request_to_a_run(&mut self) -> Option<(Arc<str>, Request)> {
        let (message, any_status) = (self.new_message(), self.rng.one_in(4));
        let runs = self.ledger.runs.values().filter(|run| !run.is_other());
        let runs = runs.filter(|run| any_status || run.ending().is_none());
        let run = self.rng.choice(runs.collect::<Vec<_>>())?;
        let (id, op) = (run.id.clone(), latest_call(run));
        let request = match self.rng.u8(..32) {
            _ if run.ending().is_some() && self.rng.one_in(3) => Request::Purge,
            0..=6 => Request::Signal(message),
            7 => Request::Garble,
            8..=11 => Request::Update(message),
            12..=15 => Request::Query,
            16 | 17 => Request::Result,
            18 => Request::Follow,
            19 => Request::Subscribe,
            20 | 21 => Request::Cancel,
            22 => Request::Terminate,
            23 | 24 => Request::Pause,
            25..=27 => Request::Resume,
            28 => Request::RetryNow { op },
            29 => Request::Supply {
                op,
                value: self.ledger.number(Source::Operator { id: id.clone(), op }),
            },
            30 => Request::Fork {
                position: self.rng.u32(..=run.entries.len() as u32),
                to: format!("fork {}", message.value).into(),
            },
            _ => Request::Purge,
        };
        Some((id, request))
    }

    fn new_message(&mut self) -> Message {
        Message { value: self.ledger.tick(), has_key: self.rng.bool() }
    }
}

fn latest_call(run: &RunRecord) -> u32 {
    let latest = run.entries.iter().rev().find_map(|entry| match entry.kind() {
        EventKind::ActivityCalled { op, .. } | EventKind::AttemptEnded { op, .. } => Some(*op),
        _ => None,
    });
    latest.unwrap_or(0)
}
