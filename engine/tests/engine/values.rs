//! Values that JSON cannot hold, the order of collections, and the traits of public types.

use std::collections::{HashMap, HashSet};

use musher::schedule::{RunKind, Schedule, ScheduleHandle, ScheduledRun, Timetable};

use serde::{Deserialize, Deserializer, Serialize};

use crate::support::*;

const MEASURE: Workflow<Option<f64>, Option<f64>> = Workflow::new("measure");
const INVERT: Activity<Option<f64>, Option<f64>> = Activity::new("invert");

fn measuring(before: fn(f64) -> f64, after: fn(f64) -> f64) -> Result<TestEngine, Error> {
    let measure = move |ctx: Context, number: Option<f64>| async move {
        Ok(ctx.call(INVERT, number.map(before)).await?.map(after))
    };
    let builder = Engine::builder().enable_schedules().workflow(MEASURE, measure);
    builder.activity(INVERT, |_, number| Ok(number.map(f64::recip))).test()
}

#[test]
fn a_client_is_refused_a_number_that_json_lacks() -> Outcome {
    let test = measuring(|it| it, |it| it)?;
    assert_refused(test.start(MEASURE, "run", Some(f64::NAN)).wait(), &["`measure`", "NaN"]);
    let daily = Timetable::new("@daily".parse()?, test.now());
    let schedule = Schedule::plain("daily", daily, MEASURE, Some(f64::NAN));
    assert_refused(test.define_schedule(schedule).wait(), &["NaN"]);
    assert_eq!(test.run(MEASURE, "run", None).wait()?, None);
    Ok(())
}

#[test]
fn an_activity_that_returns_one_fails_without_a_retry() -> Outcome {
    let test = measuring(|it| it, |it| it)?;
    let error = test.run(MEASURE, "run", Some(0.0)).wait().unwrap_err();
    assert_mentions(error.failure().ok_or("no failure")?, &["`invert`", "holds inf"]);
    assert_eq!(attempt_ends(&test, "run").len(), 1);
    Ok(())
}

#[test]
fn a_workflow_that_passes_or_returns_one_stalls() -> Outcome {
    for test in [measuring(f64::sqrt, |it| it)?, measuring(|it| it, f64::sqrt)?] {
        let stall = stall_of(test.run(MEASURE, "run", Some(-1.0)).wait());
        assert_eq!(stall.kind, StallKind::InvalidCall);
        assert_mentions(stall, &["holds NaN"]);
    }
    Ok(())
}

#[test]
fn a_fan_out_in_the_order_of_a_hash_map_is_reported_and_never_mispaired() -> Outcome {
    let test = flow(|ctx, width| async move {
        let items: HashMap<u32, ()> = (0..width).map(|item| (item, ())).collect();
        let calls = items.keys().map(|item| ctx.call(STEP, *item));
        let results = ::futures::future::try_join_all(calls).await?;
        ctx.sleep(HOUR).await?;
        Ok(items.keys().zip(results).filter(|(item, result)| **item + 1 != *result).count() as u32)
    })
    .test()?;
    let run = test.start(FLOW, "run", 100).wait()?;
    test.advance(MINUTE)?;
    test.drop_futures()?;
    assert_eq!(stall_of(run.result().wait()).kind, StallKind::Diverged);
    Ok(())
}

#[test]
fn a_hash_map_within_an_input_is_no_divergence() {
    const COUNT: Activity<HashMap<u32, u32>, u32> = Activity::new("count");
    let code = || {
        flow(|ctx, width| ctx.call(COUNT, (0..width).map(|item| (item, item)).collect()))
            .activity(COUNT, |_, items| Ok(items.len() as u32))
    };
    survives_every_crash(code, 100, 100);
}

#[test]
fn a_set_within_any_input_is_no_divergence_but_other_members_are() -> Outcome {
    type Sets = (Vec<HashSet<u32>>, HashMap<u32, HashSet<String>>);
    const COUNT: Activity<Sets, u32> = Activity::new("count");
    const CHILD: Workflow<Sets, ()> = Workflow::new("child");
    const SETS: Signal<Sets> = Signal::new("sets");
    fn sets(width: u32) -> Sets {
        let names = (0..width).map(|item| item.to_string()).collect();
        (vec![(0..width).collect()], HashMap::from([(0, names)]))
    }
    let code = |more| {
        let parent = move |ctx: Context, width: u32| async move {
            let child = ctx.child(CHILD, sets(width)).id("child").start().await?;
            ctx.signal("child", SETS, sets(width)).await?;
            child.await?;
            ctx.call(COUNT, sets(width + more)).await
        };
        flow(parent)
            .workflow(CHILD, |ctx, _| async move { ctx.receive(SETS).await.map(drop) })
            .activity(COUNT, |_, sets| Ok(sets.0[0].len() as u32))
    };
    survives_every_crash(|| code(0), 50, 50);

    let test = code(0).test()?;
    test.run(FLOW, "run", 50).wait()?;
    assert_eq!(
        stall_of(code(1).replayer()?.replay(&history(&test, "run"))).kind,
        StallKind::Diverged
    );
    test.start(CHILD, "alone", sets(50)).wait()?;
    assert!(!test.start(CHILD, "alone", sets(50)).wait()?.is_new());
    assert_refused(test.start(CHILD, "alone", sets(51)).wait(), &["a different input"]);
    Ok(())
}

#[test]
fn the_order_of_a_list_still_counts() -> Outcome {
    const LIST: Workflow<Vec<u32>, ()> = Workflow::new("list");
    let test = Engine::builder().workflow(LIST, |ctx, _| ctx.sleep(HOUR)).test()?;
    test.start(LIST, "run", vec![1, 2]).wait()?;
    assert_refused(test.start(LIST, "run", vec![2, 1]).wait(), &["a different input"]);
    Ok(())
}

#[test]
fn a_start_may_be_repeated_after_its_input_has_gained_a_defaulted_field() -> Outcome {
    #[derive(Serialize, Deserialize)]
    struct Old {
        cents: u32,
    }
    #[derive(Serialize, Deserialize)]
    struct New {
        cents: u32,
        #[serde(default)]
        is_gift: bool,
    }
    const OLD: Workflow<Old, ()> = Workflow::new("order");
    const NEW: Workflow<New, ()> = Workflow::new("order");
    let test = Engine::builder().workflow(OLD, |ctx, _| ctx.sleep(HOUR)).test()?;
    test.start(OLD, "run", Old { cents: 5 }).wait()?;
    test.redeploy(Engine::builder().workflow(NEW, |ctx, _| ctx.sleep(HOUR)))?;
    assert!(!test.start(NEW, "run", New { cents: 5, is_gift: false }).wait()?.is_new());
    let changed = test.start(NEW, "run", New { cents: 5, is_gift: true }).wait();
    assert_refused(changed, &["a different input"]);
    Ok(())
}

/// Passes a value from a client through a workflow and an activity, and back.
fn echo<T: Data + Send>(value: T) -> Result<T, Error> {
    let (workflow, activity) = (Workflow::<T, T>::new("echo"), || Activity::<T, T>::new("echo"));
    let builder = Engine::builder()
        .workflow(workflow.clone(), move |ctx, value| ctx.call(activity(), value))
        .activity(activity(), |_, value| Ok(value));
    builder.test()?.run(workflow, "run", value).wait()
}

#[test]
fn a_value_reads_back_as_it_was_written_or_is_refused() -> Outcome {
    let refusal = ["would read back as `None`"];
    assert_refused(echo(Some(None::<u32>)), &refusal);
    assert_refused(echo(vec![(1, Some(()))]), &refusal);
    assert_refused(echo(Some(serde_json::Value::Null)), &refusal);
    assert_eq!([echo(None)?, echo(Some(Some(1)))?], [None, Some(Some(1))]);

    const LOOK_UP: Activity<(), Option<Option<u32>>> = Activity::new("look up");
    let code = flow(|ctx, _| async move { ctx.call(LOOK_UP, ()).await.map(|_| 0) });
    let test = code.activity(LOOK_UP, |_, ()| Ok(Some(None))).test()?;
    assert_mentions(failure_of(test.run(FLOW, "run", 0).wait()), &refusal);
    Ok(())
}

#[test]
fn a_type_that_tells_null_from_a_missing_field_keeps_both() -> Outcome {
    #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
    struct Patch {
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
        limit: Option<Option<u32>>,
    }
    fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<u32>>, D::Error> {
        Option::deserialize(field).map(Some)
    }
    for limit in [None, Some(None), Some(Some(1))] {
        assert_eq!(echo(Patch { limit })?, Patch { limit });
    }
    Ok(())
}

#[test]
fn a_wide_integer_never_loses_a_digit() -> Outcome {
    const WIDE: Workflow<u128, u128> = Workflow::new("wide");
    let test = Engine::builder().workflow(WIDE, |_, number| async move { Ok(number) }).test()?;
    assert_eq!(test.run(WIDE, "run", u128::MAX).wait()?, u128::MAX);
    assert_refused(test.by_id("run").result().wait(), &["over 64 bits", "`Client::handle`"]);
    assert_refused(test.start(WIDE, "run", u128::MAX - 1).wait(), &["a different input"]);
    Ok(())
}

#[test]
fn a_fork_keeps_the_ids_that_its_source_used_and_then_draws_its_own() -> Outcome {
    const IDS: Workflow<(), [String; 2]> = Workflow::new("ids");
    const USE: Activity<String, ()> = Activity::new("use");
    let code = || {
        let ids = |ctx: Context, ()| async move {
            let first = ctx.uuid();
            ctx.call(USE, first.clone()).await?;
            let second = ctx.uuid();
            ctx.call(USE, second.clone()).await?;
            Ok([first, second])
        };
        Engine::builder().workflow(IDS, ids).activity(USE, |_, _| Ok(()))
    };
    let test = code().test()?;
    let source = test.start(IDS, "source", ()).wait()?;
    let mut seconds = HashSet::from([source.result().wait()?[1].clone()]);
    // Before the first call's attempt, and just before the second call.
    for (id, position) in [("a", 2), ("b", 2), ("c", 5)] {
        let [first, second] = source.fork(position, id).wait()?.result().wait()?;
        assert_eq!(first, source.result().wait()?[0]);
        assert!(seconds.insert(second), "fork {id} repeats an id");
        code().replayer()?.replay(&history(&test, id))?;
    }
    Ok(())
}

#[test]
fn the_maps_that_the_engine_hands_out_are_ordered() -> Outcome {
    let (test, timetable) =
        (one_step(Policy::new()).test()?, Timetable::new("@daily".parse()?, Timestamp::EPOCH));
    let launch = test.launch(FLOW, "run", 0).label("z", "").label("m", "").label("b", "");
    assert!(launch.start().wait()?.info().wait()?.labels.keys().eq(["b", "m", "z"]));
    let now = test.now();
    let run = ScheduledRun::new("", &timetable, RunKind::Manual, timetable.manual(now), now);
    assert!(run.macros().keys().is_sorted());
    Ok(())
}

/// Losing one of these would break programs, and no other test need notice.
const _: () = {
    const fn shared<T: Send + Sync + 'static>() {}
    const fn sent<T: Send + Unpin + 'static>() {}
    shared::<(Engine, Builder, Client, RunHandle<()>, ScheduleHandle, Attempt, Job<(), (), ()>)>();
    shared::<(TestEngine, Replayer, History, Error, Failure, store::SledStore)>();
    sent::<(Pending<()>, Subscription<Event>)>();
};
