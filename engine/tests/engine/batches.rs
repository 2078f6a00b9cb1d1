//! Acting on the runs of a filter.

use crate::support::*;

/// Odd numbers fail at their step, under the build `bad`. The others add up two signals.
fn service(build: &'static str) -> Builder {
    let code = flow(async |ctx, number| {
        ctx.call(STEP, number).await?;
        Ok(ctx.receive(NUMBER).await? + ctx.receive(NUMBER).await?)
    });
    code.build_name(build).mock(STEP, move |_, number| match number % 2 {
        1 if build == "bad" => Err(Failure::permanent("odd").with_code("odd")),
        _ => Ok(number),
    })
}

fn start(client: &Client, numbers: std::ops::Range<u32>) {
    numbers
        .for_each(|number| _ = client.start(FLOW, format!("run-{number}"), number).wait().unwrap());
}

fn carry_out(client: &Client, id: &str, filter: Filter, action: BatchAction) -> (u64, u64, u64) {
    let report = client.batch(filter, action).start(id).wait().unwrap().result().wait().unwrap();
    (report.matched, report.done, report.refused)
}

#[test]
fn filters_know_builds_and_failure_codes_and_a_dry_run_changes_nothing() -> Outcome {
    let test = service("good").test()?;
    start(&test, 0..4);
    test.redeploy(service("bad"))?;
    start(&test, 4..10);
    let page = test.list(Filter::all().build("bad").oldest_first(), 4).wait()?;
    let rest =
        test.list(Filter::all().build("bad").oldest_first().after(page.next.unwrap()), 4).wait()?;
    assert_eq!((&*page.runs[0].id, rest.runs.len(), rest.next), ("run-4", 2, None));

    test.redeploy(service("mended"))?;
    let (odd, rewind) =
        (Filter::all().failure_code("odd"), BatchAction::Rewind(Rewind::FailedCall));
    let found = test.batch(odd.clone(), rewind.clone()).dry_run().wait()?;
    assert_eq!((found.matched, found.done), (3, 0));
    assert_eq!(
        (found.examples, status(&test, "run-5")),
        (vec!["run-5".into(), "run-7".into(), "run-9".into()], Status::Failed)
    );
    assert_eq!(carry_out(&test, "first", odd.clone(), rewind.clone()), (3, 3, 0));
    assert_eq!(status(&test, "run-5"), Status::Running);
    assert_eq!(carry_out(&test, "again", odd, rewind), (0, 0, 0));
    Ok(())
}

#[test]
fn a_batch_signals_each_run_once_whatever_crashes() {
    crash_everywhere(|| {
        let test = service("good").test().unwrap();
        start(&test, 0..3);
        let action = BatchAction::signal(NUMBER, 5).unwrap();
        assert_eq!(carry_out(&test, "batch", Filter::all().open(), action), (3, 3, 0));
        for run in (0..3).map(|number| test.handle(FLOW, format!("run-{number}"))) {
            run.signal(NUMBER, 1).wait().unwrap();
            assert_eq!(run.result().wait().unwrap(), 6);
        }
    });
}

#[test]
fn a_run_that_matches_again_once_it_is_rewound_is_counted_once() -> Outcome {
    let test = service("good").test()?;
    start(&test, 0..4);
    let batch = test.batch(Filter::all().open(), BatchAction::Rewind(Rewind::Event(1)));
    let report = batch.per_second(1).start("batch").wait()?.result().wait()?;
    assert_eq!((report.matched, report.done, report.refused), (4, 4, 0));
    assert_eq!(report.examples, ["run-0", "run-1", "run-2", "run-3"]);
    Ok(())
}

#[test]
fn a_rate_holds_progress_shows_and_later_runs_are_left_alone() -> Outcome {
    let test = service("good").test()?;
    start(&test, 0..20);
    let batch =
        test.batch(Filter::all().open(), BatchAction::Terminate("bad".into())).per_second(2);
    let batch = batch.start("batch").wait()?;
    test.advance(4 * SECOND + SECOND / 4)?;
    start(&test, 20..22);
    test.crash()?;
    let progress = batch.query(Batch::PROGRESS, ()).wait()?;
    assert_eq!((progress.matched, progress.done), (20, 9));
    assert_eq!(batch.result().wait()?.done, 20);
    assert_eq!(
        [status(&test, "run-19"), status(&test, "run-20")],
        [Status::Terminated, Status::Running]
    );
    Ok(())
}

#[test]
fn every_action_has_its_effect_and_refusals_are_reported() -> Outcome {
    let test = service("good").test()?;
    start(&test, 0..2);
    let steps = [
        (BatchAction::Pause, Status::Paused),
        (BatchAction::Resume, Status::Running),
        (BatchAction::Cancel, Status::Cancelled),
    ];
    for (action, expected) in steps {
        assert_eq!(carry_out(&test, &format!("{action:?}"), Filter::all(), action), (2, 2, 0));
        assert_eq!(status(&test, "run-1"), expected);
    }
    let busy = Failure::new("busy").retry_after(HOUR);
    test.redeploy(
        service("good")
            .mock(STEP, move |it, _| if it.number() == 1 { Err(busy.clone()) } else { Ok(0) }),
    )?;
    start(&test, 2..3);
    assert_eq!(carry_out(&test, "retry", Filter::all(), BatchAction::Retry), (3, 1, 2));
    assert_eq!(status(&test, "run-2"), Status::Running);
    let report =
        test.batch(Filter::all(), BatchAction::Purge).start("purge").wait()?.result().wait()?;
    assert_mentions(report, &["2 done, 1 refused", "refused by run-2", "until it has ended"]);
    Ok(())
}

#[test]
fn a_batch_goes_ahead_of_the_backlog_that_it_stops() -> Outcome {
    let code = flow(|ctx, number| ctx.call(STEP, number)).threads(2);
    let test = code.mock(STEP, |attempt, it| attempt.sleep(MINUTE).map(|()| it)).test()?;
    start(&test, 0..20);
    carry_out(&test, "stop", Filter::all().open(), BatchAction::Terminate("too slow".into()));
    assert!(test.count(Filter::all().status(Status::Terminated)).wait()? >= 14);
    Ok(())
}
