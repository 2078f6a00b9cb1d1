//! The activities that have Airflow run a task, a trigger or a callback.

mod launched;
mod triggerer;
mod triggers;

use std::path::PathBuf;
use std::time::Duration;

use musher::schedule::{ScheduledRun, schedule_of};
use musher::{Attempt, Builder, Failure, Timestamp};
use serde::Serialize;

use super::api::{Api, Ticket};
use super::{runs, variables};
use crate::Workspace;
use crate::dag::model::About;
use crate::dag::run::contract::{CALLBACK, TASK, TRIGGER, Turn};
use crate::workspace::Log;

/// How long the helper may take to fork.
const FORK_LIMIT: Duration = Duration::from_secs(300);
/// How long a run that has handed the variables on to the next is kept.
const VARIABLES_RETENTION: Duration = Duration::from_secs(86_400);

pub(in crate::dag) fn register(builder: Builder, workspace: &Workspace) -> Builder {
    let api = Api::new(workspace.clone());
    builder
        .job(TASK, launched::task_job(workspace, &api))
        .job(CALLBACK, launched::callback_job(workspace, &api))
        .job(TRIGGER, triggers::job(workspace, &api))
        .workflow(variables::VARIABLES, variables::keep)
        .retention(variables::VARIABLES, VARIABLES_RETENTION)
}

/// What Python is told of the try that it works for, and of the way to the API.
#[derive(Serialize)]
struct Assignment {
    socket: PathBuf,
    token: String,
    /// The same for all turns of a try, and unique to it.
    log: PathBuf,
    file: PathBuf,
    dag_id: String,
    run_id: String,
    /// `None` for the callback of a DAG that has no task.
    task_id: Option<String>,
    map_index: Option<u32>,
    try_number: u32,
    /// Whether its run belongs to the DAG's schedule, as that of `musher run` does not.
    is_of_schedule: bool,
    previous_date: Option<Timestamp>,
    next_date: Option<Timestamp>,
}

impl Assignment {
    /// Issues the attempt's ticket.
    fn new(
        api: &Api,
        log: &Log,
        attempt: &Attempt,
        run: ScheduledRun<About>,
        turn: Option<Turn>,
    ) -> Result<Self, Failure> {
        let scope = turn.as_ref().map(|turn| &turn.scope);
        Ok(Self {
            socket: api.serve(attempt.client())?,
            log: log.folder.clone(),
            file: run.input.file.clone(),
            dag_id: run.input.id.clone(),
            run_id: runs::run_id(&run, &run.input),
            task_id: scope.map(|it| it.task.id.clone()),
            map_index: scope.and_then(|it| it.map_index),
            try_number: scope.map_or(0, |it| it.try_number),
            is_of_schedule: schedule_of(attempt.run_id()).is_some(),
            previous_date: run.previous_date,
            next_date: run.next_date,
            token: Ticket::issue(log, attempt, run, turn)?,
        })
    }
}

fn run_of(turn: &Turn) -> ScheduledRun<About> {
    turn.scope.run.with_input(turn.scope.dag.clone())
}
