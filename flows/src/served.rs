//! The files that an engine serves, as they were last read.
//!
//! The list is the input of an open run, so any engine of a group has it, and so has a store that no
//! engine is running on.

use std::collections::BTreeMap;
use std::time::Duration;

use musher::{Builder, Client, Error, EventKind, Pending, Reuse, Signal, Workflow};
use serde::{Deserialize, Serialize};

use crate::{Problem, Report};

const FILES: Workflow<Vec<ServedFile>, ()> = Workflow::new("musher.files");
const REPLACE: Signal<Vec<ServedFile>> = Signal::new("replace");
const ID: &str = "musher:files";
const RETENTION: Duration = Duration::from_secs(60);

/// A file of a served [folder](crate::dag::Folder).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServedFile {
    /// Its absolute path.
    pub path: String,
    /// For each of its DAGs that can run, what comes straight after each task.
    pub dags: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    /// What keeps it, or a DAG of it, from being read.
    pub errors: Vec<FileProblem>,
    /// What may not work as was meant.
    pub warnings: Vec<FileProblem>,
}

/// A [`Problem`], as it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "`Problem` tells of each")]
pub struct FileProblem {
    pub code: String,
    pub message: String,
    pub line: Option<usize>,
    pub snippet: Option<String>,
    pub suggestion: Option<String>,
}

impl ServedFile {
    /// As yet with no DAGs.
    pub(crate) fn of(report: &Report) -> Self {
        let secrets = crate::secrets::Vault::of_environment().secrets();
        let mask = |text: &String| secrets.mask(text);
        let stored = |problem: &Problem| FileProblem {
            code: problem.code.into(),
            message: mask(&problem.message),
            line: problem.line,
            snippet: problem.snippet.as_ref().map(mask),
            suggestion: problem.suggestion.as_ref().map(mask),
        };
        Self {
            path: report.path.display().to_string(),
            dags: BTreeMap::new(),
            errors: report.errors().map(stored).collect(),
            warnings: report.warnings().map(stored).collect(),
        }
    }
}

/// The files of the folder that was last served on this store.
pub fn served_files(client: &Client) -> Pending<Vec<ServedFile>> {
    let reader = client.clone();
    client.in_steps(async move {
        let run = match reader.by_id(ID).info().await {
            Err(Error::NotFound(_)) => return Ok(Vec::new()),
            found => found?,
        };
        match reader.events(run.key, 0, 1).await?.pop().map(|event| event.kind) {
            Some(EventKind::Started(start)) => start.input.decode(),
            _ => Err(Error::NotFound(ID.into())),
        }
    })
}

pub(crate) fn publish(client: &Client, files: Vec<ServedFile>) -> Result<(), Error> {
    if served_files(client).wait()? != files {
        let launch = client.launch(FILES, ID, files.clone()).reuse(Reuse::IfFinished);
        launch.signal(REPLACE, files).start().wait()?;
    }
    Ok(())
}

pub(crate) fn register(builder: Builder) -> Builder {
    let keep = |ctx: musher::Context, _| async move {
        let files = ctx.receive(REPLACE).await?;
        ctx.continue_as_new(FILES, files).await
    };
    builder.workflow(FILES, keep).retention(FILES, RETENTION)
}
