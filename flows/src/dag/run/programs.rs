//! Bash and Python tasks, as launched programs.

use musher::{Activity, Attempt, Builder, Failure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scope::{Scope, Settings};
use super::{Done, bash, python};
use crate::dag::Dags;
use crate::dag::model::{Operator, Sensor};
use crate::launch::{self, Ended, Logged, Program, Scratch, tidy};
use crate::wait::Wait;
use crate::{GRAPH, Workspace, pipeline};

pub(in crate::dag) const PROGRAM: Activity<Logged<Scope>, Done> =
    Activity::new("musher.dag.program");

/// Waits until nothing is left of the program that writes to a log.
pub(in crate::dag) const AWAIT_STOP: Activity<String, ()> = Activity::new("musher.dag.await-stop");

/// Runs a sensor's program until it finds what it waits for.
pub(super) const POKE: Activity<Logged<Wait<Scope>>, Option<Done>> =
    Activity::new("musher.dag.poke");

/// It is told whether Airflow ran the tasks, which then have no files of their own in the workspace.
pub(super) const TIDY: Activity<bool, ()> = Activity::new("musher.dag.tidy");

const LOG_TAIL_BYTES: usize = 1000;

/// What it takes to read a program's end.
#[derive(Serialize, Deserialize)]
enum Note {
    Bash { skip_codes: Vec<i32> },
    Python,
}

pub(in crate::dag) fn register(dags: &Dags, builder: Builder) -> Builder {
    let [for_program, for_poke, for_stop, for_tidy] = [(); 4].map(|()| dags.clone());
    let once = move |scratch: &Scratch<'_>, scope| {
        await_earlier_try(&for_program.workspace, scratch.attempt(), &scope)?;
        prepare(&for_program, scratch, &scope)
    };
    let again = move |scratch: &Scratch<'_>, scope: &Scope| {
        prepare(&for_poke, scratch, scope)
            .map(|(program, note)| (program, (note, scope.task.sensor)))
    };
    let workspace = || dags.workspace.clone();
    builder
        .job(PROGRAM, launch::attended_job(workspace(), once, python::attend, collect))
        .job(POKE, launch::repeated_job(workspace(), again, python::attend, collect_poke))
        .activity(AWAIT_STOP, move |attempt, log| await_stop(&for_stop.workspace, attempt, &log))
        .activity(TIDY, move |attempt, is_airflows| {
            let empty = if is_airflows { tidy::everything } else { python::remove_own_files };
            tidy::run(&for_tidy.workspace, attempt, empty)
        })
}

fn await_stop(workspace: &Workspace, attempt: &Attempt, log: &str) -> Result<(), Failure> {
    Ok(launch::stop_all(&workspace.log(attempt.run_id(), log)?)?)
}

/// The try of a run that was terminated may still be in its handler of TERM when a rerun begins.
pub(in crate::dag) fn await_earlier_try(
    workspace: &Workspace,
    attempt: &Attempt,
    scope: &Scope,
) -> Result<(), Failure> {
    if scope.try_number == 1 || scope.reason.is_some() {
        return Ok(());
    }
    let graph = attempt.client().by_id(attempt.run_id()).query(GRAPH, ()).wait();
    let graph = graph.or_else(|error| attempt.heartbeat().and(Err(error.into())))?;
    let name = scope.name();
    let node = graph.instances().find(|node| node.name == name);
    match node.and_then(|node| node.logs.iter().nth_back(1)) {
        Some(log) => await_stop(workspace, attempt, log),
        None => Ok(()),
    }
}

fn prepare(dags: &Dags, scratch: &Scratch<'_>, scope: &Scope) -> Result<(Program, Note), Failure> {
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
    let link = dags.console_url.as_ref().map(|it| pipeline::link(it, scratch.attempt().run_id()));
    program.env.extend(link.map(|link| ("MUSHER_RUN_URL".into(), link)));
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
            let signal = ended.signal().map(|it| format!(" (killed by {it})")).unwrap_or_default();
            Err(Failure::new(format!(
                "exit code {}{signal}{}",
                ended.code,
                last.unwrap_or_default()
            )))
        }
        Note::Bash { .. } => Ok(Done::returning(bash::result(ended)?)),
        Note::Python => python::result(ended),
    }
}

fn collect_poke(
    ended: &Ended,
    (note, terms): (Note, Option<Sensor>),
) -> Result<Option<Done>, Failure> {
    let retry_code = terms.and_then(|it| it.retry_code);
    let found = match note {
        Note::Bash { .. } if ended.code == 0 => Ok(Some(Done::returning(Value::Null))),
        Note::Bash { .. } if retry_code.is_none_or(|code| code == ended.code) => Ok(None),
        Note::Bash { .. } => collect(ended, note).map(Some).map_err(Failure::into_permanent),
        Note::Python => collect(ended, note).map(|done| {
            Some(done).filter(|it| !matches!(it, Done::Succeeded { is_true: false, .. }))
        }),
    };
    terms.into_iter().fold(found, |found, terms| terms.excuse(found))
}
