//! A deployment moves between sled and PostgreSQL with its runs open.

use musher::store::{PostgresStore, SledStore};

use crate::support::*;

#[test]
#[ignore = "needs a server"]
fn open_runs_go_from_sled_to_postgres_and_back() -> Outcome {
    const CHILD: Workflow<u32, u32> = Workflow::new("child");
    let code = || {
        let parent = |ctx: Context, count| ctx.child(CHILD, count).id(ctx.id() + "/child");
        flow(parent).workflow(CHILD, digits)
    };
    let send = |client: &Client, digit: u32| {
        eventually(|| for_all(|id| client.by_id(id + "/child").info()).is_ok());
        for_all(|id| client.by_id(id + "/child").signal_once(NUMBER, digit, &digit.to_string()))
    };
    let (schema, scratch) = (Schema::new(), tempfile::tempdir()?);
    let [first, last, out, back] = ["a", "b", "c", "d"].map(|name| scratch.path().join(name));

    let engine = code().open(first)?;
    for_all(|id| engine.launch(FLOW, id, 3).label("nul", "\0").start())?;
    send(&engine, 1)?;
    engine.backup(&out).wait()?;

    store::restore(&out, &PostgresStore::open(&schema.url())?)?;
    let [a, b] = schema.pair(code);
    refusal(
        store::restore(&out, &PostgresStore::open(&schema.url())?).map_err(Into::into),
        "not empty",
    );
    send(&a, 1)?;
    send(&b, 2)?;
    a.start(FLOW, "newer", 1).wait()?;
    b.backup(&back).wait()?;

    let store = Arc::new(SledStore::open(last)?);
    store::restore(&back, &*store)?;
    let engine = code().open_store(store.clone())?;
    send(&engine, 2)?;
    send(&engine, 3)?;
    assert_eq!(for_all(|id| engine.handle(FLOW, id).result())?, [123; 40]);
    assert_eq!(engine.list(Filter::all().workflow("flow"), 1).wait()?.runs[0].id, "newer");
    assert_eq!(engine.list(Filter::all().label("nul", "\0"), 99).wait()?.runs.len(), 40);
    engine.shutdown(MINUTE)?;
    store::verify(&*store)?;
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn a_schema_that_a_restore_did_not_finish_is_refused() -> Outcome {
    let (schema, scratch) = (Schema::new(), tempfile::tempdir()?);
    let (file, store) = (scratch.path().join("backup"), PostgresStore::open(&schema.url())?);
    let test = flow(digits).test()?;
    test.start(FLOW, "run", 1).wait()?;
    test.backup(&file).wait()?;

    // The server takes the restore's first commit, which has no run, and refuses the next.
    schema.sql("ALTER TABLE runs ADD CONSTRAINT closed CHECK (false)");
    assert!(store::restore(&file, &store).is_err());
    refusal(store::verify(&store), "did not finish");
    refusal(flow(digits).open(schema.url()), "did not finish");
    Ok(())
}
