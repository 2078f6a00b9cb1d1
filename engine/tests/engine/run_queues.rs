//! Queues of whole runs, fairness between keys, and plain jobs.

use crate::support::*;

/// Its runs note their input as they begin and as they end, a minute later.
fn syncer(queue: Queue, notes: &Ledger<u32>) -> Builder {
    let notes = notes.clone();
    let code = flow(async |ctx, number| {
        ctx.call(STEP, number).await?;
        ctx.sleep(MINUTE).await?;
        ctx.call(STEP, number).await
    });
    code.queue(queue).mock(STEP, move |_, number| {
        notes.add(number);
        Ok(number)
    })
}

fn launch<'a>(client: &'a Client, number: u32, key: &str) -> Launch<'a, u32> {
    client.launch(FLOW, number.to_string(), number).queue("sync").queue_key(key)
}

fn finish_all(client: &Client) {
    while let Some(run) = client.list(Filter::all().open(), 1).wait().unwrap().runs.pop() {
        client.by_info(&run).result().wait().unwrap();
    }
}

fn order(notes: &Ledger<u32>) -> Vec<u32> {
    let mut order = notes.entries();
    order.dedup();
    order
}

#[test]
fn the_runs_of_a_key_go_in_order_and_never_interleave_whatever_crashes() {
    crash_everywhere(|| {
        let notes = Ledger::default();
        let test = syncer(Queue::new("sync").per_key(1), &notes).test().unwrap();
        (1..=3).for_each(|number| _ = launch(&test, number, "ada").start().wait().unwrap());
        assert_eq!([status(&test, "1"), status(&test, "3")], [Status::Running, Status::Queued]);
        finish_all(&test);
        assert_eq!(order(&notes), [1, 2, 3]);
        store::verify(test.store()).unwrap();
    });
}

#[test]
fn keys_take_turns_by_weight_below_higher_priorities() -> Outcome {
    let notes = Ledger::default();
    let test = syncer(Queue::new("sync").concurrency(1).weight("gold", 2), &notes).test()?;
    for (numbers, key) in [(100..110, "large"), (200..202, "small"), (300..304, "gold")] {
        numbers.into_iter().try_for_each(|it| launch(&test, it, key).start().wait().map(drop))?;
    }
    launch(&test, 400, "large").priority(1).start().wait()?;
    test.crash()?;
    finish_all(&test);
    let order = order(&notes);
    assert_eq!(order[..2], [100, 400]);
    let place = |number| order.iter().position(|it| *it == number).unwrap();
    assert!(place(201) < place(103) && place(303) < place(103), "{order:?}");
    Ok(())
}

#[test]
fn a_few_calls_of_one_key_wait_for_one_round_of_anothers_backlog() -> Outcome {
    let (notes, log) = Ledger::pair();
    let code =
        flow(|ctx, it| ctx.call(STEP, it).policy(Policy::new().queue_key((it / 1000).to_string())));
    let code = code.threads(4).mock(STEP, move |attempt, number| {
        log.add(number);
        attempt.sleep(SECOND).map(|()| number)
    });
    let test = code.test()?;
    (0..400)
        .chain(1000..1003)
        .try_for_each(|it| test.start(FLOW, it.to_string(), it).wait().map(drop))?;
    finish_all(&test);
    assert!(notes.entries()[..12].contains(&1002), "{:?}", notes.entries());
    assert!(test.elapsed() < 102 * SECOND, "a lone key has every thread");
    Ok(())
}

#[test]
fn a_queued_run_is_listed_cancelled_or_timed_out_without_running() -> Outcome {
    let notes = Ledger::default();
    let test = syncer(Queue::new("sync").concurrency(1), &notes).test()?;
    let runs = [1, 2, 3].map(|it| launch(&test, it, "ada").start().wait().unwrap());
    let late = launch(&test, 4, "ada").timeout(SECOND).start().wait()?;
    launch(&test, 5, "ada").delay(HOUR).start().wait()?;
    assert_eq!(test.count(Filter::all().queue("sync").status(Status::Queued)).wait()?, 3);
    assert_eq!(status(&test, "5"), Status::Scheduled);
    runs[1].cancel().wait()?;
    assert_eq!(failure_of(late.result().wait()).kind(), FailureKind::TimedOut(Timeout::Workflow));
    finish_all(&test);
    assert_eq!((order(&notes), status(&test, "2")), (vec![1, 3, 5], Status::Cancelled));
    Ok(())
}

#[test]
fn a_rate_outlasts_a_restart() -> Outcome {
    let test = syncer(Queue::new("sync").rate(1, HOUR), &Ledger::default()).test()?;
    (1..=3).try_for_each(|it| launch(&test, it, "ada").start().wait().map(drop))?;
    test.crash()?;
    finish_all(&test);
    assert_eq!(test.elapsed(), 2 * HOUR + MINUTE);
    Ok(())
}

#[test]
fn a_place_lasts_through_continuations_and_a_fork_or_a_child_waits_for_one() -> Outcome {
    let (notes, log) = Ledger::pair();
    let code = flow(async |ctx, number| {
        if number == 9 {
            return ctx.child(FLOW, 30).queue("sync").await;
        }
        ctx.call(STEP, number).await?;
        ctx.sleep(MINUTE).await?;
        if number % 10 == 0 { ctx.continue_as_new(FLOW, number + 1).await } else { Ok(0) }
    });
    let test = code.queue(Queue::new("sync").concurrency(1)).mock(STEP, move |_, number| {
        log.add(number);
        Ok(0)
    });
    let test = test.test()?;
    let first = launch(&test, 10, "ada").start().wait()?;
    launch(&test, 20, "ada").start().wait()?;
    first.fork(5, "fork").wait()?;
    assert_eq!(status(&test, "fork"), Status::Queued);
    test.advance(MINUTE + SECOND)?;
    test.crash()?;
    test.advance(4 * MINUTE)?;
    test.start(FLOW, "parent", 9).wait()?;
    finish_all(&test);
    assert_eq!(notes.entries(), [10, 11, 20, 21, 10, 11, 30, 31]);
    Ok(())
}

#[test]
fn an_activity_is_enqueued_with_no_workflow_and_mistakes_are_named() -> Outcome {
    let code = Engine::builder().activity(STEP, |_, number| Ok(number + 1)).standalone(STEP);
    let test = code.queue(Queue::new("jobs").concurrency(1)).test()?;
    assert_eq!(test.enqueue(STEP, "job", 1).queue("jobs").run().wait()?, 2);
    assert_refused(test.enqueue(STEP, "a", 1).queue("jbos").run().wait(), &["`jbos`", "`jobs`"]);
    assert_refused(test.enqueue(STEP, "b", 1).queue_key("ada").run().wait(), &["no queue"]);
    assert_refused(
        Engine::builder().queue(Queue::new("q").weight("ada", 0)).test(),
        &["weight is 0"],
    );
    Ok(())
}
