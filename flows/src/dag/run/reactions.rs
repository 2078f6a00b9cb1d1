//! A YAML file's callbacks, and its mail for a task that fails.
//!
//! As in Airflow, one that fails changes nothing, and the log tells of it.

use musher::{Activity, Attempt, Builder, Context, Failure, Retry};
use serde::{Deserialize, Serialize};

use super::Done;
use super::attempt::Try;
use super::programs::PROGRAM;
use super::scope::Scope;
use super::turns::callback_policy;
use crate::dag::Dags;
use crate::dag::model::{Operator, Python};
use crate::launch::Logged;
use crate::mail::Mail;
use crate::{NodeState, pipeline};

const TELL: Activity<Logged<Notice>, ()> = Activity::new("musher.dag.mail");

const MAIL_ATTEMPTS: u32 = 4;
const LOG_BYTES: usize = 4000;

#[derive(Serialize, Deserialize)]
struct Notice {
    to: Vec<String>,
    subject: String,
    failure: String,
}

pub(in crate::dag) fn register(dags: &Dags, builder: Builder) -> Builder {
    let dags = dags.clone();
    builder.activity(TELL, move |attempt, notice| tell(&dags, attempt, notice))
}

pub(super) async fn after_try(task: &Try, end: &Result<Done, Failure>) {
    let (ctx, scope) = (task.ctx.shielded(), &task.scope);
    let state = task.board.read(|board| board.state(task.key));
    // One that was only cleared has neither failed nor succeeded.
    let has_ended = matches!(state, Some(NodeState::Running | NodeState::Failed));
    let Some(reactions) = scope.task.reactions.as_ref().filter(|_| has_ended) else { return };
    let has_retries =
        task.board.change(|it| it.instance(task.key).retries < scope.task.retries.count);
    let goes_on = has_retries && !task.stop.is_aborted() && !task.ctx.is_cancelled();
    let (function, to, verb) = match end {
        Ok(Done::Skipped) => return,
        Ok(_) => (&reactions.on_success, &[][..], ""),
        Err(it) if goes_on && !it.is_permanent() => {
            (&reactions.on_retry, &*reactions.told_of_retry, "will be retried")
        }
        Err(_) => (&reactions.on_failure, &*reactions.told_of_failure, "has failed"),
    };
    if function.is_none() && to.is_empty() {
        return;
    }
    let log = task.board.change(|board| {
        let logs = &mut board.instance(task.key).node.logs;
        if !scope.task.operator.is_program() {
            logs.push(Logged::new(&ctx, &scope.task.id, ()).log);
        }
        logs.last().cloned().unwrap_or_default()
    });
    let failure = end.as_ref().err().map(|it| it.message().to_owned()).unwrap_or_default();
    if !to.is_empty() {
        let subject = format!("[musher] {} of {} {verb}", scope.name(), ctx.id());
        let input = Notice { to: to.into(), subject, failure: failure.clone() };
        _ = ctx
            .call(TELL, Logged { log: log.clone(), input })
            .retry(Retry::attempts(MAIL_ATTEMPTS))
            .await;
    }
    if let Some(function) = function {
        _ = call(&ctx, function, Logged { log, input: scope.clone() }, failure).await;
    }
}

/// Calls a function with the context of a task.
pub(super) async fn call(
    ctx: &Context,
    function: &Python,
    mut of: Logged<Scope>,
    reason: String,
) -> Result<(), Failure> {
    let Scope { task, items, reason: own_reason, .. } = &mut of.input;
    (task.operator, task.reactions, task.sensor) = (Operator::Python(function.clone()), None, None);
    (*items, *own_reason) = (Default::default(), Some(reason));
    ctx.shielded().call(PROGRAM, of).policy(callback_policy()).await.map(drop)
}

fn tell(
    dags: &Dags,
    attempt: &Attempt,
    Logged { log, input }: Logged<Notice>,
) -> Result<(), Failure> {
    let (log, Notice { to, subject, failure }) =
        (dags.workspace.log(attempt.run_id(), &log)?, input);
    let link = dags.console_url.as_ref().map(|console| pipeline::link(console, attempt.run_id()));
    let body = format!(
        "{failure}\n{}\n\nThe end of its log:\n{}",
        link.unwrap_or_default(),
        log.tail(LOG_BYTES)?
    );
    let mail = Mail { key: attempt.idempotency_key(), to, subject, body, ..Mail::default() };
    dags.mailer.send(mail).inspect_err(|failure| _ = log.note(failure))
}
