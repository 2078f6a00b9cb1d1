//! `musher test`

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use musher::store::MemoryStore;
use musher::{Error, RunHandle, Timestamp};
use musher_flows::dag::{DAG, Dags};
use musher_flows::oozie::Oozie;
use musher_flows::{GRAPH, Node, NodeState, Workspace};
use serde_json::json;

use crate::dags::{self, Conf};
use crate::flows::{self, ActionOptions};
use crate::hosting::until_stopped;
use crate::output::{plain, printable};
use crate::{Context, Exit};

const ID: &str = "test";
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const LOG_BYTES: usize = 1 << 20;

/// Run one task of a DAG, once, and record nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  musher test examples/dags/hello.yml print_hello --date 2021-03-07 -D name=Ada")]
pub(crate) struct Args {
    /// The DAG's file
    path: PathBuf,
    /// The task's id
    task: String,
    /// Which of the file's DAGs
    #[arg(long, value_name = "ID")]
    dag: Option<String>,
    /// The logical date [default: now]
    #[arg(long, value_name = "TIME")]
    date: Option<String>,
    #[command(flatten)]
    conf: Conf,
    #[command(flatten)]
    actions: ActionOptions,
}

pub(super) fn run(
    Args { path, task, dag, date, conf, actions }: Args,
    context: &Context,
) -> Result<Exit> {
    let Some(dag) = dags::read(&path, dag.as_deref(), &dags::read_options_by_hand(context))? else {
        return Ok(Exit::Unsuccessful);
    };
    let date = dags::date(date.as_deref(), &dag.timetable().zone)?;
    let mut input = dag.only(&task)?.try_manual_run(date, Timestamp::now())?;
    input.conf = conf.values()?;
    let folder = tempfile::tempdir()?;
    let workspace = Workspace::new(&folder);
    let dags = Dags::new(workspace.clone()).mailer(flows::mailer(&actions.settings()));
    let code = flows::code(&Oozie::new(workspace.clone(), actions.settings()), dags);
    let engine = code.open_store(Arc::new(MemoryStore::new()))?;
    let run = engine.start(DAG, ID, input).wait()?;
    let mut tail = Tail { workspace, offset: 0, to_stderr: context.output.json };
    if until_stopped(tail.follow(&run))?.transpose()?.is_none() {
        // Nothing would ever find its program again.
        run.cancel().wait()?;
    }
    let stall = run.result().wait().err().filter(|error| matches!(error, Error::Stalled { .. }));
    let node = tail.print(&run)?;
    let (state, message) =
        stall.map_or((node.state, node.message), |it| (NodeState::Failed, Some(it.to_string())));
    let outcome = json!({ "task": task, "status": state, "message": message });
    context.output.show(&outcome, |_| {
        let reason = message.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        plain(format!("{task} {}{reason}", state.as_str()))
    })?;
    let is_good = matches!(state, NodeState::Succeeded | NodeState::Skipped);
    Ok(if is_good { Exit::Success } else { Exit::Unsuccessful })
}

/// Prints the task's log as it grows.
struct Tail {
    workspace: Workspace,
    offset: u64,
    to_stderr: bool,
}

impl Tail {
    async fn follow(&mut self, run: &RunHandle<()>) -> Result<()> {
        let mut result = run.result();
        while tokio::time::timeout(POLL_INTERVAL, &mut result).await.is_err() {
            self.print(run)?;
        }
        Ok(())
    }

    fn print(&mut self, run: &RunHandle<()>) -> Result<Node> {
        let mut node = run.query(GRAPH, ()).wait()?.nodes.pop().context("the run has no task")?;
        let node = node.instances.pop().unwrap_or(node);
        while let Some(log) = node.logs.last()
            && let chunk = self.workspace.read_log(ID, log, self.offset, LOG_BYTES)?
            && chunk.next != self.offset
        {
            let text = printable(&chunk.text);
            // A reader that has left is no reason to stop the task.
            _ = match self.to_stderr {
                true => std::io::stderr().write_all(text.as_bytes()),
                false => std::io::stdout().write_all(text.as_bytes()),
            };
            self.offset = if chunk.next < self.offset { 0 } else { chunk.next };
        }
        Ok(node)
    }
}
