//! The environment's secrets reach tasks, and nothing that is kept.

use super::*;
use crate::support::{entries, with_environment};

const PASSWORD: &str = "s3cr'et/Tiger";

fn has_secrets() -> bool {
    let connection = "postgres://etl:lion-Cub7@db/sales";
    let all = [
        ("DB_PASSWORD", PASSWORD),
        ("AIRFLOW_VAR_DB_PASSWORD", PASSWORD),
        ("AIRFLOW_CONN_WH", connection),
    ];
    with_environment(&all.map(|(name, value)| (name.into(), value.into())))
}

#[track_caller]
fn assert_nothing_is_kept(desk: &Desk, client: &Client) {
    let history = serde_json::to_vec(&client.by_id("run").history().wait().unwrap()).unwrap();
    let files = entries(&desk.path(".work")).into_iter().filter(|path| path.is_file());
    let kept: Vec<_> = files.map(|path| std::fs::read(path).unwrap()).chain([history]).collect();
    assert!(kept.len() >= 3, "each of two tasks has a log");
    for text in kept.iter().map(|bytes| String::from_utf8_lossy(bytes)) {
        assert!(!text.contains("Tiger") && !text.contains("Cub7"), "{text}");
    }
}

#[test]
fn a_command_gets_them_and_passes_them_on() {
    if !has_secrets() {
        return;
    }
    let desk = Desk::new();
    let (engine, result) = desk.run(
        r#"d:
  default_args: {operator: BashOperator, cwd: .}
  tasks:
    env: {bash_command: 'set -x; echo "$AUTH" > got; echo "$AUTH"', env: {AUTH: Bearer $DB_PASSWORD}}
    next: {bash_command: 'echo "{{ ti.xcom_pull("env") }}" >> got', dependencies: [env]}
    named: {bash_command: 'echo "{{ var.value.db_password }} {{ conn.wh.password }} {{ conn.wh.host }}"'}
    fails: {bash_command: 'echo "bad login $DB_PASSWORD" >&2; exit 1'}
    input: {operator: musher.Activity, activity: step, input: {auth: $DB_PASSWORD}}"#,
        json!({}),
    );
    assert_mentions(result.unwrap_err(), &["bad login ****", "secret of `"]);
    assert_eq!(crate::support::read(desk.path("got")), format!("Bearer {PASSWORD}\n").repeat(2));
    assert_eq!(desk.output(&engine, "named"), "**** **** db");
    assert_nothing_is_kept(&desk, &engine);
}

#[test]
#[ignore = "needs python3"]
fn a_function_gets_them_and_passes_them_on() {
    if !has_secrets() {
        return;
    }
    let desk = Desk::new();
    desk.write(
        "jobs.py",
        "def give(auth, ti, conn):\n  ti.xcom_push('other', conn.wh.password)\n  return {'auth': auth}\n\
         def take(ti, var):\n  print(ti.xcom_pull('give'), ti.xcom_pull(key='other')[::-1],\n    \
         ti.xcom_pull('give')['auth'] == var['value'].db_password)",
    );
    let (engine, result) = desk.run(
        "d:
  default_args: {operator: PythonOperator}
  tasks:
    give: {python_callable: jobs.give, op_args: ['$DB_PASSWORD']}
    take: {python_callable: jobs.take, dependencies: [give]}",
        json!({}),
    );
    result.unwrap();
    assert_eq!(desk.output(&engine, "take"), "{'auth': \"****\"} 7buC-noil True");
    assert_nothing_is_kept(&desk, &engine);
}

#[test]
fn a_password_that_is_an_ordinary_word_leaves_other_values_as_they_are() {
    if !with_environment(&[("POSTGRES_PASSWORD".into(), "airflow".into())]) {
        return;
    }
    let desk = Desk::new();
    let task = "{operator: BashOperator, bash_command: 'echo /opt/air\"\"flow/x.csv'}";
    let (engine, _) = desk.run(&format!("d: {{tasks: {{a: {task}}}}}"), json!({}));
    assert_mentions(engine.by_id("run").history().wait().unwrap(), &["/opt/airflow/x.csv"]);
}
