//! An application as a DAG's task.

use musher::Timestamp;
use musher_flows::dag::{DAG, DagFile, Dags, ReadOptions, rerun};

use super::*;
use crate::support::{entries, live, with_environment};

fn run_dag(app: &App, task: &str) -> (Engine, Result<(), Error>) {
    let head = "operator: musher.Oozie, application: ., config: job.properties";
    app.write("dag.yml", &format!("d: {{tasks: {{t: {{{head}, {task}}}}}}}"));
    app.write("job.properties", &format!("here={}\nword=file", app.text("")));
    let engine = live(Dags::new(Workspace::new(app.path("work"))).register(app.code()));
    let file = DagFile::read(app.path("dag.yml"), &ReadOptions::default());
    let run = file.choose(None).unwrap().manual_run(Timestamp::now(), Timestamp::now());
    let result = engine.run(DAG, "run", run).wait();
    (engine, result)
}

#[test]
fn it_takes_a_properties_file_and_a_rerun_skips_what_had_succeeded() {
    let nodes =
        script("a", "echo a ${word} ${own} >> notes", "b") + &script("b", "test -e mended", "end");
    let app = App::new(&nodes);
    let (engine, result) = run_dag(&app, "properties: {own: task}");
    result.unwrap_err();
    app.write("mended", "");
    rerun(&engine, "run", Vec::new()).wait().unwrap();
    engine.handle(DAG, "run").result().wait().unwrap();
    assert_eq!(app.read("notes"), "a file task\n");

    rerun(&engine, "run", vec!["t".into()]).wait().unwrap();
    engine.handle(DAG, "run").result().wait().unwrap();
    assert_eq!(app.read("notes"), "a file task\n".repeat(2), "a job that succeeded runs afresh");
}

#[test]
fn a_secret_reaches_its_actions_and_nothing_that_is_kept() {
    if !with_environment(&[("DB_PASSWORD".into(), "Tiger-77".into())]) {
        return;
    }
    let app = App::new(&script("a", "echo ${auth} > seen; echo again=${auth}", "end"));
    let (engine, result) = run_dag(&app, "properties: {auth: $DB_PASSWORD}");
    result.unwrap();
    assert_eq!(app.read("seen"), "Tiger-77\n");
    let runs = engine.list(musher::Filter::all(), 9).wait().unwrap().runs;
    let histories = runs
        .iter()
        .map(|run| serde_json::to_string(&engine.history(run.key).wait().unwrap()).unwrap());
    for kept in histories.chain(entries(&app.path("work")).into_iter().map(crate::support::read)) {
        assert!(!kept.contains("Tiger"), "{kept}");
    }
}
