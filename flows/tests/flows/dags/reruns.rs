//! Reruns: the file that they take, and the limit that they keep to.

use musher::Status;
use musher::schedule::{Schedule, Timetable};
use musher::testing::crash_everywhere;
use musher_flows::dag::rerun;
use musher_flows::oozie::{self, ActionOutput, Oozie, Rerun, Settings, Submission};

use super::*;

const SLOW: &str = "slow: {input: {seconds: 100}}";
const DAYS: [&str; 3] = ["2029-12-29", "2029-12-30", "2029-12-31"];

fn clear(test: &TestEngine, id: &str, tasks: &[&str]) -> Result<Vec<String>, Error> {
    rerun(test, id, tasks.iter().map(ToString::to_string).collect()).wait()
}

/// A run that is ten seconds old, and whose file is then edited.
fn edited(desk: &Desk, before: &str, after: &str) -> TestEngine {
    let test = desk.started(&steps(before));
    test.advance(10 * SECOND).unwrap();
    desk.write("dag.yml", &steps(after));
    test
}

#[test]
fn an_open_run_takes_the_corrected_file_and_its_other_tasks_go_on() {
    let text = |fails| {
        format!("tasks: {{{SLOW}, a: {{input: {{fails: {fails}}}}}, b: {{dependencies: [a]}}}}")
    };
    let desk = Desk::new();
    let test = edited(&desk, &text(true), &text(false));
    assert_eq!(clear(&test, "run", &[]).unwrap(), ["a", "b"]);
    test.advance(SECOND).unwrap();
    test.drop_futures().unwrap();
    assert_eq!(states(&test), "slow:running a:succeeded b:succeeded");
    assert_mentions(clear(&test, "run", &[]).unwrap_err(), &["name the tasks"]);
    result(&test).unwrap();
    assert_eq!(test.elapsed(), 100 * SECOND);
}

#[test]
fn an_open_run_gains_loses_and_reorders_tasks_with_its_file() {
    let before = format!(
        "tasks: {{typo: {{input: {{fails: true}}}}, lost: {{input: {{seconds: 5000}}}}, {SLOW}, \
         b: {{dependencies: [typo]}}}}"
    );
    let after = format!("tasks: {{b: {{dependencies: [a, slow]}}, {SLOW}, a: {{}}}}");
    let desk = Desk::new();
    crash_everywhere(|| {
        let test = edited(&desk, &before, &after);
        assert_mentions(clear(&test, "run", &["typo"]).unwrap_err(), &["no task `typo`"]);
        clear(&test, "run", &["a"]).unwrap();
        test.advance(SECOND).unwrap();
        assert_eq!(states(&test), "slow:running b:pending a:succeeded");
        result(&test).unwrap();
        assert!(test.elapsed() < 1000 * SECOND);
    });
}

#[test]
fn what_a_renamed_task_held_back_is_cleared() {
    for other in [SLOW, "quick: {}"] {
        let text = |name, fails| {
            format!(
                "tasks: {{{other}, b: {{dependencies: [{name}]}}, \
                 {name}: {{input: {{fails: {fails}}}}}}}"
            )
        };
        let desk = Desk::new();
        let test = edited(&desk, &text("typo", true), &text("a", false));
        assert_eq!(clear(&test, "run", &[]).unwrap(), ["b", "a"]);
        result(&test).unwrap();
    }
}

#[test]
fn an_open_run_takes_the_files_parameters_and_timeout() {
    let text = |fails, timeout| {
        format!(
            "params: {{fails: {fails}}}\ndagrun_timeout: {timeout}s\n\
             tasks: {{{SLOW}, a: {{input: {{fails: '{{{{ params.fails }}}}'}}}}}}"
        )
    };
    let desk = Desk::new();
    let test = edited(&desk, &text(true, 20), &text(false, 50));
    clear(&test, "run", &["a"]).unwrap();
    assert_mentions(result(&test).unwrap_err(), &["dagrun_timeout"]);
    assert_eq!((test.elapsed(), states(&test)), (50 * SECOND, "slow:killed a:succeeded".into()));
}

#[test]
fn a_broken_file_clears_nothing() {
    let desk = Desk::new();
    let before = format!("tasks: {{{SLOW}, a: {{input: {{fails: true}}}}}}");
    let test = edited(&desk, &before, "tasks: {a: {dependencies: [nobody]}}");
    assert_mentions(clear(&test, "run", &["a"]).unwrap_err(), &["nobody"]);
    assert_eq!(states(&test), "slow:running a:failed");
}

/// Reruns the three dates of the schedule `d`, and says how many are done after each minute.
fn completions(test: &TestEngine, rerun: impl Fn(&str)) -> [usize; 3] {
    test.advance(3600 * SECOND).unwrap();
    DAYS.iter().for_each(|day| rerun(&format!("d@{day}T00:00:00Z")));
    let is_done = |day: &&&str| {
        test.by_id(format!("d@{day}T00:00:00Z")).info().wait().unwrap().status == Status::Completed
    };
    [(); 3].map(|()| {
        test.advance(61 * SECOND).unwrap();
        DAYS.iter().filter(is_done).count()
    })
}

#[test]
fn reruns_of_a_dag_keep_to_its_limit() {
    let desk = Desk::new();
    let dag = desk.dag(&steps(
        "schedule: '@daily'\nstart_date: 2029-12-29\ncatchup: true\nmax_active_runs: 1\n\
         tasks: {a: {input: {seconds: 60}}}",
    ));
    let test = desk.code().test().unwrap();
    test.define_schedule(dag.schedule(test.now())).wait().unwrap();
    assert_eq!(completions(&test, |id| _ = clear(&test, id, &["a"]).unwrap()), [1, 2, 3]);
}

#[test]
fn reruns_of_an_oozie_job_keep_to_its_schedules_limit() {
    let desk = Desk::new();
    let path = desk.write(
        "workflow.xml",
        "<workflow-app xmlns='uri:oozie:workflow:1.0' name='n'><start to='a'/><action name='a'>\
         <rest xmlns='uri:acme'/><ok to='end'/><error to='end'/></action><end name='end'/>\
         </workflow-app>",
    );
    let jobs =
        Oozie::new(desk.workspace(), Settings::default()).action_type("rest", |attempt, _| {
            attempt.sleep(60 * SECOND)?;
            Ok(ActionOutput::default())
        });
    jobs.install("app", path).unwrap();
    let test = jobs.register(desk.code()).test().unwrap();
    let timetable = Timetable::new("@daily".parse().unwrap(), at("2029-12-29T00:00:00Z"));
    let schedule = Schedule::plain("d", timetable, oozie::WORKFLOW, Submission::new("app"));
    test.define_schedule(schedule.max_active_runs(1)).wait().unwrap();
    let all = || Rerun::new().skip_nodes([""; 0]);
    assert_eq!(
        completions(&test, |id| _ = oozie::rerun(&test, id, all()).wait().unwrap()),
        [1, 2, 3]
    );
}
