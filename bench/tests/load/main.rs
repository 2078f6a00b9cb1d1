//! Runs every workload of `load` at a small size, and checks the keys that scripts depend on.

use std::path::Path;
use std::process::{Command, Output};

use musher::store::SledStore;
use serde_json::Value;

fn load(folder: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_load"));
    command.args(arguments.split(' ')).current_dir(folder).output().unwrap()
}

/// Also checks that the temporary store is deleted.
fn assert_reports(arguments: &str, keys: &[&str]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let output = load(folder.path(), &format!("{arguments} --json"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let figures: Value = serde_json::from_slice(&output.stdout).unwrap();
    for key in keys {
        assert!(figures[key].is_number(), "{key} is missing from {figures}");
    }
    assert_eq!(figures["rss_mib"].is_number(), cfg!(target_os = "linux"));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    figures
}

#[test]
fn chain_reports_rate_and_disk() {
    assert_reports(
        "chain --workflows 200 --in-flight 50",
        &["workflows_per_s", "bytes_per_workflow"],
    );
}

#[test]
fn a_lone_workflow_costs_one_sync_more_than_its_steps() {
    let figures = assert_reports("latency --workflows 50", &["p50_ms", "p99_ms"]);
    assert_eq!(figures["syncs_per_workflow"].as_f64().unwrap().round(), 4.0);
}

#[test]
fn long_and_fan_out_report_their_step_rate() {
    assert_reports("long --steps 40", &["steps_per_s"]);
    assert_reports("fan-out --steps 100", &["steps_per_s"]);
}

#[test]
fn parked_and_restart_kill_a_process_and_report_the_restart() {
    assert_reports("parked --workflows 100", &["restart_ms"]);
    assert_reports("restart --workflows 100 --in-flight 10", &["restart_ms"]);
}

#[test]
fn streams_and_queued_runs_check_their_results() {
    assert_reports("streams --workflows 5 --seconds 1", &["items_per_s", "p99_ms"]);
    assert_reports("queued --workflows 200", &["other_tenant_ms", "workflows_per_s"]);
}

#[test]
fn workloads_with_real_values_check_their_results() {
    assert_reports("values --workflows 10 --bytes 3000", &["stored_per_input_byte"]);
    assert_reports("waiting --workflows 20 --bytes 3000", &["restart_ms"]);
    assert_reports("agent --steps 5 --bytes 3000", &["disk_mb"]);
    assert_reports("bystander --steps 5 --bytes 3000", &["replay_wait_ms", "slow_code_wait_ms"]);
}

#[test]
fn surges_finish_every_run() {
    assert_reports("timers --workflows 10 --seconds 6", &["timers_per_s"]);
    assert_reports("overload --workflows 300", &["refusals"]);
}

#[test]
fn steady_samples_the_disk() {
    let figures = assert_reports("steady --seconds 1 --rate 40 --retention 0", &["p99_ms"]);
    assert_eq!(figures["disk_mib_over_time"].as_array().unwrap().len(), 20);
}

#[test]
fn reads_reports_pages_and_histories() {
    assert_reports("reads --workflows 60", &["history_ms", "first_page_ms", "any_page_ms"]);
}

#[test]
fn a_given_store_is_kept_and_can_be_loaded_again() {
    let folder = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        assert!(load(folder.path(), "chain --workflows 30 --store data").status.success());
    }
    let store = SledStore::open(folder.path().join("data")).unwrap();
    assert_eq!(musher::store::verify(&store).unwrap().runs, 60);
}

#[test]
fn a_measurement_that_cannot_begin_exits_with_two() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("notes.txt"), "not a store").unwrap();
    for arguments in ["chain --workflows 0", "chain --store .", "parked --store .", "sprint"] {
        let output = load(folder.path(), arguments);
        assert_eq!(output.status.code(), Some(2), "{arguments}");
        assert!(output.stdout.is_empty() && !output.stderr.is_empty(), "{arguments}");
    }
}
