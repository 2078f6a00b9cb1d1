//! `max_active_runs`, which counts every kind of run.

use super::*;

fn december(from: u8, to: u8) -> Backfill {
    Backfill::new(at(&format!("2029-12-{from}")), at(&format!("2029-12-{to}")))
}

fn rerun(client: &Client, day: &str) -> Result<RunHandle<()>, Error> {
    let timetable = timetable("@daily", day);
    let dates = Occurrence::spanning(at(day), at(day) + DAY);
    let run = ScheduledRun::new("sales", &timetable, RunKind::Scheduled, dates, at(day));
    client.launch(REPORT, id_of(day), run).reuse(Reuse::IfFinished).start().wait()
}

/// Its runs take an hour, and none is due until tomorrow.
fn one_at_a_time() -> Outcome<(TestEngine, Ledger<ScheduledRun>)> {
    let (test, runs) = reporting(HOUR, &[]);
    test.define_schedule(daily("2030-01-01").max_active_runs(1)).wait()?;
    Ok((test, runs))
}

#[test]
fn every_kind_of_run_counts() -> Outcome {
    let (test, runs) = reporting(HOUR, &[]);
    test.define_schedule(daily("2029-12-30").max_active_runs(1)).wait()?;
    test.schedule("sales").backfill(december(1, 2)).wait()?;
    trigger(&test, "2029-11-01 12:00")?;
    rerun(&test, "2029-10-01")?;
    rerun(&test, "2029-10-02")?;
    test.advance(MINUTE)?;
    let standing = test.schedule("sales").status().wait()?;
    assert_eq!((standing.active.len(), standing.queued, runs.entries().len()), (1, 3, 1));
    assert_eq!(hourly_starts(&test, &runs, 2), [1, 1]);
    test.crash()?;
    assert_eq!(hourly_starts(&test, &runs, 5), [1, 1, 1, 1, 0]);
    // The timetable takes turns with the rest.
    let order = ["12-30", "10-01", "12-31", "10-02", "11-01", "12-01", "12-02"];
    assert_eq!(days(&runs), order.map(|day| format!("2029-{day}")));
    Ok(())
}

#[test]
fn a_backfill_with_a_limit_of_its_own_does_not_count() -> Outcome {
    // Ten is also the number that the default stops at.
    for limit in [3, 10] {
        let (test, runs) = one_at_a_time()?;
        test.schedule("sales").backfill(december(1, 20).max_active_runs(limit)).wait()?;
        trigger(&test, "2029-11-01")?;
        test.advance(MINUTE)?;
        assert_eq!(runs.entries().len(), limit + 1);
    }
    Ok(())
}

#[test]
fn neither_a_backfill_nor_triggers_keep_out_a_timetable_that_does_not_catch_up() -> Outcome {
    let (test, runs) = reporting(5 * HOUR, &[]);
    let timetable = timetable("@daily", "2030-01-01").catchup(false);
    test.define_schedule(Schedule::new("sales", timetable, REPORT, ()).max_active_runs(1))
        .wait()?;
    test.schedule("sales").backfill(december(1, 30)).wait()?;
    for day in 1..=10 {
        trigger(&test, &format!("2029-11-{day} 12:00"))?;
    }
    test.advance(4 * DAY + 12 * HOUR)?;
    let scheduled = runs.entries().into_iter().filter(|run| run.kind == RunKind::Scheduled);
    let scheduled: Vec<_> = scheduled.map(|run| run.ds()).collect();
    assert_eq!(scheduled, ["2030-01-01", "2030-01-02", "2030-01-03", "2030-01-04"]);
    Ok(())
}

#[test]
fn a_rerun_that_is_stopped_gives_up_its_place() -> Outcome {
    for terminates in [false, true] {
        let (test, runs) = one_at_a_time()?;
        let (holding, waiting) = (rerun(&test, "2029-10-01")?, rerun(&test, "2029-10-02")?);
        rerun(&test, "2029-10-03")?;
        test.advance(MINUTE)?;
        for run in [waiting, holding] {
            if terminates { run.terminate("enough") } else { run.cancel() }.wait()?;
        }
        test.advance(MINUTE)?;
        assert_eq!(days(&runs), ["2029-10-01", "2029-10-03"]);
    }
    Ok(())
}

#[test]
fn a_rerun_that_is_terminated_and_begun_again_at_once_still_counts() -> Outcome {
    let (test, runs) = one_at_a_time()?;
    let first = rerun(&test, "2029-10-01")?;
    test.advance(MINUTE)?;
    first.terminate("enough").wait()?;
    rerun(&test, "2029-10-01")?;
    rerun(&test, "2029-10-02")?;
    test.advance(30 * MINUTE)?;
    assert_eq!(days(&runs), ["2029-10-01", "2029-10-01"]);
    assert_eq!(hourly_starts(&test, &runs, 2), [1, 0]);
    Ok(())
}

#[test]
fn a_rerun_does_not_wait_for_a_schedule_that_is_gone() -> Outcome {
    let (test, runs) = one_at_a_time()?;
    trigger(&test, "2029-11-01")?;
    rerun(&test, "2029-10-01")?;
    test.advance(MINUTE)?;
    assert_eq!(days(&runs), ["2029-11-01"]);
    test.schedule("sales").remove().wait()?;
    rerun(&test, "2029-10-02")?;
    test.advance(MINUTE)?;
    assert_eq!(runs.entries().len(), 3);
    Ok(())
}

#[test]
fn a_date_does_not_wait_for_ever_on_a_rerun_that_waits_for_its_place() -> Outcome {
    let (test, runs) = one_at_a_time()?;
    let early = trigger(&test, "2030-01-01")?;
    test.advance(DAY - 30 * MINUTE)?;
    trigger(&test, "2029-11-01")?;
    let again = test.launch(REPORT, early, runs.entries()[0].clone()).label("run_kind", "manual");
    again.reuse(Reuse::IfFinished).start().wait()?;
    test.advance(MINUTE)?;
    assert_eq!(hourly_starts(&test, &runs, 3), [1, 1, 0]);
    let kinds: Vec<_> = runs.entries()[2..].iter().map(|run| run.kind).collect();
    assert_eq!(kinds, [RunKind::Manual, RunKind::Scheduled]);
    Ok(())
}
