//! Turns and callbacks, each of which is a [fork](Forked) of the helper.
//!
//! A turn ends its call through the API. If no engine answers, it leaves its end in a file for the
//! next one's poll.

use std::fs;

use musher::schedule::ScheduledRun;
use musher::{Failure, Job};
use serde_json::{Value, json};

use super::{Assignment, FORK_LIMIT, run_of};
use crate::dag::airflow::api::{Api, Ending, Ticket};
use crate::dag::airflow::helper::Helper;
use crate::dag::model::About;
use crate::dag::run::contract::{Callback, Turn, TurnEnd};
use crate::dag::run::programs::await_earlier_try;
use crate::launch::{self, Ended, Forked, Logged, Scratch};
use crate::workspace::if_found;
use crate::{Secrets, Workspace};

const END_FILE: &str = "end.json";

pub(super) fn task_job(workspace: &Workspace, api: &Api) -> Job<Logged<Turn>, TurnEnd, String> {
    let (logs, for_prepare) = (workspace.clone(), api.clone());
    let prepare = move |scratch: &Scratch<'_>, turn: Turn| {
        if turn.reschedules == 0 && turn.resume.is_none() {
            await_earlier_try(&logs, scratch.attempt(), &turn.scope)?;
        }
        let title = format!("{}, try {}", turn.scope.task.id, turn.scope.try_number);
        Ok((fork(&for_prepare, scratch, title, run_of(&turn), Some(turn), Value::Null)?, ()))
    };
    launch::attended_job(workspace.clone(), prepare, serve(api), |ended, ()| end_of(ended))
}

pub(super) fn callback_job(workspace: &Workspace, api: &Api) -> Job<Logged<Callback>, (), String> {
    let for_prepare = api.clone();
    let prepare = move |scratch: &Scratch<'_>, callback| {
        let (run, turn, callback) = match callback {
            Callback::Task { turn, message, will_retry } => {
                let callback = json!({"of": "task", "message": message, "will_retry": will_retry});
                (run_of(&turn), Some(*turn), callback)
            }
            Callback::Dag { run, has_succeeded, reason, last } => {
                let callback = json!({
                    "of": "dag", "has_succeeded": has_succeeded, "reason": reason, "last": last,
                });
                (*run, None, callback)
            }
        };
        Ok((fork(&for_prepare, scratch, "callbacks".into(), run, turn, callback)?, ()))
    };
    let collect = |ended: &Ended, ()| match end_of(ended)? {
        TurnEnd::Failed { message, .. } => Err(Failure::new(message)),
        _ => Ok(()),
    };
    launch::attended_job(workspace.clone(), prepare, serve(api), collect)
}

/// After a restart, a program that is found again may be waiting for an answer.
fn serve(api: &Api) -> impl Fn(&Scratch<'_>) -> Result<(), Failure> + use<> {
    let api = api.clone();
    move |scratch| api.serve(scratch.attempt().client()).map(drop)
}

fn fork(
    api: &Api,
    scratch: &Scratch<'_>,
    title: String,
    run: ScheduledRun<About>,
    turn: Option<Turn>,
    callback: Value,
) -> Result<Forked, Failure> {
    let (log, attempt, helper) = (scratch.log(), scratch.attempt(), Helper::of(&run.input)?);
    let mut secrets = Secrets::default();
    let own_params = turn.as_ref().map(|turn| &turn.scope.task.params);
    for params in [&run.input.params, &run.conf].into_iter().chain(own_params) {
        secrets.search_json(&params.clone().into());
    }
    let mut request = json!({
        "assignment": serde_json::to_value(Assignment::new(api, log, attempt, run, turn)?)?,
        "callback": callback,
        "end_file": scratch.folder().join(END_FILE).to_string_lossy(),
        // Tasks hand each other files by relative paths, as they can on one of Airflow's workers.
        "folder": std::env::current_dir().as_deref().unwrap_or(scratch.folder()).to_string_lossy(),
    });
    Ok(Forked {
        title,
        secrets,
        erased: vec![Ticket::file(log, attempt)],
        fork: Box::new(move |supervision, descriptors| {
            request["supervision"] = serde_json::to_value(supervision)?;
            Ok(helper.ask_with("launch", &request, &descriptors, FORK_LIMIT)?)
        }),
    })
}

fn end_of(ended: &Ended) -> Result<TurnEnd, Failure> {
    if let Some(json) = if_found(fs::read(ended.folder.join(END_FILE)))? {
        return serde_json::from_slice::<Ending>(&json)?.recorded();
    }
    Err(Failure::new(match ended.signal() {
        Some(signal) => format!("the task's process was killed by {signal}"),
        None => format!("the task's process ended with code {}, and gave no result", ended.code),
    }))
}
