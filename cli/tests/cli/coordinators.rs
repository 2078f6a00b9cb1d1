//! Oozie's coordinators, bundles and REST API.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Desk, Ran, Server, assert_mentions, eventually};

const MOUNT: &str = "--mount hdfs://nn=data --poll-seconds 1";
const TOKEN: &str = "an-operator-s-token-0123456789";

/// The coordinator `hourly` in `app`, for three hours. An action waits for `/in/HOUR/READY`, notes
/// its hour in `calls`, and fails if `broken` exists.
fn desk() -> Desk {
    let desk = Desk::new();
    let script =
        format!("cd {}; echo ${{hour}} >> calls; [ ! -e broken ]", desk.path("").display());
    desk.write(
        "app/workflow.xml",
        &format!(
            "<workflow-app xmlns='uri:oozie:workflow:1.0' name='note'><start to='a'/><action name='a'>\
             <shell xmlns='uri:oozie:shell-action:1.0'><exec>sh</exec><argument>-c</argument>\
             <argument>{script}</argument></shell><ok to='end'/><error to='k'/></action>\
             <kill name='k'><message>no luck</message></kill><end name='end'/></workflow-app>"
        ),
    );
    desk.write(
        "app/coordinator.xml",
        "<coordinator-app xmlns='uri:oozie:coordinator:0.4' xmlns:sla='uri:oozie:sla:0.2' name='hourly' \
         frequency='60' start='2021-03-07T00:00Z' end='2021-03-07T03:00Z' timezone='UTC'><datasets>\
         <dataset name='in' frequency='60' initial-instance='2021-01-01T00:00Z' timezone='UTC'>\
         <uri-template>${nameNode}/in/${HOUR}</uri-template><done-flag>READY</done-flag></dataset></datasets>\
         <input-events><data-in name='in' dataset='in'><instance>${coord:current(0)}</instance></data-in>\
         </input-events><action><workflow><app-path>${nameNode}/apps/app</app-path><configuration><property>\
         <name>hour</name><value>${coord:formatTime(coord:nominalTime(), 'H')}</value></property>\
         </configuration></workflow></action></coordinator-app>",
    );
    desk.write(
        "app/job.properties",
        "nameNode=hdfs://nn\noozie.coord.application.path=${nameNode}/apps/app\n",
    );
    desk
}

fn arrive(desk: &Desk, hours: &[&str]) {
    hours.iter().for_each(|hour| desk.write(&format!("data/in/{hour}/READY"), ""));
}

fn calls(desk: &Desk) -> String {
    fs::read_to_string(desk.path("calls")).unwrap_or_default().replace('\n', "")
}

#[test]
fn a_coordinator_is_previewed_and_the_same_command_goes_on_after_kill_9() {
    let desk = desk();
    assert_eq!(desk.run(&format!("check app {MOUNT} --json")).json().len(), 2);
    let preview = desk.run("preview app/coordinator.xml --config app/job.properties --json").json();
    assert_eq!(preview[0]["runs"][2]["inputs"], json!({"in": ["hdfs://nn/in/02"]}));
    assert_mentions(
        &desk.run("preview app").ok(),
        &["Action 2, for 2021-03-07T01:00:00Z", "reads  in: hdfs://nn/in/01"],
    );
    desk.run("run app/job.properties --program hadoop=none").assert_refused("the input `in` needs");

    arrive(&desk, &["00"]);
    let line = format!("run app/coordinator.xml --config app/job.properties {MOUNT} --json");
    let mut first =
        desk.command(&line).stderr(fs::File::create(desk.path("said")).unwrap()).spawn().unwrap();
    eventually(|| calls(&desk) == "0" && desk.read("said").contains("for hdfs://nn/in/02/READY"));
    first.kill().unwrap();
    first.wait().unwrap();
    arrive(&desk, &["01", "02"]);
    let verdict = desk.run(&line).json().remove(0);
    let mut hours = calls(&desk).into_bytes();
    hours.sort_unstable();
    assert_eq!((&verdict["status"], &hours[..]), (&json!("succeeded"), &b"012"[..]));

    desk.write("broken", "");
    let failed = desk.run(&format!("rerun {} --action 2-3", verdict["id"]));
    assert_eq!((failed.code, &calls(&desk)[3..]), (Some(1), "12"));
    assert_mentions(&failed.stdout, &["2 actions did not succeed", "T01:00:00Z: no luck"]);
}

#[test]
fn serve_finds_a_coordinator_by_its_properties_and_follows_its_files() {
    let desk = desk();
    desk.write("app/log4j.properties", "log4j.rootLogger=INFO");
    arrive(&desk, &["00", "01", "02", "03"]);
    let _server = Server::with(&desk, &format!("app {MOUNT}"));
    let schedule = || desk.run("schedules --json").json().remove(0);
    eventually(|| schedule()["ended"] == true && schedule()["active"] == json!([]));
    assert_eq!(calls(&desk), "012");
    let text = desk.read("app/coordinator.xml");
    desk.write("app/coordinator.xml", &text.replace("T03:00Z", "T25:00Z"));
    eventually(|| desk.run("files").stdout.contains("is not a time"));
    assert_eq!(schedule()["withdrawn"], false);
    desk.write("app/coordinator.xml", &text.replace("T03:00Z", "T04:00Z"));
    eventually(|| calls(&desk) == "0123");
    let line =
        "backfill hourly --from 2021-03-07T01:00Z --to 2021-03-07T01:00Z --reprocess completed";
    assert_mentions(&desk.run(line).ok(), &["1 succeeded"]);
    assert_mentions(
        &desk.run("show hourly@2021-03-07T01:00:00Z").ok(),
        &["coordinator", ":inputs:"],
    );
    fs::remove_file(desk.path("app/job.properties")).unwrap();
    eventually(|| schedule()["withdrawn"] == true);
}

fn clients() -> PathBuf {
    std::env::var_os("MUSHER_TEST_CLIENTS").expect("run `.ci/oozie start`").into()
}

#[test]
#[ignore = "needs pyoozie"]
fn pyoozie_submits_watches_and_steers_jobs() {
    let desk = desk();
    fs::remove_file(desk.path("app/job.properties")).unwrap();
    fs::create_dir_all(desk.path("data/apps")).unwrap();
    fs::rename(desk.path("app"), desk.path("data/apps/app")).unwrap();
    let _server =
        Server::with(&desk, &format!("{MOUNT} --token {TOKEN} --read-token read-{TOKEN}"));
    let announced: Value = serde_json::from_str(&desk.read(".musher/console.json")).unwrap();
    let mut client = Command::new(clients().join("../venv/bin/python"));
    client.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/oozie_client.py"));
    client.args([announced["url"].as_str().unwrap(), TOKEN]).current_dir(desk.path(""));
    assert_eq!(Ran::of(client).ok(), "all is as in Oozie\n");
}

#[test]
#[ignore = "needs Hadoop's client and a mail server"]
fn hadoop_s_client_finds_done_flags_and_a_missed_sla_is_mailed() {
    let desk = desk();
    let sla = "<sla:info><sla:should-end>5</sla:should-end><sla:alert-events>end_miss</sla:alert-events>\
               <sla:alert-contact>sla-owner@example.com</sla:alert-contact></sla:info></action>";
    let text = desk.read("app/coordinator.xml").replace("</action>", sla);
    desk.write(
        "app/coordinator.xml",
        &text.replace("<datasets>", "<controls><timeout>0</timeout></controls><datasets>"),
    );
    fs::create_dir_all(desk.path("data with space/in/01")).unwrap();
    ["00", "02"]
        .iter()
        .for_each(|hour| desk.write(&format!("data with space/in/{hour}/READY"), ""));
    let (hadoop, smtp) = (clients().join("hadoop"), std::env::var("MUSHER_TEST_SMTP").unwrap());
    let name_node = format!("nameNode=viewfs://disk{}", desk.path("data with space").display());
    let ran = desk.run(&format!(
        "run app/job.properties -D '{name_node}' --program hadoop={} --smtp {smtp}",
        hadoop.display()
    ));
    assert_eq!((ran.code, &*calls(&desk)), (Some(1), "02"), "{}", ran.stderr);
    assert!(ran.stdout.trim_end().ends_with("space/in/01/READY"), "{}", ran.stdout);
    let mails = fs::read_dir(std::env::var("MUSHER_TEST_MAIL").unwrap()).unwrap();
    let mut mails = mails.map(|it| fs::read_to_string(it.unwrap().path()).unwrap());
    assert!(mails.any(|mail| mail.contains("sla-owner@example.com") && mail.contains("is late")));
}

/// Their map-reduce jobs need Oozie's example classes, so a stand-in takes those.
#[test]
#[ignore = "needs ../shared"]
fn oozie_s_sample_coordinators_and_its_bundle_run_to_their_ends() {
    let apps = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/oozie/apps");
    for (properties, actions) in [
        ("aggregator/job.properties", 2),
        ("aggregator/job-with-offset.properties", 2),
        ("bundle/job.properties", 2),
        ("coord-input-logic/job.properties", 2),
        ("cron/job.properties", 6),
        ("cron-schedule/job.properties", 6),
        ("sla/job.properties", 2),
    ] {
        let desk = Desk::new();
        for time in ["00/20", "00/40", "01/00", "01/20", "01/40", "02/00"] {
            desk.write(
                &format!("data/user/ann/examples/input-data/rawLogs/2010/01/01/{time}/_SUCCESS"),
                "",
            );
        }
        let options =
            "-D user.name=ann --mount hdfs://=data --program hadoop=true --program java=true";
        let mut command =
            desk.command(&format!("run '{}' {options}", apps.join(properties).display()));
        command.stdin(Stdio::null());
        assert_mentions(&Ran::of(command).ok(), &["succeeded"]);
        let runs = desk.run("list --workflow oozie.action --status completed --json").json();
        assert_eq!(runs.len(), actions, "{properties}");
    }
}
