//! Any engine takes any call.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use crate::support::*;

const TOTAL: Query<(), u32> = Query::new("total");
const ADD: Update<u32, u32> = Update::new("add");
const CHILD: Workflow<u32, u32> = Workflow::new("child");

async fn collect(ctx: Context, goal: u32) -> Result<u32, Failure> {
    let total = ctx.state(0);
    total.on_query(TOTAL, |total, ()| *total);
    let validate =
        |_: &u32, n: &u32| if *n > 0 { Ok(()) } else { Err(Failure::new("nothing to add")) };
    total.on_update(ADD, validate, |total, n| (*total += n, *total).1);
    total.until(move |total| *total >= goal).await?;
    ctx.call(STEP, total.get()).await
}

#[test]
#[ignore = "needs a server"]
fn starts_updates_queries_and_results_reach_the_engine_that_holds_the_run() -> Outcome {
    let schema = Schema::new();
    let [a, b] = schema.pair(|| flow(collect));
    assert!(for_all(|id| a.start(FLOW, id, 5))?.iter().all(RunHandle::is_new));
    assert!(!for_all(|id| b.start(FLOW, id, 5))?.iter().any(RunHandle::is_new));
    assert_eq!(for_all(|id| b.by_id(id).update(ADD, 2))?, [2; 40]);
    assert_eq!(for_all(|id| a.by_id(id).query(TOTAL, ()))?, [2; 40]);
    for id in ids() {
        refusal(b.start(FLOW, &id, 6).wait(), "different input");
        refusal(a.by_id(&id).update(ADD, 0).wait(), "nothing to add");
        refusal(a.by_id(&id).purge().wait(), "cannot be purged");
        refusal(a.by_id(id + "?").cancel().wait(), "no run has the id");
    }
    for_all(|id| a.by_id(id).update(ADD, 3))?;
    assert_eq!(for_all(|id| b.handle(FLOW, id).result())?, [6; 40]);

    let histories = for_all(|id| a.by_id(id).history())?;
    let builds = histories.iter().map(|history| history.attempts()[0].build.to_string());
    assert_eq!(builds.collect::<BTreeSet<_>>().len(), 2, "both engines did some of the work");
    assert_eq!(b.list(Filter::all().status(Status::Completed), 99).wait()?.runs.len(), 40);
    assert_eq!(schema.sql("SELECT status FROM runs WHERE id = 'run-7'"), "completed");
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn children_and_their_signals_cross_partitions() -> Outcome {
    async fn parent(ctx: Context, count: u32) -> Result<u32, Failure> {
        let children = (0..count).map(async |_| {
            let child = ctx.child(CHILD, 3).start().await?;
            try_join_all([1, 2, 3].map(|digit| ctx.signal(child.id(), NUMBER, digit))).await?;
            child.await
        });
        Ok(try_join_all(children).await?.into_iter().sum())
    }
    let schema = Schema::new();
    let [a, b] = schema.pair(|| flow(parent).workflow(CHILD, digits));
    assert_eq!(for_all(|id| a.run(FLOW, id, 5))?, [5 * 123; 40]);
    assert_eq!(schema.sql("SELECT count(*) FROM runs WHERE workflow = 'child'"), "200");
    drop((a, b));
    store::verify(&store::PostgresStore::open(&schema.url())?)?;
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn tokens_forks_and_continuations_work_from_any_engine() -> Outcome {
    const EXPORT: Activity<u32, u32> = Activity::new("export");
    async fn twice(ctx: Context, round: u32) -> Result<u32, Failure> {
        if round == 0 { ctx.continue_as_new(FLOW, 1).await } else { ctx.call(EXPORT, 0).await }
    }
    let tokens = Arc::new(Mutex::new(Vec::new()));
    let [a, b] = Schema::new().pair(|| {
        let tokens = tokens.clone();
        let job =
            Job::submit(move |attempt, _: u32| (tokens.lock().push(attempt.token()), Ok(())).1);
        flow(twice).job(EXPORT, job)
    });
    for_all(|id| a.start(FLOW, id, 0))?;
    eventually(|| tokens.lock().len() == 40);
    for_all(|id| b.by_id(&id).fork(2, format!("fork of {id}")))?;
    eventually(|| tokens.lock().len() == 80);
    for token in tokens.lock().clone() {
        assert_eq!(b.complete(&token, 7).wait()?, musher::Settled::Now);
    }
    assert_eq!(for_all(|id| a.handle(FLOW, id).result())?, [7; 40]);
    assert_eq!(for_all(|id| a.handle(FLOW, format!("fork of {id}")).result())?, [7; 40]);
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn subscriptions_follow_the_whole_group() -> Outcome {
    let [a, b] = Schema::new().pair(|| flow(digits));
    let mut changes = a.changes().wait()?;
    for_all(|id| b.start(FLOW, id, 1))?;
    let mut followers: Vec<_> = ids().map(|id| a.by_id(id).events()).collect();
    for_all(|id| b.by_id(id).signal(NUMBER, 4))?;
    let mut completed = BTreeSet::new();
    while completed.len() < 40 {
        completed.extend(changes.wait()?.filter(|run| !run.status.is_open()).map(|run| run.id));
    }
    for events in &mut followers {
        let last = std::iter::from_fn(|| events.wait().unwrap()).last();
        assert!(matches!(last.unwrap().kind, EventKind::Closed(_)));
    }
    drop(b);
    refusal(changes.wait(), "fell behind");
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn a_process_can_be_a_client_alone() -> Outcome {
    let schema = Schema::new();
    let client = Engine::builder().connect(&schema.url())?;
    let waiting = client.run(FLOW, "early", 1);
    let _engine = flow(|ctx, n| ctx.call(STEP, n)).open(schema.url())?;
    assert_eq!(waiting.wait()?, 2);
    schema.await_shares("16");
    refusal(client.start(Workflow::<u32, u32>::new("flwo"), "typo", 1).wait(), "`flow`");
    refusal(
        client.start(Workflow::<String, u32>::new("flow"), "bad", "one".into()).wait(),
        "input",
    );
    assert_eq!(schema.sql("SELECT count(*) FROM runs"), "1");
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn an_attempts_client_reaches_the_runs_of_every_partition() -> Outcome {
    const SURVEY: Workflow<u32, u32> = Workflow::new("survey");
    const ASK_ALL: Activity<u32, u32> = Activity::new("ask all");
    let [a, _b] = Schema::new().pair(|| {
        let builder = flow(collect).workflow(SURVEY, |ctx, n| ctx.call(ASK_ALL, n));
        builder.activity(ASK_ALL, |attempt, n| {
            let client = attempt.client();
            for_all(|id| client.by_id(id).update_once(ADD, n, attempt.run_id()))?;
            Ok(for_all(|id| client.by_id(id).query(TOTAL, ()))?.into_iter().sum())
        })
    });
    for_all(|id| a.start(FLOW, id, 9))?;
    assert_eq!(a.run(SURVEY, "survey", 2).wait()?, 2 * 40);
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn the_engine_that_holds_a_run_hears_of_its_purge() -> Outcome {
    let (schema, heard) = (Schema::new(), Arc::new(Mutex::new(Vec::new())));
    let [a, _b] = schema.pair(|| {
        let heard = heard.clone();
        let builder = flow(digits).workflow(CHILD, digits).retention(CHILD, Duration::from_secs(1));
        builder.on_purge(move |run| heard.lock().push(run.id.clone()))
    });
    for_all(|id| a.run(FLOW, id, 0))?;
    for_all(|id| a.by_id(id).purge())?;
    assert_eq!(heard.lock().len(), 40);
    for_all(|id| a.run(CHILD, id + "-aged", 0))?;
    eventually(|| schema.sql("SELECT count(*) FROM runs") == "0");

    let expected: BTreeSet<_> = ids().flat_map(|id| [id.clone() + "-aged", id]).collect();
    heard.lock().sort();
    assert_eq!(*heard.lock(), Vec::from_iter(expected));
    Ok(())
}

#[tokio::test]
#[ignore = "needs a server"]
async fn an_engine_opens_and_closes_inside_a_runtime() -> Outcome {
    let engine = flow(|ctx, n| ctx.call(STEP, n)).open(Schema::new().url())?;
    assert_eq!(engine.run(FLOW, "run", 1).await?, 2);
    Ok(engine.shutdown(MINUTE)?)
}

#[test]
#[ignore = "needs a server"]
fn large_values_cross_engines_and_partitions_and_go_with_their_runs() -> Outcome {
    const PARENT: Workflow<String, String> = Workflow::new("parent");
    const DOUBLE: Workflow<String, String> = Workflow::new("double");
    const LAST: Signal<String> = Signal::new("last");
    let text = |id: &str| format!("{id} ").repeat(1000);
    let schema = Schema::new();
    let [a, b] = schema.pair(|| {
        let code = Engine::builder().workflow(DOUBLE, |_, text| async move { Ok(text.repeat(2)) });
        code.workflow(PARENT, |ctx, text| async move {
            Ok(ctx.child(DOUBLE, text).await? + &ctx.receive(LAST).await?)
        })
    });
    for_all(|id| a.start(PARENT, &id, text(&id)))?;
    for_all(|id| b.by_id(&id).signal(LAST, text(&id)))?;
    let results = for_all(|id| a.handle(PARENT, id).result())?;
    assert!(results.into_iter().eq(ids().map(|id| text(&id).repeat(3))));
    assert_ne!(schema.sql("SELECT count(*) FROM blobs"), "0");

    for run in a.list(Filter::all(), 1000).wait()?.runs {
        b.by_id(run.id).purge().wait()?;
    }
    assert_eq!(schema.sql("SELECT count(*) FROM blobs"), "0");
    Ok(())
}
