//! How often a schedule ticks.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Cron, Custom, parse_duration};
use crate::model::Error;

/// How often a schedule ticks. It parses from a cron expression, a preset such as `@daily`, a
/// duration such as `10m` or `PT600S`, `@once`, or `none`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cadence {
    /// By the clocks of the timetable's zone.
    Cron(Cron),
    /// In fixed steps from the start date, whatever the clocks do. At least a second.
    Every(Duration),
    /// At the start date.
    Once,
    /// Only when triggered.
    Never,
    /// When a [`Calendar`](super::Calendar) says. [`custom`](Self::custom) makes one.
    Custom(Arc<Custom>),
}

impl Cadence {
    pub(super) fn check(&self) -> Result<(), Error> {
        match self {
            Self::Every(step) if *step < Duration::from_secs(1) => Err(Error::Invalid(format!(
                "a schedule cannot repeat every {self}; give a second or more"
            ))),
            _ => Ok(()),
        }
    }
}

impl FromStr for Cadence {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let is_cron = text.is_empty()
            || text.contains(['*', '@', '?'])
            || !text.contains(char::is_alphabetic)
            || text.split_whitespace().count() >= 5 && parse_duration(text).is_err();
        let cadence = match text.to_lowercase().as_str() {
            "@once" => Self::Once,
            "none" | "null" => Self::Never,
            word @ ("hourly" | "daily" | "weekly" | "monthly" | "yearly" | "once") => {
                return Err(Error::Invalid(format!("`{text}` is not a schedule; write `@{word}`")));
            }
            _ if is_cron => Self::Cron(text.parse()?),
            _ => Self::Every(parse_duration(text)?),
        };
        cadence.check().map(|()| cadence)
    }
}

impl fmt::Display for Cadence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cron(cron) => cron.fmt(f),
            Self::Every(step) => {
                f.pad(&format!("{:#}", (*step).try_into().unwrap_or(SignedDuration::MAX)))
            }
            Self::Once => f.pad("@once"),
            Self::Never => f.pad("none"),
            Self::Custom(custom) => f.pad(&custom.words),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Text(String),
    Custom(Arc<Custom>),
}

impl Serialize for Cadence {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Custom(custom) => Stored::Custom(custom.clone()).serialize(serializer),
            _ => Stored::Text(self.to_string()).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Cadence {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Stored::deserialize(input)? {
            Stored::Text(text) => text.parse().map_err(serde::de::Error::custom),
            Stored::Custom(custom) => Ok(Self::Custom(custom)),
        }
    }
}
