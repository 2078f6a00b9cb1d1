//! Airflow's standard operators that need no program: most sensors, triggers and mail.

mod email;
mod file;
mod http;
mod runs;
mod time;

use musher::{Activity, Attempt, Builder, Either, Failure, Payload, Timestamp, select};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Done;
use super::attempt::Try;
use super::scope::{Scope, Settings};
use crate::dag::Dags;
use crate::dag::model::{Class, Operator, Sensor};
use crate::secrets::{mask_failure, reveal_in};
use crate::wait::{self, Wait};
use crate::{Mailer, launch};

/// Renders the task's arguments, and does all that can be done at once. It is given the try's start.
const BEGIN: Activity<(Scope, Timestamp), Next> = Activity::new("musher.dag.begin");
const SENSE: Activity<Wait<Watch>, Option<Done>> = Activity::new("musher.dag.sense");

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Next {
    End(Done),
    Sleep(Timestamp),
    /// With what that is, in words.
    LookFor(Target, String),
}

/// The environment's secrets are concealed in it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Target {
    File(file::Pattern),
    Http(http::Request),
    Run(runs::Awaited),
}

#[derive(Serialize, Deserialize)]
struct Watch {
    task: String,
    terms: Sensor,
    target: Target,
}

pub(in crate::dag) fn register(dags: &Dags, builder: Builder) -> Builder {
    let mailer = dags.mailer.clone();
    builder.job(SENSE, wait::job(look)).activity(BEGIN, move |attempt, (scope, now)| {
        let next = begin(attempt, &mailer, &scope, now).map_err(mask_failure)?;
        Ok(serde_json::from_value(scope.vault().conceal_in(serde_json::to_value(next)?)?)?)
    })
}

pub(super) fn task_of(activity: &str, input: &Payload) -> Option<String> {
    match activity {
        _ if activity == BEGIN.name() => Some(input.decode::<(Scope, Timestamp)>().ok()?.0.name()),
        _ if activity == SENSE.name() => Some(input.decode::<Wait<Watch>>().ok()?.target.task),
        _ => None,
    }
}

pub(super) async fn run(task: &mut Try, class: Class) -> Result<Done, Failure> {
    let (ctx, limit, began) = (task.ctx.clone(), task.scope.task.timeout, task.ctx.now());
    let call = ctx.call(BEGIN, (task.scope.clone(), began));
    let next = task.call(call.policy(task.terms(launch::policy(), limit))).await;
    let Some(terms) = task.scope.task.sensor else {
        return next.map(|next| {
            if let Next::End(done) = next { done } else { Done::returning(Value::Null) }
        });
    };
    match next {
        Err(failure) if class == Class::TriggerDagRun => Err(failure),
        Err(failure) => terms.conclude(Err(failure), ""),
        Ok(Next::End(done)) => Ok(done),
        Ok(Next::Sleep(time)) => {
            let until = time.min(began + terms.timeout.min(limit.unwrap_or(terms.timeout)));
            task.change(|it| {
                (it.node.message, it.node.until) =
                    (Some(format!("waiting until {time}")), Some(until))
            });
            let end = match select(ctx.sleep_until(until), &mut task.stop).await {
                Either::Left(slept) => {
                    slept.map(|()| (time <= ctx.now()).then(|| Done::returning(Value::Null)))
                }
                Either::Right(_) => Err(Failure::new("stopped")),
            };
            terms.conclude(end, &time.to_string())
        }
        Ok(Next::LookFor(target, what)) => {
            task.change(|it| it.node.message = Some(format!("waiting for {what}")));
            let wait = terms.wait_for(Watch { task: task.scope.name(), terms, target }, began);
            let call = ctx.call(SENSE, wait).policy(task.terms(wait::policy(), limit));
            terms.conclude(task.call(call).await, &what)
        }
    }
}

fn begin(
    attempt: &Attempt,
    mailer: &Mailer,
    scope: &Scope,
    now: Timestamp,
) -> Result<Next, Failure> {
    let Operator::Standard { class, arguments } = &scope.task.operator else {
        return Err(Failure::permanent("the task has another kind of operator"));
    };
    let settings = Settings::new(attempt, scope);
    let arguments = settings.with_items(settings.data(arguments)?)?.to_json();
    match class {
        Class::FileSensor => file::begin(scope, typed(arguments)?),
        Class::HttpSensor => http::begin(typed(arguments)?),
        Class::ExternalTaskSensor => runs::sense(attempt, scope, typed(arguments)?),
        Class::TriggerDagRun => runs::trigger(attempt, scope, typed(arguments)?, now),
        Class::Email => email::send(attempt, mailer, scope, typed(arguments)?),
        _ => time::target(*class, scope, typed(arguments)?, now).map(Next::Sleep),
    }
}

fn look(attempt: &Attempt, Watch { terms, target, .. }: &Watch) -> Result<Option<Done>, Failure> {
    let is_there = |is_there: bool| is_there.then(|| Done::returning(Value::Null));
    let found = match target {
        Target::File(pattern) => reveal_in(pattern.clone()).map(|it| is_there(it.is_matched())),
        Target::Http(request) => {
            reveal_in(request.clone()).and_then(|it| it.succeeds()).map(is_there)
        }
        Target::Run(awaited) => awaited.look(attempt, terms.soft_fail),
    };
    terms.excuse(found.map_err(mask_failure))
}

fn typed<T: DeserializeOwned>(arguments: Value) -> Result<T, Failure> {
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        Failure::permanent(format!(
            "`{}` is not of the kind that Airflow takes there",
            error.path()
        ))
    })
}

/// Airflow takes one text or a list of them in many places.
#[derive(Deserialize)]
#[serde(untagged)]
enum Texts {
    One(String),
    Several(Vec<String>),
}

fn texts(given: Option<Texts>) -> Vec<String> {
    match given {
        Some(Texts::One(text)) => vec![text],
        Some(Texts::Several(all)) => all,
        None => Vec::new(),
    }
}
