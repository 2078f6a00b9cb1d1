//! Backups of a live engine, and verifying a store.

use std::sync::Arc;

use musher::store::{MemoryStore, SledStore, Store};
use musher_storage::{Batch, CommitError, Lease, Summary, Wake};

use crate::support::*;

fn waiting() -> Builder {
    flow(|ctx, n| async move { Ok(ctx.call(STEP, n).await? + ctx.receive(NUMBER).await?) })
}

#[test]
fn a_backup_taken_under_load_verifies_checks_and_finishes_in_another_store() -> Outcome {
    let folder = tempfile::tempdir()?;
    let (engine, file) =
        (waiting().open(folder.path().join("store"))?, folder.path().join("backup"));
    let start = |n: u32| engine.start(FLOW, n.to_string(), n);
    (0..200).map(start).collect::<Vec<_>>().into_iter().try_for_each(|it| it.wait().map(drop))?;
    let _under_way: Vec<_> = (200..2000).map(start).collect();
    let written = engine.backup(&file).wait()?;
    assert!(written.runs >= 200);

    let copy = Arc::new(MemoryStore::new());
    assert_eq!(store::restore(&file, &*copy)?, written);
    assert_eq!(store::verify(&*copy)?, written);
    let report = waiting().replayer()?.check(&*copy)?;
    assert_eq!((report.runs as u64, report.stalls.len()), (written.runs, 0));

    let restored = waiting().open_store(copy)?;
    for n in 0..written.runs as u32 {
        assert_eq!(
            restored.launch(FLOW, n.to_string(), n).signal(NUMBER, 10).run().wait()?,
            n + 11
        );
    }
    Ok(())
}

#[test]
fn verify_finds_a_summary_or_an_event_that_the_log_does_not_give() -> Outcome {
    let tampered = |tamper: fn(&mut Batch, Summary)| -> Outcome<Result<_, Error>> {
        let test = waiting().test()?;
        test.start(FLOW, "run", 0).wait()?;
        let (store, mut batch) = (test.store(), Batch::default());
        tamper(&mut batch, store.find("run")?.ok_or("no run")?);
        store.commit(store.acquire()?.epoch, &batch)?;
        Ok(store::verify(store))
    };
    tampered(|_, _| {})??;
    let closed =
        |batch: &mut Batch, run| batch.summaries.push(Summary { status: Status::Completed, ..run });
    assert_refused(tampered(closed)?, &["`run`", "summary is not what its events give"]);
    assert_refused(
        tampered(|batch, run| batch.append(run.key, 5, b"\x01junk"))?,
        &["event 5", "damaged"],
    );
    Ok(())
}

/// Stands for a process that dies as it commits the last batch of a restore.
struct Dying(Arc<SledStore>);

impl Store for Dying {
    fn commit(&self, epoch: u64, batch: &Batch) -> Result<(), CommitError> {
        if batch.note.is_some() && self.0.find("large").is_ok_and(|run| run.is_some()) {
            return Err(CommitError::Fenced);
        }
        self.0.commit(epoch, batch)
    }

    fn acquire(&self) -> Result<Lease, store::Error> {
        self.0.acquire()
    }

    fn list(&self, filter: &Filter, limit: usize) -> Result<Page, store::Error> {
        self.0.list(filter, limit)
    }

    fn find(&self, id: &str) -> Result<Option<Summary>, store::Error> {
        self.0.find(id)
    }

    fn summary(&self, run: RunKey) -> Result<Option<Summary>, store::Error> {
        self.0.summary(run)
    }

    fn history(&self, run: RunKey, from: u32, limit: usize) -> Result<Vec<Vec<u8>>, store::Error> {
        self.0.history(run, from, limit)
    }

    fn keeps_blobs(&self) -> bool {
        true
    }

    fn receipt(&self, id: &str, request_key: &str) -> Result<Option<RunKey>, store::Error> {
        self.0.receipt(id, request_key)
    }

    fn wakes(&self, after: Option<Wake>, limit: usize) -> Result<Vec<Wake>, store::Error> {
        self.0.wakes(after, limit)
    }
}

#[test]
fn a_store_that_a_restore_did_not_finish_is_refused() -> Outcome {
    const HOLD: Workflow<String, ()> = Workflow::new("hold");
    let code = || Engine::builder().workflow(HOLD, |ctx, _| ctx.sleep(HOUR));
    let folder = tempfile::tempdir()?;
    let [file, copy] = ["backup", "copy"].map(|name| folder.path().join(name));
    let test = code().test()?;
    test.start(HOLD, "large", noise(1, 2 << 20)).wait()?;
    test.backup(&file).wait()?;

    let part = Arc::new(SledStore::open(&copy)?);
    assert!(store::restore(&file, &Dying(part.clone())).is_err());
    assert!(part.find("large")?.is_some());
    let unfinished = ["restore or salvage", "did not finish"];
    assert_refused(store::verify(&*part), &unfinished);
    assert_refused(Engine::offline(part), &unfinished);
    assert_refused(code().open(&copy), &unfinished);
    Ok(())
}
