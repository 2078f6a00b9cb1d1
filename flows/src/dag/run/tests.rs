//! The workflow's rules for Python files, with a stand-in for Airflow's runner and a virtual clock.

use std::sync::Arc;
use std::time::Duration;

use musher::schedule::Timetable;
use musher::testing::TestEngine;
use musher::{Attempt, Engine, Error, Failure, Queue};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::attempt::PROGRAMS_QUEUE;
use super::contract::{CALLBACK, Callback, INSTANCES, PUSH, Push, TASK, TRIGGER, Turn, TurnEnd};
use super::{DAG, POOLS, past, rerun, run_dag};
use crate::dag::Dag;
use crate::launch::Logged;

const SECOND: Duration = Duration::from_secs(1);

struct Rig {
    engine: TestEngine,
    dag: Dag,
    /// What the stand-ins were asked to do.
    calls: Arc<Mutex<Vec<String>>>,
}

/// A task has the model's keys, but `after` names its upstream, and `params` tell the stand-in what
/// to do: `seconds`, `length`, `follows`, `pokes`, `defers`, and `fails`, for which indexes of a
/// first try.
fn rig(settings: Value, tasks: &[(&str, Value)]) -> Rig {
    let merged = |mut base: Value, over: &Value| {
        base.as_object_mut().unwrap().extend(over.as_object().unwrap().clone());
        base
    };
    let position = |name: &Value| tasks.iter().position(|task| *name == task.0).unwrap();
    let task = |(id, own): &(&str, Value)| {
        let upstream: Vec<_> =
            own["after"].as_array().into_iter().flatten().map(position).collect();
        let base = json!({
            "id": id, "upstream": upstream, "rule": "all_success", "priority": 1, "owner": "",
            "operator": {"airflow": {"name": "@task", "has_callbacks": true}},
            "retries": {"count": 0, "delay": SECOND}, "params": {}, "pushes_result": true,
        });
        merged(base, own)
    };
    let start = "2029-12-29T00:00:00Z".parse().unwrap();
    let base = json!({
        "about": {"id": "d", "file": "/none.py", "tags": [], "params": {}, "constants": {}},
        "timetable": Timetable::new("@daily".parse().unwrap(), start),
        "states_catchup": true, "begins_paused": false, "depends_on_past": false,
        "max_active_runs": 16, "max_active_tasks": 16,
        "tasks": tasks.iter().map(task).collect::<Vec<_>>(),
    });
    let calls = Arc::new(Mutex::new(Vec::new()));
    let (turns, callbacks) = (calls.clone(), calls.clone());
    let builder = POOLS
        .register(Engine::builder())
        .enable_schedules()
        .workflow(DAG, run_dag)
        .activity(super::programs::TIDY, |_, _| Ok(()))
        .activity(past::FIND_PAST, past::find)
        .job(past::AWAIT_PAST, past::job())
        .queue(Queue::new(PROGRAMS_QUEUE).concurrency(32))
        .activity(TASK, move |attempt, Logged { input, .. }| {
            let index = input.scope.map_index.map(|index| format!("[{index}]"));
            turns.lock().push(input.scope.task.id.clone() + &index.unwrap_or_default());
            take_turn(attempt, input)
        })
        .activity(TRIGGER, |attempt, _| attempt.sleep(100 * SECOND).map(|()| json!("fired")))
        .activity(CALLBACK, move |_, Logged { input, .. }| {
            callbacks.lock().push(match input {
                Callback::Task { turn, will_retry, .. } => {
                    format!(
                        "{} of {}",
                        if will_retry { "retry" } else { "failure" },
                        turn.scope.task.id
                    )
                }
                Callback::Dag { reason, .. } => reason,
            });
            Ok(())
        });
    Rig {
        engine: builder.test().unwrap(),
        dag: serde_json::from_value(merged(base, &settings)).unwrap(),
        calls,
    }
}

fn take_turn(attempt: &Attempt, turn: Turn) -> Result<TurnEnd, Failure> {
    let (scope, params) = (&turn.scope, Value::from(turn.scope.task.params.clone()));
    attempt.sleep(SECOND * params["seconds"].as_u64().unwrap_or(0) as u32)?;
    let push = |key: &str, value: &Value, length: Option<u64>| {
        let push = Push {
            task: scope.task.id.clone(),
            map_index: scope.map_index,
            try_number: scope.try_number,
            key: key.into(),
            value: value.to_string().into(),
            length: length.map(|it| it as u32),
        };
        attempt.client().by_id(attempt.run_id()).update(PUSH, push).wait()
    };
    let index = json!(scope.map_index.map_or(-1, i64::from));
    if params["fails"].as_array().is_some_and(|it| it.contains(&index)) && scope.try_number == 1 {
        return Err(Failure::new("killed"));
    }
    if u64::from(turn.reschedules) < params["pokes"].as_u64().unwrap_or(0) {
        return Ok(TurnEnd::Rescheduled {
            until: turn.began_at + 60 * SECOND * (turn.reschedules + 1),
        });
    }
    if params["defers"] == true && turn.resume.is_none() {
        return Ok(TurnEnd::Deferred { trigger: Value::Null });
    }
    if let Some(followed) = params["follows"].get(scope.map_index.unwrap_or(0) as usize) {
        push("skipmixin_key", &json!({"followed": followed}), None)?;
    }
    push("return_value", &index, params["length"].as_u64())?;
    Ok(TurnEnd::Succeeded { outlets: None })
}

impl Rig {
    fn run(&self) -> Result<(), Error> {
        let now = self.engine.now();
        self.engine.run(DAG, "run", self.dag.manual_run(now, now)).wait()
    }

    /// Each instance with its state, as in `a:success b[0]:failed`.
    fn states(&self, id: &str) -> String {
        let instances = self.engine.by_id(id).query(INSTANCES, None).wait().unwrap();
        let words = instances.into_iter().map(|it| {
            let index = it.id.map_index.map(|index| format!("[{index}]")).unwrap_or_default();
            format!("{}{index}:{}", it.id.task, it.state.as_deref().unwrap_or("none"))
        });
        words.collect::<Vec<_>>().join(" ")
    }

    fn take_calls(&self) -> String {
        std::mem::take(&mut *self.calls.lock()).join(" ")
    }
}

#[track_caller]
fn assert_ends(tasks: &[(&str, Value)], succeeds: bool, states: &str) -> Rig {
    let rig = rig(json!({}), tasks);
    let result = rig.run();
    assert_eq!(rig.states("run"), states);
    assert_eq!(result.is_ok(), succeeds, "{result:?}");
    rig
}

fn over(source: &str, group: Option<&str>) -> Value {
    json!({"group": group, "length": {"of": source}, "sources": [source]})
}

#[test]
fn mapped_tasks_chain_and_combine_their_lengths() {
    let lengths = json!([{"of": "each"}, {"fixed": 1}]);
    let with = |kind: &str| json!({"length": {kind: lengths}, "sources": ["each"]});
    assert_ends(
        &[
            ("list", json!({"params": {"length": 2}})),
            ("each", json!({"after": ["list"], "expansion": over("list", None)})),
            ("zip", json!({"after": ["each"], "expansion": with("shortest")})),
            ("concat", json!({"after": ["each"], "expansion": with("sum")})),
            ("total", json!({"after": ["zip", "concat"]})),
        ],
        true,
        "list:success each[0]:success each[1]:success zip[0]:success concat[0]:success \
         concat[1]:success concat[2]:success total:success",
    );
}

#[test]
fn a_task_that_is_mapped_over_nothing_is_skipped() {
    assert_ends(
        &[
            ("list", json!({"params": {"length": 0}})),
            ("each", json!({"after": ["list"], "expansion": over("list", None)})),
            ("total", json!({"after": ["each"]})),
            ("tidy", json!({"after": ["each"], "rule": "none_failed"})),
        ],
        true,
        "list:success each:skipped total:skipped tidy:success",
    );
}

#[test]
fn only_a_literal_gives_instances_to_a_task_that_never_runs() {
    let literal = json!({"length": {"fixed": 2}, "sources": []});
    assert_ends(
        &[
            ("list", json!({"params": {"fails": [-1]}})),
            (
                "each",
                json!({"after": ["list"], "rule": "all_done", "expansion": over("list", None)}),
            ),
            ("both", json!({"after": ["list"], "expansion": literal})),
        ],
        false,
        "list:failed each:upstream_failed both[0]:upstream_failed both[1]:upstream_failed",
    );
}

#[test]
fn too_many_instances_fail_their_task() {
    let rig = rig(
        json!({}),
        &[
            ("list", json!({"params": {"length": 100_001}})),
            ("each", json!({"after": ["list"], "expansion": over("list", None)})),
        ],
    );
    assert!(
        rig.run().unwrap_err().to_string().contains("100001 instances, and the most is 100000")
    );
}

#[test]
fn a_mapped_group_goes_index_by_index_and_reruns_only_what_failed() {
    let group = over("list", Some("g"));
    let rig = assert_ends(
        &[
            ("list", json!({"params": {"length": 2}})),
            ("a", json!({"after": ["list"], "expansion": group, "params": {"fails": [1]}})),
            ("b", json!({"after": ["a"], "expansion": group})),
            ("total", json!({"after": ["b"]})),
        ],
        false,
        "list:success a[0]:success a[1]:failed b[0]:success b[1]:upstream_failed total:upstream_failed",
    );
    rig.take_calls();
    assert_eq!(rerun(&rig.engine, "run", Vec::new()).wait().unwrap(), ["a[1]", "b[1]", "total"]);
    rig.engine.handle(DAG, "run").result().wait().unwrap();
    assert_eq!(rig.take_calls(), "a[1] b[1] total");

    rerun(&rig.engine, "run", vec!["list".into()]).wait().unwrap();
    rig.engine.handle(DAG, "run").result().wait().unwrap();
    let tries = rig.engine.by_id("run").query(INSTANCES, Some(vec!["a".into()])).wait().unwrap();
    assert_eq!(tries.iter().map(|it| it.try_number).collect::<Vec<_>>(), [2, 3]);
    let refusal = rerun(&rig.engine, "run", vec!["a[2]".into()]).wait().unwrap_err();
    assert!(refusal.to_string().contains("has no instance `2`"), "{refusal}");
}

#[test]
fn a_branch_in_a_mapped_group_chooses_for_its_own_index() {
    let group = over("list", Some("g"));
    let rule = "none_failed_min_one_success";
    assert_ends(
        &[
            ("list", json!({"params": {"length": 2}})),
            (
                "pick",
                json!({"after": ["list"], "expansion": group, "params": {"follows": [["a"], ["b"]]}}),
            ),
            ("a", json!({"after": ["pick"], "expansion": group})),
            ("b", json!({"after": ["pick"], "expansion": group})),
            ("join", json!({"after": ["a", "b"], "expansion": group, "rule": rule})),
        ],
        true,
        "list:success pick[0]:success pick[1]:success a[0]:success a[1]:skipped b[0]:skipped \
         b[1]:success join[0]:success join[1]:success",
    );
}

fn with_teardown(setup: Value, first: Value) -> [(&'static str, Value); 5] {
    let (role, rule) = (json!({"teardown": {"fails_run": false}}), "all_done_setup_success");
    [
        ("up", json!({"role": "setup", "params": setup})),
        ("first", json!({"after": ["up"], "params": first})),
        ("slow", json!({"after": ["up"], "params": {"seconds": 50}})),
        ("last", json!({"after": ["first", "slow"]})),
        ("down", json!({"after": ["up", "last"], "role": role, "rule": rule})),
    ]
}

#[test]
fn a_teardown_waits_for_all_in_its_scope_and_hides_no_failure() {
    let rig = assert_ends(
        &with_teardown(json!({}), json!({"fails": [-1]})),
        false,
        "up:success first:failed slow:success last:upstream_failed down:success",
    );
    let instances = rig.engine.by_id("run").query(INSTANCES, None).wait().unwrap();
    assert!(instances[4].started_at >= instances[2].ended_at);
    let again = rerun(&rig.engine, "run", vec!["first".into()]).wait().unwrap();
    assert_eq!(again, ["up", "first", "last", "down"]);
}

#[test]
fn nothing_runs_after_a_setup_that_failed_whatever_its_rule() {
    let mut tasks = with_teardown(json!({"fails": [-1]}), json!({}));
    tasks[3].1["rule"] = "all_done".into();
    let states = "up:failed first:upstream_failed slow:upstream_failed last:upstream_failed down:upstream_failed";
    assert_ends(&tasks, false, states);
}

#[test]
fn failing_fast_stops_all_but_the_teardowns() {
    let tasks = with_teardown(json!({}), json!({"fails": [-1], "seconds": 1}));
    let rig = rig(json!({"fails_fast": true}), &tasks);
    rig.run().unwrap_err();
    assert_eq!(rig.states("run"), "up:success first:failed slow:failed last:skipped down:success");
    assert!(rig.engine.elapsed() < 50 * SECOND);
}

#[test]
fn a_suspended_try_holds_no_place_and_stays_one_try() {
    let pool = json!({"name": "one", "size": 1, "slots": 1});
    let tasks = [
        ("poking", json!({"params": {"pokes": 2}, "pool": pool})),
        ("deferring", json!({"params": {"defers": true}, "pool": pool})),
        ("plain", json!({"pool": pool})),
    ];
    let rig = rig(json!({"max_active_tasks": 1}), &tasks);
    let now = rig.engine.now();
    let run = rig.engine.start(DAG, "run", rig.dag.manual_run(now, now)).wait().unwrap();
    rig.engine.advance(30 * SECOND).unwrap();
    assert_eq!(rig.states("run"), "poking:up_for_reschedule deferring:deferred plain:success");
    rig.engine.drop_futures().unwrap();
    run.result().wait().unwrap();
    assert_eq!(rig.take_calls(), "poking deferring plain poking deferring poking");
    assert!(run.query(INSTANCES, None).wait().unwrap().iter().all(|it| it.try_number == 1));
}

#[test]
fn limits_on_a_task_hold_back_its_instances() {
    for limit in ["active_max", "active_in_run_max", "active_in_dag_max"] {
        let literal = json!({"length": {"fixed": 6}, "sources": []});
        let rig = rig(
            json!({}),
            &[("each", json!({"expansion": literal, limit: 2, "params": {"seconds": 10}}))],
        );
        rig.run().unwrap();
        assert_eq!(rig.engine.elapsed().as_secs(), 30, "{limit}");
    }
}

#[test]
fn callbacks_are_called_for_killed_tries_and_for_a_timeout() {
    let retries = json!({"count": 1, "delay": SECOND});
    let tasks = [
        ("a", json!({"params": {"fails": [-1]}, "retries": retries})),
        ("b", json!({"after": ["a"], "params": {"seconds": 100}, "retries": retries})),
    ];
    let callbacks = json!({"on_success": true, "on_failure": true});
    let timed = rig(json!({"callbacks": callbacks, "timeout": 50 * SECOND}), &tasks);
    timed.run().unwrap_err();
    assert_eq!(timed.take_calls(), "a retry of a a b failure of b timed_out");

    let patient = rig(json!({"callbacks": callbacks}), &tasks);
    patient.run().unwrap();
    assert_eq!(patient.take_calls(), "a retry of a a b success");
}

#[test]
fn each_task_waits_for_its_own_past() {
    let rig = rig(
        json!({}),
        &[
            ("free", json!({})),
            ("own", json!({"past": "itself"})),
            ("all", json!({"past": "downstream"})),
            ("next", json!({"after": ["own", "all"], "params": {"fails": [-1]}})),
        ],
    );
    let [first, second] = ["d@2029-12-29T00:00:00Z", "d@2029-12-30T00:00:00Z"];
    rig.engine.define_schedule(rig.dag.schedule(rig.engine.now())).wait().unwrap();
    rig.engine.advance(20 * SECOND).unwrap();
    assert_eq!(rig.states(second), "free:success own:success all:none next:none");

    let noon = "2029-12-29T12:00:00Z".parse().unwrap();
    rig.engine.start(DAG, "by hand", rig.dag.manual_run(noon, noon)).wait().unwrap();
    rig.engine.advance(20 * SECOND).unwrap();
    assert_eq!(rig.states("by hand"), rig.states(second));

    rerun(&rig.engine, first, Vec::new()).wait().unwrap();
    rig.engine.advance(20 * SECOND).unwrap();
    assert_eq!(rig.states(second), "free:success own:success all:success next:failed");
}

#[test]
fn a_task_that_is_skipped_stops_waiting_for_its_past() {
    let rig = rig(
        json!({}),
        &[
            ("pick", json!({"params": {"seconds": 5, "follows": [[]]}})),
            (
                "own",
                json!({"after": ["pick"], "rule": "always", "past": "itself", "params": {"fails": [-1]}}),
            ),
        ],
    );
    rig.engine.define_schedule(rig.dag.schedule(rig.engine.now())).wait().unwrap();
    rig.engine.advance(20 * SECOND).unwrap();
    let second = "d@2029-12-30T00:00:00Z";
    assert_eq!(rig.states(second), "pick:success own:skipped");
    assert!(!rig.engine.by_id(second).info().wait().unwrap().status.is_open());
}
