//! The side of memable, durare and the `dbos` crate in the comparison. `bench/README.md` gives the
//! line protocol. The arguments are the engine's name, and its folder or PostgreSQL URL.

mod on_dbos;
mod on_durare;
mod on_memable;
mod value;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use value::{Order, Value};

const HOUR: Duration = Duration::from_secs(3600);

trait Rival: Send + Sync + 'static {
    /// Runs a workflow of this many steps to its end, and checks its result.
    fn chain(&self, number: u64, steps: u64) -> impl Future<Output = ()> + Send;

    fn order(&self, order: Order, steps: u64) -> impl Future<Output = ()> + Send;

    /// Starts a workflow that sleeps, and waits until that is recorded.
    fn park(&self) -> impl Future<Output = ()> + Send;
}

async fn serve(rival: impl Rival) {
    let rival = Arc::new(rival);
    for line in std::io::stdin().lines().map(Result::unwrap) {
        let words: Vec<&str> = line.split(' ').collect();
        let [in_flight, steps, count, seconds] = [1, 2, 3, 4].map(|i| words[i].parse().unwrap());
        let (next, began) = (Arc::new(AtomicU64::new(0)), Instant::now());
        let slot = |_| {
            let (rival, next, verb) = (rival.clone(), next.clone(), words[0].to_owned());
            async move {
                let mut latencies = Vec::new();
                loop {
                    let (number, started) = (next.fetch_add(1, Ordering::Relaxed), Instant::now());
                    if number >= count || began.elapsed().as_secs() >= seconds {
                        return latencies;
                    }
                    match &*verb {
                        "chain" => rival.chain(number, steps).await,
                        "order" => rival.order(Order::sample(), steps).await,
                        _ => rival.park().await,
                    }
                    latencies.push(started.elapsed().as_secs_f64() * 1e3);
                }
            }
        };
        let slots: tokio::task::JoinSet<_> = (0..in_flight).map(slot).collect();
        let latencies = slots.join_all().await.concat();
        println!("REPLY [{}, {latencies:?}]", began.elapsed().as_secs_f64());
    }
    std::process::exit(0);
}

#[tokio::main]
async fn main() {
    let [name, store] = [1, 2].map(|place| std::env::args().nth(place).unwrap());
    match &*name {
        "memable" => serve(on_memable::open(&store).await).await,
        "durare" => serve(on_durare::open(&store).await).await,
        _ => serve(on_dbos::open(&store).await).await,
    }
}
