//! Triggers, which never cost the timetable an interval.

use super::*;

/// As in `manual 2029-06-01..2029-07-01`, with a time of day if it is not midnight.
fn intervals(runs: &Ledger<ScheduledRun>) -> Vec<String> {
    let show = |time: Timestamp| time.to_string().replace("T00:00:00Z", "").replace(":00Z", "");
    let describe = |run: &ScheduledRun| {
        format!("{} {}..{}", run.kind, show(run.interval_start), show(run.interval_end))
    };
    runs.entries().iter().map(describe).collect()
}

fn paused(timetable: Timetable) -> Schedule {
    Schedule::new("sales", timetable, REPORT, ()).begin_paused("not yet")
}

#[test]
fn one_for_a_date_that_is_due_is_that_dates_run() -> Outcome {
    let (test, runs) = reporting(SECOND, &[]);
    test.define_schedule(paused(timetable("@monthly", "2029-06-01").end(at("2029-08-01"))))
        .wait()?;
    assert_eq!(trigger(&test, "2029-07-01")?, "sales@2029-07-01T00:00:00Z");
    test.advance(HOUR)?;
    test.schedule("sales").resume().wait()?;
    test.advance(HOUR)?;
    let expected = [
        "scheduled 2029-07-01..2029-08-01",
        "scheduled 2029-06-01..2029-07-01",
        "scheduled 2029-08-01..2029-09-01",
    ];
    assert_eq!(intervals(&runs), expected);
    assert_refused(trigger(&test, "2029-07-01"), &["for that logical date"]);
    Ok(())
}

#[test]
fn one_that_comes_early_is_followed_by_the_dates_own_run() -> Outcome {
    // The longer one is still open when its date falls due.
    for takes in [SECOND, DAY + HOUR] {
        let (test, runs) = reporting(takes, &[]);
        let timetable = timetable("@daily", "2030-01-01").end(at("2030-01-01"));
        test.define_schedule(Schedule::new("sales", timetable, REPORT, ())).wait()?;
        trigger(&test, "2030-01-01")?;
        test.advance(HOUR)?;
        assert_refused(trigger(&test, "2030-01-01"), &["for that logical date"]);
        test.advance(DAY - HOUR / 2)?;
        test.crash()?;
        test.advance(3 * DAY)?;
        let expected = ["manual 2030-01-01..2030-01-02", "scheduled 2030-01-01..2030-01-02"];
        assert_eq!(intervals(&runs), expected);
        assert_eq!(runs.entries()[1].started_at, at("2030-01-01") + takes.max(DAY));
    }
    Ok(())
}

#[test]
fn no_crash_lets_an_early_one_stand_for_its_date() {
    crash_everywhere(|| {
        let builder =
            Engine::builder().enable_schedules().workflow(REPORT, |ctx, _| ctx.sleep(HOUR));
        let test = builder.test().unwrap();
        test.define_schedule(daily("2030-01-01")).wait().unwrap();
        trigger(&test, "2030-01-01").unwrap();
        test.advance(DAY + 2 * HOUR).unwrap();
        let runs = test.list(test.schedule("sales").runs(), 10).wait().unwrap().runs;
        let mut kinds: Vec<_> = runs.iter().map(|run| &*run.labels["run_kind"]).collect();
        kinds.sort_unstable();
        assert_eq!(kinds, ["manual", "scheduled"]);
    });
}

#[test]
fn one_whose_date_an_edit_puts_in_the_timetable_gives_way() -> Outcome {
    let date = at("2029-12-30 03:00");
    for way in ["timetable", "backfill", "trigger"] {
        let (test, runs) = reporting(SECOND, &[]);
        let sales = test.schedule("sales");
        test.define_schedule(paused(timetable("@daily", "2029-12-30"))).wait()?;
        trigger(&test, "2029-12-30 03:00")?;
        test.advance(HOUR)?;
        test.define_schedule(paused(timetable("0 3 * * *", "2029-12-30"))).wait()?;
        let plan = sales.dry_run(Backfill::new(date, date), 1).wait()?;
        assert_eq!((plan.dates[0].existing, plan.dates[0].will_run), (None, true));
        match way {
            "timetable" => sales.resume().wait()?,
            "backfill" => _ = sales.backfill(Backfill::new(date, date)).wait()?,
            _ => _ = trigger(&test, "2029-12-30 03:00")?,
        }
        test.advance(HOUR)?;
        let kind = if way == "backfill" { way } else { "scheduled" };
        let own = format!("{kind} 2029-12-30T03:00..2029-12-31T03:00");
        assert_eq!(intervals(&runs), ["manual 2029-12-29..2029-12-30", &own]);
    }
    Ok(())
}

#[test]
fn one_made_just_as_a_tick_fires_is_not_repeated() -> Outcome {
    let (test, runs) = reporting(SECOND, &[]);
    test.define_schedule(paused(timetable("@daily", "2030-01-01").fire(Fire::Tick))).wait()?;
    test.schedule("sales").trigger(Trigger::new()).wait()?;
    test.advance(HOUR)?;
    test.schedule("sales").resume().wait()?;
    test.advance(HOUR)?;
    assert_eq!(days(&runs), ["2030-01-01"]);
    Ok(())
}

#[test]
fn one_that_waits_keeps_its_values_when_the_timetable_reaches_its_date() -> Outcome {
    let (test, runs) = reporting(HOUR, &[]);
    test.define_schedule(daily("2029-12-29").max_active_runs(1)).wait()?;
    trigger(&test, "2029-12-01 12:00")?;
    let with_values = Trigger::new().logical_date(at("2029-12-30")).conf("region", "eu");
    test.schedule("sales").trigger(with_values).wait()?;
    test.advance(5 * HOUR)?;
    assert_eq!(days(&runs), ["2029-12-29", "2029-12-01", "2029-12-30", "2029-12-31"]);
    assert_eq!(runs.entries()[2].conf["region"], "eu");
    Ok(())
}

#[test]
fn one_that_holds_the_place_has_no_date_skipped_and_is_not_replaced() -> Outcome {
    for overlap in [Overlap::Skip, Overlap::Replace] {
        let (test, runs) = reporting(2 * HOUR, &[]);
        test.define_schedule(daily("2030-01-01").max_active_runs(1).overlap(overlap)).wait()?;
        test.advance(23 * HOUR)?;
        let triggered = trigger(&test, "2029-12-01")?;
        test.advance(5 * HOUR)?;
        assert_eq!(days(&runs), ["2029-12-01", "2030-01-01"], "{overlap:?}");
        assert_eq!(status(&test, &triggered), Status::Completed);
    }
    Ok(())
}

#[test]
fn a_day_means_its_run_if_it_has_exactly_one() -> Outcome {
    for (cadence, zone, day, expected) in [
        ("0 3 * * *", "UTC", "2029-07-01", "2029-07-01 03:00"),
        ("0 3 * * *", "UTC", "2031-07-01", "2031-07-01 03:00"),
        ("0 3 * * *", "Asia/Seoul", "2029-07-01", "2029-06-30 18:00"),
        // These days have 25 hours and 23.
        ("30 23 * * *", "Europe/Berlin", "2029-10-28", "2029-10-28 22:30"),
        ("30 0 * * *", "Europe/Berlin", "2029-03-25", "2029-03-24 23:30"),
        ("1d", "UTC", "2029-07-01", "2029-07-01 05:00"),
        ("@once", "UTC", "2029-01-01", "2029-01-01 05:00"),
        ("0 3,15 * * *", "UTC", "2029-07-01", "2029-07-01 00:00"),
        ("0 3 2 * *", "UTC", "2029-07-01", "2029-07-01 00:00"),
        ("none", "UTC", "2029-07-01", "2029-07-01 00:00"),
    ] {
        let ((test, _), zone) = (reporting(SECOND, &[]), zone.parse::<Zone>()?);
        let day = Trigger::new().day(parse_time(day, &zone, test.now())?);
        test.define_schedule(paused(timetable(cadence, "2029-01-01 05:00").zone(zone))).wait()?;
        assert_eq!(test.schedule("sales").trigger(day).wait()?, id_of(expected), "{cadence}");
    }
    Ok(())
}
