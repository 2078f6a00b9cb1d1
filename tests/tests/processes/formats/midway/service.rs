//! The service whose runs `fixtures/0.1.0/midway.backup` holds. It uses only what 0.1.0 had.

use std::collections::HashSet;
use std::time::Duration;

use musher::{
    Activity, Builder, Context, Engine, Failure, Job, JobStatus, OnCancel, Policy, Signal, Workflow,
};

/// Plays the scene that its input names.
pub(crate) const SCENE: Workflow<String, String> = Workflow::new("scene");
pub(crate) const GO: Signal<u32> = Signal::new("go");

const CHARGE: Activity<(), String> = Activity::new("charge");
const COUNT: Activity<HashSet<u32>, usize> = Activity::new("count");
const MAYBE: Activity<Option<Option<u32>>, ()> = Activity::new("maybe");
const EXPORT: Activity<(), String> = Activity::new("export");

const DEADLINE: Duration = Duration::from_millis(200);
const AGES: Duration = Duration::from_secs(900 * 365 * 86_400);

/// Under the old build no activity ends, and under the new one a charge outlasts [`DEADLINE`].
pub(crate) fn service(is_old: bool) -> Builder {
    let take = move |time| std::thread::sleep(if is_old { AGES } else { time });
    let export = Job::submit(|_, ()| Ok(())).poll(DEADLINE, move |_, ()| match is_old {
        true => Ok(JobStatus::Running),
        false => Ok(JobStatus::Done("exported".into())),
    });
    Engine::builder()
        .threads(16)
        .workflow(SCENE, play)
        .activity(CHARGE, move |_, ()| {
            take(3 * DEADLINE);
            Ok("receipt".into())
        })
        .activity(COUNT, move |_, set| {
            take(Duration::ZERO);
            Ok(set.len())
        })
        .activity(MAYBE, |_, _| Ok(()))
        .job(EXPORT, export.on_stop(|_, ()| Ok(())))
}

async fn play(ctx: Context, name: String) -> Result<String, Failure> {
    let waited_for = Policy::new().on_cancel(OnCancel::Wait);
    match &*name {
        "deadline ahead" => Ok(format!("{:?}", ctx.within(AGES, ctx.call(CHARGE, ())).await?)),
        "deadline passed" => {
            let first = ctx.within(DEADLINE, ctx.call(CHARGE, ())).await?;
            ctx.receive(GO).await?;
            Ok(format!("{first:?} {:?}", ctx.within(DEADLINE, ctx.call(CHARGE, ())).await?))
        }
        "deadline waiting" => Ok(format!(
            "{:?}",
            ctx.within(DEADLINE, ctx.call(CHARGE, ()).policy(waited_for)).await?
        )),
        "deadline round a child" => {
            let child = ctx.child(SCENE, "listener".into()).id("overdue child");
            let first = ctx.within(DEADLINE, child).await?;
            ctx.receive(GO).await.map(|_| format!("{first:?}"))
        }
        "parent" => {
            ctx.child(SCENE, "listener".into()).id("left child").start().await?;
            ctx.receive(GO).await.map(|_| "left".into())
        }
        "refunding" => match ctx.call(CHARGE, ()).await {
            Err(cancelled) => ctx.shielded().call(COUNT, HashSet::new()).await.and(Err(cancelled)),
            receipt => receipt,
        },
        "job cancelling" => ctx.call(EXPORT, ()).policy(waited_for).await,
        "unread" => ctx.call(CHARGE, ()).await,
        "set" => Ok(ctx.call(COUNT, (0..50).collect()).await?.to_string()),
        "some none" => {
            ctx.call(MAYBE, Some(None)).await?;
            ctx.receive(GO).await.map(|_| "recorded".into())
        }
        _ => ctx.receive(GO).await.map(|number| number.to_string()),
    }
}
