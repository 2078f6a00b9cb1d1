//! Streams of changes and events.

use axum::http::Request;

use crate::support::*;

fn field(reply: &Reply, name: &str) -> Vec<Value> {
    let data = reply.text().lines().filter_map(|line| line.strip_prefix("data: "));
    data.map(|data| serde_json::from_str::<Value>(data).unwrap()[name].clone()).collect()
}

#[tokio::test]
async fn changes_follow_from_when_the_head_arrives() {
    let rig = Rig::new();
    let stream = rig.open(Request::get("/api/live/changes?limit=2"), String::new()).await;
    rig.engine.start(ADDER, "a", 1).await.unwrap().signal(ADD, 0).await.unwrap();
    assert_eq!(field(&Reply::of(stream).await, "status"), ["running", "completed"]);
}

#[tokio::test]
async fn events_resume_after_the_last_one_seen_and_end_with_the_run() {
    let rig = Rig::new();
    let run = rig.engine.start(ADDER, "a", 1).await.unwrap();
    let head = Request::get("/api/live/events?id=a").header("last-event-id", "0");
    let stream = rig.open(head, String::new()).await;
    let (reply, sent) = tokio::join!(Reply::of(stream), run.signal(ADD, 0));
    sent.unwrap();
    assert_eq!(field(&reply, "kind"), ["signal_received", "closed"]);
    assert_mentions(reply.text(), &["id: 2"]);
}

#[tokio::test]
async fn streams_that_nobody_reads_are_bounded_and_hold_up_nothing() {
    let rig = Rig::new();
    let open = || rig.open(Request::get("/api/live/changes"), String::new());
    let mut unread = Vec::new();
    for _ in 0..64 {
        unread.push(open().await);
    }
    Reply::of(open().await).await.assert_refused(429, "streams");
    rig.post("/api/run/start", json!({ "workflow": "adder", "id": "a", "input": 1 })).await.ok();
    unread.pop();
    assert_eq!(open().await.status(), 200);
}

#[tokio::test]
async fn streams_and_waits_can_be_ended_for_a_shutdown() {
    let mut rig = Rig::new();
    let console = local_console(&rig.engine);
    rig.router = console.clone().router();
    rig.engine.start(ADDER, "a", 1).await.unwrap();
    let stream = rig.open(Request::get("/api/live/events?id=a&from=1"), String::new()).await;
    console.end_streams();
    let ends = async { (Reply::of(stream).await, rig.get("/api/run?id=a&wait_seconds=30").await) };
    let (streamed, waited) = tokio::time::timeout(Duration::from_secs(25), ends).await.unwrap();
    assert_eq!((streamed.text(), &waited.ok()["run"]["status"]), ("", &json!("running")));
}

#[tokio::test]
async fn a_feed_resumes_after_the_last_item_seen_and_says_when_it_has_ended() {
    let code = workflows().activity(CHARGE, |attempt, cents| {
        (0..3).try_for_each(|token| attempt.emit(musher::Stream::new("tokens"), &token))?;
        Ok(cents)
    });
    let rig = Rig::with(code, Arc::new(MemoryStore::new()));
    rig.engine.start(PAY, "a", 1).await.unwrap();
    let path = "/api/live/feed?id=a&stream=tokens";
    let first = field(&rig.get(&format!("{path}&limit=1")).await, "cursor").remove(0);
    let rest =
        rig.send(Request::get(path).header("last-event-id", first.as_str().unwrap()), "").await;
    assert_eq!(field(&rest, "value"), [json!(1), json!(2), Value::Null]);
    assert_mentions(rest.text(), &["event: end"]);
    rig.get(&format!("{path}&after=nonsense")).await.assert_refused(400, "not a cursor");
    rig.get("/api/live/feed?id=b&stream=tokens").await.assert_refused(404, "`b`");
}
