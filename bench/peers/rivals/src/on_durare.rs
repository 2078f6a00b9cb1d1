//! durare, on SQLite or PostgreSQL.

use std::sync::Arc;
use std::time::Duration;

use durare::{
    DurableContext, DurableEngine, PostgresProvider, Result, SqliteProvider, StateProvider,
    WorkflowOptions,
};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};

use crate::{HOUR, Order, Rival, Value};

#[durare::step]
async fn add(ctx: &DurableContext, number: u64) -> Result<u64> {
    Ok(number.changed())
}

#[durare::step]
async fn change(ctx: &DurableContext, order: Order) -> Result<Order> {
    Ok(order.changed())
}

#[durare::workflow]
async fn chain(ctx: DurableContext, input: (u64, u64)) -> Result<u64> {
    let (mut number, steps) = input;
    for _ in 0..steps {
        number = add(&ctx, number).await?;
    }
    Ok(number)
}

#[durare::workflow]
async fn order_chain(ctx: DurableContext, input: (Order, u64)) -> Result<Order> {
    let (mut order, steps) = input;
    for _ in 0..steps {
        order = change(&ctx, order).await?;
    }
    Ok(order)
}

#[durare::workflow]
async fn sleeper(ctx: DurableContext, _input: ()) -> Result<()> {
    ctx.sleep(HOUR).await
}

pub async fn open(store: &str) -> impl Rival {
    let provider: Arc<dyn StateProvider> = if store.starts_with("postgres://") {
        Arc::new(PostgresProvider::connect(store).await.unwrap())
    } else {
        // Its default does not sync each commit. With one connection, none waits in a busy handler.
        let options = SqliteConnectOptions::new()
            .filename(format!("{store}/store.db"))
            .create_if_missing(true)
            .foreign_keys(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full);
        let pool = SqlitePoolOptions::new().max_connections(1).connect_with(options);
        Arc::new(SqliteProvider::from_pool(pool.await.unwrap()))
    };
    DurableEngine::builder(provider).build().await.unwrap()
}

fn fresh_id() -> WorkflowOptions {
    WorkflowOptions::with_id(uuid::Uuid::new_v4().to_string())
}

impl Rival for DurableEngine {
    async fn chain(&self, number: u64, steps: u64) {
        let run = self.start_with(Chain, (number, steps), fresh_id()).await.unwrap();
        assert_eq!(run.await.unwrap(), number + steps);
    }

    async fn order(&self, order: Order, steps: u64) {
        let run = self.start_with(OrderChain, (order, steps), fresh_id()).await.unwrap();
        assert_eq!(run.await.unwrap().count(), steps);
    }

    async fn park(&self) {
        let run = self.start_with(Sleeper, (), fresh_id()).await.unwrap();
        while self.get_workflow_steps(run.id()).await.unwrap().is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}
