//! Completing an attempt by its token.

use tokio::sync::mpsc;

use crate::support::*;

/// A console that admits nobody, and the callback token of each of two runs.
async fn two_jobs() -> (Rig, [String; 2]) {
    let (sender, mut tokens) = mpsc::unbounded_channel();
    let job = Job::submit(move |attempt, _| Ok(sender.send(attempt.token().to_string()).is_ok()));
    let rig = Rig::with(workflows().job(CHARGE, job), Arc::new(MemoryStore::new()));
    let mut start = async |id| {
        rig.engine.start(PAY, id, 1).await.unwrap();
        tokens.recv().await.unwrap()
    };
    let tokens = [start("first").await, start("second").await];
    (rig.configured(|it| it.access(Access::new())), tokens)
}

#[tokio::test]
async fn a_token_completes_its_attempt_once_and_nothing_else() {
    let (rig, [token, _]) = two_jobs().await;
    let path = format!("/api/callbacks/{token}/complete");
    rig.post(&path, json!("text")).await.assert_refused(422, "charge");
    assert_eq!(rig.post(&path, 7).await.ok(), json!({ "settled": "now" }));
    assert_eq!(rig.post(&path, 8).await.ok(), json!({ "settled": "already" }));
    let late = rig.post(&path.replace("/complete", "/fail"), json!({ "message": "no" })).await;
    assert_eq!(late.ok(), json!({ "settled": "too_late" }));
    assert_eq!(rig.engine.handle(PAY, "first").result().await.unwrap(), 7);
    assert_eq!(rig.engine.by_id("second").info().await.unwrap().status, Status::Running);
    let as_bearer = post("/api/run/cancel").header("authorization", format!("Bearer {token}"));
    assert_eq!(rig.send(as_bearer, json!({ "id": "second" })).await.status, 403);
}

#[tokio::test]
async fn a_token_can_fail_its_attempt_and_an_altered_one_does_nothing() {
    let (rig, [token, _]) = two_jobs().await;
    let failure = json!({ "message": "declined", "permanent": true });
    let (head, last) = token.split_at(token.len() - 1);
    let altered = format!("/api/callbacks/{head}{}/fail", if last == "0" { 1 } else { 0 });
    assert!((400..500).contains(&rig.post(&altered, &failure).await.status));
    assert_eq!(
        rig.post(&format!("/api/callbacks/{token}/fail"), failure).await.ok()["settled"],
        "now"
    );
    assert_mentions(rig.engine.by_id("first").result().await.unwrap_err(), &["declined"]);
}

#[tokio::test]
async fn the_callback_of_an_oozie_action_needs_no_token() {
    let rig = Rig::new().configured(|it| it.access(Access::new()));
    let path = "/api/callbacks/oozie?id=job@step&status=OK";
    assert_eq!([rig.get(path).await.status, rig.post(path, "").await.status], [200; 2]);
}
