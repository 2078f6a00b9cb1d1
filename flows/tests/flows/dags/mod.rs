//! DAG files: reading them, running them, and watching a folder of them.

mod alerts;
mod callbacks;
mod dates;
mod differential;
mod examples;
mod folder;
mod mapping;
mod marks;
mod meaning;
mod python;
mod reading;
mod reruns;
mod running;
mod secrets;
mod sensors;
mod shell_guard;
mod templates;

use std::path::PathBuf;
use std::time::Duration;

use musher::testing::TestEngine;
use musher::{Activity, Builder, Client, Engine, Error, Failure, Timestamp};
use musher_flows::dag::{DAG, Dag, DagFile, Dags, ReadOptions};
use musher_flows::{GRAPH, Node, Workspace};
use serde_json::{Value, json};
use tempfile::TempDir;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// A folder with a DAG's file and its workspace.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    fn read(&self, text: &str) -> DagFile {
        let mut options = ReadOptions::default();
        options.now = Some(at("2021-03-08T08:34:00Z"));
        DagFile::read(self.write("dag.yml", text), &options)
    }

    #[track_caller]
    fn dag(&self, text: &str) -> Dag {
        self.read(text).choose(None).unwrap_or_else(|error| panic!("{error}")).clone()
    }

    fn workspace(&self) -> Workspace {
        Workspace::new(self.path(".work"))
    }

    /// With the activity `step`, which takes `seconds` and fails while `fails` says so.
    fn code(&self) -> Builder {
        let step = |attempt: &musher::Attempt, input: Value| {
            attempt.sleep(SECOND * input["seconds"].as_u64().unwrap_or(0) as u32)?;
            if input["fails"] == true || input["fails"] == "True" {
                Err(Failure::new("no luck"))
            } else {
                Ok(input)
            }
        };
        Dags::new(self.workspace())
            .register(Engine::builder().enable_schedules())
            .activity(Activity::new("step"), step)
    }

    /// Runs programs on the real clock, and gives the engine and the run's result.
    fn run(&self, text: &str, conf: Value) -> (Engine, Result<(), Error>) {
        // Low enough for a test to reach.
        let mut limits = musher::Limits::default();
        limits.value_bytes = 8 << 20;
        let engine = crate::support::live(self.code().limits(limits));
        let result = start(&engine, "run", &self.dag(text), conf).result().wait();
        (engine, result)
    }

    /// What a task's last try printed.
    fn output(&self, client: &Client, task: &str) -> String {
        let log = node(client, "run", task).logs.pop().unwrap();
        let text = self.workspace().read_log("run", &log, 0, 1 << 20).unwrap().text;
        text.lines().last().unwrap_or_default().into()
    }

    /// Starts a DAG of activities as `run`, on the virtual clock.
    fn started(&self, text: &str) -> TestEngine {
        let test = self.code().test().unwrap();
        start(&test, "run", &self.dag(text), json!({}));
        test
    }
}

/// A DAG whose tasks call `step`. Each line of `rest` is indented under the DAG.
fn steps(rest: &str) -> String {
    format!(
        "d:\n  default_args: {{operator: musher.Activity, activity: step}}\n  {}",
        rest.trim().replace('\n', "\n  ")
    )
}

/// A DAG with these tasks, each on a line of its own.
fn tasks(lines: &str) -> String {
    let lines: Vec<_> = lines.trim().lines().map(str::trim).collect();
    format!("d:\n  tasks:\n    {}", lines.join("\n    "))
}

fn at(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn start(client: &Client, id: &str, dag: &Dag, conf: Value) -> musher::RunHandle<()> {
    let mut run = dag.manual_run(at("2021-03-07T15:31:00Z"), Timestamp::now());
    run.conf = serde_json::from_value(conf).unwrap();
    client.start(DAG, id, run).wait().unwrap()
}

fn nodes(client: &Client, id: &str) -> Vec<Node> {
    client.by_id(id).query(GRAPH, ()).wait().unwrap().nodes
}

fn node(client: &Client, id: &str, task: &str) -> Node {
    nodes(client, id).into_iter().find(|node| node.name == task).unwrap()
}

/// As in `a:succeeded b:failed`.
fn states(client: &Client) -> String {
    let states =
        nodes(client, "run").into_iter().map(|it| format!("{}:{}", it.name, it.state.as_str()));
    states.collect::<Vec<_>>().join(" ")
}

fn result(client: &Client) -> Result<(), Error> {
    client.handle(DAG, "run").result().wait()
}

#[track_caller]
fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is missing from {text}"));
}
