//! Rewinding a run, and living with a build that changed a workflow with no guard.

use std::sync::Arc;

use crate::codec::Scramble;
use crate::support::*;

const DEBIT: Activity<u32, u32> = Activity::new("debit");
const SHIP: Activity<u32, u32> = Activity::new("ship");
const SCREEN: Activity<u32, u32> = Activity::new("screen");

type Keys = Ledger<(String, String)>;

/// Each activity notes its name and its key. `SHIP` fails in the build `broken`.
fn shop<F>(build: &'static str, keys: &Keys, code: fn(Context, u32) -> F) -> Builder
where
    F: Future<Output = Result<u32, Failure>> + 'static,
{
    [DEBIT, SHIP, SCREEN].into_iter().fold(flow(code).build_name(build), |builder, activity| {
        let keys = keys.clone();
        builder.activity(activity, move |attempt, number| {
            keys.add((attempt.activity().into(), attempt.idempotency_key()));
            if (build, attempt.activity()) == ("broken", "ship") {
                return Err(Failure::permanent("no van").with_code("no van"));
            }
            Ok(number + 1)
        })
    })
}

/// How often the activity ran, and under how many keys.
fn uses(keys: &Keys, activity: &str) -> (usize, usize) {
    let mut keys: Vec<_> = keys.entries().into_iter().filter(|it| it.0 == activity).collect();
    let count = keys.len();
    keys.dedup();
    (count, keys.len())
}

async fn order(ctx: Context, number: u32) -> Result<u32, Failure> {
    let paid = ctx.call(DEBIT, number).await?;
    Ok(ctx.call(SHIP, paid).await? + ctx.receive(NUMBER).await?)
}

async fn screened_order(ctx: Context, number: u32) -> Result<u32, Failure> {
    ctx.call(SCREEN, number).await?;
    order(ctx, number).await
}

#[test]
fn a_failed_run_carries_on_from_its_call_with_its_id_keys_and_signals() {
    crash_everywhere(|| {
        let keys = Keys::default();
        let test = shop("broken", &keys, order).test().unwrap();
        let launch = test.launch(FLOW, "run", 1).signal_once(NUMBER, 10, "key");
        let run = launch.start().wait().unwrap();
        assert_eq!(failure_of(run.result().wait()).code(), Some("no van"));
        test.redeploy(shop("mended", &keys, order)).unwrap();
        run.rewind(Rewind::FailedCall).wait().unwrap();
        assert_eq!(run.result().wait().unwrap(), 13);
        assert_eq!([uses(&keys, "debit").1, uses(&keys, "ship").1], [1, 1]);
        run.signal_once(NUMBER, 10, "key").wait().unwrap();
        let old = run.info().wait().unwrap().previous.unwrap();
        assert_mentions(test.history(old).wait().unwrap(), &["failed: no van"]);
        assert_eq!(test.run(FLOW, "run", 1).wait().unwrap(), 13);
        store::verify(test.store()).unwrap();
    });
}

#[test]
fn keys_stay_with_their_activities_through_two_rewinds_and_a_new_step() -> Outcome {
    let keys = Keys::default();
    let test = shop("old", &keys, order).test()?;
    let run = test.start(FLOW, "run", 1).wait()?;
    run.rewind(Rewind::Event(5)).wait()?;
    test.redeploy(shop("new", &keys, screened_order))?;
    assert_eq!(status(&test, "run"), Status::Running);
    run.signal(NUMBER, 10).wait()?;
    assert_eq!(stall_of(run.result().wait()).kind, StallKind::Diverged);
    run.rewind(Rewind::Build("old".into())).wait()?;
    assert_eq!(run.result().wait()?, 13);
    assert_eq!(["screen", "debit", "ship"].map(|it| uses(&keys, it)), [(1, 1), (2, 1), (3, 1)]);
    assert_eq!(test.count(Filter::all().dropped_outcomes()).wait()?, 0);
    let all: std::collections::BTreeSet<_> = keys.entries().into_iter().map(|it| it.1).collect();
    assert_eq!(all.len(), 3);
    Ok(())
}

#[test]
fn a_parent_and_a_waiter_get_the_result_of_a_child_that_is_rewound_while_open() -> Outcome {
    const PARENT: Workflow<(), u32> = Workflow::new("parent");
    let code = shop("old", &Keys::default(), order);
    let test = code.workflow(PARENT, |ctx, ()| ctx.child(FLOW, 1).id("child")).test()?;
    let parent = test.start(PARENT, "parent", ()).wait()?;
    let child = test.handle(FLOW, "child");
    let waiter = child.result();
    child.rewind(Rewind::Event(1)).wait()?;
    child.signal(NUMBER, 10).wait()?;
    assert_eq!([waiter.wait()?, parent.result().wait()?], [13, 13]);
    assert_refused(parent.rewind(Rewind::Event(2)).wait(), &["a child or a signal is under way"]);
    Ok(())
}

#[test]
fn a_call_beside_the_failed_one_keeps_its_result() -> Outcome {
    async fn both(ctx: Context, number: u32) -> Result<u32, Failure> {
        let (shipped, paid) = futures::join!(ctx.call(SHIP, number), ctx.call(DEBIT, number));
        Ok(shipped? + paid?)
    }
    let keys = Keys::default();
    let test = shop("broken", &keys, both).test()?;
    let run = test.start(FLOW, "run", 1).wait()?;
    test.redeploy(shop("mended", &keys, both))?;
    run.rewind(Rewind::FailedCall).wait()?;
    assert_eq!((run.result().wait()?, uses(&keys, "debit")), (4, (1, 1)));
    assert_refused(run.rewind(Rewind::FailedCall).wait(), &["choose an event"]);
    assert_refused(run.rewind(Rewind::Event(99)).wait(), &["choose an event from 1 to"]);
    assert_refused(run.rewind(Rewind::Build("none".into())).wait(), &["recorded none"]);
    Ok(())
}

#[test]
fn a_key_stays_with_its_input_when_the_code_takes_another_path() {
    /// Debits 0, 1, 1 and 2, but not 0 if it cannot be shipped.
    async fn each(ctx: Context, _: u32) -> Result<u32, Failure> {
        let shipped = ctx.call(SHIP, 0).await;
        for amount in [0, 1, 1, 2].into_iter().skip(shipped.is_err().into()) {
            ctx.call(DEBIT, amount).await?;
        }
        shipped
    }
    crash_everywhere(|| {
        let (debits, keys) = (Ledger::<(u32, String)>::default(), Keys::default());
        let code = |build| {
            let debits = debits.clone();
            shop(build, &keys, each).codec(Scramble).mock(DEBIT, move |attempt, amount| {
                debits.add((amount, attempt.idempotency_key()));
                Ok(amount)
            })
        };
        let test = code("broken").test().unwrap();
        let run = test.start(FLOW, "run", 0).wait().unwrap();
        failure_of(run.result().wait());
        test.redeploy(code("mended")).unwrap();
        for to in [Rewind::FailedCall, Rewind::Event(1)] {
            run.rewind(to).wait().unwrap();
            run.result().wait().unwrap();
        }
        let distinct = std::collections::BTreeSet::from_iter(debits.entries());
        assert_eq!(Vec::from_iter(distinct.into_iter().map(|it| it.0)), [0, 1, 1, 2]);
    });
}

#[test]
fn a_failure_that_was_handled_or_told_to_another_run_is_not_gone_back_to() -> Outcome {
    async fn goes_on(ctx: Context, tells: u32) -> Result<u32, Failure> {
        let shipped = ctx.call(SHIP, 0).await;
        if tells == 1 {
            _ = ctx.signal("handled", NUMBER, 7).await;
            return shipped;
        }
        ctx.call(DEBIT, 1).await?;
        Err(Failure::permanent("a rule of its own"))
    }
    let test = shop("broken", &Keys::default(), goes_on).test()?;
    for (id, tells, problem) in [("handled", 0, "choose an event"), ("told", 1, "sent a signal")] {
        let run = test.start(FLOW, id, tells).wait()?;
        failure_of(run.result().wait());
        assert_refused(run.rewind(Rewind::FailedCall).wait(), &[problem]);
    }
    Ok(())
}

#[test]
fn an_update_that_came_later_waits_for_its_handler() -> Outcome {
    const MORE: Update<u32, u32> = Update::new("more");
    async fn counts(ctx: Context, number: u32) -> Result<u32, Failure> {
        let sum = ctx.state(ctx.call(DEBIT, number).await?);
        sum.on_update(MORE, |_, _| Ok(()), |sum, more| std::mem::replace(sum, *sum + more));
        ctx.receive(NUMBER).await.map(|_| sum.get())
    }
    let test = shop("old", &Keys::default(), counts).test()?;
    let run = test.start(FLOW, "run", 1).wait()?;
    test.advance(SECOND)?;
    run.update(MORE, 10).wait()?;
    run.rewind(Rewind::Event(1)).wait()?;
    run.signal(NUMBER, 0).wait()?;
    assert_eq!(run.result().wait()?, 12);
    test.replayer().replay(&run.history().wait()?)?;
    Ok(())
}

#[test]
fn a_copy_made_while_the_service_is_down_may_end_before_a_command() -> Outcome {
    let (store, keys) = (Arc::new(store::MemoryStore::new()), Keys::default());
    let engine = shop("old", &keys, order).open_store(store.clone())?;
    engine.launch(FLOW, "run", 1).signal(NUMBER, 10).start().wait()?.result().wait()?;
    engine.shutdown(MINUTE)?;
    let offline = Engine::offline(store.clone())?;
    offline.by_id("run").fork(1, "fork").wait()?.signal(NUMBER, 10).wait()?;
    offline.by_id("run").rewind(Rewind::Event(1)).wait()?;
    offline.shutdown(MINUTE)?;
    let engine = shop("old", &keys, order).open_store(store)?;
    for id in ["run", "fork"] {
        assert_eq!(engine.handle(FLOW, id).result().wait()?, 13);
    }
    Ok(())
}

#[test]
fn one_guard_serves_the_runs_of_the_old_build_and_of_the_bad_one() -> Outcome {
    async fn guarded(ctx: Context, number: u32) -> Result<u32, Failure> {
        if ctx.patched_in("screen", "bad") {
            ctx.call(SCREEN, number).await?;
        }
        order(ctx, number).await
    }
    let keys = Keys::default();
    let test = shop("old", &keys, order).test()?;
    let [woken, asleep] = ["woken", "asleep"].map(|id| test.start(FLOW, id, 1).wait().unwrap());
    test.redeploy(shop("bad", &keys, screened_order))?;
    let [bad, rolled_back] =
        ["bad", "rolled back"].map(|id| test.start(FLOW, id, 1).wait().unwrap());
    woken.signal(NUMBER, 10).wait()?;
    assert_eq!(status(&test, "woken"), Status::Stalled);
    test.redeploy(shop("old", &keys, order))?;
    rolled_back.signal(NUMBER, 10).wait()?;
    assert_eq!(status(&test, "rolled back"), Status::Stalled);

    test.redeploy(shop("mended", &keys, guarded))?;
    let new = test.start(FLOW, "new", 1).wait()?;
    [&asleep, &bad, &new].into_iter().try_for_each(|run| run.signal(NUMBER, 10).wait())?;
    for run in [woken, asleep, bad, rolled_back, new] {
        assert_eq!(run.result().wait()?, 13);
        test.replayer().replay(&run.history().wait()?)?;
    }
    assert_eq!([uses(&keys, "screen").0, uses(&keys, "debit").0], [3, 5]);
    Ok(())
}

#[test]
fn a_new_build_reports_the_sleeping_runs_that_it_breaks_by_cause() -> Outcome {
    const NAP: Workflow<u32, ()> = Workflow::new("nap");
    let (store, keys) = (Arc::new(store::MemoryStore::new()), Keys::default());
    let old = shop("old", &keys, order).workflow(NAP, |ctx, _| ctx.sleep(HOUR));
    let engine = old.open_store(store.clone())?;
    for number in 0..30 {
        let mut events = engine.start(FLOW, format!("order-{number}"), number).wait()?.events();
        while !matches!(events.wait()?.unwrap().kind, EventKind::OperationCompleted { op: 1, .. }) {
        }
    }
    engine.start(NAP, "nap", 0).wait()?;
    engine.shutdown(MINUTE)?;

    let engine = shop("new", &keys, screened_order).open_store(store)?;
    // The check has a thread, and so no virtual clock.
    while !engine.build_check().is_finished {
        std::thread::sleep(SECOND / 20);
    }
    let check = engine.build_check();
    let causes: Vec<_> = check.causes.iter().map(|it| (it.runs, it.stall.kind)).collect();
    assert_eq!(causes, [(30, StallKind::Diverged), (1, StallKind::Unregistered)]);
    assert_mentions(
        check,
        &["31 of 31 open runs will stall", "`screen`", "such as order-0, order-1"],
    );
    assert_eq!(status(&engine, "order-0"), Status::Running);
    Ok(())
}
