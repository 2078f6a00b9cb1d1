//! Keeping one matter from sending a flood of alerts.

use std::time::Duration;

use musher::Timestamp;
use serde::{Deserialize, Serialize};

use super::Alert;

/// After this many in a row, a matter has one alert in each pause, which counts those it held.
const BURST: u32 = 3;
const PAUSE: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Throttle {
    /// Each alert that is sent moves this on by a pause.
    spent_until: Timestamp,
    held: Option<Alert>,
    /// It follows the one that is held.
    mend: Option<Alert>,
}

impl Throttle {
    pub(super) fn add(&mut self, mut alert: Alert) {
        if alert.mended {
            self.mend = Some(alert);
        } else {
            alert.count += self.held.take().map_or(0, |held| held.count);
            (self.held, self.mend) = (Some(alert), None);
        }
    }

    /// When the alert that it holds may be sent.
    pub(super) fn opens_at(&self) -> Option<Timestamp> {
        self.held.as_ref().map(|_| self.spent_until - PAUSE * (BURST - 1))
    }

    /// Those to send now. With `is_forced`, it holds none back.
    pub(super) fn take(&mut self, now: Timestamp, is_forced: bool) -> Vec<Alert> {
        match self.opens_at() {
            Some(time) if time > now && !is_forced => return Vec::new(),
            Some(_) => {
                self.spent_until = (self.spent_until.max(now) + PAUSE).min(now + PAUSE * BURST)
            }
            None => {}
        }
        self.held.take().into_iter().chain(self.mend.take()).collect()
    }

    pub(super) fn is_as_new(&self, now: Timestamp) -> bool {
        self.held.is_none() && self.spent_until <= now
    }
}
