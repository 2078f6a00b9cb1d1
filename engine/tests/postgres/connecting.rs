//! Addresses, variables, password files and services mean what they mean to psql.

use std::net::TcpListener;

use musher::store::PostgresStore;

use crate::cluster::Cluster;
use crate::libpq::Comparison;
use crate::support::*;

const SHOP: Result<&str, &str> = Ok("app shop TLSv1.3");
const PLAIN_SHOP: Result<&str, &str> = Ok("app shop plain");

#[test]
#[ignore = "needs a server"]
fn an_address_is_read_as_psql_reads_it() {
    let both = Comparison::new();
    both.cluster.set("unix_socket_directories", &both.cluster.path(""));
    both.cluster.control("restart");
    both.cluster.sql(r#"CREATE ROLE "a@b" LOGIN SUPERUSER PASSWORD 'it''s a\/@'"#);
    for (address, expected) in [
        ("postgres://app:hunter2@127.0.0.1:$PORT/shop", SHOP),
        ("postgresql://app:hunter2@127.0.0.1", Ok("app app TLSv1.3")),
        ("postgres:///shop?host=127.0.0.1&user=app&password=hunter2", SHOP),
        ("postgres://x:y@127.0.0.1/z?user=app&password=hunter2&dbname=shop", SHOP),
        ("postgres://app:hunter2@127.0.0.1/shop?sslmode=disable&ssl=true", SHOP),
        ("postgres://app:hunter2@/shop?host=$DIR/&sslmode=verify-full", PLAIN_SHOP),
        ("postgres://a%40b:it's%20a%5C%2F%40@127.0.0.1/shop", Ok("a@b shop TLSv1.3")),
        ("postgres://127.0.0.1/shop?user=a@b&password=it's%20a%5C/@", Ok("a@b shop TLSv1.3")),
        ("host=127.0.0.1 port=$PORT dbname=shop user=app password=hunter2", SHOP),
        (
            " host = 127.0.0.1\tdbname='shop'\nuser= app password='hunter2'sslmode=disable",
            PLAIN_SHOP,
        ),
        ("host=127.0.0.1 dbname=x dbname=shop user=app password=hunter2", SHOP),
        ("host=127.0.0.1 dbname='' user=app password=hunter2", Ok("app app TLSv1.3")),
        ("host='' hostaddr=127.0.0.1 dbname=shop user=app password=hunter2", SHOP),
        ("host=$DIR/absent,127.0.0.1 dbname=shop user=app password=hunter2", SHOP),
        (r"host=127.0.0.1 dbname=shop user=a@b password='it\'s a\\/@'", Ok("a@b shop TLSv1.3")),
        (r"host=127.0.0.1 dbname=shop user=a@b password=it's\ a\\/@", Ok("a@b shop TLSv1.3")),
        (
            "host=127.0.0.1 dbname=shop user=app password=hunter2 channel_binding=require \
             keepalives_count=3 gssencmode=disable client_encoding=UTF8 application_name=shop",
            SHOP,
        ),
        ("host=127.0.0.1 dbname=shop user=app password=hunter3", Err("check the user")),
        ("host=127.0.0.1 dbname=shop user=app", Err("~/.pgpass")),
        ("host=127.0.0.1 dbname=shop usr=app password=hunter2", Err("no parameter `usr`")),
        ("host=127.0.0.1 user=app password=hunter2 sslmode=on", Err("PGSSLMODE")),
        ("host=127.0.0.1 user=app password=hunter2 gssencmode=require", Err("gssencmode")),
    ] {
        both.agree(address, &[], expected);
    }
}

#[test]
#[ignore = "needs a server"]
fn variables_and_services_fill_in_what_the_address_leaves_out() {
    let both = Comparison::new();
    let services =
        "[other]\ndbname=x\n\n[shop]\n# Ours.\n  dbname=shop\r\nsslmode=disable\n[bad]\nhunter2";
    both.write(".pg_service.conf", 0o644, services);
    both.write("pg_service.conf", 0o644, "[shop]\ndbname=x\n[system]\ndbname=shop\n");
    both.write("named", 0o644, "[shop]\ndbname=postgres\n");
    for (address, variable, expected) in [
        ("postgres://", ("PGDATABASE", "shop"), SHOP),
        ("postgres:///shop", ("PGDATABASE", "absent"), SHOP),
        ("dbname=''", ("PGDATABASE", "shop"), Ok("app app TLSv1.3")),
        ("dbname=shop", ("PGPASSWORD", "hunter3"), Err("check the user")),
        ("dbname=shop password=hunter2", ("PGPASSWORD", "hunter3"), SHOP),
        ("dbname=shop host=db.test", ("PGHOSTADDR", "127.0.0.1"), SHOP),
        ("dbname=shop", ("PGPORT", "five"), Err("PGPORT")),
        ("dbname=shop", ("PGSSLMODE", "disable"), PLAIN_SHOP),
        ("dbname=shop", ("PGSSLMODE", "verify-full"), Err("certificate")),
        ("dbname=shop sslmode=require", ("PGSSLMODE", "verify-full"), SHOP),
        ("dbname=shop", ("PGSSLMAXPROTOCOLVERSION", "TLSv1.2"), Ok("app shop TLSv1.2")),
        ("dbname=shop sslmode=disable", ("PGCHANNELBINDING", "require"), Err("channel binding")),
        ("dbname=shop", ("PGOPTIONS", "-c work_mem=much"), Err("work_mem")),
        ("dbname=shop", ("PGCONNECT_TIMEOUT", "soon"), Err("PGCONNECT_TIMEOUT")),
        ("dbname=shop", ("PGTARGETSESSIONATTRS", "standby"), Err("not a standby")),
        ("postgres://", ("PGSERVICE", "shop"), PLAIN_SHOP),
        ("service=shop", ("PGSSLMODE", "require"), PLAIN_SHOP),
        ("service=shop sslmode=require", ("PGSERVICE", "other"), SHOP),
        ("service=shop", ("PGSERVICEFILE", "named"), Ok("app postgres TLSv1.3")),
        ("postgres://", ("PGSERVICE", "system"), SHOP),
        ("postgres://", ("PGSERVICE", "absent"), Err("no service file")),
        ("postgres://", ("PGSERVICE", "bad"), Err("line 9")),
    ] {
        let usual = [("PGHOST", "127.0.0.1"), ("PGUSER", "app"), ("PGPASSWORD", "hunter2")];
        both.agree(address, &[&usual[..], &[variable]].concat(), expected);
    }
}

#[test]
#[ignore = "needs a server"]
fn the_password_file_is_read_as_psql_reads_it() {
    let both = Comparison::new();
    both.cluster.sql(r"ALTER ROLE app PASSWORD 'hunter:2\ '");
    let address = "host=db.test hostaddr=127.0.0.1 dbname=shop user=app";
    for (text, expected) in [
        (r"db.test:$PORT:shop:app:hunter\:2\\ ", SHOP),
        ("# Ours.\n\nbroken\n*:*:*:*:hunter\\:2\\\\ \r\n*:*:*:*:hunter3\n", SHOP),
        (r"db\.test:*:*:app:hunter\:2\\ :ignored", SHOP),
        (
            "x:*:*:*:no\n*:1:*:*:no\n*:*:x:*:no\n*:*:*:x:no\n\\*:*:*:*:no\n*:*:*:*:hunter\\:2\\\\ ",
            SHOP,
        ),
        (r"*:*:*:*:hunter:2\\ ", Err("check the user")),
        (r"127.0.0.1:*:*:*:hunter\:2\\ ", Err("password missing")),
    ] {
        both.write(".pgpass", 0o600, text);
        both.agree(address, &[], expected);
    }

    both.write("named", 0o400, r"db.test:*:*:*:hunter\:2\\ ");
    both.agree(address, &[("PGPASSFILE", "named")], SHOP);
    both.agree(&format!("{address} passfile=named"), &[("PGPASSFILE", "absent")], SHOP);
    both.agree(
        &format!("{address} passfile=named"),
        &[("PGPASSWORD", "no")],
        Err("check the user"),
    );
    both.agree(&format!("{address} passfile=."), &[], Err("not a plain file"));
    both.write("shared", 0o640, r"*:*:*:*:hunter\:2\\ ");
    both.agree(&format!("{address} passfile=shared"), &[], Err("chmod 600"));

    // Each host has a password of its own.
    both.write(".pgpass", 0o600, "$DIR/absent:*:*:*:no\n127.0.0.1:*:*:*:hunter\\:2\\\\ ");
    both.agree("host=$DIR/absent,127.0.0.1 dbname=shop user=app", &[], SHOP);
}

#[test]
#[ignore = "needs a server"]
fn a_silent_host_is_passed_over_and_not_waited_for_again() -> Outcome {
    let (schema, silent) = (Schema::new(), TcpListener::bind("127.0.0.1:0")?);
    let url = schema.url().replace('@', &format!("@{},", silent.local_addr()?));
    let engine = one_step(&url)?;
    assert_eq!(for_all(|id| engine.run(FLOW, id, 1))?, [2; 40]);
    silent.set_nonblocking(true)?;
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
    Ok(())
}

#[test]
#[ignore = "needs a server"]
fn the_host_is_chosen_by_its_role() -> Outcome {
    let (primary, standby) = (Cluster::start(), Cluster::start());
    [&primary, &standby].iter().for_each(|cluster| cluster.admit(""));
    std::fs::write(standby.path("data/standby.signal"), "")?;
    standby.control("restart");
    PostgresStore::open(&primary.url)?;

    let address = |hosts: &[&Cluster], parameter: &str| {
        let ports: Vec<_> = hosts.iter().map(|host| &*host.port).collect();
        let hosts = vec!["127.0.0.1"; ports.len()].join(",");
        format!("host={hosts} port={} user=musher dbname=postgres {parameter}", ports.join(","))
    };
    for (role, hosts, is_primary) in [
        ("primary", &[&standby, &primary][..], true),
        ("read-write", &[&standby, &primary], true),
        ("any", &[&standby, &primary], false),
        ("standby", &[&primary, &standby], false),
        ("read-only", &[&primary, &standby], false),
        ("prefer-standby", &[&primary, &standby], false),
        ("prefer-standby", &[&primary], true),
    ] {
        let address = address(hosts, &format!("target_session_attrs={role}"));
        let by_psql = primary.sql_at(&address, "SELECT pg_is_in_recovery()") == "f";
        // Only the primary has the store.
        assert_eq!([PostgresStore::exists(&address)?, by_psql], [is_primary; 2], "{role}");
    }
    assert!(PostgresStore::exists(&address(&[&standby, &primary], ""))?);
    let only_standby = address(&[&standby], "target_session_attrs=primary");
    refusal(Engine::builder().open(only_standby), "it is a standby");
    Ok(())
}
