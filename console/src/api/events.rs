//! A run's history, event by event.

use std::collections::BTreeMap;

use musher::{EventKind, RunKey, Start, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Json, Kind, page_size, values};
use crate::builtin::Mask;
use crate::{Console, Problem};

/// A page ends early once it holds this much.
const PAGE_BYTES: usize = 1 << 20;
/// Few, since each may hold a value of the largest size.
const EVENTS_PER_READ: usize = 32;

/// One entry of a run's history.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Event {
    /// Its place in the history, from 0.
    pub position: u32,
    /// When it was recorded.
    #[schemars(with = "values::Time")]
    pub at: Timestamp,
    /// What it records, such as `activity_called`.
    pub kind: String,
    /// The same, in a line for people.
    pub text: String,
    /// Its fields, which depend on its kind.
    pub data: Json,
}

impl Event {
    fn new(position: u32, event: &musher::Event, mask: &Mask) -> Result<Self, Problem> {
        let (kind, data) = match &event.kind {
            EventKind::Started(start) => ("started".into(), without_seed(start)?),
            kind => untag(&Json::of(kind)?)?,
        };
        Ok(Self {
            position,
            at: event.at,
            kind,
            text: mask.style().excerpt(&event.kind),
            data: mask.json(&data)?,
        })
    }
}

/// Whoever has a run's seed can make its callback tokens.
fn without_seed(start: &Start) -> Result<Json, Problem> {
    let mut fields = fields(&Json::of(start)?)?;
    fields.remove("seed");
    Json::of(&fields)
}

/// Splits serde's `{"kind": data}`, or a bare `"kind"`.
fn untag(tagged: &Json) -> Result<(String, Json), Problem> {
    match serde_json::from_str(tagged.as_str()) {
        Ok(kind) => Ok((kind, Json::default())),
        Err(_) => Ok(fields(tagged)?.pop_first().unwrap_or_default()),
    }
}

fn fields(object: &Json) -> Result<BTreeMap<String, Json>, Problem> {
    serde_json::from_str(object.as_str()).map_err(Problem::internal)
}

/// Gives a page of a run's events.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListEvents {
    /// The run's id.
    pub id: String,
    /// Chooses an earlier run of that id.
    pub key: Option<u64>,
    /// The position of the first.
    #[serde(default)]
    pub from: u32,
    /// The size of the page. Default: 100. Large values make it shorter.
    #[schemars(range(min = 1, max = 1000))]
    pub limit: Option<usize>,
}

/// One page of events.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct EventPage {
    /// The run's key. Pass it on, in case the run continues as new between pages.
    pub key: u64,
    /// The events, in order.
    pub events: Vec<Event>,
    /// Pass it as `from` for the next page. The last page has none.
    pub next: Option<u32>,
}

impl Endpoint for ListEvents {
    const PATH: &'static str = "/api/run/events";
    const KIND: Kind = Kind::Read;
    type Answer = EventPage;

    async fn answer(self, console: &Console) -> Result<EventPage, Problem> {
        let limit = page_size(self.limit)?;
        let run = console.find(&self.id, self.key).await?;
        let (RunKey(key), mask) = (run.key, console.mask(&run).await?);
        let (mut events, mut position, mut bytes) = (Vec::new(), self.from, 0);
        loop {
            let wanted = EVENTS_PER_READ.min(limit + 1 - events.len());
            let read = console.client.events(RunKey(key), position, wanted).await?;
            for event in &read {
                if events.len() == limit || bytes >= PAGE_BYTES {
                    return Ok(EventPage { key, events, next: Some(position) });
                }
                let event = Event::new(position, event, &mask)?;
                (position, bytes) = (position + 1, bytes + event.data.as_str().len());
                events.push(event);
            }
            if read.len() < wanted {
                return Ok(EventPage { key, events, next: None });
            }
        }
    }
}

/// Gives a whole history in the form that `musher::History::load` reads, for replay tests.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportHistory {
    /// The run's id.
    pub id: String,
    /// Chooses an earlier run of that id.
    pub key: Option<u64>,
}

impl Endpoint for ExportHistory {
    const PATH: &'static str = "/api/run/export";
    const KIND: Kind = Kind::Export;
    type Answer = Json;

    async fn answer(self, console: &Console) -> Result<Json, Problem> {
        console.with_history(&self.id, self.key, |history, _| Json::of(&history)).await
    }
}
