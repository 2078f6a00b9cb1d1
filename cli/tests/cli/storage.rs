//! `verify`, `backup`, `restore` and `salvage`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use musher_console::Access;

use crate::service::{self, left_behind};
use crate::support::Desk;

#[test]
fn a_backup_restores_whether_or_not_an_engine_was_running() {
    let desk = left_behind();
    let runs = desk.run("list --json").json();
    desk.run("backup cold").ok();
    let engine = service::open(&desk);
    let _server = service::serve(&desk, &engine, Access::new());
    assert_eq!(desk.run("backup hot --json").json()[0]["runs"], 2);
    desk.run("backup cold").assert_refused("cold");
    for file in ["cold", "hot"] {
        desk.run(&format!("restore {file} --store from-{file}")).ok();
        assert_eq!(desk.run(&format!("list --json --store from-{file}")).json(), runs);
        assert_eq!(
            desk.run(&format!("verify --json --store from-{file}")).json()[0]["valid"],
            true
        );
    }
}

#[test]
fn a_restore_takes_neither_a_used_store_nor_a_cut_file() {
    let desk = left_behind();
    desk.run("backup whole").ok();
    assert_eq!(desk.run("restore whole").code, Some(2));
    let whole = fs::read(desk.path("whole")).unwrap();
    fs::write(desk.path("cut"), &whole[..whole.len() - 1]).unwrap();
    desk.run("restore cut --store new").assert_refused("cut");
    assert!(!desk.path("new").exists());
}

#[test]
fn damage_fails_verification_and_a_sound_store_salvages_whole() {
    let desk = left_behind();
    let salvaged = desk.run("salvage .musher --store copy --json").json();
    assert_eq!(salvaged, [serde_json::json!({ "runs": 2, "lost": [] })]);
    fs::write(desk.path("copy/db"), "").unwrap();
    let verified = desk.run("verify --store copy --json");
    assert_eq!(verified.code, Some(1), "{}", verified.stderr);
    assert!(verified.stdout.contains(r#""valid":false"#));
}

#[test]
fn salvaging_what_is_no_store_makes_none() {
    let desk = Desk::new();
    fs::create_dir(desk.path("empty")).unwrap();
    for source in ["missing", "empty"] {
        desk.run(&format!("salvage {source} --store copy")).assert_refused(source);
        assert!(!desk.path("copy").exists());
    }
}

#[test]
fn a_misplaced_url_makes_no_store_and_is_not_shown() {
    let desk = left_behind();
    desk.run("backup whole").ok();
    for line in [
        "restore whole --store postgress://me:secret@db/shop",
        "list --store postgres:/me:secret@db/shop",
        "list --store 'host=127.0.0.1 port=x password=secret'",
        "list --url postgres://me:secret@db/shop",
        "salvage postgres://me:secret@db/shop --store new",
    ] {
        let ran = desk.run(line);
        assert!(!ran.stderr.contains("secret"), "{}", ran.stderr);
        ran.assert_refused("database");
    }
    assert!(!desk.path("postgress:").exists());
}

#[test]
#[ignore = "needs a server"]
fn a_command_ends_when_the_last_engine_of_a_database_is_dead() {
    let desk = Desk::new();
    let server = std::env::var("MUSHER_TEST_POSTGRES").unwrap();
    let schema = musher::Timestamp::now().as_micros();
    let store = format!("--store '{server}?schema=cli_{schema}'");
    let mut serve = desk.command(&format!("serve --listen 0 {store}"));
    let mut engine = serve.stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(engine.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let nothing = "<workflow-app xmlns='uri:oozie:workflow:1.0' name='nothing'>
        <start to='end'/><end name='end'/></workflow-app>";
    fs::write(desk.path("workflow.xml"), nothing).unwrap();
    let oozie = desk.run(&format!("run workflow.xml {store}"));
    engine.kill().unwrap();
    engine.wait().unwrap();
    oozie.ok();
    desk.run(&format!("pause any {store}")).assert_refused("last engine has gone");
}

#[test]
#[ignore = "needs a server"]
fn a_mistyped_schema_is_not_created() {
    let server = std::env::var("MUSHER_TEST_POSTGRES").unwrap();
    let url = format!("{server}?schema=typo_{}", musher::Timestamp::now().as_micros());
    for command in ["list", "verify", "pause any", "backup copy"] {
        Desk::new().run(&format!("{command} --store '{url}'")).assert_refused("no store");
    }
    assert!(!musher::store::PostgresStore::exists(&url).unwrap());
}
