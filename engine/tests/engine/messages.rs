//! Signals, queries, updates and continuing as new.

use crate::support::*;

const TOTAL: Query<(), u32> = Query::new("total");
const ADD: Update<u32, u32> = Update::new("add");

/// Reads as many signals as its input says, as digits.
async fn digits(ctx: Context, count: u32) -> Result<u32, Failure> {
    ctx.sleep(MINUTE).await?;
    let mut digits = 0;
    for _ in 0..count {
        digits = digits * 10 + ctx.receive(NUMBER).await?;
    }
    Ok(digits)
}

async fn collect(ctx: Context, goal: u32) -> Result<u32, Failure> {
    let total = ctx.state(0);
    total.on_query(TOTAL, |total, ()| *total);
    total.on_query(Query::new("share"), |total, parts: u32| *total / parts);
    let validate =
        |_: &u32, n: &u32| if *n > 0 { Ok(()) } else { Err(Failure::new("nothing to add")) };
    total.on_update(ADD, validate, |total, n| (*total += n, *total).1);
    Ok(ctx.within(HOUR, total.until(|total| *total >= goal)).await?.map_or(0, |()| total.get()))
}

#[test]
fn signals_are_buffered_in_order_and_deduplicated_by_key() {
    crash_everywhere(|| {
        let test = flow(digits).test().unwrap();
        let run = test.start(FLOW, "run", 3).wait().unwrap();
        for (digit, key) in [(1, "a"), (1, "a"), (2, "b"), (1, "a"), (3, "c")] {
            run.signal_once(NUMBER, digit, key).wait().unwrap();
        }
        assert_eq!(run.result().wait().unwrap(), 123);
    });
}

#[test]
fn a_receive_that_loses_a_race_consumes_nothing() -> Outcome {
    let test = flow(|ctx, _| async move {
        let mut timer = ctx.sleep(MINUTE);
        (&mut timer).await?;
        // The signal has come by now, but the left branch is ready too.
        assert!(matches!(select(async {}, ctx.receive(NUMBER)).await, Either::Left(())));
        let first = ctx.receive(NUMBER).await?;
        assert_eq!(ctx.within(MINUTE, ctx.receive(NUMBER)).await?, None);
        Ok(first * 10 + ctx.receive(NUMBER).await?)
    })
    .test()?;
    test.signal_after(SECOND, "run", NUMBER, 1);
    test.signal_after(HOUR, "run", NUMBER, 2);
    assert_eq!(test.run(FLOW, "run", 0).wait()?, 12);
    Ok(())
}

#[test]
fn ten_thousand_signals_cross_a_hundred_rollovers_once_and_in_order() -> Outcome {
    let test = flow(|ctx, from| async move {
        for expected in from..from + 100 {
            assert_eq!(ctx.receive(NUMBER).await?, expected);
        }
        if from == 9900 { Ok(10_000) } else { ctx.continue_as_new(FLOW, from + 100).await }
    })
    .test()?;
    let run = test.start(FLOW, "run", 0).wait()?;
    // Bursts that are longer than a run leave signals unread at each rollover.
    for burst in (0..10_000).collect::<Vec<_>>().chunks(270) {
        let sent: Vec<_> = burst.iter().map(|n| run.signal(NUMBER, *n)).collect();
        sent.into_iter().try_for_each(Pending::wait)?;
    }
    assert_eq!(run.result().wait()?, 10_000);
    assert_eq!(test.list(Filter::all(), 1000).wait()?.runs.len(), 100);
    Ok(())
}

#[test]
fn a_repeated_signal_with_start_gives_the_first_outcome_after_a_crash_a_rollover_and_the_end()
-> Outcome {
    let test = flow(|ctx, first| async move {
        let number = ctx.receive(NUMBER).await?;
        if first == 0 { ctx.continue_as_new(FLOW, number).await } else { Ok(first * 10 + number) }
    })
    .test()?;
    let send = |n, key| {
        test.launch(FLOW, "run", 0)
            .reuse(Reuse::IfFinished)
            .signal_once(NUMBER, n, key)
            .start()
            .wait()
    };
    let run = send(1, "a")?;
    test.crash()?;
    assert!(!send(1, "a")?.is_new());
    send(2, "b")?;
    assert_eq!(run.result().wait()?, 12);
    assert_eq!([send(1, "a")?.result().wait()?, send(2, "b")?.result().wait()?], [12, 12]);
    assert!(send(3, "c")?.is_new());
    Ok(())
}

#[test]
fn a_malformed_signal_is_refused_if_declared_and_else_set_aside() -> Outcome {
    let malformed = Signal::<String>::new("number");
    let declared = flow(digits).declare_signal(NUMBER).test()?;
    let run = declared.start(FLOW, "run", 1).wait()?;
    assert_refused(
        run.signal(malformed.clone(), "seven".into()).wait(),
        &["signal `number`", "expected u32"],
    );

    let test = flow(digits).test()?;
    let run = test.start(FLOW, "run", 1).wait()?;
    run.signal(malformed, "seven".into()).wait()?;
    test.advance(HOUR)?;
    test.crash()?;
    run.signal(NUMBER, 7).wait()?;
    assert_eq!(run.result().wait()?, 7);
    assert_eq!(
        count_events(&test, "run", |kind| matches!(kind, EventKind::SignalSetAside { .. })),
        1
    );
    assert_refused(run.signal(NUMBER, 8).wait(), &["`run` is completed", "signal"]);
    assert_refused(test.by_id("rnu").signal(NUMBER, 8).wait(), &["no run has the id `rnu`"]);
    Ok(())
}

#[test]
fn a_workflow_signals_another_exactly_once() {
    const SENDER: Workflow<(), bool> = Workflow::new("sender");
    crash_everywhere(|| {
        let builder = flow(digits).workflow(SENDER, |ctx, ()| async move {
            ctx.signal("run", NUMBER, 1).await?;
            ctx.signal("run", NUMBER, 2).await?;
            Ok(ctx.signal("nobody", NUMBER, 3).await.is_err())
        });
        let test = builder.test().unwrap();
        let run = test.start(FLOW, "run", 3).wait().unwrap();
        assert!(test.run(SENDER, "sender", ()).wait().unwrap());
        run.signal(NUMBER, 4).wait().unwrap();
        assert_eq!(run.result().wait().unwrap(), 124);
    });
}

#[test]
fn updates_change_the_state_that_queries_read_open_or_finished() {
    crash_everywhere(|| {
        let test = flow(collect).test().unwrap();
        let run = test.start(FLOW, "run", 10).wait().unwrap();
        assert_eq!(
            [run.update_once(ADD, 4, "a").wait().unwrap(), run.update(ADD, 1).wait().unwrap()],
            [4, 5]
        );
        assert_eq!(
            [run.update_once(ADD, 4, "a").wait().unwrap(), run.query(TOTAL, ()).wait().unwrap()],
            [4, 5]
        );
        assert_eq!(run.update_once(ADD, 6, "b").wait().unwrap(), 11);
        assert_eq!([run.result().wait().unwrap(), run.query(TOTAL, ()).wait().unwrap()], [11, 11]);
        assert_eq!(run.update_once(ADD, 6, "b").wait().unwrap(), 11);
    });
}

#[test]
fn bad_queries_and_updates_get_an_error_and_leave_no_trace() -> Outcome {
    let test = flow(collect).test()?;
    let run = test.start(FLOW, "run", 1).wait()?;
    let before = history(&test, "run");
    assert_refused(run.update(ADD, 0).wait(), &["rejected", "nothing to add"]);
    assert_refused(
        run.update(Update::<String, u32>::new("add"), "x".into()).wait(),
        &["`add`", "expected u32"],
    );
    assert_refused(run.update(Update::<u32, u32>::new("sub"), 1).wait(), &["`sub`", "`add`"]);
    assert_refused(run.query(Query::<(), u32>::new("totl"), ()).wait(), &["`totl`", "`total`"]);
    assert_refused(run.query(Query::<u32, u32>::new("share"), 0).wait(), &["`share` panicked"]);
    assert_eq!(history(&test, "run"), before);
    run.update(ADD, 1).wait()?;
    assert_eq!(run.result().wait()?, 1);
    assert_refused(run.update(ADD, 1).wait(), &["completed", "update"]);
    Ok(())
}

#[test]
fn a_wait_for_a_condition_times_out() -> Outcome {
    let test = flow(collect).test()?;
    assert_eq!((test.run(FLOW, "run", 1).wait()?, test.elapsed()), (0, HOUR));
    Ok(())
}

#[test]
fn a_backlog_longer_than_the_hint_is_read_and_not_handed_on_for_ever() -> Outcome {
    let mut limits = Limits::default();
    limits.history_hint = 10;
    let builder = flow(|ctx, mut total| async move {
        assert!(!ctx.should_continue_as_new(), "told to continue before doing anything");
        while !ctx.should_continue_as_new() {
            match ctx.receive(NUMBER).await? {
                0 => return Ok(total),
                number => total += number,
            }
        }
        ctx.continue_as_new(FLOW, total).await
    });
    let test = builder.limits(limits).test()?;
    let run = test.start(FLOW, "run", 0).wait()?;
    run.pause().wait()?;
    (0..=30).rev().try_for_each(|number| run.signal(NUMBER, number).wait())?;
    run.resume().wait()?;
    assert_eq!(run.result().wait()?, 465);
    Ok(())
}
