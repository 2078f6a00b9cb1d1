//! What an activity knows of the attempt that it is, and how it is run.

use std::sync::Arc;
use std::time::Duration;

use musher_storage::RunKey;
use musher_storage::Timestamp;
use musher_worker::{Control, StopReason, catch_panic};
use serde::Serialize;

use super::{ActivityDef, Body};
use crate::client::Client;
use crate::model::json::Json;
use crate::model::payload::Payloads;
use crate::model::stream::Emitted;
use crate::model::uptime::Uptime;
use crate::model::{Data, Failure, FailureKind, Payload, Stream};
use crate::registry::Registry;
use crate::work::{Outcome, Report, Role, Token, Work, WorkHandle};

/// The world around an attempt: real in an engine, virtual in the test kit.
pub(crate) trait Host: Send + Sync {
    fn now(&self) -> Timestamp;
    fn uptime(&self) -> Uptime;
    /// Ends early if the `work` is told to stop.
    fn sleep(&self, work: Option<&Arc<WorkHandle>>, duration: Duration);
    fn report(&self, report: Report);
    fn registry(&self) -> &Registry;
    fn activities(&self) -> &[ActivityDef];
    fn client(self: Arc<Self>) -> Client;

    #[cfg(feature = "tokio")]
    fn runtime(&self) -> Option<&tokio::runtime::Handle> {
        None
    }
}

/// One attempt at an activity.
///
/// An attempt can run after another has had its effect, or even beside one that timed out. Give
/// other systems the [idempotency key](Self::idempotency_key), so that they act once.
///
/// ```
/// # use musher::{Attempt, Failure};
/// # fn send(address: &str, key: &str) -> std::io::Result<()> { Ok(()) }
/// fn send_all(attempt: &Attempt, addresses: Vec<String>) -> Result<(), Failure> {
///     let sent = attempt.progress()?.unwrap_or(0);
///     for (index, address) in addresses.iter().enumerate().skip(sent) {
///         send(address, &format!("{}/{index}", attempt.idempotency_key()))?;
///         attempt.report_progress(&(index + 1))?;
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Attempt {
    handle: Arc<WorkHandle>,
    host: Arc<dyn Host>,
}

impl Attempt {
    /// The id of the run that made the call.
    pub fn run_id(&self) -> &str {
        &self.work().run_id
    }

    /// The activity's name.
    pub fn activity(&self) -> &str {
        &self.def().name
    }

    /// Counts attempts from 1, interrupted and [withdrawn](crate::AttemptEnd::Withdrawn) ones included.
    pub fn number(&self) -> u32 {
        self.work().attempt
    }

    /// Counts the earlier attempts that failed or were superseded. An attempt that repeats an
    /// interrupted one is in the same round.
    pub fn round(&self) -> u32 {
        self.work().round
    }

    /// A UUID that all attempts of this call share, and no other call has. When the run is
    /// [rewound](crate::RunHandle::rewind), a call that has the same input keeps it.
    pub fn idempotency_key(&self) -> String {
        let (run, op) = self.first_call();
        self.work().seed.idempotency_key(run, op)
    }

    /// The run that first made this call, and its number there.
    fn first_call(&self) -> (RunKey, u32) {
        let Work { id, earlier, .. } = self.work();
        earlier.as_ref().map_or((id.call.run, id.call.op), |it| (it.run, it.op))
    }

    /// The UUID under which to submit a [`Job`](crate::Job). Like the [token](Self::token), it
    /// changes only once a submitted job has failed or been given up on. Under the idempotency
    /// key, the other system would take that retry for a repeat, and call back with a void token.
    pub fn submission_key(&self) -> String {
        let Work { seed, id, submission, .. } = self.work();
        seed.submission_key(id.call.run, id.call.op, *submission)
    }

    /// The secret with which another system [completes](crate::Client::complete) this attempt.
    pub fn token(&self) -> Token {
        let Work { token_key, id, submission, .. } = self.work();
        Token::new(token_key, id.call, *submission)
    }

    /// A client of the engine that runs this attempt, to read, query or start runs with.
    ///
    /// An attempt may be repeated, so give what it starts or sends a fixed id or a request key.
    pub fn client(&self) -> Client {
        self.host.clone().client()
    }

    /// The engine's time, which in the [test kit](crate::testing) is that of the virtual clock.
    pub fn now(&self) -> Timestamp {
        self.host().now()
    }

    /// Shows that the attempt is alive. Fails once it has been told to stop.
    pub fn heartbeat(&self) -> Result<(), Failure> {
        self.beat(None)
    }

    /// A [heartbeat](Self::heartbeat) that leaves `progress` for the next attempt.
    ///
    /// The newest value always survives a failure or a timeout. Against a crash, it is recorded
    /// at once, then every 80% of the heartbeat timeout up to a minute, or else every 30 seconds.
    pub fn report_progress(&self, progress: &impl Serialize) -> Result<(), Failure> {
        let what = format_args!("the progress of activity `{}`", self.activity());
        let encoded = self.payloads().encode_checked(progress, what, Json::check_hides_nothing);
        self.beat(Some(encoded.map_err(Failure::refused)?))
    }

    /// Adds an item to one of the run's streams, and returns at once. Fails if the attempt has been
    /// told to stop.
    ///
    /// Items are stored every 50 ms, and before the attempt's outcome. A crash loses only those that
    /// no [reader](crate::RunHandle::feed) has seen. An item may have 1 MiB as JSON.
    pub fn emit<T: Data>(&self, stream: Stream<T>, item: &T) -> Result<(), Failure> {
        let (work, registry) = (self.work(), self.host().registry());
        let item = Emitted::new(stream, item, &registry.payloads, &registry.limits);
        let item = Emitted { call: Some(self.first_call()), ..item.map_err(Failure::refused)? };
        let is_repeat = work.id.role == Role::Attempt && (!work.is_first || work.earlier.is_some());
        if self.handle.items.add(item, is_repeat)? {
            self.host().report(Report::Emitted { work: work.id });
        }
        self.go_on()
    }

    /// What earlier attempts last [reported](Self::report_progress), if anything.
    pub fn progress<T: Data>(&self) -> Result<Option<T>, Failure> {
        let decode = |progress| self.payloads().decode(progress, "the progress");
        Ok(self.work().progress.as_ref().map(decode).transpose()?)
    }

    /// Why the attempt has been told to stop, if it has.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.control().stop_reason()
    }

    /// Blocks for `duration`, or fails as soon as the attempt is told to stop.
    ///
    /// In the [test kit](crate::testing), this follows the virtual clock.
    pub fn sleep(&self, duration: Duration) -> Result<(), Failure> {
        self.host().sleep(Some(&self.handle), duration);
        self.go_on()
    }

    /// Blocks for all of `duration`, even if the attempt is told to stop. In the
    /// [test kit](crate::testing), this lets a mock stand in for a request that cannot be recalled.
    pub fn sleep_shielded(&self, duration: Duration) {
        self.host().sleep(None, duration);
    }

    /// Resolves when the attempt is told to stop.
    pub async fn stopped(&self) -> StopReason {
        std::future::poll_fn(|cx| self.control().poll_stop(cx.waker())).await
    }

    /// Runs a future to its end with the [host's runtime](crate::Builder::runtime), blocking this
    /// thread. It lets a [`Job`](crate::Job) or a blocking activity use an async client.
    ///
    /// ```
    /// # use musher::Job;
    /// # async fn charge(cents: u64, key: String) -> std::io::Result<String> { Ok(key) }
    /// let job: Job<u64, (), String> =
    ///     Job::submit(|attempt, cents| Ok(attempt.block_on(charge(cents, attempt.submission_key()))?));
    /// ```
    ///
    /// # Panics
    ///
    /// In an async activity, which should await the future instead.
    #[cfg(feature = "tokio")]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        match self.host().runtime() {
            Some(runtime) => runtime.block_on(future),
            None => pollster::block_on(future),
        }
    }

    pub(crate) fn new(handle: Arc<WorkHandle>, host: Arc<dyn Host>) -> Self {
        Self { handle, host }
    }

    pub(crate) fn work(&self) -> &Work {
        &self.handle.work
    }

    pub(crate) fn handle(&self) -> &Arc<WorkHandle> {
        &self.handle
    }

    pub(crate) fn control(&self) -> &Control {
        &self.handle().control
    }

    pub(crate) fn def(&self) -> &ActivityDef {
        &self.host().activities()[self.work().activity]
    }

    pub(crate) fn payloads(&self) -> &Payloads {
        &self.host().registry().payloads
    }

    fn host(&self) -> &dyn Host {
        &*self.host
    }

    fn beat(&self, progress: Option<Payload>) -> Result<(), Failure> {
        if self.handle.heartbeat.beat(self.host().uptime(), progress) {
            self.host().report(Report::Progressed { work: self.work().id });
        }
        self.go_on()
    }

    fn go_on(&self) -> Result<(), Failure> {
        self.stop_reason().map_or(Ok(()), |reason| Err(Failure::stopped(reason)))
    }

    pub(crate) fn argument<T: Data>(&self) -> Result<T, Outcome> {
        let part = if self.work().id.role == Role::Attempt { "input" } else { "job handle" };
        let what = format_args!("the {part} of activity `{}`", self.activity());
        let decoded = self.payloads().decode(&self.work().argument, what);
        decoded.map_err(|error| Outcome::Undecodable(error.to_string()))
    }

    /// A result that cannot be stored fails for good: trying again would only repeat the effect.
    pub(crate) fn conclude<T: Data>(
        &self,
        result: Result<T, Failure>,
        wrap: fn(Payload) -> Outcome,
    ) -> Outcome {
        let what = format_args!("the result of activity `{}`", self.activity());
        let encode = |value| self.payloads().encode(&value, what).map_err(Failure::refused);
        result.and_then(encode).inspect(Payload::prepare).map_or_else(Outcome::Failed, wrap)
    }

    pub(crate) fn span(&self) -> tracing::Span {
        let (run, activity, attempt) = (self.run_id(), self.activity(), self.number());
        tracing::info_span!("activity", run, activity, attempt)
    }

    /// Returns when the work began, unless it has been taken back, or was told to stop and has
    /// reported so. A later attempt of a cancelled call does begin, to learn what came of the last.
    pub(crate) fn begin(&self) -> Option<Timestamp> {
        let at = self.handle.begin().then(|| self.host().now())?;
        if self.stop_reason().is_some_and(|it| it == StopReason::Shutdown || self.work().is_first) {
            self.end(at, Ok(Outcome::NotBegun));
            return None;
        }
        if self.work().is_timed {
            let (work, uptime) = (self.work().id, self.host().uptime());
            self.host().report(Report::Began { work, at, uptime });
        }
        Some(at)
    }

    /// Reports the outcome, or the message of a panic.
    pub(crate) fn end(&self, began: Timestamp, outcome: Result<Outcome, String>) {
        let outcome = outcome.unwrap_or_else(|message| match self.work().id.role {
            Role::Attempt => Outcome::Failed(Failure::of(
                FailureKind::Panicked,
                format_args!("activity `{}` panicked: {message}", self.activity()),
            )),
            // The job itself may be sound, and must not be submitted again on this account.
            Role::PollJob | Role::StopJob => Outcome::Undecided,
        });
        self.handle.end();
        let (work, at) = (self.work().id, self.host().now());
        self.host().report(Report::Ended { work, began, at, outcome });
    }

    /// Runs the work to its end on this thread. Returns the message of its panic, if it had one.
    pub(crate) fn run_here(&self) -> Option<String> {
        let began = self.begin()?;
        let def = self.def();
        let _span = self.span().entered();
        let outcome = catch_panic(|| match (self.work().id.role, &def.body) {
            (Role::Attempt, Body::Blocking(code)) => code(self),
            #[cfg(feature = "tokio")]
            (Role::Attempt, Body::Async(code)) => pollster::block_on(code(self.clone())),
            (Role::PollJob, _) => {
                def.poll.as_ref().map_or(Outcome::Undecided, |poll| (poll.code)(self))
            }
            (Role::StopJob, _) => def.cancel.as_ref().map_or(Outcome::Undecided, |code| code(self)),
        });
        let panic = outcome.as_ref().err().cloned();
        self.end(began, outcome);
        panic
    }
}

impl std::fmt::Debug for Attempt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Attempt")
            .field("run_id", &self.run_id())
            .field("activity", &self.activity())
            .field("number", &self.number())
            .finish_non_exhaustive()
    }
}

#[doc(hidden)]
impl musher_worker::Task for Attempt {
    fn control(&self) -> &Control {
        self.control()
    }

    fn priority(&self) -> i32 {
        self.work().priority
    }

    fn run(&mut self) {
        self.run_here();
    }
}
