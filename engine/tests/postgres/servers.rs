//! Servers that are set up in other ways than the default.

use std::process::Command;

use musher::store::{self, PostgresStore, Store};

use crate::cluster::Cluster;
use crate::support::*;

#[test]
#[ignore = "needs a server"]
fn commits_survive_a_crash_after_a_reload_turns_synchronous_commit_off() -> Outcome {
    let cluster = Cluster::start();
    // So that nothing else writes the log before the crash.
    cluster.set("wal_writer_delay", "10s");
    let store = PostgresStore::open(&cluster.url)?;
    let epoch = store.acquire()?.epoch;
    cluster.set("synchronous_commit", "off");
    for position in 0..40 {
        let mut batch = musher_storage::Batch::default();
        batch.append(RunKey(1), position, b"acknowledged");
        store.commit(epoch, &batch)?;
    }
    cluster.control("restart");
    assert_eq!(cluster.sql("SELECT count(*) FROM musher.events"), "40");
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn synchronous_commit_is_raised_and_never_lowered() -> Outcome {
    for (default, pinned) in [("off", "on"), ("local", "on"), ("remote_apply", "remote_apply")] {
        let schema = Schema::new();
        let url = format!("{}&options=-c%20synchronous_commit%3D{default}", schema.url());
        let engine = one_step(&url)?;
        schema.sql(
            "ALTER TABLE events ADD setting text DEFAULT current_setting('synchronous_commit')",
        );
        engine.run(FLOW, "run", 1).wait()?;
        assert_eq!(schema.sql("SELECT DISTINCT setting FROM events"), pinned);
    }
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn a_database_must_be_able_to_hold_any_text() -> Outcome {
    let latin = new_database("ENCODING LATIN1 LOCALE 'C'");
    refusal(one_step(&latin), "encoding is LATIN1");
    assert_eq!(sql(&latin, "SELECT to_regnamespace('musher') IS NULL"), "t");

    let engine = one_step(&new_database("ENCODING SQL_ASCII LOCALE 'C'"))?;
    assert_eq!(engine.run(FLOW, "주문", 1).wait()?, 2);
    assert_eq!(engine.list(Filter::all(), 1).wait()?.runs.len(), 1);
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn a_store_that_is_already_in_latin_1_can_be_moved_out() -> Outcome {
    let [first, latin, last] = ["", "ENCODING LATIN1 LOCALE 'C'", ""].map(new_database);
    let (scratch, engine) = (tempfile::tempdir()?, flow(digits).open(&first)?);
    let [dump, backup] = ["dump", "backup"].map(|name| scratch.path().join(name));
    engine.start(FLOW, "café", 1).wait()?;
    engine.shutdown(MINUTE)?;
    output(Command::new("pg_dump").arg(&first).arg("-f").arg(&dump));
    output(Command::new("psql").args(["-Xq1", "-v", "ON_ERROR_STOP=1", &latin, "-f"]).arg(&dump));
    sql(&latin, "UPDATE musher.musher_format SET version = 1");

    refusal(one_step(&latin), "musher backup");
    assert_eq!(sql(&latin, "SELECT version FROM musher.musher_format"), "1");
    refusal(Engine::offline(Arc::new(PostgresStore::open(&latin)?)), "musher backup");
    store::backup(&PostgresStore::open(&latin)?, &backup)?;
    store::restore(&backup, &PostgresStore::open(&last)?)?;
    let engine = flow(digits).open(&last)?;
    engine.by_id("café").signal(NUMBER, 7).wait()?;
    assert_eq!(engine.handle(FLOW, "café").result().wait()?, 7);
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn every_table_may_be_published() -> Outcome {
    let url = new_database("");
    sql(&url, "CREATE PUBLICATION everything FOR ALL TABLES");
    assert_eq!(one_step(&url)?.run(FLOW, "run", 1).wait()?, 2);
    let without_identity = "SELECT count(*) FROM pg_class
        WHERE relnamespace = 'musher'::regnamespace AND relkind = 'r' AND relreplident <> 'f'
            AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = oid AND indisprimary)";
    assert_eq!(sql(&url, without_identity), "0");
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn pgbouncer_works_in_session_mode_and_is_left_untouched_in_the_others() -> Outcome {
    let cluster = Cluster::start();
    cluster.control("pool");
    eventually(|| cluster.folder.join(".s.PGSQL.6432").exists());
    let pooled =
        |mode| format!("{}?host={}&port=6432&dbname={mode}", cluster.url, cluster.path(""));
    let traces =
        "SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
        UNION SELECT name FROM pg_prepared_statements";

    for mode in ["transaction", "statement"] {
        for _ in 0..3 {
            refusal(one_step(&pooled(mode)), "pool_mode");
            assert_eq!(cluster.sql_at(&pooled(mode), traces), "");
        }
    }

    // With several of the server's sessions, which it lends in turn.
    let hold = || cluster.sql_at(&pooled("transaction"), "SELECT pg_sleep(1)");
    std::thread::scope(|scope| _ = [scope.spawn(hold), scope.spawn(hold)]);
    cluster.sql_at(&pooled("pgbouncer"), "SET server_round_robin = 1");
    refusal(one_step(&pooled("transaction")), "pool_mode");
    assert_eq!(cluster.sql("SELECT to_regnamespace('musher') IS NULL"), "t");

    let engine = one_step(&pooled("session"))?;
    assert_eq!(for_all(|id| engine.run(FLOW, id, 1))?, [2; 40]);
    Ok(())
}
