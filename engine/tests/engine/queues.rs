//! Named queues. Each step here takes a minute, and its input is its key and priority.

use crate::support::*;

/// Starts a run for each input, and gives the second at which each step began.
fn seconds_of_starts(queue: Queue, inputs: &[u32]) -> Outcome<Vec<u64>> {
    let policy = |n: u32| Policy::new().queue("q").queue_key(n.to_string()).priority(n as i32);
    let builder = flow(move |ctx, n| ctx.call(STEP, n).policy(policy(n))).queue(queue);
    let test = builder.mock(STEP, |attempt, n| attempt.sleep(MINUTE).map(|()| n)).test()?;
    let (start, ids) = (test.now(), (0..inputs.len()).map(|index| index.to_string()));
    let runs: Vec<_> = ids.clone().zip(inputs).map(|(id, n)| test.run(FLOW, id, *n)).collect();
    runs.into_iter().try_for_each(|run| run.wait().map(drop))?;
    Ok(ids.map(|id| history(&test, &id).attempts()[0].granted_at.since(start).as_secs()).collect())
}

#[test]
fn concurrency_is_limited() -> Outcome {
    assert_eq!(seconds_of_starts(Queue::new("q").concurrency(2), &[0; 5])?, [0, 0, 60, 60, 120]);
    Ok(())
}

#[test]
fn a_busy_key_does_not_hold_up_others() -> Outcome {
    assert_eq!(
        seconds_of_starts(Queue::new("q").per_key(1), &[2, 2, 2, 1, 1])?,
        [0, 60, 120, 0, 60]
    );
    Ok(())
}

#[test]
fn starts_are_spaced_by_the_rate() -> Outcome {
    assert_eq!(seconds_of_starts(Queue::new("q").rate(6, MINUTE), &[0; 4])?, [0, 10, 20, 30]);
    Ok(())
}

#[test]
fn higher_priorities_go_first_and_equal_ones_in_order() -> Outcome {
    assert_eq!(
        seconds_of_starts(Queue::new("q").concurrency(1), &[1, 5, 1, 9])?,
        [120, 60, 180, 0]
    );
    Ok(())
}

#[test]
fn a_job_keeps_its_place_across_a_crash() -> Outcome {
    const EXPORT: Activity<u32, u32> = Activity::new("export");
    let (tokens, ledger) = Ledger::pair();
    let job = Job::submit(move |attempt, _| {
        ledger.add(attempt.token());
        Ok(())
    });
    let builder = flow(|ctx, n| ctx.call(EXPORT, n))
        .job(EXPORT, job)
        .policy(EXPORT, Policy::new().queue("q"));
    let test = builder.queue(Queue::new("q").concurrency(1)).test()?;
    test.start(FLOW, "a", 0).wait()?;
    test.start(FLOW, "b", 0).wait()?;
    test.crash()?;
    assert_eq!(tokens.entries().len(), 1);
    test.complete(&tokens.entries()[0], 0).wait()?;
    assert_eq!(tokens.entries().len(), 2);
    Ok(())
}

#[test]
fn a_rate_holds_across_a_crash() -> Outcome {
    let builder = one_step(Policy::new().queue("q")).queue(Queue::new("q").rate(1, HOUR));
    let test = builder.test()?;
    test.run(FLOW, "a", 0).wait()?;
    test.advance(MINUTE)?;
    test.crash()?;
    test.run(FLOW, "b", 0).wait()?;
    assert_eq!(test.elapsed(), HOUR);
    Ok(())
}

#[test]
fn a_job_keeps_its_place_when_the_engine_restarts_overloaded() -> Outcome {
    const EXPORT: Activity<u32, u32> = Activity::new("export");
    let mut limits = Limits::default();
    limits.busy_runs = 1;
    let test = flow(|ctx, _| async move { ctx.call(EXPORT, ctx.receive(NUMBER).await?).await })
        .job(EXPORT, Job::submit(|_, _| Ok(())))
        .policy(EXPORT, Policy::new().queue("q"))
        .queue(Queue::new("q").concurrency(1))
        .limits(limits)
        .test()?;
    let waiter = test.start(FLOW, "waiter", 0).wait()?;
    test.start(FLOW, "holder", 0).wait()?.signal(NUMBER, 0).wait()?;
    waiter.signal(NUMBER, 0).wait()?;
    test.crash()?;
    test.advance(HOUR)?;
    assert_eq!(attempt_ends(&test, "holder").len(), 1);
    assert_eq!(attempt_ends(&test, "waiter").len(), 0);
    Ok(())
}

#[test]
fn runs_that_leave_memory_keep_their_places_timeouts_and_mail() -> Outcome {
    let mut limits = Limits::default();
    limits.memory_bytes = 0;
    let (order, ledger) = Ledger::pair();
    let test = flow(|ctx, n| {
        let policy = Policy::new().queue("q").priority((n % 2) as i32);
        let call = ctx.call(STEP, n);
        let call = call.policy(if n == 4 { policy.queue_timeout(2 * MINUTE) } else { policy });
        async move { Ok(call.await? + ctx.receive(NUMBER).await?) }
    })
    .queue(Queue::new("q").concurrency(1))
    .mock(STEP, move |attempt, n| (ledger.add(n), attempt.sleep(MINUTE).map(|()| n)).1)
    .limits(limits)
    .test()?;
    let runs: Vec<_> = (0..8).map(|n| test.start(FLOW, n.to_string(), n).wait().unwrap()).collect();
    runs.iter().try_for_each(|run| run.signal(NUMBER, 100).wait())?;
    runs[3].cancel().wait()?;

    test.advance(2 * MINUTE + SECOND)?;
    assert_eq!([status(&test, "3"), status(&test, "4")], [Status::Cancelled, Status::Failed]);
    for n in [0, 1, 2, 5, 6, 7] {
        assert_eq!(runs[n].result().wait()?, 100 + n as u32);
    }
    assert_eq!(order.entries(), [0, 1, 5, 7, 2, 6]);
    Ok(())
}
