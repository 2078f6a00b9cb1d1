//! What a call to the engine can go wrong with.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::Arc;

use musher_storage::{ParseTimestampError, Status};

use super::{Failure, Stall};

/// Why a call to the engine did not succeed.
///
/// Nothing was changed, unless it is [`OutcomeUnknown`](Self::OutcomeUnknown) or reports how a
/// run went.
///
/// ```
/// # use musher::{Error, Failure};
/// fn answer(result: Result<String, Error>) -> Result<String, Error> {
///     match result {
///         Err(error) if error.failure().and_then(Failure::code) == Some("declined") => {
///             Ok("Your card was declined.".into())
///         }
///         Err(Error::Stalled { .. }) => Ok("Your order is delayed.".into()),
///         other => other,
///     }
/// }
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The run ended without a result.
    #[error("run `{id}` ended as {status}: {failure}")]
    #[non_exhaustive]
    Unsuccessful {
        /// The run's id.
        id: String,
        /// How it ended.
        status: Status,
        /// Why.
        failure: Failure,
    },
    /// The run is open, but will not go on until its code is corrected or an operator steps in.
    #[error("run `{id}` is stalled: {stall}")]
    #[non_exhaustive]
    Stalled {
        /// The run's id.
        id: String,
        /// Why.
        stall: Stall,
    },
    /// No run has this id.
    #[error("no run has the id `{0}`; it was never started, or has been purged")]
    NotFound(String),
    /// The id belongs to a run of another workflow or input, or the request key to another message.
    #[error("{}", describe_conflict(id, difference, request_key.as_deref()))]
    #[non_exhaustive]
    Conflict {
        /// The id.
        id: String,
        /// How that run, or that message, differs.
        difference: String,
        /// The request key, if that is what is taken.
        request_key: Option<String>,
    },
    /// The run's status does not allow the request.
    #[error("run `{id}` is {status}, so it cannot {action}")]
    #[non_exhaustive]
    WrongStatus {
        /// The run's id.
        id: String,
        /// Where it stands.
        status: Status,
        /// What was asked of it.
        action: Cow<'static, str>,
    },
    /// The workflow's validator rejected an update, the update's handler failed, or the handler of a query panicked.
    #[error("the workflow rejected the request: {0}")]
    Rejected(Failure),
    /// The request names a workflow, query, update, operation, token or schedule that is not there.
    #[error("{0}")]
    Unknown(String),
    /// A registration, setting or argument makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// A value does not convert to or from its type.
    #[error("{0}")]
    BadValue(String),
    /// A history file cannot be read.
    #[error("{0}")]
    BadHistory(String),
    /// Something is past one of the [`Limits`](crate::Limits).
    #[error(
        "{what} is {size} bytes, over the limit of {limit}; shrink it or raise `Limits::{setting}`"
    )]
    #[non_exhaustive]
    TooLarge {
        /// What it is.
        what: String,
        /// Its size in bytes.
        size: usize,
        /// The most that is allowed.
        limit: usize,
        /// The setting that allows more.
        setting: Cow<'static, str>,
    },
    /// The request takes a running engine with the service's code, and this is only its store.
    #[error("only a running engine can {0}")]
    Offline(&'static str),
    /// Requests are coming faster than the engine can record them.
    #[error("the engine is overloaded; wait for earlier requests, then try again")]
    Overloaded,
    /// From [`Client::health`](crate::Client::health): attempts of an activity wait, because it has
    /// too many [hung threads](crate::Limits::hung_threads). All other work goes on.
    #[error(
        "activity `{activity}` has {threads} hung threads, so its attempts wait until some return; \
         give its blocking calls a timeout of their own, or restart the process"
    )]
    #[non_exhaustive]
    HungThreads {
        /// The activity's name.
        activity: String,
        /// How many of its attempts have been given up on, and have not returned.
        threads: usize,
    },
    /// From [`Client::health`](crate::Client::health): a workflow's runs wait, since its code has
    /// left too many threads blocked. All other work goes on.
    #[error(
        "workflow `{workflow}` has {threads} blocked threads, so its runs wait until some return; \
         move its blocking calls into an activity, and restart the process"
    )]
    #[non_exhaustive]
    BlockedThreads {
        /// The workflow's name.
        workflow: String,
        /// How many turns of its code have been given up on, and have not returned.
        threads: usize,
    },
    /// A subscriber fell too far behind, and has missed changes.
    #[error("the subscriber fell behind; list the runs to catch up, then subscribe again")]
    Lagged,
    /// The engine has shut down. Open runs go on when it is next opened.
    #[error("the engine has shut down; its open runs go on when it is next opened")]
    ShutDown,
    /// Shutdown's deadline came before the store was closed. Nothing acknowledged is lost.
    #[error("the engine was still closing its store at the deadline; nothing acknowledged is lost")]
    ShutdownLate,
    /// The engine had already stopped after a failure, or could not start.
    #[error("the engine has stopped: {0}; mend the cause, then open it again")]
    Stopped(String),
    /// The engine stopped after a failure while it had the request.
    #[error(
        "the engine stopped, and the request may or may not be recorded: {0}; open it again and \
         repeat the request with the same id or request key"
    )]
    OutcomeUnknown(String),
    /// In the [test kit](crate::testing), nothing that can still happen would bring the answer.
    #[error("the test cannot go on: {0}")]
    Stuck(String),
    /// The service's own database, which the `sqlx` feature works with, did not do as it was asked.
    #[error("the service's database failed: {0}")]
    Database(Arc<dyn std::error::Error + Send + Sync>),
    /// The store could not be opened or read, or has no room for new runs.
    #[error(transparent)]
    Store(#[from] musher_storage::Error),
}

fn describe_conflict(id: &str, difference: &str, request_key: Option<&str>) -> String {
    match request_key {
        None => format!("the id `{id}` is taken by a run {difference}; choose another id"),
        Some(key) => format!(
            "the request key `{key}` of `{id}` was used for {difference}; give each request a key \
             of its own"
        ),
    }
}

impl From<ParseTimestampError> for Error {
    fn from(error: ParseTimestampError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl Error {
    /// What the workflow answered with, if its run was [unsuccessful](Self::Unsuccessful) or it
    /// [rejected](Self::Rejected) the request.
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Unsuccessful { failure, .. } | Self::Rejected(failure) => Some(failure),
            _ => None,
        }
    }

    /// Whether it is the engine's trouble and not the request's, so that a repeat may succeed.
    pub(crate) fn may_pass(&self) -> bool {
        match self {
            Self::Store(error) => !matches!(error, musher_storage::Error::Damaged { .. }),
            Self::Overloaded | Self::ShutDown | Self::Stopped(_) | Self::OutcomeUnknown(_) => true,
            _ => false,
        }
    }

    pub(crate) fn conflict(id: impl Into<String>, difference: impl Into<String>) -> Self {
        Self::Conflict { id: id.into(), difference: difference.into(), request_key: None }
    }

    pub(crate) fn too_large(
        what: impl Display,
        size: usize,
        limit: usize,
        setting: &'static str,
    ) -> Self {
        Self::TooLarge { what: what.to_string(), size, limit, setting: setting.into() }
    }

    pub(crate) fn damaged(place: impl Display, problem: impl Display) -> Self {
        let (place, problem) = (place.to_string(), problem.to_string());
        Self::Store(musher_storage::Error::Damaged { place, problem })
    }

    /// Says that `name` is not among the `known` names of its kind, and lists some of those.
    pub(crate) fn unknown<'a>(
        what: &str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        let known: Vec<_> = known.take(20).map(|name| format!("`{name}`")).collect();
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        Self::Unknown(format!("no {what} named `{name}` is registered (registered: {known})"))
    }
}
