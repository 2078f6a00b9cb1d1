//! Update handlers that await.

use crate::support::*;

const RESERVE: Update<u32, u32> = Update::new("reserve");
const SOLD_OUT: Fault<u32> = Fault::new("sold out");

/// Ends once it has been signalled, with the sum of what was reserved.
fn desk() -> Builder {
    flow(async |ctx, _| {
        let total = ctx.state(0);
        total.on_async_update(
            RESERVE,
            |_, _| Ok(()),
            async |ctx, total, minutes| {
                ctx.sleep(minutes * MINUTE).await?;
                let seats = ctx.call(STEP, minutes).await?;
                if seats > 10 {
                    return Err(SOLD_OUT.with(seats));
                }
                total.change(|total| *total += seats);
                Ok(total.get())
            },
        );
        ctx.receive(NUMBER).await?;
        Ok(total.get())
    })
}

#[test]
fn handlers_run_side_by_side_and_each_caller_gets_its_own_answer() {
    crash_everywhere(|| {
        let test = desk().test().unwrap();
        let run = test.start(FLOW, "run", 0).wait().unwrap();
        let [slow, quick, refused] =
            [5, 1, 20].map(|it| run.update_once(RESERVE, it, &it.to_string()));
        let repeat = run.update_once(RESERVE, 5, "5");
        assert_eq!([quick, slow, repeat].map(|it| it.wait().unwrap()), [2, 8, 8]);
        for answer in [refused, run.update_once(RESERVE, 20, "20")] {
            assert_eq!(answer.wait().unwrap_err().failure().unwrap().detail(SOLD_OUT), Some(21));
        }
        run.signal(NUMBER, 0).wait().unwrap();
        assert_eq!(run.result().wait().unwrap(), 8);
    });
}

#[test]
fn a_caller_waits_through_a_pause_and_is_told_if_the_run_ends_first() -> Outcome {
    let test = desk().test()?;
    let run = test.start(FLOW, "run", 0).wait()?;
    let (first, second) = (run.update(RESERVE, 1), run.update_once(RESERVE, 60, "key"));
    run.pause().wait()?;
    test.advance(10 * MINUTE)?;
    run.resume().wait()?;
    assert_eq!(first.wait()?, 2);
    run.signal(NUMBER, 0).wait()?;
    for answer in [second, run.update_once(RESERVE, 60, "key")] {
        assert_refused(answer.wait(), &["is completed, so it cannot answer the update"]);
    }
    Ok(())
}
