//! The workflow that runs a DAG for one logical date.

pub(super) mod attempt;
mod bash;
mod board;
pub(super) mod pool;
pub(super) mod programs;
mod python;
mod reload;
mod rerun;
mod scope;
mod xcom;

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::pin::pin;

use futures_util::future::{AbortHandle, LocalBoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use musher::schedule::{ScheduledRun, within_limit};
use musher::{Context, Either, Failure, Query, State, Update, Workflow, select};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::attempt::{Stop, Try};
use self::board::{Board, Progress};
pub use self::rerun::rerun;
use self::scope::Scope;
use super::Dag;
use crate::{GRAPH, NodeState, Secrets};

/// The workflow that runs a DAG. [`Dag::manual_run`] makes its input.
///
/// That input holds commands, so never let a caller whom you do not trust start it.
pub const DAG: Workflow<ScheduledRun<Plan>, ()> = Workflow::new("musher.dag");

/// Clears tasks in an open run, and answers with their names.
const CLEAR: Update<Vec<String>, Vec<String>> = Update::new("clear");
/// The run's input, with its tasks as they now stand. Only the named tasks have their values.
const STANDING: Query<BTreeSet<String>, ScheduledRun<Plan>> = Query::new("standing");

/// A DAG, and what an earlier run of the same date has left of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    dag: Dag,
    earlier: BTreeMap<String, Progress>,
}

impl From<Dag> for Plan {
    fn from(dag: Dag) -> Self {
        Self { dag, earlier: BTreeMap::new() }
    }
}

/// A try that did not fail.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Done {
    Succeeded { result: Value, is_true: bool, pushed: Map<String, Value> },
    Skipped,
}

impl Done {
    fn returning(result: Value) -> Self {
        Self::Succeeded { result, is_true: true, pushed: Map::new() }
    }
}

pub(super) async fn run_dag(ctx: Context, run: ScheduledRun<Plan>) -> Result<(), Failure> {
    let (dates, Plan { dag, earlier }) = (run.with_input(()), run.input);
    let is_rerun = !earlier.is_empty();
    let board = ctx.state(Board::new(dag.tasks.clone(), earlier, ctx.now()));
    let dag = ctx.shielded().state(dag);
    answer_requests(&ctx, &board, &dag, &dates);
    xcom::answer_requests(&board);
    reload::accept_reloads(&ctx, &board, &dag);
    let (under_way, stops) = Default::default();
    let runner = Runner { ctx: &ctx, dag: &dag, dates: &dates, board, under_way, stops, tries: 0 };
    within_limit(&ctx, &dates.schedule, runner.run()).await?;
    if is_rerun && dag.read(|dag| dag.depends_on_past) {
        dates.report_mended(&ctx).await;
    }
    Ok(())
}

fn answer_requests(ctx: &Context, board: &State<Board>, dag: &State<Dag>, dates: &ScheduledRun) {
    let (current, conf) = (dag.clone(), dates.conf.clone());
    board.on_query(GRAPH, move |board, ()| {
        let about = current.read(|dag| dag.about.clone());
        let given = [about.params, conf.clone()].map(Value::from);
        let mut secrets = Secrets::default();
        given.iter().for_each(|values| secrets.search_json(values));
        board.graph(&about.id, &secrets)
    });
    let (current, dates) = (dag.clone(), dates.clone());
    board.on_query(STANDING, move |board, wanted| {
        let entry = |it: &Progress| (it.node.name.clone(), it.copy(wanted.contains(&it.node.name)));
        let earlier = board.present().map(entry).collect();
        dates.with_input(Plan { dag: current.get(), earlier })
    });
    let ctx = ctx.clone();
    board.on_update(
        CLEAR,
        |board, names| board.to_clear(names).map(drop),
        move |board, names| {
            let tasks = board.to_clear(&names).unwrap_or_default();
            let names = tasks.iter().map(|task| board.tasks[*task].id.clone()).collect();
            board.clear(tasks, ctx.now());
            names
        },
    );
}

/// How something that a task was waiting for has ended.
enum Step {
    Tried(Result<Done, Failure>),
    Rested,
}

struct Runner<'a> {
    ctx: &'a Context,
    dag: &'a State<Dag>,
    dates: &'a ScheduledRun,
    board: State<Board>,
    /// Tries, and the waits between them, each with its task. A task has at most one.
    under_way: FuturesUnordered<LocalBoxFuture<'static, (usize, Step)>>,
    stops: BTreeMap<usize, AbortHandle>,
    tries: usize,
}

impl Runner<'_> {
    async fn run(mut self) -> Result<(), Failure> {
        let ctx = self.ctx;
        let mut deadline = pin!(reload::deadline(ctx, self.dag.clone()));
        let end = loop {
            self.stop_cleared();
            self.begin_tries();
            if self.under_way.is_empty() {
                return self.board.read(Board::outcome);
            }
            let cleared = self.board.until(|board| !board.cleared.is_empty());
            let next =
                select(&mut deadline, select(cleared, self.under_way.select_next_some())).await;
            match next {
                Either::Left(end) => break end,
                Either::Right(Either::Left(Err(cancelled))) => break Err(cancelled),
                Either::Right(Either::Left(Ok(()))) => {}
                Either::Right(Either::Right((task, step))) => self.take(task, step),
            }
        };
        self.stops.values().for_each(AbortHandle::abort);
        while self.under_way.next().await.is_some() {}
        let others = if end.is_ok() { NodeState::Killed } else { NodeState::Pending };
        self.board.change(|board| board.abandon(NodeState::Killed, others, ctx.now()));
        Err(Failure::permanent(format!("the run passed its `dagrun_timeout` of {:?}", end?)))
    }

    fn stop_cleared(&mut self) {
        let cleared = self.board.change(|board| std::mem::take(&mut board.cleared));
        cleared.iter().filter_map(|task| self.stops.get(task)).for_each(AbortHandle::abort);
    }

    fn begin_tries(&mut self) {
        while self.tries < self.dag.read(|dag| dag.max_active_tasks)
            && let Some(task) =
                self.board.change(|it| it.take_ready(|it| self.stops.contains_key(&it)))
        {
            let scope = self.board.change(|board| Scope {
                try_number: board.progress[task].begin_try(),
                run: self.dates.clone(),
                dag: self.dag.read(|dag| dag.about.clone()),
                task: board.tasks[task].clone(),
            });
            let (ctx, board, stop) = (self.ctx.clone(), self.board.clone(), self.stop_for(task));
            let tried = Try { ctx, board, position: task, scope, stop }.run();
            self.under_way.push(tried.map(move |result| (task, Step::Tried(result))).boxed_local());
            self.tries += 1;
        }
    }

    fn take(&mut self, task: usize, step: Step) {
        self.tries -= usize::from(matches!(step, Step::Tried(_)));
        if self.stops.remove(&task).is_some_and(|stop| stop.is_aborted()) {
            return;
        }
        let now = self.ctx.now();
        let taken = self.board.change(|board| match step {
            Step::Tried(result) => board.accept(task, result?, now),
            Step::Rested => {
                board.make_ready(task);
                Ok(())
            }
        });
        if let Err(failure) = taken {
            self.retry_or_fail(task, &failure);
        }
    }

    fn retry_or_fail(&mut self, task: usize, failure: &Failure) {
        let message = Some(failure.message().into());
        let delay = self.board.change(|board| {
            let (retries, progress) = (&board.tasks[task].retries, &mut board.progress[task]);
            if failure.is_permanent() || progress.retries >= retries.count {
                board.settle(task, NodeState::Failed, message, self.ctx.now());
                return None;
            }
            progress.retries += 1;
            (progress.node.state, progress.node.message) = (NodeState::Retrying, message);
            Some(retries.delay_after(progress.tries, self.ctx.random()))
        });
        if let Some(delay) = delay {
            let rest = select(self.stop_for(task), self.ctx.sleep(delay));
            self.under_way.push(rest.map(move |_| (task, Step::Rested)).boxed_local());
        }
    }

    fn stop_for(&mut self, task: usize) -> Stop {
        let (stop, handle) = abortable(pending());
        self.stops.insert(task, handle);
        stop
    }
}
