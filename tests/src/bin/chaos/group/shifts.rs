//! A schedule whose runs each crowd a queue, and have one child signal another.

use std::thread;
use std::time::Duration;

use futures::future::{join, try_join_all};
use musher::schedule::{Cadence, Schedule, ScheduledRun, Timetable};
use musher::{
    Activity, Attempt, Builder, Context, Failure, Policy, Queue, Retry, RunInfo, Signal, StallKind,
    Timestamp, Workflow,
};

use super::journal::{Line, Shift, tell};
use crate::setup::Plant;

pub const PERIOD: Duration = Duration::from_secs(2);
pub const QUEUE_WIDTH: usize = 2;
/// How many signals one child sends the other, without waiting for any to be taken.
pub const SIGNALS: u32 = 4;

const SHIFT: Workflow<ScheduledRun, ()> = Workflow::new("shift");
const SPEAKER: Workflow<String, ()> = Workflow::new("speaker");
const LISTENER: Workflow<(), Vec<u32>> = Workflow::new("listener");
const WORD: Signal<u32> = Signal::new("word");
/// Takes a name for the call and its key on the queue, and gives a stamp for the attempt.
const STAND: Activity<(String, String), String> = Activity::new("stand");
const CLOCK_OUT: Activity<Shift, ()> = Activity::new("clock out");

const QUEUE: &str = "crowded";
const KEYS: u32 = 3;
const STANDS: u32 = 4;
const PATCH_NAP: Duration = Duration::from_millis(20);
const STAY: Duration = Duration::from_millis(40);

/// Each node registers it whenever it starts, as a service would.
pub fn schedule(start: Timestamp, node: usize, plant: Option<Plant>) -> Schedule {
    let owner = if plant == Some(Plant::LocalSchedule) { node } else { 0 };
    let timetable = Timetable::new(Cadence::Every(PERIOD), start);
    Schedule::new(format!("shifts-{owner}"), timetable, SHIFT, ())
}

/// In a rolling deploy, a shift that has taken a new build's patch can come to an old build. It has
/// to go on by itself once the old builds have left.
pub fn is_ahead_of_its_build(run: &RunInfo) -> bool {
    run.workflow == SHIFT.name() && run.stall == Some(StallKind::Diverged)
}

pub fn register(builder: Builder, build: usize, plant: Option<Plant>) -> Builder {
    let width = if plant == Some(Plant::WideQueue) { QUEUE_WIDTH + 1 } else { QUEUE_WIDTH };
    let patches: Vec<_> = (0..build).map(|number| &*format!("build {number}").leak()).collect();
    let patches = &*patches.leak();
    builder
        .enable_schedules()
        .queue(Queue::new(QUEUE).concurrency(width).per_key(1))
        .workflow(SHIFT, move |ctx, run| shift(ctx, run, patches))
        .workflow(SPEAKER, move |ctx, listener| speak(ctx, listener, plant))
        .workflow(LISTENER, listen)
        // So that it is purged while a repeat of a signal could still come.
        .retention(LISTENER, Duration::from_millis(1))
        .declare_signal(WORD)
        .activity(STAND, |attempt, (name, key)| Ok(stand(attempt, &name, key)))
        .activity(CLOCK_OUT, |attempt, shift| {
            tell(&Line::Worked(Shift { run: attempt.idempotency_key(), ..shift }));
            Ok(())
        })
}

/// Each build has added a patch, which takes a step that the builds before it do not know.
async fn shift(ctx: Context, run: ScheduledRun, patches: &[&'static str]) -> Result<(), Failure> {
    for patch in patches {
        if ctx.patched(patch) {
            ctx.sleep(PATCH_NAP).await?;
        }
    }
    let policy = || Policy::new().retry(Retry::forever());
    let stands = (0..STANDS).map(|number| {
        let (name, key) = (format!("{} call {number}", ctx.id()), (number % KEYS).to_string());
        ctx.call(STAND, (name, key.clone())).policy(policy().queue(QUEUE).queue_key(key))
    });
    let (stamps, heard) = join(try_join_all(stands), converse(&ctx)).await;
    let heard = heard.map_err(|failure| failure.to_string());
    let shift = Shift { date: run.logical_date, run: String::new(), stamps: stamps?, heard };
    ctx.call(CLOCK_OUT, shift).policy(policy()).await
}

async fn converse(ctx: &Context) -> Result<Vec<u32>, Failure> {
    let listener = ctx.child(LISTENER, ()).start().await?;
    ctx.child(SPEAKER, listener.id().to_owned()).await?;
    listener.await
}

async fn speak(ctx: Context, listener: String, plant: Option<Plant>) -> Result<(), Failure> {
    let echo = (plant == Some(Plant::RepeatedSignal)).then_some(0);
    let words = echo.into_iter().chain(0..SIGNALS);
    try_join_all(words.map(|word| ctx.signal(&listener, WORD, word))).await.map(drop)
}

async fn listen(ctx: Context, (): ()) -> Result<Vec<u32>, Failure> {
    let mut words = Vec::new();
    while words.last() != Some(&(SIGNALS - 1)) {
        words.push(ctx.receive(WORD).await?);
    }
    Ok(words)
}

fn stand(attempt: &Attempt, name: &str, key: String) -> String {
    let stamp = format!("{name} attempt {}", attempt.number());
    tell(&Line::Entered { stamp: stamp.clone(), key });
    thread::sleep(STAY);
    tell(&Line::Left { stamp: stamp.clone() });
    stamp
}
