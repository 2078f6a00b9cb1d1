//! One run for each kind of stall, to see how the console explains them and to try the remedies.
//!
//! ```sh
//! cargo run --example stalls
//! ```
//!
//! Each run's id is its kind. `crashing` ends the program until it is stalled, so start that again
//! each time that it dies. Three others stall by the first of those restarts.
//!
//! Some runs need a look although they have not stalled. `late` has a result that reached no code,
//! `unread` has ended with a signal unread, and `second` is queued behind `first`, which has a stream.

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use musher::{Activity, Context, Engine, Failure, Limits, OnInterrupt, Policy, Queue, Retry};
use musher::{Signal, Stream, Workflow};
use musher_console::{Console, Listener};

const TROUBLE: Workflow<String, ()> = Workflow::new("trouble");
const COUNT: Activity<f64, u32> = Activity::new("count");
const HANG: Activity<(), ()> = Activity::new("hang");
const CRASH: Activity<(), ()> = Activity::new("crash");
const SLOW_CHARGE: Activity<(), String> = Activity::new("slow_charge");
const PAY: Workflow<(), ()> = Workflow::new("pay");
const SYNC: Workflow<(), ()> = Workflow::new("sync");
const PROGRESS: Stream<String> = Stream::new("progress");
const GO_ON: Signal<()> = Signal::new("go_on");
const NOTE: Signal<String> = Signal::new("note");
const KINDS: [&str; 10] = [
    "panicked",
    "diverged",
    "unregistered",
    "undecodable",
    "invalid_call",
    "foreign_future",
    "blocked",
    "history_full",
    "interrupted",
    "crashing",
];

#[derive(Parser)]
struct Options {
    #[arg(long, default_value = "stalls-data")]
    store: PathBuf,
    #[arg(long, default_value = "127.0.0.1:3000")]
    listen: String,
}

async fn trouble(ctx: Context, kind: String, is_first_start: bool) -> Result<(), Failure> {
    match &*kind {
        "panicked" => unreachable!("this order has no lines"),
        "diverged" | "undecodable" if is_first_start => {
            ctx.call(COUNT, 1.0).await?;
            ctx.sleep(Duration::from_secs(4)).await?;
        }
        "diverged" => _ = ctx.call(COUNT, 2.0).await?,
        "undecodable" => _ = ctx.call(Activity::<f64, String>::new("count"), 1.0).await?,
        "unregistered" => ctx.call(Activity::<(), ()>::new("missing"), ()).await?,
        "invalid_call" => _ = ctx.call(COUNT, f64::NAN).await?,
        "foreign_future" => {
            let (_sender, receiver) = tokio::sync::oneshot::channel::<()>();
            receiver.await?;
        }
        "blocked" => std::thread::sleep(Duration::from_secs(5)),
        "history_full" => loop {
            ctx.call(COUNT, 1.0).await?;
        },
        "interrupted" => ctx.call(HANG, ()).await?,
        _ => {
            ctx.sleep(Duration::from_secs(1)).await?;
            ctx.call(CRASH, ()).await?;
        }
    }
    Ok(())
}

async fn pay(ctx: Context, (): ()) -> Result<(), Failure> {
    let charge = ctx.call(SLOW_CHARGE, ()).retry(Retry::attempts(1));
    charge.timeout(Duration::from_millis(100)).await.map(drop)
}

async fn sync(ctx: Context, (): ()) -> Result<(), Failure> {
    ctx.emit(PROGRESS, &"Copied 40 rows.".into());
    ctx.receive(GO_ON).await
}

fn start_others(engine: &Engine) -> Result<(), musher::Error> {
    let late = engine.start(PAY, "late", ()).wait()?;
    // Its result must come before `crashing` ends the program.
    while late.history().wait()?.dropped_outcomes().is_empty() {
        std::thread::sleep(Duration::from_millis(50));
    }
    let unread = engine.start(SYNC, "unread", ()).wait()?;
    unread.signal(NOTE, "call me back".into()).wait()?;
    unread.signal(GO_ON, ()).wait()?;
    for id in ["first", "second"] {
        engine.launch(SYNC, id, ()).queue("sync").start().wait()?;
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Options { store, listen } = Options::parse();
    let (is_first_start, mut limits) = (!store.exists(), Limits::default());
    (limits.history_events, limits.history_hint) = (100, 50);
    let engine = Engine::builder()
        .limits(limits)
        .workflow(TROUBLE, move |ctx, kind| trouble(ctx, kind, is_first_start))
        .activity(COUNT, |_, _| Ok(1))
        .activity(HANG, move |attempt, ()| {
            attempt.sleep(Duration::from_secs(if is_first_start { 3600 } else { 0 }))
        })
        .policy(HANG, Policy::new().on_interrupt(OnInterrupt::Stall))
        .activity(CRASH, |_, ()| std::process::abort())
        .workflow(PAY, pay)
        .activity(SLOW_CHARGE, |attempt, ()| {
            // The bank answers only after the timeout.
            _ = attempt.sleep(Duration::from_secs(3600));
            Ok("receipt 17".into())
        })
        .workflow(SYNC, sync)
        .queue(Queue::new("sync").concurrency(1))
        .open(&store)?;
    if is_first_start {
        start_others(&engine)?;
    }
    for kind in KINDS {
        engine.start(TROUBLE, kind, kind.into()).wait()?;
    }
    let listener = Listener::bind(&*listen)?.announce(&store);
    let server = listener.serve(Console::new(engine.client()))?;
    println!("The console is at {}", server.link());
    loop {
        std::thread::park();
    }
}
