//! Actions that run a program: choosing it, and reading what it left.

use musher::{Failure, Job};
use serde::{Deserialize, Serialize};

use super::stage::Stage;
use super::{Action, LAUNCHER_ENV, clients, jvm, spark, statistics};
use crate::launch::{self, Ended, Kept, Logged, Program, Scratch, VANISHED, read_start};
use crate::oozie::files::{Files, Location};
use crate::oozie::outcome::{Outcome, error};
use crate::oozie::settings::Setup;
use crate::oozie::{ActionOutput, Oozie, Properties, Settings, properties};
use crate::secrets::Vault;

/// Oozie's default for what `capture-output` takes.
const OUTPUT_BYTES: usize = 2048;
/// How much of the log is searched for the cause of a failure.
const TAIL_BYTES: usize = 16 << 10;
/// How much of it is searched for counters and the ids of jobs.
const STATISTICS_BYTES: usize = 1 << 20;
const UNCAUGHT: &str = "Exception in thread \"main\" ";
const UNREACHED: [&str; 4] = [
    "Host key verification failed",
    "ssh: connect to host",
    "ssh: Could not resolve",
    "Permission denied (",
];

/// What collecting a result needs to know.
#[derive(Serialize, Deserialize)]
struct Note {
    kind: String,
    captures: bool,
    /// Where a clone goes, if that is on a cluster.
    upload: Option<Location>,
    setup: Setup,
}

pub(super) fn job(oozie: &Oozie) -> Job<Logged<Action>, ActionOutput, String> {
    let (for_prepare, for_collect) = (oozie.settings.clone(), oozie.settings.clone());
    launch::job(
        oozie.workspace.clone(),
        move |scratch, action: Action| {
            prepare(&for_prepare.for_job(&action.setup), scratch, &action)
        },
        move |ended, note: Note| collect(&for_collect.for_job(&note.setup), ended, &note),
    )
}

fn prepare(
    settings: &Settings,
    scratch: &Scratch,
    action: &Action,
) -> Result<(Program, Note), Failure> {
    let (stage, kind) = (&Stage::set(settings, scratch, action)?, action.body.name.clone());
    let (captures, mut upload) = (action.body.child("capture-output").is_some(), None);
    let mut program = match &*kind {
        "shell" => clients::shell(stage),
        "java" => jvm::java(stage),
        "map-reduce" => jvm::map_reduce(stage),
        "spark" => spark::submit(stage),
        "hive" => clients::hive(stage),
        "hive2" => clients::beeline(stage),
        "pig" => clients::pig(stage),
        "sqoop" => clients::sqoop(stage),
        "distcp" => clients::distcp(stage),
        "ssh" => clients::ssh(stage),
        "git" => clients::git(stage, &mut upload),
        _ => Err(error("E0723", format!("`{kind}` is not an action type"))),
    }?;
    let variables = stage.configuration.get(LAUNCHER_ENV).into_iter().flat_map(|it| it.split(':'));
    for (name, value) in variables.filter_map(|variable| variable.split_once('=')) {
        program.env.entry(name.trim().into()).or_insert_with(|| value.into());
    }
    if captures && kind != "java" {
        program.kept = Kept::Stdout { bytes_max: settings.output_bytes.unwrap_or(OUTPUT_BYTES) };
    }
    program.secrets = stage.secrets();
    Ok((program, Note { kind, captures, upload, setup: action.setup.clone() }))
}

fn collect(settings: &Settings, ended: &Ended, note: &Note) -> Outcome {
    if ended.code != 0 {
        return Err(failure(&note.kind, ended.code, &ended.log_tail(TAIL_BYTES)?));
    }
    if let Some(destination) = &note.upload {
        let files = Files::new(&ended.attempt, settings);
        files.upload(&ended.folder.join(clients::CLONE), destination)?;
    }
    let mut output = jvm::job_results(&ended.folder)?;
    if !matches!(&*note.kind, "shell" | "java" | "ssh" | "git") {
        statistics::add(&mut output, &note.kind, &ended.log_tail(STATISTICS_BYTES)?);
    }
    if note.captures {
        let limit = settings.output_bytes.unwrap_or(OUTPUT_BYTES);
        let bytes = match &*note.kind {
            "java" => read_start(&ended.folder.join(jvm::OUTPUT_FILE), limit.saturating_add(1)),
            _ => ended.stdout(limit.saturating_add(1)),
        };
        output.data = captured(&bytes?, limit)?;
        let vault = Vault::of_environment().without_coincidences("");
        output.data.values_mut().for_each(|value| *value = vault.conceal(value));
    }
    Ok(output)
}

fn captured(bytes: &[u8], limit: usize) -> Result<Properties, Failure> {
    if bytes.len() > limit {
        let message = format!("the captured output is over the limit of {limit} bytes");
        return Err(error("JA018", format!("{message}; print less, or raise `--output-bytes`")));
    }
    properties::parse(&String::from_utf8_lossy(bytes)).map_err(|line| {
        error("JA018", format!("line {line} of the captured output has a malformed `\\u` escape"))
    })
}

fn failure(kind: &str, status: i32, log: &str) -> Failure {
    let uncaught = log.rsplit_once(UNCAUGHT).and_then(|(_, rest)| rest.lines().next());
    let mut lines = log.lines().rev().map(str::trim);
    let last = lines.find(|line| !line.is_empty() && !line.starts_with("[musher]"));
    let code = match (kind, status) {
        ("shell", _) => "1",
        ("ssh", 255) if UNREACHED.iter().any(|words| log.contains(words)) => "JA006",
        // The connection broke, and the command may still be running.
        ("ssh", 255) => VANISHED,
        ("ssh", _) => "E1111",
        // Oozie gives Pig's code for a failure, whatever Pig returned.
        ("pig", _) => "2",
        ("spark" | "hive2" | "map-reduce" | "git", _) => "JA018",
        (_, 1) if uncaught.is_some() => "JA018",
        _ => &status.to_string(),
    };
    let cause = uncaught.or(last).map(|line| format!(": {line:.500}")).unwrap_or_default();
    error(code, format!("{kind} ended with exit code {status}{cause}"))
}
