//! Kills the `orders` example, whose SQLite ledger must end with one row for each order.

#[path = "../../../../../engine/examples/orders.rs"]
mod example;

use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use fastrand::Rng;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, SqliteConnection};
use tokio::runtime::Runtime;

use crate::campaign::Halt;
use crate::ledger::{Verdict, require};
use crate::tally::Tally;

/// The example reads the whole command line, so this variable says that a child is to be it.
const BE_EXAMPLE: &str = "CHAOS_BE_ORDERS";
const PATIENCE: Duration = Duration::from_secs(120);

const ORDERS: &str = "SELECT count(*) FROM orders";
const DEBITED_TWICE: &str = "SELECT count(*) - count(DISTINCT order_id) FROM ledger";
const NEVER_ORDERED: &str =
    "SELECT count(*) FROM ledger WHERE order_id NOT IN (SELECT id FROM orders)";
const NEVER_DEBITED: &str =
    "SELECT count(*) FROM orders WHERE id NOT IN (SELECT order_id FROM ledger)";

pub fn be_example_if_asked() -> Option<ExitCode> {
    env::var_os(BE_EXAMPLE)?;
    let ended = example::main().inspect_err(|error| eprintln!("error: {error}"));
    Some(ended.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

pub fn run(folder: &Path, rng: &mut Rng, tally: &mut Tally) -> Result<(), Halt> {
    await_end(start(folder, 1)?)?;
    let mut books = Books::open(folder)?;
    while !tally.is_complete() {
        let (before, began) = (books.count(ORDERS)?, Instant::now());
        let mut child = start(folder, i64::MAX)?;
        // One kill in four may come during recovery.
        let awaits_work = rng.u8(..4) > 0;
        while awaits_work && books.count(ORDERS)? == before && began.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(2));
        }
        thread::sleep(Duration::from_micros(rng.u64(..60_000)));
        let has_ended = child.try_wait()?.is_some() || began.elapsed() >= PATIENCE;
        child.kill()?;
        child.wait()?;
        judge(has_ended, books.count(DEBITED_TWICE)?, books.count(NEVER_ORDERED)?, 0)?;
        tally.count(if books.count(NEVER_DEBITED)? > 0 {
            "kills with orders open"
        } else {
            "kills with none"
        });
        tally.count_round();
    }
    let orders = books.count(ORDERS)?;
    await_end(start(folder, orders)?)?;
    (0..orders).for_each(|_| tally.count_workflow());
    let (twice, unordered) = (books.count(DEBITED_TWICE)?, books.count(NEVER_ORDERED)?);
    Ok(judge(false, twice, unordered, books.count(NEVER_DEBITED)?)?)
}

fn judge(has_stopped: bool, twice: i64, unordered: i64, undebited: i64) -> Verdict {
    require!(!has_stopped, Progress, "the example stopped taking orders");
    require!(twice == 0, NoRepeats, "{twice} debits are repeats");
    require!(unordered == 0, Bank, "{unordered} debits have no order");
    require!(undebited == 0, Bank, "{undebited} orders were never debited");
    Ok(())
}

fn start(folder: &Path, orders: i64) -> std::io::Result<Child> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["--db", "shop.db", "--store", "store", "--orders", &orders.to_string()]);
    command.env(BE_EXAMPLE, "").current_dir(folder).stdout(Stdio::null()).spawn()
}

fn await_end(mut child: Child) -> Result<(), Halt> {
    let began = Instant::now();
    while child.try_wait()?.is_none() && began.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(10));
    }
    child.kill()?;
    Ok(judge(!child.wait()?.success(), 0, 0, 0)?)
}

struct Books {
    runtime: Runtime,
    connection: SqliteConnection,
}

impl Books {
    fn open(folder: &Path) -> anyhow::Result<Self> {
        let runtime = Runtime::new()?;
        let file = SqliteConnectOptions::new().filename(folder.join("shop.db"));
        Ok(Self { connection: runtime.block_on(file.connect())?, runtime })
    }

    fn count(&mut self, query: &'static str) -> anyhow::Result<i64> {
        Ok(self.runtime.block_on(sqlx::query_scalar(query).fetch_one(&mut self.connection))?)
    }
}
