//! The workflow of a coordinator's action. It waits for its inputs and its turn, and then is the job.

use std::cell::RefCell;
use std::future::pending;
use std::rc::Rc;

use futures_util::future::join;
use musher::schedule::{RunKind, ScheduledRun};
use musher::{Context, Either, Failure, State, Timestamp, Workflow, select};
use serde::{Deserialize, Serialize};

use super::board::Board;
use super::notify::{Notifier, PARENT_ID};
use super::{Start, failed, interpret};
use crate::oozie::coordinator::{
    CLEAN_UP, CONFIGURE, Coordinator, Execution, LOOK, Lack, MATERIALIZE, Readiness, Search, Terms,
    Times, Uris, time,
};
use crate::oozie::load::Load;
use crate::oozie::rerun::Plan;
use crate::oozie::{KILLED, Properties, TIMED_OUT};
use crate::pool::{Lease, PoolUse, Pools, Rank};
use crate::secrets::has_reference;
use crate::wait::{self, Wait};
use crate::{Node, NodeState, launch, pipeline};

pub(crate) const ACTION: Workflow<ScheduledRun<Order>, ()> = Workflow::new("oozie.action");
/// Deletes an action's outputs.
pub(in crate::oozie) const CLEANER: Workflow<Times, ()> = Workflow::new("oozie.cleaner");
pub(super) const POOLS: Pools =
    Pools { keeper: "oozie.pool", lease: "oozie.lease", prefix: "concurrency:", gathers: true };
/// The node that stands for the wait.
pub(in crate::oozie) const INPUTS: &str = ":inputs:";
/// How the failure of an action begins whose inputs did not come.
pub(crate) const TIMEOUT_MESSAGE: &str = "it timed out";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) coordinator: Coordinator,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::oozie) again: Option<Again>,
}

/// What a rerun adds.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::oozie) struct Again {
    pub(in crate::oozie) plan: Plan,
    pub(in crate::oozie) properties: Properties,
}

/// Oozie's word for where an action stands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(in crate::oozie) enum Stage {
    Waiting,
    Ready,
    Running,
    Skipped,
    TimedOut,
}

/// All that comes before the job.
pub(super) struct Gate {
    pub(super) node: Node,
    pub(super) stage: Stage,
    pub(super) missing: Vec<String>,
    pub(super) job_id: Option<String>,
}

struct Action<'a> {
    ctx: &'a Context,
    run: &'a ScheduledRun<Order>,
    times: Times,
    board: &'a Rc<RefCell<Board>>,
    /// When its job began.
    began: State<Option<Timestamp>>,
}

pub(super) async fn clean_up(ctx: Context, times: Times) -> Result<(), Failure> {
    ctx.call(CLEAN_UP, times).policy(launch::policy()).await
}

pub(super) async fn run(ctx: Context, run: ScheduledRun<Order>) -> Result<(), Failure> {
    let (Order { coordinator, again }, made_at) = (&run.input, ctx.now());
    let plan = again.as_ref().map(|it| it.plan.clone()).unwrap_or_default();
    let board = Board::shown(&ctx, Board::of_action(plan, coordinator, made_at));
    let times = Times::of(&run);
    let action = Action { ctx: &ctx, run: &run, times, board: &board, began: ctx.state(None) };
    // As in Oozie, a rerun does not wait for the throttle, which is only for making actions.
    let end = action.carry_out().await;
    if let Some(gate) = board.borrow_mut().gate.as_mut().filter(|it| !it.node.state.is_final()) {
        let is_killed = end.as_ref().is_err_and(Failure::is_cancelled);
        gate.node.state = if is_killed { NodeState::Killed } else { NodeState::Failed };
        (gate.node.message, gate.node.ended_at) =
            (end.as_ref().err().map(|it| it.message().into()), Some(ctx.now()));
    }
    pipeline::count_run(&ctx, &run.schedule, made_at, &end);
    end
}

impl Action<'_> {
    async fn carry_out(&self) -> Result<(), Failure> {
        let (ctx, coordinator) = (self.ctx, &self.times.coordinator);
        let call = ctx.call(MATERIALIZE, self.times.clone()).policy(launch::policy());
        let mut terms = call.await.map_err(as_failed)?;
        self.board.borrow_mut().gate.iter_mut().for_each(|it| it.job_id = terms.job_id.clone());
        // An action that a person has asked for is late on purpose.
        if self.run.kind != RunKind::Scheduled || self.run.input.again.is_some() {
            (terms.skip_at, terms.deadlines) = (None, None);
        }
        if terms.skip_at.is_some_and(|time| time < ctx.now()) {
            terms.deadlines = None;
        }
        let (notifier, deliveries) =
            Notifier::of_action(ctx, &coordinator.properties, &terms.action_id, self.board.clone());
        let work = async {
            let notifier = notifier;
            notifier.job("WAITING");
            let work = self.wait_and_run(&terms, &notifier);
            let end = match &terms.deadlines {
                Some(sla) => sla.watch(ctx, &self.run.schedule, &self.began, work).await,
                None => work.await,
            };
            notifier.job(match &end {
                Ok(()) if self.began.get().is_none() => "SKIPPED",
                Ok(()) => "SUCCEEDED",
                Err(failure) if failure.code() == Some(TIMED_OUT) => "TIMEDOUT",
                Err(failure) if failure.is_cancelled() || failure.code() == Some(KILLED) => {
                    "KILLED"
                }
                Err(_) => "FAILED",
            });
            end
        };
        join(work, deliveries).await.0
    }

    async fn wait_and_run(&self, terms: &Terms, notifier: &Notifier) -> Result<(), Failure> {
        let ctx = self.ctx;
        let (inputs, _lease) = match self.until_skipped(terms).await? {
            Some(ready) => ready,
            None => {
                let reason = "its `execution` order passes over an action that is this late";
                self.show(Stage::Skipped, NodeState::Skipped, Some(reason.into()));
                return Ok(());
            }
        };
        self.run.leave_place(ctx).await;
        let start = self.start_of_job(terms, inputs).await.map_err(as_failed)?;
        self.began.set(Some(ctx.now()));
        self.show(Stage::Running, NodeState::Succeeded, None);
        notifier.job("RUNNING");
        interpret(ctx, start, self.board).await
    }

    async fn until_skipped(&self, terms: &Terms) -> Result<Option<(Uris, Lease)>, Failure> {
        let skipped = async {
            match terms.skip_at {
                Some(time) if time < self.ctx.now() => Ok(()),
                Some(time) => self.ctx.sleep_until(time).await,
                None => pending().await,
            }
        };
        match select(skipped, self.wait_for_turn(terms)).await {
            Either::Left(skipped) => skipped.map(|()| None),
            Either::Right(ready) => ready.map(Some),
        }
    }

    /// It joins the line before it looks, so that the order does not depend on whose look ends first.
    async fn wait_for_turn(&self, terms: &Terms) -> Result<(Uris, Lease), Failure> {
        let (ctx, coordinator) = (self.ctx, &self.times.coordinator);
        let (mut lease, since) = (Some(self.join_line().await?), ctx.now());
        let (mut known, deadline) = (None::<Lack>, since + coordinator.controls.timeout);
        let inputs = loop {
            if terms.needs.is_empty() {
                break Uris::new();
            }
            let (name_node, setup) = (coordinator.name_node(), coordinator.rules.setup.clone());
            let (needs, name_node) = (terms.needs.clone(), name_node.map(Into::into));
            let target = Search { needs, since, known: known.clone(), name_node, setup };
            let wait = Wait { target, interval: terms.interval, deadline };
            match ctx.call(LOOK, wait).policy(wait::policy()).await? {
                Some(Readiness::Ready(inputs)) => break inputs,
                Some(Readiness::Lacking(lack)) => {
                    let message = format!("waiting since {} for {lack}", time::spell(since));
                    self.show(Stage::Waiting, NodeState::Running, Some(message));
                    self.board
                        .borrow_mut()
                        .gate
                        .iter_mut()
                        .for_each(|it| it.missing = lack.paths.clone());
                    (lease, known) = (None, Some(lack));
                }
                None => return Err(self.time_out(known.unwrap_or_default())),
            }
        };
        self.show(Stage::Ready, NodeState::Running, Some("waiting for its turn".into()));
        let lease = if let Some(lease) = lease { lease } else { self.join_line().await? };
        lease.granted(ctx).await.map(|()| (inputs, lease))
    }

    async fn join_line(&self) -> Result<Lease, Failure> {
        let controls = &self.times.coordinator.controls;
        let pool =
            PoolUse { name: self.run.schedule.clone(), size: controls.concurrency, slots: 1 };
        let rank = match controls.execution {
            Execution::Fifo => Rank::OldestFirst(0),
            _ => Rank::NewestFirst,
        };
        POOLS.ask(self.ctx, pool, rank, self.times.nominal).await
    }

    fn time_out(&self, lack: Lack) -> Failure {
        let limit = pipeline::spell(self.times.coordinator.controls.timeout);
        let message = format!("{TIMEOUT_MESSAGE} after {limit}, waiting for {lack}");
        let message = self.board.borrow().secrets.mask(&message);
        self.show(Stage::TimedOut, NodeState::Failed, Some(message.clone()));
        Failure::permanent(message).with_code(TIMED_OUT)
    }

    async fn start_of_job(&self, terms: &Terms, inputs: Uris) -> Result<Start, Failure> {
        let (ctx, Order { coordinator, again }) = (self.ctx, &self.run.input);
        let call = ctx.call(CONFIGURE, (self.times.clone(), inputs)).policy(launch::policy());
        let mut properties = call.await?;
        let conf = self.run.conf.iter().map(|(name, value)| {
            (name.clone(), value.as_str().map_or_else(|| value.to_string(), Into::into))
        });
        for (name, value) in conf.chain(again.iter().flat_map(|it| it.properties.clone())) {
            // Whoever asks for a run could otherwise name any secret of the engine's.
            if has_reference(&name) || has_reference(&value) {
                return Err(Failure::new("E0803: a property holds U+FDD1; remove that character"));
            }
            properties.insert(name, value);
        }
        properties.insert(PARENT_ID.into(), terms.action_id.clone());
        let (path, rules) = (coordinator.workflow.clone(), coordinator.rules.clone());
        let plan = again.as_ref().map(|it| it.plan.clone()).unwrap_or_default();
        let plan = Plan { job_id: terms.job_id.clone(), ..plan };
        Ok(Start::outermost(Load::SubWorkflow { path, properties, rules }, plan))
    }

    fn show(&self, stage: Stage, state: NodeState, message: Option<String>) {
        let mut board = self.board.borrow_mut();
        let Some(gate) = &mut board.gate else { return };
        (gate.stage, gate.node.state, gate.node.message) = (stage, state, message);
        gate.node.ended_at = state.is_final().then(|| self.ctx.now());
        if stage == Stage::Ready {
            gate.missing.clear();
        }
    }
}

fn as_failed(failure: Failure) -> Failure {
    if failure.is_cancelled() { failure } else { failed(failure) }
}
