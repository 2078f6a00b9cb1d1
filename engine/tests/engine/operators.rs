//! Pausing, retrying, supplying results and forking.

use crate::support::*;

async fn three_steps(ctx: Context, mut n: u32) -> Result<u32, Failure> {
    for _ in 0..3 {
        n = ctx.call(STEP, n).await?;
        ctx.sleep(MINUTE).await?;
    }
    Ok(n)
}

fn failing_once() -> Result<TestEngine, Error> {
    let policy = Policy::new().retry(Retry::forever().first_delay(HOUR));
    one_step(policy)
        .mock(STEP, |it, n| if it.number() == 1 { Err(Failure::new("down")) } else { Ok(n) })
        .test()
}

#[test]
fn a_paused_run_starts_nothing_until_it_is_resumed() {
    crash_everywhere(|| {
        let test = flow(three_steps).test().unwrap();
        let run = test.start(FLOW, "run", 0).wait().unwrap();
        run.pause().wait().unwrap();
        let attempts = attempt_ends(&test, "run");
        test.advance(HOUR).unwrap();
        assert_eq!((status(&test, "run"), attempt_ends(&test, "run")), (Status::Paused, attempts));
        run.resume().wait().unwrap();
        assert_eq!(run.result().wait().unwrap(), 3);
    });
}

#[test]
fn retrying_now_skips_the_delay() -> Outcome {
    let test = failing_once()?;
    let run = test.start(FLOW, "run", 5).wait()?;
    let [call] = &history(&test, "run").open_calls()[..] else { panic!("expected one open call") };
    assert_eq!(
        (&*call.activity, call.attempts, call.last_failure.clone()),
        ("step", 1, Some(Failure::new("down")))
    );
    run.retry_now(call.op).wait()?;
    assert_eq!((run.result().wait()?, test.elapsed()), (5, Duration::ZERO));
    Ok(())
}

#[test]
fn a_supplied_result_must_fit_an_open_call() -> Outcome {
    let test = failing_once()?;
    let run = test.start(FLOW, "run", 5).wait()?;
    assert_refused(run.supply_result(3, 9).wait(), &["operation 3", "0 `step`"]);
    assert_refused(run.supply_result(0, String::from("nine")).wait(), &["expected u32"]);
    run.supply_result(0, 9).wait()?;
    assert_eq!((run.result().wait()?, attempt_ends(&test, "run").len()), (9, 1));
    Ok(())
}

#[test]
fn a_fork_at_any_event_keeps_what_was_done_and_does_the_rest_anew() -> Outcome {
    let test = flow(three_steps).test()?;
    let source = test.start(FLOW, "run", 0).wait()?;
    assert_eq!(source.result().wait()?, 3);
    let before = history(&test, "run");
    test.redeploy(flow(three_steps).mock(STEP, |_, n| Ok(n + 10)))?;
    for position in 1..before.events().len() {
        let kept = before.events()[..position]
            .iter()
            .filter(|it| matches!(it.kind, EventKind::OperationCompleted { .. }));
        let kept = kept.count() as u32;
        let fork = source.fork(position as u32, format!("fork-{position}")).wait()?;
        test.crash()?;
        assert_eq!(fork.result().wait()?, kept + (3 - kept) * 10, "at event {position}");
    }
    assert_refused(source.fork(0, "fork").wait(), &["choose an event from 1 to"]);
    assert_refused(source.fork(1, "run").wait(), &["taken"]);
    assert_eq!(history(&test, "run"), before);
    store::verify(test.store())?;
    Ok(())
}

#[test]
fn a_fork_keeps_what_was_done_under_the_old_id_and_goes_on_under_its_own() -> Outcome {
    const TAG: Workflow<u32, Vec<String>> = Workflow::new("tag");
    const ECHO: Activity<(String, u32), String> = Activity::new("echo");
    let tagging = |extra: u32| {
        let tag = move |ctx: Context, n: u32| async move {
            let path = format!("/runs/{}", ctx.id());
            ctx.child(FLOW, n).id(format!("{}-child", ctx.id())).await?;
            let first = ctx.call(ECHO, (path.clone(), n + extra)).await?;
            ctx.sleep(MINUTE).await?;
            Ok(vec![first, ctx.call(ECHO, (path, n)).await?])
        };
        one_step(Policy::new()).workflow(TAG, tag).activity(ECHO, |_, (path, _)| Ok(path))
    };
    let asleep = |history: History| {
        let is_timer = |event: &Event| matches!(event.kind, EventKind::TimerStarted { .. });
        history.events().iter().position(is_timer).unwrap() as u32
    };
    let test = tagging(0).test()?;
    let mut source = test.start(TAG, "first", 0).wait()?;
    source.result().wait()?;
    for id in ["second", "third"] {
        source = source.fork(asleep(source.history().wait()?) + 1, id).wait()?;
        test.crash()?;
        assert_eq!(source.result().wait()?, ["/runs/first".to_owned(), format!("/runs/{id}")]);
    }
    let replayed = tagging(1).replayer()?.replay(&source.history().wait()?);
    assert_eq!(stall_of(replayed).kind, StallKind::Diverged, "the rest of an input still counts");
    Ok(())
}

#[test]
fn an_attempt_can_leave_the_decision_to_an_operator() -> Outcome {
    const EXPORT: musher::Activity<u32, u32> = musher::Activity::new("export");
    let test = flow(|ctx, rows| ctx.call(EXPORT, rows))
        .activity(EXPORT, |attempt, rows| match attempt.round() {
            0 => Err(Failure::interrupted("the export was lost")),
            _ => Ok(rows),
        })
        .policy(EXPORT, musher::Policy::new().on_interrupt(musher::OnInterrupt::Stall))
        .test()?;
    let run = test.start(FLOW, "run", 5).wait()?;
    assert_refused(run.result().wait(), &["stalled", "the export was lost"]);
    test.crash()?;
    test.advance(HOUR)?;
    assert_eq!(status(&test, "run"), Status::Stalled);
    run.pause().wait()?;
    run.resume().wait()?;
    test.crash()?;
    test.advance(HOUR)?;
    assert_eq!((status(&test, "run"), attempt_ends(&test, "run").len()), (Status::Stalled, 1));
    run.resume().wait()?;
    assert_eq!(run.result().wait()?, 5);
    Ok(())
}
