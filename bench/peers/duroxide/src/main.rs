//! duroxide's side of the comparison. `bench/README.md` gives the line protocol.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use duroxide::providers::sqlite::SqliteProvider;
use duroxide::runtime::registry::ActivityRegistry;
use duroxide::runtime::{Runtime, RuntimeOptions};
use duroxide::{
    ActivityContext, Client, EventKind, OrchestrationContext, OrchestrationRegistry,
    OrchestrationStatus,
};
use serde_json::Value;
use tokio::sync::oneshot;

/// The client can only poll, and many pollers starve the dispatchers. So a workflow hints that it
/// is about to commit, and only then does its caller begin to poll.
static HINTS: LazyLock<Mutex<HashMap<String, oneshot::Sender<()>>>> = LazyLock::new(Mutex::default);

fn hint(ctx: &OrchestrationContext) {
    if let Some(waiter) = HINTS.lock().unwrap().remove(&ctx.instance_id()) {
        _ = waiter.send(());
    }
}

async fn chain_workflow(ctx: OrchestrationContext, input: String) -> Result<String, String> {
    let (value, steps) = input.split_once(' ').unwrap();
    let mut value = value.to_owned();
    for _ in 0..steps.parse::<u64>().unwrap() {
        value = ctx.schedule_activity("step", value).await?;
    }
    hint(&ctx);
    Ok(value)
}

async fn order_workflow(ctx: OrchestrationContext, input: String) -> Result<String, String> {
    let (steps, order) = input.split_once(' ').unwrap();
    let mut order = order.to_owned();
    for _ in 0..steps.parse::<u64>().unwrap() {
        order = ctx.schedule_activity("change", order).await?;
    }
    hint(&ctx);
    Ok(order)
}

async fn change(_: ActivityContext, order: String) -> Result<String, String> {
    let add_one = |number: &mut Value| *number = (number.as_u64().unwrap() + 1).into();
    let mut order: Value = serde_json::from_str(&order).unwrap();
    add_one(&mut order["steps"]);
    order["items"].as_array_mut().unwrap().iter_mut().for_each(|it| add_one(&mut it["quantity"]));
    Ok(order.to_string())
}

async fn sleeper(ctx: OrchestrationContext, _: String) -> Result<String, String> {
    hint(&ctx);
    ctx.schedule_timer(Duration::from_secs(3600)).await;
    Ok(String::new())
}

/// Starts a workflow, and gives its id once it has hinted.
async fn start(client: &Client, name: &str, input: String) -> String {
    let id = format!("{:016x}", RandomState::new().hash_one(name));
    let (waiter, hinted) = oneshot::channel();
    HINTS.lock().unwrap().insert(id.clone(), waiter);
    client.start_orchestration(&id, name, input).await.unwrap();
    hinted.await.unwrap();
    id
}

async fn run(client: &Client, name: &str, input: String) -> Value {
    let id = start(client, name, input).await;
    loop {
        match client.get_orchestration_status(&id).await.unwrap() {
            OrchestrationStatus::Running { .. } => tokio::task::yield_now().await,
            OrchestrationStatus::Completed { output, .. } => {
                return serde_json::from_str(&output).unwrap();
            }
            status => panic!("{id}: {status:?}"),
        }
    }
}

async fn chain(client: &Client, value: u64, steps: u64) {
    assert_eq!(run(client, "chain", format!("{value} {steps}")).await, value + steps);
}

async fn order(client: &Client, steps: u64) {
    let input = format!("{steps} {}", std::env::var("PEER_ORDER").unwrap());
    assert_eq!(run(client, "order", input).await["steps"], steps);
}

async fn park(client: &Client) {
    let id = start(client, "sleeper", String::new()).await;
    loop {
        let history = client.read_execution_history(&id, 1).await.unwrap();
        if history.iter().any(|event| matches!(event.kind, EventKind::TimerCreated { .. })) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

async fn serve(client: &Arc<Client>, line: &str) {
    let words: Vec<&str> = line.split(' ').collect();
    let [in_flight, steps, count, seconds] = [1, 2, 3, 4].map(|i| words[i].parse().unwrap());
    let (next, began) = (Arc::new(AtomicU64::new(0)), Instant::now());
    let slot = |client: Arc<Client>, next: Arc<AtomicU64>, verb: String| async move {
        let mut latencies = Vec::new();
        loop {
            let (number, started) = (next.fetch_add(1, Ordering::Relaxed), Instant::now());
            if number >= count || began.elapsed().as_secs() >= seconds {
                return latencies;
            }
            match &*verb {
                "chain" => chain(&client, number, steps).await,
                "order" => order(&client, steps).await,
                _ => park(&client).await,
            }
            latencies.push(started.elapsed().as_secs_f64() * 1e3);
        }
    };
    let slots: tokio::task::JoinSet<_> =
        (0..in_flight).map(|_| slot(client.clone(), next.clone(), words[0].into())).collect();
    let latencies = slots.join_all().await.concat();
    println!("REPLY [{}, {latencies:?}]", began.elapsed().as_secs_f64());
}

#[tokio::main]
async fn main() {
    let url = format!("sqlite:{}/store.db?mode=rwc", std::env::args().nth(1).unwrap());
    let store = Arc::new(SqliteProvider::new(&url, None).await.unwrap());
    // The provider has no options, so it is tuned through its pool. Holding all connections but one
    // serialises its transactions, which otherwise meet SQLITE_BUSY and back off for up to 3 s.
    let mut held = Vec::new();
    for _ in 0..store.get_pool().options().get_max_connections() {
        let mut connection = store.get_pool().acquire().await.unwrap();
        sqlx::query("PRAGMA synchronous = FULL").execute(&mut *connection).await.unwrap();
        held.push(connection);
    }
    held.pop();

    let step = |_: ActivityContext, value: String| async move {
        Ok((value.parse::<u64>().unwrap() + 1).to_string())
    };
    let activities =
        ActivityRegistry::builder().register("step", step).register("change", change).build();
    let workflows = OrchestrationRegistry::builder()
        .register("chain", chain_workflow)
        .register("order", order_workflow)
        .register("sleeper", sleeper)
        .build();
    let mut options = RuntimeOptions::default();
    options.observability.log_level = "error".into();
    options.dispatcher_min_poll_interval = Duration::from_millis(1);
    (options.orchestration_concurrency, options.worker_concurrency) = (1, 1);
    let _runtime = Runtime::start_with_options(store.clone(), activities, workflows, options).await;

    let client = Arc::new(Client::new(store));
    for line in std::io::stdin().lines() {
        serve(&client, &line.unwrap()).await;
    }
    std::process::exit(0);
}
