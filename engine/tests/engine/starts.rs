//! Starting runs by id.

use std::collections::HashMap;

use crate::support::*;

#[test]
fn an_id_that_exists_gives_that_run_open_or_finished() -> Outcome {
    let test = flow(|ctx, _| ctx.receive(NUMBER)).test()?;
    let first = test.start(FLOW, "run", 1).wait()?;
    let while_open = test.start(FLOW, "run", 1).wait()?;
    first.signal(NUMBER, 7).wait()?;
    let when_finished = test.start(FLOW, "run", 1).wait()?;
    assert_eq!([first.is_new(), while_open.is_new(), when_finished.is_new()], [true, false, false]);
    assert_eq!([while_open.result().wait()?, when_finished.result().wait()?], [7, 7]);
    Ok(())
}

#[test]
fn an_id_with_another_workflow_or_input_is_a_conflict() -> Outcome {
    const OTHER: Workflow<u32, u32> = Workflow::new("other");
    let test = one_step(Policy::new()).workflow(OTHER, |_, _| async { Ok(0) }).test()?;
    test.run(FLOW, "run", 1).wait()?;
    assert_refused(test.run(FLOW, "run", 2).wait(), &["`run`", "different input"]);
    assert_refused(test.run(OTHER, "run", 1).wait(), &["`flow`", "`other`"]);
    Ok(())
}

#[test]
fn the_order_of_a_maps_keys_is_no_conflict() -> Outcome {
    const SIZE: Workflow<HashMap<u32, u32>, usize> = Workflow::new("size");
    let test = Engine::builder().workflow(SIZE, |_, map| async move { Ok(map.len()) }).test()?;
    for _ in 0..2 {
        assert_eq!(test.run(SIZE, "run", (0..50).zip(0..).collect()).wait()?, 50);
    }
    Ok(())
}

#[test]
fn bad_starts_are_refused_and_leave_nothing() -> Outcome {
    let mut limits = Limits::default();
    limits.value_bytes = 100;
    let test = one_step(Policy::new()).limits(limits).test()?;
    let mistyped = Workflow::<String, u32>::new("flow");
    assert_refused(test.start(FLOW, "", 1).wait(), &["the id is empty"]);
    assert_refused(test.start(FLOW, "a\nb", 1).wait(), &["control character"]);
    assert_refused(
        test.start(FLOW, "x".repeat(1001), 1).wait(),
        &["1001 bytes", "1000", "name_bytes"],
    );
    assert_refused(
        test.start(Workflow::<u32, u32>::new("flwo"), "run", 1).wait(),
        &["`flwo`", "`flow`"],
    );
    assert_refused(
        test.start(mistyped.clone(), "run", "one".into()).wait(),
        &["does not decode", "expected u32"],
    );
    assert_refused(
        test.start(mistyped, "run", "x".repeat(200)).wait(),
        &["202 bytes", "100", "value_bytes"],
    );
    assert_refused(test.launch(FLOW, "run", 1).timeout(Duration::ZERO).start().wait(), &["zero"]);
    assert_eq!(test.list(Filter::all(), 10).wait()?.runs, []);
    assert_refused(test.by_id("run").result().wait(), &["no run has the id `run`"]);
    Ok(())
}

#[test]
fn a_delayed_start_keeps_its_time_across_a_crash() -> Outcome {
    let test = one_step(Policy::new()).test()?;
    let run = test.launch(FLOW, "run", 1).delay(HOUR).start().wait()?;
    test.advance(59 * MINUTE)?;
    test.crash()?;
    assert_eq!(status(&test, "run"), Status::Scheduled);
    assert_eq!((run.result().wait()?, test.elapsed()), (2, HOUR));
    Ok(())
}

#[test]
fn reuse_is_opt_in_and_an_old_handle_keeps_its_run() -> Outcome {
    let test = flow(|_, n| async move { if n == 0 { Err(Failure::new("zero")) } else { Ok(n) } })
        .test()?;
    let reusing = |input, reuse| test.launch(FLOW, "run", input).reuse(reuse).run().wait();
    let failed = test.start(FLOW, "run", 0).wait()?;
    assert_eq!(reusing(1, Reuse::IfUnsuccessful)?, 1);
    assert_refused(reusing(2, Reuse::IfUnsuccessful), &["taken"]);
    assert_eq!(reusing(3, Reuse::IfFinished)?, 3);
    assert_eq!(failure_of(failed.result().wait()).message(), "zero");
    assert_eq!(test.handle(FLOW, "run").result().wait()?, 3);
    Ok(())
}

#[test]
fn a_workflow_times_out_across_its_continuations() -> Outcome {
    let endless = flow(|ctx, n| async move {
        ctx.sleep(7 * MINUTE).await?;
        ctx.continue_as_new(FLOW, n + 1).await
    });
    let test = endless.workflow_timeout(FLOW, HOUR).test()?;
    let failure = failure_of(test.run(FLOW, "run", 0).wait());
    assert_eq!((failure.kind(), test.elapsed()), (FailureKind::TimedOut(Timeout::Workflow), HOUR));
    assert_eq!(status(&test, "run"), Status::TimedOut);
    Ok(())
}

#[test]
fn past_the_busy_limit_runs_wait_their_turn_and_all_finish() -> Outcome {
    let mut limits = Limits::default();
    (limits.busy_runs, limits.resident_runs) = (5, 2);
    let slow = one_step(Policy::new()).mock(STEP, |attempt, n| attempt.sleep(SECOND).map(|()| n));
    let test = slow.limits(limits).test()?;
    let runs: Vec<_> = (0..40).map(|n| test.run(FLOW, format!("run-{n}"), n)).collect();
    test.advance(Duration::ZERO)?;
    assert_eq!(test.list(Filter::all().status(Status::Scheduled), 100).wait()?.runs.len(), 35);
    for (n, run) in (0..).zip(runs) {
        assert_eq!(run.wait()?, n);
    }
    Ok(())
}
