//! The `chaos` binary on PostgreSQL: a round of each fault passes, and each planted bug is caught.

use std::env;
use std::process::{Command, Output};

use serde_json::Value;

fn setting(name: &str) -> String {
    env::var(name).expect("run `eval \"$(.ci/postgres start)\"` first")
}

fn chaos(url: &str, arguments: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_chaos"));
    command.env("TMPDIR", folder.path()).args(["--json", "--seed", "1", "--store", url]);
    let output = command.args(arguments).output().unwrap();
    let password = url.split([':', '@']).nth(2).unwrap();
    assert!(!format!("{output:?}").contains(password), "the password was printed");
    output
}

#[track_caller]
fn report(arguments: &[&str], exit_code: i32) -> Value {
    let output = chaos(&setting("MUSHER_TEST_POSTGRES"), arguments);
    assert_eq!(output.status.code(), Some(exit_code), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// One test, since its restarts would fall on any other that ran beside it.
#[test]
#[ignore = "needs a server"]
fn a_group_keeps_its_promises_and_planted_bugs_are_caught() {
    let restart = setting("MUSHER_TEST_POSTGRES_RESTART");
    let passed = report(&["--nodes", "3", "--rounds", "12", "--restart-command", &restart], 0);
    assert_eq!([&passed["rounds"], &passed["violations"]], [12, 0]);
    for fault in [
        "kills of a node",
        "freezes past the lease",
        "shutdowns of a node",
        "rolling deploys",
        "cuts of a node's connections",
        "restarts of the database",
    ] {
        assert_eq!(passed["counts"][fault], 2, "{passed}");
    }
    assert_eq!(passed["figures"]["lease_ms"], 2000);
    assert!(passed["figures"]["takeover_max_ms"].is_u64(), "{passed}");

    for (plant, check) in [
        ("repeated-activity", "no_repeats"),
        ("repeated-signal", "messages"),
        ("local-schedule", "schedules"),
        ("wide-queue", "queues"),
    ] {
        let caught = report(&["--plant", plant], 1);
        assert_eq!(caught["violation"]["check"], check, "{caught}");
    }
}

#[test]
fn what_cannot_be_done_is_refused_without_the_password() {
    for (url, arguments, cause) in [
        ("postgress://app:hunter2@127.0.0.1/shop", &[][..], "postgres:// URL"),
        ("postgres://app:hunter2@127.0.0.1:port/shop", &[], "port"),
        ("postgres://app:hunter2@127.0.0.1:port/shop", &["--fault", "power"], "needs a folder"),
        ("postgres:/app:hunter2@127.0.0.1/shop", &["--nodes", "3"], "need a database"),
    ] {
        let output = chaos(url, arguments);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}
