//! Reading Python files.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Site;
use crate::support::{Desk, assert_mentions};

const GREET: &str = r#"from datetime import datetime
from airflow import DAG
from airflow.operators import PythonOperator

dag = DAG(dag_id="greet", start_date=datetime(2021, 3, 7), schedule_interval="*/10 * * * *")
PythonOperator(task_id="hello", python_callable=lambda: print("hello"), dag=dag)
"#;
const PIP: &str = "pip install 'apache-airflow==3.3.*'";
const YAML: &str = "plain:\n  tasks:\n    a: {operator: EmptyOperator}\n    \
                    b: {operator: EmptyOperator, dependencies: [a]}\n";

/// Writes the files of a text in which `#### NAME` begins each.
fn unpack(site: &Site, files: &str) {
    for file in files.split("#### ").skip(1) {
        let (name, text) = file.split_once('\n').unwrap();
        site.write(name, text);
    }
}

/// What `check --json` says of each file, by its name.
fn check(site: &Site, arguments: &str) -> BTreeMap<String, Value> {
    let ran = site.run(&format!("check {arguments} --json"));
    let of_line = |line| {
        let file: Value = serde_json::from_str(line).unwrap();
        (file["path"].as_str().unwrap().rsplit('/').next().unwrap().to_owned(), file)
    };
    ran.stdout.lines().map(of_line).collect()
}

/// Each problem's line and code.
fn problems(file: &Value) -> String {
    let all = ["errors", "warnings"].iter().flat_map(|kind| file[kind].as_array().unwrap());
    let all: Vec<_> =
        all.map(|it| format!("{} {}", it["line"], it["code"].as_str().unwrap())).collect();
    all.join(", ")
}

#[track_caller]
fn soon(site: &Site, mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !has_happened() {
        assert!(Instant::now() < deadline, "it never happened:\n{}", site.read("serve.log"));
        std::thread::sleep(Duration::from_millis(200));
    }
}

#[test]
fn yaml_starts_no_python_and_python_says_what_to_install() {
    let desk = Desk::new();
    std::fs::create_dir(desk.path("dags")).unwrap();
    let write = |name: &str, text: &str| std::fs::write(desk.path(name), text).unwrap();
    write("python", "#!/bin/sh\necho >> started\n");
    std::fs::set_permissions(desk.path("python"), PermissionsExt::from_mode(0o755)).unwrap();
    write("dags/jobs.py", "# for airflow\ndef work(dag_run): pass\n");
    let task = "{operator: PythonOperator, python_callable: jobs.work}";
    write("dags/plain.yml", &format!("{YAML}    c: {task}\n"));
    let checked = desk.run("check dags --python ./python --json").json();
    assert_eq!(checked.len(), 1);
    assert_eq!(checked[0]["dags"], json!({"plain": {"a": ["b"], "b": [], "c": []}}));
    assert!(!desk.path("started").exists());

    // With no Airflow, Musher reads a loader's YAML itself.
    write("dags/loader.py", "from dagfactory import load_yaml_dags  # airflow\n");
    assert_eq!(desk.run("check dags --python ./python --json").json(), checked);

    write("dags/greet.py", GREET);
    for python in ["./python", "./missing"] {
        let ran = desk.run(&format!("check dags --python {python}"));
        assert_eq!(ran.code, Some(1));
        assert_mentions(&ran.stdout, &["no-airflow", PIP, "plain.yml is valid"]);
    }
    desk.run("check dags --airflow 4").assert_refused("give 2");
}

#[test]
#[ignore = "needs Airflow 2 and 3"]
fn another_airflow_gets_the_pip_command() {
    let site = Site::new().env("PYTHONPATH", "other");
    site.write("greet.py", GREET);
    site.write("other/airflow/__init__.py", "");
    site.write("other/airflow/sdk/api/datamodels/_generated.py", "API_VERSION = '2099-01-01'");
    assert_mentions(&site.run("check greet.py").stdout, &["2099-01-01", PIP]);
    let old = std::env::var("MUSHER_TEST_AIRFLOW_PYTHON").unwrap();
    let ran = site.run(&format!("check greet.py --python '{old}'"));
    assert_mentions(&ran.stdout, &["has Airflow 2.", PIP]);
}

#[test]
#[ignore = "needs Airflow 3"]
fn a_file_has_the_dates_of_the_airflow_that_it_was_written_for() {
    let site = Site::new();
    site.write("dags/greet.py", GREET);
    site.write("dags/shared.py", "from airflow.utils.dates import days_ago\n");
    let guarded = "try:\n from airflow.sdk import Label\nexcept ImportError:\n pass";
    for (id, first, arguments) in [
        ("new", "from airflow.sdk import DAG", "schedule='@daily'"),
        ("standard", "import airflow.providers.standard", "schedule='@daily'"),
        ("old", "", "schedule_interval='@daily'"),
        ("by_module", "import shared", "schedule='@daily'"),
        ("by_template", "command = 'echo {{ yesterday_ds }}'", "schedule='@daily'"),
        ("by_default", "from airflow.operators.dummy import DummyOperator", "catchup=False"),
        ("manual", "", "schedule=None"),
        ("unclear", "from airflow.operators.bash import BashOperator", "schedule='@daily'"),
        ("guarded", guarded, "schedule='@daily'"),
    ] {
        let dag = format!("dag = DAG('{id}', start_date=datetime(2021, 3, 5), {arguments})");
        let text =
            format!("from datetime import datetime\nfrom airflow import DAG\n{first}\n{dag}");
        site.write(&format!("dags/{id}.py"), text);
    }
    let preview = |option: &str| {
        let ran = site.run(&format!("preview dags --now '2021-03-08 08:34' --json {option}"));
        let of_line = |line| {
            let preview: Value = serde_json::from_str(line).unwrap();
            let runs = preview["runs"].as_array().unwrap();
            let date = |run: &Value| run["logical_date"].as_str().unwrap()[8..16].to_owned();
            let ends: Vec<_> = runs.first().into_iter().chain(runs.last()).map(date).collect();
            (preview["dag"].as_str().unwrap().to_owned(), Value::from(ends.join(" to ")))
        };
        (Value::Object(ran.stdout.lines().map(of_line).collect()), ran.stderr)
    };
    let (in_2, in_3) = ("05T00:00 to 07T00:00", "08T00:00 to 08T00:00");
    let mut expected = json!({
        "greet": "07T00:00 to 08T08:20", "by_default": "07T00:00 to 07T00:00", "manual": "",
        "new": in_3, "standard": in_3, "old": in_2, "by_module": in_2, "by_template": in_2,
    });
    let (dates, errors) = preview("");
    assert_eq!(dates, expected);
    assert_mentions(&errors, &["unclear.py:4", "guarded.py:7", "`--airflow 2` or `--airflow 3`"]);
    (expected["unclear"], expected["guarded"]) = (in_3.into(), in_3.into());
    assert_eq!(preview("--airflow 3").0, expected);
    for id in ["unclear", "guarded", "standard"] {
        expected[id] = in_2.into();
    }
    assert_eq!(preview("--airflow 2").0, expected);
}

#[test]
#[ignore = "needs Airflow 3"]
fn a_folder_gives_its_graphs_and_each_fault_has_its_line() {
    let site = Site::new().env("AIRFLOW_VAR_REGIONS", "north,south");
    let site = site.env("AIRFLOW_CONN_DB", "sqlite://ada:tiger-lily@host").env("PYTHONPATH", ".");
    unpack(&site, include_str!("reader/folder.txt"));
    site.write("dags/bom.py", format!("\u{feff}{}", GREET.replace('\n', "\r\n")));
    let latin = b"# coding: latin-1\nfrom airflow.sdk import DAG\nd = DAG('caf\xe9')\n";
    site.write("dags/latin.py", latin);
    site.write("dags/packed.zip", "PK dag.py");
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/airflow/dags");
    std::fs::copy(examples.join("words.py"), site.desk.path("dags/words.py")).unwrap();
    let files = check(&site, "dags");

    let found: BTreeMap<_, _> = files.iter().map(|(name, it)| (&**name, problems(it))).collect();
    let expected = [
        ("bom.py", ""),
        ("crashes.py", "3 import-exit"),
        ("cycle.py", "3 import-error"),
        ("database.py", "3 database"),
        ("deep.py", "2 import-error"),
        ("exits.py", "3 import-exit"),
        ("hangs.py", "4 import-timeout"),
        ("hungry.py", "2 import-memory"),
        ("latin.py", ""),
        ("leaks.py", "3 import-error"),
        ("loader.py", ""),
        ("many.py", ""),
        ("old.py", ""),
        ("packed.zip", "null differs"),
        ("provider.py", "2 missing-module"),
        ("quits.py", "3 import-exit"),
        ("refused.py", "6 unsupported, 8 unsupported, 9 bad-pools, 11 unknown-pool, 12 differs"),
        ("subdag.py", "3 unsupported"),
        ("syntax.py", "2 syntax"),
        ("table.py", ""),
        ("words.py", ""),
    ];
    assert_eq!(found, expected.map(|(name, it)| (name, it.to_owned())).into(), "{files:#?}");

    let dags = files.values().flat_map(|file| file["dags"].as_object().unwrap().clone());
    let region = json!({"setup": ["group.work", "tidy"], "group.work": ["tidy"], "tidy": []});
    let expected = json!({
        "café": {}, "table": {}, "greet": {"hello": []}, "north": region, "south": region,
        "factory": {"wait": ["end"], "end": []},
        "old": {"start": ["custom", "plugin"], "custom": ["sql"], "plugin": ["sql"], "sql": []},
        "warned": {"queued": []},
        "words": {"split": ["count"], "count": ["report"], "report": []},
    });
    assert_eq!(Value::Object(dags.collect()), expected);
    assert_mentions(&files["deep.py"].to_string(), &["ZeroDivisionError", "lib/broken.py:2"]);
    assert_mentions(
        &files["provider.py"].to_string(),
        &["pip install apache-airflow-providers-apache-pig"],
    );
    assert!(!files["leaks.py"].to_string().contains("tiger-lily"));
}

#[test]
#[ignore = "needs Airflow 3"]
fn a_served_folder_imports_only_what_an_edit_touches() {
    let site = Site::new().env("PYTHONPATH", ".");
    unpack(&site, include_str!("reader/served.txt"));
    let server = site.serve("dags");
    let has = |id: &str| site.run(&format!("schedules show {id}")).code == Some(0);
    let imports = |name: &str| site.read("imports").matches(name).count();
    soon(&site, || ["module_a", "file_a", "other", "variable_unset"].into_iter().all(has));
    // A file that was written just before it was read is read once more.
    site.write("dags/name.txt", "file_b");
    soon(&site, || has("file_b"));
    let before = imports("other.py");

    // The size and the time stay, which would pass for no edit with Python's own cache.
    let module = site.desk.path("dags/naming.py");
    let time = module.metadata().unwrap().modified().unwrap();
    site.write("dags/naming.py", "NAME = 'module_b'\n");
    std::fs::File::open(module).unwrap().set_modified(time).unwrap();
    soon(&site, || has("module_b"));

    site.write("dags/absent.py", "");
    soon(&site, || has("found"));
    site.run("trigger other --wait").ok();
    soon(&site, || has("variable_set"));
    assert_eq!(imports("other.py"), before);

    // Airflow imported this as it started, so the helper has to make way for a new one.
    site.write("airflow_local_settings.py", "NAME = 'settings_b'\n");
    site.write(
        "dags/late.py",
        "import airflow, airflow_local_settings as it\nd = airflow.DAG(it.NAME)",
    );
    soon(&site, || has("settings_b"));
    assert_mentions(&site.read("serve.log"), &["module_a is gone", "No module named 'absent'"]);

    drop(server);
    let files = check(&site, "dags/by_variable.py");
    assert_eq!(files["by_variable.py"]["dags"], json!({"variable_set": {}}));
}

#[test]
#[ignore = "needs Airflow 3"]
fn a_run_checks_its_params_and_a_rerun_reads_the_file_again() {
    let site = Site::new().env("AIRFLOW_VAR_API_TOKEN", "tiger-lily");
    let file = |body: &str| {
        let text = include_str!("reader/params.txt").replace("BODY", body);
        site.write("rows.py", text);
    };
    file("raise ValueError");
    let refused = site.run(r#"run rows.py --conf '{"rows": -1}'"#);
    assert_eq!(refused.code, Some(1));
    assert_mentions(&(refused.stdout + &refused.stderr), &["rows", "less than the minimum"]);

    assert_eq!(site.run(r#"run rows.py --id first --conf '{"rows": 7}'"#).code, Some(1));
    file("open(OUT, 'w').write(str(params['rows']))");
    site.run("rerun first").ok();
    assert_eq!(site.read("out"), "7");
    assert!(!site.run("history first --export").ok().contains("tiger-lily"));
}

#[test]
#[ignore = "needs Airflow 3"]
fn a_subdag_runs_for_the_dates_of_its_parent() {
    let site = Site::new();
    site.write("outer.py", include_str!("reader/subdag.txt"));
    site.run("run outer.py --dag outer --date 2021-03-07").ok();
    let lines: Vec<_> = site.read("out").lines().map(str::to_owned).collect();
    assert_eq!(lines.len(), 2);
    assert_eq!(lines[0].strip_prefix("outer.inner "), lines[1].strip_prefix("outer "));
}
