//! Timetables whose dates are worked out by code of the service's own.

use std::sync::Arc;

use musher_storage::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Cadence, Occurrence, Timetable};
use crate::model::{Error, Failure};

/// Answers for [custom](Cadence::Custom) timetables. It may block.
/// [`Builder::calendar`](crate::Builder::calendar) registers one.
pub type Calendar<'a> = dyn Fn(&Timetable, Question) -> Result<Vec<Listed>, Failure> + 'a;

/// What a [`Calendar`] is asked. It answers with runs in the order in which they fall due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Question {
    /// The runs that a scheduler makes from here on, under the timetable's start, end and catch-up.
    Next {
        /// The latest run that it has made.
        last: Option<Occurrence>,
        /// When it looks.
        now: Timestamp,
        /// The most runs that are wanted.
        limit: usize,
        /// The most of those that are wanted though they are not yet due.
        ahead: usize,
    },
    /// The runs of a backfill, whatever the timetable's start and end.
    Between {
        /// The earliest logical date.
        from: Timestamp,
        /// The latest.
        to: Timestamp,
        /// The most runs that are wanted.
        limit: usize,
    },
    /// The last of the runs from the timetable's start on, as if it had always caught up.
    Latest {
        /// The latest logical date.
        until: Timestamp,
        /// The most runs that are wanted.
        limit: usize,
    },
    /// The one run that a trigger makes for this logical date, which is none of the timetable's.
    Manual(Timestamp),
}

/// A run in a [`Calendar`]'s answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Listed {
    /// Its dates.
    pub occurrence: Occurrence,
    /// Becomes its [`name`](super::ScheduledRun::name).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Become its [`details`](super::ScheduledRun::details).
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub details: Map<String, Value>,
}

impl From<Occurrence> for Listed {
    fn from(occurrence: Occurrence) -> Self {
        Self { occurrence, name: None, details: Map::new() }
    }
}

/// A cadence that a [`Calendar`] answers for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Custom {
    pub(super) calendar: String,
    pub(super) words: String,
    definition: Value,
    /// The calendar's last answer, which is all that the timetable's arithmetic knows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    runs: Vec<Listed>,
}

impl Cadence {
    /// A cadence that the named calendar answers for, given `definition`. It prints as `words`,
    /// such as "after each workday".
    pub fn custom(calendar: &str, words: impl Into<String>, definition: Value) -> Self {
        let (calendar, words) = (calendar.into(), words.into());
        Self::Custom(Arc::new(Custom { calendar, words, definition, runs: Vec::new() }))
    }
}

impl Custom {
    /// What tells its calendar which timetable is meant.
    pub fn definition(&self) -> &Value {
        &self.definition
    }
}

/// Custom timetables.
impl Timetable {
    /// The same timetable, with the runs that its arithmetic needs to answer this question. Only a
    /// custom one needs any, and it knows no others.
    pub fn consult(&self, calendar: &Calendar<'_>, question: Question) -> Result<Self, Error> {
        if self.custom().is_none() {
            return Ok(self.clone());
        }
        let runs = calendar(self, question);
        Ok(self.listing(runs.map_err(|failure| Error::Invalid(failure.message().into()))?))
    }

    pub(super) fn custom(&self) -> Option<&Custom> {
        if let Cadence::Custom(custom) = &self.cadence { Some(custom) } else { None }
    }

    pub(super) fn listed(&self) -> &[Listed] {
        self.custom().map_or(&[], |custom| &custom.runs)
    }

    /// The same timetable with these runs in place of those that it knows.
    pub(super) fn listing(&self, runs: Vec<Listed>) -> Self {
        let mut timetable = self.clone();
        if let Some(Custom { calendar, words, definition, .. }) = self.custom() {
            let (calendar, words) = (calendar.clone(), words.clone());
            let custom = Custom { calendar, words, definition: definition.clone(), runs };
            timetable.cadence = Cadence::Custom(Arc::new(custom));
        }
        timetable
    }

    /// Those of the listed runs that come after `last`.
    pub(super) fn listed_after(&self, last: Option<Occurrence>) -> &[Listed] {
        let listed = self.listed();
        let position = listed.iter().rposition(|run| Some(run.occurrence) == last);
        &listed[position.map_or(0, |position| position + 1)..]
    }
}
