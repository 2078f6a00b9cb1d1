//! Which files of a folder are read: links, and `.airflowignore` in both its syntaxes.

use std::os::unix::fs::symlink;

use super::*;

const FOLDERS: &[&str] = &["", "", "old/", "team/", "team/old/", "team/test_a/", "x.yml.d/"];
const FILES: &[&str] = &["a.yml", "b.yaml", "test_a.yml", "old.yml", "a_old.yaml"];
const PATTERNS: &[&str] = &[
    "old",
    "old/",
    "/old",
    "^old",
    "old$",
    "team/old",
    "team/*",
    "team/**",
    "**/old",
    "team/**/a.yml",
    "*.yaml",
    ".*\\.yaml",
    "test_*",
    "test_.*",
    "?.yml",
    "[ab].y*",
    "[!a].yaml",
    "*",
    "*/",
    "/a.yml",
    "a.yml  # why",
    "# a.yml",
    "",
    "!a.yml",
    "!old/",
    "!team",
    "!*.yml",
    "!team/old/a.yml",
    "a|b",
    "(",
    "old/*.yml",
    "*old*",
    "linked",
    "_a\\b",
    "old/**",
    "/*.yml",
];

fn write_case(case: &Case<'_>, rng: &mut Rng, syntax: &str) {
    case.write("ignore-syntax", syntax);
    for number in 0..12 {
        let name = [pick(rng, FOLDERS), pick(rng, FILES)].concat();
        let tasks = "{t: {operator: airflow.operators.empty.EmptyOperator}}";
        case.write(&name, &format!("dag_{number}: {{schedule: None, tasks: {tasks}}}\n"));
    }
    for _ in 0..rng.u8(1..3) {
        let lines: Vec<_> = (0..rng.u8(1..4)).map(|_| pick(rng, PATTERNS)).collect();
        let ending = pick(rng, &["\n", "\r\n"]);
        case.write(&format!("{}.airflowignore", pick(rng, FOLDERS)), &lines.join(ending));
    }
    // It may lead to a folder above it, to one that is read anyway, or nowhere.
    let link = case.path(&format!("{}linked", pick(rng, FOLDERS)));
    if link.parent().unwrap().exists() {
        symlink(case.path(pick(rng, FOLDERS)), link).unwrap();
    }
}

fn compare(syntax: &str) {
    if !with_environment(&[("AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX".into(), syntax.into())]) {
        return;
    }
    let cases = Cases::generate(200, |case, rng| write_case(case, rng, syntax));
    let (mut faults, mut found) = (Vec::new(), 0);
    for (case, theirs) in cases.ask(&[]) {
        let files = case.read();
        let mut ours: Vec<_> = files.iter().flat_map(|it| &it.dags).map(Dag::id).collect();
        let mut theirs: Vec<_> = theirs.keys().map(String::as_str).collect();
        ours.sort();
        theirs.sort();
        found += theirs.len();
        if ours != theirs {
            faults.push(format!("{ours:?}, and in Airflow {theirs:?}\n{}", case.show()));
        }
    }
    assert_none(&faults);
    assert!(found >= 1000, "Airflow found only {found} DAGs");
}

#[test]
#[ignore = "needs Airflow"]
fn globs_ignore_the_files_that_they_do_in_dag_factory() {
    compare("glob");
}

#[test]
#[ignore = "needs Airflow"]
fn regular_expressions_ignore_the_files_that_they_do_in_dag_factory() {
    compare("regexp");
}
