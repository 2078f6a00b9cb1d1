//! The workflows that are measured. Every result can be checked.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use musher::{
    Activity, Binary, Builder, Context, Engine, Failure, Policy, Query, Queue, Signal, Stream,
    Timestamp, Workflow,
};

use crate::order::{Order, text};

/// Takes a number and a count of steps, and makes them one after another.
pub const CHAIN: Workflow<(u64, u64), u64> = Workflow::new("chain");
/// Makes this many steps at once, on the numbers from zero, and adds up their results.
pub const FAN_OUT: Workflow<u64, u64> = Workflow::new("fan-out");
/// Sleeps for an hour.
pub const SLEEPER: Workflow<(), ()> = Workflow::new("sleeper");
/// Takes a number and a time, and makes one step at that time.
pub const ALARM: Workflow<(u64, Timestamp), u64> = Workflow::new("alarm");
/// Takes an order and a count of steps, each of which changes it.
pub const ORDER: Workflow<(Order, u64), Order> = Workflow::new("order");
/// Passes its order to an activity that runs four at a time, and takes an hour.
pub const WAITER: Workflow<Order, ()> = Workflow::new("waiter");
/// Sleeps for an hour, and keeps its order meanwhile.
pub const KEEPER: Workflow<Order, Order> = Workflow::new("keeper");
/// Takes a count of turns and the size of each answer, and passes all the answers so far to each
/// call. Gives the size of the transcript.
pub const AGENT: Workflow<(u64, usize), usize> = Workflow::new("agent");
/// Takes a count of orders and their size, and fetches them one by one.
pub const COLLECTOR: Workflow<(u64, usize), ()> = Workflow::new("collector");
/// How many orders a [`COLLECTOR`] has fetched.
pub const COLLECTED: Query<(), u64> = Query::new("collected");
/// Computes for this long in its own code, as no workflow should.
pub const SLUGGARD: Workflow<Duration, ()> = Workflow::new("sluggard");
/// Has one step reverse these bytes.
pub const REVERSER: Workflow<Binary, Binary> = Workflow::new("reverser");
/// Has one activity emit this many [`TOKENS`], one in each [`TOKEN_PAUSE`].
pub const SPEAKER: Workflow<u32, ()> = Workflow::new("speaker");
/// Each has its number, and when it was emitted.
pub const TOKENS: Stream<(u32, Timestamp)> = Stream::new("tokens");
/// The time between two [`TOKENS`].
pub const TOKEN_PAUSE: Duration = Duration::from_millis(20);
/// Waits for [`OPEN`].
pub const GATE: Workflow<(), ()> = Workflow::new("gate");
/// Ends a [`GATE`].
pub const OPEN: Signal<()> = Signal::new("open");
/// A queue that tenants share.
pub const TENANTS: &str = "tenants";
/// How many runs [`TENANTS`] allows at once.
pub const TENANT_PLACES: usize = 100;

const SPEAK: Activity<u32, ()> = Activity::new("speak");
const CHANGE: Activity<Order, Order> = Activity::new("change");
const HOLD: Activity<Order, ()> = Activity::new("hold");
const ANSWER: Activity<(Vec<String>, usize), String> = Activity::new("answer");
const FETCH: Activity<(u64, usize), Order> = Activity::new("fetch");
const REVERSE: Activity<Binary, Binary> = Activity::new("reverse");
const STEP: Activity<u64, u64> = Activity::new("step");
const RING: Activity<u64, u64> = Activity::new("ring");

const HOUR: Duration = Duration::from_secs(3600);

static RINGS: AtomicU64 = AtomicU64::new(0);

/// An engine with all of these, and default settings.
pub fn builder() -> Builder {
    Engine::builder()
        .workflow(CHAIN, chain)
        .workflow(FAN_OUT, fan_out)
        .workflow(SLEEPER, |ctx, ()| ctx.sleep(HOUR))
        .workflow(ALARM, alarm)
        .workflow(ORDER, order)
        .policy(HOLD, Policy::new().queue("held"))
        .queue(Queue::new("held").concurrency(4))
        .workflow(WAITER, |ctx, order| ctx.call(HOLD, order))
        .workflow(KEEPER, keeper)
        .workflow(AGENT, agent)
        .workflow(COLLECTOR, collector)
        .workflow(SLUGGARD, sluggard)
        .workflow(REVERSER, |ctx, bytes| ctx.call(REVERSE, bytes))
        .queue(Queue::new(TENANTS).concurrency(TENANT_PLACES))
        .workflow(GATE, |ctx, ()| ctx.receive(OPEN))
        .workflow(SPEAKER, |ctx, tokens| ctx.call(SPEAK, tokens))
        .activity(SPEAK, |attempt, tokens| {
            let began = Timestamp::now();
            (0..tokens).try_for_each(|number| {
                attempt.sleep((began + TOKEN_PAUSE * number).since(Timestamp::now()))?;
                attempt.emit(TOKENS, &(number, Timestamp::now()))
            })
        })
        .activity(CHANGE, |_, order| Ok(order.changed()))
        .activity(HOLD, |attempt, _| attempt.sleep(HOUR))
        .activity(ANSWER, |_, (transcript, bytes)| Ok(text(transcript.len() as u64, bytes)))
        .activity(FETCH, |_, (number, bytes)| Ok(Order::new(number, bytes)))
        .activity(REVERSE, |_, bytes| Ok(Binary(bytes.0.into_iter().rev().collect())))
        .activity(STEP, |_, number| Ok(number + 1))
        .activity(RING, |_, number| {
            RINGS.fetch_add(1, Ordering::Relaxed);
            Ok(number + 1)
        })
}

/// How many [alarms](ALARM) have made their step in this process.
pub fn rings() -> u64 {
    RINGS.load(Ordering::Relaxed)
}

async fn chain(ctx: Context, (mut number, steps): (u64, u64)) -> Result<u64, Failure> {
    for _ in 0..steps {
        number = ctx.call(STEP, number).await?;
    }
    Ok(number)
}

async fn fan_out(ctx: Context, width: u64) -> Result<u64, Failure> {
    let calls = (0..width).map(|number| ctx.call(STEP, number).into_future());
    Ok(try_join_all(calls).await?.into_iter().sum())
}

async fn alarm(ctx: Context, (number, time): (u64, Timestamp)) -> Result<u64, Failure> {
    ctx.sleep_until(time).await?;
    if ctx.now() < time {
        return Err(Failure::new("the timer fired early"));
    }
    ctx.call(RING, number).await
}

async fn order(ctx: Context, (mut order, steps): (Order, u64)) -> Result<Order, Failure> {
    for _ in 0..steps {
        order = ctx.call(CHANGE, order).await?;
    }
    Ok(order)
}

async fn keeper(ctx: Context, order: Order) -> Result<Order, Failure> {
    ctx.sleep(HOUR).await?;
    Ok(order)
}

async fn agent(ctx: Context, (turns, bytes): (u64, usize)) -> Result<usize, Failure> {
    let mut transcript = Vec::new();
    for _ in 0..turns {
        transcript.push(ctx.call(ANSWER, (transcript.clone(), bytes)).await?);
    }
    Ok(transcript.iter().map(String::len).sum())
}

async fn collector(ctx: Context, (count, bytes): (u64, usize)) -> Result<(), Failure> {
    let collected = ctx.state(0);
    collected.on_query(COLLECTED, |collected, ()| *collected);
    for number in 0..count {
        let is_right = ctx.call(FETCH, (number, bytes)).await?.is(number, bytes, 0);
        collected.change(|collected| *collected += u64::from(is_right));
    }
    Ok(())
}

async fn sluggard(_: Context, time: Duration) -> Result<(), Failure> {
    let began = Instant::now();
    while began.elapsed() < time {
        std::hint::spin_loop();
    }
    Ok(())
}
