//! A schedule whose own workflows are terminated or stalled.

use super::*;

fn launchers(client: &Client) -> Vec<RunHandle<serde_json::Value>> {
    let open = Filter::all().workflow("musher.schedule.crew").open();
    let runs = client.list(open, 100).wait().unwrap().runs;
    runs.iter().map(|run| client.by_id(&run.id)).collect()
}

fn terminate_launchers(client: &Client) -> Outcome {
    let launchers = launchers(client);
    assert!(!launchers.is_empty());
    Ok(launchers.iter().try_for_each(|run| run.terminate("a mistake").wait())?)
}

/// Has the scheduler continue as new, so that its launcher is no longer its child.
fn begin_new_generation(test: &TestEngine) -> Outcome {
    let key = || test.by_id("schedule:sales").info().wait().map(|run| run.key);
    let first = key()?;
    while key()? == first {
        test.schedule("sales").resume().wait()?;
    }
    Ok(())
}

#[test]
fn the_runs_of_a_terminated_launcher_keep_their_places_and_the_schedule_goes_on() -> Outcome {
    for is_child in [true, false] {
        let (test, runs) = reporting(HOUR, &[]);
        test.define_schedule(daily("2029-12-29").max_active_runs(1)).wait()?;
        test.advance(MINUTE)?;
        if !is_child {
            begin_new_generation(&test)?;
        }
        terminate_launchers(&test)?;
        test.advance(30 * MINUTE)?;
        test.crash()?;
        assert_eq!(hourly_starts(&test, &runs, 3), [1, 1, 0]);
        assert_eq!(days(&runs), ["2029-12-29", "2029-12-30", "2029-12-31"]);
    }
    Ok(())
}

#[test]
fn a_date_that_a_terminated_launcher_never_started_is_not_lost() -> Outcome {
    let (test, runs) = reporting(HOUR, &[]);
    test.define_schedule(daily("2029-12-31")).wait()?;
    test.advance(2 * HOUR)?;
    launchers(&test)[0].pause().wait()?;
    let again = Backfill::new(at("2029-12-31"), at("2029-12-31")).reprocess(Reprocess::Completed);
    test.schedule("sales").backfill(again).wait()?;
    test.advance(DAY)?;
    begin_new_generation(&test)?;
    assert_eq!(days(&runs), ["2029-12-31"]);
    terminate_launchers(&test)?;
    assert_eq!(test.schedule("sales").backfill_result().wait()?.succeeded, 1);
    assert_eq!(days(&runs), ["2029-12-31", "2029-12-31", "2030-01-01"]);
    Ok(())
}

#[test]
fn a_failure_that_a_terminated_launcher_never_reported_still_counts() -> Outcome {
    let (test, runs) = reporting(HOUR, &["2029-12-30"]);
    test.define_schedule(daily("2029-12-30").depends_on_past()).wait()?;
    test.advance(MINUTE)?;
    terminate_launchers(&test)?;
    test.advance(5 * HOUR)?;
    assert_eq!(days(&runs), ["2029-12-30"]);
    assert_mentions(test.schedule("sales").status().wait()?.note.unwrap(), &["did not succeed"]);
    Ok(())
}

#[test]
fn a_stalled_schedule_is_listed_with_its_reason() -> Outcome {
    let code = || Engine::builder().workflow(REPORT, |ctx, _| ctx.sleep(SECOND));
    let test = code().enable_schedules().test()?;
    test.define_schedule(daily("2030-01-01")).wait()?;
    test.define_schedule(daily("2030-01-01").max_active_runs(3)).wait()?;
    test.redeploy(code())?;
    // The first listing is what finds the code missing.
    for _ in 0..2 {
        let listed = test.schedules().wait()?;
        assert_eq!(listed, [test.schedule("sales").status().wait()?]);
        let sales = &listed[0];
        assert_eq!((&*sales.name, sales.stalled, sales.max_active_runs), ("sales", true, 3));
        assert_mentions(sales.note.as_ref().unwrap(), &["stalled", "musher.schedule"]);
        test.advance(2 * DAY)?;
    }
    test.redeploy(code().enable_schedules())?;
    test.advance(SECOND)?;
    assert!(!test.schedules().wait()?[0].stalled);
    Ok(())
}

#[test]
fn a_removed_schedule_has_ended_and_can_be_defined_again_at_once() -> Outcome {
    let code = Engine::builder().enable_schedules().workflow(REPORT, |ctx, _| ctx.sleep(HOUR));
    let engine = code.open_store(std::sync::Arc::new(musher::store::MemoryStore::new()))?;
    for _ in 0..20 {
        engine.define_schedule(daily("2020-01-01").begin_paused("not yet")).wait()?;
        // With a launcher to retire, it takes more than one commit to end.
        engine.schedule("sales").trigger(Trigger::new()).wait()?;
        engine.schedule("sales").remove().wait()?;
        assert_refused(engine.schedule("sales").status().wait(), &["no schedule"]);
    }
    Ok(())
}

#[test]
fn a_scheduler_that_polls_a_run_leaves_it_room_to_go_on() -> Outcome {
    let mut limits = Limits::default();
    limits.busy_runs = 1;
    let (code, runs) = reporting_code(HOUR, &[]);
    let test = code.limits(limits).test()?;
    test.define_schedule(daily("2029-12-29").max_active_runs(1)).wait()?;
    test.advance(MINUTE)?;
    terminate_launchers(&test)?;
    test.advance(3 * HOUR)?;
    assert_eq!(days(&runs), ["2029-12-29", "2029-12-30", "2029-12-31"]);
    Ok(())
}
