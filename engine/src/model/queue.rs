//! Named limits on how much runs at once.

use std::time::Duration;

/// Limits that the calls [on a queue](crate::Policy::queue) share.
///
/// A job that runs elsewhere keeps its place until it ends.
///
/// ```
/// # use std::time::Duration;
/// musher::Queue::new("mail").concurrency(8).per_key(1).rate(100, Duration::from_secs(60));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Queue {
    pub(crate) name: String,
    pub(crate) concurrency: usize,
    pub(crate) per_key: usize,
    rate: Option<(u32, Duration)>,
}

impl Queue {
    /// A queue with no limits yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), concurrency: usize::MAX, per_key: usize::MAX, rate: None }
    }

    /// Runs at most this many attempts at once.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Runs at most this many attempts at once for each [key](crate::Policy::queue_key).
    pub fn per_key(self, per_key: usize) -> Self {
        Self { per_key, ..self }
    }

    /// Starts at most this many attempts in each `period`, evenly spaced.
    pub fn rate(self, attempts: u32, period: Duration) -> Self {
        Self { rate: Some((attempts, period)), ..self }
    }

    /// The least time between two starts.
    pub(crate) fn spacing(&self) -> Option<Duration> {
        self.rate.and_then(|(attempts, period)| period.checked_div(attempts))
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let no_rate = self.rate.is_some_and(|(attempts, period)| attempts == 0 || period.is_zero());
        if self.concurrency == 0 || self.per_key == 0 || no_rate {
            return Err("a limit is zero; leave it unset for no limit".into());
        }
        Ok(())
    }
}
