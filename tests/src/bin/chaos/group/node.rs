//! The child process: one replica of the service. It takes its instructions from standard input,
//! so that the URL is in no file and on no command line.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{io, panic, thread};

use musher::{Client, Error, Timestamp, Token};
use musher_storage::Error as StoreError;
use serde::{Deserialize, Serialize};

use super::journal::{self, Line, tell, tell_ledger};
use super::{cuts, shifts};
use crate::host::{client, pardon_suspects};
use crate::ledger::Entry;
use crate::plan::{Errand, PATIENCE};
use crate::setup::Setup;
use crate::workload::{CALLBACKS, service};

const PATROL: Duration = Duration::from_millis(500);

static IS_LEAVING: AtomicBool = AtomicBool::new(false);

/// The first line of input.
#[derive(Clone, Serialize, Deserialize)]
pub struct Posting {
    pub url: String,
    pub journal: PathBuf,
    pub setup: Setup,
    pub node: usize,
    pub build: usize,
    pub first_date: Timestamp,
}

/// Each later line. At the end of its input, the node shuts down.
#[derive(Serialize, Deserialize)]
pub enum Instruction {
    Run(Errand),
    /// An order's job has been submitted, perhaps by another node.
    Token(String, Token),
    /// Have no connection to the database for this long.
    Cut(Duration),
}

pub fn serve() -> anyhow::Result<()> {
    let mut lines = io::stdin().lines();
    let posting: Posting = serde_json::from_str(&lines.next().transpose()?.unwrap_or_default())?;
    let Posting { url, journal, setup, node, build, first_date } = posting;
    journal::join(&journal)?;
    panic::set_hook(Box::new(|panic| {
        tell_ledger(&Entry::Panicked(format!("thread {:?} {panic}", thread::current().name())));
    }));

    let builder = shifts::register(service(setup, 0), build, setup.plant);
    let engine = builder.build_name(format!("build {build} on node {node}")).open(url)?;
    engine.define_schedule(shifts::schedule(first_date, node, setup.plant)).wait()?;
    let client = engine.client();
    thread::spawn(move || patrol(&client));
    for line in lines {
        match serde_json::from_str(&line?)? {
            Instruction::Run(errand) => {
                let client = engine.client();
                thread::spawn(move || run(&client, &errand));
            }
            Instruction::Cut(lasting) => cuts::cut_connections(lasting)?,
            Instruction::Token(order, token) => _ = CALLBACKS.lock().insert(order, token),
        }
    }
    IS_LEAVING.store(true, SeqCst);
    Ok(engine.shutdown(PATIENCE)?)
}

/// A client gets no second try for a failover: the engine must see each call through.
fn run(engine: &Client, errand: &Errand) {
    let order = errand.order.id.clone();
    let is_taken_up = errand.resumed && !errand.judged;
    let found = if is_taken_up { client::report_found(engine, errand) } else { Ok(()) };
    match found.and_then(|()| client::run(engine, errand, false)) {
        Ok(()) => tell(&Line::Done(order)),
        Err(error @ Error::Store(StoreError::Database { .. })) => {
            tell(&Line::Deferred { order, why: error.to_string() });
        }
        Err(error) => report(&order, &error),
    }
}

fn patrol(engine: &Client) {
    loop {
        thread::sleep(PATROL);
        match pardon_suspects(engine, shifts::is_ahead_of_its_build) {
            Ok(()) | Err(Error::Store(StoreError::Database { .. })) => {}
            Err(error) => return report("the patrol", &error),
        }
    }
}

fn report(who: &str, error: &Error) {
    if !(IS_LEAVING.load(SeqCst) && matches!(error, Error::ShutDown | Error::OutcomeUnknown(_))) {
        tell_ledger(&Entry::Surprised(format!("`{who}` was told: {error}")));
    }
}
