//! Cancelling and terminating runs.

use ::futures::future::join3;

use crate::support::*;

const UNDO: Activity<(), ()> = Activity::new("undo");
const CHILD: Workflow<(), ()> = Workflow::new("child");

#[test]
fn cancellation_reaches_everything_once_and_compensation_finishes() {
    crash_everywhere(|| {
        let (undone, ledger) = Ledger::pair();
        let builder = flow(|ctx, n| async move {
            let (timer, call, child) =
                join3(ctx.sleep(HOUR), ctx.call(STEP, n), ctx.child(CHILD, ()).id("child")).await;
            assert!(timer.is_err() && child.is_err());
            ctx.shielded().sleep(MINUTE).await?;
            ctx.shielded().call(UNDO, ()).await?;
            call
        });
        let test = builder
            .workflow(CHILD, |ctx, ()| ctx.sleep(HOUR))
            .mock(STEP, |attempt, n| attempt.sleep(HOUR).map(|()| n))
            .activity(UNDO, move |attempt, ()| {
                ledger.add(attempt.idempotency_key());
                Ok(())
            })
            .test()
            .unwrap();
        let run = test.start(FLOW, "run", 0).wait().unwrap();
        for _ in 0..3 {
            run.cancel().wait().unwrap();
        }
        assert!(failure_of(run.result().wait()).is_cancelled());
        assert_eq!([status(&test, "run"), status(&test, "child")], [Status::Cancelled; 2]);
        assert_eq!(count_events(&test, "run", |kind| *kind == EventKind::CancelRequested), 1);
        let mut keys = undone.entries();
        keys.dedup();
        assert_eq!((keys.len(), test.elapsed()), (1, MINUTE));
    });
}

#[test]
fn each_mode_of_cancelling_an_activity_does_what_it_says() -> Outcome {
    let cases = [
        (OnCancel::Try, None, Some(StopReason::Cancelled)),
        (OnCancel::Wait, Some(9), Some(StopReason::Cancelled)),
        (OnCancel::Abandon, None, None),
    ];
    for (mode, result, told) in cases {
        let (reasons, ledger) = Ledger::pair();
        let builder = one_step(Policy::new().on_cancel(mode)).mock(STEP, move |attempt, _| {
            _ = attempt.sleep(HOUR);
            ledger.add(attempt.stop_reason());
            Ok(9)
        });
        let test = builder.test()?;
        let run = test.start(FLOW, "run", 0).wait()?;
        run.cancel().wait()?;
        assert_eq!(
            (run.result().wait().ok(), test.elapsed()),
            (result, Duration::ZERO),
            "{mode:?}"
        );
        test.advance(HOUR)?;
        assert_eq!(reasons.entries(), [told], "{mode:?}");
    }
    Ok(())
}

#[test]
fn a_request_that_comes_while_all_is_shielded_fails_the_next_wait() -> Outcome {
    let test = flow(|ctx, n| async move {
        ctx.shielded().sleep(HOUR).await?;
        ctx.call(STEP, n).await
    })
    .test()?;
    let run = test.start(FLOW, "run", 0).wait()?;
    run.cancel().wait()?;
    assert!(failure_of(run.result().wait()).is_cancelled());
    assert_eq!((test.elapsed(), attempt_ends(&test, "run").len()), (HOUR, 0));
    Ok(())
}

#[test]
fn cancelling_or_terminating_finished_work_does_nothing() -> Outcome {
    let test = flow(|ctx, n| async move {
        let child = ctx.child(CHILD, ()).start().await?;
        ctx.sleep(MINUTE).await?;
        child.cancel();
        child.await.map(|()| n)
    });
    let test = test.workflow(CHILD, |_, ()| async { Ok(()) }).test()?;
    let run = test.start(FLOW, "run", 3).wait()?;
    run.result().wait()?;
    let before = history(&test, "run");
    run.cancel().wait()?;
    run.terminate("too late").wait()?;
    assert_eq!((run.result().wait()?, history(&test, "run")), (3, before));
    Ok(())
}

#[test]
fn cancelling_a_timer_that_has_fired_does_nothing() {
    crash_everywhere(|| {
        let code = flow(|ctx, n| async move {
            // It is opened and then left unpolled, so its firing is never seen.
            let mut timer = ctx.sleep(SECOND);
            select(&mut timer, std::future::ready(())).await;
            ctx.sleep(MINUTE).await?;
            drop(timer);
            ctx.call(STEP, n).await
        });
        let test = code.test().unwrap();
        assert_eq!(test.run(FLOW, "run", 1).wait().unwrap(), 2);
        let fired = count_events(&test, "run", |it| matches!(it, EventKind::TimerFired { .. }));
        let failed =
            count_events(&test, "run", |it| matches!(it, EventKind::OperationFailed { .. }));
        assert_eq!((fired, failed), (2, 0));
    });
}

#[test]
fn a_timer_that_fires_as_it_is_cancelled_has_one_outcome() -> Outcome {
    let test = flow(|ctx, n| async move {
        select(ctx.receive(NUMBER), ctx.sleep(MINUTE)).await;
        ctx.call(STEP, n).await
    })
    .test()?;
    // While it is paused both are recorded, so the code drops a timer whose firing it has yet to see.
    let run = test.start(FLOW, "run", 1).wait()?;
    run.pause().wait()?;
    run.signal(NUMBER, 0).wait()?;
    test.advance(HOUR)?;
    run.resume().wait()?;
    assert_eq!(run.result().wait()?, 2);
    let fired = count_events(&test, "run", |it| matches!(it, EventKind::TimerFired { .. }));
    let failed = count_events(&test, "run", |it| matches!(it, EventKind::OperationFailed { .. }));
    assert_eq!((fired, failed), (1, 0));
    store::verify(test.store())?;
    Ok(())
}

#[test]
fn termination_works_on_running_paused_stalled_and_scheduled_runs() -> Outcome {
    let test =
        flow(|ctx, n| async move { ctx.shielded().sleep(HOUR / n).await.map(|()| n) }).test()?;
    let runs = [
        test.start(FLOW, "running", 1).wait()?,
        test.start(FLOW, "paused", 1).wait()?,
        test.start(FLOW, "stalled", 0).wait()?,
        test.launch(FLOW, "scheduled", 1).delay(HOUR).start().wait()?,
    ];
    runs[1].pause().wait()?;
    for run in runs {
        assert_eq!(run.info().wait()?.status.to_string(), run.id());
        run.terminate("enough").wait()?;
        assert_eq!(failure_of(run.result().wait()).kind(), FailureKind::Terminated);
        assert_eq!(run.info().wait()?.reason.as_deref(), Some("enough"));
    }
    Ok(())
}

#[test]
fn a_call_that_fails_for_its_own_reason_does_not_use_up_the_request() -> Outcome {
    let builder = flow(|ctx, n| async move {
        let failure = ctx.call(STEP, n).await.unwrap_err();
        assert_eq!(failure.message(), "declined");
        ctx.sleep(HOUR).await.map(|()| n)
    });
    let builder = builder.mock(STEP, |attempt, _| {
        _ = attempt.sleep(HOUR);
        Err(Failure::new("declined"))
    });
    let test = builder.test()?;
    let run = test.start(FLOW, "run", 0).wait()?;
    run.cancel().wait()?;
    assert!(failure_of(run.result().wait()).is_cancelled());
    assert_eq!((status(&test, "run"), test.elapsed()), (Status::Cancelled, Duration::ZERO));
    Ok(())
}

#[test]
fn a_child_that_outlives_its_parent_is_cancelled_though_the_parent_ends_at_once() {
    crash_everywhere(|| {
        let code = || {
            flow(|ctx, _| async move {
                let child = ctx.child(CHILD, ()).id("child");
                let _child = child.on_parent_close(OnParentClose::Abandon).start().await?;
                ctx.receive(NUMBER).await
            })
            .workflow(CHILD, |ctx, ()| ctx.sleep(HOUR))
        };
        let test = code().test().unwrap();
        let run = test.start(FLOW, "run", 0).wait().unwrap();
        test.advance(MINUTE).unwrap();
        run.cancel().wait().unwrap();
        test.advance(MINUTE).unwrap();
        assert_eq!([status(&test, "run"), status(&test, "child")], [Status::Cancelled; 2]);
        code().replayer().unwrap().replay(&history(&test, "run")).unwrap();
    });
}

#[test]
fn termination_works_on_a_full_history_and_after_an_oversized_call() -> Outcome {
    let mut limits = Limits::default();
    (limits.history_events, limits.history_hint, limits.value_bytes) = (20, 10, 5);
    let builder = flow(|ctx, n| async move {
        for _ in 0..20 {
            ctx.call(STEP, n * 1000).await?;
        }
        Ok(n)
    });
    let test = builder.limits(limits).test()?;
    for (input, kind) in [(1, StallKind::HistoryFull), (1000, StallKind::InvalidCall)] {
        let run = test.start(FLOW, input.to_string(), input).wait()?;
        assert_eq!(stall_of(run.result().wait()).kind, kind);
        run.terminate("longer than a value may be").wait()?;
        assert_eq!(failure_of(run.result().wait()).kind(), FailureKind::Terminated);
    }
    Ok(())
}
