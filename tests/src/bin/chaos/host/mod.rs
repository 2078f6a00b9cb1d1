//! The child process: a service that hosts the engine for one life.

pub mod client;
mod conversations;
mod early_reply;
mod watched_store;
mod witness;

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::RecvTimeoutError;
use musher::store::{MemoryStore, Store, restore, verify};
use musher::{Client, Engine, Error, Filter, RunInfo, StallKind, Status};
use musher_storage::SledStore;

use early_reply::EarlyReply;
use watched_store::WatchedStore;
use witness::{install, within};
pub use witness::{reach, tell};

use crate::ledger::{Entry, Inventory};
use crate::plan::{Moment, PATIENCE, Plan};
use crate::setup::Plant;
use crate::workload::{EPHEMERAL, service};

pub const STORE_FOLDER: &str = "store";
const CLIENTS: usize = 16;
const PATROL: Duration = Duration::from_millis(20);

pub fn live(plan: &Plan) -> anyhow::Result<()> {
    install(plan)?;
    if let Err(error) = serve(plan) {
        report(&error);
    }
    Ok(())
}

fn serve(plan: &Plan) -> Result<(), Error> {
    let store = within(Moment::Opening, || open_store(plan))?;
    tell(&Entry::Recovered(Inventory::take(&*store)?));
    if !plan.store_only {
        run_engine(plan, store.clone())?;
    }
    tell(&Entry::Verified(verify(&*store).err().map(|error| error.to_string())));
    Ok(())
}

fn run_engine(plan: &Plan, store: Arc<dyn Store>) -> Result<(), Error> {
    let mut store: Arc<dyn Store> = Arc::new(WatchedStore::new(store, plan.setup.plant));
    if plan.setup.plant == Some(Plant::EarlyReply) {
        store = EarlyReply::over(store);
    }

    let engine = service(plan.setup, plan.build).open_store(store)?;
    for errand in plan.errands.iter().filter(|errand| errand.resumed && !errand.judged) {
        client::report_found(&engine, errand)?;
    }
    run_errands(&engine, plan)?;
    await_retention(&engine)?;
    engine.shutdown(PATIENCE).map(drop)
}

fn open_store(plan: &Plan) -> Result<Arc<dyn Store>, Error> {
    Ok(Arc::new(SledStore::open_with(plan.disk.join(STORE_FOLDER), plan.setup.store_options())?))
}

fn run_errands(engine: &Engine, plan: &Plan) -> Result<(), Error> {
    let (queue, waiting) = crossbeam_channel::unbounded();
    plan.errands.iter().for_each(|errand| _ = queue.send(errand));
    let run = |errand| client::run(engine, errand, plan.faults.capacity.is_some());
    let (busy, all_done) = crossbeam_channel::bounded::<()>(0);
    thread::scope(|scope| {
        for busy in vec![busy; CLIENTS] {
            scope.spawn(|| {
                let _busy = busy;
                let outcome = waiting.try_iter().try_for_each(run);
                outcome.unwrap_or_else(|error| report(&error));
            });
        }
        if let Some(file) = &plan.backup {
            scope.spawn(|| back_up(engine, file).unwrap_or_else(|error| report(&error)));
        }
        while all_done.recv_timeout(PATROL) == Err(RecvTimeoutError::Timeout) {
            pardon_suspects(engine, |_| false)?;
        }
        Ok(())
    })
}

/// Takes a backup while the clients are at work, and tells the ledger what it restores to.
fn back_up(engine: &Engine, file: &Path) -> Result<(), Error> {
    thread::sleep(PATROL);
    tell(&Entry::BackingUp);
    engine.backup(file).wait()?;
    let copy = MemoryStore::new();
    restore(file, &copy)?;
    tell(&Entry::BackedUp(Inventory::take(&copy)?));
    Ok(())
}

/// The engine stalls a run that keeps being present at crashes. Here that is only bad luck.
pub fn pardon_suspects(engine: &Client, may_stall: fn(&RunInfo) -> bool) -> Result<(), Error> {
    for run in engine.list(Filter::all().status(Status::Stalled), CLIENTS).wait()?.runs {
        if run.stall == Some(StallKind::Crashing) {
            match engine.by_id(&run.id).resume().wait() {
                // Its client has ended it meanwhile.
                Err(Error::WrongStatus { .. } | Error::NotFound(_)) => {}
                resumed => resumed.map(|()| tell(&Entry::Pardoned))?,
            }
        } else if !may_stall(&run) {
            tell(&Entry::Surprised(format!("a run stalled: {run:?}")));
        }
    }
    Ok(())
}

fn await_retention(engine: &Engine) -> Result<(), Error> {
    while !engine.list(Filter::all().workflow(EPHEMERAL.name()), 1).wait()?.runs.is_empty() {
        engine.health()?;
        thread::sleep(PATROL);
    }
    Ok(())
}

/// The ledger decides whether the disk's state excuses a stop.
fn report(error: &Error) {
    tell(&match error {
        Error::Stopped(_) | Error::OutcomeUnknown(_) | Error::Store(_) => {
            Entry::Stopped(error.to_string())
        }
        _ => Entry::Surprised(error.to_string()),
    });
}
