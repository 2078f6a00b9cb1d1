//! Failures of activities and workflows, as history records them.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::json::Json;
use super::{Data, Error, Fault};

/// Longer messages are cut, since every failed attempt stores its own.
pub(crate) const MESSAGE_BYTES_MAX: usize = 16 << 10;
const DETAIL_BYTES_MAX: usize = 64 << 10;

/// Why an activity, a wait or a workflow did not succeed.
///
/// `?` makes a failure that may be retried, with the whole chain of causes as its message, of
/// whatever converts into a `Box<dyn Error + Send + Sync>`: most errors, `anyhow`'s, and text. That
/// is also why `Failure` is not itself an `Error`, though it [converts](Self::into_error) into one.
///
/// ```
/// # use musher::Failure;
/// # use std::time::Duration;
/// Failure::new("too many requests").retry_after(Duration::from_secs(30));
/// Failure::permanent("the card was declined").with_code("declined");
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Failure(Box<Parts>);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Parts {
    kind: FailureKind,
    message: String,
    code: Option<String>,
    permanent: bool,
    retry_after: Option<Duration>,
    activity: Option<String>,
    /// As JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

/// The last field of the binary form. Its first two variants have the bytes of the `Option` that
/// format 1 has there.
#[derive(Serialize, Deserialize)]
enum Tail<T> {
    Empty,
    Activity(T),
    Detailed { activity: Option<T>, detail: T },
}

/// Where a [`Failure`] came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// The service's own code returned it.
    Application,
    /// An activity panicked.
    Panicked,
    /// A deadline passed.
    TimedOut(Timeout),
    /// The run or the call was cancelled.
    Cancelled,
    /// The run was terminated.
    Terminated,
    /// An attempt that may not be repeated was cut short, so its effect is unknown.
    Interrupted,
    /// The engine refused: a value was too large, an id was taken, or a run was not there.
    Refused,
}

/// Which deadline passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Timeout {
    /// The wait for a thread or a place in a queue.
    Queue,
    /// One attempt.
    Attempt,
    /// The gap between heartbeats.
    Heartbeat,
    /// All attempts, with the waits between them.
    Total,
    /// The whole workflow.
    Workflow,
}

impl Failure {
    /// A failure that the retry policy may try again.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::of(FailureKind::Application, message)
    }

    /// A failure that is never retried.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self::new(message).into_permanent()
    }

    /// A failure that leaves the attempt's effect unknown. Under
    /// [`OnInterrupt::Stall`](crate::OnInterrupt::Stall), the run waits for an operator, with this
    /// as its reason. Under any other policy it is an ordinary failure.
    pub fn interrupted(message: impl fmt::Display) -> Self {
        Self::of(FailureKind::Interrupted, message)
    }

    /// Adds a code for callers to match on, and for [`Retry::except`](crate::Retry::except).
    #[must_use]
    pub fn with_code(mut self, code: impl Into<String>) -> Self {
        self.0.code = Some(cut(code.into(), MESSAGE_BYTES_MAX));
        self
    }

    /// Chooses the delay before the next attempt, in place of the policy's.
    #[must_use]
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.0.retry_after = Some(delay);
        self
    }

    /// Rules out a retry. `Failure::from(error).into_permanent()` keeps the error's causes.
    #[must_use]
    pub fn into_permanent(mut self) -> Self {
        self.0.permanent = true;
        self
    }

    /// Lets the retry policy try again after a failure that was permanent, as a [`Fault`]'s is.
    #[must_use]
    pub fn into_retryable(mut self) -> Self {
        self.0.permanent = false;
        self
    }

    /// Replaces the message.
    #[must_use]
    pub fn with_message(mut self, message: impl fmt::Display) -> Self {
        self.0.message = cut(message.to_string(), MESSAGE_BYTES_MAX);
        self
    }

    /// The value that it was [made with](Fault::with), if it is of this fault and that value reads
    /// as a `T`. It stays as workflows pass the failure on.
    pub fn detail<T: Data>(&self, fault: Fault<T>) -> Option<T> {
        let detail = self.0.detail.as_ref().filter(|_| self.code() == Some(fault.name()))?;
        serde_json::from_str(detail).ok()
    }

    /// Its message as an error, for code that returns one. Its kind and code are lost.
    pub fn into_error(self) -> impl std::error::Error + Send + Sync + 'static {
        std::io::Error::other(self.0.message)
    }

    /// Where it came from.
    pub fn kind(&self) -> FailureKind {
        self.0.kind
    }

    /// What happened, for people.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The code given to [`with_code`](Self::with_code).
    pub fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }

    /// The activity whose call ended in this failure. It stays as workflows pass the failure on.
    pub fn activity(&self) -> Option<&str> {
        self.0.activity.as_deref()
    }

    /// Whether it reports a cancellation.
    pub fn is_cancelled(&self) -> bool {
        self.0.kind == FailureKind::Cancelled
    }

    /// Whether it was made with [`permanent`](Self::permanent), so that no retry would help.
    pub fn is_permanent(&self) -> bool {
        self.0.permanent
    }

    pub(crate) fn of(kind: FailureKind, message: impl fmt::Display) -> Self {
        let message = cut(message.to_string(), MESSAGE_BYTES_MAX);
        let (code, permanent, retry_after, activity, detail) = Default::default();
        Self(Box::new(Parts { kind, message, code, permanent, retry_after, activity, detail }))
    }

    /// Its message and its detail, which may hold users' data.
    pub(crate) fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let Parts { message, detail, .. } = &mut *self.0;
        std::iter::once(message).chain(detail)
    }

    pub(crate) fn in_activity(mut self, name: &str) -> Self {
        self.0.activity = Some(name.into());
        self
    }

    pub(crate) fn cancelled() -> Self {
        Self::of(FailureKind::Cancelled, "cancelled")
    }

    pub(crate) fn stopped(reason: musher_worker::StopReason) -> Self {
        Self::of(FailureKind::Cancelled, format_args!("the attempt stopped: {reason}"))
    }

    pub(crate) fn refused(cause: impl fmt::Display) -> Self {
        Self::of(FailureKind::Refused, cause).into_permanent()
    }

    pub(crate) fn timed_out(timeout: Timeout) -> Self {
        let message = match timeout {
            Timeout::Queue => "timed out waiting for its turn to run",
            Timeout::Attempt => "the attempt timed out",
            Timeout::Heartbeat => "the attempt missed its heartbeat",
            Timeout::Total => "timed out over all its attempts",
            Timeout::Workflow => "the workflow timed out",
        };
        Self::of(FailureKind::TimedOut(timeout), message)
    }

    pub(crate) fn chosen_delay(&self) -> Option<Duration> {
        self.0.retry_after
    }
}

impl<T: Data> Fault<T> {
    /// A permanent failure that carries `detail`, and has this fault's name as its code and its
    /// message. The detail may have 64 KiB as JSON.
    pub fn with(&self, detail: T) -> Failure {
        let (name, mut failure) = (self.name(), Failure::permanent(self.name()));
        let json = Json::of(&detail).and_then(|json| json.check_reads_back::<T>().map(|()| json));
        match json {
            Ok(json) if json.bytes.len() <= DETAIL_BYTES_MAX => {
                failure.0.detail = Some(String::from_utf8_lossy(&json.bytes).into());
            }
            Ok(_) => {
                let problem = format_args!("is over {DETAIL_BYTES_MAX} bytes; shrink it");
                failure = failure.with_message(format_args!("{name}, whose detail {problem}"));
            }
            Err(cause) => {
                failure =
                    failure.with_message(format_args!("{name}, whose detail is lost: {cause}"));
            }
        }
        failure.with_code(name)
    }
}

impl Serialize for Failure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        let Parts { kind, message, code, permanent, retry_after, activity, detail } = &*self.0;
        let tail = match (activity.as_ref(), detail.as_ref()) {
            (None, None) => Tail::Empty,
            (Some(activity), None) => Tail::Activity(activity),
            (activity, Some(detail)) => Tail::Detailed { activity, detail },
        };
        (kind, message, code, permanent, retry_after, tail).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Failure {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return Box::deserialize(deserializer).map(Self);
        }
        let (kind, message, code, permanent, retry_after, tail) =
            Deserialize::deserialize(deserializer)?;
        let (activity, detail) = match tail {
            Tail::Empty => (None, None),
            Tail::Activity(activity) => (Some(activity), None),
            Tail::Detailed { activity, detail } => (activity, Some(detail)),
        };
        Ok(Self(Box::new(Parts { kind, message, code, permanent, retry_after, activity, detail })))
    }
}

/// Shortens text to about `bytes_max`, and shows that it did.
pub(crate) fn cut(mut text: String, bytes_max: usize) -> String {
    if text.len() > bytes_max {
        text.truncate(text.floor_char_boundary(bytes_max));
        text.push('…');
    }
    text
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Parts { kind, message, code, permanent, retry_after, activity, detail } = &*self.0;
        f.debug_struct("Failure")
            .field("kind", kind)
            .field("message", message)
            .field("code", code)
            .field("permanent", permanent)
            .field("retry_after", retry_after)
            .field("activity", activity)
            .field("detail", detail)
            .finish()
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        let mut failure = Self::new(
            causes.fold(error.to_string(), |message, cause| format!("{message}: {cause}")),
        );
        // Another run's failure says as much about this one's chances.
        if let Some(cause) = error.downcast_ref().and_then(Error::failure) {
            (failure.0.code, failure.0.permanent) = (cause.0.code.clone(), cause.0.permanent);
            failure.0.detail.clone_from(&cause.0.detail);
        }
        failure
    }
}

impl From<Failure> for Box<dyn std::error::Error> {
    fn from(failure: Failure) -> Self {
        failure.0.message.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("the charge failed")]
    struct Charge(#[source] std::io::Error);

    #[test]
    fn errors_boxed_or_not_and_text_convert_with_their_causes() {
        let error = || Charge(std::io::Error::other("no route"));
        let boxed: Box<dyn std::error::Error + Send + Sync> = error().into();
        for failure in [error().into(), boxed.into(), Failure::from("the charge failed: no route")]
        {
            assert_eq!(failure, Failure::new("the charge failed: no route"));
        }
    }

    #[test]
    fn a_failure_that_comes_through_a_client_keeps_its_code_and_stays_permanent() {
        let declined = Failure::permanent("no funds").with_code("declined");
        let failure = Failure::from(Error::Rejected(declined));
        assert_eq!((failure.code(), failure.is_permanent()), (Some("declined"), true));
    }
}
