//! When Python DAGs run, and how they see each other.

use std::collections::BTreeMap;
use std::process::Command;

use musher::Timestamp;
use serde_json::{Value, json};

use super::Site;
use crate::support::{Ran, assert_mentions, eventually};

const NOW: &str = "2021-03-12T08:34:00Z";
const RANGE: [&str; 2] = ["2021-02-03T00:00:00Z", "2021-03-10T00:00:00Z"];

fn site() -> Site {
    let site = Site::new();
    site.write("home/plugins/weekdays.py", include_str!("dates/weekdays.py"));
    let out = site.desk.path("").display().to_string();
    site.env("OUT", &out)
}

/// What each DAG of the file does under the Airflow that this variable names.
fn ask_airflow(site: &Site, variable: &str, file: &str) -> BTreeMap<String, Value> {
    let python =
        std::env::var(variable).unwrap_or_else(|_| panic!("{variable} must name a Python"));
    let mut command = Command::new(python);
    command.current_dir(site.desk.path("")).args(["oracle.py", file, NOW]).args(RANGE);
    // Each writes settings that the other cannot read.
    command.env("AIRFLOW_HOME", site.desk.path(variable));
    command.env("AIRFLOW__CORE__PLUGINS_FOLDER", site.desk.path("home/plugins"));
    serde_json::from_str(Ran::of(command).ok().lines().last().unwrap()).unwrap()
}

/// A run's interval and when it is due, from either side.
fn times(run: &Value) -> Vec<Timestamp> {
    let keys = ["interval_start", "interval_end", "run_after"].into_iter().enumerate();
    let texts = keys.filter_map(|(place, key)| run.get(key).or(run.get(place))?.as_str());
    texts.map(|text| text.parse().unwrap()).collect()
}

fn all_times(runs: &Value) -> Vec<Vec<Timestamp>> {
    runs.as_array().unwrap().iter().map(times).collect()
}

#[test]
#[ignore = "needs Airflow 2 and 3"]
fn timetables_agree_with_both_airflows() {
    let (site, dags) = (site(), include_str!("dates/timetables.py"));
    site.write("oracle.py", include_str!("dates/oracle.py"));
    site.write("dags/two.py", format!("from airflow import DAG\nVERSION = 2\n{dags}"));
    site.write(
        "dags/three.py",
        format!("from airflow import sdk\nDAG = sdk.DAG\nVERSION = 3\n{dags}"),
    );
    let theirs = std::thread::scope(|scope| {
        let old = scope.spawn(|| ask_airflow(&site, "MUSHER_TEST_AIRFLOW_PYTHON", "dags/two.py"));
        let mut theirs = ask_airflow(&site, "MUSHER_TEST_AIRFLOW3_PYTHON", "dags/three.py");
        theirs.extend(old.join().unwrap());
        theirs
    });
    let preview = |site: &Site, options: &str, count| {
        let all =
            site.run(&format!("preview dags {options} --airflow 2 --now {NOW} --json")).json();
        assert_eq!(all.len(), count);
        all.into_iter().map(|ours| (ours["dag"].as_str().unwrap().to_owned(), ours))
    };
    for (id, ours) in preview(&site, "", 73) {
        assert_eq!(all_times(&ours["runs"]), all_times(&theirs[&id]["due"]), "{id}");
        assert_eq!(times(&ours["next"]), times(&theirs[&id]["next"]), "the next of {id}");
    }
    let site = site.env("ONLY_PERIODIC", "");
    for (id, ours) in preview(&site, "--manual", 29) {
        assert_eq!(times(&ours["runs"][0]), times(&theirs[&id]["manual"]), "a trigger of {id}");
    }
    for (id, ours) in preview(&site, &format!("--from {} --to {}", RANGE[0], RANGE[1]), 29) {
        assert_eq!(
            all_times(&ours["runs"]),
            all_times(&theirs[&id]["filled"]),
            "a backfill of {id}"
        );
    }
}

#[test]
#[ignore = "needs Airflow 3"]
fn a_run_by_hand_triggers_and_watches_the_dags_of_its_folder() {
    let site = site();
    site.write("dags/parent.py", include_str!("dates/parent.py"));
    site.write("dags/children.py", include_str!("dates/children.py"));
    let ran = site.run("run dags/parent.py --date 2021-03-07 --json");
    let verdict: Value =
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
    let tasks = verdict["tasks"].as_array().unwrap().iter();
    let others = tasks.filter(|task| task["state"] != "success");
    let others: Vec<_> = others.map(|task| json!([task["task_id"], task["state"]])).collect();
    let expected = json!([["skipped", "skipped"], ["same_date", "failed"], ["unknown", "failed"]]);
    assert_eq!(json!(others), expected, "{}", ran.stderr);
    assert_eq!(site.read("children"), "again after {'rows': 6} success True\noutlasted\n");
}

#[test]
#[ignore = "needs Airflow 3"]
fn assets_and_a_custom_timetable_start_each_run_once_through_a_kill() {
    const SECRET: &str = "tangerine-4471-quartz";
    let site = site().env("SHOP_TOKEN", SECRET);
    site.write("dags/assets.py", include_str!("dates/assets.py"));
    site.write("dags/datasets.py", include_str!("dates/datasets.py"));
    let lines = |name: &str, count| {
        eventually(|| site.read(name).lines().count() >= count);
        let mut lines: Vec<_> = site.read(name).lines().map(String::from).collect();
        lines.sort();
        lines
    };
    let runs = |name, count| {
        json!(lines(name, count).iter().map(|it| it.parse().unwrap()).collect::<Vec<Value>>())
    };
    let server = site.serve("dags");
    assert_mentions(
        &site.read("serve.log"),
        &["both runs on updates of orders and (prices or never)"],
    );
    for number in 1..=3 {
        site.run(&format!("trigger produce -D n={number} --wait")).ok();
        lines("either", 1);
    }
    lines("weekdays", 2);
    drop(server);

    let _server = site.serve("dags");
    site.write("gate", "");
    site.run("trigger finish --wait").ok();
    let order = |number: u8| json!(["orders", number.to_string(), "load"]);
    let (stock, prices) = (json!(["stock", null, "load"]), json!(["prices", null, "export"]));
    let run = |events| json!(["asset_triggered", null, null, events]);
    // The events that came while it was at its limit go to one run.
    let either = [json!([order(1), stock]), json!([order(2), order(3), stock, stock])];
    assert_eq!(runs("either", 2), json!(either.map(run)));
    assert_eq!(runs("both", 1), json!([run(json!([order(1), order(2), order(3), prices]))]));
    assert_eq!(
        runs("aliased", 1),
        json!([run(json!([["s3://shop/export.csv", "file", "export"]]))])
    );
    assert_eq!(
        runs("by_day", 1),
        json!([["asset_triggered", null, "monday", [["days", null, "export"]]]])
    );
    assert_eq!(
        runs("read", 1),
        json!([[["1", "2", "3"], {"team": "sales"}, ["s3://shop/export.csv"]]])
    );
    assert_eq!(lines("old", 1), ["dataset_triggered 1 10"]);

    site.run("backfill weekdays --from 2021-03-05 --to 2021-03-09").ok();
    site.run("trigger weekdays --date '2021-03-14 12:00' --wait").ok();
    let weekdays = [
        "Friday 2021-03-05 2021-03-06",
        "Monday 2021-03-08 2021-03-09",
        "Saturday 2021-03-13 2021-03-14",
        "Tuesday 2021-03-09 2021-03-10",
    ];
    assert_eq!(lines("weekdays", 4), weekdays);
    for id in ["asset:orders", "asset-queue:both"] {
        let history = site.run(&format!("history {id} --json")).ok();
        assert!(history.contains("SHOP_TOKEN") && !history.contains(SECRET), "{history}");
    }
}

#[test]
#[ignore = "needs Airflow 3"]
fn a_watcher_is_an_error_that_names_it() {
    let site = site();
    let dag = r#"from airflow.providers.standard.triggers.file import FileDeleteTrigger
from airflow.sdk import DAG, Asset, AssetWatcher
watcher = AssetWatcher("gone", FileDeleteTrigger("flag"))
dag = DAG("watched", schedule=[Asset("flag", watchers=[watcher])])
"#;
    site.write("watched.py", dag);
    let checked = site.run("check watched.py --json");
    assert_eq!(checked.code, Some(1));
    assert_mentions(&checked.stdout, &["the asset `flag` has watchers", r#""watched":{}"#]);
    site.run("run watched.py").ok();
}
