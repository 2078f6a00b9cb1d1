//! Explanations, and the repairs that they offer.

use crate::support::*;

fn charging(build: &str, policy: Policy) -> Builder {
    let charge = |attempt: &Attempt, cents| match attempt.number() {
        1 => attempt.sleep(HOUR).map(|()| cents),
        _ => Ok(cents),
    };
    workflows().build_name(build).activity(CHARGE, charge).policy(CHARGE, policy)
}

/// Restarts under another build, with nothing recorded of the first attempt's end.
async fn crash_during_charge(policy: Policy) -> Rig {
    let rig = Rig::with(charging("v1", policy.clone()), Arc::new(MemoryStore::new()));
    rig.engine.start(PAY, "p", 42).await.unwrap();
    rig.until("p", |kind| matches!(kind, EventKind::AttemptStarted { .. })).await;
    rig.store.acquire().unwrap();
    drop(rig.engine);
    Rig::with(charging("v2", policy), rig.store)
}

async fn explain(rig: &Rig, id: &str) -> Value {
    rig.get(&format!("/api/run/explain?id={id}")).await.ok()
}

#[tokio::test]
async fn it_says_why_an_activity_ran_twice() {
    let rig = crash_during_charge(Policy::new()).await;
    rig.engine.by_id("p").result().await.unwrap();
    let parts = [
        "Attempt 1 began at 2",
        "under build `v1`",
        "before any result was recorded, so its effect may have happened",
        "Attempt 2 was a retry, not a replay",
        "under build `v2`",
    ];
    assert_mentions(&explain(&rig, "p").await["repeats"][0]["text"], &parts);
    let attempts = &rig.get("/api/run/timeline?id=p").await.ok()["steps"][0]["attempts"];
    assert_eq!([&attempts[0]["state"], &attempts[1]["state"]], ["interrupted", "succeeded"]);
}

#[tokio::test]
async fn each_remedy_for_a_stall_repairs_it() {
    for (remedy, result) in [(0, 42), (1, 7)] {
        let rig = crash_during_charge(Policy::new().on_interrupt(OnInterrupt::Stall)).await;
        rig.until("p", |kind| matches!(kind, EventKind::Stalled { .. })).await;
        let explanation = explain(&rig, "p").await;
        assert_mentions(&explanation["summary"]["text"], &["stalled", "may or may not"]);
        let mut request = explanation["waits"][0]["remedies"][remedy].as_object().unwrap().clone();
        let path = format!("/api/run/{}", request.remove("action").unwrap().as_str().unwrap());
        request.insert("id".into(), "p".into());
        request.extend(path.ends_with("complete").then(|| ("result".into(), 7.into())));
        rig.post(&path, Value::from(request)).await.ok();
        assert_eq!(rig.engine.handle(PAY, "p").result().await.unwrap(), result);
    }
}

#[tokio::test]
async fn it_names_the_failure_behind_a_wait_and_a_repeated_retry_does_nothing() {
    let policy = Policy::new().retry(Retry::forever().first_delay(HOUR).max_delay(HOUR));
    let refuse =
        |it: &Attempt, _| Err(Failure::new(format!("no bank for {}", it.idempotency_key())));
    let code = workflows().activity(CHARGE, refuse);
    let rig = Rig::with(code.policy(CHARGE, policy), Arc::new(MemoryStore::new()));
    rig.engine.start(PAY, "p", 1).await.unwrap();
    rig.until("p", |kind| matches!(kind, EventKind::RetryScheduled { .. })).await;
    let wait = &explain(&rig, "p").await["waits"][0];
    let key = wait["text"].as_str().unwrap().rsplit('`').nth(1).unwrap();
    let failure = format!("no bank for {key}.");
    assert_mentions(&wait["text"], &["`charge`", &failure, "next attempt is due"]);
    for _ in 0..2 {
        rig.post("/api/run/retry", json!({ "id": "p", "after_attempt": 1 })).await.ok();
    }
    assert_eq!(rig.engine.by_id("p").history().await.unwrap().open_calls()[0].attempts, 2);
}

#[tokio::test]
async fn it_names_the_signal_that_the_code_waits_for() {
    let rig = Rig::new();
    rig.engine.start(ADDER, "a", 1).await.unwrap();
    let explanation = explain(&rig, "a").await;
    assert_eq!(explanation["waits"][0]["text"], "It is waiting for the signal `add`.");
    assert_eq!(explanation["queries"], json!(["total"]));
}

#[tokio::test]
async fn it_names_the_updates_and_unread_signals_behind_a_timer() {
    const APPROVE: Workflow<(), ()> = Workflow::new("approve");
    let code = Engine::builder().workflow(APPROVE, async |ctx, ()| {
        ctx.state(()).on_update(Update::<(), ()>::new("decide"), |_, _| Ok(()), |_, ()| ());
        ctx.sleep(HOUR).await
    });
    let rig = Rig::with(code, Arc::new(MemoryStore::new()));
    let run = rig.engine.start(APPROVE, "a", ()).await.unwrap();
    run.signal(Signal::named("hnit"), ()).await.unwrap();
    let waits = &explain(&rig, "a").await["waits"];
    assert_eq!(waits[1]["text"], "It takes the updates `decide`.");
    assert_eq!(waits[2]["text"], "Its code has not read the signals `hnit`.");
}

#[tokio::test]
async fn it_says_that_a_call_was_asked_to_stop() {
    let job = Job::submit(|_: &Attempt, _: u32| Ok(()));
    let code = workflows().job(CHARGE, job).policy(CHARGE, Policy::new().on_cancel(OnCancel::Wait));
    let rig = Rig::with(code, Arc::new(MemoryStore::new()));
    let run = rig.engine.start(PAY, "p", 1).await.unwrap();
    rig.until("p", |kind| matches!(kind, EventKind::JobSubmitted { .. })).await;
    run.cancel().await.unwrap();
    rig.until("p", |kind| matches!(kind, EventKind::OperationCancelling { .. })).await;
    assert_mentions(&explain(&rig, "p").await["waits"][0]["text"], &["asked to stop"]);
}

#[tokio::test]
async fn a_charge_that_reached_no_code_is_listed_and_told() {
    let slow = |attempt: &Attempt, cents| Ok(attempt.sleep(HOUR).map_or(cents, |()| 0));
    let rig = Rig::with(workflows().activity(CHARGE, slow), Arc::new(MemoryStore::new()));
    rig.engine.start(ADDER, "calm", 0).await.unwrap();
    let run = rig.engine.start(PAY, "p", 42).await.unwrap();
    rig.until("p", |kind| matches!(kind, EventKind::AttemptStarted { .. })).await;
    run.terminate("enough").await.unwrap();
    while run.info().await.unwrap().dropped_results == 0 {
        tokio::task::yield_now().await;
    }
    let runs = rig.get("/api/runs?dropped_outcomes=true").await.ok()["runs"].clone();
    assert_eq!(runs.as_array().unwrap().len(), 1);
    assert_eq!([&runs[0]["id"], &runs[0]["dropped_results"]], [&json!("p"), &json!(1)]);
    let parts = ["`charge` succeeded", "with 42", "the code was not told"];
    assert_mentions(&explain(&rig, "p").await["dropped"][0]["text"], &parts);
}

#[tokio::test]
async fn a_signal_that_the_new_code_cannot_read_may_be_skipped() {
    let old = Engine::builder().workflow(ADDER, adder_of::<String>);
    let rig = Rig::with(old, Arc::new(MemoryStore::new()));
    let run = rig.engine.start(ADDER, "a", 1).await.unwrap();
    rig.until("a", |kind| matches!(kind, EventKind::TimerStarted { .. })).await;
    run.pause().await.unwrap();
    run.signal(Signal::new("add"), "two".to_owned()).await.unwrap();
    drop(rig.engine);

    let rig = Rig::with(Engine::builder().workflow(ADDER, adder_of::<u128>), rig.store);
    rig.engine.by_id("a").resume().await.unwrap();
    rig.until("a", |kind| matches!(kind, EventKind::Stalled { .. })).await;
    let remedy = explain(&rig, "a").await["summary"]["remedies"][1].clone();
    assert_eq!(remedy, json!({ "action": "skip_signal", "position": 3 }));
    rig.post("/api/run/skip-signal", json!({ "id": "a", "position": 3 })).await.ok();
    rig.engine.by_id("a").signal(ADD, 2).await.unwrap();
    rig.engine.by_id("a").result().await.unwrap();
    assert_mentions(&explain(&rig, "a").await["dropped"][0]["text"], &["signal `add`", "two"]);
}

async fn adder_of<T: Data>(ctx: Context, first: u128) -> Result<u128, Failure> {
    ctx.within(HOUR, ctx.receive(Signal::<T>::new("add"))).await.map(|_| first)
}
