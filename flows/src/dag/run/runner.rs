//! Beginning the tries that are ready, and taking their ends.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{AbortHandle, LocalBoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use musher::schedule::ScheduledRun;
use musher::{Context, Either, Failure, State, select};

use super::attempt::{Stop, Try, TryEnd};
use super::board::Board;
use super::contract::Turn;
use super::programs::TIDY;
use super::progress::{Key, Progress};
use super::{TIMEOUT_MESSAGE, past, reload, turns};
use crate::NodeState;
use crate::dag::Dag;
use crate::dag::model::Task;
use crate::launch::{Logged, tidy};
use crate::pipeline::{count_failed_try, spell};

/// How something that an instance was waiting for has ended.
enum Step {
    /// It has given up its place among the run's `max_active_tasks`.
    Ran(TryEnd),
    /// A suspended try can take this turn, or else has failed.
    Woke(Result<Box<Logged<Turn>>, TryEnd>),
    /// The delay before a retry is over.
    Rested,
    /// Whether the run before has done its part for this instance's task.
    PastMet(Result<bool, Failure>),
}

pub(super) struct Runner<'a> {
    ctx: &'a Context,
    dag: &'a State<Dag>,
    dates: &'a ScheduledRun,
    board: State<Board>,
    /// Tries, and the waits in and between them. An instance has at most one.
    under_way: FuturesUnordered<LocalBoxFuture<'static, (Key, Step)>>,
    stops: BTreeMap<Key, AbortHandle>,
    /// The instances that hold a place.
    active: BTreeSet<Key>,
    /// The next turns of suspended tries, which wait for a place.
    woken: BTreeMap<Key, Box<Logged<Turn>>>,
}

impl<'a> Runner<'a> {
    pub(super) fn new(
        ctx: &'a Context,
        dag: &'a State<Dag>,
        dates: &'a ScheduledRun,
        board: State<Board>,
    ) -> Self {
        let (under_way, stops, active, woken) = Default::default();
        Self { ctx, dag, dates, board, under_way, stops, active, woken }
    }

    pub(super) async fn run(mut self) -> Result<(), Failure> {
        let (ctx, board) = (self.ctx, self.board.clone());
        let mut deadline = pin!(reload::deadline(ctx, self.dag.clone()));
        let end = loop {
            self.send_stops();
            self.begin_waits_for_past();
            self.begin_tries();
            if self.under_way.is_empty() {
                let outcome = board.read(Board::outcome);
                let reason = if outcome.is_ok() { "success" } else { "task_failure" };
                turns::report_run(ctx, self.dag, self.dates, &board, reason).await;
                self.tidy().await;
                // A task may have been cleared or marked meanwhile.
                if board.read(|board| board.to_stop.is_empty()) {
                    return outcome;
                }
                continue;
            }
            let cleared = board.until(|board| !board.to_stop.is_empty());
            let next =
                select(&mut deadline, select(cleared, self.under_way.select_next_some())).await;
            match next {
                Either::Left(end) => break end,
                Either::Right(Either::Left(Err(cancelled))) => break Err(cancelled),
                Either::Right(Either::Left(Ok(()))) => {}
                Either::Right(Either::Right((key, step))) => self.take(key, step),
            }
        };
        self.stops.values().for_each(AbortHandle::abort);
        while self.under_way.next().await.is_some() {}
        let others = if end.is_ok() { NodeState::Killed } else { NodeState::Pending };
        board.change(|board| board.abandon(NodeState::Killed, others, ctx.now()));
        if end.is_ok() {
            turns::report_run(ctx, self.dag, self.dates, &board, "timed_out").await;
        }
        self.tidy().await;
        Err(Failure::permanent(format!("{TIMEOUT_MESSAGE} of {}", spell(end?))))
    }

    async fn tidy(&self) {
        let has_logs = |it: &Progress| it.instances().iter().any(|it| !it.node.logs.is_empty());
        if self.board.read(|board| board.progress.iter().any(has_logs)) {
            let is_airflows = self.dag.read(|dag| dag.about.airflow.is_some());
            tidy::after_run(self.ctx, TIDY, is_airflows).await;
        }
    }

    fn send_stops(&mut self) {
        for key in self.board.change(|board| std::mem::take(&mut board.to_stop)) {
            self.woken.remove(&key);
            self.stops.get(&key).into_iter().for_each(AbortHandle::abort);
        }
    }

    /// A task's wait goes by its first instance, which has nothing else under way meanwhile.
    fn begin_waits_for_past(&mut self) {
        for task in self.board.read(|board| board.awaiting_past.clone()) {
            if self.stops.range(keys_of(task)).next().is_some() {
                continue;
            }
            self.board.change(|board| board.awaiting_past.remove(&task));
            let Some(key) = self.board.read(|board| board.first_pending(task)) else { continue };
            let (ctx, board, stop) = (self.ctx.clone(), self.board.clone(), self.stop_for(key));
            self.begin(
                key,
                past::wait(ctx, board, key, self.dates.clone(), stop).map(Step::PastMet),
            );
        }
    }

    fn begin_tries(&mut self) {
        while self.active.len() < self.dag.read(|dag| dag.max_active_tasks)
            && let Some(key) =
                self.board.change(|it| it.take_ready(|key, task| self.is_busy(key, task)))
        {
            let turn = self.woken.remove(&key);
            if turn.is_none() {
                self.board.change(|board| board.instance(key).begin_try());
            }
            let tried = self.try_of(key).run(turn);
            self.begin(key, tried.map(Step::Ran));
            // A sensor takes no place, or the tasks that it waits for might get none.
            if self.board.read(|board| board.task(key).sensor.is_none()) {
                self.active.insert(key);
            }
        }
    }

    fn is_busy(&self, key: Key, task: &Task) -> bool {
        let is_full = |most: u32| self.active.range(keys_of(key.task)).count() >= most as usize;
        self.stops.contains_key(&key) || task.active_in_run_max.is_some_and(is_full)
    }

    fn take(&mut self, key: Key, step: Step) {
        self.active.remove(&key);
        if self.stops.remove(&key).is_some_and(|stop| stop.is_aborted()) {
            return;
        }
        let now = self.ctx.now();
        match step {
            Step::Ran(end) | Step::Woke(Err(end)) => self.take_end(key, end),
            Step::Woke(Ok(turn)) => {
                self.woken.insert(key, turn);
                self.board.change(|board| board.make_ready(key));
            }
            Step::Rested => self.board.change(|board| board.make_ready(key)),
            Step::PastMet(Ok(false)) => {}
            Step::PastMet(Ok(true)) => self.board.change(|board| board.meet_past(key.task, now)),
            Step::PastMet(Err(failure)) => self.board.change(|board| {
                board.settle(key, NodeState::Failed, Some(failure.message().into()), now);
                board.awaiting_past.insert(key.task);
            }),
        }
    }

    fn take_end(&mut self, key: Key, end: TryEnd) {
        match end {
            TryEnd::Done(done) => {
                let now = self.ctx.now();
                if let Err(failure) = self.board.change(|board| board.accept(key, done, now)) {
                    self.retry_or_fail(key, &failure, None);
                }
            }
            TryEnd::Failed { failure, retry_delay } => {
                self.retry_or_fail(key, &failure, retry_delay)
            }
            TryEnd::Suspended(turn, wait) => {
                let woken = turns::wait(self.try_of(key), turn, wait);
                self.begin(key, woken.map(Step::Woke));
            }
        }
    }

    fn retry_or_fail(&mut self, key: Key, failure: &Failure, chosen_delay: Option<Duration>) {
        let (message, now) = (Some(failure.message().into()), self.ctx.now());
        count_failed_try(self.ctx, &self.dates.schedule);
        let delay = self.board.change(|board| {
            let (retries, instance) = (board.task(key).retries.clone(), board.instance(key));
            if failure.is_permanent() || instance.retries >= retries.count {
                match self.dag.read(|dag| dag.fails_fast) {
                    true => board.fail_all(key, message, now),
                    false => board.settle(key, NodeState::Failed, message, now),
                }
                return None;
            }
            instance.retries += 1;
            (instance.node.state, instance.node.message) = (NodeState::Retrying, message);
            let delay =
                chosen_delay.unwrap_or(retries.delay_after(instance.tries, self.ctx.random()));
            instance.node.until = Some(now + delay);
            Some(delay)
        });
        if let Some(delay) = delay {
            let rest = select(self.stop_for(key), self.ctx.sleep(delay));
            self.begin(key, rest.map(|_| Step::Rested));
        }
    }

    /// The instance's latest try.
    fn try_of(&mut self, key: Key) -> Try {
        let about = self.dag.read(|dag| dag.about.clone());
        let scope = self.board.change(|board| board.scope(key, self.dates.clone(), about));
        let (ctx, board, stop) = (self.ctx.clone(), self.board.clone(), self.stop_for(key));
        Try { ctx, board, key, scope, stop }
    }

    fn begin(&mut self, key: Key, work: impl Future<Output = Step> + 'static) {
        self.under_way.push(work.map(move |step| (key, step)).boxed_local());
    }

    fn stop_for(&mut self, key: Key) -> Stop {
        let (stop, handle) = abortable(pending());
        self.stops.insert(key, handle);
        stop
    }
}

fn keys_of(task: usize) -> std::ops::Range<Key> {
    Key::whole(task)..Key::whole(task + 1)
}
