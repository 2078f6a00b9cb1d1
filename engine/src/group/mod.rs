//! Engines that share a PostgreSQL store.
//!
//! Each partition that this engine holds has a core and driver of its own, just as a whole sled
//! store has. The [`keeper`] claims and gives up partitions. The [`exchange`] takes every call to
//! the engine that holds its run, and sends it again if that changes before it is answered.

mod bell;
mod callers;
mod exchange;
mod health;
mod host;
mod keeper;
mod routes;
mod switchboard;
mod wire;

use std::sync::{Arc, Weak};

use musher_storage::Partition;
use musher_storage::postgres::{Member, PostgresStore};

use self::bell::Bell;
use self::exchange::Exchange;
use self::keeper::Keeper;
use crate::client::Link;
use crate::runtime::{Crew, HostRuntime, Reader, spawn};
use crate::setup::Registry;
use crate::{Client, Engine, Error, Limits};

pub(crate) fn join(
    url: &str,
    mut registry: Registry,
    runtime: HostRuntime,
) -> Result<Engine, Error> {
    share_out(&mut registry.limits)?;
    let (store, registry) = (Arc::new(PostgresStore::open(url)?), Arc::new(registry));
    store.check_encoding()?;
    store.check_filled()?;
    let bell = Arc::new(Bell::default());
    let ringer = bell.clone();
    let mut member = Member::new(&store, move |news| ringer.announce(news));
    member.join(!registry.is_client)?;

    let reader = Reader::start(store.clone())?;
    let mut crew = Crew::start(registry, runtime, reader.reads())?;
    let exchange = Exchange::start(&crew, &member, bell.clone())?;
    crew.group = Some(Arc::downgrade(&exchange) as Weak<dyn Link>);
    let (held, alive) = crossbeam_channel::bounded::<()>(0);
    let keeper = Keeper::new(member, exchange.clone(), crew, bell.clone());
    spawn("keeper", move || {
        keeper.run();
        store.abandon();
        drop((reader, held));
    })?;
    let client = Client::new(exchange.clone());
    Ok(Engine::new(client, alive, move |until| {
        exchange.close(Error::ShutDown);
        bell.ask_to_leave(until);
    }))
}

/// Each partition's core gets an equal part of the limits on memory.
fn share_out(limits: &mut Limits) -> Result<(), Error> {
    if limits.name_bytes > PostgresStore::NAME_BYTES_MAX {
        return Err(Error::Invalid(format!(
            "`Limits::name_bytes` is {}, but PostgreSQL can index at most {}; lower it",
            limits.name_bytes,
            PostgresStore::NAME_BYTES_MAX
        )));
    }
    for limit in [&mut limits.resident_runs, &mut limits.busy_runs, &mut limits.async_attempts] {
        *limit = limit.div_ceil(Partition::COUNT);
    }
    Ok(())
}
