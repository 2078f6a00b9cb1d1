//! One try of one task.

use std::future::Pending;

use futures_util::future::Abortable;
use musher::{
    Activity, Attempt, Call, ChildCall, Context, Either, Failure, FailureKind, OnCancel,
    OnParentClose, Payload, Policy, Retry, State, Workflow, select,
};
use serde_json::Value;

use super::Done;
use super::board::Board;
use super::pool::Lease;
use super::programs::{AWAIT_STOP, PROGRAM};
use super::scope::{Scope, Settings};
use crate::dag::model::Operator;
use crate::launch::{self, Logged};
use crate::secrets::{Vault, mask_failure};
use crate::{Node, NodeState};

/// Templates can be slow and can read the environment, so workflow code does not render them.
pub(in crate::dag) const RENDER: Activity<Scope, Value> = Activity::new("musher.dag.render");

/// The queue that limits the programs of all DAGs together.
pub(in crate::dag) const PROGRAMS_QUEUE: &str = "musher.dag";

/// Resolves when the task is cleared, or its run is out of time.
pub(super) type Stop = Abortable<Pending<()>>;

pub(super) struct Try {
    pub(super) ctx: Context,
    pub(super) board: State<Board>,
    pub(super) position: usize,
    pub(super) scope: Scope,
    pub(super) stop: Stop,
}

/// What it gives is recorded, so it must hold no secret.
pub(in crate::dag) fn render(attempt: &Attempt, scope: &Scope) -> Result<Value, Failure> {
    let (settings, operator) = (Settings::new(attempt, scope), &scope.task.operator);
    let vault = Vault::of_environment().without_coincidences(&scope.source());
    match operator {
        Operator::Activity { input, .. } | Operator::Workflow { input, .. } => {
            let input = settings.data(input).map_err(mask_failure)?.to_json();
            let Some(variable) = vault.first_in(&input) else { return Ok(input) };
            Err(Failure::permanent(format!(
                "`input` would put the secret of `{variable}` into the run's history; have the \
                 service's code read that variable itself"
            )))
        }
        Operator::Oozie { properties, .. } => vault
            .conceal_in(serde_json::to_value(settings.texts(properties).map_err(mask_failure)?)?),
        _ => Ok(Value::Null),
    }
}

/// The task that a call of one of Musher's own activities is for.
pub(crate) fn task_of(activity: &str, input: &Payload) -> Option<String> {
    let scope = match activity {
        _ if activity == PROGRAM.name() => input.decode::<Logged<Scope>>().ok()?.input,
        _ if activity == RENDER.name() => input.decode().ok()?,
        _ => return None,
    };
    Some(scope.task.id)
}

impl Try {
    pub(super) async fn run(mut self) -> Result<Done, Failure> {
        if !self.scope.task.runs_for(self.scope.run.logical_date) {
            return Ok(Done::Skipped);
        }
        let _lease = self.take_slots().await?;
        let (ctx, task) = (self.ctx.clone(), self.scope.task.clone());
        self.show(|node| {
            (node.message, node.started_at) = (None, node.started_at.or(Some(ctx.now())))
        });
        let with_terms = |policy: Policy| {
            task.timeout.into_iter().fold(policy.priority(task.priority), Policy::timeout)
        };
        let result = match &task.operator {
            Operator::Empty => Value::Null,
            Operator::Bash(_) | Operator::Python(_) => {
                let logged = Logged::new(&ctx, &task.id, self.scope.clone());
                self.show(|node| node.logs.push(logged.log.clone()));
                let policy = with_terms(launch::policy().queue(PROGRAMS_QUEUE));
                let log = logged.log.clone();
                let done = self.call(ctx.call(PROGRAM, logged).policy(policy)).await;
                // A timeout does not wait for the program, whose place is not free until it has gone.
                let has_timed_out =
                    done.as_ref().is_err_and(|it| matches!(it.kind(), FailureKind::TimedOut(_)));
                if has_timed_out && ctx.patched("musher.dag.awaits-stop") {
                    ctx.shielded().call(AWAIT_STOP, log).policy(launch::policy()).await?;
                }
                return done;
            }
            Operator::Activity { name, .. } => {
                // The task's own retries count, and an interruption is not one of them.
                let policy =
                    Policy::new().retry(Retry::never()).on_interrupt(musher::OnInterrupt::Repeat);
                let call = ctx.call(Activity::<_, Value>::named(name), self.input().await?);
                self.call(call.policy(with_terms(policy.on_cancel(OnCancel::Wait)))).await?
            }
            Operator::Workflow { name, .. } => {
                let input = self.input().await?;
                self.child(ctx.child(Workflow::<_, Value>::named(name), input)).await?
            }
            Operator::Oozie { application, config, .. } => {
                let properties = serde_json::from_value(self.input().await?)?;
                let last_job = self.board.read(|it| it.progress[self.position].last_job.clone());
                let (path, config) = (application.clone(), config.clone());
                self.child(crate::oozie::task(&ctx, path, config, properties, last_job)).await?;
                Value::Null
            }
        };
        Ok(Done::returning(result))
    }

    async fn take_slots(&mut self) -> Result<Option<Lease>, Failure> {
        let Scope { task, run, .. } = &self.scope;
        let Some(pool) = &task.pool else { return Ok(None) };
        self.show(|node| node.message = Some(format!("waiting for the pool `{}`", pool.name)));
        let lease = Lease::ask(&self.ctx, pool.clone(), task.priority, run.logical_date).await?;
        let granted = select(&mut self.stop, lease.granted(&self.ctx)).await;
        match granted {
            Either::Left(_) => Err(Failure::new("stopped")),
            Either::Right(granted) => granted.map(|()| Some(lease)),
        }
    }

    async fn input(&mut self) -> Result<Value, Failure> {
        self.call(self.ctx.call(RENDER, self.scope.clone())).await
    }

    async fn call<O: musher::Data>(&mut self, mut call: Call<O>) -> Result<O, Failure> {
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
        self.show(|node| node.child = Some(child.id().into()));
        if matches!(self.scope.task.operator, Operator::Oozie { .. }) {
            self.board.change(|it| it.progress[self.position].last_job = Some(child.id().into()));
        }
        match select(&mut child, &mut self.stop).await {
            Either::Left(result) => result,
            Either::Right(_) => {
                child.cancel();
                child.await
            }
        }
    }

    /// Changes the task's node, unless the task has been cleared meanwhile.
    fn show(&self, change: impl FnOnce(&mut Node)) {
        self.board.change(|board| {
            let node = &mut board.progress[self.position].node;
            if node.state == NodeState::Running {
                change(node);
            }
        });
    }
}
