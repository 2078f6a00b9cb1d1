//! Takes one order from its start to its end, through the engine's public API.
//!
//! After a crash, a client repeats what was not acknowledged, as a real one must.

use std::thread;
use std::time::{Duration, Instant};

use musher::{Client, Error, EventKind, Filter, RunHandle, Status};
use musher_storage::Error as StoreError;

use super::witness::is_in_group;
use super::{reach, tell};
use crate::ledger::{Entry, History, Request, receipt_in};
use crate::plan::{Errand, Moment, PATIENCE};
use crate::workload::{DELAY, DOOMED, EPHEMERAL, Kind, ORDER, Order, close_account};

pub const PAUSE: Duration = Duration::from_millis(2);
const LABEL: &str = "order";

/// A lack of room is excused only if the disk `is_filling`.
pub fn run(engine: &Client, errand: &Errand, is_filling: bool) -> Result<(), Error> {
    let order = &errand.order;
    let session = Session { engine, errand, order, run: engine.handle(ORDER, &order.id) };
    if !errand.resumed {
        tell(&Entry::Ordered(order.clone()));
    }
    let is_refused = |outcome| match outcome {
        Err(Error::Store(StoreError::NoRoom { .. })) if is_filling => Ok(true),
        outcome => outcome.map(|()| false),
    };
    if is_refused(session.request(Request::Start, || session.start()))? {
        tell(&Entry::Refused { order: order.id.clone() });
    } else if is_refused(session.see_through())? {
        tell(&Entry::Postponed { order: order.id.clone() });
    }
    Ok(())
}

pub fn report_found(engine: &Client, Errand { order, .. }: &Errand) -> Result<(), Error> {
    tell(&Entry::Found { order: order.id.clone(), histories: histories(engine, order)? });
    Ok(())
}

pub struct Session<'a> {
    pub engine: &'a Client,
    pub errand: &'a Errand,
    pub order: &'a Order,
    pub run: RunHandle<Vec<String>>,
}

impl Session<'_> {
    /// Sends a request, unless an earlier life had its answer.
    pub fn request(
        &self,
        request: Request,
        send: impl Fn() -> Result<String, Error>,
    ) -> Result<(), Error> {
        if self.errand.acknowledged.contains(&request) {
            return Ok(());
        }
        let answer = loop {
            match send() {
                // The host judges stalls, and resumes those that are undeserved.
                Err(Error::Stalled { .. }) => thread::sleep(PAUSE),
                answer => break answer?,
            }
        };
        tell(&Entry::Acknowledged { order: self.order.id.clone(), request, answer });
        reach(Moment::AfterReply);
        Ok(())
    }

    /// Waits for the newest run of an id to end, however it does.
    pub fn await_end(&self, id: &str) -> Result<(), Error> {
        match self.engine.by_id(id).result().wait() {
            Err(Error::Unsuccessful { .. }) => Ok(()),
            result => result.map(drop),
        }
    }

    fn start(&self) -> Result<String, Error> {
        let launch = |workflow| self.engine.launch(workflow, &self.order.id, self.order.clone());
        let launch = match self.order.kind {
            Kind::Inbox => return self.signal_with_start(0),
            Kind::Delayed => launch(ORDER).delay(DELAY).label(LABEL, &self.order.id),
            Kind::Ephemeral => launch(EPHEMERAL),
            Kind::Reused => launch(DOOMED),
            _ => launch(ORDER),
        };
        launch.start().wait().map(no_answer)
    }

    fn see_through(&self) -> Result<(), Error> {
        let order = self.order;
        if !self.errand.judged && order.kind != Kind::Ephemeral {
            self.converse()?;
            self.request(Request::Result, || self.result())?;
            if order.kind == Kind::Delayed {
                self.find_by_label()?;
            }
            let histories = match order.kind.is_payment() {
                true => vec![self.reconcile()?],
                false => histories(self.engine, order)?,
            };
            tell(&Entry::Ended { order: order.id.clone(), histories });
        }
        if order.purge {
            self.request(Request::Purge, || self.purge())?;
        }
        Ok(())
    }

    fn result(&self) -> Result<String, Error> {
        self.order.ids().try_for_each(|id| self.await_end(&id))?;
        match self.run.result().wait() {
            Err(Error::Unsuccessful { status, .. }) => Ok(status.to_string()),
            result => Ok(result?.join("; ")),
        }
    }

    /// Gives late results the time to be recorded, and reports what an operator is then shown.
    fn reconcile(&self) -> Result<History, Error> {
        let (id, began) = (&self.order.id, Instant::now());
        let mut awaited = close_account(id);
        let history = loop {
            let history = self.run.history().wait()?;
            for receipt in history.events().iter().filter_map(|event| receipt_in(&event.kind)) {
                awaited.remove(&receipt);
            }
            if awaited.is_empty() || is_in_group() || began.elapsed() > PATIENCE {
                break history;
            }
            self.engine.health()?;
            thread::sleep(PAUSE);
        };
        let listed = self.engine.list(Filter::all().dropped_outcomes().id_prefix(id), 1).wait()?;
        let shown = history.dropped_outcomes().into_iter().filter(|_| !listed.runs.is_empty());
        let receipts = shown.map(|outcome| outcome.value.decode()).collect::<Result<_, _>>()?;
        tell(&Entry::Shown { order: id.clone(), receipts });
        Ok(history.events().to_vec())
    }

    fn find_by_label(&self) -> Result<(), Error> {
        let filter = Filter::all().status(Status::Completed).label(LABEL, &self.order.id);
        let runs = self.engine.list(filter.id_prefix(&self.order.id), 2).wait()?.runs;
        if !runs.iter().map(|run| &run.id).eq([&self.order.id]) {
            tell(&Entry::Surprised(format!("listing `{}` gave {runs:?}", self.order.id)));
        }
        Ok(())
    }

    fn purge(&self) -> Result<String, Error> {
        match self.run.purge().wait() {
            Err(Error::NotFound(_)) if self.errand.judged => {}
            purged => purged?,
        }
        match self.run.info().wait() {
            Err(Error::NotFound(_)) => {}
            found => tell(&Entry::Surprised(format!("a purged run is still there: {:?}", found?))),
        }
        Ok(String::new())
    }
}

pub fn no_answer<T>(_: T) -> String {
    String::new()
}

/// Every run of each of the order's ids, the newest first.
fn histories(engine: &Client, order: &Order) -> Result<Vec<History>, Error> {
    let mut histories = Vec::new();
    for id in order.ids() {
        let mut run = match engine.by_id(id).info().wait() {
            Err(Error::NotFound(_)) => None,
            info => Some(info?.key),
        };
        while let Some(key) = run {
            let events = engine.history(key).wait()?.events().to_vec();
            run = match events.first().map(|event| &event.kind) {
                Some(EventKind::Started(start)) => start.previous,
                _ => None,
            };
            histories.push(events);
        }
    }
    Ok(histories)
}
