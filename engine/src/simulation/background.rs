//! An engine's own work that waits on its answers: the steps of batches, and sending the outbox.
//! A crash ends it wherever it has got to.

use std::cell::RefCell;
use std::rc::Rc;
use std::task::{Context, Waker};

use futures::FutureExt;

use super::dice::Dice;
use super::errands::{ERRAND, QUEUE, TAP};
use super::world::World;
use crate::activity::Attempt;
use crate::batch;
use crate::model::seed::Seed;
use crate::model::{Error, envelope};
use crate::sql::outbox::{Request, Skipped, send_in_order};
use crate::work::Outcome;

/// The tables of the service's database, which no crash touches.
#[derive(Default)]
pub(super) struct Tables {
    /// Each was committed with a start, and with a signal whose value is its number.
    pub(super) orders: Vec<u64>,
    pub(super) outbox: Vec<(i64, String, Vec<u8>)>,
    pub(super) refusals: Vec<(String, Error)>,
}

pub(super) fn order_id(number: u64) -> String {
    format!("order {number}")
}

impl World {
    pub(super) fn poll_background(&mut self) {
        let cx = &mut Context::from_waker(Waker::noop());
        for engine in &mut self.engines {
            engine.background.retain_mut(|work| work.poll_unpin(cx).is_pending());
        }
    }

    pub(super) fn begin_batch_attempt(&mut self, engine: usize, attempt: Attempt) {
        let work = async move {
            let (Some(began), client) = (attempt.begin(), attempt.client()) else { return };
            let outcome = if attempt.activity() == batch::COUNT.name() {
                let count = batch::count(client, attempt.argument().ok().unwrap());
                attempt.conclude(count.await, Outcome::Done)
            } else {
                let step = batch::step(client, attempt.argument().ok().unwrap());
                attempt.conclude(step.await, Outcome::Done)
            };
            attempt.end(began, Ok(outcome));
        };
        self.engines[engine].background.push(work.boxed_local());
        self.poll_background();
    }

    pub(super) fn commit_order(&mut self) {
        let (client, number) = (self.engines[0].client(), self.ledger.tick());
        let (id, mut mark) = (order_id(number), || Seed::new(self.rng.u128(..)));
        let launch = client.launch(ERRAND, &id, ()).queue(QUEUE).queue_key("orders");
        let start = Request::start(launch, mark());
        let signal = Request::signal(&client.handle(ERRAND, &id), (TAP, number), mark());
        let mut tables = self.tables.borrow_mut();
        tables.orders.push(number);
        for request in [start, signal] {
            let row = (self.ledger.tick() as i64, id.clone(), envelope::encode(&request.unwrap()));
            tables.outbox.push(row);
        }
    }

    /// Says whether an engine has begun to send it. As in the database, one does so at a time.
    pub(super) fn send_outbox(&mut self) -> bool {
        let rows = self.tables.borrow().outbox.clone();
        if rows.is_empty() || Rc::strong_count(&self.tables) > 1 {
            return false;
        }
        let engine = self.rng.usize(..self.engines.len());
        let (client, tables) = (self.engines[engine].client(), self.tables.clone());
        let is_delete_lost = self.is_stormy && self.rng.one_in(2);
        let work = async move {
            let answers = send_in_order(&client, &rows, &mut Skipped::default()).await;
            if !is_delete_lost {
                delete_answered(&tables, answers);
            }
        };
        self.engines[engine].background.push(work.boxed_local());
        self.poll_background();
        true
    }
}

fn delete_answered(tables: &RefCell<Tables>, answers: Vec<(i64, &str, Result<(), Error>)>) {
    let mut tables = tables.borrow_mut();
    for (number, id, answer) in answers {
        if answer.as_ref().is_err_and(Error::may_pass) {
            return;
        }
        tables.outbox.retain(|row| row.0 != number);
        tables.refusals.extend(answer.err().map(|error| (id.into(), error)));
    }
}
