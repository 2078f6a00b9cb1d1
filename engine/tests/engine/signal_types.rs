//! A deploy that changes the type of a signal which runs have accepted.

use crate::support::*;

const APPROVER: Signal<String> = Signal::new("number");

fn old_code() -> Builder {
    flow(|ctx, _| async move {
        ctx.sleep(HOUR).await?;
        ctx.receive(NUMBER).await
    })
}

fn new_code() -> Builder {
    flow(|ctx, _| async move {
        ctx.sleep(HOUR).await?;
        Ok(ctx.receive(APPROVER).await?.len() as u32)
    })
}

fn with_an_accepted_signal() -> Outcome<(TestEngine, RunHandle<u32>)> {
    let test = old_code().test()?;
    let run = test.start(FLOW, "run", 0).wait()?;
    run.signal_once(NUMBER, 7, "approval").wait()?;
    Ok((test, run))
}

#[test]
fn the_run_stalls_and_a_rollback_reads_the_signal() -> Outcome {
    let (test, run) = with_an_accepted_signal()?;
    test.redeploy(new_code())?;
    let stall = stall_of(run.result().wait());
    assert_eq!(stall.kind, StallKind::Undecodable);
    assert_mentions(stall, &["signal `number`", "valid when it was accepted", "skip signal 2"]);
    test.redeploy(old_code())?;
    assert_eq!((run.result().wait()?, dropped(&test, "run")), (7, vec![]));
    Ok(())
}

#[test]
fn an_operator_may_skip_it_and_it_is_then_shown_as_unread() -> Outcome {
    let (test, run) = with_an_accepted_signal()?;
    test.redeploy(new_code())?;
    stall_of(run.result().wait());
    assert_refused(run.skip_signal(1).wait(), &["event 1", "not a signal"]);
    run.skip_signal(2).wait()?;
    assert_refused(run.signal_once(NUMBER, 7, "approval").wait(), &["set this signal aside"]);
    test.crash()?;
    run.signal(APPROVER, "ann".into()).wait()?;
    assert_eq!(run.result().wait()?, 3);
    assert_eq!(dropped(&test, "run"), [(DroppedKind::UnreadSignal, 7)]);
    Ok(())
}

#[test]
fn the_deploy_check_sees_it() -> Outcome {
    let (test, _) = with_an_accepted_signal()?;
    let check = |code: Builder| code.replayer()?.check(test.store());
    assert_eq!(
        check(old_code().declare_signal(NUMBER))?.to_string(),
        "0 of 1 open runs would stall"
    );
    assert_mentions(check(new_code().declare_signal(APPROVER))?, &["1 of 1", "signal `number`"]);
    assert_mentions(check(new_code())?, &["1 of 1", "signal `number`"]);
    Ok(())
}

#[test]
fn the_deploy_check_follows_the_code_past_calls_of_any_type() -> Outcome {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Quote {
        price: (u64, f32),
        terms: Result<String, Vec<u8>>,
    }
    const QUOTE: Activity<(), Quote> = Activity::new("quote");

    let (test, _) = with_an_accepted_signal()?;
    let quoting = flow(|ctx, _| async move {
        ctx.sleep(HOUR).await?;
        ctx.within(MINUTE, ctx.call(QUOTE, ())).await?;
        Ok(ctx.receive(APPROVER).await?.len() as u32)
    })
    .activity(QUOTE, |_, ()| Err(Failure::new("a check runs no activity")));
    assert_mentions(quoting.replayer()?.check(test.store())?, &["1 of 1", "signal `number`"]);
    let check = old_code().replayer()?.check(test.store())?;
    assert_eq!(check.to_string(), "0 of 1 open runs would stall");

    let preceded = flow(|ctx, _| async move {
        ctx.sleep(HOUR).await?;
        ctx.receive(Signal::<()>::new("go")).await?;
        Ok(ctx.receive(APPROVER).await?.len() as u32)
    });
    assert_mentions(preceded.replayer()?.check(test.store())?, &["1 of 1", "signal `number`"]);

    let deaf = flow(|ctx, _| async move {
        ctx.sleep(HOUR).await?;
        ctx.state(0).until(|it| *it > 0).await.map(|()| 0)
    });
    let check = deaf.replayer()?.check(test.store())?;
    assert_mentions(check, &["0 of 1", "`number` signals were not checked"]);
    Ok(())
}
