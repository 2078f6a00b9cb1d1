//! Workflows that return a line for each thing that happened to them.

use std::iter::repeat_with;
use std::time::Duration;

use futures::future::{join, join_all, try_join_all};
use musher::{Builder, Context, Failure, OnParentClose, Query, Signal, Update, Workflow};

use super::activities::{CALLED_BACK, POLLED, WORK};
use super::{AGES, Conduct, Kind, Order, Task, bank};
use crate::setup::Plant;

type Lines = Vec<String>;

pub const ORDER: Workflow<Order, Lines> = Workflow::new("order");
pub const EPHEMERAL: Workflow<Order, Lines> = Workflow::new("ephemeral");
pub const DOOMED: Workflow<Order, Lines> = Workflow::new("doomed");
const DEPENDANT: Workflow<(Order, u32), String> = Workflow::new("dependant");
const CHILD: Workflow<(Order, u32), String> = Workflow::new("child");
const RELAY: Workflow<(Order, Lines), Lines> = Workflow::new("relay");

pub const NOTE: Signal<u32> = Signal::new("note");
/// Answers with how many updates the run has taken.
pub const ADD: Update<u32, usize> = Update::new("add");
pub const TOTAL: Query<(), usize> = Query::new("total");

const NAP: Duration = Duration::from_millis(8);
const SLOW_TURN: Duration = Duration::from_millis(120);
const BULK_BYTES: usize = 24 << 10;

/// The name of the patch that each build so far has added.
type Patches = &'static [&'static str];

pub fn register(builder: Builder, build: usize, plant: Option<Plant>) -> Builder {
    let names = (0..build).map(|number| &*format!("patch {number}").leak());
    let patches: Patches = names.collect::<Vec<_>>().leak();
    builder
        .workflow(ORDER, move |ctx, order| fulfil(ctx, order, patches, plant))
        .workflow(EPHEMERAL, |_, _| async { Ok(Lines::new()) })
        .workflow(DOOMED, doomed)
        .workflow(DEPENDANT, dependant)
        .workflow(CHILD, child)
        .workflow(RELAY, |ctx, (order, lines)| relay(ctx, order, lines))
        .declare_signal(NOTE)
}

async fn fulfil(
    ctx: Context,
    order: Order,
    patches: Patches,
    plant: Option<Plant>,
) -> Result<Lines, Failure> {
    match order.kind {
        kind if kind.is_payment() => bank::pay(&ctx, &order, plant).await,
        Kind::FanOut | Kind::Queued => {
            Ok(join_all((0..order.size).map(|step| perform(&ctx, task(&order, step)))).await)
        }
        Kind::Signals | Kind::Inbox => signals(&ctx, &order).await,
        Kind::Updates => updates(&ctx, &order).await,
        Kind::Children => children(&ctx, &order).await,
        Kind::Relay => relay(ctx, order, Lines::new()).await,
        Kind::Saga => saga(&ctx, &order).await,
        Kind::Recalled => recalled(&ctx, &order).await,
        Kind::Terminated => terminated(&ctx, &order).await,
        Kind::Upgraded => upgraded(&ctx, &order, &patches[order.build..]).await,
        Kind::Forked => forked(&ctx, &order).await,
        _ => sequence(&ctx, &order).await,
    }
}

async fn sequence(ctx: &Context, order: &Order) -> Result<Lines, Failure> {
    let (mut lines, mut ballast) = (Lines::new(), String::new());
    for step in 0..order.size {
        let mut task = Task { after: lines.last().cloned(), ..task(order, step) };
        if order.kind == Kind::Timers {
            task.not_before = Some(ctx.now() + NAP);
            match step % 2 {
                0 => ctx.sleep(NAP).await?,
                _ => _ = ctx.within(NAP, ctx.receive(NOTE)).await?,
            }
        }
        if order.kind == Kind::Bulk {
            // Each has most of its chunks in common with the one before.
            let more = repeat_with(fastrand::alphanumeric).take(BULK_BYTES);
            ballast =
                ctx.side_effect("ballast", move || ballast.chars().chain(more).collect()).await;
        }
        if order.kind == Kind::Sluggish && step == 1 && !ctx.is_replaying() {
            std::thread::sleep(SLOW_TURN);
        }
        lines.push(perform(ctx, task).await);
    }
    Ok(lines)
}

async fn signals(ctx: &Context, order: &Order) -> Result<Lines, Failure> {
    let mut lines = Lines::new();
    for _ in 0..order.size {
        let note = ctx.within(AGES, ctx.receive(NOTE)).await?;
        lines.extend(note.map(|note| note.to_string()));
    }
    Ok(lines)
}

async fn updates(ctx: &Context, order: &Order) -> Result<Lines, Failure> {
    let lines = ctx.state(Lines::new());
    lines.on_query(TOTAL, |lines, ()| lines.len());
    let add = |lines: &mut Lines, number: u32| {
        lines.push(number.to_string());
        lines.len()
    };
    lines.on_update(ADD, |_, _| Ok(()), add);
    lines.until(|lines| lines.len() >= order.size as usize).await?;
    Ok(lines.get())
}

/// Each child signals its parent before it ends.
async fn children(ctx: &Context, order: &Order) -> Result<Lines, Failure> {
    let start = |number| ctx.child(CHILD, (order.clone(), number)).id(order.child_id(number));
    let results = try_join_all((0..order.size).map(start)).await?;
    let mut notes: Vec<_> = std::iter::from_fn(|| ctx.try_receive(NOTE)).collect();
    if notes.len() != results.len() {
        return Err(Failure::new(format_args!("the children's signals were {notes:?}")));
    }
    notes.sort_unstable();
    Ok(notes.iter().zip(results).flat_map(|(note, result)| [note.to_string(), result]).collect())
}

async fn child(ctx: Context, (order, number): (Order, u32)) -> Result<String, Failure> {
    ctx.signal(&order.id, NOTE, number).await?;
    Ok(perform(&ctx, task(&order, number)).await)
}

async fn relay(ctx: Context, order: Order, mut lines: Lines) -> Result<Lines, Failure> {
    let step = lines.len() as u32 / 2;
    let task = Task { after: lines.last().cloned(), ..task(&order, step) };
    lines.push(ctx.receive(NOTE).await?.to_string());
    lines.push(perform(&ctx, task).await);
    if step + 1 == order.size {
        return Ok(lines);
    }
    ctx.continue_as_new(RELAY, (order, lines)).await
}

async fn saga(ctx: &Context, order: &Order) -> Result<Lines, Failure> {
    let reserved = perform(&ctx.shielded(), task(order, 0)).await;
    let waited = ctx.sleep(AGES).await;
    let released = perform(&ctx.shielded(), Task { after: Some(reserved), ..task(order, 1) }).await;
    waited.map(|()| vec![released])
}

async fn recalled(ctx: &Context, order: &Order) -> Result<Lines, Failure> {
    let child = ctx.child(DEPENDANT, (order.clone(), 0)).id(order.child_id(0)).start().await?;
    let (_, stopped) = join(child, perform(ctx, task(order, 1))).await;
    perform(&ctx.shielded(), Task { after: Some(stopped), ..task(order, 2) }).await;
    Err(ctx.cancelled().await)
}

async fn terminated(ctx: &Context, order: &Order) -> Result<Lines, Failure> {
    let fates = [OnParentClose::Terminate, OnParentClose::Cancel, OnParentClose::Abandon];
    let children = (0..).zip(fates).map(|(number, fate)| {
        let child = ctx.child(DEPENDANT, (order.clone(), number));
        child.id(order.child_id(number)).on_parent_close(fate)
    });
    try_join_all(children).await
}

/// Takes its step once it is signalled or cancelled.
async fn dependant(ctx: Context, (order, step): (Order, u32)) -> Result<String, Failure> {
    let woken = ctx.receive(NOTE).await;
    let line = perform(&ctx.shielded(), task(&order, step)).await;
    woken.map(|_| line)
}

async fn doomed(ctx: Context, order: Order) -> Result<Lines, Failure> {
    Err(Failure::new(perform(&ctx, task(&order, order.size)).await))
}

/// A patch that gives the wrong answer on replay makes the run diverge.
async fn upgraded(ctx: &Context, order: &Order, patches: Patches) -> Result<Lines, Failure> {
    let mut lines = Lines::new();
    for step in 0..order.size {
        for &patch in patches {
            if ctx.patched(patch) {
                ctx.side_effect(patch, move || step).await;
            }
        }
        lines.push(perform(ctx, task(order, step)).await);
    }
    Ok(lines)
}

async fn forked(ctx: &Context, order: &Order) -> Result<Lines, Failure> {
    let shared = perform(ctx, task(order, 0)).await;
    let step = ctx.receive(NOTE).await?;
    let own = perform(ctx, Task { after: Some(shared.clone()), ..task(order, step) }).await;
    Ok(vec![shared, own])
}

fn task(order: &Order, step: u32) -> Task {
    let conduct = match (order.kind, step) {
        (Kind::Retries, 0) => Conduct::Flaky,
        (Kind::Retries, _) => Conduct::AlwaysFails,
        (Kind::Timeout, _) => Conduct::Late,
        (Kind::AtMostOnce, _) => Conduct::AtMostOnce,
        (Kind::Callback, _) => Conduct::AwaitsCallback,
        (Kind::Polling, _) => Conduct::IsPolled,
        (Kind::Queued, _) => Conduct::Queues,
        (Kind::Recalled, 1) => Conduct::AwaitsCancel,
        (Kind::Repaired, _) => Conduct::AwaitsOperator,
        _ => Conduct::Succeeds,
    };
    Task { order: order.id.clone(), step, conduct, after: None, not_before: None }
}

async fn perform(ctx: &Context, task: Task) -> String {
    let activity = match task.conduct {
        Conduct::AwaitsCallback => CALLED_BACK,
        Conduct::IsPolled => POLLED,
        _ => WORK,
    };
    let policy = task.policy();
    ctx.call(activity, task).policy(policy).await.unwrap_or_else(|failure| failure.to_string())
}
