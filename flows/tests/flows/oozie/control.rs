//! Transitions, properties, retries, sub-workflows and reruns.

use musher::{Failure, Workflow};
use musher_flows::NodeState;
use musher_flows::oozie::{self, Rerun};

use super::*;

#[test]
fn properties_take_oozies_precedence() {
    let app = App::new("");
    let defaults = [("x", "parameter"), ("y", "parameter"), ("z", "parameter ${x}")];
    app.write(
        "workflow.xml",
        &workflow(&properties("parameters", &defaults), &kill("a", "${x}, ${y}, ${z}")),
    );
    app.write("config-default.xml", &properties("configuration", &[("x", "file"), ("y", "file")]));
    let test = app.test();
    test.start(WORKFLOW, "job", app.job().property("x", "<given>").property("y", ""))
        .wait()
        .unwrap();
    assert_eq!(ending(&test), "killed: <given>, file, parameter <given>");
}

#[test]
fn a_parameter_is_demanded_unless_a_cluster_would_supply_it() {
    let app = App::new("");
    let head = |name| {
        format!(
            "<parameters><property><name>{name}</name></property></parameters>\
                 <global><job-tracker>${{tracker}}</job-tracker></global>"
        )
    };
    app.write("workflow.xml", &workflow(&head("tracker"), &action("a", "fs", "", "end")));
    assert_eq!(app.run(), "succeeded");
    app.write("workflow.xml", &workflow(&head("day"), &action("a", "fs", "", "end")));
    assert_has(&app.run(), "E0738");
}

#[test]
fn an_error_takes_its_transition_and_an_undefined_variable_does_not() {
    let run = |text| App::new(&script("a", text, "end")).run();
    assert_eq!(run("echo no disk; exit 3"), "killed: 1 shell ended with exit code 3: no disk");
    assert_has(&run("${absent}"), "failed: EL_ERROR at `a`: the variable `absent` is not defined");
    assert_has(&run("head -c 2049 /dev/zero"), "over the limit of 2048 bytes");
}

#[test]
fn a_join_waits_for_every_path_and_a_shared_handler_runs_once() {
    let failing = |name| script(name, "exit 1", "j").replace("'fail'", "'handler'");
    let report = kill("k", "${wf:actionData('d')['n'] + 1} ${wf:transition('b')} ${wf:run()}");
    let app = App::new(
        &[
            fork("a", &["b", "c", "d"]),
            failing("b"),
            failing("c"),
            script("d", "sleep 0.2; echo n=41", "j"),
            script("handler", "echo handled >> calls", "j"),
            format!("<join name='j' to='k'/>{report}"),
        ]
        .concat(),
    );
    assert_eq!((&*app.run(), &*app.read("calls")), ("killed: 42 handler 0", "handled\n"));
}

/// Runs an added type that always fails with `code`, and gives its ending and the seconds taken.
fn retried(attributes: &str, code: &'static str) -> (String, u64) {
    let node =
        action("a", "flaky", "", "end").replace("name='a'", &format!("name='a' {attributes}"));
    let app = App::new(&node);
    let oozie =
        app.oozie().action_type("flaky", move |_, _| Err(Failure::new("no").with_code(code)));
    let test = oozie.register(Engine::builder()).test().unwrap();
    test.start(WORKFLOW, "job", app.job()).wait().unwrap();
    (ending(&test), test.elapsed().as_secs())
}

#[test]
fn retries_follow_the_class_of_the_error() {
    let exponential = "retry-max='9' retry-interval='${1}' retry-policy='exponential'";
    assert_eq!(retried(exponential, "JA018"), ("killed: JA018 no".into(), 60 + 120 + 240));
    assert_eq!(retried("retry-max='2'", "JA018").1, 1200);
    assert_eq!(retried("retry-max='2'", "1").1, 0);
    for (code, seconds) in [("JA006", 30), ("JA005", 0)] {
        let (ending, elapsed) = retried("", code);
        assert_has(&ending, "`a` waits for an operator");
        assert_eq!(elapsed, seconds);
    }
}

fn rerun(client: &Client, properties: &[(&str, &str)]) -> String {
    let how = properties.iter().fold(Rerun::new(), |how, &(name, it)| how.property(name, it));
    match oozie::rerun(client, "job", how).wait() {
        Ok(_) => ending(client),
        Err(error) => error.to_string(),
    }
}

#[test]
fn a_rerun_keeps_what_succeeded_even_in_a_sub_workflow() {
    let call = "<app-path>${wf:appPath()}/child</app-path><propagate-configuration/>";
    let app = App::new(
        &[
            script("a", "echo a >> calls; echo kept=yes", "b"),
            action("b", "sub-workflow", call, "k"),
            kill("k", "${wf:actionData('a').kept} ${wf:run()} ${wf:actionExternalId('b')}"),
        ]
        .concat(),
    );
    let child = script("a", "echo c >> calls", "b") + &script("b", "exit ${status}", "end");
    app.write("child/workflow.xml", &workflow("", &child));
    let test = app.test();
    test.start(WORKFLOW, "job", app.job().property("status", "1")).wait().unwrap();
    assert_has(&ending(&test), "the sub-workflow `job@b` did not succeed");

    let (failed, skip) = (("oozie.wf.rerun.failnodes", "true"), "oozie.wf.rerun.skip.nodes");
    assert_has(&rerun(&test, &[failed, (skip, "a")]), "E0404");
    assert_has(&rerun(&test, &[(skip, "a,k")]), "E0807");
    assert_eq!(rerun(&test, &[failed, ("status", "0")]), "killed: yes 1 job@b");
    assert_eq!((&*app.read("calls"), node(&test, "a").state), ("a\nc\n", NodeState::Skipped));
    assert_eq!(
        (&*rerun(&test, &[(skip, "")]), &*app.read("calls")),
        ("killed: yes 2 job@b", "a\nc\na\nc\n")
    );
}

#[test]
fn a_sub_workflow_that_calls_itself_stops_at_the_limit() {
    let app = App::new(&action("a", "sub-workflow", "<app-path>${wf:appPath()}</app-path>", "end"));
    assert_has(&app.run(), "SUBWF001");
}

#[test]
fn a_start_can_only_name_an_installed_application() {
    let app = App::new(&kill("a", "it ran"));
    let test = app.test();
    test.start(WORKFLOW, "job", Submission::new(app.text(""))).wait().unwrap();
    assert_has(&ending(&test), "no application is installed");
    let load = serde_json::json!({"installed": {"application": "app", "properties": {}}});
    let plan = serde_json::json!({"number": 0, "skipped": {}, "children": {}});
    let input = serde_json::json!({"load": load, "plan": plan, "globals": [], "depth": 0});
    let started = test.run(Workflow::<_, ()>::named("oozie.sub-workflow"), "child", input).wait();
    assert_has(&started.unwrap_err().to_string(), "only a job can start");
}

#[test]
fn a_rerun_that_ends_early_forgets_no_finished_action() {
    let call = "<app-path>${wf:appPath()}/child</app-path><propagate-configuration/>";
    let app = App::new(&action("a", "sub-workflow", call, "end"));
    let child = script("a", "echo a >> calls", "b") + &script("b", "exit ${status}", "end");
    app.write("child/workflow.xml", &workflow("", &child));
    let test = app.test();
    test.start(WORKFLOW, "job", app.job().property("status", "1")).wait().unwrap();
    assert_has(&ending(&test), "exit code 1");

    let failed = ("oozie.wf.rerun.failnodes", "true");
    app.write("child/workflow.xml", "<broken");
    assert_has(&rerun(&test, &[failed]), "E0701");
    app.write("child/workflow.xml", &workflow("", &child));
    assert_eq!(rerun(&test, &[failed, ("status", "0")]), "succeeded");
    assert_eq!(app.read("calls"), "a\n");
}

#[test]
fn a_job_keeps_its_settings_for_an_engine_that_has_none() {
    let body = "<prepare><mkdir path='hdfs://nn/${status}'/></prepare><arg>${status}</arg>";
    let mut app = App::new(&action("a", "sqoop", body, "end"));
    app.write("sqoop", "#!/bin/sh\nexit $1");
    app.settings.programs.insert("sqoop".into(), app.path("sqoop"));
    app.settings.smtp_url = Some("smtps://ann:tiger@mail.invalid:465".into());
    let store = std::sync::Arc::new(musher::store::MemoryStore::new());
    let engine = app.code().open_store(store.clone()).unwrap();
    engine.start(WORKFLOW, "job", app.job().property("status", "3")).wait().unwrap();
    assert_has(&ending(&engine), "exit code 3");
    let history = engine.by_id("job").history().wait().unwrap().to_json().unwrap();
    assert!(history.contains("smtps://mail.invalid:465") && !history.contains("tiger"));
    drop(engine);

    let bare = |settings| {
        let oozie = Oozie::new(Workspace::new(app.path("work")), settings);
        oozie.register(Engine::builder()).open_store(store.clone()).unwrap()
    };
    let (engine, text) = (bare(Settings::default()), app.read("workflow.xml"));
    app.write("workflow.xml", "<broken");
    assert_has(&rerun(&engine, &[]), "E0701");
    app.write("workflow.xml", &text);
    assert_has(&rerun(&engine, &[("status", "4")]), "exit code 4");
    assert!(app.path("data/4").is_dir());
    drop(engine);

    let mut settings = Settings::default();
    settings.programs.insert("sqoop".into(), "true".into());
    settings.mounts.push(format!("hdfs://nn={}", app.text("other")).parse().unwrap());
    assert_eq!(rerun(&bare(settings), &[]), "succeeded");
    assert!(app.path("other/4").is_dir());
}

#[test]
fn a_fork_repeats_no_action_and_goes_on_under_its_own_id() {
    let note = |name, next| script(name, &format!("echo {name} ${{wf:id()}} >> calls"), next);
    let app = App::new(&(note("a", "b") + &note("b", "c") + &note("c", "end")));
    let test = app.test();
    test.run(WORKFLOW, "job", app.job()).wait().unwrap();
    let history = test.by_id("job").history().wait().unwrap();
    let is_call = |it: &musher::Event| matches!(&it.kind, musher::EventKind::ActivityCalled { name, .. } if &**name == "oozie.launch");
    let before_c = history.events().iter().rposition(is_call).unwrap() as u32;
    let fork = test.by_id("job").fork(before_c, "copy").wait().unwrap();
    fork.result().wait().unwrap();
    assert_eq!(app.read("calls"), "a job\nb job\nc job\nc copy\n");
}
