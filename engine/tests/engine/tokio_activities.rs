//! Async activities on the host's runtime.

use std::sync::Arc;

use musher::store::MemoryStore;

use crate::support::*;

const FETCH: Activity<u32, u32> = Activity::new("fetch");

fn fetching() -> Builder {
    let retry = Retry::forever().first_delay(Duration::from_millis(1));
    flow(move |ctx, n| ctx.call(FETCH, n).retry(retry.clone()))
}

#[tokio::test]
async fn they_run_on_the_hosts_runtime_under_the_same_policies() -> Outcome {
    let (held, mut dropped) = tokio::sync::mpsc::channel::<()>(1);
    let held = parking_lot::Mutex::new(Some(held));
    let host = std::thread::current().id();
    let builder = fetching().async_activity(FETCH, move |attempt, n| {
        let held = held.lock().take();
        async move {
            assert_eq!(std::thread::current().id(), host);
            match attempt.number() {
                1 => (std::future::pending().await, held).0,
                2 => panic!("a bug"),
                _ => Ok(n * 2),
            }
        }
    });
    let mut limits = Limits::default();
    limits.grace = Duration::from_millis(1);
    let engine = builder
        .limits(limits)
        .policy(FETCH, Policy::new().timeout(SECOND / 2))
        .open_store(Arc::new(MemoryStore::new()))?;
    assert_eq!(engine.run(FLOW, "run", 21).await?, 42);
    assert_eq!(dropped.recv().await, None, "the attempt that timed out was dropped");
    assert_mentions(
        attempt_ends(&engine, "run").join("; "),
        &["timed out; failed: activity `fetch` panicked: a bug"],
    );
    Ok(())
}

/// Says when it has begun, and succeeds some time after it is told to stop.
fn unstoppable(began: tokio::sync::mpsc::UnboundedSender<()>) -> Result<Engine, Error> {
    let builder = fetching().async_activity(FETCH, move |attempt, n| {
        _ = began.send(());
        async move {
            attempt.stopped().await;
            tokio::time::sleep(Duration::from_millis(5)).await;
            Ok(n)
        }
    });
    builder.open_store(Arc::new(MemoryStore::new()))
}

#[tokio::test]
async fn one_that_is_cancelled_is_waited_for_and_one_that_is_given_up_on_is_heard() -> Outcome {
    let (began, mut beginnings) = tokio::sync::mpsc::unbounded_channel();
    let engine = unstoppable(began)?;
    let cancelled = engine.start(FLOW, "cancelled", 7).await?;
    beginnings.recv().await;
    cancelled.cancel().await?;
    assert_eq!(cancelled.result().await?, 7);

    let terminated = engine.start(FLOW, "terminated", 8).await?;
    beginnings.recv().await;
    terminated.terminate("enough").await?;
    while terminated.info().await?.dropped_results == 0 {
        tokio::task::yield_now().await;
    }
    assert_eq!(terminated.history().await?.dropped_outcomes()[0].value.decode::<u32>()?, 8);
    Ok(())
}

#[test]
fn with_no_runtime_the_engine_says_so() {
    let builder = fetching().async_activity(FETCH, |_, n| async move { Ok(n) });
    assert_refused(
        builder.open_store(Arc::new(MemoryStore::new())),
        &["`fetch` is async", "Builder::runtime"],
    );
}

#[test]
fn a_runtime_that_goes_first_interrupts_its_attempts() -> Outcome {
    let (store, runtime) = (Arc::new(MemoryStore::new()), tokio::runtime::Runtime::new()?);
    let builder = fetching().async_activity(FETCH, |_, _| std::future::pending());
    let engine = builder.runtime(runtime.handle().clone()).open_store(store.clone())?;
    engine.start(FLOW, "run", 1).wait()?;
    drop(runtime);
    engine.shutdown(HOUR)?;
    let engine = fetching().mock(FETCH, |_, n| Ok(n)).open_store(store)?;
    assert_eq!(engine.run(FLOW, "run", 1).wait()?, 1);
    assert_eq!(attempt_ends(&engine, "run"), ["interrupted by a shutdown", "succeeded"]);
    Ok(())
}

#[tokio::test]
async fn awaiting_the_runtimes_timer_in_a_workflow_stalls_it() -> Outcome {
    let engine = flow(|_, n| async move { (tokio::time::sleep(SECOND).await, Ok(n)).1 })
        .open_store(Arc::new(MemoryStore::new()))?;
    let stall = stall_of(engine.run(FLOW, "run", 0).await);
    assert_mentions(stall, &["Context::sleep"]);
    Ok(())
}

#[tokio::test]
async fn a_job_reaches_the_hosts_runtime_from_its_thread() -> Outcome {
    let doubled = |attempt: &Attempt, n: u32| {
        attempt.block_on(async move {
            tokio::time::sleep(Duration::from_millis(1)).await;
            n * 2
        })
    };
    let job = Job::submit(move |attempt, n| Ok(doubled(attempt, n)))
        .poll(Duration::from_millis(1), move |attempt, n| Ok(JobStatus::Done(doubled(attempt, n))));
    let builder =
        flow(|ctx, n| ctx.call(FETCH, n).retry(Retry::never()).timeout(MINUTE)).job(FETCH, job);
    let engine = builder.open_store(Arc::new(MemoryStore::new()))?;
    assert_eq!(engine.run(FLOW, "run", 3).await?, 12);
    Ok(())
}

#[test]
fn one_that_needs_a_runtime_fails_a_test_at_its_first_attempt() -> Outcome {
    let (attempts, ledger) = Ledger::pair();
    let builder = fetching().async_activity(FETCH, move |attempt, n| {
        ledger.add(attempt.number());
        async move {
            tokio::time::sleep(SECOND).await;
            Ok(n)
        }
    });
    assert_refused(
        builder.test()?.run(FLOW, "run", 0).wait(),
        &["`fetch`", "tokio runtime", "mock"],
    );
    assert_eq!(attempts.entries(), [1]);
    Ok(())
}
