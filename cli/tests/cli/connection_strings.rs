//! `--store` with libpq's `name=value` pairs.

use std::fs;
use std::net::TcpListener;

use crate::service::left_behind;
use crate::support::Desk;

fn names_in(desk: &Desk) -> Vec<std::ffi::OsString> {
    let entries = fs::read_dir(desk.path("")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    names
}

#[test]
fn pairs_make_no_folder_and_show_no_password() {
    let desk = left_behind();
    desk.run("backup whole").ok();
    let before = names_in(&desk);
    // It never answers.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = format!("host=127.0.0.1 port={}", server.local_addr().unwrap().port());
    for (store, cause) in [
        (format!("{host} dbname=shop connect_timeout=1"), "no answer"),
        (format!("{host} password=secret connect_timeout=1"), "no answer"),
        (format!("{host} password=top secret"), "single quotes"),
        (format!("{host} dbnme=shop password=secret"), "`dbnme`"),
        (format!("\"{host} dbname=shop\""), "a database's address"),
    ] {
        let ran = desk.run(&format!("restore whole --store '{store}'"));
        assert!(!ran.stderr.contains("secret"), "{}", ran.stderr);
        ran.assert_refused(cause);
    }
    assert_eq!(names_in(&desk), before);
}

#[test]
fn a_folder_that_is_named_like_pairs_is_not_passed_over() {
    let (desk, name) = (left_behind(), "host=127.0.0.1 port=none");
    fs::rename(desk.path(".musher"), desk.path(name)).unwrap();
    desk.run(&format!("list --store '{name}'")).assert_refused("write `./`");
    assert_eq!(desk.run(&format!("list --json --store './{name}'")).json().len(), 2);
}

#[test]
#[ignore = "needs a server"]
fn pairs_reach_the_database() {
    let (desk, server) = (left_behind(), std::env::var("MUSHER_TEST_POSTGRES").unwrap());
    let parts: Vec<_> = server.split([':', '/', '@']).filter(|it| !it.is_empty()).collect();
    let names = ["user", "password", "host", "port", "dbname"];
    let pairs = names.iter().zip(&parts[1..]).map(|(name, value)| format!("{name}={value} "));
    let schema = format!("schema=pairs_{}", musher::Timestamp::now().as_micros());
    let pairs = pairs.collect::<String>() + &schema;

    let runs = desk.run("list --json").json();
    desk.run("backup whole").ok();
    let before = names_in(&desk);
    let ran = desk.run(&format!("restore whole --store '{pairs}'"));
    assert!(!ran.stderr.contains(parts[2]) && !ran.ok().contains(parts[2]));
    assert_eq!(desk.run(&format!("list --json --store '{pairs}'")).json(), runs);
    assert_eq!(desk.run(&format!("list --json --store '{server}?{schema}'")).json(), runs);
    assert_eq!(names_in(&desk), before);
}
