//! Assets, which Airflow 2 calls datasets.
//!
//! A task that succeeds [announces](announce) its events. Each goes to the [log] of its asset, and to
//! the [queue] of each DAG that waits for it. Both are long-lived runs, and an event reaches each
//! under a request key, so a repeated announcement adds nothing.
//!
//! The environment's secrets are concealed in all that these hold, names included.

mod announce;
pub(super) mod log;
mod partitions;
mod queue;
#[cfg(test)]
mod tests;

use std::hash::Hasher;
use std::time::Duration;

use musher::{Builder, Client, Error, Failure, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::runs::{Entry, neighbours};
use crate::dag::model::About;
use crate::dag::run::contract::ANNOUNCE;
use crate::secrets::Vault;

/// A log or a queue continues as new at this length of its history.
const HISTORY_EVENTS_MAX: u32 = 2000;
/// How long their finished generations, and so their request keys, are kept.
const RETENTION: Duration = Duration::from_secs(7 * 86_400);
/// The most events that a log keeps, or that a run is told of.
const EVENTS_MAX: usize = 1000;
const EVENTS_BYTES_MAX: usize = 1 << 20;
/// A longer name is cut, since an id or a label is limited.
const KEY_CHARS_MAX: usize = 200;
const PARTS_SHOWN_MAX: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::dag) struct Asset {
    /// What identifies it.
    pub(in crate::dag) name: String,
    pub(in crate::dag) uri: String,
    pub(in crate::dag) group: String,
    pub(in crate::dag) extra: Map<String, Value>,
}

/// The events that start a DAG.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::dag) enum Condition {
    Name(String),
    Uri(String),
    Alias(String),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

/// An update of an asset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Event {
    pub(super) id: u64,
    pub(super) timestamp: Timestamp,
    pub(super) asset: Asset,
    extra: Map<String, Value>,
    aliases: Vec<String>,
    source: Source,
    partition_key: Option<String>,
    partition_date: Option<Timestamp>,
}

/// The task that made an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Source {
    dag: String,
    run_id: String,
    task: String,
    map_index: Option<u32>,
    interval: (Timestamp, Timestamp),
}

pub(in crate::dag) fn register(builder: Builder) -> Builder {
    let builder = builder.activity(ANNOUNCE, announce::announce);
    queue::register(builder).workflow(log::LOG, log::keep).retention(log::LOG, RETENTION)
}

/// Conceals as the state call of a task does, so that names still match.
pub(super) fn conceal(value: Value) -> Result<Value, Failure> {
    Vault::of_environment().without_coincidences("").conceal_in(value)
}

/// The asset that a DAG declares or a task has made up, given its name or its URI. It blocks.
pub(super) fn find(
    client: &Client,
    asker: &About,
    wanted: &Condition,
) -> Result<Option<Asset>, Error> {
    let served = client.schedules().wait()?;
    let served: Vec<_> = served.iter().filter_map(Entry::of_schedule).collect();
    find_among(client, &served, asker, wanted)
}

fn find_among(
    client: &Client,
    served: &[Entry],
    asker: &About,
    wanted: &Condition,
) -> Result<Option<Asset>, Error> {
    let (Condition::Name(word) | Condition::Uri(word)) = wanted else { return Ok(None) };
    let is_wanted = |asset: &Asset| wanted.names(asset);
    if let Some(asset) = served.iter().flat_map(|it| &it.links.assets).find(|it| is_wanted(it)) {
        return Ok(Some(asset.clone()));
    }
    if let Some(asset) = log::asset(client, wanted).wait()? {
        return Ok(Some(asset));
    }
    Ok(neighbours(client, asker, word)?.flat_map(|dag| dag.links.assets).find(is_wanted))
}

/// A name, as part of an id or as a label.
fn key_of(name: &str) -> String {
    let start: String = name.chars().take(KEY_CHARS_MAX).filter(|it| !it.is_control()).collect();
    if start == name {
        return start;
    }
    let mut hasher = siphasher::sip::SipHasher13::new();
    hasher.write(name.as_bytes());
    format!("{start}#{:016x}", hasher.finish())
}

impl Condition {
    /// As in `a and (b or c)`. A long list is cut short.
    pub(super) fn in_words(&self) -> String {
        let (parts, word) = match self {
            Self::Name(name) | Self::Uri(name) | Self::Alias(name) => return name.clone(),
            Self::All(parts) => (parts, " and "),
            Self::Any(parts) => (parts, " or "),
        };
        let part = |part: &Self| match part {
            Self::All(_) | Self::Any(_) if parts.len() > 1 => format!("({})", part.in_words()),
            _ => part.in_words(),
        };
        let mut words: Vec<_> = parts.iter().take(PARTS_SHOWN_MAX).map(part).collect();
        if parts.len() > words.len() {
            words.push(format!("{} more", parts.len() - words.len()));
        }
        words.join(word)
    }

    fn names(&self, asset: &Asset) -> bool {
        matches!(self, Self::Name(name) if *name == asset.name)
            || matches!(self, Self::Uri(uri) if *uri == asset.uri)
    }

    /// Whether the event has a part in it.
    fn concerns(&self, event: &Event) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|part| part.concerns(event)),
            Self::Alias(alias) => event.aliases.contains(alias),
            _ => self.names(&event.asset),
        }
    }

    fn is_met_by(&self, events: &[&Event]) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.is_met_by(events)),
            Self::Any(parts) => parts.iter().any(|part| part.is_met_by(events)),
            _ => events.iter().any(|event| self.concerns(event)),
        }
    }
}

impl Event {
    /// As one of a run's `consumed_asset_events`.
    fn consumed(&self) -> Value {
        let Asset { name, uri, extra, .. } = &self.asset;
        let aliases: Vec<_> = self.aliases.iter().map(|name| json!({ "name": name })).collect();
        let asset = json!({ "name": name, "uri": uri, "extra": extra });
        self.shown([("asset", asset), ("source_aliases", aliases.into())])
    }

    /// As one of a task's `inlet_events`.
    pub(super) fn listed(&self) -> Value {
        self.shown([
            ("id", self.id.into()),
            ("asset", json!(self.asset)),
            ("created_dagruns", json!([])),
        ])
    }

    fn shown<const N: usize>(&self, others: [(&str, Value); N]) -> Value {
        let mut shown = json!({
            "timestamp": self.timestamp,
            "extra": self.extra,
            "source_dag_id": self.source.dag,
            "source_run_id": self.source.run_id,
            "source_task_id": self.source.task,
            "source_map_index": self.source.map_index.map_or(-1, i64::from),
            "partition_key": self.partition_key,
        });
        others.into_iter().for_each(|(key, value)| shown[key] = value);
        shown
    }
}

/// Events in the order of their times, within the limits on their number and size.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Events {
    /// Each with its size.
    kept: Vec<(Event, usize)>,
}

impl Events {
    /// Past the limits, it forgets the oldest events for which `is_stale` holds, given a later one.
    fn add(&mut self, event: Event, is_stale: impl Fn(&Event, &Event) -> bool) {
        let place = self.kept.partition_point(|(it, _)| it.timestamp <= event.timestamp);
        let size = json!(event).to_string().len();
        self.kept.insert(place, (event, size));
        let mut bytes: usize = self.kept.iter().map(|(_, size)| size).sum();
        let mut oldest = 0;
        while (self.kept.len() > EVENTS_MAX || bytes > EVENTS_BYTES_MAX)
            && let Some(((event, _), later)) = self.kept[oldest..].split_first()
        {
            if later.iter().any(|(later, _)| is_stale(event, later)) {
                bytes -= self.kept.remove(oldest).1;
            } else {
                oldest += 1;
            }
        }
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = &Event> {
        self.kept.iter().map(|(event, _)| event)
    }
}
