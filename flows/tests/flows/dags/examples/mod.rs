//! The example DAGs of Airflow's own wheels, beside what Airflow does with them.
//!
//! `.ci/examples` records Airflow's answers, and runs these tests with no network.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use musher::{Engine, Timestamp};
use musher_flows::dag::{AirflowVersion, DAG, Dag, DagFile, ReadOptions};
use musher_flows::{GRAPH, Node};
use serde::Deserialize;

use super::{Desk, SECOND};
use crate::support::{live, read};

const AGREEING_PERCENT_MIN: usize = 97;
/// Fewer would mean that the oracle has not worked.
const FINISHED_MIN: usize = 45;
/// Many of the examples sleep. Each folder has a helper of its own.
const FOLDERS: usize = 4;

type States = Vec<(String, i64, String)>;

/// A line of the oracle's.
#[derive(Deserialize)]
struct Answer {
    file: PathBuf,
    dag: String,
    graph: BTreeMap<String, Vec<String>>,
    date: Option<String>,
    /// There are none if Airflow did not finish it, or gave two answers.
    states: Option<States>,
}

#[test]
#[ignore = "needs Airflow and ../shared; see .ci/examples"]
fn those_of_airflow_3_agree() {
    compare("3.jsonl", AirflowVersion::Three);
}

#[test]
#[ignore = "needs Airflow and ../shared; see .ci/examples"]
fn those_of_airflow_2_agree() {
    compare("2.jsonl", AirflowVersion::Two);
}

fn compare(name: &str, version: AirflowVersion) {
    let variable = |name| PathBuf::from(std::env::var_os(name).unwrap_or_else(|| panic!("{name}")));
    let text = std::fs::read_to_string(variable("MUSHER_TEST_ORACLE").join(name)).unwrap();
    let answers: Vec<Answer> = text.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let mut options = ReadOptions::default();
    options.python = Some(variable("MUSHER_TEST_AIRFLOW3_PYTHON"));
    options.airflow = Some(version);

    // Some import other modules of their own wheel, which Airflow 3's need not have.
    let own = answers.iter().flat_map(|it| it.file.ancestors());
    let own = own.into_iter().find(|it| it.ends_with("airflow/example_dags")).unwrap();
    let plugin = format!("import airflow.example_dags as all\nall.__path__.append({own:?})\n");

    let files = Mutex::new(answers.chunk_by(|one, next| one.file == next.file));
    let differences = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..FOLDERS {
            scope.spawn(|| {
                let desk = Desk::new();
                desk.write("dags/plugins/example_modules.py", &plugin);
                for of_file in std::iter::from_fn(|| files.lock().unwrap().next()) {
                    let found = differences_in(&desk, of_file, &options);
                    differences.lock().unwrap().extend(found);
                }
            });
        }
    });

    let differences = differences.into_inner().unwrap();
    differences.iter().for_each(|(answer, how)| println!("{}: {how:.800}\n", answer.dag));
    let finished = answers.iter().filter(|it| it.states.is_some()).count();
    let agreeing = finished - differences.iter().filter(|it| it.0.states.is_some()).count();
    println!(
        "{name}: of {} DAGs, Airflow finishes {finished}, and {agreeing} of those agree",
        answers.len()
    );
    assert!(finished >= FINISHED_MIN);
    assert!(agreeing * 100 >= finished * AGREEING_PERCENT_MIN);
    let docs = read(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/airflow.md"));
    for (Answer { dag, .. }, _) in differences {
        assert!(docs.contains(&format!("`{dag}`")), "docs/airflow.md does not name `{dag}`");
    }
}

/// As for the oracle, the file is alone in its folder, and each run has an empty store.
fn differences_in<'a>(
    desk: &Desk,
    answers: &'a [Answer],
    options: &ReadOptions,
) -> Vec<(&'a Answer, String)> {
    let original = &answers[0].file;
    let name = format!("dags/{}", original.file_name().unwrap().display());
    let path = desk.write(&name, &std::fs::read_to_string(original).unwrap());
    let file = DagFile::read(&path, options);
    let judge = |answer: &Answer| {
        let dag = file.choose(Some(&answer.dag)).map_err(|error| error.to_string())?;
        let graph = serde_json::json!(dag.downstream());
        if graph != serde_json::json!(answer.graph) {
            return Err(format!("the graph is {graph}, not {:?}", answer.graph));
        }
        let (Some(date), Some(expected)) = (&answer.date, &answer.states) else { return Ok(()) };
        let (states, messages) = run(&live(desk.code()), dag, date);
        let unexpected: Vec<_> = states.iter().filter(|it| !expected.contains(it)).collect();
        let missing: Vec<_> = expected.iter().filter(|it| !states.contains(it)).collect();
        if states != *expected {
            return Err(format!("it has {unexpected:?}, not {missing:?}; {messages}"));
        }
        Ok(())
    };
    let differences = answers.iter().filter_map(|it| Some((it, judge(it).err()?))).collect();
    std::fs::remove_file(path).unwrap();
    differences
}

fn run(engine: &Engine, dag: &Dag, date: &str) -> (States, String) {
    let now = Timestamp::now();
    let today = format!("{}T00:00:00Z", &now.to_string()[..10]);
    let date = if date == "today" { &today } else { date };
    let launch = engine.launch(DAG, "run", dag.manual_run(date.parse().unwrap(), now));
    let run = launch.timeout(180 * SECOND).start().wait().unwrap();
    let ending = run.result().wait();
    let (mut states, mut messages) = (States::new(), format!("{ending:?}"));
    for node in run.query(GRAPH, ()).wait().unwrap().nodes {
        let is_plain_task = node.instances.is_empty() && node.kind != Node::CALLBACK;
        for (index, it) in (0..).zip(&node.instances).chain(is_plain_task.then_some((-1, &node))) {
            states.push((node.name.clone(), index, it.state.in_airflow().unwrap_or("None").into()));
            messages.extend(it.message.iter().map(|message| format!("\n  {}: {message}", it.name)));
        }
    }
    states.sort();
    (states, messages)
}
