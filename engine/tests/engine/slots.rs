//! An attempt is logged as started only when it is about to run, and hung threads are capped.

use std::sync::Arc;

use musher::explain::Plain;

use crate::support::*;

const OTHER: Activity<u32, u32> = Activity::new("other");
const CALL: Duration = Duration::from_millis(200);
const URGENT: u32 = u32::MAX;

/// Its calls take 200 ms, but for one in a hundred that is instant.
fn mostly_slow() -> Builder {
    let priority = |number| Policy::new().priority(if number == URGENT { 100 } else { 0 });
    let code = flow(move |ctx, number| ctx.call(STEP, number).policy(priority(number)));
    code.threads(16).mock(STEP, |attempt, number| {
        attempt.sleep(if number % 100 == 0 { Duration::ZERO } else { CALL }).map(|()| number)
    })
}

fn start_all(client: &Client, count: u32) -> Outcome {
    let sent: Vec<_> =
        (0..count).map(|number| client.start(FLOW, number.to_string(), number)).collect();
    Ok(sent.into_iter().try_for_each(|start| start.wait().map(drop))?)
}

fn count(client: &Client, runs: u32, end: &str) -> usize {
    let ends = (0..runs).flat_map(|number| attempt_ends(client, &number.to_string()));
    ends.filter(|it| it == end).count()
}

#[test]
fn a_few_instant_calls_do_not_make_an_activity_quick() -> Outcome {
    let test = mostly_slow().test()?;
    start_all(&test, 1000)?;
    for _ in 0..10 {
        test.advance(CALL * 3 / 4)?;
        assert_eq!(count(&test, 1000, "running"), 16);
    }
    let asked = test.elapsed();
    test.run(FLOW, "urgent", URGENT).wait()?;
    assert!(test.elapsed() - asked <= 2 * CALL);
    Ok(())
}

#[test]
fn crashes_make_suspects_only_of_attempts_that_began() -> Outcome {
    let test = mostly_slow().test()?;
    start_all(&test, 1000)?;
    for _ in 0..3 {
        test.advance(CALL / 2)?;
        test.crash()?;
    }
    assert_eq!(count(&test, 1000, "interrupted by a crash"), 3 * 16);
    let before = count(&test, 1000, "succeeded");
    test.advance(5 * SECOND)?;
    assert!(count(&test, 1000, "succeeded") - before >= 5 * 80);
    Ok(())
}

#[test]
fn hung_threads_are_capped_while_other_activities_go_on() -> Outcome {
    const OTHER_FLOW: Workflow<u32, u32> = Workflow::new("other");
    let (begun, ledger) = Ledger::pair();
    let code =
        one_step(Policy::new().timeout(CALL / 2)).threads(16).mock(STEP, move |attempt, number| {
            ledger.add(number);
            if ledger.entries().len() <= 32 {
                attempt.sleep_shielded(HOUR);
            }
            Ok(number)
        });
    let test = code
        .workflow(OTHER_FLOW, |ctx, number| ctx.call(OTHER, number))
        .activity(OTHER, |_, it| Ok(it))
        .test()?;
    start_all(&test, 1000)?;
    test.advance(12 * SECOND)?;
    assert_eq!(begun.entries().len(), 32);
    assert_refused(test.health(), &["`step` has 32 hung threads", "restart"]);
    for id in ["0", "999"] {
        assert_mentions(test.by_id(id).info().wait()?.reason.unwrap(), &["`step` waits", "hung"]);
        assert_mentions(
            &test.replayer().explain(&history(&test, id), &Plain)?.waits[0].text,
            &["hung"],
        );
    }
    assert_eq!(test.run(OTHER_FLOW, "other", 7).wait()?, 7);
    assert_eq!(test.elapsed(), 12 * SECOND);

    test.advance(HOUR)?;
    test.health()?;
    assert_eq!(test.count(Filter::all().open()).wait()?, 0);
    Ok(store::verify(test.store()).map(drop)?)
}

/// On real threads, since the test kit has no pool for a surplus to wait in. A busy machine can
/// keep an activity from looking quick, and then there is no surplus, so it has a few tries.
#[test]
fn a_surplus_is_taken_back_when_its_activity_turns_slow() {
    assert!((0..10).any(|_| withdrawn_on_turning_slow().unwrap() > 0));
}

/// Also checks that an urgent call then goes next, and that the others keep their order.
fn withdrawn_on_turning_slow() -> Outcome<usize> {
    const QUICK: u32 = 200;
    const SLOW: u32 = 20;
    let (release, released) = crossbeam_channel::bounded::<()>(0);
    let (order, ledger) = Ledger::pair();
    let code = flow(|ctx, count| async move {
        if count == URGENT {
            return ctx.call(STEP, URGENT).policy(Policy::new().priority(100)).await;
        }
        futures::future::try_join_all((0..QUICK).map(|_| ctx.call(STEP, 0))).await?;
        futures::future::try_join_all((1..=count).map(|number| ctx.call(STEP, number)))
            .await
            .map(|_| 0)
    });
    let code = code.threads(1).mock(STEP, move |_, number| {
        if number > 0 {
            ledger.add(number);
            _ = released.recv();
        }
        Ok(number)
    });
    let engine = code.open_store(Arc::new(store::MemoryStore::new()))?;
    let run = engine.start(FLOW, "run", SLOW).wait()?;
    let mut events = run.events();
    let withdrawn = loop {
        events.wait()?;
        let mut slow = run.history().wait()?.attempts();
        slow.retain(|attempt| attempt.op >= QUICK);
        let running = slow.iter().filter(|attempt| attempt.end.is_none()).count();
        if running == 1 {
            break slow.len() - running;
        }
    };
    engine.start(FLOW, "urgent", URGENT).wait()?;
    drop(release);
    run.result().wait()?;
    assert_eq!(order.entries(), [1, URGENT].into_iter().chain(2..=SLOW).collect::<Vec<_>>());
    Ok(withdrawn)
}

#[test]
fn hung_threads_that_hold_nothing_back_leave_the_engine_healthy() -> Outcome {
    let code = one_step(Policy::new()).threads(32).mock(STEP, |attempt, number| {
        attempt.sleep_shielded(3 * SECOND);
        Ok(number)
    });
    let test = code.test()?;
    start_all(&test, 32)?;
    test.advance(SECOND)?;
    (0..32).try_for_each(|id| test.by_id(id.to_string()).terminate("enough").wait())?;
    test.advance(SECOND)?;
    Ok(test.health()?)
}

#[test]
fn stops_that_hang_are_capped_and_still_waited_for() -> Outcome {
    const HANGING: Activity<u32, u32> = Activity::new("hanging");
    const OTHER_FLOW: Workflow<u32, u32> = Workflow::new("other");
    let (begun, ledger) = Ledger::pair();
    let job = Job::submit(|_, number: u32| Ok(number)).on_stop(move |attempt, number| {
        ledger.add(number);
        attempt.sleep_shielded(HOUR);
        Ok(())
    });
    let test = flow(|ctx, number| ctx.call(HANGING, number))
        .threads(16)
        .job(HANGING, job)
        .workflow(OTHER_FLOW, |ctx, number| ctx.call(OTHER, number))
        .activity(OTHER, |_, it| Ok(it))
        .test()?;
    start_all(&test, 40)?;
    test.advance(SECOND)?;
    (0..40).try_for_each(|id| test.by_id(id.to_string()).terminate("enough").wait())?;
    assert_eq!(test.run(OTHER_FLOW, "other", 7).wait()?, 7);
    assert_eq!((test.elapsed(), begun.entries().len()), (11 * SECOND, 32));
    assert_refused(test.health(), &["`hanging` has 32 hung threads"]);

    test.advance(3 * HOUR)?;
    test.health()?;
    assert_eq!(begun.entries().len(), 40);
    (0..40).try_for_each(|id| test.by_id(id.to_string()).purge().wait().map(drop))?;
    Ok(())
}

#[test]
fn a_job_is_stopped_while_its_submissions_hang() -> Outcome {
    const EXPORT: Activity<u32, u32> = Activity::new("export");
    let (stopped, ledger) = Ledger::pair();
    let submit = |attempt: &Attempt, number: u32| {
        attempt.sleep_shielded(if number == URGENT { Duration::ZERO } else { HOUR });
        Ok(number)
    };
    let job = Job::submit(submit).on_stop(move |_, number| {
        ledger.add(number);
        Ok(())
    });
    let policy =
        |number| if number == URGENT { Policy::new() } else { Policy::new().timeout(CALL) };
    let code = flow(move |ctx, number| ctx.call(EXPORT, number).policy(policy(number)));
    let test = code.threads(16).job(EXPORT, job).test()?;
    let run = test.start(FLOW, "submitted", URGENT).wait()?;
    start_all(&test, 40)?;
    test.advance(MINUTE)?;
    assert_refused(test.health(), &["`export`", "hung threads"]);
    run.terminate("enough").wait()?;
    test.advance(SECOND)?;
    assert_eq!(stopped.entries(), [URGENT]);
    Ok(())
}
