//! Templates in Bash tasks, with a real shell.

use super::*;

/// A DAG with a Bash task for each command, named by its position.
fn commands(commands: &[&str]) -> String {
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
        ("$AIRFLOW_CTX_TASK_ID {{ ti.xcom_pull('t0') }}", "t7 None"),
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
fn a_value_from_a_trigger_stays_text() {
    let value = r#"a  b'; touch ran; '"; touch ran; " $(touch ran) `touch ran` * \"#;
    let printed = [
        "echo {{ params.name }}",
        "echo \"{{ dag_run.conf.name }}\"",
        "echo '{{ dag_run.conf['name'] | safe }}'",
        "# it's a comment\nX={{ params.get('name') }}; echo \"$(echo \"$X\")\"",
        "{% set kept = params.name | upper %}echo {{ ds }} >/dev/null; echo {{ kept | lower }}",
        "echo {% for key, it in params.items() if key == 'name' %}{{ it }}{% endfor %}",
        "{% filter lower %}true{% endfilter %}; echo {% filter lower %}{{ params.name }}{% endfilter %}",
    ];
    let desk = Desk::new();
    let (engine, result) = desk.run(&commands(&printed), json!({ "name": value }));
    result.unwrap();
    (0..printed.len())
        .for_each(|n| assert_eq!(desk.output(&engine, &format!("t{n}")), value, "{n}"));
    assert!(!desk.path("ran").exists());
}

#[test]
fn a_command_that_would_run_a_triggers_value_is_refused() {
    let refused = [
        "{{ params.word }}",
        "true && A=1 {{ params.word }} ran",
        "echo \"$({{ params.word }} ran)\"",
        "eval {{ params.word }} ran",
        "bash -c '{{ params.word }} ran'",
        "sh -c \"echo {{ params.name }}\"",
        "echo {{ params.word }} ran | /bin/sh",
        "echo $(( {{ params.name }} ))",
        "[[ {{ params.name }} -gt 1 ]]",
        "X={{ params.word }}; $X ran",
        "for it in {{ params.word }}; do $it ran; done",
        "f() { \"$1\" ran; }; f {{ params.word }}",
        "$(echo {{ params.word }}) ran",
        "`echo {{ params.word }}` ran",
        ">/dev/null {{ params.word }} ran",
        "env -u A {{ params.word }} ran",
        "find . -maxdepth 0 -exec {{ params.word }} ran ';'",
        "trap '{{ params.word }} ran' EXIT",
        "bash <<< '{{ params.word }} ran'",
        "source <(echo {{ params.word }} ran)",
        "$SHELL -c \"echo {{ params.name }}\"",
        "PATH={{ params.word }} ls",
        "export {{ params.word }}",
        "read {{ params.name }} </dev/null",
        "printf -v{{ params.name }} a",
        "OPTIND={{ params.name }}",
        "X={{ params.name }}; echo ${X@P}",
        "a=(1); echo ${a[{{ params.name }}]:-0}",
    ];
    let desk = Desk::new();
    let (engine, _) =
        desk.run(&commands(&refused), json!({"word": "touch", "name": "a[$(touch ran)]"}));
    for node in nodes(&engine, "run") {
        assert_mentions(format!("{node:?}"), &["Failed", "pass it in `env`"]);
    }
    assert!(!desk.path("ran").exists());
}

#[test]
fn the_authors_own_values_are_code_and_plain_ones_go_anywhere() {
    let desk = Desk::new();
    let text =
        commands(&["test {{ params.n }} && {{ params.tool }}", "echo $(( {{ params.n }} + 1 ))"]);
    let (engine, result) = desk.run(&text, json!({"n": 41}));
    result.unwrap();
    assert_eq!([desk.output(&engine, "t0"), desk.output(&engine, "t1")], ["a b", "42"]);
}

#[test]
fn words_go_into_ordinary_scripts_and_dates_into_any() {
    let desk = Desk::new();
    let text = commands(&[
        "export A={{ params.name }}; if [ -n \"$A\" ]; then printf '%s\\n' \"$A\"; fi",
        "for n in $(echo 1); do echo the source $n is {{ params.name }} | cat; done 2>&1",
        "env sh -c 'echo {{ params.day }}'",
    ]);
    let (engine, result) = desk.run(&text, json!({"name": "a; b", "day": "2021-03-07"}));
    result.unwrap();
    let printed = ["t0", "t1", "t2"].map(|task| desk.output(&engine, task));
    assert_eq!(printed, ["a; b", "the source 1 is a; b", "2021-03-07"]);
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
