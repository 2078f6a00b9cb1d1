//! Takes orders in the service's own SQLite database, and debits each exactly once.
//!
//! ```sh
//! cargo run --release --all-features --example orders -- --db shop.db --store data --orders 1000
//! ```
//!
//! Kill it at any moment, and run it again. Every order ends up with one row in `ledger`, though
//! that table has no unique constraint.

use std::path::PathBuf;

use clap::Parser;
use musher::sql::Database;
use musher::{Activity, Client, Engine, Error, Filter, StallKind, Workflow};
use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};

const ORDER: Workflow<i64, ()> = Workflow::new("order");
const DEBIT: Activity<i64, ()> = Activity::new("debit");

#[derive(Parser)]
struct Options {
    /// The service's SQLite file
    #[arg(long)]
    db: PathBuf,
    /// Musher's folder, or a postgres:// URL
    #[arg(long)]
    store: PathBuf,
    /// How many orders there are to be in all
    #[arg(long)]
    orders: i64,
}

#[tokio::main]
pub(crate) async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::parse();
    let pool = open_database(options.db).await?;
    let database = Database::new(pool.clone()).await?;
    let engine = Engine::builder()
        .workflow(ORDER, |ctx, order| ctx.call(DEBIT, order))
        .transactional(&database, DEBIT, async |_, tx, order| {
            sqlx::query("INSERT INTO ledger VALUES ($1)").bind(order).execute(tx).await?;
            Ok(())
        })
        .open(&options.store)?;

    let taken: i64 = sqlx::query_scalar("SELECT count(*) FROM orders").fetch_one(&pool).await?;
    for _ in taken..options.orders {
        let mut tx = pool.begin().await?;
        let insert = sqlx::query_scalar("INSERT INTO orders DEFAULT VALUES RETURNING id");
        let order: i64 = insert.fetch_one(&mut *tx).await?;
        database.start(&mut tx, engine.launch(ORDER, format!("order-{order}"), order)).await?;
        tx.commit().await?;
    }

    database.deliver(&engine).await?;
    await_orders(&engine).await?;
    let debits: i64 = sqlx::query_scalar("SELECT count(*) FROM ledger").fetch_one(&pool).await?;
    println!("{} orders, {debits} debits", taken.max(options.orders));
    Ok(())
}

/// SQLite has one writer at a time, and with one connection they wait in order.
async fn open_database(path: PathBuf) -> sqlx::Result<SqlitePool> {
    let file = SqliteConnectOptions::new().filename(path).create_if_missing(true);
    let file = file.journal_mode(SqliteJournalMode::Wal);
    let pool = SqlitePoolOptions::new().max_connections(1).connect_with(file).await?;
    let tables = "CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY);
        CREATE TABLE IF NOT EXISTS ledger (order_id INTEGER NOT NULL);";
    sqlx::raw_sql(tables).execute(&pool).await?;
    Ok(pool)
}

async fn await_orders(client: &Client) -> Result<(), Error> {
    while let Some(run) = client.list(Filter::all().open(), 1).await?.runs.pop() {
        let run = client.handle(ORDER, run.id);
        match run.result().await {
            // Killed five times during one debit, the engine suspects the debit.
            Err(Error::Stalled { stall, .. }) if stall.kind == StallKind::Crashing => {
                run.resume().await?;
            }
            result => result?,
        }
    }
    Ok(())
}
