//! What code asks for, in the form in which replay compares it with history.

use std::fmt;

use serde_json::Value;

use crate::model::failure::cut;
use crate::model::payload::{Equality, Payloads};
use crate::model::{Ending, Error, EventKind, Payload};

const SHOWN_INPUT_BYTES: usize = 300;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Activity,
    Timer,
    Child,
    Signal,
    SideEffect,
    Patch,
    SetAside,
    Answer,
    Completion,
    Failure,
    Continuation,
}

/// Parts that are `None` in the code's request are not compared. Policies and durations never are.
#[derive(Clone, Copy)]
pub(super) struct Command<'a> {
    pub(super) kind: Kind,
    pub(super) name: &'a str,
    pub(super) target: Option<&'a str>,
    input: Option<&'a Payload>,
    pub(super) input_bytes: usize,
    /// Compares inputs by their type, which alone knows that a list is really a set.
    equality: Option<Equality>,
}

impl<'a> Command<'a> {
    pub(super) fn new(kind: Kind) -> Self {
        Self::named(kind, "")
    }

    pub(super) fn named(kind: Kind, name: &'a str) -> Self {
        Self { kind, name, target: None, input: None, input_bytes: 0, equality: None }
    }

    /// With no `equality`, the input is left out.
    pub(super) fn with_input(self, input: &'a Payload, equality: Option<Equality>) -> Self {
        Self { input: equality.and(Some(input)), input_bytes: input.len(), equality, ..self }
    }

    /// The request that a recorded command answered.
    pub(super) fn of(command: &'a EventKind) -> Self {
        let with = |kind, name, target, input| Self {
            target,
            input: Some(input),
            ..Self::named(kind, name)
        };
        match command {
            EventKind::ActivityCalled { name, input, .. } => {
                with(Kind::Activity, name, None, input)
            }
            EventKind::TimerStarted { .. } => Self::new(Kind::Timer),
            EventKind::ChildCalled { child, .. } => {
                with(Kind::Child, &child.workflow, Some(&child.id), &child.input)
            }
            EventKind::SignalSent { to, name, value, .. } => {
                with(Kind::Signal, name, Some(to), value)
            }
            EventKind::ValueRecorded { name, .. } => Self::named(Kind::SideEffect, name),
            EventKind::Patched { name, .. } => Self::named(Kind::Patch, name),
            EventKind::SignalSetAside { .. } => Self::new(Kind::SetAside),
            EventKind::UpdateAnswered { .. } | EventKind::UpdateFailed { .. } => {
                Self::new(Kind::Answer)
            }
            EventKind::Closed(Ending::Completed(_)) => Self::new(Kind::Completion),
            EventKind::Closed(Ending::Continued(_)) => Self::new(Kind::Continuation),
            _ => Self::new(Kind::Failure),
        }
    }

    /// `fork` is the run's id if the record was copied from another run, which had its own id
    /// wherever the code now puts this one.
    pub(super) fn matches(
        &self,
        recorded: &Command<'_>,
        fork: Option<&str>,
        payloads: &Payloads,
    ) -> Result<bool, Error> {
        let same_call = (self.kind, self.name) == (recorded.kind, recorded.name)
            && self.target.is_none_or(|id| Some(id) == recorded.target || holds(id, fork));
        let Some((asked, recorded)) = self.input.zip(recorded.input).filter(|_| same_call) else {
            return Ok(same_call);
        };
        Ok(payloads
            .compare(asked, recorded, |asked, recorded| compatible(asked, recorded, fork))?
            || self.equality.is_some_and(|are_equal| are_equal(payloads, asked, recorded)))
    }
}

/// Objects may differ only in that one has all of the other's keys and more. Adding or removing a
/// field is then no divergence, while a reordered fan-out or another enum variant is.
fn compatible(asked: &Value, recorded: &Value, fork: Option<&str>) -> bool {
    match (asked, recorded) {
        (Value::Object(asked), Value::Object(recorded)) => {
            let shared = asked.iter().filter_map(|(key, value)| Some((value, recorded.get(key)?)));
            shared.filter(|(a, b)| compatible(a, b, fork)).count()
                == asked.len().min(recorded.len())
        }
        (Value::Array(asked), Value::Array(recorded)) => {
            asked.len() == recorded.len()
                && asked.iter().zip(recorded).all(|(a, b)| compatible(a, b, fork))
        }
        (Value::String(asked), Value::String(_)) if holds(asked, fork) => true,
        _ => asked == recorded,
    }
}

fn holds(text: &str, id: Option<&str>) -> bool {
    id.is_some_and(|id| text.contains(id))
}

impl fmt::Display for Command<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            Kind::Activity => "activity",
            Kind::Timer => "a timer",
            Kind::Child => "child workflow",
            Kind::Signal => "signal",
            Kind::SideEffect => "side effect",
            Kind::Patch => "patch",
            Kind::SetAside => "setting aside a signal that does not decode",
            Kind::Answer => "the answer to an update",
            Kind::Completion => "the workflow's completion",
            Kind::Failure => "the workflow's failure",
            Kind::Continuation => "continuing as new",
        })?;
        if !self.name.is_empty() {
            write!(f, " `{}`", self.name)?;
        }
        if let Some(target) = self.target {
            write!(f, " for the id `{target}`")?;
        }
        self.input.map_or(Ok(()), |input| {
            write!(f, " with input {}", cut(input.to_string(), SHOWN_INPUT_BYTES))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::compatible;

    #[test]
    fn a_field_may_be_added_or_removed_at_any_depth() {
        let (old, new) = (json!([{"a": {"b": 1}}]), json!([{"a": {"b": 1, "c": 2}, "d": 3}]));
        assert!(compatible(&old, &new, None) && compatible(&new, &old, None));
    }

    #[test]
    fn other_differences_count() {
        for (left, right) in [
            (json!({"Card": 1}), json!({"Cash": 1})),
            (json!({"a": 1}), json!({"a": 2, "b": 3})),
            (json!([1, 2]), json!([2, 1])),
            (json!([1]), json!([1, 2])),
            (json!("1"), json!(1)),
        ] {
            assert!(!compatible(&left, &right, None), "{left} and {right}");
        }
    }
}
