//! Bash and Python tasks, as launched programs.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};

use musher::{Activity, Failure, Job};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Done;
use crate::Workspace;
use crate::dag::model::{Bash, Operator, Python, RESULT_KEY};
use crate::dag::template::Scope;
use crate::launch::{self, Ended, Logged, Program, Scratch};

pub(in crate::dag) const PROGRAM: Activity<Logged<Scope>, Done> =
    Activity::new("musher.dag.program");

/// The most that a task may pass on. It is copied into the history for each task that reads it.
const RESULT_BYTES_MAX: usize = 256 << 10;
const LOG_TAIL_BYTES: usize = 1000;
const ANSWER_FILE: &str = "answer.json";

/// What it takes to read a program's end.
#[derive(Serialize, Deserialize)]
enum Note {
    Bash { skip_codes: Vec<i32> },
    Python,
}

/// What `call.py` writes.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    skips: bool,
    fails: Option<String>,
    result: Value,
    is_true: bool,
    pushed: Map<String, Value>,
}

pub(in crate::dag) fn job(workspace: Workspace) -> Job<Logged<Scope>, Done, String> {
    launch::job(workspace, prepare, collect)
}

fn prepare(scratch: &Scratch<'_>, scope: Scope) -> Result<(Program, Note), Failure> {
    let (mut program, note) = match &scope.task.operator {
        Operator::Bash(it) => (bash(&scope, it)?, Note::Bash { skip_codes: it.skip_codes.clone() }),
        Operator::Python(it) => (python(scratch, &scope, it)?, Note::Python),
        other => {
            return Err(Failure::permanent(format!(
                "a task of kind `{}` is no program",
                other.kind()
            )));
        }
    };
    let mut dates = scope.run.macros();
    let (run_id, ts) = (dates.remove("run_id"), dates.remove("ts").unwrap_or_default());
    let context = [
        ("DAG_ID", scope.dag.id.clone()),
        ("TASK_ID", scope.task.id.clone()),
        ("DAG_RUN_ID", run_id.unwrap_or_default()),
        ("TRY_NUMBER", scope.try_number.to_string()),
        ("EXECUTION_DATE", ts.clone()),
        ("LOGICAL_DATE", ts),
    ];
    program.env.extend(context.map(|(name, value)| (format!("AIRFLOW_CTX_{name}"), value)));
    program.secrets.search_json(&scope.params().into());
    for (name, value) in std::env::vars_os() {
        if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
            && name.starts_with("AIRFLOW_VAR_")
        {
            program.secrets.search_property(name, value);
        }
    }
    Ok((program, note))
}

fn bash(scope: &Scope, bash: &Bash) -> Result<Program, Failure> {
    let script = scope.render_command(&bash.command)?;
    let mut program = Program::new("bash").args(["-c", &script.text]);
    if let Some(env) = &bash.env {
        (program.env, program.clears_env) = (scope.render_all(env)?, !bash.appends_env);
    }
    program.env.extend(script.variables);
    if let Some(folder) = &bash.folder {
        let folder = scope.dag.folder().join(scope.render(folder)?);
        if !folder.is_dir() {
            return Err(Failure::new(format!("`cwd` is {}, which is no folder", folder.display())));
        }
        program.folder = Some(folder);
    }
    if scope.task.pushes_result {
        program.kept = launch::Kept::LastLine { bytes_max: RESULT_BYTES_MAX };
    }
    Ok(program)
}

fn python(scratch: &Scratch<'_>, scope: &Scope, python: &Python) -> Result<Program, Failure> {
    let mut arguments = python.arguments.clone();
    scope.render_json(&mut arguments)?;
    for (name, task) in &python.results {
        let result = scope.results.get(task).and_then(|pushed| pushed.get(RESULT_KEY));
        arguments["op_kwargs"][name] = result.cloned().unwrap_or_default();
    }
    let request = json!({
        "folder": scope.dag.folder().to_string_lossy(),
        "file": python.file.as_ref().map(|file| file.to_string_lossy()),
        "function": python.function,
        "arguments": arguments,
        "dag_id": scope.dag.id,
        "task_id": scope.task.id,
        "try_number": scope.try_number,
        "dates": scope.run.macros(),
        "conf": scope.run.conf,
        "params": scope.params(),
        "results": scope.results,
    });
    fs::write(scratch.folder().join("call.py"), include_str!("call.py"))?;
    fs::write(scratch.folder().join("request.json"), request.to_string())?;
    // The function may change the working folder.
    let answer = scratch.folder().join(ANSWER_FILE);
    let mut program =
        Program::new("python3").args(["-uB", "call.py", "request.json", &answer.to_string_lossy()]);
    program.secrets.search_json(&request["arguments"]);
    Ok(program)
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
        Note::Bash { .. } => {
            Ok(Done::returning(last_line(ended)?.map_or(Value::Null, Value::from)))
        }
        Note::Python => python_answer(ended),
    }
}

/// Gives `None` if the output was not kept, or its last line is too long to pass on.
fn last_line(ended: &Ended) -> std::io::Result<Option<String>> {
    let Some(mut file) = crate::workspace::if_found(File::open(ended.stdout_path()))? else {
        return Ok(None);
    };
    let from = file.metadata()?.len().saturating_sub(RESULT_BYTES_MAX as u64);
    file.seek(SeekFrom::Start(from))?;
    let mut tail = Vec::new();
    file.take(RESULT_BYTES_MAX as u64).read_to_end(&mut tail)?;
    let tail = String::from_utf8_lossy(&tail);
    Ok(tail.lines().skip(usize::from(from > 0)).last().map(|line| line.trim_end().into()))
}

fn python_answer(ended: &Ended) -> Result<Done, Failure> {
    let bytes = launch::read_start(&ended.folder.join(ANSWER_FILE), RESULT_BYTES_MAX + 1)?;
    if bytes.len() > RESULT_BYTES_MAX {
        return Err(Failure::permanent(format!(
            "the function passes on over {RESULT_BYTES_MAX} bytes; write them to a file, and return its path"
        )));
    }
    // A function that calls `sys.exit(0)` leaves no answer.
    let answer = if bytes.is_empty() { Answer::default() } else { serde_json::from_slice(&bytes)? };
    match answer {
        Answer { skips: true, .. } => Ok(Done::Skipped),
        Answer { fails: Some(message), .. } => Err(Failure::permanent(message)),
        Answer { result, is_true, pushed, .. } => Ok(Done::Succeeded { result, is_true, pushed }),
    }
}
