//! Timetables, and the schedules that follow them.

mod airflow;
mod backfills;
mod calendar;
mod custom;
mod keeping;
mod limits;
mod properties;
mod repairs;
mod triggers;

use musher::schedule::*;

use crate::support::*;

const REPORT: Workflow<ScheduledRun, ()> = Workflow::new("report");
const DAY: Duration = Duration::from_secs(86_400);

fn at(text: &str) -> Timestamp {
    parse_time(text, &Zone::utc(), Timestamp::EPOCH).unwrap()
}

fn timetable(cadence: &str, start: &str) -> Timetable {
    Timetable::new(cadence.parse().unwrap(), at(start))
}

/// The test kit's clock starts on 2030-01-01.
fn daily(start: &str) -> Schedule {
    Schedule::new("sales", timetable("@daily", start), REPORT, ())
}

/// An engine whose [`REPORT`] takes this long, and fails the first time for these days.
fn reporting(takes: Duration, fails: &'static [&str]) -> (TestEngine, Ledger<ScheduledRun>) {
    let (code, runs) = reporting_code(takes, fails);
    (code.test().unwrap(), runs)
}

fn reporting_code(takes: Duration, fails: &'static [&str]) -> (Builder, Ledger<ScheduledRun>) {
    const NOTE: Activity<ScheduledRun, bool> = Activity::new("note");
    let (runs, notes) = Ledger::<ScheduledRun>::pair();
    let report = move |ctx: Context, run: ScheduledRun| async move {
        let work = async {
            let succeeds = ctx.call(NOTE, run).await?;
            ctx.sleep(takes).await?;
            if succeeds { Ok(()) } else { Err(Failure::new("no figures")) }
        };
        within_limit(&ctx, "sales", work).await
    };
    let note = move |_: &Attempt, run: ScheduledRun| {
        let succeeds = !fails.contains(&&*run.ds()) || days(&notes).contains(&run.ds());
        notes.add(run);
        Ok(succeeds)
    };
    let builder =
        Engine::builder().enable_schedules().workflow(REPORT, report).activity(NOTE, note);
    (builder, runs)
}

fn days(runs: &Ledger<ScheduledRun>) -> Vec<String> {
    runs.entries().iter().map(ScheduledRun::ds).collect()
}

fn id_of(date: &str) -> String {
    run_id("sales", at(date))
}

fn trigger(client: &Client, date: &str) -> Result<String, Error> {
    client.schedule("sales").trigger(Trigger::new().logical_date(at(date))).wait()
}

/// How many runs begin in each of the next hours.
fn hourly_starts(test: &TestEngine, runs: &Ledger<ScheduledRun>, hours: usize) -> Vec<usize> {
    let next_hour = |_| {
        let before = runs.entries().len();
        test.advance(HOUR).unwrap();
        runs.entries().len() - before
    };
    (0..hours).map(next_hour).collect()
}
