//! Timetables that a calendar answers for, and runs that have names.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

/// Answers as the cron expression that is its definition would.
fn like_cron(_: &Client, custom: &Timetable, question: Question) -> Result<Vec<Listed>, Failure> {
    let Cadence::Custom(cadence) = &custom.cadence else { unreachable!() };
    let mut cron = custom.clone();
    cron.cadence = cadence.definition().as_str().unwrap().parse()?;
    let runs: Vec<_> = match question {
        Question::Next { last, now, limit, ahead } => {
            let wanted = cron.due(last, now).total() as usize + ahead;
            cron.upcoming(last, now).take(wanted.min(limit)).collect()
        }
        Question::Between { from, to, limit } => {
            cron.backfill(from, to, Timestamp::MAX)?.take(limit).collect()
        }
        Question::Latest { until, limit } => {
            let dates = cron.backfill(cron.start, until, Timestamp::MAX).into_iter().flatten();
            dates.rev().take(limit).collect::<Vec<_>>().into_iter().rev().collect()
        }
        Question::Manual(date) => vec![cron.manual(date)],
        _ => unreachable!(),
    };
    let name = |run: Occurrence| {
        let mut listed = Listed::from(run);
        listed.name = Some(format!("day {}", run.logical_date));
        listed
    };
    Ok(runs.into_iter().map(name).collect())
}

fn custom(cron: &str, start: &str) -> Timetable {
    Timetable::new(Cadence::custom("cron", "like cron", cron.into()), at(start))
}

fn engine(takes: Duration) -> (TestEngine, Ledger<ScheduledRun>) {
    let (code, runs) = reporting_code(takes, &[]);
    (code.calendar("cron", like_cron).test().unwrap(), runs)
}

#[test]
fn it_runs_what_the_same_cron_would_through_backlogs_pauses_and_restarts() -> Outcome {
    for (catchup, start) in [(true, "2029-07-01"), (false, "2029-12-01")] {
        let [ours, theirs] = [custom, timetable].map(|make| -> Result<_, Error> {
            let (test, runs) = engine(MINUTE);
            let table = make("0 3 * * mon-fri", start).catchup(catchup);
            let schedule = Schedule::new("sales", table, REPORT, ()).max_active_runs(7);
            test.define_schedule(schedule.clone()).wait()?;
            test.advance(DAY * 3)?;
            test.schedule("sales").pause().wait()?;
            test.advance(DAY * 12)?;
            test.crash()?;
            test.define_schedule(schedule).wait()?;
            test.schedule("sales").resume().wait()?;
            test.advance(DAY * 9)?;
            let status = test.schedule("sales").status().wait()?;
            let coming: Vec<_> = status.upcoming(test.now()).take(5).collect();
            let runs = runs.entries().into_iter().map(|run| (run.occurrence, run.started_at));
            Ok((runs.collect::<Vec<_>>(), coming))
        });
        let theirs = theirs?;
        assert!(theirs.0.len() > 10);
        assert_eq!(ours?, theirs);
    }
    Ok(())
}

#[test]
fn no_crash_repeats_or_loses_one_of_its_dates() {
    crash_everywhere(|| {
        let (test, runs) = engine(SECOND);
        let schedule = Schedule::new("sales", custom("@hourly", "2029-12-31 23:00"), REPORT, ());
        test.define_schedule(schedule).wait().unwrap();
        test.advance(HOUR + MINUTE).unwrap();
        let listed = test.list(test.schedule("sales").runs().oldest_first(), 10).wait().unwrap();
        let ids: Vec<_> = listed.runs.into_iter().map(|run| run.id).collect();
        assert_eq!(ids, ["2029-12-31 23:00", "2030-01-01"].map(id_of));
        assert_eq!(runs.entries()[0].name.as_deref(), Some("day 2029-12-31T23:00:00Z"));
    });
}

#[test]
fn it_is_triggered_backfilled_and_drawn() -> Outcome {
    let (test, runs) = engine(SECOND);
    let schedule = Schedule::new("sales", custom("0 3 * * *", "2029-12-20"), REPORT, ());
    test.define_schedule(schedule.begin_paused("not yet")).wait()?;
    let sales = test.schedule("sales");
    assert_eq!(
        sales.trigger(Trigger::new().day(at("2029-12-27"))).wait()?,
        id_of("2029-12-27 03:00")
    );
    trigger(&test, "2029-12-29 12:00")?;
    test.advance(HOUR)?;
    sales.backfill(Backfill::new(at("2029-12-26"), at("2030-02-01")).backwards()).wait()?;
    let progress = sales.backfill_result().wait()?;
    assert_eq!((progress.total, progress.succeeded, progress.skipped), (5, 4, 1));
    let seen = runs.entries().into_iter().map(|run| (run.kind, run.interval_start));
    let expected = [
        (RunKind::Scheduled, at("2029-12-27 03:00")),
        (RunKind::Manual, at("2029-12-28 03:00")),
        (RunKind::Backfill, at("2029-12-30 03:00")),
    ];
    assert_eq!(seen.take(3).collect::<Vec<_>>(), expected);
    let grid = sales.grid(test.now(), Timestamp::MAX, 7).wait()?;
    let cells: Vec<_> = grid.cells.iter().map(|cell| cell.run.is_some()).collect();
    assert_eq!(cells, [false, true, true, true, true, true, true]);
    assert_eq!(grid.next, Some(at("2029-12-24 03:00")));
    Ok(())
}

#[test]
fn a_calendar_that_fails_is_shown_and_asked_again() -> Outcome {
    static IS_BROKEN: AtomicBool = AtomicBool::new(true);
    let (code, runs) = reporting_code(SECOND, &[]);
    let calendar =
        |client: &Client, table: &Timetable, question| match IS_BROKEN.load(Ordering::SeqCst) {
            true => Err(Failure::new("no list of holidays")),
            false => like_cron(client, table, question),
        };
    let test = code.calendar("cron", calendar).test()?;
    test.define_schedule(Schedule::new("sales", custom("@daily", "2029-12-31"), REPORT, ()))
        .wait()?;
    test.advance(HOUR)?;
    let note = || test.schedule("sales").status().wait().unwrap().note;
    assert!(note().unwrap().contains("no list of holidays"));
    IS_BROKEN.store(false, Ordering::SeqCst);
    test.advance(MINUTE * 2)?;
    assert_eq!((days(&runs), note()), (vec!["2029-12-31".to_owned()], None));

    let unknown = Timetable::new(Cadence::custom("moon", "", ().into()), at("2029-12-31"));
    let refused = test.define_schedule(Schedule::new("tides", unknown, REPORT, ())).wait();
    assert_refused(refused, &["no calendar is named `moon`"]);
    Ok(())
}

#[test]
fn a_name_is_given_once_whether_its_run_waits_is_open_or_has_ended() -> Outcome {
    let (test, runs) = reporting(HOUR, &[]);
    let schedule = Schedule::new("sales", timetable("none", "2029-01-01"), REPORT, ());
    test.define_schedule(schedule.max_active_runs(1)).wait()?;
    let ask = |name: &str, date| {
        let mut trigger = Trigger::new().logical_date(at(date));
        trigger.name = Some(name.into());
        test.schedule("sales").trigger(trigger).wait()
    };
    ask("first", "2029-03-01")?;
    ask("second", "2029-03-02")?;
    test.advance(MINUTE)?;
    let unstarted = test.schedule("sales").unstarted().wait()?;
    assert_eq!(unstarted.iter().map(ScheduledRun::ds).collect::<Vec<_>>(), ["2029-03-02"]);
    assert_refused(ask("first", "2029-03-03"), &["named `first`"]);
    assert_refused(ask("second", "2029-03-03"), &["a run of that name"]);
    test.advance(DAY)?;
    assert_refused(ask("second", "2029-03-03"), &["named `second`"]);
    assert_eq!(days(&runs), ["2029-03-01", "2029-03-02"]);
    Ok(())
}

#[test]
fn steps_that_count_from_now_do_not_drift_while_the_scheduler_keeps_up() -> Outcome {
    let (test, runs) = reporting(SECOND, &[]);
    test.advance(MINUTE * 7)?;
    let mut table = timetable("1h", "2029-01-01").fire(Fire::Tick).catchup(false);
    table.make_up = MakeUp::Now;
    test.define_schedule(Schedule::new("sales", table, REPORT, ())).wait()?;
    test.advance(MINUTE * 90)?;
    test.schedule("sales").pause().wait()?;
    test.advance(HOUR * 3)?;
    test.schedule("sales").resume().wait()?;
    test.advance(MINUTE * 61)?;
    let dates: Vec<_> = runs.entries().iter().map(|run| run.logical_date).collect();
    let expected =
        ["00:07", "01:07", "04:37", "05:37"].map(|time| at(&format!("2030-01-01 {time}")));
    assert_eq!(dates, expected);
    Ok(())
}
