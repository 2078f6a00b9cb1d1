//! Python tasks.

use super::*;

const FUNCTIONS: &str = r#"
import datetime as dt, decimal, logging

class AirflowSkipException(Exception): pass

def count(start, ds, step, ti):
    ti.xcom_push("day", ds)
    return {"total": start + step}

def report(**context):
    ti = context["ti"]
    print(ti.xcom_pull("count")["total"], ti.xcom_pull("count", key="day"), context["logical_date"].hour, context["params"]["who"])

def show(number, label): print(label, number["total"])
def give(value): return value
def skip(): raise AirflowSkipException()
def fail(): raise ValueError("no such table")

def push(ti, value, fails=False):
    ti.xcom_push("path", value)
    assert not fails
def pull(ti, **wanted): print(ti.xcom_pull(wanted.get("of"), key=wanted.get("key", "return_value")).__repr__())

EXACT = {"z": (1, 2.0), "a": {404: {3}}, "n": [10**30, float("inf"), decimal.Decimal("1.10")],
    "t": [dt.date(2021, 3, 7), dt.datetime(2021, 3, 7, 1, 2, 3, 400), dt.timedelta(-1, 5), dt.time(1, 2)], "__kind__": None}
def exact(): return EXACT
def same(value): print(repr(value) == repr(EXACT))
def totals() -> dict: return {"rows": 12, "bytes": 900}
def arguments(**given): print({key: given[key] for key in ["mode", "day", "codes"]})
async def logs(): logging.getLogger(__name__).info("loaded 42 rows")
def dates(logical_date, local_logical_date, dag_run, prev_ds):
    there = logical_date.in_timezone("America/New_York")
    print(dag_run.logical_date.add(minutes=3).isoformat(), there + dt.timedelta(days=7), there.add(days=7).hour,
        logical_date.end_of("month").format("YYYY-MM-DD HH"), dag_run.run_type)
def tidies():
    try: __import__("time").sleep(600)
    finally: print("tidied")
def large(): return "x" * 250_000
def length(ti): print(len(ti.xcom_pull("t0")))
"#;

fn run(tasks: &str) -> (Desk, Engine) {
    let desk = Desk::new();
    desk.write("jobs.py", FUNCTIONS);
    let text = format!(
        "d:\n  default_args: {{operator: EmptyOperator}}\n  tasks:{}",
        tasks.replace('\n', "\n    ")
    );
    let (engine, _) = desk.run(&text, json!({"who": "Ada"}));
    (desk, engine)
}

#[test]
#[ignore = "needs python3"]
fn a_function_is_given_what_it_asks_for_and_its_result_is_passed_on() {
    let (desk, engine) = run("
count: {operator: PythonOperator, python_callable_file: jobs.py, python_callable_name: count, op_args: [40], op_kwargs: {step: 2}}
report: {operator: PythonOperator, python_callable: jobs.report, dependencies: [count]}
show: {decorator: airflow.decorators.task, python_callable: jobs.show, number: +count, label: '{{ ds }}'}
skip: {operator: PythonOperator, python_callable: jobs.skip}
fail: {operator: PythonOperator, python_callable: jobs.fail}");
    assert_eq!(
        states(&engine),
        "count:succeeded report:succeeded show:succeeded skip:skipped fail:failed"
    );
    assert_eq!(desk.output(&engine, "report"), "42 2021-03-07 15 Ada");
    assert_eq!(desk.output(&engine, "show"), "2021-03-07 42");
    assert_mentions(node(&engine, "run", "fail").message.unwrap(), &["ValueError: no such table"]);
}

#[test]
#[ignore = "needs python3"]
fn branches_and_short_circuits_skip() {
    let (_desk, engine) = run("
pick: {operator: BranchPythonOperator, python_callable: jobs.give, op_args: [left]}
left: {dependencies: [pick]}
right: {dependencies: [pick]}
join: {dependencies: [pick, left, right], trigger_rule: none_failed}
gate: {operator: ShortCircuitOperator, python_callable: jobs.give, op_args: [[]]}
next: {dependencies: [gate]}
last: {dependencies: [next], trigger_rule: all_done}");
    let expected = "pick:succeeded left:succeeded right:skipped join:succeeded gate:succeeded next:skipped last:skipped";
    assert_eq!(states(&engine), expected);
}

#[test]
#[ignore = "needs python3"]
fn values_pass_exactly() {
    let (desk, engine) = run("
exact: {decorator: airflow.decorators.task, python_callable: jobs.exact}
same: {decorator: airflow.decorators.task, python_callable: jobs.same, value: +exact}
totals: {decorator: airflow.decorators.task, python_callable: jobs.totals}
rows: {decorator: airflow.decorators.task, python_callable: jobs.give, value: \"+totals['rows']\"}
told: {operator: BashOperator, bash_command: 'echo \"{{ ti.xcom_pull([\"rows\", \"totals\"]) }}\"', dependencies: [rows]}
quiet: {operator: BashOperator, bash_command: 'true'}
heard: {operator: PythonOperator, python_callable: jobs.pull, op_kwargs: {of: quiet}, dependencies: [quiet]}
given: {operator: PythonOperator, python_callable: jobs.arguments, op_kwargs: {mode: 0644, day: 2021-03-07, codes: {404: skip, 2: ok}}}");
    let printed = ["same", "told", "heard", "given"].map(|task| desk.output(&engine, task));
    let given = "{'mode': 420, 'day': datetime.date(2021, 3, 7), 'codes': {404: 'skip', 2: 'ok'}}";
    assert_eq!(printed, ["True", "[12, {'rows': 12, 'bytes': 900}]", "''", given]);
}

#[test]
#[ignore = "needs python3"]
fn a_pull_by_key_gives_the_newest_even_of_a_task_that_failed() {
    let (desk, engine) = run("
b: {operator: PythonOperator, python_callable: jobs.push, op_kwargs: {value: old}}
c: {operator: PythonOperator, python_callable: jobs.push, op_kwargs: {value: newer}, dependencies: [b]}
a: {operator: PythonOperator, python_callable: jobs.push, op_kwargs: {value: newest, fails: true}, dependencies: [c]}
z: {operator: PythonOperator, python_callable: jobs.pull, op_kwargs: {key: path}, dependencies: [a], trigger_rule: all_done}");
    assert_eq!(states(&engine), "b:succeeded c:succeeded a:failed z:succeeded");
    assert_eq!(desk.output(&engine, "z"), "'newest'");
}

#[test]
#[ignore = "needs python3"]
fn a_function_may_be_async_and_log_and_has_the_dates_that_templates_have() {
    let (desk, engine) = run("
logs: {operator: PythonOperator, python_callable: jobs.logs}
dates: {operator: PythonOperator, python_callable: jobs.dates}");
    assert_eq!(desk.output(&engine, "logs"), "INFO jobs: loaded 42 rows");
    let dates = "2021-03-07T15:34:00+00:00 2021-03-14 11:31:00-04:00 10 2021-03-31 23 manual";
    assert_eq!(desk.output(&engine, "dates"), dates);
}

#[test]
#[ignore = "needs python3"]
fn each_value_is_recorded_once_however_many_tasks_follow() {
    let link = |number: usize| {
        let after = number.checked_sub(1).map_or(String::new(), |it| format!("t{it}"));
        let function = if number < 40 { "large" } else { "length" };
        format!(
            "\nt{number}: {{operator: PythonOperator, python_callable: jobs.{function}, dependencies: [{after}]}}"
        )
    };
    let (desk, engine) = run(&(0..=40).map(link).collect::<String>());
    assert_eq!(desk.output(&engine, "t40"), "250000");
    let history = serde_json::to_vec(&engine.by_id("run").history().wait().unwrap()).unwrap();
    assert!(history.len() < 41 * 250_000, "{}", history.len());

    let rerun = |task: &str| musher_flows::dag::rerun(&engine, "run", vec![task.into()]).wait();
    assert_mentions(rerun("t40").unwrap_err(), &["clear an earlier task"]);
    rerun("t30").unwrap();
    result(&engine).unwrap();
    assert_eq!(desk.output(&engine, "t40"), "250000");
}

#[test]
#[ignore = "needs python3"]
fn a_function_that_times_out_can_clean_up() {
    let (desk, engine) = run("
t: {operator: PythonOperator, python_callable: jobs.tidies, execution_timeout: 5}");
    let log = node(&engine, "run", "t").logs.pop().unwrap();
    assert_mentions(
        desk.workspace().read_log("run", &log, 0, 1 << 20).unwrap().text,
        &["tidied\n"],
    );
}
