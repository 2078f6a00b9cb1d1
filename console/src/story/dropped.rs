//! The results and signals that reached no code.

use musher::{DroppedKind, DroppedOutcome};

use super::{Finding, when};
use crate::builtin::Mask;

pub(super) fn describe(outcome: &DroppedOutcome, mask: &Mask) -> Finding {
    let (name, position) = (&outcome.name, outcome.position);
    let (at, value) = (when(outcome.at), mask.excerpt(&outcome.value));
    let text = match outcome.kind {
        DroppedKind::LateResult => format!(
            "`{name}` succeeded at {at} with {value} (event {position}), after that attempt had \
             been given up on. Its effect has happened, and the code was not told."
        ),
        DroppedKind::UnreadSignal => format!(
            "The signal `{name}` was accepted at {at} with {value} (event {position}), and the \
             code will never read it."
        ),
        _ => format!(
            "`{name}` succeeded at {at} with {value} (event {position}). Its effect has happened, \
             and the code never read the result."
        ),
    };
    Finding::new(text, [])
}
