//! Gathering events into runs.

use crate::support::*;

const EDITS: Debounce<u32> = Debounce::new("edits");
const LATEST: Debounce<u32> = Debounce::new("latest");
const INDEX: Workflow<Vec<u32>, ()> = Workflow::new("index");

fn indexer() -> Builder {
    let window = Window::quiet(10 * SECOND).at_most(MINUTE);
    let code = flow(async |_, number| Ok(number)).workflow(INDEX, |ctx, _| ctx.sleep(HOUR));
    code.debounce_all(EDITS, window, INDEX).debounce_last(LATEST, window, FLOW)
}

/// The second at which each run of `INDEX` began, and its input.
fn indexed(test: &TestEngine) -> Vec<(u64, Vec<u32>)> {
    let runs = test.list(Filter::all().workflow("index").oldest_first(), 100).wait().unwrap().runs;
    let describe = |run: RunInfo| match &test.events(run.key, 0, 1).wait().unwrap()[0].kind {
        EventKind::Started(start) => {
            let second = run.started_at.since(test.now() - test.elapsed()).as_secs();
            (second, start.input.decode().unwrap())
        }
        other => panic!("{other}"),
    };
    runs.into_iter().map(describe).collect()
}

#[test]
fn events_become_a_run_once_they_let_up_and_those_during_it_belong_to_the_next() {
    crash_everywhere(|| {
        let test = indexer().test().unwrap();
        for (edit, pause) in [(1, 8), (2, 8), (3, 30), (4, 30), (5, 3 * 3600)] {
            test.debounce(EDITS, "page", edit).wait().unwrap();
            test.advance(pause * SECOND).unwrap();
        }
        assert_eq!(indexed(&test), [(26, vec![1, 2, 3]), (3636, vec![4, 5])]);
        assert_eq!(test.count(Filter::all().open()).wait().unwrap(), 0);
        assert_eq!(test.count(Filter::all().dropped_outcomes()).wait().unwrap(), 0);
    });
}

#[test]
fn events_that_never_let_up_wait_no_longer_than_the_limit() -> Outcome {
    let test = indexer().test()?;
    for edit in 0..10 {
        test.debounce(EDITS, "page", edit).wait()?;
        test.advance(7 * SECOND)?;
    }
    assert_eq!(indexed(&test), [(60, Vec::from_iter(0..9))]);
    Ok(())
}

#[test]
fn each_key_has_its_own_last_value_and_its_id_serves_again() -> Outcome {
    let test = indexer().test()?;
    for round in [0, 10] {
        for (key, value) in [("a", 1), ("b", 2), ("a", 3)] {
            test.debounce(LATEST, key, round + value).wait()?;
        }
        test.advance(MINUTE)?;
        let result = |id| test.handle(FLOW, id).result().wait();
        assert_eq!([result("latest:a")?, result("latest:b")?], [round + 3, round + 2]);
    }
    assert_refused(test.debounce(Debounce::new("edits"), "a", true).wait(), &["u32"]);
    Ok(())
}

#[test]
fn events_wait_for_a_run_that_has_been_rewound() -> Outcome {
    let test = indexer().test()?;
    test.debounce(EDITS, "page", 1).wait()?;
    test.advance(2 * HOUR)?;
    test.by_id("edits:page").rewind(Rewind::Event(1)).wait()?;
    [2, 3].into_iter().try_for_each(|edit| test.debounce(EDITS, "page", edit).wait())?;
    test.advance(3 * HOUR)?;
    assert_eq!(indexed(&test).pop().unwrap().1, [2, 3]);
    Ok(())
}
