//! Events on their way from a task to the runs that they start, with no Airflow.

use musher::schedule::ScheduledRun;
use musher::testing::{TestEngine, crash_everywhere};
use musher::{Context, Engine, Workflow};

use super::log::Window;
use super::*;
use crate::Workspace;
use crate::dag::airflow::runs::Details;
use crate::dag::run::contract::{ABOUT, Announcement};
use crate::dag::run::scope::Scope;
use crate::dag::{DagFile, Dags, ReadOptions};

/// Announces an update of each of these assets in turn, with its place in the list as its `n`.
const PRODUCE: Workflow<(Scope, Vec<String>), ()> = Workflow::new("produce");

async fn produce(ctx: Context, (scope, names): (Scope, Vec<String>)) -> Result<(), Failure> {
    for (number, name) in names.iter().enumerate() {
        let key = json!({ "name": name, "uri": name });
        let outlets = json!({
            "end_date": ctx.now(),
            "task_outlets": [{ "type": "Asset", "name": name, "uri": name }],
            "outlet_events": [{ "dest_asset_key": key, "extra": { "n": number } }],
        });
        ctx.call(ANNOUNCE, Announcement { scope: scope.clone(), outlets }).await?;
    }
    Ok(())
}

/// Announces these to a DAG that waits for both `a` and `b`, and gives the `n`s that its runs get.
fn announce(names: Vec<&str>) -> (TestEngine, Vec<Vec<u64>>) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("both.yml");
    let yaml = "both:\n  tasks:\n    look: {operator: airflow.operators.empty.EmptyOperator}\n";
    std::fs::write(&file, yaml).unwrap();
    let mut dag = DagFile::read(file, &ReadOptions::default()).choose(None).unwrap().clone();
    let asset = |name: &str| Asset {
        name: name.into(),
        uri: name.into(),
        group: "asset".into(),
        extra: Map::new(),
    };
    dag.links.assets = vec![asset("a"), asset("b")];
    dag.links.condition =
        Some(Condition::All(["a", "b"].map(|it| Condition::Name(it.into())).into()));

    let code = Dags::new(Workspace::new(&folder)).register(Engine::builder().enable_schedules());
    let test = code.workflow(PRODUCE, produce).test().unwrap();
    test.define_schedule(dag.schedule(test.now())).wait().unwrap();
    let run: ScheduledRun = dag.manual_run(test.now(), test.now()).with_input(());
    let (dag, task) = (dag.about, dag.tasks[0].clone());
    let (map_index, items, reason) = Default::default();
    let scope = Scope { run, dag, task, try_number: 1, map_index, items, reason };
    let names = names.into_iter().map(Into::into).collect();
    test.run(PRODUCE, "produce", (scope, names)).wait().unwrap();
    test.advance(Duration::from_secs(5)).unwrap();

    let runs = test.list(test.schedule("both").runs().oldest_first(), 10).wait().unwrap().runs;
    let numbers = runs.iter().map(|run| {
        let events = Details::of(&test.by_info(run).query(ABOUT, ()).wait().unwrap()).events;
        events.iter().map(|event| event["extra"]["n"].as_u64().unwrap()).collect()
    });
    let numbers = numbers.collect();
    (test, numbers)
}

fn logged(client: &Client, name: &str) -> Vec<u64> {
    let (asker, asset) = (client.clone(), Condition::Name(name.into()));
    let events =
        client.in_steps(async move { log::events(&asker, &asset, Window::default()).await });
    events.wait().unwrap().iter().map(|event| event.extra["n"].as_u64().unwrap()).collect()
}

#[test]
fn no_crash_loses_or_doubles_an_event() {
    crash_everywhere(|| {
        let (test, runs) = announce(vec!["a", "a", "b"]);
        assert_eq!(runs, [[0, 1, 2]]);
        assert_eq!([logged(&test, "a"), logged(&test, "b")], [vec![0, 1], vec![2]]);
    });
}

#[test]
fn a_long_wait_keeps_the_latest_events_in_short_histories() {
    let count = u64::from(HISTORY_EVENTS_MAX) + 100;
    let (test, runs) = announce([vec!["a"; count as usize], vec!["b"]].concat());
    let oldest = count - EVENTS_MAX as u64;
    assert_eq!(runs, [(oldest + 1..=count).collect::<Vec<_>>()]);
    assert_eq!(logged(&test, "a"), (oldest..count).collect::<Vec<_>>());
    for id in ["asset:a", "asset-queue:both"] {
        assert!(test.by_id(id).history().wait().unwrap().events().len() < 200, "{id}");
    }
}
