//! Deleting finished runs.

use crate::support::*;

async fn chain(ctx: Context, links: u32) -> Result<u32, Failure> {
    if links > 0 { ctx.continue_as_new(FLOW, links - 1).await } else { ctx.receive(NUMBER).await }
}

fn stored_runs(test: &TestEngine) -> u64 {
    store::verify(test.store()).unwrap().runs
}

#[test]
fn nothing_is_deleted_unless_asked() -> Outcome {
    let test = one_step(Policy::new()).test()?;
    test.run(FLOW, "run", 0).wait()?;
    test.advance(100_000 * HOUR)?;
    assert_eq!(stored_runs(&test), 1);
    Ok(())
}

#[test]
fn retention_counts_from_the_end_and_spares_open_runs_and_other_workflows() {
    const KEPT: Workflow<(), ()> = Workflow::new("kept");
    crash_everywhere(|| {
        let test = flow(chain)
            .workflow(KEPT, |_, ()| async { Ok(()) })
            .retention(FLOW, HOUR)
            .test()
            .unwrap();
        test.run(KEPT, "kept", ()).wait().unwrap();
        test.start(FLOW, "open", 0).wait().unwrap();
        test.signal_after(2 * HOUR, "ends", NUMBER, 0);
        test.run(FLOW, "ends", 0).wait().unwrap();
        test.advance(59 * MINUTE).unwrap();
        assert_eq!(stored_runs(&test), 3);
        test.advance(5 * MINUTE).unwrap();
        assert_eq!(stored_runs(&test), 2);
        assert_refused(test.by_id("ends").info().wait(), &["purged"]);
    });
}

#[test]
fn a_purge_deletes_a_whole_chain_in_steps_and_frees_its_id_and_keys() -> Outcome {
    let test = flow(chain).test()?;
    let run = test.start(FLOW, "run", 1500).wait()?;
    assert_refused(run.purge().wait(), &["is running", "purged"]);
    run.signal_once(NUMBER, 1, "key").wait()?;
    assert_eq!(stored_runs(&test), 1501);
    run.purge().wait()?;
    assert_eq!(stored_runs(&test), 0);
    assert_eq!(test.launch(FLOW, "run", 0).signal_once(NUMBER, 2, "key").run().wait()?, 2);
    Ok(())
}

#[test]
fn a_run_outstays_its_retention_while_an_earlier_run_of_its_id_is_kept() -> Outcome {
    const FIRST: Workflow<u32, u32> = Workflow::new("first");
    let test = one_step(Policy::new())
        .workflow(FIRST, |ctx, n| async move { ctx.continue_as_new(FLOW, n).await })
        .retention(FIRST, 10 * HOUR)
        .retention(FLOW, HOUR)
        .test()?;
    test.run(FIRST, "run", 0).wait()?;
    test.advance(9 * HOUR)?;
    assert_eq!(test.handle(FIRST, "run").result().wait()?, 1);
    test.advance(2 * HOUR)?;
    assert_eq!(stored_runs(&test), 0);
    Ok(())
}

#[test]
fn a_hook_hears_once_an_id_has_no_run_left() -> Outcome {
    let (heard, ledger) = Ledger::pair();
    let builder = flow(|ctx, n| async move {
        if n > 0 { ctx.continue_as_new(FLOW, n - 1).await } else { Ok(n) }
    });
    let builder = builder.retention(FLOW, HOUR).on_purge(|_| panic!("a bug in another hook"));
    let test = builder.on_purge(move |run| ledger.add((run.id.clone(), run.status))).test()?;
    test.run(FLOW, "by age", 2).wait()?;
    test.run(FLOW, "by request", 2).wait()?;
    test.by_id("by request").purge().wait()?;
    test.advance(2 * HOUR)?;
    assert_eq!(heard.entries(), ["by request", "by age"].map(|id| (id.into(), Status::Completed)));
    Ok(())
}
