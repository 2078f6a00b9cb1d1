//! Bash and Python tasks, as launched programs.

use musher::{Activity, Attempt, Failure, Job};
use serde::{Deserialize, Serialize};

use super::scope::{Scope, Settings};
use super::{Done, bash, python};
use crate::dag::model::Operator;
use crate::launch::{self, Ended, Logged, Program, Scratch};
use crate::{GRAPH, Workspace};

pub(in crate::dag) const PROGRAM: Activity<Logged<Scope>, Done> =
    Activity::new("musher.dag.program");

/// Waits until nothing is left of the program that writes to a log.
pub(in crate::dag) const AWAIT_STOP: Activity<String, ()> = Activity::new("musher.dag.await-stop");

const LOG_TAIL_BYTES: usize = 1000;

/// What it takes to read a program's end.
#[derive(Serialize, Deserialize)]
enum Note {
    Bash { skip_codes: Vec<i32> },
    Python,
}

pub(in crate::dag) fn job(workspace: Workspace) -> Job<Logged<Scope>, Done, String> {
    let logs = workspace.clone();
    let prepare = move |scratch: &Scratch<'_>, scope| {
        await_earlier_try(&logs, scratch.attempt(), &scope)?;
        prepare(scratch, &scope)
    };
    launch::attended_job(workspace, prepare, python::attend, collect)
}

pub(in crate::dag) fn await_stop(
    workspace: &Workspace,
    attempt: &Attempt,
    log: &str,
) -> Result<(), Failure> {
    Ok(launch::stop_all(&workspace.log(attempt.run_id(), log)?)?)
}

/// The try of a run that was terminated may still be in its handler of TERM when a rerun begins.
fn await_earlier_try(
    workspace: &Workspace,
    attempt: &Attempt,
    scope: &Scope,
) -> Result<(), Failure> {
    if scope.try_number == 1 {
        return Ok(());
    }
    let graph = attempt.client().by_id(attempt.run_id()).query(GRAPH, ()).wait();
    let nodes = graph.or_else(|error| attempt.heartbeat().and(Err(error.into())))?.nodes;
    let node = nodes.iter().find(|node| node.name == scope.task.id);
    match node.and_then(|node| node.logs.iter().nth_back(1)) {
        Some(log) => await_stop(workspace, attempt, log),
        None => Ok(()),
    }
}

fn prepare(scratch: &Scratch<'_>, scope: &Scope) -> Result<(Program, Note), Failure> {
    let settings = Settings::new(scratch.attempt(), scope);
    let (mut program, note) = match &scope.task.operator {
        Operator::Bash(it) => {
            (bash::program(scope, &settings, it)?, Note::Bash { skip_codes: it.skip_codes.clone() })
        }
        Operator::Python(it) => (python::program(scratch, scope, &settings, it)?, Note::Python),
        other => {
            let kind = other.kind();
            return Err(Failure::permanent(format!("a task of kind `{kind}` is no program")));
        }
    };
    program.source = scope.source();
    let mut dates = scope.run.macros();
    let (run_id, ts) = (dates.remove("run_id"), dates.remove("ts").unwrap_or_default());
    let context = [
        ("DAG_ID", scope.dag.id.clone()),
        ("DAG_OWNER", scope.task.owner.clone()),
        ("TASK_ID", scope.task.id.clone()),
        ("DAG_RUN_ID", run_id.unwrap_or_default()),
        ("TRY_NUMBER", scope.try_number.to_string()),
        ("EXECUTION_DATE", ts.clone()),
        ("LOGICAL_DATE", ts),
    ];
    program.env.extend(context.map(|(name, value)| (format!("AIRFLOW_CTX_{name}"), value)));
    for params in [&scope.dag.params, &scope.task.params, &scope.run.conf] {
        program.secrets.search_json(&params.clone().into());
    }
    Ok((program, note))
}

fn collect(ended: &Ended, note: Note) -> Result<Done, Failure> {
    match note {
        Note::Bash { skip_codes } if skip_codes.contains(&ended.code) => Ok(Done::Skipped),
        _ if ended.code != 0 => {
            let tail = ended.log_tail(LOG_TAIL_BYTES)?;
            let last = tail.lines().rfind(|line| !line.trim().is_empty());
            let last =
                last.filter(|line| !line.starts_with("[musher]")).map(|it| format!(": {it}"));
            Err(Failure::new(format!("exit code {}{}", ended.code, last.unwrap_or_default())))
        }
        Note::Bash { .. } => Ok(Done::returning(bash::result(ended)?)),
        Note::Python => python::result(ended),
    }
}
