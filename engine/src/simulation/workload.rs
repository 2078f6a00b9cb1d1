//! One workflow that does a bit of everything, in an order drawn from the seed in its input.
//!
//! All that it sees goes into a digest, and the digest into each later call's input. So if replay
//! shows it anything other than what it saw live, it diverges.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fastrand::Rng;
use futures::future::{LocalBoxFuture, join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::build::{Build, Flaw, QUEUES};
use super::dice::Dice;
use crate::model::{
    Activity, Failure, OnCancel, OnInterrupt, OnParentClose, Policy, Query, Retry, Reuse, Signal,
    Update, Workflow,
};
use crate::workflow::{Context, Either, State, select};

pub(super) const KEPT: Workflow<Plan, Journal> = Workflow::new("kept");
/// The same code, but its runs are deleted soon after they end.
pub(super) const FLEETING: Workflow<Plan, Journal> = Workflow::new("fleeting");

/// A schedule starts it each second, for a few dates, two at a time.
pub(super) const TICK: Workflow<(), ()> = Workflow::new("tick");
pub(super) const SCHEDULE: &str = "ticks";
pub(super) const TICK_LENGTH: Duration = Duration::from_millis(2500);
pub(super) const DATES: u64 = 5;
pub(super) const ACTIVE_RUNS_MAX: usize = 2;

pub(super) const WORK: Activity<u64, u64> = Activity::new("work");
/// Async, if that feature is on.
pub(super) const ASYNC_WORK: Activity<u64, u64> = Activity::new("async work");
/// While faults last, it kills the process.
pub(super) const DEADLY: Activity<u64, u64> = Activity::new("deadly");
pub(super) const POLLED_JOB: Activity<u64, u64> = Activity::new("polled job");
pub(super) const CALLBACK_JOB: Activity<u64, u64> = Activity::new("callback job");

pub(super) const NOTE: Signal<u64> = Signal::new("note");
pub(super) const READ: Query<(), Journal> = Query::new("read");
/// Answers how many updates the run has had.
pub(super) const ADD: Update<u64, usize> = Update::new("add");

/// Few, so that callers and workflows collide on them.
pub(super) const IDS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];
pub(super) const REUSES: [Reuse; 3] = [Reuse::Never, Reuse::IfUnsuccessful, Reuse::IfFinished];
pub(super) const ATTEMPT_LIMITS: [u32; 4] = [0, 1, 2, 3];
pub(super) const PLANNED_FAILURE: &str = "the plan ends in failure";

const CANCEL_ACTIONS: [OnCancel; 4] = [
    OnCancel::Try,
    OnCancel::Wait,
    OnCancel::Abandon,
    OnCancel::WaitAtMost(Duration::from_millis(80)),
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Plan {
    seed: u64,
    /// How many levels of children and continuations may follow.
    depth: u8,
    /// How many signals the run that this one continues had read.
    pub(super) read_before: usize,
    padding: Padding,
}

/// This many bytes of JSON, so that some inputs and results go into blobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
struct Padding(usize);

impl From<String> for Padding {
    fn from(text: String) -> Self {
        Self(text.len())
    }
}

impl From<Padding> for String {
    fn from(padding: Padding) -> Self {
        "x".repeat(padding.0)
    }
}

/// What a run has seen. It is the run's result, and its answer to a query.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Journal {
    pub(super) signals: Vec<u64>,
    pub(super) updates: Vec<u64>,
    /// The input and output of each call that succeeded.
    pub(super) calls: Vec<(u64, u64)>,
    digest: u64,
    padding: Padding,
}

impl Plan {
    pub(super) fn new(rng: &mut Rng) -> Self {
        let padding = Padding(if rng.one_in(4) { 1100 } else { 0 });
        Self { seed: rng.u64(..), depth: 2, read_before: 0, padding }
    }

    fn next(self, rng: &mut Rng) -> Self {
        Self { depth: self.depth - 1, ..Self::new(rng) }
    }
}

pub(super) fn is_valid_update(value: u64) -> bool {
    !value.is_multiple_of(5)
}

pub(super) fn retry(attempts: u32) -> Retry {
    let retry = if attempts == 0 { Retry::forever() } else { Retry::attempts(attempts) };
    retry.first_delay(Duration::from_millis(100)).jitter(0.5)
}

pub(super) fn any_workflow(rng: &mut Rng) -> Workflow<Plan, Journal> {
    if rng.one_in(3) { FLEETING } else { KEPT }
}

fn any_policy(rng: &mut Rng) -> Policy {
    let interrupt_actions = [OnInterrupt::Repeat, OnInterrupt::Fail, OnInterrupt::Stall];
    Policy {
        retry: Some(retry(rng.pick(&ATTEMPT_LIMITS))),
        timeout: rng.maybe(3, Rng::span),
        total_timeout: rng.maybe(6, Rng::span),
        queue_timeout: rng.maybe(6, Rng::span),
        heartbeat_timeout: rng.maybe(4, Rng::span),
        on_interrupt: rng.maybe(3, |rng| rng.pick(&interrupt_actions)),
        on_cancel: rng.maybe(2, |rng| rng.pick(&CANCEL_ACTIONS)),
        queue: rng.maybe(2, |rng| rng.pick(&QUEUES).name.into()),
        queue_key: rng.maybe(2, |rng| rng.pick(&["x", "y"]).into()),
        priority: rng.maybe(3, |rng| rng.i32(-1..=1)),
    }
}

/// A run of the workflow under one build.
pub(super) struct Actor {
    ctx: Context,
    plan: Plan,
    build: Build,
    journal: State<Journal>,
    /// Gives another number each time that a side effect really runs.
    counter: Arc<AtomicU64>,
}

impl Actor {
    pub(super) fn new(ctx: Context, plan: Plan, build: Build, counter: Arc<AtomicU64>) -> Self {
        let journal = ctx.state(Journal { padding: plan.padding, ..Journal::default() });
        journal.on_query(READ, |journal, ()| journal.clone());
        journal.on_update(
            ADD,
            |_, value| is_valid_update(*value).then_some(()).ok_or_else(|| Failure::new("no")),
            |journal, value| {
                journal.updates.push(value);
                journal.updates.len()
            },
        );
        Self { ctx, plan, build, journal, counter }
    }

    pub(super) async fn run(self) -> Result<Journal, Failure> {
        let rng = &mut Rng::with_seed(self.plan.seed);
        if self.build.flaw == Some(Flaw::AwaitsForeignFuture) {
            std::future::pending::<()>().await;
        }
        for _ in 0..rng.usize(1..=5) {
            if let Err(cancelled) = self.step(rng.fork(), 2).await {
                self.refund().await;
                return Err(cancelled);
            }
        }
        match rng.u8(..8) {
            0 => Err(Failure::new(PLANNED_FAILURE)),
            1 | 2 if self.plan.depth > 0 => {
                let read_before = self.journal.read(|journal| journal.signals.len());
                let next = Plan { read_before, ..self.plan.next(rng) };
                self.ctx.continue_as_new(any_workflow(rng), next).await
            }
            _ => Ok(self.journal.get()),
        }
    }

    /// Fails only if the run is cancelled.
    fn step(&self, mut rng: Rng, nesting: u8) -> LocalBoxFuture<'_, Result<(), Failure>> {
        let step = async move {
            let rng = &mut rng;
            let outcome = match rng.u8(..24) {
                0..=2 if nesting > 0 => self.join(rng, nesting - 1).await,
                3 | 4 if nesting > 0 => self.race(rng, nesting - 1).await,
                5..=7 if self.plan.depth > 0 => self.child(rng).await,
                8 | 9 => self.ctx.sleep(rng.span()).await,
                10..=12 => self.listen(rng).await,
                13 => self.ctx.signal(rng.pick(&IDS), NOTE, self.digest() | 1 << 63).await,
                14 => self.side_effect().await,
                15 if self.build.is_patched && self.ctx.patched("rest") => {
                    self.ctx.sleep(rng.span()).await
                }
                16 if nesting > 0 => {
                    self.ctx.within(rng.span(), self.step(rng.fork(), nesting - 1)).await.map(drop)
                }
                17..=19 => self.pay(rng).await,
                _ => self.call(rng).await,
            };
            self.see(
                outcome.as_ref().map_or_else(|failure| failure.message().len() as u64, |()| 0),
            );
            outcome.or_else(|failure| {
                if failure.is_cancelled() && self.ctx.is_cancelled() {
                    Err(failure)
                } else {
                    Ok(())
                }
            })
        };
        step.boxed_local()
    }

    async fn join(&self, rng: &mut Rng, nesting: u8) -> Result<(), Failure> {
        // Above 30 futures, `join_all` polls only those that were woken.
        let (width, nesting) = if rng.one_in(80) { (32, 0) } else { (rng.usize(2..=3), nesting) };
        let is_unordered = rng.bool();
        let branches = (0..width).map(|_| self.step(rng.fork(), nesting));
        if is_unordered {
            branches.collect::<FuturesUnordered<_>>().try_collect().await
        } else {
            join_all(branches).await.into_iter().collect()
        }
    }

    async fn race(&self, rng: &mut Rng, nesting: u8) -> Result<(), Failure> {
        let winner = select(self.step(rng.fork(), nesting), self.step(rng.fork(), nesting)).await;
        self.see(matches!(winner, Either::Left(_)).into());
        let (Either::Left(outcome) | Either::Right(outcome)) = winner;
        outcome
    }

    async fn call(&self, rng: &mut Rng) -> Result<(), Failure> {
        let activity = match rng.u8(..40) {
            0 => DEADLY,
            1..=7 => POLLED_JOB,
            8..=14 => CALLBACK_JOB,
            15..=22 => ASYNC_WORK,
            _ => WORK,
        };
        let (input, mut policy) = (self.digest(), any_policy(rng));
        match self.build.flaw.filter(|_| rng.bool()) {
            Some(Flaw::Panics) => std::panic::resume_unwind(Box::new("a flaw")),
            // Only on replay, or it would record what the corrected code then differs from.
            Some(Flaw::Diverges) if self.ctx.is_replaying() => {
                self.ctx.side_effect("stray", || ()).await;
            }
            Some(Flaw::CallsWrongly) => policy.timeout = Some(Duration::ZERO),
            Some(Flaw::MisreadsResults) => {
                let misread = Activity::<u64, String>::named(activity.name());
                return self.ctx.call(misread, input).policy(policy).await.map(drop);
            }
            _ => {}
        }
        let output = self.ctx.call(activity, input).policy(policy).await?;
        self.note_result(input, output);
        Ok(())
    }

    /// Charges under a deadline, with every setting at its default.
    async fn pay(&self, rng: &mut Rng) -> Result<(), Failure> {
        let (activity, input) = (rng.pick(&[WORK, ASYNC_WORK]), self.digest());
        if let Some(receipt) = self.ctx.within(rng.span(), self.ctx.call(activity, input)).await? {
            self.note_result(input, receipt);
        }
        Ok(())
    }

    async fn refund(&self) {
        let input = self.digest();
        if let Ok(receipt) = self.ctx.shielded().call(WORK, input).await {
            self.note_result(input, receipt);
        }
    }

    fn note_result(&self, input: u64, output: u64) {
        self.journal.change(|journal| journal.calls.push((input, output)));
        self.see(output);
    }

    async fn child(&self, rng: &mut Rng) -> Result<(), Failure> {
        let close_actions =
            [OnParentClose::Terminate, OnParentClose::Cancel, OnParentClose::Abandon];
        let mut child = self
            .ctx
            .child(any_workflow(rng), self.plan.next(rng))
            .on_cancel(rng.pick(&CANCEL_ACTIONS))
            .on_parent_close(rng.pick(&close_actions));
        if rng.one_in(3) {
            child = child.id(rng.pick(&IDS)).reuse(rng.pick(&REUSES));
        }
        if rng.one_in(6) {
            child = child.timeout(rng.span());
        }
        let journal = match rng.u8(..4) {
            0 => return child.start().await.map(drop),
            1 => {
                let child = child.start().await?;
                self.ctx.sleep(rng.span()).await?;
                child.cancel();
                child.await?
            }
            _ => child.await?,
        };
        self.see(journal.digest);
        Ok(())
    }

    /// Waits a while for a signal or an update.
    async fn listen(&self, rng: &mut Rng) -> Result<(), Failure> {
        if rng.one_in(3) {
            let updated = self.journal.until(|journal| !journal.updates.is_empty());
            self.see(self.ctx.within(rng.span(), updated).await?.is_some().into());
        } else if let Some(value) = self.ctx.within(rng.span(), self.ctx.receive(NOTE)).await? {
            self.journal.change(|journal| journal.signals.push(value));
            self.see(value);
        }
        Ok(())
    }

    async fn side_effect(&self) -> Result<(), Failure> {
        let count = || self.counter.fetch_add(1, Ordering::Relaxed);
        self.see(self.ctx.side_effect("count", count).await);
        Ok(())
    }

    fn see(&self, value: u64) {
        let seen = value ^ self.ctx.now().as_micros() ^ self.ctx.random().to_bits();
        self.journal
            .change(|journal| journal.digest = Rng::with_seed(journal.digest ^ seen).u64(..));
    }

    fn digest(&self) -> u64 {
        self.see(0);
        self.journal.read(|journal| journal.digest)
    }
}
