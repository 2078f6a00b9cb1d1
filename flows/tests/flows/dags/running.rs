//! Order, failure, time and reruns, on the virtual clock.

use musher::testing::crash_everywhere;
use musher::{Status, Workflow};
use musher_flows::dag::rerun;
use musher_flows::oozie::{Oozie, Settings};

use super::*;

fn clear(test: &TestEngine, id: &str, tasks: &[&str]) -> Result<Vec<String>, Error> {
    let (client, tasks) =
        (test.client(), tasks.iter().map(ToString::to_string).collect::<Vec<_>>());
    rerun(&client, id, tasks).wait()
}

#[test]
fn rules_decide_what_follows_a_failure_and_only_the_last_tasks_count() {
    let text = steps(
        "tasks:
  a: {input: {fails: true}}
  b: {dependencies: [a]}
  alarm: {dependencies: [b], trigger_rule: one_failed}
  quiet: {dependencies: [a], trigger_rule: all_skipped}",
    );
    let desk = Desk::new();
    crash_everywhere(|| {
        let test = desk.started(&text);
        result(&test).unwrap();
        assert_eq!(states(&test), "a:failed b:upstream_failed alarm:succeeded quiet:skipped");
    });
    let test = desk.started(&format!("{text}\n    c: {{dependencies: [a]}}"));
    assert_mentions(result(&test).unwrap_err(), &["task `a` failed: no luck"]);
}

#[test]
fn retries_wait_from_the_end_of_a_try() {
    let elapsed = |settings| {
        let task = format!(
            "input: {{seconds: 1, fails: '{{{{ ti.try_number < 4 }}}}'}}, retries: 3, {settings}"
        );
        let test = Desk::new().started(&steps(&format!("tasks: {{a: {{{task}}}}}")));
        result(&test).unwrap();
        test.elapsed().as_secs() - 4
    };
    assert_eq!(elapsed(""), 900);
    assert!((700..1400).contains(&elapsed("retry_delay: 100, retry_exponential_backoff: true")));
    assert_eq!(elapsed("retry_delay: 100, retry_exponential_backoff: 3, max_retry_delay: 50"), 150);
}

#[test]
fn timeouts_fail_a_try_or_the_run() {
    let test = Desk::new().started(&steps(
        "tasks: {a: {input: {seconds: 60}, execution_timeout: 5s, retries: 1, retry_delay: 1}}",
    ));
    result(&test).unwrap_err();
    assert_eq!((test.elapsed(), states(&test)), (11 * SECOND, "a:failed".into()));

    let test = Desk::new().started(&steps(
        "dagrun_timeout: 5s\ntasks: {a: {input: {seconds: 60}}, b: {dependencies: [a]}}",
    ));
    assert_mentions(result(&test).unwrap_err(), &["dagrun_timeout"]);
    assert_eq!((test.elapsed(), states(&test)), (5 * SECOND, "a:killed b:killed".into()));
}

#[test]
fn a_cancelled_run_stops_its_tasks_and_can_be_rerun() {
    let desk = Desk::new();
    let test = desk.started(&steps("tasks: {a: {input: {seconds: 60}, retries: 3}, b: {dependencies: [a], trigger_rule: all_done}}"));
    test.advance(SECOND).unwrap();
    test.by_id("run").cancel().wait().unwrap();
    assert!(matches!(result(&test), Err(Error::Unsuccessful { status: Status::Cancelled, .. })));
    assert_eq!(states(&test), "a:killed b:pending");
    assert_eq!(clear(&test, "run", &[]).unwrap(), ["a", "b"]);
    result(&test).unwrap();
}

#[test]
fn a_run_keeps_to_its_limit_and_takes_higher_priorities_first() {
    let test = Desk::new().started(&steps(
        "max_active_tasks: 1\ntasks: {a: {input: {seconds: 10}}, b: {input: {seconds: 10}, priority_weight: 2}}",
    ));
    test.advance(SECOND).unwrap();
    assert_eq!(states(&test), "a:pending b:running");
}

#[test]
fn a_pool_is_shared_between_runs_and_outlives_a_terminated_holder() {
    let desk = Desk::new();
    let dag = |slots, priority| {
        let task = format!(
            "input: {{seconds: 10}}, pool: db, pool_slots: {slots}, priority_weight: {priority}"
        );
        desk.dag(&steps(&format!("pools: {{db: 3}}\ntasks: {{a: {{{task}}}}}")))
    };
    let test = desk.code().test().unwrap();
    let began = test.now();
    for (id, slots, priority) in
        [("first", 2, 1), ("small", 1, 1), ("late", 3, 1), ("urgent", 2, 9)]
    {
        start(&test, id, &dag(slots, priority), json!({}));
        test.advance(SECOND).unwrap();
    }
    test.drop_futures().unwrap();
    test.by_id("first").terminate("enough").wait().unwrap();
    test.advance(60 * SECOND).unwrap();
    let start_of = |id| node(&test, id, "a").started_at.unwrap().since(began).as_secs();
    assert_eq!(["small", "urgent", "late"].map(start_of), [1, 4, 14]);
}

#[test]
fn a_task_can_be_a_workflow_and_its_result_is_passed_on() {
    let desk = Desk::new();
    let shout = |_, text: String| async move { Ok(text.to_uppercase()) };
    let test = desk.code().workflow(Workflow::new("shout"), shout).test().unwrap();
    let dag = desk.dag(&steps(
        r#"tasks:
  a: {operator: musher.Workflow, workflow: shout, input: "day {{ ds }}"}
  b: {dependencies: [a], input: {fails: "{{ ti.xcom_pull(task_ids='a') != 'DAY 2021-03-07' }}"}}"#,
    ));
    start(&test, "run", &dag, json!({})).result().wait().unwrap();
    assert!(node(&test, "run", "a").child.is_some());
}

#[test]
fn a_rerun_repeats_a_task_and_what_follows_it_as_the_file_now_is() {
    let text = |fails| {
        steps(&format!(
            "tasks: {{a: {{}}, b: {{dependencies: [a], input: {{fails: {fails}}}}}, c: {{dependencies: [b]}}}}"
        ))
    };
    let desk = Desk::new();
    let test = desk.started(&text(true));
    result(&test).unwrap_err();
    let first = node(&test, "run", "a");
    test.advance(SECOND).unwrap();
    desk.dag(&text(false));
    assert_eq!(clear(&test, "run", &[]).unwrap(), ["b", "c"]);
    result(&test).unwrap();
    assert_eq!(node(&test, "run", "a"), first);
    assert_mentions(clear(&test, "run", &[]).unwrap_err(), &["name the tasks"]);
    assert_mentions(clear(&test, "run", &["d"]).unwrap_err(), &["no task `d`"]);
    assert_eq!(clear(&test, "run", &["a"]).unwrap(), ["a", "b", "c"]);
}

#[test]
fn a_rerun_of_an_open_run_restarts_what_is_running() {
    let test = Desk::new().started(&steps(
        "tasks: {a: {input: {seconds: 10}}, b: {dependencies: [a], input: {seconds: 10}}}",
    ));
    test.advance(15 * SECOND).unwrap();
    assert_eq!(clear(&test, "run", &["a"]).unwrap(), ["a", "b"]);
    test.advance(SECOND).unwrap();
    test.drop_futures().unwrap();
    assert_eq!(states(&test), "a:running b:pending");
    result(&test).unwrap();
    assert_eq!(test.elapsed(), 35 * SECOND);
}

#[test]
fn a_rerun_releases_the_dates_that_depend_on_it() {
    let desk = Desk::new();
    let dag = desk.dag(&steps(
        "schedule: '@daily'\nstart_date: 2029-12-30\ntasks:
  a: {depends_on_past: true, input: {fails: \"{{ ds == '2029-12-30' and ti.try_number == 1 }}\"}}
catchup: true",
    ));
    let test = desk.code().test().unwrap();
    test.define_schedule(dag.schedule(test.now())).wait().unwrap();
    let count = || {
        test.advance(SECOND).unwrap();
        test.list(test.schedule("d").runs().status(Status::Completed), 10)
            .wait()
            .unwrap()
            .runs
            .len()
    };
    assert_eq!(count(), 0);
    clear(&test, "d@2029-12-30T00:00:00Z", &[]).unwrap();
    assert_eq!(count(), 2);
}

#[test]
fn an_oozie_application_is_scheduled_with_each_date_as_a_property() {
    let desk = Desk::new();
    desk.write(
        "app/workflow.xml",
        r#"<workflow-app xmlns="uri:oozie:workflow:1.0" name="import"><start to="which"/>
        <decision name="which"><switch>
          <case to="stop">${day eq "2029-12-30"}</case><default to="end"/>
        </switch></decision>
        <kill name="stop"><message>no data for ${day}</message></kill><end name="end"/>
        </workflow-app>"#,
    );
    let dag = desk.dag(
        "d:
  schedule: '@daily'
  start_date: 2029-12-30
  catchup: true
  tasks: {a: {operator: musher.Oozie, application: app, properties: {day: '{{ ds }}'}}}",
    );
    let oozie = Oozie::new(desk.workspace(), Settings::default());
    let test = oozie.register(desk.code()).test().unwrap();
    test.define_schedule(dag.schedule(test.now())).wait().unwrap();
    test.advance(SECOND).unwrap();
    let result = |day| test.by_id(format!("d@2029-12-{day}T00:00:00Z")).result().wait();
    assert_mentions(result(30).unwrap_err(), &["no data for 2029-12-30"]);
    result(31).unwrap();
}

#[test]
fn a_fork_goes_on_from_the_tasks_that_had_ended() {
    let tasks = "pools: {p: 1}\ntasks: {a: {pool: p}, b: {dependencies: [a], input: {seconds: 5}}, \
                 c: {dependencies: [b], pool: p}}";
    let test = Desk::new().started(&steps(tasks));
    result(&test).unwrap();
    let history = test.by_id("run").history().wait().unwrap();
    let is_child = |it: &musher::Event| matches!(it.kind, musher::EventKind::ChildCalled { .. });
    let before_c = history.events().iter().rposition(is_child).unwrap() as u32;
    test.by_id("run").fork(before_c, "copy").wait().unwrap().result().wait().unwrap();
    assert_eq!(node(&test, "copy", "b"), node(&test, "run", "b"));
}

#[test]
fn a_task_leaves_its_log_and_nothing_else() {
    let desk = Desk::new();
    let text = tasks("a: {operator: BashOperator, bash_command: echo done}");
    let (engine, result) = desk.run(&text, json!({}));
    result.unwrap();
    let left = crate::support::entries(&desk.path(".work"));
    assert_eq!(left.iter().filter(|it| it.is_file()).count(), 1, "{left:?}");
    assert_eq!(desk.output(&engine, "a"), "done");
}

#[test]
fn a_long_log_keeps_its_beginning_and_its_end() {
    let desk = Desk::new();
    let command = "echo first; yes $(printf %0999d 0) | head -n 70000; echo last";
    let text = tasks(&format!("a: {{operator: BashOperator, bash_command: '{command}'}}"));
    let (engine, result) = desk.run(&text, json!({}));
    result.unwrap();
    let log = node(&engine, "run", "a").logs.pop().unwrap();
    let read = |offset| desk.workspace().read_log("run", &log, offset, 4000).unwrap();
    let start = read(0);
    assert!(start.size <= 32 << 20 && start.text.contains("first\n"), "{}", start.size);
    assert!(read(start.size - 100).text.ends_with("0\nlast\n"));
}

#[test]
fn a_task_that_is_killed_hints_at_memory() {
    let text = tasks("a: {operator: BashOperator, bash_command: kill -9 $$}");
    assert_mentions(Desk::new().run(&text, json!({})).1.unwrap_err(), &["memory"]);
}
