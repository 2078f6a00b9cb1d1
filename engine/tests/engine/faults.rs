//! Typed failures, and what a codec hides of failures.

use crate::codec::Scramble;
use crate::support::*;

const DECLINED: Fault<String> = Fault::new("declined");
const PARENT: Workflow<(), ()> = Workflow::new("parent");
const CARD: &str = "4242 4242";

fn shop(policy: Policy, failure: fn() -> Failure) -> Builder {
    let builder = one_step(policy).mock(STEP, move |_, _| Err(failure()));
    builder.workflow(PARENT, async |ctx, ()| {
        let failure = ctx.child(FLOW, 0).id("child").await.unwrap_err();
        assert_eq!(failure.detail(DECLINED).as_deref(), Some(CARD));
        Err(failure)
    })
}

fn declined() -> Failure {
    DECLINED.with(CARD.into()).with_message(format!("card {CARD} was declined"))
}

fn is_stored_in_clear(test: &TestEngine) -> Outcome<bool> {
    let mut stored = Vec::new();
    for run in test.store().list(&Filter::all(), 100)?.runs {
        stored
            .extend(test.store().history(run.key, 0, 100)?.concat().into_iter().chain(run.detail));
    }
    Ok(String::from_utf8_lossy(&stored).contains(CARD))
}

#[test]
fn a_detail_reaches_a_parent_and_the_caller_and_passes_through_the_codec() {
    for has_codec in [false, true] {
        crash_everywhere(|| {
            let code = shop(Policy::new(), declined);
            let test = if has_codec { code.codec(Scramble) } else { code }.test().unwrap();
            let failure = failure_of(test.run(PARENT, "parent", ()).wait());
            assert_eq!(failure.detail(DECLINED).as_deref(), Some(CARD));
            assert_eq!(failure.detail(Fault::<String>::new("other")), None);
            assert_eq!(
                (failure.code(), failure.message()),
                (Some("declined"), declined().message())
            );
            assert_eq!(is_stored_in_clear(&test).unwrap(), !has_codec);
            store::verify(test.store()).unwrap();
        });
    }
}

#[test]
fn only_those_with_the_key_read_why_a_run_is_retrying_stalled_or_failed() -> Outcome {
    let cases: [(Policy, fn() -> Failure); 4] = [
        (Policy::new(), declined),
        (Policy::new(), || declined().into_retryable()),
        (Policy::new().on_interrupt(OnInterrupt::Stall), || Failure::interrupted(CARD)),
        (Policy::new().total_timeout(MINUTE).queue_timeout(SECOND), || Failure::new(CARD)),
    ];
    for (policy, failure) in cases {
        let test = shop(policy, failure).codec(Scramble).test()?;
        let run = test.start(FLOW, "run", 0).wait()?;
        test.advance(HOUR)?;
        assert!(!is_stored_in_clear(&test)?);
        assert_mentions(run.info().wait()?.reason.unwrap(), &[CARD]);
        assert_mentions(
            test.list(Filter::all(), 1).wait()?.runs.remove(0).reason.unwrap(),
            &[CARD],
        );
        let exported = run.history().wait()?.to_json()?;
        assert_mentions(History::from_json(&exported)?, &[CARD]);

        test.redeploy(Engine::builder())?;
        let reason = test.by_id("run").info().wait()?.reason.unwrap();
        assert!(!reason.contains(CARD) && !reason.contains('\u{fdd3}'), "{reason}");
    }
    Ok(())
}

#[test]
fn a_detail_that_cannot_be_kept_leaves_its_code_and_says_so() {
    let failure = DECLINED.with(noise(1, 70_000));
    assert_eq!((failure.code(), failure.detail(DECLINED)), (Some("declined"), None));
    assert_mentions(failure, &["over 65536 bytes"]);
}
