//! Which build's code handled each event of a history.

use std::sync::Arc;

use crate::model::EventKind;
use crate::projection::OFFLINE_BUILD;

pub(super) struct Builds {
    first: Arc<str>,
    /// Each later one, with the position from which it handled events.
    later: Vec<(u32, Arc<str>)>,
    /// Where the events begin that were recorded while the code was held back.
    unhandled_from: Option<u32>,
}

impl Builds {
    pub(super) fn new(first: Arc<str>) -> Self {
        Self { first, later: Vec::new(), unhandled_from: None }
    }

    /// Takes in the next event.
    pub(super) fn note(&mut self, position: u32, event: &EventKind) {
        match event {
            EventKind::BuildChanged { build } => {
                let offline = self.later.pop_if(|(_, last)| **last == *OFFLINE_BUILD);
                self.later.push((offline.map_or(position, |(from, _)| from), build.clone()));
            }
            EventKind::Stalled { seen, .. }
            | EventKind::Paused { seen }
            | EventKind::Enqueued { seen }
            | EventKind::CodeLagging { seen } => self.unhandled_from = Some(*seen),
            EventKind::Resumed | EventKind::Admitted | EventKind::CodeCaughtUp => {
                if let Some(from) = self.unhandled_from.take() {
                    let build = self.at(position).clone();
                    self.later.truncate(self.later.partition_point(|(at, _)| *at < from));
                    self.later.push((from, build));
                }
            }
            _ => {}
        }
    }

    pub(super) fn at(&self, position: u32) -> &Arc<str> {
        let latest = self.later.iter().rfind(|(from, _)| *from <= position);
        latest.map_or(&self.first, |(_, build)| build)
    }
}
