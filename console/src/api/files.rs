//! The files of the served folder.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Kind};
use crate::{Console, Problem};

/// Lists the files of the served folder, as they were last read.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListFiles {
    /// Keeps only those that have an error or a warning, and leaves out their tasks.
    pub troubled: bool,
}

/// The served files.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Files {
    /// In the order of the folder.
    pub files: Vec<File>,
}

/// A served file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct File {
    /// Its absolute path.
    pub path: String,
    /// For each of its DAGs that can run, what comes straight after each task.
    pub dags: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    /// What keeps it, or a DAG of it, from being read.
    pub errors: Vec<FileProblem>,
    /// What may not work as was meant.
    pub warnings: Vec<FileProblem>,
}

/// One thing that is wrong with a file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FileProblem {
    /// Names its kind.
    pub code: String,
    /// What is wrong.
    pub message: String,
    /// Counted from 1, unless it concerns the whole file.
    pub line: Option<usize>,
    /// The text of that line.
    pub snippet: Option<String>,
    /// What to do about it.
    pub suggestion: Option<String>,
}

impl Endpoint for ListFiles {
    const PATH: &'static str = "/api/files";
    const KIND: Kind = Kind::Read;
    type Answer = Files;

    async fn answer(self, console: &Console) -> Result<Files, Problem> {
        let problem =
            |musher_flows::FileProblem { code, message, line, snippet, suggestion, .. }| {
                FileProblem { code, message, line, snippet, suggestion }
            };
        let all = |problems: Vec<_>| problems.into_iter().map(problem).collect();
        let file = |musher_flows::ServedFile { path, dags, errors, warnings, .. }| File {
            path,
            dags,
            errors: all(errors),
            warnings: all(warnings),
        };
        let mut files: Vec<_> =
            musher_flows::served_files(&console.client).await?.into_iter().map(file).collect();
        if self.troubled {
            files.retain(|file| !file.errors.is_empty() || !file.warnings.is_empty());
            files.iter_mut().flat_map(|file| file.dags.values_mut()).for_each(BTreeMap::clear);
        }
        Ok(Files { files })
    }
}
