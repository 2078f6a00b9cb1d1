//! Values that are stored apart from their events.

use std::sync::Arc;

use musher::store::{Loss, MemoryStore, SledStore, Store};

use crate::codec::Scramble;
use crate::support::*;

const TEXT: Workflow<String, String> = Workflow::new("text");
const CHILD: Workflow<String, String> = Workflow::new("child");
const ECHO: Activity<String, String> = Activity::new("echo");
const MORE: Signal<String> = Signal::new("more");
const SO_FAR: Query<(), String> = Query::new("so far");

const KB: usize = 1000;

fn text<F>(code: impl Fn(Context, String) -> F + Send + Sync + 'static) -> Builder
where
    F: Future<Output = Result<String, Failure>> + 'static,
{
    Engine::builder().workflow(TEXT, code).activity(ECHO, |_, text| Ok(text))
}

/// Echoes its input, then waits for more, and gives both.
fn appender() -> Builder {
    text(|ctx, input| async move {
        let text = ctx.state(ctx.call(ECHO, input).await?);
        text.on_query(SO_FAR, |text, ()| text.clone());
        let more = ctx.receive(MORE).await?;
        ctx.call(ECHO, text.get() + &more).await
    })
}

/// The contents of all the store's events and blobs.
fn stored(store: &dyn Store) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    store.export(&mut |batch| {
        batch.events().for_each(|(.., event)| bytes.extend(event));
        batch.blobs.iter().for_each(|blob| bytes.extend(&blob.bytes));
        Ok(())
    })?;
    Ok(bytes)
}

#[test]
fn a_value_that_is_passed_on_is_stored_once_with_or_without_a_codec() -> Outcome {
    let value = noise(1, 100 * KB);
    for has_codec in [false, true] {
        let code =
            text(|ctx, input| async move { ctx.call(ECHO, ctx.call(ECHO, input).await?).await });
        let test = if has_codec { code.codec(Scramble) } else { code }.test()?;
        assert!(test.run(TEXT, "run", value.clone()).wait()? == value);
        let stored = stored(test.store())?;
        assert!(stored.len() < 102 * KB, "{} bytes are stored", stored.len());
        assert_eq!(String::from_utf8_lossy(&stored).contains(&value[..100]), !has_codec);
    }
    Ok(())
}

#[test]
fn a_growing_transcript_shares_its_past_across_crashes() -> Outcome {
    let code = text(|ctx, mut transcript| async move {
        for turn in 0..30 {
            transcript = ctx.call(ECHO, transcript + &noise(turn, 20 * KB)).await?;
            ctx.sleep(HOUR).await?;
        }
        Ok(transcript)
    });
    let test = code.test()?;
    let run = test.start(TEXT, "run", String::new()).wait()?;
    for _ in 0..2 {
        test.advance(10 * HOUR)?;
        test.crash()?;
    }
    assert!(run.result().wait()? == (0..30).map(|turn| noise(turn, 20 * KB)).collect::<String>());
    // Whole copies would take 18 MB.
    let bytes = stored(test.store())?.len();
    assert!(bytes < 1000 * KB, "{bytes} bytes are stored");
    store::verify(test.store())?;
    Ok(())
}

#[test]
fn they_go_to_children_signals_and_continuations_wherever_a_crash_comes() {
    let [input, more] = [1, 2].map(|seed| noise(seed, 3 * KB));
    crash_everywhere(|| {
        let more = more.clone();
        let code = text(|ctx, input| async move {
            let from_child = ctx.child(CHILD, input).await?;
            ctx.continue_as_new(Workflow::<_, String>::new("next"), from_child).await
        });
        let code = code.workflow(Workflow::new("next"), |ctx, text: String| async move {
            Ok(text + &ctx.receive(MORE).await?)
        });
        let sent = more.clone();
        let code = code.workflow(CHILD, move |ctx, input| {
            let sent = ctx.signal("run", MORE, sent.clone());
            async move { sent.await.map(|()| input) }
        });
        let test = code.test().unwrap();
        assert!(test.run(TEXT, "run", input.clone()).wait().unwrap() == input.clone() + &more);
        store::verify(test.store()).unwrap();
    });
}

#[test]
fn a_fork_keeps_its_values_when_its_source_is_purged() -> Outcome {
    let (test, input) = (appender().test()?, noise(1, 50 * KB));
    let source = test.start(TEXT, "source", input.clone()).wait()?;
    test.advance(SECOND)?;
    let fork = source.fork(history(&test, "source").events().len() as u32, "fork").wait()?;
    source.terminate("it has been forked").wait()?;
    source.purge().wait()?;
    test.crash()?;
    fork.signal(MORE, "!".into()).wait()?;
    assert!(fork.result().wait()? == input + "!");
    fork.purge().wait()?;
    assert!(stored(test.store())?.is_empty());
    Ok(())
}

#[test]
fn histories_show_them_and_replay_them_with_no_store() -> Outcome {
    let (test, input) = (appender().test()?, noise(1, 50 * KB));
    test.start(TEXT, "run", input.clone()).wait()?;
    test.advance(SECOND)?;
    let history = history(&test, "run");
    let replayer = appender().replayer()?;
    assert!(replayer.check(test.store())?.stalls.is_empty());
    drop(test);
    assert_eq!(History::from_json(&history.to_json()?)?, history);
    assert!(replayer.query(&history, SO_FAR, ())? == input);

    let changed = text(|ctx, input| ctx.call(ECHO, input + "?")).replayer()?;
    assert_eq!(stall_of(changed.replay(&history)).kind, StallKind::Diverged);
    Ok(())
}

#[test]
fn a_keyed_repeat_is_compared_with_the_stored_original() -> Outcome {
    let (test, more) = (appender().test()?, noise(2, 5 * KB));
    let run = test.start(TEXT, "run", noise(1, 5 * KB)).wait()?;
    run.signal_once(MORE, more.clone(), "key").wait()?;
    test.crash()?;
    run.signal_once(MORE, more.clone(), "key").wait()?;
    assert_refused(run.signal_once(MORE, more + "!", "key").wait(), &["another value"]);
    assert!(!test.start(TEXT, "run", noise(1, 5 * KB)).wait()?.is_new());
    assert_refused(test.start(TEXT, "run", noise(3, 5 * KB)).wait(), &["different input"]);
    Ok(())
}

#[test]
fn futures_are_dropped_once_their_values_pass_the_budget() -> Outcome {
    for (memory_bytes, fewest, most) in [(10_000 * KB, 20, 20), (500 * KB, 35, 40)] {
        let (beginnings, ledger) = Ledger::pair();
        let code = text(move |ctx, input| {
            ledger.add(());
            async move { ctx.sleep(HOUR).await.map(|()| input) }
        });
        let mut limits = Limits::default();
        limits.memory_bytes = memory_bytes;
        let test = code.limits(limits).test()?;
        let start = |seed: u64| test.start(TEXT, seed.to_string(), noise(seed, 100 * KB)).wait();
        for (seed, run) in (0..).zip((0..20).map(start).collect::<Result<Vec<_>, _>>()?) {
            assert!(run.result().wait()? == noise(seed, 100 * KB));
        }
        let beginnings = beginnings.entries().len();
        assert!((fewest..=most).contains(&beginnings), "the code began {beginnings} times");
    }
    Ok(())
}

#[test]
fn continuing_is_advised_by_bytes_and_replays_under_another_limit() -> Outcome {
    let code = |history_hint_bytes| {
        let mut limits = Limits::default();
        limits.history_hint_bytes = history_hint_bytes;
        let code = text(|ctx, input| async move {
            let mut calls = 0;
            while !ctx.should_continue_as_new() {
                ctx.call(ECHO, input.clone()).await?;
                calls += 1;
            }
            ctx.receive(MORE).await.map(|_| calls.to_string())
        });
        code.limits(limits)
    };
    let test = code(95 * KB).test()?;
    let run = test.start(TEXT, "run", noise(1, 10 * KB)).wait()?;
    test.advance(SECOND)?;
    for limit in [KB, usize::MAX] {
        code(limit).replayer()?.replay(&history(&test, "run"))?;
    }
    run.signal(MORE, String::new()).wait()?;
    assert_eq!(run.result().wait()?, "5");
    Ok(())
}

#[test]
fn a_binary_costs_its_size_on_disk_and_replaces_a_list_of_bytes() -> Outcome {
    fn keeper<T: Data>() -> (Workflow<T, T>, Builder) {
        let code = |ctx: Context, bytes: T| async move { ctx.receive(NUMBER).await.map(|_| bytes) };
        (Workflow::new("keep"), Engine::builder().workflow(Workflow::new("keep"), code))
    }
    let (folder, mut bytes) = (tempfile::tempdir()?, vec![0; 1000 * KB]);
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    let (as_list, code) = keeper::<Vec<u8>>();
    code.open(&folder)?.start(as_list, "old", vec![1, 2, 3]).wait()?;

    let (as_binary, code) = keeper::<Binary>();
    let engine = code.open(&folder)?;
    engine.start(as_binary.clone(), "new", Binary(bytes.clone())).wait()?;
    for (id, expected) in [("old", vec![1, 2, 3]), ("new", bytes)] {
        engine.by_id(id).signal(NUMBER, 0).wait()?;
        assert!(engine.handle(as_binary.clone(), id).result().wait()?.0 == expected);
    }
    let size =
        value_files(folder.path())?.iter().map(|it| it.metadata().unwrap().len()).sum::<u64>();
    assert!((1_000_000..1_050_000).contains(&size), "it takes {size} bytes");
    Ok(())
}

fn value_files(folder: &std::path::Path) -> Outcome<Vec<std::path::PathBuf>> {
    let entries = std::fs::read_dir(folder)?.flatten();
    let files = entries.filter(|it| it.file_name().to_string_lossy().starts_with("values-"));
    Ok(files.map(|it| it.path()).collect())
}

#[test]
fn damage_to_one_stalls_its_run_and_a_salvage_keeps_the_others() -> Outcome {
    let folder = tempfile::tempdir()?;
    let engine = appender().open(&folder)?;
    for (seed, id) in [(1, "hit"), (2, "spared")] {
        engine.start(TEXT, id, noise(seed, 100 * KB)).wait()?;
    }
    engine.shutdown(HOUR)?;
    let file = value_files(folder.path())?.remove(0);
    let mut bytes = std::fs::read(&file)?;
    bytes[100] ^= 1;
    std::fs::write(&file, bytes)?;

    let saved = Arc::new(MemoryStore::new());
    let lost = store::salvage(&folder, &*saved)?.lost;
    assert!(matches!(&lost[..], [Loss::Run { key: RunKey(1), .. }]), "{lost:?}");
    assert_refused(store::verify(&SledStore::open(&folder)?), &["values-", "checksum"]);
    for engine in [appender().open(&folder)?, appender().open_store(saved)?] {
        engine.by_id("spared").signal(MORE, "!".into()).wait()?;
        assert!(engine.handle(TEXT, "spared").result().wait()? == noise(2, 100 * KB) + "!");
        if engine.by_id("hit").signal(MORE, "!".into()).wait().is_ok() {
            assert_mentions(
                stall_of(engine.by_id("hit").result().wait()),
                &["values-", "checksum"],
            );
        }
    }
    Ok(())
}
