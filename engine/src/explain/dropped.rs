//! The results and signals that reached no code.

use super::style::when;
use super::{Finding, Style};
use crate::inspect::{DroppedKind, DroppedOutcome};

pub(super) fn describe(outcome: &DroppedOutcome, style: &dyn Style) -> Finding {
    let (name, position) = (&outcome.name, outcome.position);
    let (at, value) = (when(outcome.at), style.excerpt(&outcome.value));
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
