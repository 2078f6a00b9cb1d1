//! `check`, `run` and `rerun` on Oozie applications.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Desk, Server, assert_mentions, eventually};

fn write(desk: &Desk, nodes: &str) {
    let head = "<workflow-app xmlns='uri:oozie:workflow:1.0' name='test'><start to='a'/>";
    let tail = "<kill name='k'><message>${wf:lastErrorNode()} failed</message></kill>";
    let text = format!("{head}\n{nodes}{tail}<end name='end'/></workflow-app>");
    fs::write(desk.path("workflow.xml"), text).unwrap();
}

/// It notes its name in the file `calls`, then runs the script.
fn shell(desk: &Desk, name: &str, script: &str, next: &str) -> String {
    format!(
        "<action name='{name}'><shell xmlns='uri:oozie:shell-action:1.0'><exec>sh</exec>\
         <argument>-c</argument><argument>cd {}; echo {name} >> calls; {script}</argument></shell>\
         <ok to='{next}'/><error to='k'/></action>",
        desk.path("").display()
    )
}

fn calls(desk: &Desk) -> Vec<String> {
    let text = fs::read_to_string(desk.path("calls")).unwrap_or_default();
    let mut calls: Vec<_> = text.lines().map(String::from).collect();
    calls.sort();
    calls
}

#[test]
fn nothing_starts_from_an_invalid_file_or_without_its_client() {
    let desk = Desk::new();
    write(&desk, &shell(&desk, "a", "", "ends"));
    let checked = desk.run("check . --json");
    let error = &serde_json::from_str::<Value>(&checked.stdout).unwrap()["errors"][0];
    assert_eq!(
        (checked.code, &error["code"], &error["line"]),
        (Some(1), &json!("E0708"), &json!(2))
    );
    assert_eq!(desk.run("run .").code, Some(1));

    let pig =
        "<action name='b'><pig><script>s</script></pig><ok to='end'/><error to='k'/></action>";
    write(&desk, &(shell(&desk, "a", "", "b") + pig));
    assert_mentions(&desk.run("check . --program pig=no/pig").ok(), &["warning", "no/pig"]);
    desk.run("run . --program pig=no/pig").assert_refused("no/pig");
    assert!(calls(&desk).is_empty());
}

#[test]
fn a_forked_job_outlives_kill_9_and_a_rerun_repeats_only_what_failed() {
    let desk = Desk::new();
    let nodes = [
        "<fork name='a'><path start='b'/><path start='d'/></fork><join name='j' to='e'/>".into(),
        shell(&desk, "b", "", "c"),
        shell(&desk, "c", "until [ -e go ]; do sleep 0.05; done", "j"),
        shell(&desk, "d", "", "j"),
        shell(&desk, "e", "exit ${status}", "end"),
    ];
    write(&desk, &nodes.concat());
    let line = "run . --id job -D status=1 --json";
    let mut first = desk.command(line).stderr(Stdio::null()).spawn().unwrap();
    eventually(|| calls(&desk).len() >= 3);
    first.kill().unwrap();
    first.wait().unwrap();
    fs::write(desk.path("go"), "").unwrap();
    for _ in 0..2 {
        let ran = desk.run(line);
        let verdict = json!({"id": "job", "status": "killed", "message": "e failed"});
        assert_eq!((ran.code, serde_json::from_str(&ran.stdout).ok()), (Some(1), Some(verdict)));
        assert_eq!(calls(&desk), ["b", "c", "d", "e"]);
    }
    assert_eq!(desk.run("rerun job -D status=0 --json").json()[0]["status"], "succeeded");
    assert_eq!(calls(&desk), ["b", "c", "d", "e", "e"]);
}

/// A Sqoop action whose client is a shell.
fn sqoop(desk: &Desk, name: &str, script: &str) -> String {
    format!(
        "<action name='{name}'><sqoop xmlns='uri:oozie:sqoop-action:1.0'><arg>-c</arg>\
         <arg>cd {}; echo {name} >> calls; {script}</arg></sqoop><ok to='end'/><error to='k'/></action>",
        desk.path("").display()
    )
}

fn status(desk: &Desk, id: &str) -> Value {
    let shown = desk.run(&format!("show {id} --json")).stdout;
    serde_json::from_str::<Value>(&shown).unwrap_or_default()["status"].clone()
}

#[test]
fn a_server_reruns_a_job_with_the_programs_and_mounts_that_it_had() {
    let desk = Desk::new();
    let made = "<action name='a'><fs><mkdir path='hdfs://nn/${status}'/></fs><ok to='b'/><error to='k'/></action>";
    write(&desk, &(made.to_owned() + &sqoop(&desk, "b", "exit ${status}")));
    let line = "run . --id job -D status=1 --program sqoop=/bin/sh --mount hdfs://nn=data";
    assert_eq!(desk.run(line).code, Some(1));
    assert_eq!(desk.run("rerun job").code, Some(1));
    let _server = Server::start(&desk, "data");
    desk.run("rerun job --mount hdfs://nn=other").assert_refused("takes no --mount");
    desk.run("rerun job --task b").assert_refused("no tasks");
    desk.run("rerun job --all -D status=0").ok();
    eventually(|| status(&desk, "job") != "running");
    assert_eq!((status(&desk, "job"), calls(&desk).len()), (json!("completed"), 3));
    assert!(desk.path("data/0").is_dir());
}

#[test]
fn cancelling_ends_a_paused_job_and_its_held_sub_workflow() {
    let desk = Desk::new();
    // The client kills its own process group, and with it the record of its exit.
    write(&desk, &sqoop(&desk, "a", "kill -9 0"));
    fs::rename(desk.path("workflow.xml"), desk.path("child.xml")).unwrap();
    let call = "<action name='a'><sub-workflow><app-path>child.xml</app-path></sub-workflow><ok to='b'/><error to='b'/></action>";
    write(&desk, &(call.to_owned() + &shell(&desk, "b", "", "end")));
    let mut run = desk.command("run . --id job --program sqoop=/bin/sh");
    let mut run = run.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually(|| !calls(&desk).is_empty() && status(&desk, "job@a") == "stalled");
    desk.run("pause job").ok();
    desk.run("cancel job");
    assert_eq!(run.wait().unwrap().code(), Some(1));
    assert_eq!((status(&desk, "job"), calls(&desk)), (json!("cancelled"), vec!["a".into()]));
}

#[test]
fn a_job_is_handed_to_a_live_server() {
    let desk = Desk::new();
    write(&desk, &shell(&desk, "a", "true", "end"));
    fs::create_dir(desk.path("dags")).unwrap();
    let _server = Server::start(&desk, "dags");
    let ran = desk.run("run . --id night");
    assert_mentions(&ran.stderr, &["Started night on the running engine"]);
    ran.ok();
    assert_eq!(calls(&desk), ["a"]);
    assert_eq!(desk.run("show night --json").json()[0]["status"], "completed");
}
