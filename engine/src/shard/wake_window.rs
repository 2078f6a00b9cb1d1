//! When to load the runs that are not in memory.

use std::collections::BTreeSet;

use musher_storage::{RunKey, Timestamp, Wake};

use crate::commit::Log;

const PAGE: usize = 2048;

/// A window on the start of the store's wake index, so that a million sleepers cost no memory.
///
/// It holds every entry up to its horizon that belongs to a run which is not cached.
#[derive(Default)]
pub(super) struct WakeWindow {
    near: BTreeSet<Wake>,
    horizon: Horizon,
}

#[derive(Default)]
enum Horizon {
    #[default]
    Start,
    At(Wake),
    End,
}

impl WakeWindow {
    pub(super) fn first(&self) -> Option<Wake> {
        self.near.first().copied()
    }

    pub(super) fn remove(&mut self, wake: Wake) {
        self.near.remove(&wake);
    }

    /// Notes the wake of a run that is leaving memory. The store's index has it already.
    pub(super) fn add(&mut self, wake: Wake) {
        match self.horizon {
            Horizon::At(horizon) if wake <= horizon => {}
            Horizon::End => {}
            Horizon::Start | Horizon::At(_) => return,
        }
        self.near.insert(wake);
        if self.near.len() > 2 * PAGE
            && let Some((_, last)) = self.near.pop_last().zip(self.near.last())
        {
            self.horizon = Horizon::At(*last);
        }
    }

    /// Whether a run that is due by this time may be yet to be loaded.
    pub(super) fn has_any_due(&self, by: Timestamp) -> bool {
        self.first().map_or(!matches!(self.horizon, Horizon::End), |(time, _)| time <= by)
    }

    /// Takes in the next page of the index, if the window is empty and the index may hold more.
    pub(super) fn fill(&mut self, log: &mut Log, is_cached: impl Fn(RunKey) -> bool) -> bool {
        let after = match self.horizon {
            _ if !self.near.is_empty() => return false,
            Horizon::Start => None,
            Horizon::At(horizon) => Some(horizon),
            Horizon::End => return false,
        };
        match log.wakes(after, PAGE) {
            Ok(page) => {
                self.horizon = page.get(PAGE - 1).map_or(Horizon::End, |last| Horizon::At(*last));
                self.near.extend(page.into_iter().filter(|(_, key)| !is_cached(*key)));
            }
            Err(error) => log.fail(error),
        }
        true
    }
}
