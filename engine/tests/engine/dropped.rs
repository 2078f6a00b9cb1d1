//! Results and signals that reach no code stand in history, where an operator finds them.

use musher::DroppedKind::{LateResult, UnreadResult, UnreadSignal};

use crate::support::*;

fn charging(policy: Policy) -> Result<TestEngine, Error> {
    let code = flow(|ctx, amount| ctx.call(CHARGE, amount));
    with_bank(code, &Ledger::default()).policy(CHARGE, policy).test()
}

fn ids_with_dropped_outcomes(client: &Client) -> Vec<String> {
    let runs = client.list(Filter::all().dropped_outcomes(), 10).wait().unwrap().runs;
    runs.into_iter().map(|run| run.id).collect()
}

/// Lets the charge end, and expects it to be recorded, counted and found, also after a restart.
#[track_caller]
fn assert_charge_is_shown(test: &TestEngine, ending: Status) {
    test.advance(HOUR).unwrap();
    test.crash().unwrap();
    let info = test.by_id("run").info().wait().unwrap();
    assert_eq!((info.status, info.dropped_results, info.labels.len()), (ending, 1, 0));
    assert_eq!(dropped(test, "run"), [(LateResult, 7)]);
    assert_mentions(history(test, "run"), &["attempt 1 succeeded too late, with 7"]);
    assert_eq!(ids_with_dropped_outcomes(test), ["run"]);
    store::verify(test.store()).unwrap();
}

#[test]
fn a_success_after_either_timeout_of_its_call_is_shown_and_changes_no_outcome() -> Outcome {
    for policy in [
        Policy::new().timeout(MINUTE).retry(Retry::never()),
        Policy::new().heartbeat_timeout(MINUTE).retry(Retry::never()),
        Policy::new().total_timeout(MINUTE),
    ] {
        let test = charging(policy)?;
        let failure = failure_of(test.run(FLOW, "run", 7).wait());
        assert!(matches!(failure.kind(), FailureKind::TimedOut(_)), "{failure}");
        assert_eq!(ids_with_dropped_outcomes(&test), [""; 0]);
        assert_charge_is_shown(&test, Status::Failed);
    }
    Ok(())
}

#[test]
fn a_success_after_its_run_has_timed_out_or_been_terminated_is_shown() -> Outcome {
    let test = charging(Policy::new())?;
    test.launch(FLOW, "run", 7).timeout(MINUTE).start().wait()?;
    assert_charge_is_shown(&test, Status::TimedOut);

    let test = charging(Policy::new())?;
    let run = test.start(FLOW, "run", 7).wait()?;
    test.advance(MINUTE)?;
    run.terminate("enough").wait()?;
    assert_charge_is_shown(&test, Status::Terminated);
    Ok(())
}

#[test]
fn a_success_that_an_operator_has_overtaken_is_shown() -> Outcome {
    for supplies in [false, true] {
        let test = charging(Policy::new())?;
        let run = test.start(FLOW, "run", 7).wait()?;
        test.advance(MINUTE)?;
        if supplies { run.supply_result(0, 8) } else { run.retry_now(0) }.wait()?;
        assert_eq!(run.result().wait()?, if supplies { 8 } else { 7 });
        assert_charge_is_shown(&test, Status::Completed);
    }
    Ok(())
}

#[test]
fn a_success_that_was_cancelled_without_waiting_is_shown() -> Outcome {
    for action in [OnCancel::Try, OnCancel::Abandon, OnCancel::WaitAtMost(MINUTE)] {
        let test = charging(Policy::new().on_cancel(action))?;
        let run = test.start(FLOW, "run", 7).wait()?;
        test.advance(MINUTE)?;
        run.cancel().wait()?;
        assert_charge_is_shown(&test, Status::Cancelled);
    }
    Ok(())
}

#[test]
fn the_loser_of_a_race_is_shown_whether_or_not_the_run_outlives_it() -> Outcome {
    for (lingers, kind) in [(HOUR, UnreadResult), (SECOND, LateResult)] {
        let code = flow(move |ctx, amount| async move {
            select(ctx.call(CHARGE, amount), ctx.sleep(MINUTE)).await;
            ctx.sleep(lingers).await.map(|()| 0)
        });
        let test = with_bank(code, &Ledger::default()).test()?;
        test.start(FLOW, "run", 7).wait()?;
        for _ in 0..3 {
            test.advance(6 * MINUTE)?;
            test.drop_futures()?;
        }
        test.advance(HOUR)?;
        assert_eq!(dropped(&test, "run"), [(kind, 7)]);
    }
    Ok(())
}

#[test]
fn a_result_that_waits_in_a_paused_run_is_shown_if_the_run_is_terminated() -> Outcome {
    let test = charging(Policy::new())?;
    let run = test.start(FLOW, "run", 7).wait()?;
    test.advance(MINUTE)?;
    run.pause().wait()?;
    test.advance(HOUR)?;
    run.terminate("enough").wait()?;
    assert_eq!(dropped(&test, "run"), [(UnreadResult, 7)]);
    Ok(())
}

#[test]
fn a_late_callback_is_shown_once() -> Outcome {
    let job = Job::submit(|_, n: u32| Ok(n));
    let code = flow(|ctx, n| ctx.call(STEP, n).policy(Policy::new().total_timeout(MINUTE)))
        .mock_job(STEP, job);
    let test = code.test()?;
    let run = test.start(FLOW, "run", 0).wait()?;
    let token = test.token("run", STEP)?;
    failure_of(run.result().wait());
    for _ in 0..2 {
        assert_eq!(test.complete(&token, 7).wait()?, Settled::TooLate);
    }
    assert_eq!(dropped(&test, "run"), [(LateResult, 7)]);
    Ok(())
}

#[test]
fn a_fork_does_not_inherit_its_sources_dropped_outcomes() -> Outcome {
    let test = charging(Policy::new())?;
    let run = test.start(FLOW, "run", 7).wait()?;
    test.advance(MINUTE)?;
    run.retry_now(0).wait()?;
    run.result().wait()?;
    let end = run.info().wait()?.closing_position().ok_or("it is open")?;
    assert_eq!(run.fork(end, "fork").wait()?.result().wait()?, 7);
    assert_eq!(
        (dropped(&test, "fork"), ids_with_dropped_outcomes(&test)),
        (vec![], vec!["run".into()])
    );
    Ok(())
}

/// Reads one signal, then does one slow thing.
async fn approve_and_charge(ctx: Context, _: u32) -> Result<u32, Failure> {
    let amount = ctx.receive(NUMBER).await?;
    ctx.call(CHARGE, amount).await
}

fn send(run: &RunHandle<u32>, number: u32) -> Result<(), Error> {
    run.signal_once(NUMBER, number, &format!("key {number}")).wait()
}

#[test]
fn signals_that_come_during_the_last_activity_are_shown_and_a_resend_is_told() {
    crash_everywhere(|| {
        let test = with_bank(flow(approve_and_charge), &Ledger::default()).test().unwrap();
        let run = test.start(FLOW, "run", 0).wait().unwrap();
        (1..=6).try_for_each(|number| send(&run, number)).unwrap();
        assert_eq!(run.result().wait().unwrap(), 1);
        assert_eq!(run.info().wait().unwrap().unread_signals, 5);
        assert_eq!(dropped(&test, "run"), Vec::from_iter((2..=6).map(|it| (UnreadSignal, it))));
        assert_eq!(ids_with_dropped_outcomes(&test), ["run"]);
        send(&run, 1).unwrap();
        for number in 2..=6 {
            assert_refused(send(&run, number), &["`run` is completed", "never read"]);
        }
    });
}

#[test]
fn a_run_that_is_ended_by_force_shows_just_the_signals_that_it_had_not_read() -> Outcome {
    for is_paused in [false, true] {
        let test = with_bank(flow(approve_and_charge), &Ledger::default()).test()?;
        let run = test.start(FLOW, "run", 0).wait()?;
        send(&run, 1)?;
        send(&run, 2)?;
        if is_paused {
            run.pause().wait()?;
        }
        send(&run, 3)?;
        test.drop_futures()?;
        run.terminate("enough").wait()?;
        assert_eq!(dropped(&test, "run"), [(UnreadSignal, 2), (UnreadSignal, 3)]);
        send(&run, 1)?;
        assert_refused(send(&run, 2), &["terminated", "never read"]);
    }
    Ok(())
}

#[test]
fn where_the_code_cannot_be_replayed_every_signal_is_shown_as_uncertain() -> Outcome {
    let test = with_bank(flow(approve_and_charge), &Ledger::default()).test()?;
    let run = test.start(FLOW, "run", 0).wait()?;
    send(&run, 1)?;
    test.redeploy(Engine::builder())?;
    run.terminate("its code is gone").wait()?;
    assert_eq!(dropped(&test, "run"), [(UnreadSignal, 1)]);
    assert_refused(send(&run, 1), &["may not have read"]);
    Ok(())
}

#[test]
fn signals_that_pass_to_the_next_run_are_not_dropped_until_the_last_one_ends() -> Outcome {
    let test = flow(|ctx, left| async move {
        ctx.sleep(MINUTE).await?;
        let number = ctx.receive(NUMBER).await?;
        if left > 0 { ctx.continue_as_new(FLOW, left - 1).await } else { Ok(number) }
    })
    .test()?;
    let run = test.start(FLOW, "run", 2).wait()?;
    (1..=4).try_for_each(|number| send(&run, number))?;
    assert_eq!(run.result().wait()?, 3);
    assert_eq!(
        (dropped(&test, "run"), ids_with_dropped_outcomes(&test).len()),
        (vec![(UnreadSignal, 4)], 1)
    );
    (1..=3).try_for_each(|number| send(&run, number))?;
    assert_refused(send(&run, 4), &["never read"]);
    Ok(())
}

#[test]
fn a_purge_waits_a_little_for_a_late_result() -> Outcome {
    let test = charging(Policy::new())?;
    let run = test.start(FLOW, "run", 7).wait()?;
    test.advance(MINUTE)?;
    run.terminate("enough").wait()?;
    run.purge().wait()?;
    assert_eq!(test.elapsed(), MINUTE + Limits::default().grace);
    test.advance(HOUR)?;
    store::verify(test.store())?;
    Ok(())
}
