//! Bash tasks.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use musher::Failure;
use serde_json::Value;

use super::scope::{Scope, Settings};
use super::xcom::{self, VALUE_BYTES_MAX};
use crate::dag::model::Bash;
use crate::launch::{Ended, Kept, Program};
use crate::workspace::if_found;

/// The script comes through a pipe. An argument would be limited to 128 KiB, and any user of the
/// machine could read its secrets.
const RUN_INPUT: &str = r#"eval "$(</dev/fd/3)" 3<&-"#;
const TITLE_CHARS_MAX: usize = 4000;

pub(super) fn program(
    scope: &Scope,
    settings: &Settings<'_>,
    bash: &Bash,
) -> Result<Program, Failure> {
    let script = settings.command(bash)?;
    let mut program = Program::new("bash").args(["-c", RUN_INPUT]);
    let written = || bash.env.as_ref().map(|env| settings.texts(env));
    if let Some(env) = settings.mapped_texts("env").transpose().or_else(written) {
        (program.env, program.clears_env) = (env?, !bash.appends_env);
    }
    let written = || bash.folder.as_ref().map(|folder| settings.text(folder));
    if let Some(folder) = settings.mapped("cwd")?.map(|it| Ok(it.to_name())).or_else(written) {
        let folder = scope.dag.folder().join(folder?);
        if !folder.is_dir() {
            return Err(Failure::new(format!("`cwd` is {}, which is no folder", folder.display())));
        }
        program.folder = Some(folder);
    }
    if scope.task.pushes_result {
        program.kept = Kept::LastLine { bytes_max: VALUE_BYTES_MAX };
    }
    program.secrets.search(&script);
    program.secrets.search_commands(&script);
    // Whole lines, since a secret that is cut in two would not be masked.
    let cut = script.floor_char_boundary(TITLE_CHARS_MAX);
    let shown = if cut < script.len() { script[..cut].rfind('\n').unwrap_or(0) } else { cut };
    let more = if shown < script.len() { "\n…" } else { "" };
    program.title = Some(format!("bash: {}{more}", &script[..shown]));
    program.input = Some(script);
    Ok(program)
}

/// What the task passes on: its last line, which is empty if it printed nothing.
pub(super) fn result(ended: &Ended) -> std::io::Result<Value> {
    let Some(mut file) = if_found(File::open(ended.stdout_path()))? else { return Ok(Value::Null) };
    let from = file.metadata()?.len().saturating_sub(VALUE_BYTES_MAX as u64);
    file.seek(SeekFrom::Start(from))?;
    let mut tail = Vec::new();
    file.take(VALUE_BYTES_MAX as u64).read_to_end(&mut tail)?;
    let tail = String::from_utf8_lossy(&tail);
    Ok(match tail.lines().skip(usize::from(from > 0)).last() {
        None if from > 0 => xcom::too_long(),
        line => line.unwrap_or_default().trim_end().into(),
    })
}
