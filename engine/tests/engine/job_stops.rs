//! A job that is given up on is told to stop until it has heard.

use crate::support::*;

const EXPORT: Activity<u32, u32> = Activity::new("export");

/// Its `on_stop` notes the handle in `tries`, and fails until it has been tried this often.
fn exporting(tries: &Ledger<u32>, needed: usize) -> Builder {
    let tries = tries.clone();
    let job = Job::submit(|_, n: u32| Ok(n)).on_stop(move |_, handle| {
        tries.add(handle);
        if tries.entries().len() < needed { Err(Failure::new("no answer")) } else { Ok(()) }
    });
    flow(|ctx, n| ctx.call(EXPORT, n)).job(EXPORT, job)
}

fn is_stopped(client: &Client) -> bool {
    count_events(client, "run", |it| matches!(it, EventKind::JobStopped { failure: None, .. })) == 1
}

#[test]
fn on_stop_is_retried_across_crashes_and_after_the_run_has_ended() -> Outcome {
    let tries = Ledger::default();
    let test = exporting(&tries, 8).test()?;
    let run = test.start(FLOW, "run", 7).wait()?;
    run.terminate("enough").wait()?;
    test.advance(2 * SECOND)?;
    test.crash()?;
    assert_refused(run.purge().wait(), &["`on_stop`"]);
    test.advance(HOUR)?;
    test.crash()?;
    test.advance(HOUR)?;
    assert_eq!((tries.entries(), is_stopped(&test)), (vec![7; 8], true));
    run.purge().wait()?;
    Ok(())
}

#[test]
fn no_crash_keeps_a_cancelled_job_from_being_told() {
    crash_everywhere(|| {
        let tries = Ledger::default();
        let test = exporting(&tries, 2).test().unwrap();
        let run = test.start(FLOW, "run", 7).wait().unwrap();
        test.advance(MINUTE).unwrap();
        run.cancel().wait().unwrap();
        assert!(failure_of(run.result().wait()).is_cancelled());
        test.advance(HOUR).unwrap();
        assert!(tries.entries().len() >= 2 && is_stopped(&test));
    });
}

#[test]
fn even_a_permanent_failure_is_tried_again() -> Outcome {
    let (tries, ledger) = Ledger::pair();
    let job = Job::submit(|_, n: u32| Ok(n)).on_stop(move |_, handle| {
        ledger.add(handle);
        if ledger.entries().len() < 3 { Err(Failure::permanent("forbidden")) } else { Ok(()) }
    });
    let test = flow(|ctx, n| ctx.call(EXPORT, n)).job(EXPORT, job).test()?;
    test.start(FLOW, "run", 7).wait()?.terminate("enough").wait()?;
    test.advance(HOUR)?;
    assert_eq!(tries.entries(), [7; 3]);
    Ok(())
}

#[test]
fn a_submission_that_gets_through_after_its_run_has_ended_is_stopped() -> Outcome {
    let (stopped, ledger) = Ledger::pair();
    let slow = Job::submit(|attempt, n: u32| {
        attempt.sleep_shielded(HOUR);
        Ok(n)
    });
    let job = slow.on_stop(move |_, handle| {
        ledger.add(handle);
        Ok(())
    });
    let test = flow(|ctx, n| ctx.call(EXPORT, n)).job(EXPORT, job).test()?;
    test.launch(FLOW, "run", 7).timeout(MINUTE).start().wait()?;
    test.advance(2 * HOUR)?;
    assert_eq!(stopped.entries(), [7]);
    Ok(())
}

#[test]
fn a_cancelled_job_that_calls_back_in_time_gives_its_result() -> Outcome {
    let test = exporting(&Ledger::default(), 1).test()?;
    let run = test.start(FLOW, "run", 0).wait()?;
    let token = test.token("run", EXPORT)?;
    run.cancel().wait()?;
    test.advance(SECOND)?;
    assert_eq!((test.complete(&token, 7).wait()?, run.result().wait()?), (Settled::Now, 7));
    Ok(())
}

#[test]
fn a_job_that_is_given_up_on_offline_is_told_by_the_next_engine() -> Outcome {
    let (store, (told, hearing)) =
        (std::sync::Arc::new(store::MemoryStore::new()), std::sync::mpsc::channel());
    let service = || {
        let told = told.clone();
        let job = Job::submit(|_, n: u32| Ok(n)).on_stop(move |_, handle| Ok(told.send(handle)?));
        flow(|ctx, n| ctx.call(EXPORT, n)).job(EXPORT, job).open_store(store.clone())
    };
    let engine = service()?;
    let mut events = engine.start(FLOW, "run", 7).wait()?.events();
    while !matches!(events.wait()?.ok_or("it ended")?.kind, EventKind::JobSubmitted { .. }) {}
    engine.shutdown(MINUTE)?;

    let offline = Engine::offline(store.clone())?;
    offline.by_id("run").terminate("enough").wait()?;
    offline.shutdown(MINUTE)?;
    let _engine = service()?;
    assert_eq!(hearing.recv_timeout(MINUTE)?, 7);
    Ok(())
}
