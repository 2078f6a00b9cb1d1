//! One try of one task.

use std::future::Pending;
use std::time::Duration;

use futures_util::future::Abortable;
use musher::{
    Activity, Attempt, Call, ChildCall, Context, Either, Failure, FailureKind, OnCancel,
    OnParentClose, Payload, Policy, Retry, State, Workflow, select,
};
use serde_json::Value;

use super::board::Board;
use super::contract::{Deferral, TASK, TRIGGER, Turn};
use super::programs::{AWAIT_STOP, POKE, PROGRAM};
use super::progress::{Key, Progress};
use super::scope::{Scope, Settings};
use super::turns::{self, Wait};
use super::{Done, reactions, sensor, standard};
use crate::dag::model::Operator;
use crate::launch::{self, Logged};
use crate::pool::{Lease, PoolUse, Rank};
use crate::secrets::mask_failure;
use crate::{NodeState, wait};

/// Templates can be slow and can read the environment, so workflow code does not render them.
pub(in crate::dag) const RENDER: Activity<Scope, Value> = Activity::new("musher.dag.render");

/// The queue that limits the programs of all DAGs together.
pub(in crate::dag) const PROGRAMS_QUEUE: &str = "musher.dag";

/// Resolves when the task is cleared, or its run is out of time.
pub(super) type Stop = Abortable<Pending<()>>;

pub(super) struct Try {
    pub(super) ctx: Context,
    pub(super) board: State<Board>,
    pub(super) key: Key,
    pub(super) scope: Scope,
    pub(super) stop: Stop,
}

/// How a try, or one turn of it, has ended.
pub(super) enum TryEnd {
    Done(Done),
    Failed {
        failure: Failure,
        /// It takes the place of the task's own.
        retry_delay: Option<Duration>,
    },
    /// After this turn.
    Suspended(Box<Logged<Turn>>, Wait),
}

impl From<Result<Done, Failure>> for TryEnd {
    fn from(result: Result<Done, Failure>) -> Self {
        result.map_or_else(|failure| Self::Failed { failure, retry_delay: None }, Self::Done)
    }
}

/// What it gives is recorded, so it must hold no secret.
pub(in crate::dag) fn render(attempt: &Attempt, scope: &Scope) -> Result<Value, Failure> {
    let (settings, operator) = (Settings::new(attempt, scope), &scope.task.operator);
    match operator {
        Operator::Activity { input, .. } | Operator::Workflow { input, .. } => {
            let input =
                settings.mapped("input").transpose().unwrap_or_else(|| settings.data(input));
            without_secrets(scope, "input", input.map_err(mask_failure)?.to_json())
        }
        Operator::Oozie { properties, .. } => {
            let mapped = settings.mapped_texts("properties").transpose();
            let properties = mapped.unwrap_or_else(|| settings.texts(properties));
            scope.vault().conceal_in(serde_json::to_value(properties.map_err(mask_failure)?)?)
        }
        _ => Ok(Value::Null),
    }
}

/// For a setting that another run's code reads as it is recorded.
pub(super) fn without_secrets(scope: &Scope, name: &str, value: Value) -> Result<Value, Failure> {
    let vault = scope.vault();
    let Some(variable) = vault.first_in(&value) else { return Ok(value) };
    Err(Failure::permanent(format!(
        "`{name}` would put the secret of `{variable}` into a run's history; have the code that \
         needs it read that variable itself"
    )))
}

/// The task that a call of one of Musher's own activities is for.
pub(crate) fn task_of(activity: &str, input: &Payload) -> Option<String> {
    let scope = match activity {
        _ if activity == PROGRAM.name() => input.decode::<Logged<Scope>>().ok()?.input,
        _ if activity == RENDER.name() => input.decode().ok()?,
        _ if activity == TASK.name() => input.decode::<Logged<Turn>>().ok()?.input.scope,
        _ if activity == TRIGGER.name() => {
            input.decode::<Logged<Deferral>>().ok()?.input.turn.scope
        }
        _ if activity == POKE.name() => {
            input.decode::<Logged<wait::Wait<Scope>>>().ok()?.input.target
        }
        _ => return standard::task_of(activity, input),
    };
    Some(scope.name())
}

impl Try {
    /// Runs it until it ends or is suspended. `next` is the next turn of one that was suspended.
    pub(super) async fn run(mut self, next: Option<Box<Logged<Turn>>>) -> TryEnd {
        if !self.scope.task.runs_for(self.scope.run.logical_date) {
            return TryEnd::Done(Done::Skipped);
        }
        let _leases = match self.take_slots().await {
            Ok(leases) => leases,
            Err(failure) => return Err(failure).into(),
        };
        let now = self.ctx.now();
        self.change(|Progress { node, .. }| {
            (node.message, node.started_at) = (None, node.started_at.or(Some(now)))
        });
        match self.scope.task.operator {
            Operator::Airflow { .. } => turns::take(&mut self, next).await,
            _ => {
                let end = self.operate().await;
                reactions::after_try(&self, &end).await;
                end.into()
            }
        }
    }

    async fn operate(&mut self) -> Result<Done, Failure> {
        let (ctx, task) = (self.ctx.clone(), self.scope.task.clone());
        let result = match &task.operator {
            Operator::Empty | Operator::Airflow { .. } => Value::Null,
            Operator::Standard { class, .. } => return standard::run(self, *class).await,
            Operator::Bash(_) | Operator::Python(_) => {
                let logged = Logged::new(&ctx, &task.id, self.scope.clone());
                let log = logged.log.clone();
                self.change(|instance| instance.node.logs.push(log.clone()));
                if let Some(terms) = task.sensor {
                    return sensor::poke(self, terms, logged).await;
                }
                return self.launch(ctx.call(PROGRAM, logged), log, task.timeout).await;
            }
            Operator::Activity { name, .. } => {
                // The task's own retries count, and an interruption is not one of them.
                let policy =
                    Policy::new().retry(Retry::never()).on_interrupt(musher::OnInterrupt::Repeat);
                let call = ctx.call(Activity::<_, Value>::named(name), self.input().await?);
                self.call(call.policy(self.terms(policy.on_cancel(OnCancel::Wait), task.timeout)))
                    .await?
            }
            Operator::Workflow { name, .. } => {
                let input = self.input().await?;
                self.child(ctx.child(Workflow::<_, Value>::named(name), input)).await?
            }
            Operator::Oozie { application, config, .. } => {
                let properties = serde_json::from_value(self.input().await?)?;
                let last_job = self.board.change(|it| it.instance(self.key).last_job.clone());
                let (path, config) = (application.clone(), config.clone());
                self.child(crate::oozie::task(&ctx, path, config, properties, last_job)).await?;
                Value::Null
            }
        };
        Ok(Done::returning(result))
    }

    /// Makes the call that launches a program with this log.
    pub(super) async fn launch<O: musher::Data>(
        &mut self,
        call: Call<O>,
        log: String,
        timeout: Option<Duration>,
    ) -> Result<O, Failure> {
        let policy = self.terms(launch::policy().queue(PROGRAMS_QUEUE), timeout);
        let done = self.call(call.policy(policy)).await;
        // A timeout does not wait for the program, whose place is not free until it has gone.
        let has_timed_out =
            done.as_ref().is_err_and(|it| matches!(it.kind(), FailureKind::TimedOut(_)));
        if has_timed_out && self.ctx.patched("musher.dag.awaits-stop") {
            self.ctx.shielded().call(AWAIT_STOP, log).policy(launch::policy()).await?;
        }
        done
    }

    pub(super) fn terms(&self, policy: Policy, timeout: Option<Duration>) -> Policy {
        timeout.into_iter().fold(policy.priority(self.scope.task.priority), Policy::timeout)
    }

    /// A limit across runs is a pool of its own, under a name that no file can give.
    async fn take_slots(&mut self) -> Result<Vec<Lease>, Failure> {
        let Scope { task, run, dag, .. } = &self.scope;
        let limit = |of: &str, size: Option<u32>| {
            size.map(|size| PoolUse { name: format!("{}:{of}", dag.id), size, slots: 1 })
        };
        let limits = [limit(&task.id, task.active_max), limit("", task.active_in_dag_max)];
        let mut leases = Vec::new();
        for pool in limits.into_iter().flatten().chain(task.pool.clone()) {
            let message = format!("waiting for the pool `{}`", pool.name);
            self.change(|instance| instance.node.message = Some(message));
            let rank = Rank::OldestFirst(task.priority);
            let lease = super::POOLS.ask(&self.ctx, pool, rank, run.logical_date).await?;
            match select(&mut self.stop, lease.granted(&self.ctx)).await {
                Either::Left(_) => return Err(Failure::new("stopped")),
                Either::Right(granted) => granted?,
            }
            leases.push(lease);
        }
        Ok(leases)
    }

    async fn input(&mut self) -> Result<Value, Failure> {
        self.call(self.ctx.call(RENDER, self.scope.clone())).await
    }

    pub(super) async fn call<O: musher::Data>(&mut self, mut call: Call<O>) -> Result<O, Failure> {
        if self.stop.is_aborted() {
            return Err(Failure::new("stopped"));
        }
        match select(&mut call, &mut self.stop).await {
            Either::Left(result) => result,
            Either::Right(_) => {
                call.cancel();
                call.await
            }
        }
    }

    async fn child<O: musher::Data>(&mut self, call: ChildCall<O>) -> Result<O, Failure> {
        let call = self.scope.task.timeout.into_iter().fold(call, ChildCall::timeout);
        let mut child = call.on_parent_close(OnParentClose::Cancel).start().await?;
        self.change(|instance| instance.node.child = Some(child.id().into()));
        if matches!(self.scope.task.operator, Operator::Oozie { .. }) {
            self.board.change(|it| it.instance(self.key).last_job = Some(child.id().into()));
        }
        match select(&mut child, &mut self.stop).await {
            Either::Left(result) => result,
            Either::Right(_) => {
                child.cancel();
                child.await
            }
        }
    }

    /// Changes its instance, unless that has been cleared meanwhile.
    pub(super) fn change(&self, change: impl FnOnce(&mut Progress)) {
        self.board.change(|board| {
            if board.state(self.key) == Some(NodeState::Running) {
                change(board.instance(self.key));
            }
        });
    }
}
