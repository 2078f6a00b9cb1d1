//! A history as people think of it. Everything here is a pure function of the events.

mod dropped;
mod explain;
mod repeats;
mod steps;
mod waits;

use std::fmt::{Display, Write};

use axum::http::StatusCode;
pub(crate) use explain::explain;
pub use explain::{Explanation, Finding, Remedy};
use musher::{EventKind, History, Stall, StallKind, Timestamp};
pub(crate) use steps::steps;
pub use steps::{Attempt, State, Step, StepKind};

use crate::Problem;

const EXCERPT_BYTES_MAX: usize = 300;

/// The beginning of a text that may be megabytes long.
pub(crate) fn excerpt(text: &impl Display) -> String {
    struct Bounded(String);

    impl Write for Bounded {
        fn write_str(&mut self, piece: &str) -> std::fmt::Result {
            let fits = piece.floor_char_boundary(EXCERPT_BYTES_MAX - self.0.len());
            self.0.push_str(&piece[..fits]);
            if fits == piece.len() { Ok(()) } else { Err(std::fmt::Error) }
        }
    }

    let mut bounded = Bounded(String::new());
    if write!(bounded, "{text}").is_err() {
        bounded.0.push('…');
    }
    bounded.0
}

/// To the second, which is all that a sentence needs.
fn when(time: Timestamp) -> Timestamp {
    Timestamp::from_micros(time.as_micros() / 1_000_000 * 1_000_000)
}

/// The last stall, unless the run has been resumed since.
fn latest_stall(history: &History) -> Option<&Stall> {
    history.events().iter().rev().find_map(|event| match &event.kind {
        EventKind::Stalled { stall, .. } => Some(Some(stall)),
        EventKind::Resumed => Some(None),
        _ => None,
    })?
}

/// Looking at a run must not repeat what hung a thread or killed the process.
pub(crate) fn check_replayable(history: &History) -> Result<(), Problem> {
    match latest_stall(history) {
        Some(stall) if matches!(stall.kind, StallKind::Blocked | StallKind::Crashing) => {
            let detail = format!("the run's code is not safe to replay: {stall}");
            Err(Problem::new(StatusCode::CONFLICT, "stalled", detail))
        }
        _ => Ok(()),
    }
}
