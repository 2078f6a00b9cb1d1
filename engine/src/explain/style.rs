//! How values, calls and times are put into words.

use std::fmt::{self, Display, Write};

use musher_storage::Timestamp;

use super::Step;
use crate::model::Payload;

const EXCERPT_BYTES_MAX: usize = 300;

/// Decides how a run's values and calls are shown. [`Plain`] shows them as they are.
pub trait Style {
    /// The beginning of a value or a message, which may be megabytes long.
    fn excerpt(&self, text: &dyn Display) -> String {
        let mut bounded = Bounded(String::new());
        if write!(bounded, "{text}").is_err() {
            bounded.0.push('…');
        }
        bounded.0
    }

    /// What people know a call by, if that is not its activity's name.
    fn node(&self, activity: &str, input: &Payload) -> Option<String> {
        let _ = (activity, input);
        None
    }

    /// What to say of an open step, in place of the usual sentences.
    fn wait(&self, step: &Step) -> Option<String> {
        let _ = step;
        None
    }
}

/// The [`Style`] that hides and renames nothing.
#[derive(Clone, Copy, Debug)]
pub struct Plain;

impl Style for Plain {}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let fits = piece.floor_char_boundary(EXCERPT_BYTES_MAX - self.0.len());
        self.0.push_str(&piece[..fits]);
        if fits == piece.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

/// To the second, which is all that a sentence needs.
pub(super) fn when(time: Timestamp) -> Timestamp {
    Timestamp::from_micros(time.as_micros() / 1_000_000 * 1_000_000)
}

/// Stands in a schema for a [`Timestamp`].
#[cfg(feature = "schemars")]
pub(super) struct Time;

#[cfg(feature = "schemars")]
impl schemars::JsonSchema for Time {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "format": "date-time" })
    }
}
