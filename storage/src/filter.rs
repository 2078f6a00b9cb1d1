//! Choosing runs to list, a page at a time.

use serde::{Deserialize, Serialize};

use crate::{Error, RunKey, Status, Summary, Timestamp};

/// Which runs to list. A run must meet every condition that is set.
///
/// Runs come newest first, or in order of id, then key, when an id prefix is set.
///
/// ```
/// # use musher_storage::{Filter, Status};
/// let troubled = Filter::all().workflow("order").status(Status::Retrying).status(Status::Stalled);
/// let unfinished = Filter::all().open().label("region", "eu").oldest_first();
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct Filter {
    /// The workflow's name.
    pub workflow: Option<String>,
    /// Any of these statuses; all of them if empty.
    pub statuses: Vec<Status>,
    /// What the id begins with.
    pub id_prefix: Option<String>,
    /// Labels that must all be present.
    pub labels: Vec<(String, String)>,
    /// Started at or after this time.
    pub started_from: Option<Timestamp>,
    /// Started before this time.
    pub started_before: Option<Timestamp>,
    /// A build that recorded some of its history. The engine checks this, and a store ignores it.
    pub build: Option<String>,
    /// The code that it failed with, or is retrying after. A store ignores this too.
    pub failure_code: Option<String>,
    /// Reverses the order by age.
    pub oldest_first: bool,
    /// Where the previous page ended.
    pub after: Option<Cursor>,
}

impl Filter {
    /// Matches every run.
    pub fn all() -> Self {
        Self::default()
    }

    /// Keeps the runs of this workflow.
    pub fn workflow(self, name: impl Into<String>) -> Self {
        Self { workflow: Some(name.into()), ..self }
    }

    /// Keeps runs with this status. Repeat it to accept several.
    pub fn status(mut self, status: Status) -> Self {
        self.statuses.push(status);
        self
    }

    /// Keeps runs that have yet to end, as if [`status`](Self::status) were given each such status.
    pub fn open(self) -> Self {
        Status::ALL.iter().copied().filter(|status| status.is_open()).fold(self, Self::status)
    }

    /// Like [`open`](Self::open), for runs that have ended.
    pub fn closed(self) -> Self {
        Status::ALL.iter().copied().filter(|status| !status.is_open()).fold(self, Self::status)
    }

    /// Keeps runs whose id begins with this.
    pub fn id_prefix(self, prefix: impl Into<String>) -> Self {
        Self { id_prefix: Some(prefix.into()), ..self }
    }

    /// Keeps runs with this label. Repeat it to require several.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.push((name.into(), value.into()));
        self
    }

    /// Keeps runs that have a result or a signal which reached no code.
    pub fn dropped_outcomes(self) -> Self {
        let (name, value) = Summary::DROPPED_OUTCOMES;
        self.label(name, value)
    }

    /// Keeps the runs of this queue, whether they wait in it or have left it.
    pub fn queue(self, name: impl Into<String>) -> Self {
        self.label(Summary::QUEUE, name)
    }

    /// Keeps runs that the build of this name has started or worked on.
    ///
    /// The history of each run that meets the other conditions is read, so set those too.
    pub fn build(self, name: impl Into<String>) -> Self {
        Self { build: Some(name.into()), ..self }
    }

    /// Keeps runs that failed with this code, or have a call that is retrying after it.
    ///
    /// It reads histories, as [`build`](Self::build) does.
    pub fn failure_code(self, code: impl Into<String>) -> Self {
        Self { failure_code: Some(code.into()), ..self }
    }

    /// Keeps runs started at or after this time.
    pub fn started_from(self, time: Timestamp) -> Self {
        Self { started_from: Some(time), ..self }
    }

    /// Keeps runs started before this time.
    pub fn started_before(self, time: Timestamp) -> Self {
        Self { started_before: Some(time), ..self }
    }

    /// Lists older runs before newer ones.
    pub fn oldest_first(self) -> Self {
        Self { oldest_first: true, ..self }
    }

    /// Goes on from where a page ended.
    pub fn after(self, cursor: Cursor) -> Self {
        Self { after: Some(cursor), ..self }
    }

    /// Whether a run meets the conditions on its summary, wherever it stands relative to the cursor.
    pub fn matches(&self, run: &Summary) -> bool {
        self.workflow.as_deref().is_none_or(|name| *name == *run.workflow)
            && (self.statuses.is_empty() || self.statuses.contains(&run.status))
            && self.id_prefix.as_deref().is_none_or(|prefix| run.id.starts_with(prefix))
            && self.labels.iter().all(|(name, value)| run.labels.get(name) == Some(value))
            && self.started_from.is_none_or(|time| run.started_at >= time)
            && self.started_before.is_none_or(|time| run.started_at < time)
    }
}

/// The last run of a page. It stays valid across restarts and purges.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cursor {
    /// That run's id.
    pub id: String,
    /// That run's key.
    pub key: RunKey,
}

impl Cursor {
    /// The place of the run with this id and key, which need not exist.
    pub fn new(id: impl Into<String>, key: RunKey) -> Self {
        Self { id: id.into(), key }
    }
}

/// One page of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page<T = Summary> {
    /// The runs, in order.
    pub runs: Vec<T>,
    /// Pass it to [`Filter::after`] for the next page; `None` on the last.
    pub next: Option<Cursor>,
}

impl<T> Page<T> {
    /// Converts each run, and keeps the cursor.
    pub fn try_map<U, E>(self, convert: impl FnMut(T) -> Result<U, E>) -> Result<Page<U>, E> {
        let runs = self.runs.into_iter().map(convert).collect::<Result<_, _>>()?;
        Ok(Page { runs, next: self.next })
    }
}

impl Page {
    /// Takes a page from the runs that match, looking one further to learn whether it is the last.
    pub fn collect(
        matching: impl Iterator<Item = Result<Summary, Error>>,
        limit: usize,
    ) -> Result<Self, Error> {
        let mut runs = matching.take(limit.saturating_add(1)).collect::<Result<Vec<_>, _>>()?;
        let more = runs.len() > limit;
        runs.truncate(limit);
        let last = runs.last().filter(|_| more);
        let next = last.map(|run| Cursor { id: run.id.to_string(), key: run.key });
        Ok(Self { runs, next })
    }
}
