//! Waiting for something outside, by looking for it again and again.
//!
//! A wait is a polled job, so it holds no thread, and a look that finds nothing records nothing.

use std::time::Duration;

use musher::{Attempt, Data, Failure, Job, JobStatus, OnCancel, Policy, Timestamp};
use serde::{Deserialize, Serialize};

pub(crate) const FIRST_LOOK_AFTER: Duration = Duration::from_millis(20);
const PAUSE_MIN: Duration = Duration::from_millis(50);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Wait<T> {
    /// What is looked for.
    pub(crate) target: T,
    pub(crate) interval: Duration,
    /// The time of the last look. There is always one, even after the engine has been down.
    pub(crate) deadline: Timestamp,
}

impl<T> Wait<T> {
    /// What follows a look that began at this time and found nothing. `None` stands for a timeout.
    pub(crate) fn go_on<O>(&self, looked_at: Timestamp) -> JobStatus<Option<O>> {
        match self.deadline.since(looked_at) {
            Duration::ZERO => JobStatus::Done(None),
            left => JobStatus::AskAgainIn(self.interval.max(PAUSE_MIN).min(left)),
        }
    }
}

/// A job that gives what `look` has found, or `None` at the deadline. An error ends the wait.
pub(crate) fn job<T: Data, O: Data>(
    look: impl Fn(&Attempt, &T) -> Result<Option<O>, Failure> + Send + Sync + 'static,
) -> Job<Wait<T>, Option<O>, Wait<T>> {
    Job::submit(|_, wait| Ok(wait)).poll(FIRST_LOOK_AFTER, move |attempt, wait: Wait<T>| {
        let now = attempt.now();
        match look(attempt, &wait.target) {
            Ok(None) => Ok(wait.go_on(now)),
            Ok(found) => Ok(JobStatus::Done(found)),
            // A look that a shutdown has cut short says nothing.
            Err(failure) => attempt.heartbeat().map(|()| JobStatus::Failed(failure)),
        }
    })
}

/// Looking changes nothing, so nothing has to wait for it to stop.
pub(crate) fn policy() -> Policy {
    crate::launch::policy().on_cancel(OnCancel::Try)
}
