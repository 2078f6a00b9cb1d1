//! The run that keeps the latest events of an asset or an alias, and an asset's state store.

use std::collections::BTreeMap;

use musher::{Client, Context, Error, Failure, Filter, Launch, Pending, Query, Reuse, RunHandle};
use musher::{Signal, Timestamp, Update, Workflow};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Asset, Condition, Event, Events, HISTORY_EVENTS_MAX, key_of};
use crate::dag::run::contract::StoreChange;

pub(super) const LOG: Workflow<Log, ()> = Workflow::new("musher.dag.asset");
/// With no event, it only has the run look at the length of its history.
const RECORD: Signal<Option<Event>> = Signal::new("record");
const EVENTS: Query<Window, Vec<Event>> = Query::new("events");
const CHANGE: Update<StoreChange, ()> = Update::new("change");
const STORED: Query<String, Option<Value>> = Query::new("stored");

const URI_LABEL: &str = "asset_uri";
const STORE_BYTES_MAX: usize = 16 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Log {
    events: Events,
    /// Each value is the text of its JSON.
    store: BTreeMap<String, Value>,
}

/// Which events are wanted.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::dag::airflow) struct Window {
    pub(in crate::dag::airflow) after: Option<Timestamp>,
    pub(in crate::dag::airflow) before: Option<Timestamp>,
    pub(in crate::dag::airflow) is_newest_first: bool,
    pub(in crate::dag::airflow) limit: Option<usize>,
}

pub(super) async fn keep(ctx: Context, log: Log) -> Result<(), Failure> {
    // It holds data, so it does not give way to cancellation.
    let ctx = ctx.shielded();
    let log = ctx.state(log);
    log.on_query(EVENTS, Log::events);
    log.on_query(STORED, |log, key| log.store.get(&key).cloned());
    log.on_update(CHANGE, Log::check, |log, change| match change {
        StoreChange::Set(key, value) => _ = log.store.insert(key, value),
        StoreChange::Remove(key) => _ = log.store.remove(&key),
        StoreChange::Clear => log.store.clear(),
    });
    loop {
        let first = ctx.receive(RECORD).await?;
        for event in
            std::iter::once(first).chain(std::iter::from_fn(|| ctx.try_receive(RECORD))).flatten()
        {
            log.change(|log| log.events.add(event, |_, _| true));
        }
        if ctx.history_length() >= HISTORY_EVENTS_MAX || ctx.should_continue_as_new() {
            return ctx.continue_as_new(LOG, log.get()).await;
        }
    }
}

impl Log {
    fn events(&self, Window { after, before, is_newest_first, limit }: Window) -> Vec<Event> {
        let span = after.unwrap_or(Timestamp::EPOCH)..=before.unwrap_or(Timestamp::MAX);
        let events = self.events.iter().filter(|event| span.contains(&event.timestamp));
        let limit = limit.unwrap_or(usize::MAX);
        match is_newest_first {
            true => events.rev().take(limit).cloned().collect(),
            false => events.take(limit).cloned().collect(),
        }
    }

    fn check(&self, change: &StoreChange) -> Result<(), Failure> {
        let StoreChange::Set(key, value) = change else { return Ok(()) };
        let entries = self.store.iter().filter(|(other, _)| *other != key).chain([(key, value)]);
        let size = |(key, value): (&String, &Value)| key.len() + value.as_str().map_or(0, str::len);
        if entries.map(size).sum::<usize>() <= STORE_BYTES_MAX {
            return Ok(());
        }
        Err(Failure::permanent(format!(
            "with `{key}`, the asset's state would be over {STORE_BYTES_MAX} bytes; delete some keys, or write it to a file"
        )))
    }
}

fn asset_id(name: &str) -> String {
    format!("asset:{}", key_of(name))
}

fn alias_id(name: &str) -> String {
    format!("asset-alias:{}", key_of(name))
}

fn open(client: &Client, id: String) -> Launch<'_, ()> {
    client.launch(LOG, id, Log::default()).reuse(Reuse::IfFinished)
}

fn open_asset<'a>(client: &'a Client, asset: &Asset) -> Launch<'a, ()> {
    open(client, asset_id(&asset.name)).label(URI_LABEL, key_of(&asset.uri))
}

/// Sends an event to the logs of its asset and its aliases.
pub(super) fn record(client: &Client, event: &Event, key: &str) -> Vec<Pending<RunHandle<()>>> {
    let logs = event.aliases.iter().map(|alias| open(client, alias_id(alias)));
    let logs = logs.chain([open_asset(client, &event.asset)]);
    logs.map(|log| log.signal_once(RECORD, Some(event.clone()), key).start()).collect()
}

/// The events of an asset, by its name or its URI, or of an alias.
pub(in crate::dag::airflow) async fn events(
    client: &Client,
    of: &Condition,
    window: Window,
) -> Result<Vec<Event>, Error> {
    let id = match of {
        Condition::Name(name) => Some(asset_id(name)),
        Condition::Alias(name) => Some(alias_id(name)),
        Condition::Uri(uri) => {
            let filter = Filter::all().workflow(LOG.name()).label(URI_LABEL, key_of(uri));
            client.list(filter, 1).await?.runs.pop().map(|run| run.id)
        }
        Condition::All(_) | Condition::Any(_) => None,
    };
    let Some(id) = id else { return Ok(Vec::new()) };
    or_nothing(client.handle(LOG, id).query(EVENTS, window).await)
}

/// The asset as its latest event has it.
pub(super) fn asset(client: &Client, wanted: &Condition) -> Pending<Option<Asset>> {
    let (asker, wanted) = (client.clone(), wanted.clone());
    client.in_steps(async move {
        let latest = Window { is_newest_first: true, limit: Some(1), ..Window::default() };
        Ok(events(&asker, &wanted, latest).await?.pop().map(|event| event.asset))
    })
}

pub(in crate::dag::airflow) async fn stored(
    client: &Client,
    asset: &Asset,
    key: String,
) -> Result<Option<Value>, Error> {
    or_nothing(client.handle(LOG, asset_id(&asset.name)).query(STORED, key).await)
}

pub(in crate::dag::airflow) async fn change(
    client: &Client,
    asset: &Asset,
    change: StoreChange,
) -> Result<(), Error> {
    open_asset(client, asset).signal(RECORD, None).start().await?.update(CHANGE, change).await
}

fn or_nothing<T: Default>(answer: Result<T, Error>) -> Result<T, Error> {
    match answer {
        Err(Error::NotFound(_)) => Ok(T::default()),
        answer => answer,
    }
}
