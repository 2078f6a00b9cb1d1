//! The tries that Airflow runs: their turns, the waits between those, and callbacks.

use std::time::Duration;

use musher::schedule::ScheduledRun;
use musher::{Context, Either, Failure, Policy, State, Timestamp, select};
use serde_json::Value;

use super::attempt::{PROGRAMS_QUEUE, Try, TryEnd};
use super::board::Board;
use super::contract::{
    ANNOUNCE, Announcement, CALLBACK, Callback, Deferral, TASK, TRIGGER, Turn, TurnEnd,
};
use super::progress::Suspension;
use super::requests::describe;
use super::{Done, reactions};
use crate::dag::Dag;
use crate::dag::model::Operator;
use crate::launch::{self, Logged};
use crate::{Node, NodeState};

/// How long callbacks may take. Airflow's runner sees to a task's `execution_timeout` and then runs
/// them, so only a task that is stuck outside Python overstays by this much.
const CALLBACK_TIME: Duration = Duration::from_secs(300);

/// What a try that has no process waits for.
pub(super) enum Wait {
    Until(Timestamp),
    Trigger(Value),
}

/// Runs a try's first turn, or the one that is given.
pub(super) async fn take(task: &mut Try, next: Option<Box<Logged<Turn>>>) -> TryEnd {
    let turn = next.unwrap_or_else(|| first(task).into());
    task.change(|instance| {
        instance.node.until = None;
        if instance.suspension.take() == Some(Suspension::Rescheduled) {
            instance.forget_values();
        }
    });
    let limit = task.scope.task.timeout.map(|limit| limit.saturating_add(CALLBACK_TIME));
    let call = task.ctx.call(TASK, (*turn).clone());
    match task.launch(call, turn.log.clone(), limit).await {
        Ok(TurnEnd::Succeeded { outlets: None }) => TryEnd::Done(Done::returning(Value::Null)),
        Ok(TurnEnd::Succeeded { outlets: Some(outlets) }) => {
            let announcement = Announcement { scope: task.scope.clone(), outlets };
            let announced = task.ctx.shielded().call(ANNOUNCE, announcement).await;
            announced.map(|()| Done::returning(Value::Null)).into()
        }
        Ok(TurnEnd::Skipped) => TryEnd::Done(Done::Skipped),
        Ok(TurnEnd::Rescheduled { until }) => TryEnd::Suspended(turn, Wait::Until(until)),
        Ok(TurnEnd::Deferred { trigger }) => TryEnd::Suspended(turn, Wait::Trigger(trigger)),
        Ok(TurnEnd::Failed { message, is_final, retry_delay, was_reported }) => {
            let failure =
                if is_final { Failure::permanent(message) } else { Failure::new(message) };
            if !was_reported {
                report_try(task, *turn, &failure).await;
            }
            TryEnd::Failed { failure, retry_delay }
        }
        Err(failure) => {
            report_try(task, *turn, &failure).await;
            Err(failure).into()
        }
    }
}

fn first(task: &Try) -> Logged<Turn> {
    let (ctx, scope) = (&task.ctx, task.scope.clone());
    let max_tries =
        task.board.change(|it| it.instance(task.key).max_tries(scope.task.retries.count));
    let turn = Turn { scope, max_tries, began_at: ctx.now(), reschedules: 0, resume: None };
    let logged = Logged::new(ctx, &task.scope.task.id, turn);
    task.change(|instance| instance.node.logs.push(logged.log.clone()));
    logged
}

/// Waits until a suspended try can go on, and gives its next turn.
pub(super) async fn wait(
    mut task: Try,
    mut turn: Box<Logged<Turn>>,
    wait: Wait,
) -> Result<Box<Logged<Turn>>, TryEnd> {
    let (suspension, message) = match &wait {
        Wait::Until(time) => (Suspension::Rescheduled, format!("waiting to look again at {time}")),
        Wait::Trigger(_) => (Suspension::Deferred, "waiting for its trigger".into()),
    };
    task.change(|it| (it.suspension, it.node.message) = (Some(suspension), Some(message)));
    let resume = match wait {
        Wait::Until(time) => {
            turn.input.reschedules += 1;
            task.change(|it| it.node.until = Some(time));
            match select(task.ctx.sleep_until(time), &mut task.stop).await {
                Either::Left(slept) => slept.map(|()| None),
                Either::Right(_) => Err(Failure::new("stopped")),
            }
        }
        Wait::Trigger(trigger) => {
            let input = Deferral { turn: turn.input.clone(), trigger };
            let call = task.ctx.call(TRIGGER, Logged { log: turn.log.clone(), input });
            task.call(call.policy(launch::policy())).await.map(Some)
        }
    };
    match resume {
        Ok(resume) => turn.input.resume = resume,
        Err(failure) => {
            report_try(&task, *turn, &failure).await;
            task.change(|instance| instance.suspension = None);
            return Err(Err(failure).into());
        }
    }
    Ok(turn)
}

/// Runs the callbacks of a try that failed with no word from its runner. One that was only cleared
/// has not failed.
async fn report_try(task: &Try, Logged { log, input: turn }: Logged<Turn>, failure: &Failure) {
    let state = task.board.read(|board| board.state(task.key));
    let has_failed = matches!(state, Some(NodeState::Running | NodeState::Failed));
    if !has_failed
        || !matches!(task.scope.task.operator, Operator::Airflow { has_callbacks: true, .. })
    {
        return;
    }
    let is_last = failure.is_permanent() || task.stop.is_aborted() || task.ctx.is_cancelled();
    let will_retry = !is_last && task.scope.try_number <= turn.max_tries;
    let input = Callback::Task { turn: turn.into(), message: failure.message().into(), will_retry };
    // As in Airflow, a callback that fails changes nothing. The try's log tells of it.
    _ = task.ctx.shielded().call(CALLBACK, Logged { log, input }).policy(callback_policy()).await;
}

/// Runs the DAG's callback for the run's end, if it has one. `reason` is Airflow's word for that end.
pub(super) async fn report_run(
    ctx: &Context,
    dag: &State<Dag>,
    dates: &ScheduledRun,
    board: &State<Board>,
    reason: &str,
) {
    let (has_succeeded, callbacks) = (reason == "success", dag.read(|dag| dag.callbacks.clone()));
    let name = match has_succeeded {
        true if callbacks.on_success => "on_success_callback",
        false if callbacks.on_failure => "on_failure_callback",
        _ => return,
    };
    let last = board.read(|board| {
        let instances = board.keys().filter_map(|key| Some((key, describe(board, key)?)));
        instances.max_by_key(|(_, it)| {
            (it.state.as_deref() == Some("failed"), it.started_at.is_some(), it.ended_at)
        })
    });
    let ((key, last), about) = (last.unzip(), dag.read(|dag| dag.about.clone()));
    let run = dates.with_input(about.clone()).into();
    let input =
        Callback::Dag { run, has_succeeded, reason: reason.into(), last: last.map(Box::new) };
    let logged = Logged::new(ctx, name, input);
    let mut node = Node {
        // No task's id has brackets.
        name: format!("({name})"),
        kind: Node::CALLBACK.into(),
        state: NodeState::Running,
        started_at: Some(ctx.now()),
        logs: vec![logged.log.clone()],
        ..Node::default()
    };
    board.change(|board| board.callback = Some(node.clone()));
    let function = callbacks
        .functions
        .and_then(|it| if has_succeeded { it.on_success } else { it.on_failure });
    let failure = match function.zip(key) {
        Some((function, key)) => {
            let input = board.change(|board| board.scope(key, dates.clone(), about));
            reactions::call(ctx, &function, Logged { log: logged.log, input }, reason.into())
                .await
                .err()
        }
        None => ctx.shielded().call(CALLBACK, logged).policy(callback_policy()).await.err(),
    };
    node.state = if failure.is_some() { NodeState::Failed } else { NodeState::Succeeded };
    (node.message, node.ended_at) = (failure.map(|it| it.message().into()), Some(ctx.now()));
    board.change(|board| board.callback = Some(node));
}

pub(super) fn callback_policy() -> Policy {
    launch::policy().queue(PROGRAMS_QUEUE).priority(i32::MAX).timeout(CALLBACK_TIME)
}
