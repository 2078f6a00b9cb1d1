//! Request keys: the messages that came under them, and the keys that the engine makes for itself.
//! Clients' keys have no control characters, so they cannot collide with those.

use std::sync::Arc;

use musher_storage::RunKey;

use super::seed::{Purpose, Seed};
use super::{Event, EventKind, Payload};

const OURS: char = '\u{1f}';

/// What a repeat under a request key must agree in.
pub(crate) struct KeyedMessage<'a> {
    pub(crate) kind: &'static str,
    pub(crate) name: &'a str,
    pub(crate) value: &'a Payload,
}

impl<'a> KeyedMessage<'a> {
    /// The message that came under this key, and its position.
    pub(crate) fn find(events: &'a [Event], key: &str) -> Option<(usize, Self)> {
        let has_key = |event: &Event| event.kind.request_key().is_some_and(|it| **it == *key);
        let position = events.iter().position(has_key)?;
        let message = match &events[position].kind {
            EventKind::SignalReceived { name, value, .. } => Self { kind: "signal", name, value },
            EventKind::UpdateAccepted { name, input, .. } => {
                Self { kind: "update", name, value: input }
            }
            _ => return None,
        };
        Some((position, message))
    }
}

pub(crate) fn is_ours(request_key: &str) -> bool {
    request_key.starts_with(OURS)
}

/// For a client's call that a failover may repeat.
pub(crate) fn of_call(mark: Seed) -> Arc<str> {
    format!("{OURS}{:x}", mark.draw(Purpose::RequestKey, &[])).into()
}

/// For a start, whose signal may have the key of its [call](of_call).
pub(crate) fn of_start(mark: Seed) -> Arc<str> {
    format!("{}+", of_call(mark)).into()
}

/// For the commands of the batch that drew this UUID.
pub(crate) fn of_batch(uuid: &str) -> Arc<str> {
    format!("{OURS}{uuid}").into()
}

/// For a [batch's](of_batch) having counted this run.
pub(crate) fn of_listing(batch: &str, run: RunKey) -> Arc<str> {
    format!("{batch}#{run}").into()
}

/// For the signal that an operation of a run sends.
pub(crate) fn of_message(sender: RunKey, op: u32) -> Arc<str> {
    format!("{OURS}{sender}.{op}").into()
}

/// Undoes [`of_message`].
pub(crate) fn sender_of(request_key: &str) -> Option<(RunKey, u32)> {
    let (sender, op) = request_key.strip_prefix(OURS)?.split_once('.')?;
    Some((RunKey(sender.parse().ok()?), op.parse().ok()?))
}
