//! Work that is done elsewhere.

use crate::support::*;

const EXPORT: Activity<u32, u32> = Activity::new("export");

fn exporting(job: Job<u32, u32, u32>, policy: Policy) -> Result<TestEngine, Error> {
    flow(|ctx, n| ctx.call(EXPORT, n)).job(EXPORT, job).policy(EXPORT, policy).threads(1).test()
}

fn noting_tokens(tokens: Ledger<String>) -> Job<u32, u32, u32> {
    Job::submit(move |attempt, n| (tokens.add(attempt.token().to_string()), Ok(n)).1)
}

#[test]
fn a_job_frees_its_thread_and_its_token_outlives_a_crash() -> Outcome {
    let (tokens, ledger) = Ledger::pair();
    let test = exporting(noting_tokens(ledger), Policy::new())?;
    let runs = [test.start(FLOW, "a", 0).wait()?, test.start(FLOW, "b", 0).wait()?];
    test.crash()?;
    assert_eq!(tokens.entries().len(), 2);
    for (output, (run, token)) in (7..).zip(runs.iter().zip(tokens.entries())) {
        assert_eq!(test.complete(&token.parse()?, output).wait()?, Settled::Now);
        assert_eq!(
            test.complete(&token.parse()?, 0).wait()?,
            Settled::Already,
            "a repeat is harmless"
        );
        assert_eq!(run.result().wait()?, output);
    }
    Ok(())
}

#[test]
fn a_restart_polls_the_job_and_does_not_submit_it_again() -> Outcome {
    let ((tokens, ledger), (polls, poll_ledger)) = (Ledger::pair(), Ledger::pair());
    let job = noting_tokens(ledger).poll(MINUTE, move |_, handle| {
        poll_ledger.add(());
        match poll_ledger.entries().len() {
            1 => Err(Failure::new("the question failed")),
            2..5 => Ok(JobStatus::Running),
            _ => Ok(JobStatus::Done(handle * 2)),
        }
    });
    let test = exporting(job, Policy::new())?;
    let run = test.start(FLOW, "run", 21).wait()?;
    test.advance(2 * MINUTE)?;
    test.crash()?;
    assert_eq!((run.result().wait()?, polls.entries().len(), test.elapsed()), (42, 5, 4 * MINUTE));
    assert_eq!(attempt_ends(&test, "run"), ["succeeded"]);
    assert_eq!(
        test.complete(&tokens.entries()[0].parse()?, 0).wait()?,
        Settled::Already,
        "the poll came first"
    );
    Ok(())
}

#[test]
fn a_callback_may_come_before_the_submission_returns() -> Outcome {
    let (tokens, ledger) = Ledger::pair();
    let slow = Job::submit(move |attempt, n: u32| {
        ledger.add(attempt.token());
        _ = attempt.sleep(HOUR);
        Ok(n)
    });
    let test = exporting(slow, Policy::new())?;
    let run = test.start(FLOW, "run", 0).wait()?;
    assert_eq!(test.complete(&tokens.entries()[0], 5).wait()?, Settled::Now);
    test.advance(2 * HOUR)?;
    assert_eq!((run.result().wait()?, attempt_ends(&test, "run")), (5, vec!["succeeded".into()]));
    Ok(())
}

#[test]
fn a_job_that_times_out_is_stopped_and_its_late_callback_ignored() -> Outcome {
    let ((tokens, ledger), (stopped, stop_ledger)) = (Ledger::pair(), Ledger::pair());
    let job = noting_tokens(ledger).on_stop(move |attempt, _| {
        stop_ledger.add(attempt.number());
        Ok(())
    });
    let test = exporting(job, Policy::new().timeout(HOUR))?;
    let run = test.start(FLOW, "run", 0).wait()?;
    test.advance(HOUR + MINUTE)?;
    let token = |attempt: usize| tokens.entries()[attempt - 1].parse::<Token>();
    assert_eq!(test.complete(&token(1)?, 1).wait()?, Settled::TooLate);
    assert_eq!(test.fail(&token(2)?, Failure::new("disk full")).wait()?, Settled::Now);
    test.advance(MINUTE)?;
    assert_eq!(test.complete(&token(3)?, 3).wait()?, Settled::Now);
    assert_eq!((run.result().wait()?, stopped.entries()), (3, vec![1]));

    let again = |attempt| -> Result<_, Error> {
        let token = token(attempt)?;
        Ok([test.complete(&token, 0).wait()?, test.fail(&token, Failure::new("no")).wait()?])
    };
    assert_eq!(again(1)?, [Settled::TooLate, Settled::TooLate]);
    assert_eq!(again(2)?, [Settled::TooLate, Settled::Already]);
    assert_eq!(again(3)?, [Settled::Already, Settled::TooLate]);
    Ok(())
}

#[test]
fn a_forged_token_or_a_mistyped_result_is_refused_and_harms_nothing() -> Outcome {
    let (tokens, ledger) = Ledger::pair();
    let test = exporting(noting_tokens(ledger), Policy::new())?;
    let run = test.start(FLOW, "run", 0).wait()?;
    let token: Token = tokens.entries()[0].parse()?;
    assert_refused("nonsense".parse::<Token>(), &["belongs to no attempt"]);
    for forged in ["1-0-0-abc", "99-0-0-abc"] {
        assert_refused(test.complete(&forged.parse()?, 1).wait(), &["belongs to no attempt"]);
    }
    assert_refused(
        test.complete(&token, String::from("one")).wait(),
        &["`export`", "expected u32"],
    );
    assert_eq!(test.complete(&token, 1).wait()?, Settled::Now);
    assert_eq!(run.result().wait()?, 1);
    Ok(())
}

#[test]
fn the_submission_key_changes_when_the_token_does() -> Outcome {
    let (keys, ledger) = Ledger::pair();
    let slow = Job::submit(move |attempt, n: u32| {
        ledger.add((attempt.submission_key(), attempt.token(), attempt.idempotency_key()));
        attempt.sleep(SECOND).map(|()| n)
    });
    let test = exporting(slow, Policy::new())?;
    test.start(FLOW, "run", 0).wait()?;
    test.crash()?;
    test.advance(MINUTE)?;
    let token = keys.entries()[0].1.clone();
    test.fail(&token, Failure::new("declined")).wait()?;
    test.advance(MINUTE)?;
    let [first, repeat, retry] = &keys.entries()[..] else { panic!("expected three attempts") };
    assert_eq!(first, repeat);
    assert!(retry.0 != first.0 && retry.1 != first.1 && retry.2 == first.2);
    assert_eq!(test.fail(&token, Failure::new("declined")).wait()?, Settled::Already);
    Ok(())
}

#[test]
fn a_submission_whose_answer_is_lost_is_repeated_as_the_same_job() -> Outcome {
    let (keys, ledger) = Ledger::pair();
    let job = Job::submit(move |attempt, n: u32| {
        ledger.add((attempt.submission_key(), attempt.token()));
        match attempt.number() {
            1 => Err(Failure::new("the connection was reset")),
            2 => attempt.sleep(2 * HOUR).map(|()| n),
            _ => Ok(n),
        }
    });
    let test = exporting(job, Policy::new().timeout(HOUR))?;
    let run = test.start(FLOW, "run", 0).wait()?;
    test.advance(HOUR + MINUTE)?;
    let [failed, timed_out, submitted] = &keys.entries()[..] else { panic!("expected three") };
    assert!(failed == timed_out && failed == submitted);
    assert_eq!(test.complete(&failed.1, 7).wait()?, Settled::Now);
    assert_eq!(test.complete(&failed.1, 7).wait()?, Settled::Already);
    assert_eq!(run.result().wait()?, 7);
    Ok(())
}

#[test]
fn a_callback_counts_while_a_failed_submission_waits_for_its_retry() -> Outcome {
    let (tokens, ledger) = Ledger::pair();
    let job = Job::submit(move |attempt, _: u32| {
        ledger.add(attempt.token());
        Err(Failure::new("the connection was reset").retry_after(HOUR))
    });
    let test = exporting(job, Policy::new())?;
    let run = test.start(FLOW, "run", 0).wait()?;
    test.advance(MINUTE)?;
    test.crash()?;
    assert_eq!(test.complete(&tokens.entries()[0], 7).wait()?, Settled::Now);
    test.advance(2 * HOUR)?;
    assert_eq!((run.result().wait()?, tokens.entries().len()), (7, 1));
    Ok(())
}

#[test]
fn a_callback_learns_that_an_operator_came_first() -> Outcome {
    for submission in [Ok(0), Err(Failure::new("reset").retry_after(HOUR))] {
        let (tokens, ledger) = Ledger::pair();
        let job =
            Job::submit(move |attempt, _| (ledger.add(attempt.token()), submission.clone()).1);
        let test = exporting(job, Policy::new())?;
        let run = test.start(FLOW, "run", 0).wait()?;
        test.advance(MINUTE)?;
        run.supply_result(0, 5).wait()?;
        assert_eq!(test.complete(&tokens.entries()[0], 7).wait()?, Settled::Superseded);
        assert_eq!(run.result().wait()?, 5);
    }
    Ok(())
}
