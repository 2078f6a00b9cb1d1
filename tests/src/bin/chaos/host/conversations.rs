//! What a client says to each kind of order, between its start and its result.

use std::thread;

use musher::{Error, EventKind, Reuse, Token};

use super::client::{PAUSE, Session, no_answer};
use super::tell;
use crate::ledger::{Entry, Request, quote};
use crate::workload::{ADD, CALLBACKS, Kind, NOTE, ORDER, TOTAL, Task};

impl Session<'_> {
    pub fn converse(&self) -> Result<(), Error> {
        let (id, mut numbers) = (&self.order.id, 0..self.order.size);
        match self.order.kind {
            Kind::Signals | Kind::Relay => numbers.try_for_each(|number| self.signal(id, number)),
            Kind::Inbox => numbers.try_for_each(|number| {
                self.request(Request::Signal(number), || self.signal_with_start(number))
            }),
            Kind::Updates => numbers.try_for_each(|number| self.update(number)),
            Kind::Watched => self.watch(),
            Kind::Saga => self.cancel(),
            Kind::Recalled => {
                self.await_event(1, |event| matches!(event, EventKind::ActivityCalled { .. }))?;
                self.cancel()
            }
            Kind::Refunded => self.await_attempt().and_then(|()| self.cancel()),
            Kind::Stranded => self.await_attempt().and_then(|()| self.terminate()),
            Kind::Terminated => self.terminate_parent(),
            Kind::Callback => self.call_back(),
            Kind::Reused => self.request(Request::Restart, || self.restart()),
            Kind::Repaired => self.repair(),
            Kind::Forked => self.fork(),
            _ => Ok(()),
        }
    }

    pub fn signal_with_start(&self, number: u32) -> Result<String, Error> {
        let launch = self.engine.launch(ORDER, &self.order.id, self.order.clone());
        let key = Request::Signal(number).key();
        launch.signal_once(NOTE, number, &key).start().wait().map(no_answer)
    }

    /// Each is sent twice, and must count once.
    fn signal(&self, id: &str, number: u32) -> Result<(), Error> {
        let (run, request) = (self.engine.by_id(id), Request::Signal(number));
        let send = || run.signal_once(NOTE, number, &request.key()).wait().map(no_answer);
        self.request(request, send)?;
        self.request(request, send)
    }

    fn update(&self, number: u32) -> Result<(), Error> {
        let request = Request::Update(number);
        let send = || Ok(self.run.update_once(ADD, number, &request.key()).wait()?.to_string());
        self.request(request, send)?;
        self.request(request, || Ok(self.run.query(TOTAL, ()).wait()?.to_string()))?;
        self.request(request, send)
    }

    fn watch(&self) -> Result<(), Error> {
        let mut events = self.run.events();
        for position in 0.. {
            let Some(event) = events.wait()? else { break };
            self.request(Request::Event(position), || Ok(quote(&event)))?;
        }
        Ok(())
    }

    fn cancel(&self) -> Result<(), Error> {
        self.request(Request::Cancel, || self.run.cancel().wait().map(no_answer))
    }

    fn terminate(&self) -> Result<(), Error> {
        self.request(Request::Terminate, || self.run.terminate("as told").wait().map(no_answer))
    }

    /// The last child is abandoned, and must still be there to take its signal.
    fn terminate_parent(&self) -> Result<(), Error> {
        let children = self.order.size;
        self.await_event(children, |event| matches!(event, EventKind::ChildStarted { .. }))?;
        self.terminate()?;
        self.signal(&self.order.child_id(children - 1), children - 1)
    }

    /// The second callback is late, and must change nothing.
    fn call_back(&self) -> Result<(), Error> {
        let token = self.await_token()?;
        let complete = |result: String| self.engine.complete(&token, result).wait().map(no_answer);
        self.request(Request::Complete, || complete(Task::outside_result(&self.order.id)))?;
        self.request(Request::Complete, || complete("a late callback".into()))
    }

    fn restart(&self) -> Result<String, Error> {
        self.await_end(&self.order.id)?;
        let launch = self.engine.launch(ORDER, &self.order.id, self.order.clone());
        launch.reuse(Reuse::IfUnsuccessful).start().wait().map(no_answer)
    }

    /// Has a call that keeps failing tried once more, and then settles it by hand.
    fn repair(&self) -> Result<(), Error> {
        let is_retry = |event: &EventKind| matches!(event, EventKind::RetryScheduled { .. });
        self.await_event(1, is_retry)?;
        self.request(Request::Pause, || self.run.pause().wait().map(no_answer))?;
        self.request(Request::RetryNow, || self.run.retry_now(0).wait().map(no_answer))?;
        self.request(Request::Resume, || self.run.resume().wait().map(no_answer))?;
        self.await_event(2, is_retry)?;
        let result = Task::outside_result(&self.order.id);
        self.request(Request::Complete, || match self.run.supply_result(0, result.clone()).wait() {
            Err(Error::WrongStatus { .. } | Error::Unknown(_)) if self.errand.resumed => {
                Ok(String::new())
            }
            supplied => supplied.map(no_answer),
        })
    }

    /// Forks after the first step, and sends the two runs different ways.
    fn fork(&self) -> Result<(), Error> {
        let is_done = |event: &EventKind| matches!(event, EventKind::OperationCompleted { .. });
        let (length, fork) = (self.await_event(1, is_done)?, self.order.child_id(0));
        self.request(Request::Fork, || match self.run.fork(length, &fork).wait() {
            Err(Error::Conflict { .. }) if self.errand.resumed => Ok(String::new()),
            forked => forked.map(no_answer),
        })?;
        self.signal(&fork, 2)?;
        self.signal(&self.order.id, 1)
    }

    fn await_attempt(&self) -> Result<(), Error> {
        self.await_event(1, |event| matches!(event, EventKind::AttemptStarted { .. })).map(drop)
    }

    /// Waits until the run has `count` such events, and gives its length up to the last of them.
    fn await_event(&self, count: u32, wanted: impl Fn(&EventKind) -> bool) -> Result<u32, Error> {
        let (mut events, mut length, mut seen) = (self.run.events(), 0, 0);
        while seen < count {
            let Some(event) = events.wait()? else {
                tell(&Entry::Surprised(format!("`{}` ended too soon", self.order.id)));
                break;
            };
            length += 1;
            seen += u32::from(wanted(&event.kind));
        }
        Ok(length)
    }

    fn await_token(&self) -> Result<Token, Error> {
        loop {
            let submitted = CALLBACKS.lock().remove(&self.order.id);
            if let Some(token) = submitted.or_else(|| self.errand.token.clone()) {
                return Ok(token);
            }
            self.engine.health()?;
            thread::sleep(PAUSE);
        }
    }
}
