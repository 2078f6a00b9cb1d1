//! Queue limits hold for the whole group.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::support::*;

#[derive(Default)]
struct Load {
    running: BTreeMap<u32, u32>,
    most: u32,
    most_for_a_key: u32,
}

fn queued(queue: Queue) -> Builder {
    let call = |ctx: Context, key: u32| {
        ctx.call(STEP, key).policy(Policy::new().queue("limited").queue_key(key.to_string()))
    };
    flow(call).queue(queue)
}

#[test]
#[ignore = "needs a server"]
fn concurrency_holds_across_engines_and_a_change_of_limiter() -> Outcome {
    let load = Arc::new(Mutex::new(Load::default()));
    let code = || {
        let load = load.clone();
        queued(Queue::new("limited").concurrency(3).per_key(1)).mock(STEP, move |_, key| {
            let mut now = load.lock();
            *now.running.entry(key).or_default() += 1;
            now.most = now.most.max(now.running.values().sum());
            now.most_for_a_key = now.most_for_a_key.max(now.running[&key]);
            drop(now);
            std::thread::sleep(Duration::from_millis(100));
            *load.lock().running.entry(key).or_default() -= 1;
            Ok(key)
        })
    };
    let [a, b] = Schema::new().pair(code);
    let results: Vec<_> = ids().zip(0..).map(|(id, n)| b.run(FLOW, id, n % 5)).collect();
    eventually(|| load.lock().most == 3);
    a.shutdown(MINUTE)?;
    results.into_iter().try_for_each(|result| result.wait().map(drop))?;
    let load = load.lock();
    assert_eq!((load.most, load.most_for_a_key), (3, 1));
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn a_rate_is_shared_and_not_multiplied() -> Outcome {
    let [a, _b] =
        Schema::new().pair(|| queued(Queue::new("limited").rate(20, Duration::from_secs(1))));
    let began = Instant::now();
    for_all(|id| a.run(FLOW, id, 0))?;
    assert!(began.elapsed() >= Duration::from_millis(39 * 50 - 5), "{:?}", began.elapsed());
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn a_job_keeps_its_place_when_its_engine_leaves() -> Outcome {
    const EXPORT: Activity<u32, u32> = Activity::new("export");
    let tokens = Arc::new(Mutex::new(Vec::new()));
    let code = || {
        let tokens = tokens.clone();
        let job =
            Job::submit(move |attempt, _: u32| (tokens.lock().push(attempt.token()), Ok(())).1);
        let builder = flow(|ctx, n| ctx.call(EXPORT, n)).job(EXPORT, job);
        builder
            .queue(Queue::new("limited").concurrency(10))
            .policy(EXPORT, Policy::new().queue("limited"))
    };
    let schema = Schema::new();
    let [a, b] = schema.pair(code);
    for_all(|id| a.start(FLOW, id, 0))?;
    eventually(|| tokens.lock().len() >= 10);
    a.shutdown(MINUTE)?;
    schema.await_shares("16");
    for done in 0..40 {
        eventually(|| tokens.lock().len() >= (done + 10).min(40));
        let (submitted, token) = {
            let tokens = tokens.lock();
            (tokens.len(), tokens[done].clone())
        };
        assert_eq!(submitted, (done + 10).min(40));
        assert_eq!(b.complete(&token, 1).wait()?, musher::Settled::Now);
    }
    Ok(())
}
