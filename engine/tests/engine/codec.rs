//! The payload codec.

use crate::support::*;

const GREET: Workflow<String, String> = Workflow::new("greet");
const SHOUT: Activity<String, String> = Activity::new("shout");

type Coded = Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>>;

/// Like a real cipher, it gives different bytes each time.
pub(crate) struct Scramble;

impl Codec for Scramble {
    fn encode(&self, json: &[u8]) -> Coded {
        let mask = fastrand::u8(128..);
        Ok([mask].into_iter().chain(json.iter().map(|byte| byte ^ mask)).collect())
    }

    fn decode(&self, stored: &[u8]) -> Coded {
        let (mask, rest) = stored.split_first().ok_or("it is empty")?;
        Ok(rest.iter().map(|byte| byte ^ mask).collect())
    }
}

fn greeter() -> Builder {
    let builder = Engine::builder().activity(SHOUT, |_, word| Ok(word.to_uppercase()));
    builder.workflow(GREET, |ctx, word| async move {
        let loud = ctx.call(SHOUT, word).await?;
        ctx.sleep(HOUR).await.map(|()| loud)
    })
}

fn is_stored_in_clear(test: &TestEngine) -> Outcome<bool> {
    let stored = test.store().history(RunKey(1), 0, 100)?.concat();
    Ok(String::from_utf8_lossy(&stored).to_lowercase().contains("secret"))
}

#[test]
fn values_are_stored_encoded_and_shown_decoded() -> Outcome {
    let test = greeter().codec(Scramble).test()?;
    test.start(GREET, "run", "secret".into()).wait()?;
    test.crash()?;
    assert_eq!(test.run(GREET, "run", "secret".into()).wait()?, "SECRET");
    assert!(!is_stored_in_clear(&test)?);
    assert_mentions(history(&test, "run"), &["\"secret\"", "\"SECRET\""]);
    Ok(())
}

#[test]
fn values_from_before_the_codec_stay_readable() -> Outcome {
    let test = greeter().test()?;
    let run = test.start(GREET, "run", "secret".into()).wait()?;
    test.redeploy(greeter().codec(Scramble))?;
    assert_eq!((run.result().wait()?, is_stored_in_clear(&test)?), ("SECRET".into(), true));
    Ok(())
}

#[test]
fn a_missing_codec_stalls_the_run_until_it_is_back() -> Outcome {
    let test = greeter().codec(Scramble).test()?;
    let run = test.start(GREET, "run", "secret".into()).wait()?;
    test.redeploy(greeter())?;
    assert_mentions(stall_of(run.result().wait()), &["codec"]);
    test.redeploy(greeter().codec(Scramble))?;
    assert_eq!(run.result().wait()?, "SECRET");
    Ok(())
}

#[test]
fn a_stall_does_not_quote_a_value_that_no_longer_decodes() -> Outcome {
    let test = greeter().codec(Scramble).test()?;
    let run = test.start(GREET, "run", "secret".into()).wait()?;
    let changed: Workflow<u32, ()> = Workflow::new("greet");
    test.redeploy(Engine::builder().codec(Scramble).workflow(changed, |ctx, _| ctx.sleep(HOUR)))?;
    assert_mentions(stall_of(run.result().wait()), &["does not fit at byte", "byte 8"]);
    assert!(!is_stored_in_clear(&test)?);
    Ok(())
}
