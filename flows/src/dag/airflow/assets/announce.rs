//! Turning a task's outlets into events, and delivering those.

use musher::{Attempt, Client, Error, Failure, Timestamp};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Asset, Condition, Event, Source, find_among, log, queue};
use crate::dag::airflow::runs::{Details, Entry, run_id};
use crate::dag::run::contract::Announcement;
use crate::dag::run::scope::Scope;

/// The body of a task's call that says it has succeeded.
#[derive(Deserialize)]
struct Success {
    end_date: Timestamp,
    task_outlets: Vec<Outlet>,
    outlet_events: Vec<Said>,
}

#[derive(Deserialize)]
struct Outlet {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    uri: Option<String>,
}

/// What the task has put in its `outlet_events`.
#[derive(Deserialize)]
struct Said {
    dest_asset_key: Key,
    dest_asset_extra: Option<Map<String, Value>>,
    extra: Option<Map<String, Value>>,
    source_alias_name: Option<String>,
    partition_key: Option<String>,
}

#[derive(Deserialize)]
struct Key {
    name: String,
    uri: String,
}

pub(super) fn announce(attempt: &Attempt, announcement: Announcement) -> Result<(), Failure> {
    let Announcement { scope, outlets } = announcement;
    let unreadable =
        |cause| Failure::permanent(format!("the task's outlet events are not valid: {cause}"));
    let success = Success::deserialize(outlets).map_err(unreadable)?;
    let (client, key) = (attempt.client(), attempt.idempotency_key());
    let schedules = client.schedules().wait()?.into_iter();
    let (paused, served): (Vec<_>, Vec<_>) =
        schedules.filter_map(|it| Some((it.paused, Entry::of_schedule(&it)?))).unzip();
    let events = Announcer { client: &client, served: &served, scope: &scope }.events(&success)?;
    for (number, event) in events.iter().enumerate() {
        for sent in log::record(&client, event, &format!("{key}/{number}")) {
            once(sent.wait())?;
        }
    }
    // As in Airflow, a DAG that is paused misses them.
    for (dag, _) in served.iter().zip(paused).filter(|(_, is_paused)| !is_paused) {
        if let Some(sent) = queue::deliver(&client, dag, &events, &key) {
            once(sent.wait())?;
        }
    }
    Ok(())
}

/// A conflict says that an earlier attempt has sent it, before an edit changed what it would send.
fn once<T>(sent: Result<T, Error>) -> Result<(), Error> {
    match sent {
        Err(Error::Conflict { request_key: Some(_), .. }) => Ok(()),
        sent => sent.map(drop),
    }
}

struct Announcer<'a> {
    client: &'a Client,
    served: &'a [Entry],
    scope: &'a Scope,
}

impl Announcer<'_> {
    fn events(&self, success: &Success) -> Result<Vec<Event>, Error> {
        let mut events: Vec<Event> = Vec::new();
        let (aliases, assets): (Vec<_>, Vec<_>) =
            success.task_outlets.iter().partition(|outlet| outlet.kind == "AssetAlias");
        for outlet in assets {
            let Some(asset) = self.asset_of(outlet)? else { continue };
            if events.iter().any(|event| event.asset.name == asset.name) {
                continue;
            }
            let is_its = |said: &&Said| {
                said.source_alias_name.is_none() && said.dest_asset_key.name == asset.name
            };
            let mut said: Vec<_> = success.outlet_events.iter().filter(is_its).map(Some).collect();
            said.resize(said.len().max(1), None);
            events.extend(said.into_iter().map(|said| self.event(asset.clone(), said, success)));
        }
        let direct = events.len();
        for said in &success.outlet_events {
            let is_outlet =
                |name: &&String| aliases.iter().any(|it| it.name.as_ref() == Some(name));
            let Some(alias) = said.source_alias_name.as_ref().filter(is_outlet) else { continue };
            let Key { name, uri } = &said.dest_asset_key;
            let extra = said.dest_asset_extra.clone().unwrap_or_default();
            let mut event = self.event(made_up(name, uri, extra), Some(said), success);
            let is_same = |it: &&mut Event| (&it.asset, &it.extra) == (&event.asset, &event.extra);
            match events[direct..].iter_mut().find(is_same) {
                Some(same) if same.aliases.contains(alias) => {}
                Some(same) => same.aliases.push(alias.clone()),
                None => {
                    event.aliases.push(alias.clone());
                    events.push(event);
                }
            }
        }
        events.iter_mut().zip(0..).for_each(|(event, number)| event.id += number);
        Ok(events)
    }

    /// As in Airflow, a reference to an asset that nothing declares makes no event.
    fn asset_of(&self, Outlet { name, uri, .. }: &Outlet) -> Result<Option<Asset>, Error> {
        let wanted = name.clone().map(Condition::Name).or(uri.clone().map(Condition::Uri));
        let Some(wanted) = wanted else { return Ok(None) };
        let found = find_among(self.client, self.served, &self.scope.dag, &wanted)?;
        let Some((name, uri)) = name.as_ref().zip(uri.as_ref()) else { return Ok(found) };
        Ok(found.filter(|it| it.uri == *uri).or_else(|| Some(made_up(name, uri, Map::new()))))
    }

    fn event(&self, asset: Asset, said: Option<&Said>, success: &Success) -> Event {
        let Scope { run, dag, task, map_index, .. } = self.scope;
        let details = Details::of(run);
        let key = said.and_then(|it| it.partition_key.clone()).or(details.partition_key.clone());
        Event {
            id: success.end_date.as_micros(),
            timestamp: success.end_date,
            asset,
            extra: said.and_then(|it| it.extra.clone()).unwrap_or_default(),
            aliases: Vec::new(),
            source: Source {
                dag: dag.id.clone(),
                run_id: run_id(run, dag),
                task: task.id.clone(),
                map_index: *map_index,
                interval: (run.interval_start, run.interval_end),
            },
            partition_date: details.partition_date.filter(|_| key == details.partition_key),
            partition_key: key,
        }
    }
}

fn made_up(name: &str, uri: &str, extra: Map<String, Value>) -> Asset {
    Asset { name: name.into(), uri: uri.into(), group: "asset".into(), extra }
}
