//! Activities whose work is done elsewhere.

use std::marker::PhantomData;
use std::time::Duration;

use super::definition::{Blocking, Poller, erase};
use super::{ActivityDef, Attempt, Body};
use crate::model::{Activity, Data, Failure};
use crate::work::Outcome;

/// An activity that submits work to another system, then frees its thread.
///
/// Submitting returns a handle of type `H`, which is recorded, so a restart reattaches to the job
/// and does not submit it again. The job ends by a callback with the attempt's
/// [token](Attempt::token), by [polling](Self::poll), or by whichever comes first. The policy's
/// timeout covers the whole job, and a job that fails is submitted again by its retry policy.
///
/// ```
/// # use musher::{Activity, Engine, Failure, Job, JobStatus};
/// # use std::time::Duration;
/// # fn submit(table: &str, callback: String) -> Result<u64, Failure> { Ok(7) }
/// # fn rows_if_done(job: u64) -> Result<Option<u64>, Failure> { Ok(None) }
/// const EXPORT: Activity<String, u64> = Activity::new("export");
///
/// let export = Job::submit(|attempt, table: String| submit(&table, attempt.token().to_string()))
///     .poll(Duration::from_secs(60), |_, job| {
///         Ok(rows_if_done(job)?.map_or(JobStatus::Running, JobStatus::Done))
///     });
/// let builder = Engine::builder().job(EXPORT, export);
/// ```
#[must_use]
pub struct Job<I, O, H> {
    submit: Blocking,
    poll: Option<Poller>,
    cancel: Option<Blocking>,
    types: PhantomData<fn(I, H) -> O>,
}

/// What a poll learned of a [`Job`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobStatus<O> {
    /// It has not ended.
    Running,
    /// It has not ended, and the next poll comes after this long in place of the job's interval.
    AskAgainIn(Duration),
    /// It succeeded.
    Done(O),
    /// It failed, which fails the attempt.
    Failed(Failure),
}

impl<I: Data, O: Data, H: Data> Job<I, O, H> {
    /// A job that `submit` hands over. If that fails, times out or crashes before its handle is
    /// recorded, it runs again with the same [key](Attempt::submission_key) and token.
    pub fn submit(
        submit: impl Fn(&Attempt, I) -> Result<H, Failure> + Send + Sync + 'static,
    ) -> Self {
        let submit = erase(move |attempt, input| {
            attempt.conclude(submit(attempt, input), Outcome::Submitted)
        });
        Self { submit, poll: None, cancel: None, types: PhantomData }
    }

    /// Asks after the job at this interval, and at once after a restart. Polls are not recorded.
    ///
    /// An `Err` means that the question failed, not the job: it is logged, and asked again.
    pub fn poll(
        self,
        interval: Duration,
        poll: impl Fn(&Attempt, H) -> Result<JobStatus<O>, Failure> + Send + Sync + 'static,
    ) -> Self {
        let code = erase(move |attempt, handle| match poll(attempt, handle) {
            Ok(JobStatus::Running) => Outcome::Undecided,
            Ok(JobStatus::AskAgainIn(pause)) => Outcome::AskAgainIn(pause),
            Ok(JobStatus::Done(output)) => attempt.conclude(Ok(output), Outcome::Done),
            Ok(JobStatus::Failed(failure)) => Outcome::Failed(failure),
            Err(failure) => {
                tracing::warn!(%failure, "could not poll the job");
                Outcome::Undecided
            }
        });
        Self { poll: Some(Poller { interval, code }), ..self }
    }

    /// Tells the other system when the job is cancelled or times out, or when an operator retries
    /// it or supplies its result.
    ///
    /// It is called until it succeeds, after delays that double from one second to a hundred, across
    /// restarts and after the run has ended. So it must be safe to repeat, and should succeed for a
    /// job that is gone.
    pub fn on_stop(
        self,
        stop: impl Fn(&Attempt, H) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        let code =
            erase(move |attempt, handle| attempt.conclude(stop(attempt, handle), Outcome::Done));
        Self { cancel: Some(code), ..self }
    }

    pub(crate) fn into_def(self, activity: Activity<I, O>) -> ActivityDef {
        let def = ActivityDef::new(activity, Body::Blocking(self.submit));
        ActivityDef { is_job: true, poll: self.poll, cancel: self.cancel, ..def }
    }
}

impl<I, O, H> std::fmt::Debug for Job<I, O, H> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Job").finish_non_exhaustive()
    }
}
