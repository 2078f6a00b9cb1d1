//! A schema of an earlier format is brought up to date, under the engines that are using it.

use musher::store::{PostgresStore, Store};
use musher_storage::{Batch, Summary};

use crate::support::*;

const FORMAT_1: &str = include_str!("../../../storage/src/postgres/format_1.sql");

/// What the release of format 1 made, and one closed run, committed as that release did.
fn format_1() -> String {
    let url = new_database("");
    let setup = format!(
        "CREATE SCHEMA musher; SET search_path = musher;
        CREATE TABLE musher_format AS SELECT 1::bigint AS version; {FORMAT_1}"
    );
    sql(&url, &setup);
    assert_eq!(commit_by_sql(&url, 1, r#"{"region": "north"}"#), "1");
    url
}

fn commit_by_sql(url: &str, number: u32, labels: &str) -> String {
    let call = format!(
        "SET search_path = musher;
        SELECT commit_batch('{{0}}', 0, {number}, 1, NULL, '{{}}', '{{}}', '{{}}',
            '{{1}}', ARRAY[now()], ARRAY[now()], '{{NULL}}', '{{0}}', '{{run}}', '{{flow}}',
            '{{completed}}', ARRAY['{labels}'], ARRAY[''::bytea], '{{}}', '{{}}', '{{}}', '{{}}')"
    );
    sql(url, &call)
}

#[test]
#[ignore = "needs a server"]
fn a_run_of_format_1_can_gain_a_label() -> Outcome {
    let url = format_1();
    assert_eq!(commit_by_sql(&url, 2, r#"{"region": "north", "flag": "raised"}"#), "2");
    assert_eq!(sql(&url, "SELECT labels ? 'flag' FROM musher.runs"), "f");

    let store = PostgresStore::open(&url)?;
    assert_eq!(sql(&url, "SELECT version FROM musher.musher_format"), "2");
    assert_eq!(commit_by_sql(&url, 3, r#"{"region": "north"}"#), "3", "an old engine goes on");

    let mut run: Summary = store.find("run")?.unwrap();
    run.labels.insert("flag".into(), "raised".into());
    let mut batch = Batch::default();
    batch.summaries.push(run.clone());
    store.commit(store.acquire()?.epoch, &batch)?;
    let both = Filter::all().label("flag", "raised").label("region", "north");
    assert_eq!(store.list(&both, 9)?.runs, [run]);
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn replicas_migrate_a_published_schema_together() {
    let url = format_1();
    sql(&url, "CREATE PUBLICATION everything FOR ALL TABLES");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| PostgresStore::open(&url).unwrap());
        }
    });
    assert_eq!(sql(&url, "SELECT version FROM musher.musher_format"), "2");
}

#[test]
#[ignore = "needs a server"]
fn a_commit_of_an_old_epoch_cannot_pass_beside_one_of_the_new() -> Outcome {
    let url = new_database("");
    PostgresStore::open(&url)?;
    let commit = |scope: &str, leases: &str| {
        let (each, none) =
            (format!("array_fill(1, ARRAY[cardinality('{scope}'::int[])])"), ", '{}'".repeat(21));
        let call = format!("commit_batches('{scope}', '{leases}', {each}, {each}{none})");
        sql(&url, &format!("SET search_path = musher; SELECT coalesce({call}::text, 'fenced')"))
    };
    assert_eq!(commit("{3, 3}", "{0, -1}"), "fenced");
    assert_eq!(commit("{3, 4}", "{0, -1}"), "fenced");
    assert_eq!(commit("{3, 4}", "{0, 0}"), "true");
    Ok(())
}
