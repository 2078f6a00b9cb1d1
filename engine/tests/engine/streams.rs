//! Streams that activities and workflows write.

use crate::codec::Scramble;
use crate::support::*;

const TOKENS: Stream<u32> = Stream::new("tokens");
const OTHER: Stream<String> = Stream::new("other");

fn read_all(mut feed: Subscription<FeedItem<u32>>) -> Vec<FeedItem<u32>> {
    std::iter::from_fn(|| feed.wait().unwrap()).collect()
}

fn values(items: &[FeedItem<u32>]) -> Vec<u32> {
    items.iter().map(|item| item.value).collect()
}

/// Its step emits the numbers below its input, ten a second.
fn speaker() -> Builder {
    flow(|ctx, count| ctx.call(STEP, count)).mock(STEP, |attempt, count| {
        for token in 0..count {
            attempt.emit(TOKENS, &token)?;
            attempt.emit(OTHER, &"secret".into())?;
            attempt.sleep(SECOND / 10)?;
        }
        Ok(count)
    })
}

#[test]
fn every_item_comes_in_order_while_the_attempt_runs_and_none_is_in_the_history() -> Outcome {
    let test = speaker().codec(Scramble).test()?;
    let run = test.start(FLOW, "run", 200).wait()?;
    let mut feed = run.feed(TOKENS, None);
    let first = feed.wait()?.unwrap();
    assert_eq!(
        (first.value, first.call.is_some(), status(&test, "run")),
        (0, true, Status::Running)
    );
    assert_eq!(values(&read_all(feed)), Vec::from_iter(1..200));
    assert_eq!(history(&test, "run").events().len(), 6);

    test.crash()?;
    let items = read_all(run.feed(TOKENS, None));
    let cursor: FeedCursor = items[196].cursor.to_string().parse()?;
    assert_eq!(values(&read_all(run.feed(TOKENS, Some(cursor)))), [197, 198, 199]);
    let page = test.store().blobs(RunKey(1), &[1 << 31])?.remove(0).unwrap();
    assert!(!String::from_utf8_lossy(&page).contains("secret"));
    Ok(())
}

#[test]
fn a_reader_resumes_after_a_crash_and_sees_where_the_retry_begins() -> Outcome {
    let test = speaker().test()?;
    let run = test.start(FLOW, "run", 5).wait()?;
    let mut feed = run.feed(TOKENS, None);
    let seen = [feed.wait()?.unwrap(), feed.wait()?.unwrap()];
    drop(feed);
    test.crash()?;
    let rest = read_all(run.feed(TOKENS, Some(seen[1].cursor)));
    assert_eq!(values(&rest), [0, 1, 2, 3, 4]);
    let marks = seen.iter().chain(&rest).map(|item| item.begins_again);
    assert_eq!(Vec::from_iter(marks), [false, false, true, false, false, false, false]);
    Ok(())
}

#[test]
fn a_workflow_emits_exactly_once_across_crashes_and_continuations() {
    crash_everywhere(|| {
        let code = flow(async |ctx, from| {
            ctx.emit(TOKENS, &from);
            ctx.emit(TOKENS, &ctx.call(STEP, from).await?);
            if from == 4 { Ok(0) } else { ctx.continue_as_new(FLOW, from + 2).await }
        });
        let test = code.test().unwrap();
        let run = test.start(FLOW, "run", 0).wait().unwrap();
        run.result().wait().unwrap();
        assert_eq!(values(&read_all(run.feed(TOKENS, None))), [0, 1, 2, 3, 4, 5]);
    });
}

#[test]
fn bad_cursors_types_and_sizes_are_refused() -> Outcome {
    let test = speaker().test()?;
    let [one, two] = ["one", "two"].map(|id| test.start(FLOW, id, 1).wait().unwrap());
    let cursor = read_all(one.feed(TOKENS, None))[0].cursor;
    assert_refused(two.feed(TOKENS, Some(cursor)).wait(), &["is not one of `two`"]);
    assert_refused("12".parse::<FeedCursor>(), &["not a cursor"]);
    assert_refused(one.feed(Stream::<u32>::new("other"), None).wait(), &["stream `other`"]);
    assert_refused(test.by_id("nobody").feed(TOKENS, None).wait(), &["nobody"]);

    test.redeploy(speaker().mock(STEP, |it, _| it.emit(OTHER, &noise(1, 1 << 20)).map(|()| 0)))?;
    assert_refused(test.run(FLOW, "large", 0).wait(), &["over the limit of 1048576"]);
    Ok(())
}

#[test]
fn a_backup_holds_the_items_and_a_purge_deletes_them() -> Outcome {
    let folder = tempfile::tempdir()?;
    let engine = speaker().open(folder.path().join("store"))?;
    engine.run(FLOW, "run", 3).wait()?;
    engine.backup(folder.path().join("backup")).wait()?;
    engine.by_id("run").purge().wait()?;
    assert_refused(engine.by_id("run").feed(TOKENS, None).wait(), &["purged"]);

    let copy = std::sync::Arc::new(store::SledStore::open(folder.path().join("copy"))?);
    store::restore(folder.path().join("backup"), &*copy)?;
    store::verify(&*copy)?;
    let engine = speaker().open_store(copy)?;
    assert_eq!(values(&read_all(engine.by_id("run").feed(TOKENS, None))), [0, 1, 2]);
    Ok(())
}

#[test]
fn a_call_keeps_its_name_through_a_rewind_and_shares_it_with_no_other() -> Outcome {
    let code = flow(async |ctx, left| {
        ctx.call(STEP, left).await?;
        if left > 0 { ctx.continue_as_new(FLOW, left - 1).await } else { Ok(0) }
    });
    let test = code.mock(STEP, |attempt, it| attempt.emit(TOKENS, &it).map(|()| it)).test()?;
    let run = test.start(FLOW, "run", 1).wait()?;
    run.result().wait()?;
    run.rewind(Rewind::Event(1)).wait()?;
    let [first, second, again] = &read_all(run.feed(TOKENS, None))[..] else { panic!() };
    assert!(first.call != second.call && second.call == again.call);
    assert_eq!([first, second, again].map(|it| it.begins_again), [false, false, true]);
    Ok(())
}
