//! Python tasks. The package `musher_task` calls the function.
//!
//! Its request comes through a pipe, since it holds secrets. While it runs, it pushes and pulls
//! values through files, which an engine can answer even after a restart.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use musher::{Attempt, Failure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Done;
use super::contract::Push;
use super::scope::{Scope, Settings};
use super::xcom::{self, VALUE_BYTES_MAX, Wanted};
use crate::dag::connections::Connection;
use crate::dag::data::Data;
use crate::dag::model::{Python, RESULT_KEY};
use crate::dag::template::run_times;
use crate::dag::variables::Variables;
use crate::launch::{Ended, Program, Scratch};
use crate::secrets::Vault;
use crate::workspace::if_found;

const PACKAGE: &str = "musher_task";
const SOURCES: [(&str, &str); 5] = [
    ("__init__.py", include_str!("musher_task/__init__.py")),
    ("__main__.py", include_str!("musher_task/__main__.py")),
    ("context.py", include_str!("musher_task/context.py")),
    ("times.py", include_str!("musher_task/times.py")),
    ("values.py", include_str!("musher_task/values.py")),
];
const ANSWER_FILE: &str = "answer.json";
/// The folder in which `NAME.question` gets `NAME.reply`.
const EXCHANGE: &str = "exchange";

/// One question tends to follow another, which need not then wait for the next poll.
const LINGER: Duration = Duration::from_millis(10);
const ATTEND_MAX: Duration = Duration::from_secs(1);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    skips: bool,
    fails: Option<String>,
    result: Value,
    is_true: bool,
    pushed: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Question {
    Pull(Wanted),
    Push(Push),
}

pub(super) fn program(
    scratch: &Scratch<'_>,
    scope: &Scope,
    settings: &Settings<'_>,
    python: &Python,
) -> Result<Program, Failure> {
    let (Scope { run, dag, task, try_number, .. }, folder) = (scope, scratch.folder());
    let arguments = arguments(settings, python)?;
    let members = |stored: &Map<_, _>| Variables::of(dag).data(&stored.clone().into()).encode();
    let times = run_times(run)
        .into_iter()
        .chain([("run_after", Some(run.run_after)), ("start_date", Some(run.started_at))]);
    let path = std::iter::once(dag.folder()).chain(dag.root.clone());
    let vault = Vault::of_environment().for_programs();
    let named = Vault::of_environment().for_programs().without_coincidences(&scope.source());
    let request = json!({
        "folder": folder.to_string_lossy(),
        "value_bytes_max": VALUE_BYTES_MAX,
        "stand_ins": named.stand_ins(),
        "references": vault.references(),
        "path": path.map(|it| it.to_string_lossy().into_owned()).collect::<Vec<_>>(),
        "file": python.file.as_ref().map(|file| file.to_string_lossy()),
        "function": python.function,
        "arguments": arguments.encode(),
        "results": results(scratch.attempt(), python)?,
        "steering": python.steering,
        "pushes_result": task.pushes_result,
        "multiple_outputs": task.multiple_outputs.or((!python.is_decorated).then_some(false)),
        "dag": {
            "dag_id": dag.id,
            "description": dag.description,
            "tags": dag.tags,
            "timezone": run.zone.to_string(),
            "fileloc": dag.file.to_string_lossy(),
            "folder": dag.folder().to_string_lossy(),
        },
        "task": {"task_id": task.id, "owner": task.owner, "retries": task.retries.count},
        "try_number": try_number,
        "map_index": scope.map_index,
        "reason": scope.reason,
        "run_type": run.kind.to_string(),
        "texts": run.macros(),
        "times": times.collect::<BTreeMap<_, _>>(),
        "conf": run.conf,
        "params": [members(&dag.params), members(&task.params)],
        "connections": Connection::all(),
    });
    for inner in [PACKAGE, EXCHANGE] {
        fs::create_dir(folder.join(inner))?;
    }
    for (name, source) in SOURCES {
        fs::write(folder.join(PACKAGE).join(name), source)?;
    }
    let mut program = Program::new("python3").args(["-uBm", PACKAGE]);
    program.secrets.search_json(&arguments.to_json());
    program.title = Some(format!("python3: {}", python.function));
    program.input = Some(request.to_string());
    Ok(program)
}

/// A decorated function is mapped over its own parameters, and any other over the operator's.
fn arguments(settings: &Settings<'_>, python: &Python) -> Result<Data, Failure> {
    match settings.data(&python.arguments)? {
        Data::Map(mut members) if python.is_decorated => {
            for (_, named) in members.iter_mut().filter(|it| it.0 == "op_kwargs".into()) {
                *named = settings.with_items(std::mem::take(named))?;
            }
            Ok(Data::Map(members))
        }
        arguments => settings.with_items(arguments),
    }
}

/// Leaves what the function itself has written in its folder.
pub(super) fn remove_own_files(folder: &Path) -> std::io::Result<()> {
    if if_found(fs::remove_dir_all(folder.join(PACKAGE)))?.is_some() {
        if_found(fs::remove_dir_all(folder.join(EXCHANGE)))?;
        if_found(fs::remove_file(folder.join(ANSWER_FILE)))?;
    }
    Ok(())
}

/// The arguments that are written `+task` or `+task['key']`.
fn results(attempt: &Attempt, python: &Python) -> Result<Map<String, Value>, Failure> {
    let pull = |(name, task): (&String, &String)| {
        let key = python.result_keys.get(name).map_or(RESULT_KEY, String::as_str);
        match xcom::pull(attempt, Some(task), Some(key))? {
            None if key != RESULT_KEY => Err(Failure::new(format!(
                "`{task}` passed nothing on under `{key}`; push that key, or set `multiple_outputs`"
            ))),
            value => Ok((name.clone(), value.unwrap_or_default())),
        }
    };
    python.results.iter().map(pull).collect()
}

/// Answers the questions that a function has asked.
pub(super) fn attend(scratch: &Scratch<'_>) -> Result<(), Failure> {
    let (exchange, began) = (scratch.folder().join(EXCHANGE), Instant::now());
    let mut answered_at = None;
    loop {
        for entry in if_found(fs::read_dir(&exchange))?.into_iter().flatten() {
            let path = entry?.path();
            if path.extension().is_some_and(|it| it == "question")
                && answer(scratch.attempt(), &path)?
            {
                answered_at = Some(Instant::now());
            }
        }
        if answered_at.is_none_or(|at| at.elapsed() > LINGER) || began.elapsed() > ATTEND_MAX {
            return Ok(());
        }
        std::thread::sleep(LINGER / 20);
    }
}

/// Gives false if the engine cannot answer now, as when the run is paused.
fn answer(attempt: &Attempt, path: &Path) -> Result<bool, Failure> {
    let answered = match serde_json::from_slice(&fs::read(path)?) {
        Ok(Question::Pull(wanted)) => xcom::try_pull(attempt, wanted),
        Ok(Question::Push(push)) => xcom::try_push(attempt, push).map(|()| Ok(None)),
        Err(error) => Ok(Err(error.into())),
    };
    let Ok(outcome) = answered else { return Ok(false) };
    let vault = Vault::of_environment().for_programs();
    let reply = match outcome.and_then(|found| vault.conceal_in(found.into_iter().collect())) {
        Ok(found) => json!({ "found": found }),
        Err(failure) => json!({ "error": failure.message() }),
    };
    // The reply appears whole. A crash before the question is gone only has it answered again.
    let draft = path.with_extension("draft");
    fs::write(&draft, reply.to_string())?;
    fs::rename(draft, path.with_extension("reply"))?;
    fs::remove_file(path)?;
    Ok(true)
}

pub(super) fn result(ended: &Ended) -> Result<Done, Failure> {
    let path = ended.folder.join(ANSWER_FILE);
    // A function that calls `sys.exit(0)` leaves no answer.
    let answer =
        if_found(fs::read(&path))?.map(|bytes| serde_json::from_slice(&bytes)).transpose()?;
    match answer.unwrap_or_default() {
        Answer { skips: true, .. } => Ok(Done::Skipped),
        Answer { fails: Some(message), .. } => Err(Failure::permanent(message)),
        Answer { result, is_true, pushed, .. } => Ok(Done::Succeeded { result, is_true, pushed }),
    }
}
