//! A schedule over time: one run for each date, whatever happens.

use super::*;

#[test]
fn it_catches_up_and_then_keeps_time() -> Outcome {
    let (test, runs) = reporting(SECOND, &[]);
    test.define_schedule(daily("2029-12-30")).wait()?;
    test.advance(DAY - SECOND)?;
    assert_eq!(days(&runs), ["2029-12-30", "2029-12-31"]);
    test.advance(SECOND)?;
    let run = &runs.entries()[2];
    assert_eq!((run.logical_date, run.started_at), (at("2030-01-01"), at("2030-01-02")));
    assert_eq!(run.previous_run.as_deref(), Some("sales@2029-12-31T00:00:00Z"));
    Ok(())
}

#[test]
fn a_daily_half_past_two_fires_once_on_both_days_that_the_clocks_change() -> Outcome {
    let berlin: Zone = "Europe/Berlin".parse()?;
    let timetable = timetable("30 2 * * *", "2030-01-01").zone(berlin.clone()).fire(Fire::Tick);
    let (test, runs) = reporting(SECOND, &[]);
    test.define_schedule(Schedule::new("sales", timetable, REPORT, ())).wait()?;
    test.advance(365 * DAY)?;
    let fired: Vec<_> = runs.entries().iter().map(|run| berlin.format(run.started_at)).collect();
    let on = |day| fired.iter().filter(|time| time.starts_with(day)).collect::<Vec<_>>();
    assert_eq!(on("2030-03-31"), ["2030-03-31 03:30:00 CEST"]);
    assert_eq!(on("2030-10-27"), ["2030-10-27 02:30:00 CET"]);
    assert_eq!(fired.len(), 365);
    Ok(())
}

#[test]
fn no_crash_repeats_or_loses_a_date() {
    crash_everywhere(|| {
        let builder =
            Engine::builder().enable_schedules().workflow(REPORT, |ctx, _| ctx.sleep(HOUR));
        let test = builder.test().unwrap();
        test.define_schedule(daily("2029-12-30").max_active_runs(1)).wait().unwrap();
        test.advance(DAY + 2 * HOUR).unwrap();
        let runs = test.list(test.schedule("sales").runs(), 10).wait().unwrap().runs;
        assert_eq!(runs.len(), 3);
        assert!(runs.iter().all(|run| run.status == Status::Completed && run.previous.is_none()));
    });
}

#[test]
fn no_step_of_the_clock_repeats_or_loses_a_date() -> Outcome {
    // On the tick a run is open as the clock steps, and five minutes later none is.
    for (minutes, restarts) in [(0_u32, false), (0, true), (5, false), (5, true)] {
        let (test, runs) = reporting(SECOND, &[]);
        let schedule = Schedule::new("sales", timetable("*/10 * * * *", "2030-01-01"), REPORT, ());
        let step_to = |time| -> Outcome {
            test.set_clock(time)?;
            if restarts {
                test.crash()?;
                test.define_schedule(schedule.clone()).wait()?;
            }
            Ok(())
        };
        let assert_ran = |count: u32| {
            let mut dates: Vec<_> = runs.entries().iter().map(|run| run.logical_date).collect();
            dates.sort();
            let expected: Vec<_> = (0..count).map(|n| at("2030-01-01") + 10 * n * MINUTE).collect();
            assert_eq!(dates, expected, "{minutes} minutes past a tick, restarts: {restarts}");
        };
        test.define_schedule(schedule.clone()).wait()?;
        test.advance((30 + minutes) * MINUTE)?;
        assert_ran(3);

        step_to(test.now() - HOUR)?;
        test.advance(HOUR)?;
        assert_ran(3);
        test.advance(10 * MINUTE)?;
        assert_ran(4);

        // Eighteen dates fall due, and two still wait for a place when the clock goes back again.
        step_to(test.now() + 3 * HOUR)?;
        assert_ran(4 + 16);
        step_to(test.now() - 2 * HOUR)?;
        test.advance(2 * HOUR + 11 * MINUTE)?;
        assert_ran(4 + 18 + 1);
    }
    Ok(())
}

#[test]
fn registering_again_or_editing_keeps_its_place() -> Outcome {
    let (test, runs) = reporting(SECOND, &[]);
    for _ in 0..3 {
        test.define_schedule(daily("2029-12-30")).wait()?;
        test.advance(HOUR)?;
        test.crash()?;
    }
    test.define_schedule(Schedule::new(
        "sales",
        timetable("0 */12 * * *", "2029-01-01"),
        REPORT,
        (),
    ))
    .wait()?;
    test.advance(DAY)?;
    let dates: Vec<_> = runs.entries().iter().map(|run| run.logical_date).collect();
    assert_eq!(dates, ["2029-12-30", "2029-12-31", "2030-01-01", "2030-01-01 12:00"].map(at));
    assert_eq!(test.schedules().wait()?.len(), 1);
    Ok(())
}

#[test]
fn it_stops_at_its_end_date_and_waits_for_its_start() -> Outcome {
    let (test, runs) = reporting(SECOND, &[]);
    let timetable = timetable("@daily", "2030-02-01").end(at("2030-02-02"));
    test.define_schedule(Schedule::new("sales", timetable, REPORT, ())).wait()?;
    test.advance(31 * DAY)?;
    assert!(days(&runs).is_empty());
    test.advance(31 * DAY)?;
    assert_eq!(days(&runs), ["2030-02-01", "2030-02-02"]);
    Ok(())
}

#[test]
fn a_pause_is_caught_up_only_if_the_timetable_says_so() -> Outcome {
    for (catchup, expected) in [(true, 3), (false, 1)] {
        let (test, runs) = reporting(SECOND, &[]);
        let timetable = timetable("@daily", "2030-01-01").catchup(catchup);
        let schedule = Schedule::new("sales", timetable, REPORT, ());
        test.define_schedule(schedule.clone()).wait()?;
        test.schedule("sales").pause().wait()?;
        test.define_schedule(schedule).wait()?;
        test.advance(3 * DAY + HOUR)?;
        assert!(days(&runs).is_empty());
        test.schedule("sales").resume().wait()?;
        test.advance(HOUR)?;
        assert_eq!(days(&runs).len(), expected);
        assert_eq!(days(&runs).last().unwrap(), "2030-01-03");
    }
    Ok(())
}

#[test]
fn overlap_says_what_becomes_of_a_run_that_finds_no_place() -> Outcome {
    for (overlap, expected, first) in [
        (Overlap::Wait, &["2030-01-01", "2030-01-02"][..], Status::Completed),
        (Overlap::Skip, &["2030-01-01", "2030-01-03"], Status::Completed),
        (Overlap::Replace, &["2030-01-01", "2030-01-02", "2030-01-03"], Status::Cancelled),
    ] {
        let (test, runs) = reporting(36 * HOUR, &[]);
        test.define_schedule(daily("2030-01-01").max_active_runs(1).overlap(overlap)).wait()?;
        test.advance(3 * DAY + HOUR)?;
        assert_eq!(days(&runs), expected, "{overlap:?}");
        assert_eq!(status(&test, "sales@2030-01-01T00:00:00Z"), first);
    }
    Ok(())
}

#[test]
fn a_failure_holds_back_the_runs_that_depend_on_it() -> Outcome {
    let (test, runs) = reporting(SECOND, &["2029-12-30"]);
    test.define_schedule(daily("2029-12-29").depends_on_past()).wait()?;
    test.advance(HOUR)?;
    assert_eq!(days(&runs), ["2029-12-29", "2029-12-30"]);
    let sales = test.schedule("sales");
    assert_mentions(sales.status().wait()?.note.unwrap(), &["2029-12-30", "backfill"]);

    let again = Backfill::new(at("2029-12-30"), at("2029-12-30")).reprocess(Reprocess::Failed);
    sales.backfill(again).wait()?;
    test.advance(HOUR)?;
    assert_eq!(days(&runs)[2..], ["2029-12-30", "2029-12-31"]);
    Ok(())
}

#[test]
fn a_schedule_from_now_loses_no_date_to_daily_deploys() -> Outcome {
    let (test, runs) = reporting(SECOND, &[]);
    test.advance(12 * HOUR)?;
    for _ in 0..4 {
        let nightly = Timetable::from_now("@daily".parse()?);
        test.define_schedule(Schedule::new("sales", nightly, REPORT, ())).wait()?;
        test.advance(DAY)?;
        test.crash()?;
    }
    assert_eq!(days(&runs), ["2030-01-02", "2030-01-03", "2030-01-04"]);
    assert_eq!(test.schedule("sales").status().wait()?.timetable.start, at("2030-01-01 12:00"));
    Ok(())
}

#[test]
fn a_duration_steps_from_1970_once_a_date_is_not_caught_up() -> Outcome {
    for (catchup, first) in [(true, "2029-12-30 03:00"), (false, "2029-12-31 00:00")] {
        let (test, runs) = reporting(SECOND, &[]);
        let timetable = timetable("1d", "2029-12-30 03:00").catchup(catchup);
        test.define_schedule(Schedule::new("sales", timetable, REPORT, ())).wait()?;
        test.advance(2 * DAY)?;
        let dates: Vec<_> = runs.entries().iter().map(|run| run.logical_date).collect();
        assert_eq!(dates, [at(first), at(first) + DAY, at(first) + 2 * DAY]);
    }
    Ok(())
}

#[test]
fn a_backlog_of_a_million_is_taken_a_few_at_a_time() -> Outcome {
    let (test, runs) = reporting(SECOND, &[]);
    test.define_schedule(Schedule::new("sales", timetable("* * * * *", "2028-01-01"), REPORT, ()))
        .wait()?;
    test.advance(149 * SECOND)?;
    let standing = test.schedule("sales").status().wait()?;
    assert_eq!((standing.active.len(), runs.entries().len()), (16, 16 * 150));
    assert_eq!(standing.backlog(test.now()), 731 * 1440 + 2 - 16 * 150);
    let keeper = test.by_id("schedule:sales").info().wait()?;
    assert!(keeper.previous.is_some(), "its history was never begun afresh");
    Ok(())
}

#[test]
fn a_schedule_that_could_not_run_is_refused() {
    let (test, _) = reporting(SECOND, &[]);
    let unknown = Workflow::<(), ()>::new("reprot");
    let schedule = Schedule::plain("sales", timetable("@daily", "2030-01-01"), unknown, ());
    assert_refused(test.define_schedule(schedule).wait(), &["`reprot`"]);
    assert_refused(
        test.define_schedule(daily("2030-01-01").max_active_runs(0)).wait(),
        &["from 1"],
    );
}

#[test]
fn a_schedule_that_is_not_there_is_named_as_its_user_names_it() -> Outcome {
    let (test, _) = reporting(SECOND, &[]);
    let (sales, absent) = (test.schedule("sales"), ["no schedule is named `sales`"]);
    assert_refused(sales.status().wait(), &absent);
    assert_refused(sales.pause().wait(), &absent);
    assert_refused(sales.remove().wait(), &absent);
    assert_refused(sales.trigger(Trigger::new()).wait(), &absent);
    test.define_schedule(daily("2030-01-01")).wait()?;
    sales.remove().wait()?;
    test.advance(SECOND)?;
    assert_refused(sales.resume().wait(), &absent);
    Ok(())
}

#[test]
fn failures_in_a_row_pause_it_until_it_is_resumed() -> Outcome {
    let (test, runs) = reporting(SECOND, &["2029-12-25", "2029-12-27", "2029-12-28", "2029-12-29"]);
    let schedule = daily("2029-12-25").max_active_runs(1).pause_after_failures(2);
    test.define_schedule(schedule.clone()).wait()?;
    test.advance(HOUR)?;
    test.define_schedule(schedule).wait()?;
    let status = test.schedule("sales").status().wait()?;
    assert!(status.paused && status.note.unwrap().starts_with("2 of its runs in a row"));
    assert_eq!(days(&runs).len(), 4);
    test.schedule("sales").resume().wait()?;
    test.advance(HOUR)?;
    assert_eq!(days(&runs).len(), 7);
    Ok(())
}
