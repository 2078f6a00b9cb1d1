//! Datasets, and the instances of them that an action reads or writes.

use musher::Timestamp;
use musher::schedule::Zone;
use serde::{Deserialize, Serialize};

use super::frequency::Steps;
use super::time;
use crate::oozie::{Properties, el};

/// The most instances in one range, and the furthest that `latest` looks back.
pub(super) const INSTANCES_MAX: i64 = 10_000;
pub(super) const TIME_VARIABLES: [&str; 5] = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::oozie) struct Dataset {
    pub(super) steps: Steps,
    /// With the job's properties filled in, and the [time's parts](TIME_VARIABLES) yet to be.
    pub(super) template: String,
    /// The file that says an instance is complete. If it is empty, the instance itself does.
    pub(super) done_flag: String,
}

/// A `data-in` or a `data-out`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::oozie) struct Event {
    pub(super) name: String,
    pub(super) dataset: Dataset,
    pub(super) instances: Vec<String>,
    /// Whether those are a start and an end.
    pub(super) is_range: bool,
    /// Whether a rerun leaves it alone.
    pub(super) is_kept: bool,
}

/// Some instances of a dataset, for one action. Each range includes its ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Pick {
    At(Timestamp),
    /// By their indexes.
    Range(i64, i64),
    /// Of those that exist, counting back from the one with this index. The newest is 0.
    Latest {
        index: i64,
        from: usize,
        to: usize,
    },
    /// The same, counting forwards through at most `limit` more.
    Future {
        index: i64,
        from: usize,
        to: usize,
        limit: i64,
    },
}

/// An [`Event`] with its expressions evaluated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::oozie) struct Selection {
    pub(super) name: String,
    pub(super) dataset: Dataset,
    pub(super) picks: Vec<Pick>,
}

impl Dataset {
    pub(super) fn uri(&self, time: Timestamp) -> Result<String, String> {
        let parts = time::local(time, &Zone::utc()).strftime("%Y %m %d %H %M").to_string();
        let names = TIME_VARIABLES.into_iter().map(String::from);
        let variables: Properties = names.zip(parts.split(' ').map(String::from)).collect();
        el::evaluate(&self.template, &variables).map_err(|halt| halt.to_string())
    }

    pub(super) fn uris(&self, indexes: impl Iterator<Item = i64>) -> Result<Vec<String>, String> {
        indexes.filter_map(|index| self.steps.nth(index)).map(|time| self.uri(time)).collect()
    }

    /// What must exist for the instance at this URI to be complete.
    pub(super) fn flag_of(&self, uri: &str) -> String {
        match &*self.done_flag {
            "" => uri.into(),
            flag => format!("{}/{flag}", uri.trim_end_matches('/')),
        }
    }
}

impl Pick {
    /// Whether it is known without looking.
    pub(super) fn is_fixed(&self) -> bool {
        matches!(self, Self::At(_) | Self::Range(..))
    }

    /// The newest first. Those that depend on what exists are given as an expression.
    pub(super) fn uris(&self, dataset: &Dataset) -> Result<Vec<String>, String> {
        let counted = |from: usize, to: usize, spell: &dyn Fn(usize) -> String| {
            Ok((from..=to).map(|count| format!("${{coord:{}}}", spell(count))).collect())
        };
        match *self {
            Self::At(time) => Ok(vec![dataset.uri(time)?]),
            Self::Range(first, last) => dataset.uris((first..=last).rev()),
            Self::Latest { from, to, .. } => {
                counted(from, to, &|count| format!("latest({})", -(count as i64)))
            }
            Self::Future { from, to, limit, .. } => {
                counted(from, to, &|count| format!("future({count}, {limit})"))
            }
        }
    }
}

impl Selection {
    pub(super) fn uris(&self) -> Result<Vec<String>, String> {
        let each = self.picks.iter().map(|pick| pick.uris(&self.dataset));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }
}
