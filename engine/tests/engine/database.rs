//! The service's own database.

use musher::sql::Database;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use sqlx::{Sqlite, SqlitePool};
use tokio::runtime::Runtime;

use crate::codec::Scramble;
use crate::support::*;

struct Shop {
    runtime: Runtime,
    pool: SqlitePool,
    database: Database<Sqlite>,
    _folder: tempfile::TempDir,
}

impl Shop {
    fn new() -> Self {
        let (runtime, folder) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
        let file =
            SqliteConnectOptions::new().filename(folder.path().join("db")).create_if_missing(true);
        let pool = runtime.block_on(SqlitePoolOptions::new().connect_with(file)).unwrap();
        runtime.block_on(sqlx::raw_sql("CREATE TABLE ledger (amount)").execute(&pool)).unwrap();
        let database = runtime.block_on(Database::new(pool.clone())).unwrap();
        Self { runtime, pool, database, _folder: folder }
    }

    /// Debits its input, gives the number of debits, and waits for a signal. A debit of 0 fails.
    fn code(&self) -> Builder {
        let code =
            flow(async |ctx, it| Ok(ctx.call(CHARGE, it).await? + ctx.receive(NUMBER).await?));
        code.codec(Scramble).transactional(&self.database, CHARGE, async |_, tx, amount| {
            sqlx::query("INSERT INTO ledger VALUES ($1)").bind(amount).execute(&mut *tx).await?;
            if amount == 0 {
                return Err(Failure::permanent("nothing to debit"));
            }
            Ok(sqlx::query_scalar("SELECT count(*) FROM ledger").fetch_one(tx).await?)
        })
    }

    fn number(&self, query: &'static str) -> i64 {
        self.runtime.block_on(sqlx::query_scalar(query).fetch_one(&self.pool)).unwrap()
    }

    /// Starts a run and signals it, in one transaction.
    fn order(&self, client: &Client, id: &str, amount: u32, commits: bool) -> Outcome {
        self.runtime.block_on(async {
            let mut tx = self.pool.begin().await?;
            self.database.start(&mut tx, client.launch(FLOW, id, amount)).await?;
            self.database.signal(&mut tx, &client.handle(FLOW, id), NUMBER, 100).await?;
            Ok(if commits { tx.commit().await } else { tx.rollback().await }?)
        })
    }

    fn deliver(&self, client: &Client) -> usize {
        self.runtime.block_on(self.database.deliver(client)).unwrap()
    }
}

#[test]
fn a_debit_takes_effect_once_whatever_crashes() {
    crash_everywhere(|| {
        let shop = Shop::new();
        let test = shop.code().test().unwrap();
        shop.order(&test, "run", 7, true).unwrap();
        assert_eq!(shop.deliver(&test), 2);
        assert_eq!(test.handle(FLOW, "run").result().wait().unwrap(), 101);
        assert_eq!(shop.number("SELECT sum(amount) FROM ledger"), 7);
    });
}

#[test]
fn a_real_engine_takes_what_is_committed_by_itself_and_nothing_else() -> Outcome {
    let shop = Shop::new();
    let engine = shop.code().open_store(std::sync::Arc::new(store::MemoryStore::new()))?;
    let mut changes = engine.changes().wait()?;
    shop.order(&engine, "rolled back", 7, false)?;
    shop.order(&engine, "committed", 8, true)?;
    assert_eq!(changes.wait()?.unwrap().id, "committed");
    assert_eq!(engine.handle(FLOW, "committed").result().wait()?, 101);
    assert_eq!(engine.count(Filter::all()).wait()?, 1);
    Ok(())
}

#[test]
fn a_row_that_is_sent_again_changes_nothing_and_a_refused_one_is_kept() -> Outcome {
    let shop = Shop::new();
    let test = shop.code().test()?;
    let execute = |query| shop.runtime.block_on(sqlx::raw_sql(query).execute(&shop.pool));
    shop.order(&test, "run", 7, true)?;
    execute("INSERT INTO musher_outbox (id, request) SELECT id, request FROM musher_outbox")?;
    assert_eq!((shop.deliver(&test), shop.number("SELECT count(*) FROM musher_outbox")), (4, 0));
    assert_eq!(count_events(&test, "run", |it| matches!(it, EventKind::SignalReceived { .. })), 1);

    test.handle(FLOW, "run").result().wait()?;
    shop.order(&test, "run", 8, true)?;
    assert_eq!([shop.deliver(&test), shop.deliver(&test)], [2, 0]);
    let refusals = shop.runtime.block_on(shop.database.refusals())?;
    assert_mentions(format!("{refusals:?}"), &["a different input", "cannot take a signal"]);
    Ok(())
}

#[test]
fn a_failure_rolls_back_and_a_rewind_debits_nothing_even_after_trimming() -> Outcome {
    let shop = Shop::new();
    let test = shop.code().test()?;
    for (id, amount) in [("refused", 0), ("done", 7)] {
        shop.order(&test, id, amount, true)?;
    }
    shop.deliver(&test);
    test.start(FLOW, "open", 8).wait()?;
    test.advance(SECOND)?;
    assert_eq!(
        [status(&test, "refused"), status(&test, "done")],
        [Status::Failed, Status::Completed]
    );
    shop.runtime.block_on(shop.database.trim(&test, Duration::ZERO))?;
    assert_eq!(shop.number("SELECT count(*) FROM musher_results WHERE id = 'open'"), 1);
    assert_eq!(shop.number("SELECT count(*) FROM musher_results"), 1);

    test.by_id("done").rewind(Rewind::Event(1)).wait()?;
    assert_eq!(test.handle(FLOW, "done").result().wait()?, 101);
    assert_eq!(shop.number("SELECT count(*) FROM ledger"), 2);
    Ok(())
}

#[test]
fn the_rows_of_another_build_wait_for_it_and_hold_up_no_others() -> Outcome {
    const NEW: Workflow<u32, u32> = Workflow::new("new");
    let shop = Shop::new();
    let new = || shop.code().workflow(NEW, |ctx, _| ctx.receive(NUMBER));
    let test = new().test()?;
    shop.runtime.block_on(async {
        let mut tx = shop.pool.begin().await?;
        for id in (0..200).map(|number| format!("new-{number}")) {
            shop.database.start(&mut tx, test.launch(NEW, &id, 0)).await?;
            shop.database.signal(&mut tx, &test.handle(NEW, &id), NUMBER, 5).await?;
        }
        Outcome::Ok(tx.commit().await?)
    })?;
    shop.order(&test, "run", 7, true)?;
    test.redeploy(shop.code())?;
    assert_eq!(shop.deliver(&test), 2);
    test.redeploy(new())?;
    assert_eq!(shop.deliver(&test), 400);
    assert_eq!(test.handle(NEW, "new-199").result().wait()?, 5);
    Ok(())
}
