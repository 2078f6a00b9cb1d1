//! The `chaos` binary: short rounds of each fault pass, and each planted bug is caught.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

fn chaos_in(folder: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_chaos"));
    command.args(["--json", "--seed", "1", "--store"]).arg(folder).args(arguments.split(' '));
    command.output().unwrap()
}

#[track_caller]
fn report(arguments: &str, exit_code: i32) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let output = chaos_in(folder.path(), arguments);
    assert_eq!(output.status.code(), Some(exit_code), "{output:?}");
    assert!(folder.path().join("disk").exists(), "a store that is given is kept");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn assert_passes(arguments: &str, rounds: u64) -> Value {
    let report = report(&format!("{arguments} --rounds {rounds}"), 0);
    assert_eq!([&report["rounds"], &report["violations"], &report["seed"]], [rounds, 0, 1]);
    assert!(report["workflows"].as_u64() > Some(0), "{report}");
    report["counts"].clone()
}

/// It stops at the first violation, long before the last round.
#[track_caller]
fn assert_caught(arguments: &str, check: &str) {
    let report = report(&format!("{arguments} --rounds 200"), 1);
    assert_eq!(report["violations"], 1);
    assert_eq!(report["violation"]["check"], check, "{report}");
}

#[test]
fn a_hundred_kills_break_no_promise() {
    let counts = assert_passes("--fault kill", 100);
    let moments = counts.as_object().unwrap().keys().filter(|name| name.starts_with("kills "));
    assert_eq!(moments.count(), 11, "every chosen moment, and random ones: {counts}");
    assert!(counts["runs with charges shown as dropped"].as_u64() > Some(0), "{counts}");
}

#[test]
fn kills_break_no_promise_of_the_unsynced_level() {
    assert_passes("--fault kill --unsynced", 15);
}

#[test]
fn power_losses_break_no_promise() {
    let counts = assert_passes("--fault power", 30);
    assert!(counts["images that lost something"].as_u64() > Some(0), "{counts}");
}

#[test]
fn power_losses_only_roll_the_unsynced_level_back() {
    let counts = assert_passes("--fault power --unsynced", 20);
    let losses = &counts["images that lost acknowledged commits, as this level allows"];
    assert!(losses.as_u64() > Some(0), "{counts}");
}

#[test]
fn disk_faults_break_no_promise() {
    assert_passes("--fault disk", 12);
}

#[test]
fn a_reply_before_the_commit_is_caught() {
    assert_caught("--fault kill --plant early-reply", "durable_replies");
}

#[test]
fn a_skipped_sync_is_caught_by_power_loss() {
    let report = report("--fault power --plant skipped-sync --rounds 200", 1);
    // What is lost first is either a commit, or a file that the store cannot open without.
    let check = report["violation"]["check"].as_str().unwrap();
    assert!(["durable_commits", "integrity"].contains(&check), "{report}");
}

#[test]
fn a_skipped_sync_is_invisible_to_kills() {
    assert_passes("--fault kill --plant skipped-sync", 6);
}

#[test]
fn a_repeated_activity_is_caught() {
    assert_caught("--fault kill --plant repeated-activity", "no_repeats");
}

#[test]
fn an_accepted_stale_result_is_caught() {
    assert_caught("--fault kill --plant stale-result", "one_outcome");
}

#[test]
fn a_charge_that_reaches_nobody_is_caught() {
    assert_caught("--fault kill --plant lost-receipt", "bank");
}

#[test]
fn a_store_that_keeps_no_reserve_is_caught() {
    assert_caught("--fault disk --plant no-reserve", "headroom");
}

#[test]
fn a_folder_that_holds_anything_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("thesis"), "only copy").unwrap();
    let output = chaos_in(folder.path(), "--rounds 1");
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("is not empty"));
    assert_eq!(fs::read_to_string(folder.path().join("thesis")).unwrap(), "only copy");
}

#[test]
#[ignore = "needs Airflow 3"]
fn python_tasks_outlast_kills_of_the_engine_and_of_its_helper() {
    let python = std::env::var("MUSHER_TEST_AIRFLOW3_PYTHON").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let output = chaos_in(folder.path(), &format!("--airflow {python} --rounds 2"));
    assert_eq!(output.status.code(), Some(0), "{output:?}");
    let counts = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["counts"];
    assert_eq!([&counts["kills of the engine"], &counts["kills of the helper"]], [1, 1]);
}

#[test]
fn the_orders_example_debits_each_order_once_through_kills() {
    let folder = tempfile::tempdir().unwrap();
    let output = chaos_in(folder.path(), "--orders --rounds 12");
    assert_eq!(output.status.code(), Some(0), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(report["counts"]["kills with orders open"].as_u64() > Some(0), "{report}");
}
