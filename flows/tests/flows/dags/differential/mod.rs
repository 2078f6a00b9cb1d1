//! Seeded files and folders, read by Musher and by the real Airflow with dag-factory.
//!
//! `.ci/airflow` installs those. `MUSHER_TEST_SEED` tries other inputs.

mod definitions;
mod folders;
mod scalars;
mod templates;
mod variables;

use std::process::Command;

use fastrand::Rng;
use musher_flows::dag::Folder;
use serde_json::Map;

use super::*;
use crate::support::with_environment;

const ORACLE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/flows/dags/differential/oracle.py");

const JOBS: &str = "
def take(*args, **kwargs): pass
def make(zone=None, table=None, other=None): pass
def note(path, value): open(path, 'w').write(repr(value))
";

/// A folder to serve for each case.
struct Cases {
    desk: Desk,
    count: usize,
}

impl Cases {
    fn generate(count: usize, mut write: impl FnMut(&Case<'_>, &mut Rng)) -> Self {
        let (cases, mut rng) = (Self { desk: Desk::new(), count }, seeded());
        for case in cases.all() {
            case.write("jobs.py", JOBS);
            write(&case, &mut rng);
        }
        cases
    }

    fn all(&self) -> impl Iterator<Item = Case<'_>> {
        (0..self.count).map(|number| Case { desk: &self.desk, number })
    }

    /// Each case, with Airflow's answer for each of its DAGs. One process gives them all.
    fn ask(&self, options: &[&str]) -> impl Iterator<Item = (Case<'_>, Map<String, Value>)> {
        let cases = [self.desk.path("cases")];
        let answers: Vec<Map<_, _>> = ask_airflow(&self.desk, ORACLE, &cases, options);
        assert_eq!(answers.len(), self.count);
        self.all().zip(answers)
    }
}

fn seeded() -> Rng {
    Rng::with_seed(std::env::var("MUSHER_TEST_SEED").map_or(1, |it| it.parse().unwrap()))
}

/// Runs a script as `SCRIPT INPUTS… ANSWERS OPTIONS…`, and reads the answers that it wrote.
fn ask_airflow<T: musher::Data>(
    desk: &Desk,
    script: &str,
    inputs: &[PathBuf],
    options: &[&str],
) -> T {
    let python = std::env::var("MUSHER_TEST_AIRFLOW_PYTHON").expect("run .ci/airflow first");
    let output = Command::new(python)
        .args(["-B", "-W", "ignore", script])
        .args(inputs)
        .arg(desk.path("answers.json"))
        .args(options)
        .env("AIRFLOW_HOME", desk.path("airflow"))
        .env("DO_NOT_TRACK", "true")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_str(&crate::support::read(desk.path("answers.json"))).unwrap()
}

struct Case<'a> {
    desk: &'a Desk,
    number: usize,
}

impl Case<'_> {
    fn path(&self, name: &str) -> PathBuf {
        self.desk.path(&format!("cases/{:05}/{name}", self.number))
    }

    fn write(&self, name: &str, text: &str) {
        self.desk.write(self.path(name).to_str().unwrap(), text);
    }

    fn read(&self) -> Vec<DagFile> {
        Folder::new(self.path(""), ReadOptions::default()).unwrap().read()
    }

    /// Its files but `jobs.py`, to show with a failure.
    fn show(&self) -> String {
        let script = "find . -type l -printf '%p -> %l\\n'; \
                      find . -type f ! -name jobs.py -exec tail -v -n +1 {} +";
        let shown = Command::new("sh").args(["-c", script]).current_dir(self.path("")).output();
        String::from_utf8_lossy(&shown.unwrap().stdout).into()
    }
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn says_it_differs(file: &DagFile) -> bool {
    file.report.warnings().any(|it| it.code == "differs")
}

/// Shows the first few in full.
#[track_caller]
fn assert_none(faults: &[String]) {
    let first = faults[..faults.len().min(12)].join("\n\n");
    assert!(faults.is_empty(), "{} differ from Airflow:\n\n{first}", faults.len());
}
