//! Running the tasks of Python DAGs. Those in `runner/` check their own values, and note the rest.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Site;
use crate::support::{assert_mentions, eventually};

/// The DAG files spell none of these out, so they can be looked for in all that Musher writes.
const SECRETS: [&str; 5] = ["tig3r-Pw", "t0ken-9Lm", "dlon-7Qx", "wemb-2Kd", "grut-4Zp"];

fn site() -> Site {
    let site = Site::new()
        .env("AIRFLOW_CONN_DB", "postgres://scott:tig3r-Pw@host")
        .env("API_TOKEN", "t0ken-9Lm")
        .env("AIRFLOW__SECRETS__BACKEND", "parts.Backend")
        .env("AIRFLOW__EMAIL__EMAIL_BACKEND", "parts.mail");
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/airflow/runner");
    for name in ["parts.py", "tasks.py", "old.py", "held.py"] {
        site.write(&format!("dags/{name}"), std::fs::read(sources.join(name)).unwrap());
    }
    let imports = site.desk.path("dags").display().to_string();
    site.env("PYTHONPATH", &imports)
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// The log of the task's first try that is found.
fn log_file(site: &Site, task: &str) -> PathBuf {
    let is_its = |file: &PathBuf| {
        let name = file.parent().unwrap().file_name().unwrap().to_string_lossy();
        file.ends_with("output.log") && name.starts_with(&format!("{task}-"))
    };
    files_in(&site.desk.path(".musher")).into_iter().find(is_its).unwrap()
}

fn noted(site: &Site, word: &str) -> Vec<String> {
    site.read("notes").lines().filter_map(|it| it.strip_prefix(word)).map(Into::into).collect()
}

fn is_running(id: &str) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{id}/status"));
    status.is_ok_and(|it| !it.contains("zombie"))
}

#[test]
#[ignore = "needs Airflow 3"]
fn tasks_end_as_in_airflow_and_leave_no_secret_behind() {
    let site = site();
    let server = site.serve("dags");
    let ran = site.run("run dags/tasks.py --id new --json");
    let told = format!("{}{}", ran.stdout, ran.stderr);
    let outcome: Value = serde_json::from_str(ran.stdout.lines().last().expect(&told)).unwrap();
    let tasks = outcome["tasks"].as_array().expect(&told);
    let in_state = |state| {
        let found = tasks.iter().filter(|it| it["state"] == state);
        let mut names: Vec<_> = found.map(|it| it["task_id"].as_str().unwrap()).collect();
        names.sort();
        names.join(" ")
    };
    let succeeded = "deferred gives poked remembers resumed square square square takes";
    assert_eq!(in_state("success"), succeeded, "{told}");
    assert_eq!(in_state("skipped"), "trigger_skips");

    let graph = &site.run("query new graph --json").json()[0];
    let failed = graph["nodes"].as_array().unwrap().iter().filter(|it| it["state"] == "failed");
    let messages: BTreeMap<_, _> =
        failed.map(|it| (it["name"].as_str().unwrap(), it["message"].as_str().unwrap())).collect();
    let expected = [
        ("gives_up", "AirflowFailException: for good"),
        ("killed", "killed by SIGKILL"),
        ("opens_database", "opens Airflow's database"),
        ("times_out", "AirflowTaskTimeout"),
        ("too_large", "over the limit of 16777216"),
        ("trigger_raises", "OSError: no route"),
        ("trigger_times_out", "TaskDeferralTimeout"),
        ("unconnected", "set AIRFLOW_CONN_FS_DEFAULT"),
    ];
    assert_eq!(messages.len(), expected.len(), "{messages:?}");
    expected.iter().for_each(|(task, message)| assert_mentions(messages[task], &[message]));

    let mut failures = noted(&site, "failure ");
    failures.sort();
    assert_eq!((failures.len(), &*failures[0]), (2, "gives_up for good"));
    assert_mentions(&failures[1], &["killed", "SIGKILL"]);
    assert_eq!(noted(&site, "retry "), ["remembers once"]);
    assert_eq!(noted(&site, "mail "), ["ops@example.com True"]);
    assert!(matches!(&noted(&site, "dag ")[..], [it] if it.ends_with(" task_failure")));
    assert!(!is_running(&noted(&site, "left ")[0]));

    let log = |task| std::fs::read_to_string(log_file(&site, task)).unwrap();
    let printed = ["\nfirst\n[", "] WARNING second 2\nthird\n", "passwords **** ****\n"];
    assert_mentions(&log("gives"), &printed);
    assert_mentions(&log("gives_up"), &["Traceback", "raise AirflowFailException("]);
    assert_mentions(&log("deferred"), &["the trigger has ***\n"]);
    let pokes = std::fs::read_dir(log_file(&site, "poked").parent().unwrap()).unwrap();
    assert!(pokes.filter(|it| it.as_ref().unwrap().path().is_dir()).count() <= 2);

    // Another engine, for an old file, finds the variable that was set.
    drop(server);
    site.run("run dags/old.py --id old --date 2021-03-08").ok();
    assert_mentions(&site.run("test dags/old.py dates --date 2021-03-08").ok(), &["2021-03-07"]);

    let histories = ["new", "airflow:variables"].map(|id| format!("history {id} --json"));
    let histories = histories.map(|line| site.run(&line).ok().into_bytes());
    let files = files_in(&site.desk.path(".musher")).into_iter().flat_map(std::fs::read);
    for written in files.chain(histories).chain([told.into_bytes()]) {
        let text = String::from_utf8_lossy(&written);
        assert_eq!(SECRETS.iter().find(|secret| text.contains(**secret)), None);
    }
}

/// Gives the status of a request to the Execution API.
fn ask(socket: &str, token: &str, version: &str) -> String {
    let mut connection = UnixStream::connect(socket).unwrap();
    let request = format!(
        "GET /variables/missing HTTP/1.0\r\nauthorization: Bearer {token}\r\n\
         airflow-api-version: {version}\r\n\r\n"
    );
    connection.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    connection.read_to_string(&mut answer).unwrap();
    answer.split(' ').nth(1).unwrap().into()
}

#[test]
#[ignore = "needs Airflow 3"]
fn a_task_and_a_trigger_outlast_the_engine_and_are_stopped_with_all_they_started() {
    let site = site();
    let server = site.serve("dags");
    site.run("trigger held").ok();
    eventually(|| noted(&site, "left ").len() + noted(&site, "trigger wait ").len() == 2);
    let (socket, token): (String, String) = serde_json::from_str(&noted(&site, "api ")[0]).unwrap();
    assert_eq!(ask(&socket, &token, "2026-06-30"), "404");
    assert_eq!(ask(&socket, &token, "2031-01-01"), "400");
    let (place, digest) = token.rsplit_once('.').unwrap();
    assert_eq!(ask(&socket, &format!("{place}.{}", "0".repeat(64)), "2026-06-30"), "401");
    // The console's callbacks take only the engine's tokens.
    assert!([&*token, digest].iter().all(|it| it.parse::<musher::Token>().is_err()));

    drop(server);
    let _server = site.serve("dags");
    eventually(|| noted(&site, "trigger wait ").len() == 2);
    let (triggerers, left) = (noted(&site, "trigger wait "), noted(&site, "left "));
    assert!(!is_running(&triggerers[0]));
    assert!(matches!(&left[..], [id] if is_running(id)));

    let id = site.run("list --json --label schedule=held").json()[0]["id"].clone();
    site.run(&format!("cancel {id}")).ok();
    eventually(|| !is_running(&left[0]) && !is_running(&triggerers[1]));
    for word in ["task on_kill", "finally", "trigger on_kill"] {
        assert_eq!(noted(&site, word).len(), 1, "{word}");
    }
    let sockets = files_in(Path::new(&socket).parent().unwrap());
    assert!(matches!(&sockets[..], [new] if *new != Path::new(&socket)));
    assert_eq!(ask(&sockets[0].to_string_lossy(), &token, "2026-06-30"), "401");
}
