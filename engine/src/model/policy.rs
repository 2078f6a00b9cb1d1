//! The rules that an activity call or a child workflow runs under.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Retry;

/// Retries, timeouts and queueing for an activity. Nothing is mandatory.
///
/// What a call sets overrides what was set at registration, one setting at a time. The result is
/// recorded with the call, so a new build changes the rules only for new calls.
///
/// ```
/// # use musher::{Policy, Retry};
/// # use std::time::Duration;
/// Policy::new().retry(Retry::attempts(3)).timeout(Duration::from_secs(30));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Policy {
    pub(crate) retry: Option<Retry>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) total_timeout: Option<Duration>,
    pub(crate) queue_timeout: Option<Duration>,
    pub(crate) heartbeat_timeout: Option<Duration>,
    pub(crate) on_interrupt: Option<OnInterrupt>,
    pub(crate) on_cancel: Option<OnCancel>,
    pub(crate) queue: Option<Arc<str>>,
    pub(crate) queue_key: Option<Arc<str>>,
    pub(crate) priority: Option<i32>,
}

/// What happens when a crash or a shutdown cuts an attempt short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnInterrupt {
    /// Run it again at once, spending no retry. The default.
    Repeat,
    /// Fail the call. The default for a policy of a single attempt.
    Fail,
    /// Stall the run until an operator retries the call or supplies its result.
    Stall,
}

/// What cancelling an activity call or a child does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnCancel {
    /// Ask it to stop, and go on at once. Compensation can then overtake it.
    Try,
    /// Ask it to stop, and wait for its outcome, which may be success. The default.
    Wait,
    /// Go on at once, without asking it to stop.
    Abandon,
    /// Like [`Wait`](Self::Wait), but go on after this long. A [`Job`](crate::Job) with no poll may
    /// never call back once it is stopped, so its default is this, for
    /// [`Limits::grace`](crate::Limits::grace).
    WaitAtMost(Duration),
}

/// What happens to an open child when its parent ends or continues as new.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnParentClose {
    /// It is terminated, so none of its clean-up runs.
    Terminate,
    /// It is asked to cancel, and can clean up. The default.
    #[default]
    Cancel,
    /// It goes on.
    Abandon,
}

/// Whether starting the id of a finished run begins a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reuse {
    /// No: an id runs once.
    #[default]
    Never,
    /// Only if that run failed, timed out, or was cancelled or terminated.
    IfUnsuccessful,
    /// Yes, however that run ended.
    IfFinished,
}

impl OnCancel {
    /// Whether the code gets the outcome of what it has cancelled.
    pub(crate) fn waits(self) -> bool {
        matches!(self, Self::Wait | Self::WaitAtMost(_))
    }

    pub(crate) fn wait_limit(self) -> Option<Duration> {
        match self {
            Self::WaitAtMost(limit) => Some(limit),
            _ => None,
        }
    }
}

impl Policy {
    /// Retries for ever, with no timeouts, on no named queue.
    pub fn new() -> Self {
        Self::default()
    }

    /// The name of its [queue](Self::queue), if it has one.
    pub fn queue_name(&self) -> Option<&str> {
        self.queue.as_deref()
    }

    /// When to try again.
    pub fn retry(self, retry: Retry) -> Self {
        Self { retry: Some(retry), ..self }
    }

    /// Limits one attempt, from when it really begins. Passing it is a failure that is retried.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// Limits the whole call: queueing, attempts and the delays between them.
    pub fn total_timeout(self, limit: Duration) -> Self {
        Self { total_timeout: Some(limit), ..self }
    }

    /// Limits each wait for a turn to run. Passing it fails the call, with no retry.
    pub fn queue_timeout(self, limit: Duration) -> Self {
        Self { queue_timeout: Some(limit), ..self }
    }

    /// Limits the gap between [heartbeats](crate::Attempt::heartbeat). Passing it is a failure
    /// that is retried.
    pub fn heartbeat_timeout(self, limit: Duration) -> Self {
        Self { heartbeat_timeout: Some(limit), ..self }
    }

    /// What to do when a crash or a shutdown cuts an attempt short.
    pub fn on_interrupt(self, action: OnInterrupt) -> Self {
        Self { on_interrupt: Some(action), ..self }
    }

    /// What cancelling the call does.
    pub fn on_cancel(self, action: OnCancel) -> Self {
        Self { on_cancel: Some(action), ..self }
    }

    /// Runs under the limits of this registered [`Queue`](crate::Queue).
    pub fn queue(self, name: impl Into<Arc<str>>) -> Self {
        Self { queue: Some(name.into()), ..self }
    }

    /// Whose call it is. Keys take turns, and a queue can [limit each](crate::Queue::per_key).
    pub fn queue_key(self, key: impl Into<Arc<str>>) -> Self {
        Self { queue_key: Some(key.into()), ..self }
    }

    /// Among waiting calls, higher priorities run first. The default is 0.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// This policy, with `base` filling in whatever it leaves unset.
    pub(crate) fn over(self, base: &Self) -> Self {
        Self {
            retry: self.retry.or_else(|| base.retry.clone()),
            timeout: self.timeout.or(base.timeout),
            total_timeout: self.total_timeout.or(base.total_timeout),
            queue_timeout: self.queue_timeout.or(base.queue_timeout),
            heartbeat_timeout: self.heartbeat_timeout.or(base.heartbeat_timeout),
            on_interrupt: self.on_interrupt.or(base.on_interrupt),
            on_cancel: self.on_cancel.or(base.on_cancel),
            queue: self.queue.or_else(|| base.queue.clone()),
            queue_key: self.queue_key.or_else(|| base.queue_key.clone()),
            priority: self.priority.or(base.priority),
        }
    }

    pub(crate) fn interrupt_action(&self) -> OnInterrupt {
        let at_most_once = self.retry.as_ref().is_some_and(Retry::is_single_attempt);
        let default = if at_most_once { OnInterrupt::Fail } else { OnInterrupt::Repeat };
        self.on_interrupt.unwrap_or(default)
    }

    /// Every new call records its action. Those that have none were made when this was the default.
    pub(crate) fn cancel_action(&self) -> OnCancel {
        self.on_cancel.unwrap_or(OnCancel::Try)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let timeouts = [
            ("timeout", self.timeout),
            ("total_timeout", self.total_timeout),
            ("queue_timeout", self.queue_timeout),
            ("heartbeat_timeout", self.heartbeat_timeout),
        ];
        if let Some((name, _)) = timeouts.iter().find(|(_, limit)| *limit == Some(Duration::ZERO)) {
            return Err(format!("`{name}` is zero; leave it unset for no limit"));
        }
        self.retry.as_ref().map_or(Ok(()), Retry::check)
    }
}
