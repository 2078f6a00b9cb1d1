//! Which dates triggers and backfills run, and how many at once.

use serde_json::json;

use crate::support::{Desk, Server, assert_mentions, eventually};

const NOTE_INTERVAL: &str = "echo {{ data_interval_start | ts_nodash }} \
    {{ data_interval_end | ts_nodash }} {{ dag_run.run_type }} >> notes";

/// Writes `dags/d.yml`, whose one task runs beside `notes`.
fn write_dag(desk: &Desk, schedule: &str, command: &str) {
    let dag = json!({"d": {
        "schedule": schedule, "start_date": "2024-06-01", "end_date": "2024-08-01",
        "catchup": true, "is_paused_upon_creation": true, "max_active_runs": 1,
        "tasks": {"note": {"operator": "BashOperator", "cwd": "..", "bash_command": command}},
    }});
    std::fs::create_dir_all(desk.path("dags")).unwrap();
    std::fs::write(desk.path("dags/d.yml"), dag.to_string()).unwrap();
}

fn notes(desk: &Desk) -> Vec<String> {
    let text = std::fs::read_to_string(desk.path("notes")).unwrap_or_default();
    text.lines().map(Into::into).collect()
}

#[test]
fn a_trigger_for_the_first_of_a_month_runs_that_month() {
    let desk = Desk::new();
    write_dag(&desk, "@monthly", NOTE_INTERVAL);
    let _server = Server::start(&desk, "dags");
    desk.run("trigger d --date '2024-07-01 00:00' --wait").ok();
    desk.run("schedules resume d").ok();
    eventually(|| notes(&desk).len() == 3);
    let expected = [
        "20240701T000000 20240801T000000 scheduled",
        "20240601T000000 20240701T000000 scheduled",
        "20240801T000000 20240901T000000 scheduled",
    ];
    assert_eq!(notes(&desk), expected);
}

#[test]
fn a_day_alone_means_that_days_run() {
    let desk = Desk::new();
    write_dag(&desk, "0 3 * * *", NOTE_INTERVAL);
    desk.run("trigger dags/d.yml --date '7 June 2024'").ok();
    desk.run("trigger d --date 2024-06-07").assert_refused("d@2024-06-07T03:00:00Z");
    desk.run("trigger d --date '2024-06-07 00:00'").ok();
    desk.run("backfill d --from 2024-06-07 --to 2024-06-08").ok();
    let expected = [
        "20240607T030000 20240608T030000 scheduled",
        "20240605T030000 20240606T030000 manual",
        "20240608T030000 20240609T030000 backfill",
    ];
    assert_eq!(notes(&desk), expected);

    // After this edit, the manual run has the id of that day's run.
    write_dag(&desk, "@daily", NOTE_INTERVAL);
    desk.run("trigger dags/d.yml --date 2024-06-07").ok();
    assert_eq!(notes(&desk)[3..], ["20240607T000000 20240608T000000 scheduled"]);

    write_dag(&desk, "@hourly", NOTE_INTERVAL);
    let plan = desk.run("backfill dags/d.yml --from 2024-07-01 --to 2024-07-02 --dry-run").ok();
    assert_mentions(&plan, &["The range has 25."]);
}

#[test]
fn a_backfill_keeps_to_the_dags_limit_unless_it_is_given_its_own() {
    for (option, open) in [("", 1), ("--max-active-runs 10", 4)] {
        let desk = Desk::new();
        write_dag(&desk, "@daily", "until [ -e go ]; do sleep 0.1; done");
        let _server = Server::start(&desk, "dags");
        let line = format!("backfill d --from 2024-06-01 --to 2024-06-04 --detach --json {option}");
        let active = desk.run(&line).json()[0]["active"].clone();
        std::fs::write(desk.path("go"), "").unwrap();
        eventually(|| desk.run("schedules --json").json()[0]["backfill"]["finished"] == true);
        assert_eq!(active, open);
    }
}
