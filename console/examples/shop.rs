//! A shop that embeds the engine and its console in an axum service.
//!
//! ```sh
//! cargo run --example shop
//! curl -X PUT localhost:3000/orders/order-1 --json '{"item": "sled", "cents": 4200}'
//! ```
//!
//! Then open the link that it prints. An order of 50,000 cents or more waits for the signal
//! `approval`. Kill the shop while it charges a card, and on restart that order waits for a person
//! to decide, since the card may or may not have been charged.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::extract::{self, State};
use axum::routing::put;
use axum::{Json, Router};
use clap::Parser;
use musher::schedule::{Schedule, ScheduledRun, Timetable};
use musher::{
    Activity, Attempt, Client, Context, Engine, Failure, OnInterrupt, Policy, Query, Signal,
    Timestamp, Update, Workflow,
};
use musher_console::{Access, Console, Metrics, Problem, Role};
use serde::{Deserialize, Serialize};

const ORDER: Workflow<Order, String> = Workflow::new("order");
const BASKET: Workflow<Vec<String>, ()> = Workflow::new("basket");
const DELIVERY: Workflow<String, String> = Workflow::new("delivery");
const REPORT: Workflow<ScheduledRun, String> = Workflow::new("report");
const RESERVE: Activity<String, ()> = Activity::new("reserve");
const RELEASE: Activity<String, ()> = Activity::new("release");
const CHARGE: Activity<u64, String> = Activity::new("charge");
const BOOK: Activity<String, String> = Activity::new("book courier");
const APPROVAL: Signal<bool> = Signal::new("approval");
const ADD: Update<String, usize> = Update::new("add");
const STAGE: Query<(), String> = Query::new("stage");

const APPROVAL_CENTS: u64 = 50_000;

#[derive(Parser)]
struct Options {
    #[arg(long, default_value = "shop-data")]
    store: PathBuf,
    #[arg(long, default_value = "127.0.0.1:3000")]
    listen: SocketAddr,
    /// An operator's token for the console. With neither token, one is generated
    #[arg(long)]
    token: Option<String>,
    /// A reader's token for the console
    #[arg(long)]
    read_token: Option<String>,
    /// How many seconds the pretend bank takes over a charge
    #[arg(long, default_value_t = 3)]
    bank_seconds: u64,
}

#[derive(Serialize, Deserialize)]
struct Order {
    item: String,
    cents: u64,
}

async fn order(ctx: Context, Order { item, cents }: Order) -> Result<String, Failure> {
    let stage = ctx.state("reserving");
    stage.on_query(STAGE, |stage, ()| stage.to_string());
    ctx.call(RESERVE, item.clone()).await?;
    let payment = async {
        if cents >= APPROVAL_CENTS {
            stage.set("awaiting approval");
            if !ctx.receive(APPROVAL).await? {
                return Err(Failure::permanent("the order was not approved"));
            }
        }
        stage.set("charging");
        ctx.call(CHARGE, cents).await
    };
    let receipt = match payment.await {
        Ok(receipt) => receipt,
        Err(failure) => {
            ctx.shielded().call(RELEASE, item).await?;
            return Err(failure);
        }
    };
    stage.set("packing");
    ctx.sleep(Duration::from_secs(1)).await?;
    stage.set("delivering");
    let parcel = ctx.child(DELIVERY, item).await?;
    stage.set("done");
    Ok(format!("{parcel}, paid by {receipt}"))
}

/// It never ends, so it begins a new history after every two items.
async fn basket(ctx: Context, items: Vec<String>) -> Result<(), Failure> {
    let (known, items) = (items.len(), ctx.state(items));
    items.on_update(
        ADD,
        |_, item| if item.is_empty() { Err(Failure::new("name the item")) } else { Ok(()) },
        |items, item| {
            items.push(item);
            items.len()
        },
    );
    items.until(move |items| items.len() >= known + 2).await?;
    ctx.continue_as_new(BASKET, items.get()).await
}

async fn delivery(ctx: Context, item: String) -> Result<String, Failure> {
    ctx.call(BOOK, item).await
}

async fn report(_: Context, run: ScheduledRun) -> Result<String, Failure> {
    Ok(format!("the sales of {}", run.ds()))
}

/// It began a fortnight ago and does not catch up, which leaves dates to backfill.
fn nightly_sales() -> Result<Schedule, musher::Error> {
    let start = Timestamp::now() - Duration::from_secs(14 * 24 * 3600);
    let timetable = Timetable::new("0 3 * * *".parse()?, start).catchup(false);
    Ok(Schedule::new("nightly-sales", timetable, REPORT, ()))
}

/// The pretend courier is always busy at first, and has no van for a piano.
fn book(attempt: &Attempt, item: String) -> Result<String, Failure> {
    if attempt.number() == 1 || item == "piano" {
        return Err(Failure::new(format!("the courier has no van for a {item}")));
    }
    Ok(format!("parcel {}", &attempt.idempotency_key()[..8]))
}

fn open_engine(store: &Path, bank_delay: Duration) -> Result<Engine, musher::Error> {
    Engine::builder()
        .build_name(concat!("shop ", env!("CARGO_PKG_VERSION")))
        .workflow(ORDER, order)
        .workflow(BASKET, basket)
        .workflow(DELIVERY, delivery)
        .workflow(REPORT, report)
        .enable_schedules()
        .declare_signal(APPROVAL)
        .activity(RESERVE, |_, _| Ok(()))
        .activity(RELEASE, |_, _| Ok(()))
        .activity(BOOK, book)
        .activity(CHARGE, move |attempt, _| {
            attempt.sleep(bank_delay)?;
            Ok(format!("receipt {}", &attempt.idempotency_key()[..8]))
        })
        .policy(CHARGE, Policy::new().on_interrupt(OnInterrupt::Stall))
        .open(store)
}

/// The order's id is the run's, so a customer who sends it twice orders once.
async fn place_order(
    State(client): State<Client>,
    extract::Path(id): extract::Path<String>,
    Json(order): Json<Order>,
) -> Result<String, Problem> {
    client.start(ORDER, &id, order).await?;
    Ok(format!("{id} is placed\n"))
}

async fn track_order(
    State(client): State<Client>,
    extract::Path(id): extract::Path<String>,
) -> Result<String, Problem> {
    Ok(client.handle(ORDER, id).query(STAGE, ()).await? + "\n")
}

fn choose_access(options: &Options) -> Result<Access, Box<dyn std::error::Error>> {
    if options.token.is_none() && options.read_token.is_none() {
        return Ok(Access::generated(&options.store)?);
    }
    let mut access = Access::new();
    for (role, token) in [(Role::Operator, &options.token), (Role::Reader, &options.read_token)] {
        access = token.iter().try_fold(access, |access, token| access.token(role, token))?;
    }
    Ok(access)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::parse();
    let access = choose_access(&options)?;
    let listener = tokio::net::TcpListener::bind(options.listen).await?;
    let url = format!("http://{}/admin", listener.local_addr()?);
    let link = access.link(&url);

    let metrics = Metrics::install()?;
    let engine = open_engine(&options.store, Duration::from_secs(options.bank_seconds))?;
    engine.define_schedule(nightly_sales()?).await?;
    let console = Console::new(engine.client()).access(access).metrics(metrics);
    let console = console.announce(&options.store, &url)?;
    let app = Router::new()
        .route("/orders/{id}", put(place_order).get(track_order))
        .with_state(engine.client())
        .nest_service("/admin", console.clone().router());

    println!("The console is at {link}");
    let stop = async move {
        _ = tokio::signal::ctrl_c().await;
        console.end_streams();
    };
    musher_console::serve(listener, app, stop).await;
    Ok(engine.shutdown(Duration::from_secs(10))?)
}
