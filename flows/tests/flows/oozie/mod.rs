//! Oozie applications, in folders of their own.

mod checking;
mod clients;
mod control;
mod coordinators;
mod files;
mod http;
mod in_dags;
mod meaning;
mod real;
mod recovery;
mod rest;
mod samples;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use musher::testing::TestEngine;
use musher::{Builder, Client, Engine, Error};
use musher_flows::oozie::{Oozie, Settings, Submission, WORKFLOW};
use musher_flows::{GRAPH, Node, Workspace};
use tempfile::TempDir;

/// An application that is installed as `app`, with `hdfs://nn` mounted at `data`.
struct App {
    folder: TempDir,
    settings: Settings,
}

impl App {
    /// Its first node is `a`. It also has `end`, and `fail`, which reports the last error.
    fn new(nodes: &str) -> Self {
        let mut app = Self { folder: tempfile::tempdir().unwrap(), settings: Settings::default() };
        app.settings.mounts.push(format!("hdfs://nn={}", app.text("data")).parse().unwrap());
        app.write("workflow.xml", &workflow("", nodes));
        app
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    /// Writes a file, which is executable.
    fn write(&self, name: &str, content: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn read(&self, name: &str) -> String {
        crate::support::read(self.path(name))
    }

    fn oozie(&self) -> Oozie {
        let oozie = Oozie::new(Workspace::new(self.path("work")), self.settings.clone());
        oozie.install("app", self.folder.path()).unwrap();
        oozie
    }

    fn code(&self) -> Builder {
        self.oozie().register(Engine::builder())
    }

    fn test(&self) -> TestEngine {
        self.code().test().unwrap()
    }

    /// With the property `here`, for the application's folder.
    fn job(&self) -> Submission {
        Submission::new("app").property("here", self.text("")).property("user.name", "ann")
    }

    /// Runs it as `job`, and says how it [ended](ending).
    fn run(&self) -> String {
        // Every test engine draws the same keys, so it would find an earlier one's programs.
        Workspace::new(self.path("work")).remove("job").unwrap();
        let test = self.test();
        test.start(WORKFLOW, "job", self.job()).wait().unwrap();
        ending(&test)
    }

    fn log(&self, client: &Client, name: &str) -> String {
        let log = node(client, name).logs.pop().unwrap_or_else(|| "none".into());
        Workspace::new(self.path("work")).read_log("job", &log, 0, 1 << 20).unwrap().text
    }
}

fn workflow(head: &str, nodes: &str) -> String {
    let cause = "${wf:errorCode(wf:lastErrorNode())} ${wf:errorMessage(wf:lastErrorNode())}";
    format!(
        "<workflow-app xmlns='uri:oozie:workflow:1.0' name='test'>\n{head}<start to='a'/>\n{nodes}\n\
         {}<end name='end'/></workflow-app>",
        kill("fail", cause)
    )
}

fn action(name: &str, kind: &str, body: &str, next: &str) -> String {
    let namespace = match kind {
        "fs" | "java" | "map-reduce" | "pig" | "sub-workflow" => "workflow:1.0".into(),
        "email" | "ssh" => format!("{kind}-action:0.2"),
        _ => format!("{kind}-action:1.0"),
    };
    format!(
        "<action name='{name}'><{kind} xmlns='uri:oozie:{namespace}'>{body}</{kind}>\
         <ok to='{next}'/><error to='fail'/></action>\n"
    )
}

/// A shell action whose script runs in the application's folder, and whose output is captured.
fn script(name: &str, script: &str, next: &str) -> String {
    let arguments = tags("argument", &["-c", &format!("cd ${{here}}; {script}")]);
    action(name, "shell", &format!("<exec>sh</exec>{arguments}<capture-output/>"), next)
}

fn kill(name: &str, message: &str) -> String {
    format!("<kill name='{name}'><message>{message}</message></kill>")
}

fn fork(name: &str, paths: &[&str]) -> String {
    let paths: String = paths.iter().map(|path| format!("<path start='{path}'/>")).collect();
    format!("<fork name='{name}'>{paths}</fork>")
}

fn tags(name: &str, texts: &[&str]) -> String {
    texts.iter().map(|text| format!("<{name}>{text}</{name}>")).collect()
}

fn properties(tag: &str, pairs: &[(&str, &str)]) -> String {
    let pair = |(name, it): &(_, _)| {
        format!("<property><name>{name}</name><value>{it}</value></property>")
    };
    format!("<{tag}>{}</{tag}>", pairs.iter().map(pair).collect::<String>())
}

/// `succeeded`, or the code and message that `job` ended with.
fn ending(client: &Client) -> String {
    match client.by_id("job").result().wait() {
        Ok(_) => "succeeded".into(),
        Err(Error::Unsuccessful { failure, .. }) => {
            format!("{}: {failure}", failure.code().unwrap_or("stopped"))
        }
        Err(error) => error.to_string(),
    }
}

fn node(client: &Client, name: &str) -> Node {
    let graph = client.by_id("job").query(GRAPH, ()).wait().unwrap_or_default();
    graph.nodes.into_iter().find(|node| node.name == name).unwrap_or_default()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is missing from {text}");
}
