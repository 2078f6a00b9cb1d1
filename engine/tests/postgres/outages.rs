//! The server is there, but keeps the engine waiting.

use std::collections::HashSet;

use crate::cluster::Cluster;
use crate::relay::Relay;
use crate::support::*;

#[test]
#[ignore = "needs a server"]
fn health_fails_after_one_lease_of_silence() -> Outcome {
    let schema = Schema::new();
    let relay = Relay::new(&schema);
    let engine = one_step(&format!("{}&lease=4", relay.url))?;
    schema.await_shares("16");
    eventually(|| engine.health().is_ok());

    relay.silence(true);
    // Less than the two leases in which a statement would time out and its outage be counted.
    std::thread::sleep(Duration::from_secs(6));
    refusal(engine.health(), "no answer");

    relay.silence(false);
    eventually(|| engine.health().is_ok());
    assert_eq!(engine.run(FLOW, "run", 1).wait()?, 2);
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn health_fails_while_commits_are_stuck_and_the_lease_is_not() -> Outcome {
    let schema = Schema::new();
    let engine = one_step(&format!("{}&lease=3", schema.url()))?;
    schema.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE TRIGGER refuse BEFORE INSERT ON events EXECUTE FUNCTION refuse()",
    );
    let result = engine.run(FLOW, "run", 1);
    eventually(|| engine.health().is_err());
    schema.sql("DROP TRIGGER refuse ON events");
    assert_eq!(result.wait()?, 2);
    eventually(|| engine.health().is_ok());
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn an_absent_standby_costs_no_connections_and_reveals_no_commit() -> Outcome {
    let cluster = Cluster::start();
    let engine = one_step(&format!("{}?lease=2&connections=1", cluster.url))?;
    for_all(|id| engine.run(FLOW, id, 1))?;
    let waiting = || -> u32 {
        let sql = "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'musher %'
            AND (wait_event = 'SyncRep' OR wait_event_type = 'Lock')";
        cluster.sql(sql).parse().unwrap()
    };

    cluster.set("synchronous_standby_names", "absent");
    eventually(|| waiting() > 0);
    let result = engine.run(FLOW, "late", 1);
    eventually(|| engine.health().is_err_and(|it| it.to_string().contains("synchronous standby")));
    for _ in 0..5 {
        std::thread::sleep(Duration::from_secs(2));
        assert!(waiting() <= 2, "more than the pool's connection and the lease's");
    }
    assert_eq!(cluster.sql("SELECT count(*) FROM musher.runs WHERE id = 'late'"), "0");

    cluster.set("synchronous_standby_names", "");
    assert_eq!(result.wait()?, 2);
    eventually(|| engine.health().is_ok());
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn a_statement_that_is_given_up_on_is_ended_on_the_server() -> Outcome {
    let schema = Schema::new();
    let engine = one_step(&format!("{}&lease=1", schema.url()))?;
    schema.sql(
        "CREATE TABLE stuck AS SELECT;
        CREATE FUNCTION hang() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(600) FROM stuck; RETURN NULL; END';
        CREATE TRIGGER hang BEFORE UPDATE ON members EXECUTE FUNCTION hang()",
    );
    let mut seen = HashSet::new();
    eventually(|| {
        let hanging = schema.sql(
            "SELECT DISTINCT pid FROM members JOIN pg_stat_activity ON application_name = name
            WHERE wait_event = 'PgSleep'",
        );
        assert!(hanging.lines().count() <= 2, "one may be ending as the next begins");
        seen.extend(hanging.lines().map(String::from));
        seen.len() >= 4
    });
    schema.sql("DELETE FROM stuck");
    assert_eq!(engine.run(FLOW, "run", 1).wait()?, 2);
    Ok(())
}
