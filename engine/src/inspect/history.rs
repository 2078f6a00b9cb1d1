//! A run's history, and its form as a file.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use musher_storage::{RunKey, Store};
use serde::{Deserialize, Serialize};

use crate::model::payload::Payloads;
use crate::model::{Error, Event, EventKind, Stall};
use crate::projection::{Run, RunInfo, fetch_values, read_events};

const FORMAT: u32 = 1;

/// Everything that has happened to one run. It prints as a timeline.
///
/// Its values are decoded, so an exported history shows what a [codec](crate::Codec) hides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    format: u32,
    id: String,
    key: RunKey,
    events: Vec<Event>,
    /// The stall that stood at the end, if the history has been cut short.
    #[serde(skip)]
    later_stall: Option<Stall>,
}

impl History {
    pub(crate) fn new(id: String, key: RunKey, events: Vec<Event>) -> Self {
        Self { format: FORMAT, id, key, events, later_stall: None }
    }

    pub(crate) fn read(
        store: &dyn Store,
        key: RunKey,
        id: &str,
        payloads: &Payloads,
    ) -> Result<Self, Error> {
        let mut events = read_events(store, key)?;
        if events.is_empty() {
            return Err(Error::NotFound(id.into()));
        }
        fetch_values(store, key, &mut events)?;
        events.iter_mut().try_for_each(|event| event.reveal(payloads))?;
        Ok(Self::new(id.into(), key, events))
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The run's number in its store.
    pub fn key(&self) -> RunKey {
        self.key
    }

    /// The events in order. An event's index is its *position*.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The history as it was just after the event at this position.
    #[must_use]
    pub fn as_of(mut self, position: u32) -> Self {
        let length = (position as usize).saturating_add(1);
        if length < self.events.len() {
            self.later_stall = self.later_stall.take().or_else(|| self.latest_stall().cloned());
            self.events.truncate(length);
        }
        self
    }

    /// Where the run stands after the last of these events.
    pub fn info(&self) -> Result<RunInfo, Error> {
        RunInfo::decode(self.fold()?.summary())
    }

    /// Writes it as JSON.
    pub fn to_json(&self) -> Result<String, Error> {
        serde_json::to_string_pretty(self)
            .map_err(|cause| Error::BadValue(format!("a stored value is not JSON: {cause}")))
    }

    /// Reads what [`to_json`](Self::to_json) wrote.
    pub fn from_json(json: &str) -> Result<Self, Error> {
        Self::parse(json).map_err(|problem| unreadable("the history", problem))
    }

    /// Writes it to a JSON file, which only its owner can read if it is new.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let (json, mut options) = (self.to_json()?, std::fs::File::options());
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.write(true).create(true).truncate(true).open(path);
        file.and_then(|mut file| file.write_all(json.as_bytes())).map_err(|cause| {
            Error::BadHistory(format!("could not write {}: {cause}", path.display()))
        })
    }

    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let json =
            std::fs::read_to_string(path).map_err(|cause| unreadable(path.display(), cause))?;
        Self::parse(&json).map_err(|problem| unreadable(path.display(), problem))
    }

    /// The last stall, unless the run has been resumed since.
    pub(crate) fn latest_stall(&self) -> Option<&Stall> {
        self.events.iter().rev().find_map(|event| match &event.kind {
            EventKind::Stalled { stall, .. } => Some(Some(stall)),
            EventKind::Resumed => Some(None),
            kind if kind.ends_copy() => Some(None),
            _ => None,
        })?
    }

    pub(super) fn later_stall(&self) -> Option<&Stall> {
        self.later_stall.as_ref()
    }

    pub(super) fn fold(&self) -> Result<Run, Error> {
        Run::fold(self.key, self.id.as_str().into(), &self.events)
    }

    fn parse(json: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }

        let json = json.trim_start_matches('\u{feff}');
        let Header { format } = serde_json::from_str(json).map_err(|cause| cause.to_string())?;
        if format != FORMAT {
            return Err(format!("it has format {format}, and this build reads {FORMAT}"));
        }
        let history: Self = serde_json::from_str(json).map_err(|cause| cause.to_string())?;
        match history.fold() {
            Err(Error::Store(musher_storage::Error::Damaged { place, problem })) => {
                Err(format!("{place}: {problem}"))
            }
            _ => Ok(history),
        }
    }
}

fn unreadable(place: impl Display, problem: impl Display) -> Error {
    Error::BadHistory(format!(
        "{place} cannot be read: {problem}; export it again with `History::save`"
    ))
}
