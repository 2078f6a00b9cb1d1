//! Engines that share a PostgreSQL store.
//!
//! Each partition that this engine holds has a shard and a driver of its own, just as a whole sled
//! store has. The [`membership`] thread renews the lease, and claims and gives up partitions.

mod host;
mod membership;
mod wakeup;

use std::sync::{Arc, Weak};

use musher_storage::Partition;
use musher_storage::postgres::{Member, PostgresStore};

use self::membership::Membership;
use self::wakeup::Wakeup;
use crate::client::Client;
use crate::model::{Error, Limits};
use crate::request::Link;
use crate::route::{Health, Router};
use crate::runtime::{Engine, HostRuntime, Reader, Resources, spawn};
use crate::service::Service;

pub(crate) fn join(url: &str, service: Service, runtime: HostRuntime) -> Result<Engine, Error> {
    let store = Arc::new(PostgresStore::open(url)?);
    store.check_encoding()?;
    store.check_filled()?;
    let wakeup = Arc::new(Wakeup::default());
    let listener = wakeup.clone();
    let mut member = Member::new(&store, move |news| listener.announce(news));
    member.join(!service.registry.is_client)?;

    let reader = Reader::start(store.clone())?;
    let mut resources = Resources::start(service, runtime, reader.reads(), true)?;
    let (health, carrier) = (Health::new(member.lease(), member.silence().into()), wakeup.clone());
    let router = Router::start(&resources, member.id(), health, move || carrier.wake())?;
    resources.group = Some(Arc::downgrade(&router) as Weak<dyn Link>);
    let (held, alive) = crossbeam_channel::bounded::<()>(0);
    let membership = Membership::new(member, router.clone(), resources, wakeup.clone());
    spawn("membership", move || {
        membership.run();
        store.abandon();
        drop((reader, held));
    })?;
    let client = Client::new(router.clone());
    Ok(Engine::new(client, alive, move |until| {
        router.close(Error::ShutDown);
        wakeup.ask_to_leave(until);
    }))
}

/// Each partition's shard gets an equal part of the limits on memory.
pub(crate) fn share_out(limits: &mut Limits) -> Result<(), Error> {
    if limits.name_bytes > PostgresStore::NAME_BYTES_MAX {
        return Err(Error::Invalid(format!(
            "`Limits::name_bytes` is {}, but PostgreSQL can index at most {}; lower it",
            limits.name_bytes,
            PostgresStore::NAME_BYTES_MAX
        )));
    }
    for limit in [&mut limits.resident_runs, &mut limits.busy_runs] {
        *limit = limit.div_ceil(Partition::COUNT);
    }
    Ok(())
}
