//! Backfills.

use super::*;

fn december(from: u8, to: u8) -> Backfill {
    Backfill::new(at(&format!("2029-12-{from}")), at(&format!("2029-12-{to}")))
}

#[test]
fn each_mode_runs_what_its_dry_run_said() -> Outcome {
    for (mode, expected) in [
        (Reprocess::None, &["2029-12-29"][..]),
        (Reprocess::Failed, &["2029-12-29", "2029-12-30"]),
        (Reprocess::OnlyFailed, &["2029-12-30"]),
        (Reprocess::Completed, &["2029-12-29", "2029-12-30", "2029-12-31"]),
    ] {
        let (test, runs) = reporting(SECOND, &["2029-12-30"]);
        test.define_schedule(daily("2029-12-30")).wait()?;
        test.advance(HOUR)?;
        let (sales, request) = (test.schedule("sales"), december(29, 31).reprocess(mode));
        let plan = sales.dry_run(request.clone(), 10).wait()?;
        assert_eq!(plan.dates.iter().filter(|date| date.will_run).count(), expected.len());

        sales.backfill(request).wait()?;
        test.advance(HOUR)?;
        assert_eq!(days(&runs)[2..], *expected);
        let progress = sales.status().wait()?.backfill.unwrap();
        assert!(progress.finished);
        assert_eq!(
            (progress.succeeded, progress.succeeded + progress.skipped),
            (expected.len() as u64, if mode == Reprocess::OnlyFailed { 1 } else { 3 })
        );
    }
    Ok(())
}

#[test]
fn a_backfill_that_races_the_catch_up_runs_no_date_twice() -> Outcome {
    for backwards in [false, true] {
        let (test, runs) = reporting(MINUTE, &[]);
        test.define_schedule(daily("2029-12-01").max_active_runs(2)).wait()?;
        let mut request = december(1, 31);
        (request.backwards, request.max_active_runs) = (backwards, 3);
        test.schedule("sales").backfill(request).wait()?;
        test.advance(3 * MINUTE)?;
        test.crash()?;
        test.advance(HOUR)?;
        let mut days = days(&runs);
        days.sort();
        assert_eq!(days, (1..=31).map(|day| format!("2029-12-{day:02}")).collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn one_runs_at_a_time_and_can_be_cancelled() -> Outcome {
    let (test, runs) = reporting(HOUR, &[]);
    test.define_schedule(daily("2030-01-01")).wait()?;
    let sales = test.schedule("sales");
    assert_refused(sales.backfill(december(9, 1)).wait(), &["swap"]);
    assert_eq!(sales.backfill(december(1, 31)).wait()?.total, 30);
    assert_refused(sales.backfill(december(1, 2)).wait(), &["under way"]);
    test.advance(MINUTE)?;
    sales.cancel_backfill().wait()?;
    test.advance(5 * HOUR)?;
    assert_eq!(days(&runs).len(), 10);
    assert_eq!(status(&test, "sales@2029-12-01T00:00:00Z"), Status::Cancelled);
    assert!(sales.status().wait()?.backfill.unwrap().finished);
    Ok(())
}

#[test]
fn its_result_comes_when_its_last_run_has_ended() -> Outcome {
    let (test, runs) = reporting(HOUR, &["2029-12-12"]);
    test.define_schedule(daily("2030-01-01")).wait()?;
    let sales = test.schedule("sales");
    assert_refused(sales.backfill_result().wait(), &["has had no backfill"]);
    test.advance(HOUR)?;
    let request = december(10, 13).max_active_runs(2).backwards();
    sales.backfill(request.clone()).wait()?;
    test.advance(HOUR + MINUTE)?;
    test.crash()?;
    let repeat = sales.backfill(request).wait()?;
    assert_eq!((repeat.succeeded, repeat.failed, repeat.active), (1, 1, 2));
    let result = sales.backfill_result().wait()?;
    assert_eq!((result.succeeded, result.failed, test.elapsed()), (3, 1, 3 * HOUR));
    assert_eq!(days(&runs)[0], "2029-12-13");
    Ok(())
}
