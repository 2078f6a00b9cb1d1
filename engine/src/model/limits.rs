//! Bounds on sizes and on memory.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Error;

const LABELS_MAX: usize = 64;
/// What a request costs beyond its values.
const REQUEST_BYTES: usize = 512;

/// The engine's limits. Change the fields of `Limits::default()`, and pass it to
/// [`Builder::limits`](crate::Builder::limits).
///
/// ```
/// let mut limits = musher::Limits::default();
/// limits.memory_bytes = 1 << 30;
/// let builder = musher::Engine::builder().limits(limits);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The size of one input, result or message, as JSON. Default: 96 MiB, which holds a
    /// [`Binary`](crate::Binary) of 64 MiB.
    pub value_bytes: usize,
    /// The memory for cached runs, their futures and their waiting calls. Past it, futures are
    /// dropped and replayed on demand, and a waiting call's run and input are read when its turn
    /// comes. A future counts as the largest value of its run. Default: 192 MiB.
    pub memory_bytes: usize,
    /// The size of an id, name, key or label. Default: 1,000.
    pub name_bytes: usize,
    /// The length of a history at which its run stalls. Default: 1,000,000.
    pub history_events: u32,
    /// The length from which `Context::should_continue_as_new` is true. Default: 50,000.
    ///
    /// Workflow code sees it, so changing it can make open runs diverge.
    pub history_hint: u32,
    /// The total size of the values that a run's code has been given or has passed on, from which
    /// `Context::should_continue_as_new` is true. It can be changed at any time. Default: 32 MiB.
    pub history_hint_bytes: usize,
    /// Runs whose futures are kept in memory; others are replayed on demand. Default: 20,000.
    pub resident_runs: usize,
    /// Runs with activities queued or running, past which new runs wait on disk for their turn.
    /// Sleeping runs wait from four fifths of it. Default: 100,000.
    ///
    /// Keep it well above the number of activities that wait for other runs, which need the room.
    pub busy_runs: usize,
    /// The size of requests not yet taken up, past which callers get `Error::Overloaded`. Each
    /// counts as 512 bytes more than its value, and as half of this at most. Default: 64 MiB.
    pub request_bytes: usize,
    /// Async attempts in progress at once. Default: 10,000.
    pub async_attempts: usize,
    /// Threads that one activity may leave hung, in attempts that were given up on and have not
    /// returned. Its further attempts then wait. Once four times as many are hung in all, so do
    /// those of any activity that has one. Default: 32.
    pub hung_threads: usize,
    /// Crashes in a row during one activity call, at which its run stalls. For the last two, it
    /// runs apart from other such calls. Default: 5.
    pub crashes: u32,
    /// How long an attempt that has been given up on is still listened for. Until then, an async
    /// one goes on, and a shutdown or a purge waits for its result. Default: 5 seconds.
    pub grace: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            value_bytes: 96 << 20,
            memory_bytes: 192 << 20,
            name_bytes: 1000,
            history_events: 1_000_000,
            history_hint: 50_000,
            history_hint_bytes: 32 << 20,
            resident_runs: 20_000,
            busy_runs: 100_000,
            request_bytes: 64 << 20,
            async_attempts: 10_000,
            hung_threads: 32,
            crashes: 5,
            grace: Duration::from_secs(5),
        }
    }
}

impl Limits {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let ranges = [
            ("value_bytes", self.value_bytes, 256 << 20),
            ("name_bytes", self.name_bytes, 16 << 10),
            ("history_events", self.history_events as usize, 1 << 30),
            ("busy_runs", self.busy_runs, 1 << 30),
            ("async_attempts", self.async_attempts, 1 << 30),
            ("hung_threads", self.hung_threads, 1 << 20),
            ("crashes", self.crashes as usize, u32::MAX as usize),
        ];
        match ranges.into_iter().find(|(_, value, most)| !(1..=*most).contains(value)) {
            Some((name, value, most)) => Err(Error::Invalid(format!(
                "`Limits::{name}` is {value}, but must be from 1 to {most}"
            ))),
            None => Ok(()),
        }
    }

    /// What a request with this much in values counts as. One alone must not shut out all others.
    pub(crate) fn weigh_request(&self, bytes: usize) -> usize {
        bytes.min(self.request_bytes / 2) + REQUEST_BYTES
    }

    /// Control characters would garble logs and listings, and SQL stores refuse some.
    pub(crate) fn check_name(&self, what: &str, name: &str) -> Result<(), Error> {
        self.check_length(what, name)?;
        if name.is_empty() {
            Err(Error::Invalid(format!("{what} is empty; give it at least one character")))
        } else if name.contains(char::is_control) {
            Err(Error::Invalid(format!("{what} {name:?} has a control character; remove it")))
        } else {
            Ok(())
        }
    }

    pub(crate) fn check_labels(&self, labels: &BTreeMap<String, String>) -> Result<(), Error> {
        if labels.len() > LABELS_MAX {
            let count = labels.len();
            return Err(Error::Invalid(format!(
                "{count} labels are given; use at most {LABELS_MAX}"
            )));
        }
        labels.iter().try_for_each(|(name, value)| {
            self.check_name("a label's name", name)?;
            self.check_length("a label's value", value)
        })
    }

    fn check_length(&self, what: &str, text: &str) -> Result<(), Error> {
        if text.len() > self.name_bytes {
            return Err(Error::too_large(what, text.len(), self.name_bytes, "name_bytes"));
        }
        Ok(())
    }
}
