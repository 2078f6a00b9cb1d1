//! Retries, timeouts, heartbeats and interruptions.

use crate::support::*;

/// Runs the step, failing every attempt so, and gives the seconds at which the attempts began.
fn seconds_of_attempts(policy: Policy, failure: Failure) -> Outcome<Vec<u64>> {
    let test = one_step(policy).mock(STEP, move |_, _| Err(failure.clone())).test()?;
    let start = test.now();
    failure_of(test.run(FLOW, "run", 0).wait());
    Ok(history(&test, "run")
        .attempts()
        .iter()
        .map(|it| it.granted_at.since(start).as_secs())
        .collect())
}

#[test]
fn retries_follow_the_policy() -> Outcome {
    let (retry, failure) = (|retry| Policy::new().retry(retry), || Failure::new("no"));
    assert_eq!(seconds_of_attempts(retry(Retry::attempts(5)), failure())?, [0, 1, 3, 7, 15]);
    let capped = Retry::attempts(4).first_delay(2 * SECOND).factor(3.0).max_delay(10 * SECOND);
    assert_eq!(seconds_of_attempts(retry(capped), failure())?, [0, 2, 8, 18]);
    assert_eq!(
        seconds_of_attempts(retry(Retry::attempts(3)), failure().retry_after(MINUTE))?,
        [0, 60, 120]
    );
    assert_eq!(seconds_of_attempts(Policy::new(), Failure::permanent("no"))?, [0]);
    assert_eq!(
        seconds_of_attempts(retry(Retry::forever().except("c")), failure().with_code("c"))?,
        [0]
    );
    assert_eq!(
        seconds_of_attempts(Policy::new().total_timeout(10 * SECOND), failure())?,
        [0, 1, 3, 7]
    );
    Ok(())
}

#[test]
fn a_failure_names_its_activity_to_callers_and_in_listings() -> Outcome {
    let test = one_step(Policy::new()).mock(STEP, |_, _| Err(Failure::permanent("no"))).test()?;
    assert_eq!(failure_of(test.run(FLOW, "run", 0).wait()).activity(), Some("step"));
    assert_eq!(test.by_id("run").info().wait()?.reason.as_deref(), Some("`step` failed: no"));
    Ok(())
}

#[test]
fn a_call_overrides_only_what_it_sets() -> Outcome {
    let registered = Policy::new().retry(Retry::attempts(9)).timeout(MINUTE);
    let builder =
        flow(|ctx, n| ctx.call(STEP, n).retry(Retry::attempts(2))).policy(STEP, registered);
    let test = builder.mock(STEP, |attempt, n| attempt.sleep(HOUR).map(|()| n)).test()?;
    failure_of(test.run(FLOW, "run", 0).wait());
    assert_eq!(attempt_ends(&test, "run"), ["failed: the attempt timed out"; 2]);
    Ok(())
}

#[test]
fn a_panic_is_a_failed_attempt() -> Outcome {
    let test =
        one_step(Policy::new()).mock(STEP, |attempt, n| Ok(n / (attempt.number() - 1))).test()?;
    assert_eq!(test.run(FLOW, "run", 6).wait()?, 6);
    assert_mentions(
        attempt_ends(&test, "run").join("; "),
        &["`step` panicked: attempt to divide by zero; succeeded"],
    );
    Ok(())
}

#[test]
fn the_third_attempt_runs_after_two_time_out_and_each_is_told_to_stop() -> Outcome {
    let (reasons, ledger) = Ledger::pair();
    let builder = one_step(Policy::new().retry(Retry::attempts(3)).timeout(MINUTE));
    let builder = builder.mock(STEP, move |attempt, _| {
        if attempt.number() < 3 {
            _ = attempt.sleep(HOUR);
            ledger.add(attempt.stop_reason());
        }
        Ok(attempt.number())
    });
    // The first two return a value when they are told to stop, which is too late to count.
    assert_eq!(builder.test()?.run(FLOW, "run", 0).wait()?, 3);
    assert_eq!(reasons.entries(), [Some(StopReason::TimedOut); 2]);
    Ok(())
}

#[test]
fn a_missed_heartbeat_fails_the_attempt_and_its_progress_reaches_the_next() -> Outcome {
    let builder =
        one_step(Policy::new().heartbeat_timeout(10 * SECOND)).mock(STEP, |attempt, goal| {
            let from = attempt.progress()?.unwrap_or(0);
            for done in from + 1..=goal {
                attempt.sleep(9 * SECOND)?;
                attempt.report_progress(&done)?;
                if done == 3 {
                    attempt.sleep(HOUR)?;
                }
            }
            Ok(from)
        });
    let test = builder.test()?;
    assert_eq!(test.run(FLOW, "run", 5).wait()?, 3);
    assert_eq!(test.elapsed(), (3 * 9 + 10 + 1 + 2 * 9) * SECOND);
    assert_eq!(
        attempt_ends(&test, "run"),
        ["failed: the attempt missed its heartbeat", "succeeded"]
    );
    Ok(())
}

#[test]
fn queue_and_total_timeouts_are_not_retried() -> Outcome {
    let queued = Policy::new().queue_timeout(MINUTE).total_timeout(HOUR);
    let builder =
        one_step(queued).threads(1).mock(STEP, |attempt, n| attempt.sleep(2 * HOUR).map(|()| n));
    let test = builder.test()?;
    let (running, waiting) = (test.run(FLOW, "running", 0), test.run(FLOW, "waiting", 0));
    assert_eq!(
        (failure_of(waiting.wait()).kind(), test.elapsed()),
        (FailureKind::TimedOut(Timeout::Queue), MINUTE)
    );
    assert_eq!(
        (failure_of(running.wait()).kind(), test.elapsed()),
        (FailureKind::TimedOut(Timeout::Total), HOUR)
    );
    assert_eq!(
        [attempt_ends(&test, "running").len(), attempt_ends(&test, "waiting").len()],
        [1, 0]
    );
    Ok(())
}

fn interrupted_once(policy: Policy, keys: Ledger<String>) -> Outcome<TestEngine> {
    let builder = one_step(policy).mock(STEP, move |attempt, n| {
        keys.add(attempt.idempotency_key());
        attempt.sleep(MINUTE).map(|()| n)
    });
    let test = builder.test()?;
    test.start(FLOW, "run", 5).wait()?;
    test.crash()?;
    Ok(test)
}

#[test]
fn an_interrupted_attempt_runs_again_at_once_with_the_same_key_and_spends_no_retry() -> Outcome {
    let (keys, ledger) = Ledger::pair();
    let test = interrupted_once(Policy::new().retry(Retry::attempts(2)).timeout(HOUR), ledger)?;
    test.crash()?;
    assert_eq!((test.handle(FLOW, "run").result().wait()?, test.elapsed()), (5, MINUTE));
    assert_eq!(
        attempt_ends(&test, "run"),
        ["interrupted by a crash", "interrupted by a crash", "succeeded"]
    );
    assert_eq!(keys.entries(), vec![keys.entries()[0].clone(); 3]);
    Ok(())
}

#[test]
fn a_single_attempt_is_not_repeated_after_an_interruption() -> Outcome {
    let (keys, ledger) = Ledger::pair();
    let test = interrupted_once(Policy::new().retry(Retry::never()), ledger)?;
    assert_eq!(failure_of(test.by_id("run").result().wait()).kind(), FailureKind::Interrupted);
    assert_eq!(keys.entries().len(), 1);
    Ok(())
}

#[test]
fn a_policy_can_leave_an_interruption_to_an_operator() -> Outcome {
    let test = interrupted_once(Policy::new().on_interrupt(OnInterrupt::Stall), Ledger::pair().0)?;
    let run = test.handle(FLOW, "run");
    test.crash()?;
    assert_eq!(stall_of(run.result().wait()).kind, StallKind::Interrupted);
    run.supply_result(0, 42).wait()?;
    assert_eq!(run.result().wait()?, 42);
    Ok(())
}

#[test]
fn history_times_each_attempt_and_names_its_build() -> Outcome {
    let build = |name| {
        one_step(Policy::new()).mock(STEP, |it, n| it.sleep(MINUTE).map(|()| n)).build_name(name)
    };
    let test = build("v1").test()?;
    let (start, run) = (test.now(), test.start(FLOW, "run", 0).wait()?);
    test.advance(SECOND)?;
    test.redeploy(build("v2"))?;
    run.result().wait()?;
    let [first, second] = &history(&test, "run").attempts()[..] else {
        panic!("expected two attempts")
    };
    let (restart, end) = (start + SECOND, start + SECOND + MINUTE);
    assert_eq!(
        (&*first.build, first.granted_at, first.reported_at, first.recorded_at),
        ("v1", start, None, Some(restart))
    );
    assert_eq!((&*second.build, second.number, second.began_at), ("v2", 2, Some(restart)));
    assert_eq!((second.reported_at, second.recorded_at), (Some(end), Some(end)));
    Ok(())
}

#[test]
fn an_oversized_result_fails_the_call_without_a_retry() -> Outcome {
    let mut limits = Limits::default();
    limits.value_bytes = 5;
    let test = one_step(Policy::new()).limits(limits).test()?;
    assert_mentions(
        failure_of(test.run(FLOW, "run", 99_999).wait()),
        &["`step`", "6 bytes", "limit of 5"],
    );
    assert_eq!(attempt_ends(&test, "run").len(), 1);
    Ok(())
}

#[test]
fn an_attempt_reaches_its_engine_through_a_client() -> Outcome {
    const SECRET: Query<(), u32> = Query::new("secret");
    let code = || {
        let builder = flow(|ctx, n| {
            ctx.state(n).on_query(SECRET, |n, ()| *n);
            ctx.call(STEP, 0)
        });
        builder.mock(STEP, |attempt, _| {
            Ok(attempt.client().by_id(attempt.run_id()).query(SECRET, ()).wait()?)
        })
    };
    survives_every_crash(code, 7, 7);
    let engine = code().open_store(std::sync::Arc::new(store::MemoryStore::new()))?;
    assert_eq!(engine.run(FLOW, "run", 7).wait()?, 7);
    Ok(())
}

#[test]
fn a_step_of_the_clock_fires_no_attempt_or_heartbeat_timeout() -> Outcome {
    let policy = Policy::new().timeout(HOUR).heartbeat_timeout(HOUR);
    let test =
        one_step(policy).mock(STEP, |attempt, n| attempt.sleep(MINUTE).map(|()| n)).test()?;
    let run = test.start(FLOW, "run", 7).wait()?;
    test.advance(SECOND)?;
    test.set_clock(test.now() + 2 * HOUR)?;
    assert_eq!((run.result().wait()?, attempt_ends(&test, "run")), (7, vec!["succeeded".into()]));
    Ok(())
}

#[test]
fn a_step_back_does_not_put_an_attempts_timeout_off() -> Outcome {
    let policy = Policy::new().timeout(MINUTE).retry(Retry::never());
    let test = one_step(policy).mock(STEP, |attempt, n| attempt.sleep(HOUR).map(|()| n)).test()?;
    let run = test.start(FLOW, "run", 7).wait()?;
    test.advance(SECOND)?;
    test.set_clock(test.now() - 2 * HOUR)?;
    assert_eq!(failure_of(run.result().wait()).kind(), FailureKind::TimedOut(Timeout::Attempt));
    Ok(())
}
