//! The intervals of triggered runs, beside those of the real Airflow.

use std::fs::File;
use std::process::Command;

use fastrand::Rng;
use musher::Workflow;
use musher::schedule::{Occurrence, Schedule, ScheduledRun, Timetable, Trigger};
use serde::Deserialize;

use super::*;

const DATES: Workflow<ScheduledRun, Occurrence> = Workflow::new("dates");
const CRONS: [&str; 8] = [
    "@daily",
    "@weekly",
    "0 5 * * *",
    "45 23 * * *",
    "30 6 * * 1-5",
    "0 9,21 * * *",
    "0 12 1-10 * *",
    "15 4 */2 * *",
];
const ZONES: [&str; 6] =
    ["UTC", "Asia/Seoul", "Asia/Kolkata", "Europe/Berlin", "America/New_York", "Pacific/Auckland"];

/// A cron expression, a zone, and a time in seconds that is none of its ticks.
type Case = (&'static str, &'static str, u64);

/// Intervals, in seconds.
#[derive(Deserialize)]
struct Answer {
    /// Those of the scheduled runs whose logical dates are on the time's day.
    that_day: Vec<[u64; 2]>,
    manual: [u64; 2],
}

fn ask_airflow(cases: &[Case]) -> Vec<Answer> {
    let python = std::env::var("MUSHER_TEST_AIRFLOW_PYTHON").expect("run .ci/airflow first");
    let desk = Desk::new();
    let output = Command::new(python)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/flows/dags/dates.py"))
        .arg(desk.path("answers"))
        .env("AIRFLOW_HOME", desk.path("airflow"))
        .stdin(File::open(desk.write("cases", &json!(cases).to_string())).unwrap())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_reader(File::open(desk.path("answers")).unwrap()).unwrap()
}

fn interval_of(trigger: Trigger, (cron, zone, _): Case) -> [u64; 2] {
    let dates = |_, run: ScheduledRun| async move { Ok(run.occurrence) };
    let test = Engine::builder().enable_schedules().workflow(DATES, dates).test().unwrap();
    let timetable = Timetable::new(cron.parse().unwrap(), at("2015-01-01T00:00:00Z"));
    let schedule = Schedule::new("d", timetable.zone(zone.parse().unwrap()), DATES, ());
    test.define_schedule(schedule.begin_paused("only triggers run")).wait().unwrap();
    let id = test.schedule("d").trigger(trigger).wait().unwrap();
    test.advance(SECOND).unwrap();
    let run = test.handle(DATES, id).result().wait().unwrap();
    [run.interval_start, run.interval_end].map(|time| time.since(Timestamp::EPOCH).as_secs())
}

#[test]
#[ignore = "needs Airflow; see .ci/airflow"]
fn triggered_runs_have_the_intervals_that_airflow_gives() {
    let mut random = Rng::with_seed(14);
    let mut case = || {
        let second = random.u64(25_000_000..29_000_000) * 60 + 7;
        (random.choice(CRONS).unwrap(), random.choice(ZONES).unwrap(), second)
    };
    let cases: Vec<Case> = (0..300).map(|_| case()).collect();
    let answers = ask_airflow(&cases);
    assert_eq!(answers.len(), cases.len());
    for count in 0..=2 {
        assert!(answers.iter().any(|answer| answer.that_day.len() == count));
    }
    for (case, Answer { that_day, manual }) in cases.into_iter().zip(answers) {
        let time = |second| Timestamp::EPOCH + Duration::from_secs(second);
        let dated = |second| interval_of(Trigger::new().logical_date(time(second)), case);
        assert_eq!(dated(case.2), manual, "{case:?}");
        that_day.iter().for_each(|interval| assert_eq!(dated(interval[0]), *interval, "{case:?}"));
        let expected = if let [only] = that_day[..] { only } else { manual };
        assert_eq!(interval_of(Trigger::new().day(time(case.2)), case), expected, "{case:?}");
    }
}
