//! Everything that waits for the driver, under one lock, so that it is taken in batches.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use musher_storage::{RunKey, Timestamp};
use parking_lot::{Condvar, Mutex};

use super::host_runtime::HostRuntime;
use super::reader::Reads;
use super::resources::Resources;
use crate::activity::{ActivityDef, Host};
use crate::client::Client;
use crate::dispatch::Dispatcher;
use crate::model::uptime::Uptime;
use crate::model::{BROKEN, Error};
use crate::registry::Registry;
use crate::request::{Length, Link, Read, Request};
use crate::service::Service;
use crate::work::{Outcome, Report, WorkHandle};
use crate::workflow::Workflows;

/// Input that is bounded by the work handed out, and so is never refused.
pub(crate) enum Input {
    Report(Report),
    ForeignWake(RunKey),
    /// The dispatcher may have work for this shard to start, or a side lane has finished a task.
    Wake,
    /// Attempts have until this time to end.
    Shutdown(Option<Instant>),
    /// End if, by this time, no attempt is running.
    HandOver(Instant),
}

pub(crate) struct Inbox {
    service: Service,
    dispatcher: Dispatcher,
    state: Mutex<State>,
    filled: Condvar,
    reads: Reads,
    group: Option<Weak<dyn Link>>,
    #[cfg_attr(not(feature = "tokio"), allow(dead_code))]
    runtime: HostRuntime,
}

#[derive(Default)]
struct State {
    inputs: Vec<Input>,
    /// The writer has finished a commit. It is no input, so that it need not wait behind them.
    committed: bool,
    requests: VecDeque<(usize, Request)>,
    request_bytes: usize,
    /// The ids of the starts among the requests, unless the driver has heard of them.
    expected_starts: Vec<Arc<str>>,
    /// Why requests are refused.
    closed: Option<Error>,
    /// Why some workflow's turns get no thread.
    blockage: Option<Error>,
    /// Whether the driver has panicked.
    is_broken: bool,
    /// Whether the driver has ended, so that nothing more is taken.
    is_over: bool,
}

impl Inbox {
    pub(super) fn new(resources: &Resources) -> Self {
        Self {
            service: resources.service.clone(),
            dispatcher: resources.dispatcher.clone(),
            state: Mutex::default(),
            filled: Condvar::new(),
            reads: resources.reads.clone(),
            group: resources.group.clone(),
            runtime: resources.runtime.clone(),
        }
    }

    pub(crate) fn post(&self, input: Input) {
        self.state.lock().inputs.push(input);
        self.filled.notify_one();
    }

    /// Queues a request that its sender has counted against a limit, unless the inbox is closed.
    pub(crate) fn admit(&self, request: Request) {
        let mut state = self.state.lock();
        if state.closed.is_none() {
            state.requests.push_back((0, request));
            drop(state);
            self.filled.notify_one();
        }
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn expect_start(&self, id: Arc<str>) {
        self.state.lock().expected_starts.push(id);
    }

    pub(super) fn take_expected_starts(&self) -> Vec<Arc<str>> {
        std::mem::take(&mut self.state.lock().expected_starts)
    }

    /// Attempts have until this time to end.
    pub(crate) fn shut_down(&self, until: Option<Instant>) {
        self.close();
        self.post(Input::Shutdown(until));
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state.lock().closed.is_some()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.state.lock().has_failed()
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn is_broken(&self) -> bool {
        self.state.lock().is_broken
    }

    pub(super) fn fail_as_broken(&self) {
        self.state.lock().is_broken = true;
        self.fail(BROKEN);
    }

    pub(super) fn set_blockage(&self, blockage: Option<Error>) {
        self.state.lock().blockage = blockage;
    }

    /// Fails while a workflow's runs are held back by its blocked threads.
    pub(crate) fn check_lanes(&self) -> Result<(), Error> {
        self.state.lock().blockage.clone().map_or(Ok(()), Err)
    }

    pub(super) fn post_committed(&self) {
        self.state.lock().committed = true;
        self.filled.notify_one();
    }

    pub(super) fn take_committed(&self) -> bool {
        std::mem::take(&mut self.state.lock().committed)
    }

    /// Refuses requests from now on. Those already queued are still to be taken.
    pub(super) fn close(&self) {
        self.state.lock().closed.get_or_insert(Error::ShutDown);
    }

    /// Stops the engine. Call it before dropping any responder, so that callers learn the cause.
    pub(crate) fn fail(&self, cause: impl ToString) {
        let (cause, mut state) = (cause.to_string(), self.state.lock());
        if !state.has_failed() {
            tracing::error!(cause, "the engine has stopped");
            state.closed = Some(Error::Stopped(cause));
        }
        self.filled.notify_one();
    }

    /// Tells the callers of requests which were never taken up that no answer will come.
    pub(super) fn discard_requests(&self) {
        let mut state = self.state.lock();
        state.is_over = true;
        let unanswered = std::mem::take(&mut state.requests);
        drop(state);
        drop(unanswered);
    }

    /// Moves all inputs and some requests into the buffers. With none, waits up to `patience`.
    /// Returns false once the engine has failed.
    pub(super) fn take(
        &self,
        inputs: &mut Vec<Input>,
        requests: &mut VecDeque<Request>,
        wanted: usize,
        patience: Duration,
    ) -> bool {
        let mut state = self.state.lock();
        let is_empty = state.inputs.is_empty() && (wanted == 0 || state.requests.is_empty());
        if is_empty && !state.committed && !patience.is_zero() && !state.has_failed() {
            self.filled.wait_for(&mut state, patience);
        }
        std::mem::swap(inputs, &mut state.inputs);
        let State { requests: queued, request_bytes, .. } = &mut *state;
        for (bytes, request) in queued.drain(..wanted.min(queued.len())) {
            *request_bytes -= bytes;
            requests.push_back(request);
        }
        !state.has_failed()
    }

    pub(super) fn has_requests(&self) -> bool {
        !self.state.lock().requests.is_empty()
    }
}

impl State {
    fn has_failed(&self) -> bool {
        matches!(self.closed, Some(Error::Stopped(_)))
    }

    fn check_open(&self) -> Result<(), Error> {
        self.closed.clone().map_or(Ok(()), Err)
    }
}

impl Link for Inbox {
    fn registry(&self) -> Arc<Registry> {
        self.service.registry.clone()
    }

    fn workflows(&self) -> Arc<Workflows> {
        self.service.workflows.clone()
    }

    fn submit(&self, bytes: usize, request: Request) -> Result<(), Error> {
        let limits = &self.service.registry.limits;
        let (bytes, mut state) = (limits.weigh_request(bytes), self.state.lock());
        state.check_open()?;
        if !state.requests.is_empty() && state.request_bytes + bytes > limits.request_bytes {
            return Err(Error::Overloaded);
        }
        state.request_bytes += bytes;
        state.requests.push_back((bytes, request));
        drop(state);
        self.filled.notify_one();
        Ok(())
    }

    fn read(&self, length: Length, read: Read) -> Result<(), Error> {
        self.check_open()?;
        self.reads.add(length, read)
    }

    fn check_open(&self) -> Result<(), Error> {
        self.state.lock().check_open()
    }

    fn health(&self) -> Result<(), Error> {
        self.check_open()?;
        self.dispatcher.health()?;
        self.check_lanes()
    }
}

impl Host for Inbox {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn uptime(&self) -> Uptime {
        Uptime::now()
    }

    fn sleep(&self, work: Option<&Arc<WorkHandle>>, duration: Duration) {
        match work {
            Some(work) => _ = work.control.wait(duration),
            None => std::thread::sleep(duration),
        }
    }

    fn report(&self, report: Report) {
        let is_success = matches!(report, Report::Ended { outcome: Outcome::Done(_), .. });
        let mut state = self.state.lock();
        let is_over = state.is_over;
        state.inputs.push(Input::Report(report));
        drop(state);
        self.filled.notify_one();
        if is_success && is_over {
            // The attempt's span names its run and activity.
            tracing::warn!("an attempt succeeded after its engine had let go of the run");
        }
    }

    fn registry(&self) -> &Registry {
        &self.service.registry
    }

    fn activities(&self) -> &[ActivityDef] {
        &self.service.activities
    }

    /// Once a group has gone, this inbox is closed too, and says so.
    fn client(self: Arc<Self>) -> Client {
        Client::new(self.group.as_ref().and_then(Weak::upgrade).unwrap_or(self))
    }

    #[cfg(feature = "tokio")]
    fn runtime(&self) -> Option<&tokio::runtime::Handle> {
        self.runtime.handle()
    }
}
