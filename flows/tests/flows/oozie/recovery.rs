//! Restarts, lost programs, and stopping.

use musher::Status;
use musher_flows::NodeState;

use super::*;
use crate::support::{eventually, is_running, live};

/// It notes its call and its child, and waits for the file `go`.
const WAITS: &str = "echo call >> calls; sleep 100 >/dev/null &amp; echo $! > child; until [ -e go ]; do sleep 0.05; done; kill $!";

fn started(app: &App, job: Submission) -> Engine {
    let engine = live(app.code());
    engine.start(WORKFLOW, "job", job).wait().unwrap();
    eventually("the program starts", || !app.read("child").is_empty());
    engine
}

#[test]
fn a_restart_reattaches_and_an_edit_changes_nothing() {
    let nodes = script("a", &format!("echo said=so; {WAITS}"), "k");
    let app = App::new(&(nodes + &kill("k", "${wf:actionData('a').said}")));
    let test = app.test();
    test.start(WORKFLOW, "job", app.job()).wait().unwrap();
    eventually("its output can be read", || app.log(&test, "a").contains("\nsaid=so"));
    app.write("workflow.xml", "edited");
    test.crash().unwrap();
    app.write("go", "");
    assert_eq!((&*ending(&test), &*app.read("calls")), ("killed: so", "call\n"));
}

#[test]
fn a_kill_a_cancellation_and_a_timeout_end_the_whole_group() {
    let fails = script("c", "until [ -s child ]; do sleep 0.05; done; exit 1", "j");
    let forked = [fork("a", &["b", "c"]), script("b", WAITS, "j"), fails].concat();
    let app = App::new(&(forked + "<join name='j' to='end'/>"));
    let engine = started(&app, app.job());
    assert_has(&ending(&engine), "killed: 1");
    assert_eq!(
        (node(&engine, "b").state, is_running(app.path("child"))),
        (NodeState::Killed, false)
    );

    let app = App::new(&action(
        "a",
        "sub-workflow",
        "<app-path>c.xml</app-path><propagate-configuration/>",
        "end",
    ));
    app.write("c.xml", &workflow("", &script("a", WAITS, "end")));
    let engine = started(&app, app.job());
    engine.by_id("job").cancel().wait().unwrap();
    assert_eq!((&*ending(&engine), is_running(app.path("child"))), ("stopped: cancelled", false));

    let app = App::new(&script("a", WAITS, "end"));
    let test = app.test();
    let job = app.job().property("musher.action.timeout.seconds", "60");
    test.start(WORKFLOW, "job", job).wait().unwrap();
    eventually("the program starts", || {
        app.log(&test, "a").contains("running") && !app.read("child").is_empty()
    });
    assert_has(&ending(&test), "killed: timeout");
    assert!(!is_running(app.path("child")));
}

/// Its node `a` has ended, and `b` has not begun.
fn suspended_between_nodes() -> (App, Engine) {
    let app = App::new(&(script("a", WAITS, "b") + &script("b", "echo b >> calls", "end")));
    let engine = started(&app, app.job());
    let run = engine.by_id("job");
    run.pause().wait().unwrap();
    app.write("go", "");
    eventually("its result is recorded", || run.history().wait().unwrap().open_calls().is_empty());
    (app, engine)
}

#[test]
fn a_suspended_job_starts_no_node_until_it_is_resumed() {
    let (app, engine) = suspended_between_nodes();
    let run = engine.by_id("job");
    assert_eq!(app.read("calls"), "call\n");
    run.resume().wait().unwrap();
    assert_eq!((&*ending(&engine), &*app.read("calls")), ("succeeded", "call\nb\n"));
}

#[test]
fn a_job_that_was_cancelled_while_suspended_starts_no_node() {
    let (app, engine) = suspended_between_nodes();
    let run = engine.by_id("job");
    run.cancel().wait().unwrap();
    assert_eq!((&*ending(&engine), &*app.log(&engine, "b")), ("stopped: cancelled", ""));
}

/// The first time, it kills its own process group, and with it the record of its exit.
fn vanishing(kind: &str, body: &str) -> (App, Engine) {
    let mut app = App::new(&action("a", kind, body, "end"));
    let once = "echo call >> calls; [ -e seen ] && exit; touch seen; kill -9 0";
    app.write("once", &format!("#!/bin/sh\ncd {}; {once}", app.text("")));
    app.settings.programs.insert("sqoop".into(), app.path("once"));
    let engine = live(app.code());
    engine.start(WORKFLOW, "job", app.job()).wait().unwrap();
    (app, engine)
}

#[test]
fn a_local_program_that_vanished_runs_again() {
    let (app, engine) = vanishing("shell", "<exec>once</exec><file>once</file>");
    assert_eq!((&*ending(&engine), &*app.read("calls")), ("succeeded", "call\ncall\n"));
}

#[test]
fn a_client_that_vanished_waits_for_an_operator() {
    for (decision, expected, calls) in [
        ("resume", "succeeded", 2),
        ("ok", "succeeded", 1),
        ("error", "killed: operator", 1),
        ("cancel", "cancelled", 1),
    ] {
        let (app, engine) = vanishing("sqoop", "<arg>export</arg>");
        assert_has(&ending(&engine), "`a` waits for an operator");
        assert_eq!(node(&engine, "a").state, NodeState::Held);
        let run = engine.by_id("job");
        let op = run.history().wait().unwrap().open_calls()[0].op;
        let decided = match decision {
            "resume" => run.resume(),
            "cancel" => run.cancel(),
            _ => run.supply_result(op, decision.to_owned()),
        };
        decided.wait().unwrap();
        assert_ne!(run.info().wait().unwrap().status, Status::Stalled, "{decision}");
        assert_has(&ending(&engine), expected);
        assert_eq!(app.read("calls").lines().count(), calls);
    }
}
