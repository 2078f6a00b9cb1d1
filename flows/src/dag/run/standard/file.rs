//! `FileSensor`.

use std::path::Path;

use glob::MatchOptions;
use musher::Failure;
use serde::{Deserialize, Serialize};

use super::{Next, Scope, Target};
use crate::dag::connections::Connection;

const DEFAULT_CONNECTION: &str = "fs_default";

#[derive(Deserialize)]
pub(super) struct Arguments {
    filepath: String,
    fs_conn_id: Option<String>,
    #[serde(default)]
    recursive: bool,
}

/// An absolute path, which may have wildcards.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pattern(String);

pub(super) fn begin(scope: &Scope, arguments: Arguments) -> Result<Next, Failure> {
    let Arguments { mut filepath, fs_conn_id, recursive } = arguments;
    let id = fs_conn_id.as_deref().unwrap_or(DEFAULT_CONNECTION);
    let connection = Connection::named(id).transpose().map_err(Failure::permanent)?;
    if connection.is_none() && id != DEFAULT_CONNECTION {
        return Err(Connection::missing(id));
    }
    let base =
        scope.dag.folder().join(connection.as_ref().and_then(|it| it.extra("path")).unwrap_or(""));
    let words = base.join(&filepath).display().to_string();
    while !recursive && filepath.contains("**") {
        filepath = filepath.replace("**", "*");
    }
    // As in Python, a bracket that is not closed is only a character.
    if glob::Pattern::new(&filepath).is_err() {
        filepath = filepath.replace('[', "[[]");
    }
    let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(filepath);
    let pattern = pattern.display().to_string();
    glob::Pattern::new(&pattern)
        .map_err(|cause| Failure::permanent(format!("in `filepath`, {}", cause.msg)))?;
    Ok(Next::LookFor(Target::File(Pattern(pattern)), words))
}

impl Pattern {
    /// As in Airflow, a folder counts once it holds a file.
    pub(super) fn is_matched(&self) -> bool {
        if !self.0.contains(['*', '?', '[']) {
            return holds_file(Path::new(&self.0));
        }
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        glob::glob_with(&self.0, options).into_iter().flatten().flatten().any(|it| holds_file(&it))
    }
}

fn holds_file(path: &Path) -> bool {
    let Ok(found) = path.metadata() else { return false };
    let mut inner =
        found.is_dir().then(|| path.read_dir().ok()).flatten().into_iter().flatten().flatten();
    found.is_file()
        || inner.any(|it| {
            if it.path().is_symlink() { it.path().is_file() } else { holds_file(&it.path()) }
        })
}
