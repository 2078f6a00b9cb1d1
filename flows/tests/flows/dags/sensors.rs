//! Tasks that wait.

use musher::Status;

use super::*;
use crate::server::serve;
use crate::support::entries;

fn events(client: &Client) -> usize {
    client.by_id("run").history().wait().unwrap().events().len()
}

#[test]
fn looking_for_a_file_records_nothing_and_outlasts_a_crash() {
    let desk = Desk::new();
    let test = desk.started(&tasks("a: {operator: FileSensor, filepath: 'in/{{ ds }}*.csv'}"));
    test.advance(MINUTE).unwrap();
    let before = events(&test);
    desk.write("in/2021-03-06.csv", "");
    desk.write("in/.2021-03-07.csv", "");
    test.advance(100 * MINUTE).unwrap();
    assert_eq!((events(&test), &*states(&test)), (before, "a:running"));
    assert_mentions(node(&test, "run", "a").message.unwrap(), &["in/2021-03-07*.csv"]);
    assert!(!desk.path(".work").exists());

    test.crash().unwrap();
    desk.write("in/2021-03-07.part1.csv", "");
    test.advance(MINUTE).unwrap();
    assert_eq!(states(&test), "a:succeeded");
}

#[test]
fn a_timeout_fails_with_no_retry_or_skips_if_it_is_soft() {
    let desk = Desk::new();
    let test = desk.started(&tasks(
        "hard: {operator: FileSensor, filepath: none, timeout: 90, retries: 3}
         soft: {operator: FileSensor, filepath: none, timeout: 90, soft_fail: true}
         next: {operator: EmptyOperator, dependencies: [soft]}",
    ));
    test.advance(89 * SECOND).unwrap();
    assert_eq!(states(&test), "hard:running soft:running next:pending");
    test.advance(2 * SECOND).unwrap();
    assert_eq!(states(&test), "hard:failed soft:skipped next:skipped");
    assert_mentions(result(&test).unwrap_err(), &["`timeout` of 1m 30s"]);
}

#[test]
fn a_file_that_comes_just_before_the_timeout_is_found() {
    let desk = Desk::new();
    let test = desk.started(&tasks("a: {operator: FileSensor, filepath: late, timeout: 90}"));
    test.advance(80 * SECOND).unwrap();
    desk.write("late", "");
    test.advance(11 * SECOND).unwrap();
    assert_eq!(states(&test), "a:succeeded");
}

#[test]
fn the_time_sensors_end_at_their_times() {
    let desk = Desk::new();
    let test = desk.code().test().unwrap();
    let midnight = at("2099-03-07T00:00:00Z");
    test.advance(midnight.since(test.now())).unwrap();
    let dag = desk.dag(&tasks(
        "date: {operator: DateTimeSensor, target_time: '{{ ds }}T04:00:00+02:00'}
         time: {operator: TimeSensor, target_time: '03:00'}
         delta: {operator: TimeDeltaSensor, delta: 4h}
         wait: {operator: WaitSensor, time_to_wait: 5}",
    ));
    test.start(DAG, "run", dag.manual_run(midnight, midnight)).wait().unwrap();
    result(&test).unwrap();
    let minutes = |it: Node| it.ended_at.unwrap().since(midnight).as_secs() / 60;
    assert_eq!(
        nodes(&test, "run").into_iter().map(minutes).collect::<Vec<_>>(),
        [120, 180, 240, 5]
    );
}

#[test]
fn a_request_is_repeated_while_it_is_not_found_and_fails_on_other_errors() {
    let mut misses = 0..3;
    let (url, seen) = serve(move |line| match line {
        _ if line.contains("broken") => (500, Value::Null),
        _ => (misses.next().map_or(200, |_| 404), Value::Null),
    });
    let desk = Desk::new();
    let test = desk.started(&tasks(&format!(
        "a: {{operator: HttpSensor, endpoint: '{url}/ready', request_params: {{day: '{{{{ ds }}}} &', id: [1, true], none: null}}}}
         b: {{operator: HttpSensor, endpoint: '{url}/broken', dependencies: [a]}}"
    )));
    assert_mentions(result(&test).unwrap_err(), &["answered 500"]);
    let lines: Vec<_> = seen.lock().unwrap().iter().map(|it| it.0.clone()).collect();
    assert_eq!(
        lines,
        [&["GET /ready?day=2021-03-07+%26&id=1&id=True"; 4][..], &["GET /broken"]].concat()
    );
}

#[test]
fn commands_and_functions_are_repeated_in_one_folder() {
    let desk = Desk::new();
    let check = "def ready(path):\n    with open(path, 'a') as f:\n        f.write('x')\n        \
                 return f.tell() >= 5\n";
    desk.write("checks.py", check);
    let count = desk.path("python").display().to_string();
    let text = tasks(&format!(
            "a: {{operator: BashSensor, poke_interval: 0.05, cwd: ., bash_command: 'printf x >> bash; test $(wc -c < bash) -ge 5'}}
             b: {{operator: PythonSensor, poke_interval: 0.05, python_callable: checks.ready, op_args: [{count}]}}
             c: {{operator: BashSensor, bash_command: exit 3, retry_exit_code: 4}}"
        ));
    let (engine, result) = desk.run(&text, json!({}));
    assert!(result.is_err());
    assert_eq!(states(&engine), "a:succeeded b:succeeded c:failed");
    let looks = |name| crate::support::read(desk.path(name));
    assert_eq!([looks("bash"), looks("python")], ["xxxxx"; 2]);
    assert_eq!(entries(&desk.path(".work")).iter().filter(|it| it.is_file()).count(), 3);
    // The same tasks record as much when their first look is their last.
    let (at_once, _) = desk.run(&text, json!({}));
    assert_eq!(events(&engine), events(&at_once));
}

const OTHER: &str = "\nother:\n  tasks:\n    work: {operator: musher.Activity, activity: step, \
                     input: {seconds: 600, fails: '{{ dag_run.conf.get(\"fails\") }}'}}";

#[test]
fn a_task_of_another_dag_is_awaited_for_the_shifted_date() {
    let desk = Desk::new();
    let sensor = "a: {operator: ExternalTaskSensor, external_dag_id: other, \
                  external_task_id: work, execution_delta: 1h}";
    let file = desk.read(&(tasks(sensor) + OTHER));
    let (test, other) = (desk.code().test().unwrap(), file.choose(Some("other")).unwrap());
    start(&test, "run", file.choose(Some("d")).unwrap(), json!({}));
    for (date, state) in
        [("2021-03-07T15:31:00Z", "running"), ("2021-03-07T14:31:00Z", "succeeded")]
    {
        let run = other.manual_run(at(date), test.now());
        test.start(DAG, format!("other@{date}"), run).wait().unwrap();
        test.advance(12 * MINUTE).unwrap();
        assert_eq!(states(&test), format!("a:{state}"));
    }
}

#[test]
fn a_trigger_starts_one_run_with_its_values_and_can_wait_for_it() {
    let desk = Desk::new();
    let trigger = "operator: TriggerDagRunOperator, trigger_dag_id: other";
    let text = tasks(&format!(
        "a: {{{trigger}, logical_date: '{{{{ ds }}}}', wait_for_completion: true}}
         b: {{{trigger}, logical_date: '{{{{ ds }}}}', skip_when_already_exists: true, dependencies: [a]}}
         c: {{{trigger}, conf: {{fails: true}}, wait_for_completion: true}}"
    ));
    let (file, test) = (desk.read(&(text + OTHER)), desk.code().test().unwrap());
    let other = file.choose(Some("other")).unwrap();
    test.define_schedule(other.schedule(test.now())).wait().unwrap();
    start(&test, "run", file.choose(Some("d")).unwrap(), json!({}));
    test.advance(5 * MINUTE).unwrap();
    assert_eq!(states(&test), "a:running b:pending c:running");
    test.crash().unwrap();
    assert!(result(&test).is_err());
    assert_eq!(states(&test), "a:succeeded b:skipped c:failed");
    let runs = test.list(test.schedule("other").runs(), 10).wait().unwrap().runs;
    let mut statuses: Vec<_> = runs.iter().map(|it| it.status == Status::Completed).collect();
    statuses.sort();
    assert_eq!(statuses, [false, true]);
}

#[test]
fn triggers_that_begin_together_each_start_a_run_of_their_own() {
    let desk = Desk::new();
    let text = tasks(
        "a: {operator: TriggerDagRunOperator, partial: {trigger_dag_id: other, reset_dag_run: true}, \
         expand: {conf: [{n: 1}, {n: 2}, {n: 3}, {n: 4}]}}",
    );
    let (file, test) = (desk.read(&(text + OTHER)), desk.code().test().unwrap());
    test.define_schedule(file.choose(Some("other")).unwrap().schedule(test.now())).wait().unwrap();
    start(&test, "run", file.choose(Some("d")).unwrap(), json!({}));
    test.advance(60 * MINUTE).unwrap();
    assert_eq!(states(&test), "a:succeeded");
    let runs = test.list(test.schedule("other").runs(), 10).wait().unwrap().runs;
    assert_eq!(runs.iter().filter(|it| it.previous.is_none()).count(), 4);
}

#[test]
fn soft_fail_skips_for_a_failed_state_and_not_for_a_wrong_name() {
    let desk = Desk::new();
    let soft = "operator: ExternalTaskSensor, external_dag_id: other, soft_fail: true";
    let text = tasks(&format!(
        "a: {{{soft}, failed_states: [failed]}}
         b: {{{soft}, external_task_id: wrok}}
         c: {{operator: HttpSensor, endpoint: x, http_conn_id: typo, soft_fail: true}}"
    ));
    let (file, test) = (desk.read(&(text + OTHER)), desk.code().test().unwrap());
    let date = "2021-03-07T15:31:00Z";
    let mut run = file.choose(Some("other")).unwrap().manual_run(at(date), test.now());
    run.conf.insert("fails".into(), true.into());
    test.start(DAG, format!("other@{date}"), run).wait().unwrap();
    start(&test, "run", file.choose(Some("d")).unwrap(), json!({}));
    test.advance(15 * MINUTE).unwrap();
    assert_eq!(states(&test), "a:skipped b:failed c:failed");
}
