//! Alerts, retention, settings, and the commands for whoever is paged.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::Value;

use crate::support::{Desk, Ran, Server, assert_mentions, eventually};

const NIGHTLY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/nightly");
const FIRST: &str = "sales@2021-03-07T00:00:00Z";
const SALES: &str = "sales:
  schedule: '@daily'
  start_date: 2021-03-07
  end_date: 2021-03-09
  catchup: true
  default_args: {operator: BashOperator, cwd: ..}
  tasks:
    load: {bash_command: 'echo {{ ds }} | tee -a loads; test -e mended'}
    publish: {bash_command: 'echo {{ ds }} >> published', dependencies: [load]}";

/// Those about the disk depend on the machine.
fn alerts(desk: &Desk) -> Vec<Value> {
    let text = desk.read("alerts");
    let all = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    all.filter(|alert| alert["kind"] != "disk_filling").collect()
}

fn count(desk: &Desk, status: &str) -> usize {
    desk.run(&format!("list --json --label schedule=sales --status {status}")).json().len()
}

#[test]
fn failed_dates_are_read_marked_and_cleared() {
    let desk = Desk::new();
    desk.write("dags/sales.yml", SALES);
    let _server = Server::with(&desk, "dags --alert-command 'cat >> alerts'");
    eventually(|| alerts(&desk).iter().filter_map(|it| it["count"].as_u64()).sum::<u64>() == 3);
    assert_mentions(&alerts(&desk)[0]["text"].to_string(), &["log of load", "2021-03-0", "#/run"]);

    let shown = desk.run(&format!("show {FIRST}")).ok();
    assert_mentions(&shown, &["load", "publish", "upstream"]);
    assert!(!shown.contains("bash_command"), "{shown}");
    assert_mentions(&desk.run(&format!("logs {FIRST} load --follow")).ok(), &["2021-03-07\n"]);
    desk.run(&format!("logs {FIRST} laod")).assert_refused("it has load, publish");
    desk.run(&format!("logs {FIRST} load --try 2")).assert_refused("there are 1");

    desk.run(&format!("mark {FIRST} load success")).ok();
    eventually(|| desk.read("published") == "2021-03-07\n");
    desk.write("mended", "");
    let misspelt = desk.run("clear sales --from 2021-03-08 --task lod --dry-run");
    assert_mentions(&misspelt.stdout, &["it has no task `lod`"]);
    assert_eq!(desk.run("clear sales --from 2021-03-08 --task load --json").json().len(), 2);
    eventually(|| count(&desk, "completed") == 3);
    assert_eq!([desk.read("loads"), desk.read("published")].map(|it| it.lines().count()), [5, 3]);
    eventually(|| alerts(&desk).iter().any(|it| it["mended"] == true));
}

#[test]
fn explain_names_the_task_that_waits_for_a_retry() {
    let desk = Desk::new();
    desk.write("dags/sales.yml", &SALES.replace("cwd: ..", "cwd: .., retries: 1"));
    let _server = Server::start(&desk, "dags");
    let explanation = || desk.run(&format!("explain {FIRST}")).stdout;
    eventually(|| explanation().contains("exit"));
    assert!(
        explanation().contains("load") && !explanation().contains("timer"),
        "{}",
        explanation()
    );
}

#[test]
fn a_file_that_stops_loading_is_listed_and_told_of() {
    let desk = Desk::new();
    let good = "d: {tasks: {a: {operator: EmptyOperator}}}";
    desk.write("etc/dags/d.yml", good);
    desk.write("etc/musher.toml", "\u{feff}dir = 'dags'\r\nalert_command = ['cat >> alerts']\r\n");
    let _server = Server::with(&desk, "--config etc/musher.toml");
    desk.write("etc/dags/d.yml", &good.replace("Empty", "Emty"));
    eventually(|| !alerts(&desk).is_empty());
    assert_eq!(alerts(&desk)[0]["kind"], "broken_file");
    assert_mentions(&desk.run("files").ok(), &["d.yml", "error at line 1", "EmptyOperator"]);
    desk.write("etc/dags/d.yml", good);
    eventually(|| alerts(&desk).last().unwrap()["mended"] == true);
}

#[test]
fn settings_are_checked_and_a_test_alert_is_sent() {
    let desk = Desk::new();
    for (text, cause) in
        [("kepe = '3d'", "`kepe`"), ("keep = 'soon'", "`keep`"), ("\nkeep", "line 2")]
    {
        desk.write("musher.toml", text);
        desk.run("serve --config musher.toml").assert_refused(cause);
        desk.run("test-alert --config musher.toml").assert_refused(cause);
    }
    desk.write("musher.toml", "keep = '3d'\nalert-command = ['cat >> alerts', 'false']");
    let ran = desk.run("test-alert --config musher.toml");
    assert_mentions(&ran.stdout, &["command 1: delivered", "command 2: the command ended"]);
    assert_eq!((ran.code, &alerts(&desk)[0]["kind"]), (Some(1), &"test".into()));
}

#[test]
fn old_runs_go_with_their_logs_and_their_dates_do_not_run_again() {
    let desk = Desk::new();
    desk.write("dags/sales.yml", SALES);
    desk.write("mended", "");
    let server = Server::with(&desk, "dags --keep 1s");
    eventually(|| desk.read("published").lines().count() == 3);
    eventually(|| desk.run("list --json --label schedule=sales").json().is_empty());
    let logs = || desk.path(".musher/work").read_dir().into_iter().flatten().flatten();
    eventually(|| logs().all(|it| !it.file_name().to_string_lossy().contains("sales")));
    drop(server);

    desk.write("dags/sales.yml", &SALES.replace("end_date: 2021-03-09", "end_date: 2021-03-10"));
    let _server = Server::with(&desk, "dags --keep 1s");
    eventually(|| desk.read("published").contains("2021-03-10"));
    desk.run("backfill sales --from 2021-03-07 --to 2021-03-08")
        .assert_refused("reprocess `completed`");
    assert_eq!(desk.read("loads").lines().count(), 4);
}

/// Serves the example's exports, with one more line in each table of orders.
fn serve_exports(extra_order: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let text = std::fs::read_to_string(format!("{NIGHTLY}/exports{path}")).unwrap();
            let extra = if path.contains("orders") { extra_order } else { "" };
            write!(stream, "HTTP/1.0 200 OK\r\n\r\n{text}{extra}").unwrap();
        }
    });
    url
}

fn run_nightly(arguments: &str) {
    for (extra_order, code) in [("", 0), ("4,9,100\n", 1)] {
        let desk = Desk::new();
        desk.write("2021-03-07.ready", "");
        let mut command = desk.command(&format!(
            "run {NIGHTLY}/{arguments} --date 2021-03-07 --alert-command 'cat >> alerts'"
        ));
        command
            .env("NIGHTLY_HOME", desk.path(""))
            .env("NIGHTLY_SOURCE", serve_exports(extra_order));
        let (ran, alerts) = (Ran::of(command), alerts(&desk));
        assert_eq!((ran.code, alerts.len()), (Some(code), code as usize), "{}", ran.stderr);
        for alert in alerts {
            assert_eq!(alert["task"], "check_quality");
            assert_mentions(&alert["log"].to_string(), &["these orders have no customer: 4"]);
        }
    }
}

#[test]
fn the_nightly_example_loads_or_alerts() {
    run_nightly("yaml/nightly.yml");
}

#[test]
#[ignore = "needs Airflow"]
fn the_nightly_example_loads_or_alerts_through_airflow() {
    let python = std::env::var("MUSHER_TEST_AIRFLOW3_PYTHON").unwrap();
    run_nightly(&format!("python/nightly.py --python {python}"));
}
