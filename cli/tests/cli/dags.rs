//! Schedules and DAGs.

use serde_json::json;

use crate::support::{Desk, Server, assert_mentions, eventually};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/dags");

fn lines(desk: &Desk, name: &str) -> Vec<String> {
    std::fs::read_to_string(desk.path(name)).unwrap_or_default().lines().map(Into::into).collect()
}

/// A daily DAG that notes each day in `days`, and fails for 8 March unless `mended` is there.
fn write_sales(desk: &Desk, settings: &str) {
    let text = format!(
        "sales:
  schedule: '@daily'
  start_date: 2021-03-07
  end_date: 2021-03-09
  {settings}
  params: {{who: nobody}}
  default_args: {{operator: BashOperator, cwd: ..}}
  tasks:
    note: {{bash_command: 'echo {{{{ ds }}}} {{{{ params.who }}}} | tee -a days'}}
    load: {{bash_command: 'test {{{{ ds }}}} != 2021-03-08 -o -e mended', dependencies: [note]}}"
    );
    std::fs::create_dir_all(desk.path("dags")).unwrap();
    std::fs::write(desk.path("dags/sales.yml"), text).unwrap();
}

#[test]
fn the_example_catches_up_once_for_each_interval_while_being_killed() {
    let desk = Desk::new();
    for printed in [1, 60, 150, 250, 390] {
        let _server = Server::start(&desk, EXAMPLES);
        eventually(|| lines(&desk, "hello.log").len() >= printed);
    }
    let _server = Server::start(&desk, EXAMPLES);
    eventually(|| desk.run("schedules --json").json()[0]["active"] == json!([]));
    let runs = desk.run("list --json --label schedule=hello --limit 1000").json();
    assert_eq!(runs.len(), 195);
    assert!(runs.iter().all(|run| run["status"] == "completed"));
    let printed = lines(&desk, "hello.log");
    assert_eq!(printed.len(), 390);
    for minutes in (0..195).map(|interval| interval * 10) {
        let (day, hour, minute) = (7 + minutes / 1440, minutes / 60 % 24, minutes % 60);
        let line = |word| format!("{word} world 2021-03-{day:02}T{hour:02}:{minute:02}:00+00:00");
        let position = |word| printed.iter().position(|it| *it == line(word)).unwrap();
        assert!(position("hello") < position("goodbye"));
    }
}

#[test]
fn preview_counts_lists_and_warns() {
    let desk = Desk::new();
    let line = "preview --schedule '*/10 * * * *' --start 2021-03-07 --now '2021-03-08 08:34'";
    let preview = &desk.run(&format!("{line} --json")).json()[0];
    assert_eq!(preview["count"], 195);
    assert_eq!(preview["runs"][194]["macros"]["ts_nodash"], "20210308T082000");
    assert_eq!(preview["next"]["run_after"], "2021-03-08T08:40:00Z");
    let count = |more| desk.run(&format!("{line} --json {more}")).json()[0]["count"].clone();
    assert_eq!(count("--last-end 2021-03-08T08:00:00Z"), 3);
    assert_eq!(count("--from 2021-03-01 --to 2021-03-02"), 145);
    assert_eq!(count("--fire tick"), 196);
    assert_eq!(count("--catchup false"), 1);
    assert_eq!(count("--manual"), 1);

    let mut seoul =
        desk.command("preview --schedule '31 15 * * *' --start 2021-03-07 --now 2021-03-09");
    let text = String::from_utf8(seoul.env("TZ", "Asia/Seoul").output().unwrap().stdout).unwrap();
    assert_mentions(&text, &["at 15:31 every day", "2021-03-09 00:31:00 KST", "`tomorrow_ds`"]);
    desk.run("preview --schedule @daily --start 03/07/2021").assert_refused("ambiguous");
}

#[test]
fn test_runs_one_task_and_records_nothing() {
    let desk = Desk::new();
    write_sales(&desk, "catchup: true");
    let printed = desk.run("test dags/sales.yml note --date '7 March 2021' -D who=Ada").ok();
    assert_mentions(&printed, &["\n2021-03-07 Ada\n", "note succeeded"]);
    assert_eq!(desk.run("test dags/sales.yml load --date 2021-03-08").code, Some(1));
    desk.run("test dags/sales.yml laod").assert_refused("did you mean `load`");
    assert!(!desk.path(".musher").exists());
}

#[test]
fn a_file_is_triggered_and_backfilled_with_no_server() {
    let desk = Desk::new();
    write_sales(&desk, "catchup: true");
    desk.run("trigger dags/sales.yml --date 2021-03-07 --conf '{\"who\": \"Ada\"}'").ok();
    desk.run("trigger sales --date 2021-03-07").assert_refused("for that logical date");
    let backfill = "backfill sales --from 2021-03-07 --to 2021-03-09 --max-active-runs 1";
    assert_mentions(&desk.run(&format!("{backfill} --dry-run")).ok(), &["run 2 of these 3"]);
    assert_eq!(lines(&desk, "days"), ["2021-03-07 Ada"]);
    assert_eq!(desk.run(backfill).code, Some(1));
    std::fs::write(desk.path("mended"), "").unwrap();
    let progress = &desk.run(&format!("{backfill} --reprocess failed --json")).json()[0];
    assert_eq!((&progress["succeeded"], &progress["skipped"]), (&json!(1), &json!(2)));
    assert_eq!(
        lines(&desk, "days")[1..],
        ["2021-03-08 nobody", "2021-03-09 nobody", "2021-03-08 nobody"]
    );
}

#[test]
fn a_served_backlog_waits_for_an_edit_beside_a_broken_file() {
    let desk = Desk::new();
    write_sales(&desk, "");
    std::fs::write(desk.path("dags/broken.yml"), "a: [").unwrap();
    let _server = Server::start(&desk, "dags");
    let listed = desk.run("schedules");
    assert_mentions(&listed.stderr, &["3 runs are overdue"]);
    assert_mentions(&listed.ok(), &["sales", "paused"]);
    write_sales(&desk, "catchup: true");
    eventually(|| lines(&desk, "days").len() == 3);
    assert_eq!(desk.run("schedules pause sales --json").json()[0]["paused"], true);
}

#[test]
fn a_dag_is_checked_and_run_once_for_an_id() {
    let desk = Desk::new();
    write_sales(&desk, "catchup: true");
    assert_eq!(desk.run("check dags/sales.yml --json").json()[0]["valid"], true);
    for _ in 0..2 {
        let verdict =
            desk.run("run dags/sales.yml --id one --date 2021-03-07 -D who=Ada --json").json();
        let task = |id| json!({"task_id": id, "map_index": -1, "state": "success"});
        let tasks = [task("note"), task("load")];
        let expected = json!({"id": "one", "status": "succeeded", "message": null, "tasks": tasks});
        assert_eq!(verdict, [expected]);
    }
    assert_eq!(lines(&desk, "days"), ["2021-03-07 Ada"]);

    write_sales(&desk, "timezone: Mars");
    for command in ["check", "run"] {
        let refused = desk.run(&format!("{command} dags/sales.yml --json"));
        assert_eq!(refused.code, Some(1));
        assert_mentions(&refused.stdout, &["unknown-zone"]);
    }
}

#[test]
fn a_rerun_repeats_only_what_is_cleared() {
    let desk = Desk::new();
    write_sales(&desk, "catchup: true");
    assert_eq!(desk.run("run dags/sales.yml --id one --date 2021-03-08").code, Some(1));
    std::fs::write(desk.path("mended"), "").unwrap();
    desk.run("rerun one").ok();
    assert_eq!(lines(&desk, "days").len(), 1);
    desk.run("rerun one --task note").ok();
    assert_eq!(lines(&desk, "days").len(), 2);
}

#[test]
fn a_task_does_not_inherit_the_engines_credentials() {
    let desk = Desk::new();
    let task = format!("echo \"[$MUSHER_STORE][$OTHER]\" > {}", desk.path("seen").display());
    let dag = json!({"peek": {"start_date": "2021-03-07", "tasks": {"peek": {
        "operator": "airflow.operators.bash.BashOperator",
        "bash_command": task,
    }}}});
    std::fs::write(desk.path("peek.yml"), dag.to_string()).unwrap();
    let mut run = desk.command("run peek.yml");
    let output = run.env("MUSHER_STORE", "data").env("OTHER", "kept").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(lines(&desk, "seen"), ["[][kept]"]);
}

#[test]
fn a_call_is_known_by_its_task() {
    let desk = Desk::new();
    write_sales(&desk, "catchup: true");
    desk.run("run dags/sales.yml --id one --date 2021-03-07").ok();
    let events = desk.run("history one --json").json();
    let called = &events.iter().find(|it| it["kind"] == "activity_called").unwrap()["position"];
    assert_mentions(&desk.run(&format!("explain one --as-of {called}")).ok(), &["`note` (op"]);
}

#[test]
fn check_and_preview_take_the_folder_that_serve_takes() {
    let desk = Desk::new();
    write_sales(&desk, "catchup: true");
    let tasks = "tasks: {a: {operator: EmptyOperator}}";
    std::fs::create_dir(desk.path("dags/team")).unwrap();
    std::fs::write(desk.path("dags/team/b.yml"), format!("b: {{{tasks}}}")).unwrap();
    std::fs::write(desk.path("dags/settings.yml"), "retries: 3").unwrap();
    assert_eq!(desk.run("check dags").code, Some(1));
    std::fs::write(desk.path("dags/.airflowignore"), "settings.yml").unwrap();
    let each =
        |line, key| json!(desk.run(line).json().iter().map(|it| &it[key]).collect::<Vec<_>>());
    assert_eq!(each("check dags --json", "path"), json!(["dags/sales.yml", "dags/team/b.yml"]));
    assert_eq!(each("preview dags --json", "dag"), json!(["sales", "b"]));
    assert_eq!(each("preview dags --dag sales --json", "count"), json!([3]));
    std::fs::create_dir(desk.path("empty")).unwrap();
    desk.run("check empty").assert_refused(".yml");
}

#[test]
fn a_commands_variables_are_put_in_though_its_env_leaves_them_out() {
    let desk = Desk::new();
    let task = "operator: BashOperator, cwd: ., env: {MODE: full}, \
                bash_command: \"echo $DATA_DIR/tmp '$DATA_DIR' $MODE > seen\"";
    std::fs::write(desk.path("d.yml"), format!("d: {{tasks: {{a: {{{task}}}}}}}")).unwrap();
    let output =
        desk.command("run d.yml --id one").env("DATA_DIR", "/data/sales").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(lines(&desk, "seen"), ["/data/sales/tmp /data/sales full"]);
    assert!(!desk.run("history one --json").ok().contains("/data/sales"));
}
