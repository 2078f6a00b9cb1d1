//! `within`, and what a cancelled call gives under default settings.

use ::futures::future::{join_all, try_join};

use crate::support::*;

const CHILD: Workflow<u32, u32> = Workflow::new("child");
const TIMED_OUT: u32 = 0;

/// Runs `code` beside the bank. Gives its result, the time it took, and the bank's books.
fn run<F>(
    code: impl Fn(Context, u32) -> F + Copy + Send + Sync + 'static,
) -> (Result<u32, Error>, Duration, Vec<&'static str>)
where
    F: Future<Output = Result<u32, Failure>> + 'static,
{
    let books = Ledger::default();
    let service = || with_bank(flow(code), &books).workflow(CHILD, child);
    let test = service().test().unwrap();
    let run = test.start(FLOW, "run", 7).wait().unwrap();
    let result = run.result().wait();
    service().replayer().unwrap().replay(&history(&test, "run")).unwrap();
    (result, test.elapsed(), books.entries())
}

/// Sleeps, and refunds if it is cancelled.
async fn child(ctx: Context, amount: u32) -> Result<u32, Failure> {
    let Err(cancelled) = ctx.sleep(HOUR).await else { return Ok(amount) };
    ctx.shielded().sleep(MINUTE).await?;
    ctx.shielded().call(REFUND, amount).await?;
    Err(cancelled)
}

#[test]
fn a_call_that_succeeds_after_its_deadline_gives_its_result() {
    let (result, time, books) = run(|ctx, amount| async move {
        Ok(ctx.within(MINUTE, ctx.call(CHARGE, amount)).await?.unwrap_or(TIMED_OUT))
    });
    assert_eq!((result.unwrap(), time, books), (7, 10 * MINUTE, vec!["charge"]));
}

#[test]
fn that_holds_through_a_crash_at_any_point() {
    crash_everywhere(|| {
        let books = Ledger::default();
        let code = flow(|ctx, amount| async move {
            Ok(ctx.within(MINUTE, ctx.call(CHARGE, amount)).await?.unwrap_or(TIMED_OUT))
        });
        let test = with_bank(code, &books).test().unwrap();
        assert_eq!(test.run(FLOW, "run", 7).wait().unwrap(), 7);
        assert_eq!(dropped(&test, "run"), []);
    });
}

#[test]
fn a_call_that_stops_when_told_gives_none_at_once() -> Outcome {
    let code = flow(|ctx, n| async move {
        Ok(ctx.within(MINUTE, ctx.call(STEP, n)).await?.unwrap_or(TIMED_OUT))
    });
    let test = code.mock(STEP, |attempt, n| attempt.sleep(HOUR).map(|()| n)).test()?;
    assert_eq!((test.run(FLOW, "run", 7).wait()?, test.elapsed()), (TIMED_OUT, MINUTE));
    assert_eq!(attempt_ends(&test, "run").len(), 1, "it is not retried");
    Ok(())
}

#[test]
fn a_deadline_that_was_met_does_not_read_as_a_failure() -> Outcome {
    let code = flow(|ctx, n| async move {
        let n = ctx.within(MINUTE, ctx.call(STEP, n)).await?.unwrap_or(TIMED_OUT);
        // The timer's end is recorded only if the run goes on.
        ctx.call(STEP, n).await
    });
    let test = code.mock(STEP, |_, n| Ok(n)).test()?;
    assert_eq!(test.run(FLOW, "run", 7).wait()?, 7);
    let timeline = history(&test, "run").to_string();
    assert!(timeline.contains(": cancelled\n") && !timeline.contains("failed"), "{timeline}");
    Ok(())
}

#[test]
fn a_refusal_after_the_deadline_is_passed_on_and_a_passing_failure_is_not() -> Outcome {
    for (failure, is_passed_on) in
        [(Failure::permanent("declined"), true), (Failure::new("busy"), false)]
    {
        let code = flow(|ctx, n| async move {
            Ok(ctx.within(MINUTE, ctx.call(STEP, n)).await?.unwrap_or(TIMED_OUT))
        });
        let slow = move |attempt: &Attempt, _| {
            attempt.sleep_shielded(HOUR);
            Err(failure.clone())
        };
        let result = code.mock(STEP, slow).test()?.run(FLOW, "run", 7).wait();
        match is_passed_on {
            true => assert_eq!(failure_of(result).message(), "declined"),
            false => assert_eq!(result?, TIMED_OUT),
        }
    }
    Ok(())
}

#[test]
fn the_code_inside_gets_the_late_result_and_can_undo_it_through_a_shield() {
    let (result, time, books) = run(|ctx, amount| async move {
        let order = async {
            let receipt = ctx.call(CHARGE, amount).await?;
            let shipped = ctx.call(STEP, receipt).await;
            if shipped.is_err() {
                ctx.shielded().call(REFUND, receipt).await?;
            }
            shipped
        };
        Ok(ctx.within(MINUTE, order).await?.unwrap_or(TIMED_OUT))
    });
    assert_eq!((result.unwrap(), time, books), (TIMED_OUT, 10 * MINUTE, vec!["charge", "refund"]));
}

#[test]
fn a_wide_fan_out_is_waited_for_whole() {
    let (result, _, books) = run(|ctx, amount| async move {
        let charges = join_all((0..40).map(|_| ctx.call(CHARGE, amount)));
        let total = async { Ok(charges.await.into_iter().flatten().sum()) };
        Ok(ctx.within(MINUTE, total).await?.unwrap_or(TIMED_OUT))
    });
    assert!(books.len() >= 16, "{books:?}");
    assert_eq!(result.unwrap(), 7 * books.len() as u32, "every charge is counted");
}

#[test]
fn a_call_that_a_failing_join_drops_is_waited_for_and_shown() -> Outcome {
    let books = Ledger::default();
    let code = flow(|ctx, amount| async move {
        let both = try_join(ctx.call(CHARGE, amount), ctx.sleep(HOUR));
        assert_eq!(ctx.within(MINUTE, both).await?, None);
        ctx.call(REFUND, amount).await
    });
    let test = with_bank(code, &books).test()?;
    test.run(FLOW, "run", 7).wait()?;
    assert_eq!(books.entries(), ["charge", "refund"]);
    assert_eq!(dropped(&test, "run"), [(DroppedKind::UnreadResult, 7)]);
    Ok(())
}

#[test]
fn nested_deadlines_pass_the_result_out_whichever_comes_first() {
    let (inner_first, ..) = run(|ctx, amount| async move {
        let inner = ctx.within(MINUTE, ctx.call(CHARGE, amount));
        Ok(ctx.within(2 * MINUTE, inner).await?.flatten().unwrap_or(TIMED_OUT))
    });
    let (outer_first, ..) = run(|ctx, amount| async move {
        let inner = ctx.within(HOUR, ctx.call(CHARGE, amount));
        Ok(ctx.within(MINUTE, inner).await?.flatten().unwrap_or(TIMED_OUT))
    });
    assert_eq!([inner_first.unwrap(), outer_first.unwrap()], [7, 7]);
}

#[test]
fn a_lent_future_is_left_running() {
    let (result, time, _) = run(|ctx, amount| async move {
        let mut charge = ctx.call(CHARGE, amount);
        assert_eq!(ctx.within(MINUTE, &mut charge).await?, None);
        let reminded_at = ctx.now();
        let receipt = charge.await?;
        assert_eq!(ctx.now().since(reminded_at), 9 * MINUTE);
        Ok(receipt)
    });
    assert_eq!((result.unwrap(), time), (7, 10 * MINUTE));
}

#[test]
fn code_that_ignores_the_deadline_or_waits_on_a_channel_cannot_outstay_it() {
    let (looping, time, _) = run(|ctx, _| async move {
        let polling = async {
            while ctx.sleep(HOUR).await.is_err() {}
            Ok(1)
        };
        Ok(ctx.within(MINUTE, polling).await?.unwrap_or(TIMED_OUT))
    });
    assert_eq!((looping.unwrap(), time), (TIMED_OUT, MINUTE));

    let (waiting, time, _) = run(|ctx, _| async move {
        let (_sender, receiver) = ::futures::channel::oneshot::channel::<u32>();
        Ok(ctx.within(MINUTE, async { Ok(receiver.await?) }).await?.unwrap_or(TIMED_OUT))
    });
    assert_eq!((waiting.unwrap(), time), (TIMED_OUT, MINUTE));
}

#[test]
fn a_deadline_cancels_a_child_and_waits_for_its_clean_up() {
    let (result, time, books) = run(|ctx, amount| async move {
        Ok(ctx.within(MINUTE, ctx.child(CHILD, amount)).await?.unwrap_or(TIMED_OUT))
    });
    assert_eq!((result.unwrap(), time, books), (TIMED_OUT, 2 * MINUTE, vec!["refund"]));
}

#[test]
fn a_child_cleans_up_however_its_parent_ends() -> Outcome {
    let books = Ledger::default();
    let parent = flow(|ctx, amount| async move {
        ctx.child(CHILD, amount).id(format!("child of {}", ctx.id())).start().await?;
        ctx.receive(NUMBER).await
    });
    let test = with_bank(parent, &books).workflow(CHILD, child).test()?;
    test.launch(FLOW, "timed out", 7).timeout(MINUTE).start().wait()?;
    let completed = test.start(FLOW, "completed", 7).wait()?;
    let terminated = test.start(FLOW, "terminated", 7).wait()?;
    test.advance(MINUTE)?;
    completed.signal(NUMBER, 0).wait()?;
    terminated.terminate("enough").wait()?;
    test.advance(2 * MINUTE)?;
    for parent in ["timed out", "completed", "terminated"] {
        assert_eq!(status(&test, &format!("child of {parent}")), Status::Cancelled, "{parent}");
    }
    assert_eq!(books.entries(), ["refund"; 3]);
    Ok(())
}

#[test]
fn a_cancelled_call_gives_its_attempts_outcome_so_a_refund_comes_after_the_charge() -> Outcome {
    let books = Ledger::default();
    let order = flow(|ctx, amount| async move {
        let receipt = ctx.call(CHARGE, amount).await?;
        let shipped = ctx.call(STEP, receipt).await;
        if shipped.is_err() {
            ctx.shielded().call(REFUND, receipt).await?;
        }
        shipped
    });
    let test = with_bank(order, &books).test()?;
    let run = test.start(FLOW, "run", 7).wait()?;
    test.advance(MINUTE)?;
    run.cancel().wait()?;
    assert!(failure_of(run.result().wait()).is_cancelled());
    assert_eq!((books.entries(), dropped(&test, "run")), (vec!["charge", "refund"], vec![]));
    Ok(())
}

#[test]
fn a_cancelled_call_that_is_still_queued_never_begins() -> Outcome {
    let books = Ledger::default();
    let test = with_bank(flow(|ctx, amount| ctx.call(CHARGE, amount)), &books).threads(1).test()?;
    test.start(FLOW, "first", 7).wait()?;
    let queued = test.start(FLOW, "queued", 7).wait()?;
    queued.cancel().wait()?;
    assert!(failure_of(queued.result().wait()).is_cancelled());
    test.advance(HOUR)?;
    assert_eq!(books.entries(), ["charge"]);
    Ok(())
}

#[test]
fn the_recorded_default_decides_whatever_a_later_build_registers() -> Outcome {
    let books = Ledger::default();
    let code = || with_bank(flow(|ctx, amount| ctx.call(CHARGE, amount)), &books);
    let test = code().test()?;
    let run = test.start(FLOW, "run", 7).wait()?;
    test.redeploy(code().policy(CHARGE, Policy::new().on_cancel(OnCancel::Try)))?;
    run.cancel().wait()?;
    assert_eq!(run.result().wait()?, 7);
    Ok(())
}

#[test]
fn a_success_that_the_deadline_leaves_no_way_to_use_is_shown() -> Outcome {
    let code = flow(|ctx, amount| async move {
        let both = async { ctx.call(REFUND, ctx.call(CHARGE, amount).await?).await };
        Ok(ctx.within(MINUTE, both).await?.map_or(TIMED_OUT, |_| amount))
    });
    let test = with_bank(code, &Ledger::default()).test()?;
    assert_eq!(test.run(FLOW, "run", 7).wait()?, TIMED_OUT);
    assert_eq!(dropped(&test, "run"), [(DroppedKind::UnreadResult, 7)]);
    Ok(())
}

#[test]
fn so_is_that_of_a_child_which_a_join_inside_has_dropped() -> Outcome {
    let code = flow(|ctx, amount| async move {
        let both = try_join(ctx.child(CHILD, amount), ctx.receive(NUMBER));
        Ok(ctx.within(MINUTE, both).await?.map_or(TIMED_OUT, |_| amount))
    });
    let code = code.workflow(CHILD, |ctx, amount| ctx.call(CHARGE, amount));
    let test = with_bank(code, &Ledger::default()).test()?;
    assert_eq!(test.run(FLOW, "run", 7).wait()?, TIMED_OUT);
    assert_eq!(dropped(&test, "run"), [(DroppedKind::UnreadResult, 7)]);
    Ok(())
}

#[test]
fn compensation_inside_runs_wherever_its_shield_was_made() {
    let (result, _, books) = run(|ctx, amount| async move {
        let shielded = ctx.shielded();
        let saga = async {
            ctx.call(CHARGE, amount).await?;
            let Err(cancelled) = ctx.sleep(HOUR).await else { return Ok(amount) };
            shielded.call(REFUND, amount).await.and(Err(cancelled))
        };
        Ok(ctx.within(MINUTE, saga).await?.unwrap_or(TIMED_OUT))
    });
    assert_eq!((result.unwrap(), books), (TIMED_OUT, vec!["charge", "refund"]));
}

#[test]
fn a_refund_waits_for_a_charge_that_a_join_dropped_when_the_run_was_cancelled() -> Outcome {
    let books = Ledger::default();
    let code = flow(|ctx, amount| async move {
        let joined = try_join(ctx.call(CHARGE, amount), ctx.receive(NUMBER)).await;
        ctx.shielded().call(REFUND, amount).await?;
        joined.map(|(receipt, _)| receipt)
    });
    let test = with_bank(code, &books).test()?;
    let run = test.start(FLOW, "run", 7).wait()?;
    test.advance(MINUTE)?;
    run.cancel().wait()?;
    assert!(failure_of(run.result().wait()).is_cancelled());
    assert_eq!(books.entries(), ["charge", "refund"]);
    Ok(())
}

#[test]
fn a_deadline_does_not_take_an_interrupted_attempt_for_one_that_did_nothing() -> Outcome {
    let code = flow(|ctx, n| async move {
        Ok(ctx.within(MINUTE, ctx.call(STEP, n)).await?.unwrap_or(TIMED_OUT))
    });
    let heeds_only_at_first = |attempt: &Attempt, n| {
        attempt.heartbeat()?;
        attempt.sleep_shielded(HOUR);
        Ok(n)
    };
    let test = code.mock(STEP, heeds_only_at_first).test()?;
    let run = test.start(FLOW, "run", 7).wait()?;
    test.advance(2 * MINUTE)?;
    test.crash()?;
    assert_eq!(failure_of(run.result().wait()).kind(), FailureKind::Interrupted);
    Ok(())
}
