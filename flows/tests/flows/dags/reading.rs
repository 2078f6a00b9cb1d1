//! What files mean, and what is said about those that are wrong.

use musher::schedule::Fire;

use super::*;

const TASKS: &str = "  tasks: {a: {operator: EmptyOperator}}\n";

#[test]
fn the_old_shape_and_the_new_are_the_same_dag() {
    let desk = Desk::new();
    let old = desk.dag(
        "default:
  default_args: {start_date: 2021-03-07, retries: 2, retry_delay_sec: 90}
  concurrency: 3
  dagrun_timeout_sec: 600
d:
  schedule_interval: 0 3 * * *
  catchup: False
  tasks:
    a: {operator: airflow.operators.dummy_operator.DummyOperator}
    b: {operator: airflow.operators.bash_operator.BashOperator, bash_command: echo 1, dependencies: [a]}
",
    );
    desk.write("defaults.yml", "max_active_tasks: 3\ndefault_args: {retries: 2}\n");
    let new = desk.dag(
        "\u{feff}d:\r
  schedule: {__type__: airflow.timetables.interval.CronDataIntervalTimetable, __args__: [0 3 * * *], timezone: UTC}\r
  start_date: {__type__: datetime.datetime, year: 2021, month: 3, day: 7}
  catchup: no
  dagrun_timeout: 10m
  default_args:
    retry_delay: {__type__: datetime.timedelta, minutes: 1.5}
  tasks:
    - {task_id: a, operator: airflow.providers.standard.operators.empty.EmptyOperator}
    - <<: {operator: BashOperator}
      task_id: b
      bash_command: {__join__: [echo, ' 1']}
      dependencies: [
        a,
      ]
",
    );
    assert_eq!(old, new);
}

#[test]
fn timetables_take_zones_ticks_and_relative_dates() {
    let timetable =
        |settings| Desk::new().dag(&format!("d:\n  {settings}\n{TASKS}")).timetable().clone();
    let seoul =
        timetable("default_args: {start_date: 2 days, timezone: Asia/Seoul}\n  schedule: '@daily'");
    assert_eq!(
        (seoul.start, seoul.zone.to_string()),
        (at("2021-03-05T15:00:00Z"), "Asia/Seoul".into())
    );
    let tick = timetable(
        "catchup: false\n  timetable: {callable: a.CronTriggerTimetable, params: {cron: 0 1 * * 3}}",
    );
    assert_eq!((tick.fire, tick.cadence.to_string()), (Fire::Tick, "0 1 * * 3".into()));
    let steps =
        timetable("start_date: 7 March 2021\n  schedule: {__type__: datetime.timedelta, hours: 6}");
    assert_eq!(steps.due(None, at("2021-03-08T00:00:00Z")).total(), 4);
    assert_eq!(timetable("schedule: None").next(None, Timestamp::now()), None);
}

#[test]
fn a_group_is_joined_by_its_first_and_last_tasks() {
    let test = Desk::new().started(&steps(
        "task_groups:
  - {group_name: outer, dependencies: [begin]}
  - {group_name: inner, parent_group_name: outer, dependencies: [a]}
tasks:
  end: {dependencies: [outer]}
  begin:
  a: {task_group_name: outer}
  b: {task_group_name: inner}
  c: {task_group_name: inner}",
    ));
    let edges = test.by_id("run").query(GRAPH, ()).wait().unwrap().edges;
    let edges: Vec<_> = edges.iter().map(|edge| format!("{}>{}", edge.from, edge.to)).collect();
    // As in dag-factory, a group's own dependencies are linked last, and in their order.
    let expected = "outer.a>end outer.inner.b>end outer.inner.c>end begin>outer.a \
        begin>outer.inner.b outer.a>outer.inner.b begin>outer.inner.c outer.a>outer.inner.c";
    assert_eq!(edges.join(" "), expected);
}

#[test]
fn each_mistake_is_named_with_its_line_and_remedy() {
    let bash = "tasks: {b: {operator: BashOperator, bash_command:";
    for (line, code, parts) in [
        (
            "tasks: {a: {dependencies: [b]}, b: {dependencies: [a]}}",
            "cycle",
            &["`a` waits for `b` waits for `a`"][..],
        ),
        (
            "tasks: {load: {}, b: {dependencies: [laod]}}",
            "unknown-dependency",
            &["did you mean `load`"],
        ),
        ("tasks: {a: {operator: x.BashOperater}}", "unknown-operator", &["`BashOperator`"]),
        ("tasks: {a: {expand: {inptu: [1, 2]}}}", "bad-value", &["`input`"]),
        ("tasks: {a: {expand: {input: 3}}}", "bad-value", &["a list"]),
        ("tasks: {a: {expand_kwargs: [{input: 1}]}}", "unsupported", &["a list of maps"]),
        (
            "tasks: {a: {operator: airflow.providers.amazon.aws.sensors.s3.S3KeySensor}}",
            "unknown-operator",
            &["load_yaml_dags"],
        ),
        ("tasks: {a: {task_group_name: g}}", "unknown-group", &["`g`"]),
        ("tasks: {a: {trigger_rule: all_sucess}}", "bad-value", &["`all_success`"]),
        ("tasks: {a: {retries: many}}", "bad-value", &["a number"]),
        ("tasks: {a: {operator: BashOperator}}", "missing-key", &["`bash_command`"]),
        ("tasks: [{task_id: a}, {task_id: a}]", "duplicate-key", &["twice"]),
        ("tasks: {a b: {}}", "bad-name", &["letters"]),
        ("timezone: Seoul", "unknown-zone", &["`Asia/Seoul`"]),
        ("schedule: 61 * * * *", "bad-schedule", &["from 0 to 59"]),
        ("schedule: [s3://bucket/table]", "bad-schedule", &["dataset"]),
        ("schedule: @daily", "yaml", &["quotes"]),
        ("start_date: 03/07/2021", "bad-date", &["ambiguous", "2021-07-03"]),
        (&format!("{bash} '{{{{ ds_nodsh }}}}'}}}}"), "unknown-name", &["`ds_nodash`"]),
        (&format!("{bash} '{{{{ ti.try_numbr }}}}'}}}}"), "unknown-name", &["`try_number`"]),
        (&format!("{bash} '{{{{ ds | nope }}}}'}}}}"), "bad-template", &["nope"]),
        (&format!("{bash} '{{{{ ds(1) }}}}'}}}}"), "bad-template", &["cannot call Python"]),
        (&format!("{bash} '{{{{ ds '}}}}"), "bad-template", &["syntax"]),
    ] {
        let tasks = if line.starts_with("tasks") { "" } else { "tasks: {a: {}}" };
        let file = Desk::new().read(&steps(&format!("{line}\n{tasks}")));
        let error = file.report.errors().next().unwrap_or_else(|| panic!("accepted: {line}"));
        assert_eq!((error.code, error.line), (code, Some(3)), "{}", file.report);
        assert!(error.suggestion.is_some() && file.dags.is_empty());
        assert_mentions(&file.report, parts);
    }
}

#[test]
fn doubtful_files_run_with_a_warning() {
    let file = Desk::new().read(
        "d:
  schedule: 0 15 * * * *
  start_date: 2021-03-01
  orientation: LR
  tasks:
    a:
      operator: BashOperator
      retires: 3
      bash_command: |
        echo one
        echo {{ params.region }}
",
    );
    let warnings: Vec<_> = file.report.warnings().map(|it| (it.code, it.line.unwrap())).collect();
    let expected = [
        ("backlog", 1),
        ("six-fields", 2),
        ("unused-key", 4),
        ("unused-key", 8),
        ("unknown-name", 11),
    ];
    assert_eq!(warnings, expected);
    assert_mentions(&file.report, &["419 runs", "did you mean `retries`"]);
    assert_eq!(file.dags.len(), 1);
}

#[test]
fn a_python_dag_says_how_to_install_airflow() {
    let (desk, mut options) = (Desk::new(), ReadOptions::default());
    options.python = Some(desk.path("no-python"));
    let file = DagFile::read(desk.write("dag.py", "from airflow import DAG"), &options);
    assert_mentions(&file.report, &["no-python", "pip install 'apache-airflow==3.3.*'"]);
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let aliases =
        (1..40).map(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect::<String>();
    let tasks = |count| (0..count).map(|n| format!("t{n}: {{}}, ")).collect::<String>();
    let long = "x".repeat(100_000);
    for (text, code) in [
        (format!("x-0: &a0 ha\n{aliases}"), "too-large"),
        (format!("d: {}{}", "[".repeat(200), "]".repeat(200)), "too-deep"),
        (steps(&format!("tasks: {{{}}}", tasks(10_001))), "too-large"),
        (
            format!(
                "d:\n  default_args: {{operator: BashOperator, bash_command: {long}}}\n  tasks: {{{}}}",
                tasks(1000)
            ),
            "too-large",
        ),
        (String::new(), "no-dag"),
    ] {
        assert_eq!(Desk::new().read(&text).report.errors().next().map(|it| it.code), Some(code));
    }
}

#[test]
fn the_yaml_in_the_docs_is_valid() {
    let blocks: Vec<_> =
        include_str!("../../../../docs/dags.md").split("```yaml\n").skip(1).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        let report = Desk::new().read(block.split("```").next().unwrap()).report;
        assert!(
            report.problems.iter().all(|it| ["missing-file", "ds-differs"].contains(&it.code)),
            "{report}"
        );
    }
}

#[test]
fn a_non_breaking_space_in_a_template_is_named() {
    let file = Desk::new().read(&steps("tasks: {a: {input: '{{\u{a0}ds }}'}}"));
    assert_mentions(file.report, &["non-breaking"]);
}
