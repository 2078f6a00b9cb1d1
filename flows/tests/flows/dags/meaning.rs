//! That a file means what it does to dag-factory, or that `check` says otherwise.
//!
//! `differential` compares with the real thing. These need only Rust.

use super::*;

/// Cargo sets it to `musher-flows` for every test.
const SET: &str = "CARGO_PKG_NAME";

fn stored(text: &str) -> Value {
    json!(Desk::new().dag(text))
}

fn codes(file: &DagFile) -> Vec<(&'static str, usize)> {
    file.report.problems.iter().map(|it| (it.code, it.line.unwrap())).collect()
}

#[test]
fn what_a_task_is_launched_with_is_stored_by_reference() {
    let text = "d:
  params: {p: $NAME}
  user_defined_macros: {m: [$NAME]}
  tasks:
    a: {operator: BashOperator, bash_command: echo $NAME, env: {A: Bearer $NAME}, cwd: $NAME}
    b: {operator: PythonOperator, python_callable: j.f, op_args: [$NAME], op_kwargs: {k: '$NAME'}}
    c: {decorator: task, python_callable: j.f, key: $NAME, params: {q: $NAME}}
    d: {operator: musher.Activity, activity: step, input: {$NAME: [$NAME]}}
    e: {operator: musher.Oozie, application: app, properties: {k: $NAME}}";
    let stored = stored(&text.replace("NAME", SET)).to_string();
    assert_eq!(stored.matches(SET).count(), 12, "{stored}");
    assert!(!stored.contains(&std::env::var(SET).unwrap()), "{stored}");
}

#[test]
fn a_setting_takes_its_variable_at_once_and_an_unset_one_is_reported_outside_a_command() {
    let file = Desk::new().read(&format!(
        "d:
  tasks:
    a:
      operator: BashOperator
      owner: team-${{{SET}}}
      bash_command: for day in 1 2; do echo $day; done
      env: {{Q: 'select $1, ${{{{ ds }}}}'}}
      cwd: $MUSHER_NEVER_SET"
    ));
    assert_eq!(codes(&file), [("unset-variable", 8)]);
    assert_eq!(json!(file.dags[0])["tasks"][0]["owner"], "team-musher-flows");
}

#[test]
fn defaults_merge_as_they_do_in_dag_factory() {
    let desk = Desk::new();
    desk.write("defaults.yml", "tags: [z]\ndefault_args: {retries: 1, env: {LOST: x}, owner: ada}");
    desk.write("a/b/defaults.yaml", "tags: [y]\ndefault_args: {retries: 2}");
    let file = desk.write(
        "a/b/c/dag.yml",
        "default:
  params: {db: {host: prod, port: 1}, list: [1]}
  default_args: {env: {REGION: eu}}
d:
  params: {db: {port: 2}, list: [2]}
  default_args: {env: {TABLE: sales}}
  tasks: {t: {operator: BashOperator, bash_command: env}}",
    );
    let dag = json!(DagFile::read(file, &ReadOptions::default()).choose(None).unwrap());
    let db = json!({"host": "prod", "port": 2, "__order__": ["port", "host"]});
    assert_eq!(dag["about"]["params"], json!({"db": db, "list": [2]}));
    assert_eq!(dag["about"]["tags"], json!(["y", "z", "dagfactory"]));
    let task = &dag["tasks"][0];
    assert_eq!(task["operator"]["bash"]["env"], json!({"REGION": "eu", "TABLE": "sales"}));
    assert_eq!((&task["retries"]["count"], &task["owner"]), (&json!(2), &json!("ada")));
}

#[test]
fn scalars_keys_and_types_are_pyyamls() {
    let kind = |kind: &str, value: Value| json!({"__kind__": kind, "value": value});
    for (written, value) in [
        ("[0644, 10_000, 1:30, 0o7, 1e3, 1.0e+3]", json!([420, 10_000, 90, "0o7", "1e3", 1000.0])),
        ("[NO, y, '~', ~]", json!([false, "y", "~", null])),
        ("2021-03-07", kind("date", json!("2021-03-07"))),
        ("{404: skip}", kind("map", json!([[404, "skip"]]))),
        ("{__type__: datetime.timedelta, seconds: 2}", kind("timedelta", json!(2_000_000))),
    ] {
        let dag = stored(&steps(&format!("params: {{p: {written}}}\ntasks: {{a: {{}}}}")));
        assert_eq!(dag["about"]["params"]["p"], value, "{written}");
    }
}

#[test]
fn a_keyed_result_orders_its_tasks() {
    let dag = stored(
        "d:
  default_args: {decorator: airflow.decorators.task, python_callable: jobs.f}
  tasks: {note: {value: \"+totals['rows']\"}, totals: {multiple_outputs: true}}",
    );
    let (note, totals) = (&dag["tasks"][0], &dag["tasks"][1]);
    assert_eq!(note["upstream"], json!([1]));
    assert_eq!(note["operator"]["python"]["result_keys"], json!({"value": "rows"}));
    assert_eq!(totals["multiple_outputs"], true);
    assert_eq!(totals["operator"]["python"]["arguments"]["op_kwargs"], json!({}));
}

#[test]
fn an_empty_group_keeps_the_order_around_it() {
    let file = Desk::new().read(&steps(
        "task_groups: {one: {dependencies: [first]}, two: {dependencies: [one]}}
tasks: {first: {}, last: {dependencies: [two]}}",
    ));
    assert_eq!(json!(file.dags[0])["tasks"][1]["upstream"], json!([0]));
    assert_eq!(codes(&file), [("differs", 3), ("differs", 4)]);
}

#[test]
fn a_task_keeps_dates_that_are_narrower_than_its_dags() {
    let dag = stored(&steps(
        "start_date: 2021-03-07
schedule: None
tasks:
  early: {start_date: 2021-01-01 00:00:00}
  late: {start_date: 2021-04-01 00:00:00, end_date: 2021-05-01T09:00:00+09:00}",
    ));
    let span = |at: usize| json!([dag["tasks"][at]["start"], dag["tasks"][at]["end"]]);
    assert_eq!(span(0), json!([null, null]));
    assert_eq!(span(1), json!(["2021-04-01T00:00:00Z", "2021-05-01T00:00:00Z"]));
}

#[test]
fn a_zone_that_dag_factory_would_pass_over_is_heeded_with_a_warning() {
    let file = Desk::new().read(
        "d:
  schedule: None
  timezone: Asia/Seoul
  default_args: {start_date: 2021-03-07}
  tasks: {a: {operator: EmptyOperator}}",
    );
    assert_eq!(file.dags[0].timetable().start, at("2021-03-06T15:00:00Z"));
    assert_eq!(codes(&file), [("differs", 3)]);
}

#[test]
fn no_key_that_changes_behaviour_is_passed_over_in_silence() {
    for (setting, code) in [
        ("on_execute_callback: jobs.page", "unsupported"),
        ("on_skipped_callback_name: page", "unsupported"),
        ("on_failure_callback: airflow.providers.slack.notify", "unsupported"),
        ("run_as_user: etl", "unsupported"),
        ("pre_execute: jobs.lock", "unsupported"),
        ("input: {__type__: pathlib.Path}", "unsupported"),
        ("sla: 1h", "differs"),
        ("queue: gpu", "differs"),
        ("outlets: [s3://a/b]", "differs"),
        ("do_xcom_push: 'false'", "differs"),
    ] {
        let in_task = steps(&format!("tasks: {{a: {{{setting}}}}}"));
        let in_defaults =
            steps("tasks: {a: {}}") + &format!("\ndefault: {{default_args: {{{setting}}}}}");
        for (text, line) in [(in_task, 3), (in_defaults, 4)] {
            let file = Desk::new().read(&text);
            assert_eq!(codes(&file)[0], (code, line), "{text}");
            assert_eq!(file.dags.is_empty(), code == "unsupported");
        }
    }
    let harmless = "tasks: {a: {email: [a@example.com], email_on_failure: no, sla: null}}";
    assert_eq!(codes(&Desk::new().read(&steps(harmless))), []);
}

#[test]
fn a_broken_dag_spoils_no_other_in_its_file() {
    for broken in [
        "{tasks: {a: {operator: Nothing}}}",
        "{tasks: {a: {operator: EmptyOperator, owner: x, owner: y}}}",
        "{tasks: {a: {operator: EmptyOperator, params: {p: !odd 1}}}}",
        "{schedule: never ever, tasks: {a: {operator: EmptyOperator}}}",
        "just text",
    ] {
        let file = Desk::new().read(&format!("broken: {broken}\n{}", steps("tasks: {a: {}}")));
        assert_eq!(file.dags.iter().map(Dag::id).collect::<Vec<_>>(), ["d"], "{broken}");
        assert_eq!(file.report.errors().next().unwrap().line, Some(1));
        assert!(file.choose(Some("d")).is_ok() && file.choose(None).is_err());
    }
}

#[test]
fn an_oozie_applications_problems_are_shown_at_its_task() {
    let desk = Desk::new();
    desk.write(
        "app/workflow.xml",
        "<workflow-app xmlns='uri:oozie:workflow:0.5' name='a'>
           <start to='nowhere'/><end name='end'/>
         </workflow-app>",
    );
    let file = desk.read("d:\n  tasks: {a: {operator: musher.Oozie, application: app}}");
    assert_mentions(&file.report, &["workflow.xml:2", "nowhere", "dag.yml:2"]);
    assert_eq!(file.dags.len(), 1);
}
