//! Queues, streams, rewinds and batches, through a live engine's API.

use std::time::Duration;

use musher::{Activity, Debounce, Engine, Failure, Queue, Stream, Window, Workflow};
use musher_console::Access;
use serde_json::json;

use crate::service;
use crate::support::{Desk, assert_mentions, eventually};

const SYNC: Workflow<u32, u32> = Workflow::new("sync");
const PUSH: Activity<u32, u32> = Activity::new("push");
const LINES: Stream<u32> = Stream::new("lines");

/// Each call fails for good at its first attempt.
fn open(desk: &Desk) -> Engine {
    Engine::builder()
        .queue(Queue::new("tenants").per_key(1))
        .workflow(SYNC, |ctx, number| ctx.call(PUSH, number))
        .debounce_last(Debounce::new("changes"), Window::quiet(Duration::ZERO), SYNC)
        .activity(PUSH, |attempt, number| {
            attempt.emit(LINES, &attempt.number())?;
            if attempt.number() == 1 {
                Err(Failure::permanent("down").with_code("503"))
            } else {
                Ok(number)
            }
        })
        .open(desk.path(".musher"))
        .unwrap()
}

#[test]
fn failed_runs_are_found_by_code_rewound_and_followed() {
    let desk = Desk::new();
    let engine = open(&desk);
    let _server = service::serve(&desk, &engine, Access::new());
    for id in ["a", "b", "c"] {
        let ran = desk.run(&format!("start sync 7 --id {id} --queue tenants --queue-key k --wait"));
        assert_eq!(ran.code, Some(1));
    }
    desk.run("start sync 7 --queue nowhere").assert_refused("`tenants`");
    desk.run("debounce changes k 8").ok();
    eventually(|| desk.run("list --failure-code 503 --json").json().len() == 4);

    desk.run("rewind a").ok();
    let items = desk.run("feed a lines --follow --json").json();
    let items: Vec<_> = items.iter().map(|it| json!([it["value"], it["begins_again"]])).collect();
    assert_eq!(items, [json!([1, false]), json!([2, true])]);
    desk.run("rewind a").assert_refused("choose an event");

    let batch = "batch rewind --queue tenants --failure-code 503";
    assert_mentions(&desk.run(batch).ok(), &["2 runs match", "such as b, c"]);
    assert_mentions(&desk.run(&format!("{batch} --yes --id mend")).ok(), &["2 of 2 done"]);
    assert_eq!(desk.run("batch show mend --json").json()[0]["status"], "completed");
    assert_eq!(engine.handle(SYNC, "c").result().wait().unwrap(), 7);
    desk.run("batch signal go --yes").assert_refused("name it in the filter");
    desk.run("batch signal go --workflow musher.dag --yes").assert_refused("takes no values");
    assert_mentions(&desk.run("build-check").ok(), &["0 of 0 open runs will stall"]);
}
