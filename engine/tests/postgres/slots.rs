//! The partitions of an engine share its threads, so an attempt is logged only when it can run.

use std::time::Instant;

use crossbeam_channel::{Sender, bounded};

use crate::support::*;

const THREADS: usize = 4;
const PACED: u32 = 1;

/// Its steps of input 0 hold their threads until the sender is dropped. Others note their time.
fn blocking(
    policy: Policy,
    begun: &Arc<Mutex<Vec<Instant>>>,
) -> (impl Fn() -> Builder, Sender<()>) {
    let ((release, released), begun) = (bounded(0), begun.clone());
    let code = move || {
        let (released, begun) = (released.clone(), begun.clone());
        let queue =
            |number| if number == PACED { Policy::new().queue("paced") } else { Policy::new() };
        let builder = flow(move |ctx, number| ctx.call(STEP, number).policy(queue(number)));
        let builder = builder.queue(Queue::new("paced").rate(5, Duration::from_secs(1)));
        builder.threads(THREADS).policy(STEP, policy.clone()).mock(STEP, move |_, number| {
            begun.lock().push(Instant::now());
            if number == 0 {
                _ = released.recv();
            }
            Ok(number)
        })
    };
    (code, release)
}

fn logged_attempts(client: &Client) -> Result<usize, Error> {
    Ok(for_all(|id| client.by_id(id).history())?.iter().map(|it| it.attempts().len()).sum())
}

#[test]
#[ignore = "needs a server"]
fn two_engines_log_as_many_attempts_as_they_have_threads() -> Outcome {
    let begun = Arc::default();
    let (code, _release) = blocking(Policy::new().retry(Retry::never()), &begun);
    let [a, _b] = Schema::new().pair(code);
    for_all(|id| a.start(FLOW, id, 0))?;
    eventually(|| begun.lock().len() == 2 * THREADS);
    assert_eq!(logged_attempts(&a)?, 2 * THREADS);
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn calls_that_get_no_thread_time_out_in_their_queue() -> Outcome {
    let begun = Arc::default();
    let (code, release) = blocking(Policy::new().queue_timeout(Duration::from_secs(1)), &begun);
    let [a, _b] = Schema::new().pair(code);
    for_all(|id| a.start(FLOW, id, 0))?;
    let failed = || a.count(Filter::all().status(Status::Failed)).wait().unwrap() as usize;
    eventually(|| failed() == ids().count() - 2 * THREADS);
    drop(release);
    assert_eq!((logged_attempts(&a)?, begun.lock().len()), (2 * THREADS, 2 * THREADS));
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn a_rate_saves_nothing_up_while_the_threads_are_busy() -> Outcome {
    let begun = Arc::default();
    let (code, release) = blocking(Policy::new(), &begun);
    let [a, _b] = Schema::new().pair(code);
    for_all(|id| a.start(FLOW, id, 0))?;
    eventually(|| begun.lock().len() == 2 * THREADS);
    let paced: Vec<_> =
        (0..15).map(|number| a.run(FLOW, format!("paced-{number}"), PACED)).collect();
    // Permits follow the real clock, and this is long enough for all of them to fall due.
    std::thread::sleep(Duration::from_secs(3));
    let released = Instant::now();
    drop(release);
    paced.into_iter().try_for_each(|run| run.wait().map(drop))?;
    assert!(released.elapsed() >= 14 * Duration::from_millis(175), "{:?}", released.elapsed());
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn an_engine_that_joins_a_backlog_gets_its_share_before_the_backlog_ends() -> Outcome {
    const BACKLOG: u64 = 400;
    let code = || {
        let builder = flow(|ctx, number| ctx.call(STEP, number)).threads(THREADS);
        builder.mock(STEP, |attempt, number| attempt.sleep(Duration::from_secs(1)).map(|()| number))
    };
    let schema = Schema::new();
    let first = code().open(schema.url())?;
    let sent: Vec<_> =
        (0..BACKLOG).map(|number| first.start(FLOW, number.to_string(), 0)).collect();
    sent.into_iter().try_for_each(|start| start.wait().map(drop))?;
    let _second = code().open(schema.url())?;
    schema.await_shares("8 8");
    assert!(first.count(Filter::all().open()).wait()? > BACKLOG * 3 / 4);
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn a_partition_is_not_handed_over_while_a_late_result_may_come() -> Outcome {
    let (schema, begun) = (Schema::new(), Arc::default());
    let policy = Policy::new().retry(Retry::never()).timeout(Duration::from_millis(50));
    let (code, release) = blocking(policy, &begun);
    let mut limits = Limits::default();
    (limits.grace, limits.hung_threads) = (Duration::from_millis(1), 1000);
    let first = code().limits(limits).open(schema.url())?;
    for_all(|id| first.start(FLOW, id, 0))?;
    let count = |filter| first.count(filter).wait().unwrap() as usize;
    eventually(|| count(Filter::all().status(Status::Failed)) == ids().count());
    let _second = code().open(schema.url())?;
    // Handovers follow the real clock, and this is long enough for an idle partition's.
    std::thread::sleep(Duration::from_secs(2));
    drop(release);
    let is_late = |event: &Event| matches!(event.kind, EventKind::LateResult { .. });
    eventually(|| {
        let histories = for_all(|id| first.by_id(id).history()).unwrap();
        histories.iter().all(|history| history.events().iter().any(is_late))
    });
    Ok(())
}
