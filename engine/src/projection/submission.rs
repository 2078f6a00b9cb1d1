//! What became of the attempts that share a token.

use crate::model::{AttemptEnd, Event, EventKind};

/// The attempts of a call from one void token to the next. One that is cut short, or fails to
/// submit its job, leaves its token to the attempt after it.
#[derive(Default)]
pub(crate) struct Submission<'a> {
    /// The number of the last of them.
    pub(crate) attempt: u32,
    /// What made the token void, if an attempt's end or an operator did.
    pub(crate) end: Option<&'a AttemptEnd>,
}

impl<'a> Submission<'a> {
    pub(crate) fn find(events: &'a [Event], call: u32, number: u32) -> Self {
        let (mut attempt, mut voided) = (0, 0);
        for event in events {
            let end = match &event.kind {
                EventKind::AttemptStarted { op, attempt: started } if *op == call => {
                    attempt = *started;
                    continue;
                }
                EventKind::AttemptEnded { op, end, failed_to_submit: false, .. } if *op == call => {
                    end
                }
                // Reached only if no attempt gave it: an operator supplied it between two.
                EventKind::OperationCompleted { op, .. } if *op == call => &AttemptEnd::Superseded,
                _ => continue,
            };
            if matches!(end, AttemptEnd::Interrupted(_) | AttemptEnd::Withdrawn) {
                continue;
            }
            if voided == number {
                return Self { attempt, end: Some(end) };
            }
            voided += 1;
        }
        Self { attempt, end: None }
    }
}
