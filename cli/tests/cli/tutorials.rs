//! The tutorials, followed in a clean folder.
//!
//! A block marked `file=PATH` is saved, an `sh` block is run, and a `text` block is what the one
//! before must print, with `…` for any text. An `sh install` block is left to `.ci/wheel`.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::support::Desk;

const SEPARATOR: &str = "-- the next block --";

fn follow(name: &str, variables: &[(&str, String)]) -> Desk {
    let (desk, root) = (Desk::new(), Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap());
    symlink(root, desk.path("musher")).unwrap();
    let page = std::fs::read_to_string(root.join(format!("docs/tutorial-{name}.md"))).unwrap();
    let mut script =
        "set -e; exec 2>&1; trap 'jobs -p | xargs -r kill -9' EXIT; top=$PWD\n".to_owned();
    let mut expected = Vec::new();
    for (kind, text) in page.split("```").skip(1).step_by(2).filter_map(|it| it.split_once('\n')) {
        if let Some((_, path)) = kind.split_once(" file=") {
            let path = format!("\"$top/{path}\"");
            script += &format!("mkdir -p \"$(dirname {path})\"; cat >{path} <<'END'\n{text}END\n");
        } else if kind == "sh" {
            script += &format!("{text}echo; echo '{SEPARATOR}'\n");
            expected.push("");
        } else if kind == "text" {
            *expected.last_mut().unwrap() = text;
        }
    }
    let programs = Path::new(env!("CARGO_BIN_EXE_musher")).parent().unwrap();
    let mut bash = Command::new("timeout");
    bash.args(["900", "bash", "-c", &script]).current_dir(desk.path(""));
    bash.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
    let output = bash.envs(variables.iter().cloned()).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}");
    for (printed, expected) in printed.split(SEPARATOR).zip(expected) {
        let mut lines = printed.lines();
        for pattern in expected.lines() {
            assert!(lines.any(|it| is_like(it.trim(), pattern)), "no `{pattern}` in:\n{printed}");
        }
    }
    desk
}

fn is_like(line: &str, pattern: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('…') else { return line == pattern };
    let Some(line) = line.strip_prefix(first) else { return false };
    (0..=line.len()).filter_map(|at| line.get(at..)).any(|end| is_like(end, rest))
}

#[test]
#[ignore = "builds a crate, which needs the registry"]
fn the_rust_tutorial_charges_once() {
    let desk = follow(
        "rust",
        &[("CARGO_TARGET_DIR", format!("{}/tutorial", env!("CARGO_TARGET_TMPDIR")))],
    );
    assert_eq!(desk.read("orders/effects.txt"), "charged 4200 cents\npacked\nshipped\n");
}

#[test]
#[ignore = "needs Airflow 3"]
fn the_airflow_tutorial_runs_each_task_once() {
    let (python, home) = (std::env::var("MUSHER_TEST_AIRFLOW3_PYTHON").unwrap(), Desk::new());
    let settings = home.path("airflow").display().to_string();
    let desk = follow("airflow", &[("MUSHER_PYTHON", python), ("AIRFLOW_HOME", settings)]);
    assert_eq!(
        desk.read("airflow-tutorial/ledger.txt"),
        "extracted 2021-03-07\nloading\nloaded 500\n"
    );
}

#[test]
#[ignore = "waits for ten seconds, as its reader does"]
fn the_oozie_tutorial_runs_each_action_once() {
    assert_eq!(follow("oozie", &[]).read("oozie-tutorial/ledger.txt"), "loading\nloaded\n");
}
