//! Seeing and steering runs, in a store and in a live engine.

use musher::schedule::{Cadence, Schedule, Timetable};
use musher::{Engine, Error, Status, Timestamp};
use musher_console::{Access, Role};
use serde_json::json;

use crate::service::{self, ORDER, left_behind};
use crate::support::{Desk, assert_mentions};

/// Commands, the run that they concern, and how it must end.
const CASES: &[(&[&str], &str, Result<u32, Status>)] = &[
    (&["signal order amount 5"], "order", Ok(5)),
    (&["pause order", "signal order amount 5", "resume order"], "order", Ok(5)),
    (&["fork order copy --before 1", "signal copy amount 6"], "copy", Ok(6)),
    (&["cancel order"], "order", Err(Status::Cancelled)),
    (&["terminate order"], "order", Err(Status::Terminated)),
    (&["retry pay"], "pay", Ok(0)),
    (&["complete pay 9 --unchecked"], "pay", Ok(9)),
];

#[test]
fn steering_has_the_same_effect_with_and_without_an_engine() {
    for ((lines, id, expected), is_live) in CASES.iter().flat_map(|it| [(it, false), (it, true)]) {
        let desk = left_behind();
        let live = is_live.then(|| service::open(&desk));
        let _server = live.as_ref().map(|it| service::serve(&desk, it, Access::new()));
        lines.iter().for_each(|line| drop(desk.run(line).ok()));
        if !is_live {
            let stalled = desk.run("list --status stalled --json").json();
            assert!(stalled.iter().all(|run| run["stall"] == "interrupted"), "{stalled:?}");
            desk.run("verify").ok();
        }
        let engine = live.unwrap_or_else(|| service::open(&desk));
        let outcome = engine.handle(ORDER, id).result().wait().map_err(|error| match error {
            Error::Unsuccessful { status, .. } => status,
            error => panic!("{lines:?}, live: {is_live}: {error}"),
        });
        assert_eq!(outcome, *expected, "{lines:?}, live: {is_live}");
    }
}

#[test]
fn looking_and_refused_requests_record_nothing() {
    let desk = left_behind();
    let everything = || ["order", "pay"].map(|id| desk.run(&format!("history {id} --export")).ok());
    let before = everything();
    let listed = desk.run("list --json").json();
    let listed: Vec<_> =
        listed.iter().map(|it| [&it["id"], &it["workflow"], &it["status"]]).collect();
    assert_eq!(listed, [["pay", "pay", "stalled"], ["order", "order", "running"]]);
    assert_mentions(&desk.run("show pay").ok(), &["stalled", "interrupted"]);
    assert_mentions(&desk.run("explain pay").ok(), &["may or may not", "musher retry pay --op"]);
    assert_eq!(desk.run("history order --json").json()[0]["kind"], "started");
    desk.run("start order --id new").assert_refused("engine");
    desk.run("query order name").assert_refused("engine");
    desk.run("serve --listen 0").assert_refused("belongs to a service");
    desk.run("signal nobody amount 1").assert_refused("nobody");
    desk.run("signal order amount yes").assert_refused("double quotes");
    desk.run("complete pay 9").assert_refused("--unchecked");
    desk.run("retry order").assert_refused("no open activity call");
    assert_eq!(everything(), before);
}

#[test]
fn a_live_engine_is_found_unaided_or_by_url_and_token() {
    const TOKEN: &str = "a-token-for-reading";
    let desk = Desk::new();
    let engine = service::open(&desk);
    desk.run("list").assert_refused("--url");
    let access = Access::new().token(Role::Reader, TOKEN).unwrap();
    let (_server, url) = service::serve(&desk, &engine, access);
    assert_eq!(desk.run("start pay 3 --id p --wait --json").json()[0]["result"], 3);
    desk.run("start order --id o").ok();
    Desk::new().run(&format!("list --url {url}")).assert_refused("MUSHER_TOKEN");
    let remote = |line| desk.run(&format!("{line} --url '{url}/ui/#/runs' --token {TOKEN}"));
    assert_eq!(remote("query o name --json").json(), [json!("an order")]);
    remote("cancel o").assert_refused("only read");
    desk.run("cancel o").ok();
    assert_eq!(desk.run("start order --id o --wait").code, Some(1));
    desk.run("purge o").ok();
    desk.run("show o").assert_refused("`o`");
}

#[test]
fn a_reason_cannot_command_the_terminal() {
    let desk = left_behind();
    desk.run("terminate order --reason 'a\x1b]0;title\x07b'").ok();
    let listed = desk.command("list").env("CLICOLOR_FORCE", "1").output().unwrap().stdout;
    assert_mentions(&String::from_utf8(listed).unwrap(), &["a ]0;title b"]);
}

#[test]
fn a_mistyped_store_is_not_created() {
    let desk = Desk::new();
    desk.run("cancel order --store nowhere").assert_refused("no store at nowhere");
    assert!(!desk.path("nowhere").exists());
}

#[test]
fn no_engine_is_hosted_on_the_schedules_of_a_service() {
    let desk = Desk::new();
    let code = Engine::builder().enable_schedules().workflow(ORDER, async |_, ()| Ok(1));
    let engine = code.open(desk.path(".musher")).unwrap();
    let timetable = Timetable::new(Cadence::Never, Timestamp::now());
    engine.define_schedule(Schedule::plain("orders", timetable, ORDER, ())).wait().unwrap();
    drop(engine);
    desk.run("trigger orders").assert_refused("belongs to a service");
}
