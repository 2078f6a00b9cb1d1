//! Templates in Bash tasks, with a real shell.

use super::*;

/// A DAG with a Bash task for each command, named by its position.
pub(super) fn commands(commands: &[&str]) -> String {
    let tasks = commands
        .iter()
        .enumerate()
        .map(|(n, it)| json!({"task_id": format!("t{n}"), "bash_command": it}));
    let dag = json!({
        "schedule": "31 0 * * *", "timezone": "Asia/Seoul", "catchup": false, "params": {"name": "world", "tool": "echo a  b"},
        "default_args": {"operator": "BashOperator", "cwd": "."}, "tasks": tasks.collect::<Vec<_>>(),
    });
    json!({ "d": dag }).to_string()
}

#[test]
fn airflows_names_are_there() {
    let cases = [
        (
            "{{ ds }} {{ local_ds }} {{ ts_nodash }} {{ yesterday_ds }}",
            "2021-03-07 2021-03-08 20210307T153100 2021-03-06",
        ),
        (
            "{{ execution_date }} {{ data_interval_start | ds }}",
            "2021-03-07 15:31:00+00:00 2021-03-06",
        ),
        ("{{ logical_date.in_timezone('Asia/Seoul').strftime('%d %H:%M') }}", "08 00:31"),
        (
            "{{ (logical_date - macros.timedelta(days=7, hours=16)) | ts }}",
            "2021-02-27T23:31:00+00:00",
        ),
        (
            "{{ macros.ds_add(ds, -7) }} {{ macros.ds_format(ds, '%Y-%m-%d', '%d.%m.%y') }}",
            "2021-02-28 07.03.21",
        ),
        (
            "{{ dag.dag_id }} {{ task.task_id }} {{ ti.try_number }} {{ run_id }}",
            "d t5 1 manual__2021-03-07T15:31:00+00:00",
        ),
        (
            "{{ params.name }} {{ dag_run.conf.get('x', 'no x') }} {{ ds.replace('-', '/') }}",
            "Ada no x 2021/03/07",
        ),
        ("$AIRFLOW_CTX_TASK_ID {{ ti.xcom_pull('nobody') }}", "t7 None"),
    ];
    let (desk, echoes) = (Desk::new(), cases.map(|(template, _)| format!("echo \"{template}\"")));
    let (engine, result) =
        desk.run(&commands(&echoes.each_ref().map(String::as_str)), json!({"name": "Ada"}));
    result.unwrap();
    for (position, (_, expected)) in cases.iter().enumerate() {
        assert_eq!(desk.output(&engine, &format!("t{position}")), *expected);
    }
}

#[test]
fn a_template_computes_as_python_does() {
    let cases = [
        (
            "{{ '%02d' % 7 }} {{ '7'.zfill(2) }} {{ 'a b/c' | urlencode }} {{ -7 // 2 }}",
            "07 07 a%20b/c -4",
        ),
        ("{{ logical_date == logical_date.in_timezone('Asia/Seoul') }}", "True"),
        ("{{ logical_date.date() - macros.timedelta(days=7) }}", "2021-02-28"),
        (
            "{{ logical_date.replace(day=1) | ds }} {{ macros.datetime(2021, 3, 1).month }}",
            "2021-03-01 3",
        ),
    ];
    let (desk, echoes) = (Desk::new(), cases.map(|(template, _)| format!("echo \"{template}\"")));
    let (engine, _) = desk.run(&commands(&echoes.each_ref().map(String::as_str)), json!({}));
    for (position, (_, expected)) in cases.iter().enumerate() {
        assert_eq!(desk.output(&engine, &format!("t{position}")), *expected);
    }
}

#[test]
fn what_would_fail_in_every_run_is_refused_by_the_check() {
    for (template, cause) in [
        ("{{ '0' > 100 }}", "does not work on a `str` and a `int`"),
        ("{% if false %}{{ ds | nonesuch }}{% endif %}", "the filter `nonesuch`"),
        ("{{ logical_date.nonesuch() }}", "nonesuch"),
        ("{{ conn.db.get_uri() }}", "`conn.db.get_uri`"),
        ("{{ macros.datetime.nwo() }}", "did you mean `now`"),
    ] {
        let file = Desk::new().read(&commands(&[&format!("echo {template}")]));
        assert_mentions(file.choose(None).unwrap_err(), &[cause]);
    }
}

#[test]
fn bash_tasks_pass_on_skip_and_fail() {
    let desk = Desk::new();
    desk.write("script.sh", "echo \"{{ ti.xcom_pull(task_ids='a') }} $WHO [$HOME]\"\r\n");
    let (engine, result) = desk.run(
        "d:
  default_args: {operator: BashOperator}
  tasks:
    a: {bash_command: echo one; echo 'two; three'}
    b: {bash_command: script.sh, env: {WHO: '{{ dag.dag_id }}'}, dependencies: [a]}
    c: {bash_command: exit 99}
    d: {bash_command: 'true', dependencies: [c]}
    e: {bash_command: 'echo {{ params.password }} is wrong; exit 3'}",
        json!({"password": "hunter2000"}),
    );
    assert_mentions(result.unwrap_err(), &["`e` failed: exit code 3: ****"]);
    assert_eq!(states(&engine), "a:succeeded b:succeeded c:skipped d:skipped e:failed");
    assert_eq!(desk.output(&engine, "b"), "two; three d []");
}

#[test]
fn a_long_script_runs_and_a_line_too_long_to_pass_on_fails_only_who_asks_for_it() {
    let desk = Desk::new();
    desk.write("long.sh", &(": a line of {{ ds }}\n".repeat(10_000) + "printf '%0300000d\\n' 1"));
    let (engine, result) = desk.run(
        "d:
  default_args: {operator: BashOperator}
  tasks:
    a: {bash_command: long.sh}
    b: {bash_command: 'echo {{ ti.xcom_pull(\"a\") }}', dependencies: [a]}",
        json!({}),
    );
    assert_mentions(result.unwrap_err(), &["the last line of `a` has over 262144 bytes"]);
    assert_eq!(states(&engine), "a:succeeded b:failed");
}

#[test]
fn what_follows_a_timeout_waits_until_the_program_has_ended_its_handler() {
    let desk = Desk::new();
    let script = "trap 'sleep 1; echo over > ended; exit 1' TERM; sleep 600 & wait";
    let dag = json!({"default_args": {"operator": "BashOperator", "cwd": "."}, "tasks": {
        "slow": {"bash_command": script, "execution_timeout": 3},
        "tidy": {"bash_command": "cat ended", "dependencies": ["slow"], "trigger_rule": "all_done"},
    }});
    let (engine, result) = desk.run(&json!({ "d": dag }).to_string(), json!({}));
    result.unwrap();
    assert_eq!(desk.output(&engine, "tidy"), "over");
}

#[test]
fn a_task_is_skipped_outside_its_own_dates() {
    let test = Desk::new().started(&steps(
        "start_date: 2021-01-01\ntasks:\n  a: {start_date: 2021-04-01 00:00:00}\n  b: {end_date: 2021-04-01 00:00:00}",
    ));
    result(&test).unwrap();
    assert_eq!(states(&test), "a:skipped b:succeeded");
}
