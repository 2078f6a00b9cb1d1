//! Queued runs, streams, updates, repairs and the service's own tables, across engines.

use crate::support::*;

const TOKENS: Stream<u32> = Stream::new("tokens");
const ASK: Update<u32, u32> = Update::new("ask");
const ODD: Fault<u32> = Fault::new("odd");

#[test]
#[ignore = "needs a server"]
fn the_runs_of_a_key_keep_their_order_across_engines_and_a_change_of_limiter() -> Outcome {
    let notes = Arc::new(Mutex::new(Vec::new()));
    let code = || {
        let notes = notes.clone();
        let code = flow(async |ctx, number| {
            ctx.call(STEP, number).await?;
            ctx.sleep(Duration::from_millis(50)).await?;
            ctx.call(STEP, number).await
        });
        code.queue(Queue::new("sync").per_key(1)).mock(STEP, move |_, number| {
            notes.lock().push(number);
            Ok(number)
        })
    };
    let [a, b] = Schema::new().pair(code);
    for (id, number) in ids().zip(0..) {
        let launch = [&a, &b][number as usize % 2].launch(FLOW, id, number).queue("sync");
        launch.queue_key((number % 3).to_string()).start().wait()?;
    }
    a.shutdown(MINUTE)?;
    for_all(|id| b.handle(FLOW, id).result())?;
    for key in 0..3 {
        let notes = notes.lock();
        assert!(notes.iter().filter(|number| *number % 3 == key).is_sorted(), "{notes:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn streams_updates_typed_failures_and_a_batch_of_rewinds_reach_every_partition() -> Outcome {
    let code = || {
        let code = flow(async |ctx, number| {
            let ask = async |ctx: Context, _, number| Err(ODD.with(ctx.call(STEP, number).await?));
            ctx.state(()).on_async_update(ASK, |(), _| Ok(()), ask);
            ctx.receive(NUMBER).await?;
            ctx.call(STEP, number).await
        });
        code.mock(STEP, |attempt, number| match (number, attempt.number()) {
            (0, 1) => Err(ODD.with(7)),
            _ => attempt.emit(TOKENS, &number).map(|()| number),
        })
    };
    let [a, b] = Schema::new().pair(code);
    for_all(|id| a.start(FLOW, id, 0))?;
    let answers: Vec<_> = ids().map(|id| b.by_id(id).update(ASK, 3)).collect();
    let detail = |result: Result<u32, Error>| result.unwrap_err().failure().unwrap().detail(ODD);
    answers.into_iter().for_each(|answer| assert_eq!(detail(answer.wait()), Some(3)));
    for_all(|id| b.by_id(id).signal(NUMBER, 0))?;
    ids().for_each(|id| assert_eq!(detail(a.handle(FLOW, id).result().wait()), Some(7)));

    let batch = a.batch(Filter::all().failure_code("odd"), BatchAction::Rewind(Rewind::FailedCall));
    assert_eq!(batch.start("batch").wait()?.result().wait()?.done, 40);
    for id in ids() {
        let mut feed = b.by_id(id).feed(TOKENS, None);
        let tokens = std::iter::from_fn(|| feed.wait().unwrap()).map(|item| item.value);
        assert_eq!(Vec::from_iter(tokens), [3, 0]);
    }
    Ok(())
}

#[cfg(feature = "sqlx")]
#[test]
#[ignore = "needs a server"]
fn two_engines_share_an_outbox_and_an_attempt_that_overlaps_its_retry_debits_once() -> Outcome {
    const DEBIT: Activity<i32, ()> = Activity::new("debit");
    const ORDER: Workflow<i32, ()> = Workflow::new("order");
    let (runtime, url) = (tokio::runtime::Runtime::new()?, new_database(""));
    sql(&url, "CREATE TABLE ledger (amount int)");
    let pool = runtime.block_on(sqlx::PgPool::connect(&url))?;
    let open = || sql::Database::new(pool.clone());
    let (database, other) = runtime.block_on(futures::future::try_join(open(), open()))?;
    let databases = Mutex::new(vec![database.clone(), other]);
    let [a, _b] = Schema::new().pair(|| {
        let retry = Retry::forever().first_delay(Duration::from_millis(1));
        let code = Engine::builder().workflow(ORDER, |ctx, amount| ctx.call(DEBIT, amount));
        let code =
            code.policy(DEBIT, Policy::new().timeout(Duration::from_millis(500)).retry(retry));
        code.transactional(&databases.lock().pop().unwrap(), DEBIT, async |attempt, tx, amount| {
            sqlx::query("INSERT INTO ledger VALUES ($1)").bind(amount).execute(tx).await?;
            if (amount, attempt.number()) == (0, 1) {
                attempt.sleep_shielded(Duration::from_secs(1));
            }
            Ok(())
        })
    });
    for (id, amount) in ids().zip(0..) {
        runtime.block_on(async {
            let mut tx = pool.begin().await?;
            database.start(&mut tx, a.launch(ORDER, id, amount)).await?;
            Ok::<_, Error>(if amount % 2 == 0 { tx.commit().await } else { tx.rollback().await }?)
        })?;
    }
    eventually(|| a.count(Filter::all().status(Status::Completed)).wait().unwrap() == 20);
    assert_eq!(sql(&url, "SELECT count(*), sum(amount) FROM ledger"), "20|380");
    eventually(|| sql(&url, "SELECT count(*) FROM musher_outbox") == "0");
    runtime.block_on(database.trim(&a, Duration::ZERO))?;
    assert_eq!(sql(&url, "SELECT count(*) FROM musher_results"), "0");
    Ok(())
}
