//! Gives each stored run what it waits for, and checks how it ends.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use musher::{Client, Error, EventKind, Filter, History, Status, Token};

use super::service::{ADD, SCENE, TOO_MUCH, WORD, WORDS};
use crate::victim::PATIENCE;

/// The id, the words that it is sent, and its result.
const COMPLETED: &[(&str, &[&str], &str)] = &[
    ("done", &[], "done"),
    ("in flight", &[], "same key"),
    ("in the journal", &[], "same key"),
    ("interrupted", &[], "by hand"),
    ("retry", &[], "attempt 3"),
    ("timer", &[], "woke"),
    ("begun", &[], "woke"),
    ("reused", &[], "woke"),
    ("delayed", &[], "done"),
    ("parent", &[], "done woke"),
    ("update", &[], "10"),
    ("job", &[], "called back"),
    ("stalled", &[], "mended"),
    ("signal", &["two"], "one two"),
    ("codec", &["too"], "coded too"),
    ("paused", &["back"], "held back"),
    ("resumed", &["goes", "on"], "goes on"),
    ("continued", &["as", "new"], "as new"),
    ("주문/é", &["any", "id"], "any id"),
    ("sender", &["sent"], "sent"),
    ("signalled by a run", &["once"], "from afar once"),
    ("recorded", &["source"], "true true source"),
    ("forked", &["fork"], "true true fork"),
];

const UNSUCCESSFUL: &[(&str, Status, &str)] = &[
    ("failed", Status::Failed, "declined"),
    ("cancelled", Status::Cancelled, "cancelled"),
    ("cancelling", Status::Cancelled, "cancelled"),
    ("cancelling a child", Status::Cancelled, "cancelled"),
    ("its child", Status::Cancelled, "cancelled"),
    ("terminated", Status::Terminated, "not wanted"),
    ("timed out", Status::TimedOut, "timed out"),
    ("overdue", Status::TimedOut, "timed out"),
];

pub(super) fn every_run(client: &Client) -> Result<()> {
    let is_first_release = client.by_id("hung").info().wait().is_err();
    steer(client)?;
    for (id, words, expected) in COMPLETED {
        let run = client.handle(SCENE, id);
        words.iter().try_for_each(|word| run.signal(WORD, word.to_string()).wait())?;
        assert_eq!(await_end(client, id)?, Status::Completed, "{id}");
        assert_eq!(run.result().wait()?, *expected, "{id}");
    }
    for id in ["large", "large in the journal"] {
        // The first release stored no value apart from its event.
        match client.handle(SCENE, id).signal(WORD, "bytes".into()).wait() {
            Err(musher::Error::NotFound(_)) if is_first_release => {}
            sent => {
                sent?;
                assert_eq!(client.handle(SCENE, id).result().wait()?, "52780 bytes", "{id}");
            }
        }
    }
    if !is_first_release {
        finish_later_scenes(client)?;
    }
    for (id, status, message) in UNSUCCESSFUL {
        assert_eq!(await_end(client, id)?, *status, "{id}");
        let error = client.by_id(id).result().wait().unwrap_err().to_string();
        assert!(error.contains(message), "{id}: {error}");
    }
    assert_eq!(last_output(client, "cancelling")?, "same key", "it has compensated");
    assert!(matches!(client.by_id("purged").info().wait(), Err(Error::NotFound(_))));
    check_schedule(client)?;
    check_flows(client)
}

/// Queued and rewound runs, streams, typed failures, sensors, coordinators and alerts.
fn finish_later_scenes(client: &Client) -> Result<()> {
    let refusal = client.by_id("streamed").update_once(ADD, 9, "refused").wait().unwrap_err();
    assert_eq!(refusal.failure().and_then(|it| it.detail(TOO_MUCH)), Some(9));
    assert_eq!(client.by_id("queued").info().wait()?.status, Status::Queued);
    for id in ["streamed", "admitted", "queued"] {
        let run = client.handle(SCENE, id);
        run.signal(WORD, "after".into()).wait()?;
        assert_eq!(await_end(client, id)?, Status::Completed, "{id}");
        let mut feed = run.feed(WORDS, None);
        let words = std::iter::from_fn(|| feed.wait().unwrap()).map(|item| item.value);
        assert_eq!(words.collect::<Vec<_>>(), ["before", "after"], "{id}");
    }
    assert_eq!(client.handle(SCENE, "rewound").result().wait()?, "same key");
    for (id, status) in [
        ("waits", Status::Completed),
        ("hourly@2025-03-07T10:00:00Z", Status::Completed),
        ("hourly@2025-03-07T11:00:00Z", Status::Failed),
    ] {
        assert_eq!(await_end(client, id)?, status, "{id}");
    }
    let alerts = client.list(Filter::all().workflow("musher.alert").oldest_first(), 1).wait()?.runs;
    assert!(!await_end(client, &alerts.first().context("no alert is stored")?.id)?.is_open());
    Ok(())
}

fn steer(client: &Client) -> Result<()> {
    // Request keys are remembered, so these two repeats change nothing.
    client.by_id("signal").signal_once(WORD, "one".into(), "first word").wait()?;
    assert_eq!(client.by_id("update").update_once(ADD, 4, "first sum").wait()?, 4);
    assert_eq!(client.by_id("update").update(ADD, 6).wait()?, 10);

    let status = |id| client.by_id(id).info().wait().map(|run| run.status);
    assert_eq!([status("paused")?, status("interrupted")?], [Status::Paused, Status::Stalled]);
    client.by_id("paused").resume().wait()?;
    client.by_id("interrupted").supply_result(0, "by hand".to_owned()).wait()?;

    let token: Token = last(&client.by_id("job").history().wait()?, |kind| match kind {
        EventKind::JobSubmitted { handle, .. } => handle.decode().ok(),
        _ => None,
    })?;
    assert_eq!(client.complete(&token, "called back".to_owned()).wait()?, musher::Settled::Now);
    Ok(())
}

/// The 1st and 2nd are the backfill's, and the 5th to the 8th the timetable's.
fn check_schedule(client: &Client) -> Result<()> {
    let midnight = |day: u8| format!("2025-03-{day:02}T00:00:00Z");
    for day in [1, 2, 5, 6, 7, 8] {
        let id = format!("daily@{}", midnight(day));
        assert_eq!(await_end(client, &id)?, Status::Completed, "{id}");
        assert_eq!(client.by_id(id).result().wait()?, format!("sales until {}", midnight(day + 1)));
    }
    eventually("the schedule has open runs", || {
        let status = client.schedule("daily").status().wait()?;
        Ok(status.active.is_empty() && status.backfill.is_some_and(|it| it.finished))
    })?;
    assert_eq!(client.count(Filter::all().workflow("report")).wait()?, 6);
    Ok(())
}

/// Only programs that the old build launched print `old`, so neither has been run again.
fn check_flows(client: &Client) -> Result<()> {
    for id in ["oozie", "oozie@part", "dag"] {
        assert_eq!(await_end(client, id)?, Status::Completed, "{id}");
    }
    assert_eq!(last_output(client, "dag")?, "2025-03-04 by the old build");
    Ok(())
}

/// Not `result`, which gives up on a stalled run that the engine has yet to try again.
pub(super) fn await_end(client: &Client, id: &str) -> Result<Status> {
    let info = || client.by_id(id).info().wait();
    let ended = eventually(id, || match info() {
        Err(Error::NotFound(_)) => Ok(false),
        found => Ok(!found?.status.is_open()),
    });
    ended.with_context(|| format!("{:?}", info()))?;
    Ok(info()?.status)
}

fn eventually(problem: &str, is_true: impl Fn() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !is_true()? {
        ensure!(began.elapsed() < PATIENCE, "still waiting: {problem}");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// The last text that an operation of the run gave.
fn last_output(client: &Client, id: &str) -> Result<String> {
    last(&client.by_id(id).history().wait()?, |kind| match kind {
        EventKind::OperationCompleted { output, .. } => output.decode().ok(),
        _ => None,
    })
}

fn last<T>(history: &History, pick: impl Fn(&EventKind) -> Option<T>) -> Result<T> {
    let found = history.events().iter().rev().find_map(|event| pick(&event.kind));
    found.with_context(|| format!("the event is missing from\n{history}"))
}
