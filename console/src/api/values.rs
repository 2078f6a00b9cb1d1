//! Users' values, and the schemas of the engine's own types.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Problem;

/// Any JSON value. It is passed on as written, so no digit is lost.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Json(Box<RawValue>);

impl Json {
    pub(crate) fn of(value: &impl Serialize) -> Result<Self, Problem> {
        serde_json::value::to_raw_value(value).map(Self).map_err(Problem::internal)
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }
}

impl FromStr for Json {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(text)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Declares a type that stands in a schema for one of the engine's, which have none.
macro_rules! stand_in {
    ($name:ident, $schema:tt) => {
        pub(crate) struct $name;

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

stand_in!(Time, { "type": "string", "format": "date-time" });
stand_in!(Reuse, { "type": "string", "enum": ["never", "if_unsuccessful", "if_finished"] });
stand_in!(Status, { "type": "string", "enum": musher::Status::ALL });
stand_in!(Reprocess, { "type": "string", "enum": ["none", "failed", "only_failed", "completed"] });
stand_in!(Fire, { "type": "string", "enum": ["end", "tick"] });
stand_in!(Overlap, { "type": "string", "enum": ["wait", "skip", "replace"] });
