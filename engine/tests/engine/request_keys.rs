//! A request key belongs to one request.

use std::collections::HashSet;

use crate::support::*;

const ADD: Update<u32, u32> = Update::new("add");
const SUBTRACT: Update<u32, u32> = Update::new("subtract");
const OTHER: Signal<u32> = Signal::new("other");
const TAGS: Signal<HashSet<u32>> = Signal::new("tags");
const COUNT: Update<HashSet<u32>, usize> = Update::new("count");

async fn account(ctx: Context, balance: u32) -> Result<u32, Failure> {
    let balance = ctx.state(balance);
    balance.on_update(ADD, |_, _| Ok(()), |balance, n| (*balance += n, *balance).1);
    balance.on_update(SUBTRACT, |_, _| Ok(()), |balance, n| (*balance -= n, *balance).1);
    balance.on_update(COUNT, |_, _| Ok(()), |_, set| set.len());
    ctx.sleep(HOUR).await.map(|()| balance.get())
}

#[track_caller]
fn assert_conflict<T>(result: Result<T, Error>, original: &str) {
    let error = result.err().expect("it was accepted");
    assert!(matches!(&error, Error::Conflict { request_key: Some(_), .. }), "{error}");
    assert_mentions(error, &["the request key", original, "a key of its own"]);
}

#[test]
fn a_key_with_another_name_kind_or_value_is_a_conflict_and_changes_nothing() -> Outcome {
    let test = flow(account).test()?;
    let run = test.start(FLOW, "run", 10).wait()?;
    assert_eq!(run.update_once(ADD, 3, "update").wait()?, 13);
    run.signal_once(NUMBER, 1, "signal").wait()?;
    let before = history(&test, "run");
    for _ in 0..2 {
        assert_conflict(run.update_once(SUBTRACT, 3, "update").wait(), "update `add`");
        assert_conflict(run.update_once(ADD, 4, "update").wait(), "another value");
        assert_conflict(run.signal_once(Signal::new("add"), 3, "update").wait(), "update `add`");
        assert_conflict(run.signal_once(OTHER, 1, "signal").wait(), "signal `number`");
        assert_conflict(run.signal_once(NUMBER, 2, "signal").wait(), "another value");
        assert_conflict(run.update_once(ADD, 1, "signal").wait(), "signal `number`");
        let launch = test.launch(FLOW, "run", 10).signal_once(NUMBER, 2, "signal");
        assert_conflict(launch.start().wait(), "another value");
        assert_eq!(run.update_once(ADD, 3, "update").wait()?, 13);
        test.crash()?;
    }
    assert_eq!(history(&test, "run"), before);
    Ok(())
}

#[test]
fn a_repeat_may_hold_a_set_in_another_order() -> Outcome {
    let test = flow(account).test()?;
    let (run, set) = (test.start(FLOW, "run", 0).wait()?, || HashSet::from_iter(0..50));
    for _ in 0..3 {
        run.signal_once(TAGS, set(), "signal").wait()?;
        test.launch(FLOW, "run", 0).signal_once(TAGS, set(), "signal").start().wait()?;
        assert_eq!(run.update_once(COUNT, set(), "update").wait()?, 50);
    }
    assert_eq!(count_events(&test, "run", |it| matches!(it, EventKind::SignalReceived { .. })), 1);
    assert_conflict(run.signal_once(TAGS, HashSet::from_iter(1..51), "signal").wait(), "`tags`");
    Ok(())
}
