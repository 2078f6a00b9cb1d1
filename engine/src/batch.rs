//! Acting on every run that matches a filter.
//!
//! A batch is a workflow, so it survives restarts and can itself be paused or cancelled. Each step
//! acts on a page of runs. Its commands carry the batch's mark, so none has its effect twice.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, TryFutureExt};
use musher_storage::{Cursor, Filter, Status, Timestamp};
use serde::{Deserialize, Serialize};

use crate::activity::Attempt;
use crate::client::{Client, Pending, RunHandle};
use crate::model::failure::{MESSAGE_BYTES_MAX, cut};
use crate::model::{
    Activity, BATCH_NAME, Data, Error, Failure, Query, Rewind, Signal, Workflow, request_keys,
};
use crate::projection::RunInfo;
use crate::request::calls::Command;
use crate::workflow::Context;

pub(crate) const BATCH: Workflow<Plan, BatchReport> = Workflow::new(BATCH_NAME);
pub(crate) const COUNT: Activity<Selection, u64> = Activity::new("musher.batch.count");
pub(crate) const STEP: Activity<Step, (BatchReport, Option<Cursor>)> =
    Activity::new("musher.batch.step");

const PAGE: u32 = 500;
const EXAMPLES_MAX: usize = 20;

/// What a [`Batch`] does to each run. Each is as a method of [`RunHandle`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BatchAction {
    /// Asks it to cancel.
    Cancel,
    /// Ends it at once, for this reason.
    Terminate(String),
    /// Holds it back.
    Pause,
    /// Lets it go on.
    Resume,
    /// Retries each call that waits for its next attempt or for a decision. A running attempt is
    /// left alone.
    Retry,
    /// Carries it on from an earlier point.
    Rewind(Rewind),
    /// Sends it the signal of this name, with this value. See [`BatchAction::signal`].
    Signal(String, serde_json::Value),
    /// Deletes it, with the earlier runs of its id.
    Purge,
}

/// An action on the runs of a filter, which has yet to be started. See [`Client::batch`].
#[derive(Debug)]
#[must_use = "nothing is done until `start` is called"]
pub struct Batch<'a> {
    client: &'a Client,
    plan: Plan,
}

/// How far a [`Batch`] has got. It prints as a report.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BatchReport {
    /// How many runs matched when it began.
    pub matched: u64,
    /// How many it has acted on.
    pub done: u64,
    /// How many refused the action.
    pub refused: u64,
    /// The ids of the first 20 that it acted on or, in a dry run, would act on.
    pub examples: Vec<String>,
    /// Why the first 20 refused.
    pub refusals: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    filter: Filter,
    action: BatchAction,
    per_second: Option<NonZeroU32>,
    /// What a run that has continued as new passes on.
    progress: Option<Progress>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Progress {
    began_at: Timestamp,
    mark: String,
    report: BatchReport,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Selection {
    filter: Filter,
    began_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Step {
    selection: Selection,
    action: BatchAction,
    mark: String,
    limit: u32,
}

impl BatchAction {
    /// [`BatchAction::Signal`], for a value of the signal's own type.
    pub fn signal<T: Data>(signal: Signal<T>, value: T) -> Result<Self, Error> {
        let bad = |cause| Error::BadValue(format!("signal `{}` is not JSON: {cause}", signal.name));
        Ok(Self::Signal(signal.name().into(), serde_json::to_value(value).map_err(bad)?))
    }

    fn command(&self, client: &Client) -> Result<Command, Error> {
        Ok(match self.clone() {
            Self::Cancel => Command::Cancel,
            Self::Terminate(reason) => Command::Terminate(cut(reason, MESSAGE_BYTES_MAX)),
            Self::Pause => Command::Pause,
            Self::Resume => Command::Resume,
            Self::Retry => Command::RetryWaiting,
            Self::Rewind(to) => Command::Rewind(to),
            Self::Signal(name, value) => {
                Command::Signal(client.new_signal(Signal::named(name), &value, None)?)
            }
            Self::Purge => Command::Purge,
        })
    }
}

impl Client {
    /// Prepares to act on every run that matches, oldest first. Musher's own runs, such as those of
    /// schedules and DAGs, match only a filter that names their workflow.
    ///
    /// ```
    /// # use musher::{BatchAction, Client, Error, Filter, Rewind, Status};
    /// async fn mend(client: &Client) -> Result<(), Error> {
    ///     let failed = Filter::all().status(Status::Failed).failure_code("bank-down");
    ///     let batch = client.batch(failed, BatchAction::Rewind(Rewind::FailedCall)).per_second(20);
    ///     println!("{}", batch.dry_run().await?);
    ///     println!("{}", batch.start("after-the-outage").await?.result().await?);
    ///     Ok(())
    /// }
    /// ```
    pub fn batch(&self, mut filter: Filter, action: BatchAction) -> Batch<'_> {
        filter.oldest_first = true;
        Batch { client: self, plan: Plan { filter, action, per_second: None, progress: None } }
    }
}

impl Batch<'_> {
    /// Asks a batch's run how far it has got.
    pub const PROGRESS: Query<(), BatchReport> = Query::new("progress");

    /// Acts on at most this many runs in a second. By default, or with 0, there is no limit.
    pub fn per_second(mut self, runs: u32) -> Self {
        self.plan.per_second = NonZeroU32::new(runs);
        self
    }

    /// Says which runs it would act on, and changes nothing.
    pub fn dry_run(&self) -> Pending<BatchReport> {
        let (client, checked) = (self.client.clone(), self.plan.action.command(self.client));
        let selection = Selection { filter: self.plan.filter.clone(), began_at: Timestamp::MAX };
        self.client.in_steps(async move {
            checked?;
            selection.survey(&client).await
        })
    }

    /// Starts it as a run with this id, whose result is its report. It survives restarts, acts on no
    /// id twice, and leaves alone the runs that are started after it.
    pub fn start(self, id: impl AsRef<str>) -> Pending<RunHandle<BatchReport>> {
        match self.plan.action.command(self.client) {
            Ok(_) => self.client.start(BATCH, id, self.plan),
            Err(error) => self.client.in_steps(async { Err(error) }),
        }
    }
}

pub(crate) async fn work_through(ctx: Context, mut plan: Plan) -> Result<BatchReport, Failure> {
    let fresh = || Progress { began_at: ctx.now(), mark: ctx.uuid(), report: Default::default() };
    let is_fresh = plan.progress.is_none();
    let Progress { began_at, mark, report } = plan.progress.take().unwrap_or_else(fresh);
    let report = ctx.state(report);
    report.on_query(Batch::PROGRESS, |report, ()| report.clone());
    let selection = |plan: &Plan| Selection { filter: plan.filter.clone(), began_at };
    if is_fresh {
        let matched = ctx.call(COUNT, selection(&plan)).await?;
        report.change(|report| report.matched = matched);
    }
    // Ten steps a second spread a rate evenly enough.
    let limit = plan.per_second.map_or(PAGE, |rate| (rate.get() / 10).clamp(1, PAGE));
    while !ctx.should_continue_as_new() {
        let (action, step_began) = (plan.action.clone(), ctx.now());
        let step = Step { selection: selection(&plan), action, mark: mark.clone(), limit };
        let (page, next) = ctx.call(STEP, step).await?;
        let runs = u32::try_from(page.done + page.refused).unwrap_or(PAGE);
        report.change(|report| report.add(page));
        if ctx.is_cancelled() {
            return Err(ctx.cancelled().await);
        }
        plan.filter.after = next;
        if plan.filter.after.is_none() {
            return Ok(report.get());
        }
        if let Some(rate) = plan.per_second {
            ctx.sleep_until(step_began + Duration::from_secs(1) * runs / rate.get()).await?;
        }
    }
    plan.progress = Some(Progress { began_at, mark, report: report.get() });
    ctx.continue_as_new(BATCH, plan).await
}

/// Runs one of a batch's activities on this thread.
pub(crate) fn wait_for<T>(
    attempt: &Attempt,
    work: impl Future<Output = Result<T, Failure>> + Send + 'static,
) -> Result<T, Failure> {
    attempt.client().in_steps(async { Ok(work.await) }).wait()?
}

pub(crate) async fn count(client: Client, selection: Selection) -> Result<u64, Failure> {
    Ok(selection.survey(&client).await?.matched)
}

pub(crate) async fn step(
    client: Client,
    step: Step,
) -> Result<(BatchReport, Option<Cursor>), Failure> {
    let command = step.action.command(&client).map_err(Failure::refused)?;
    let mark: Arc<str> = request_keys::of_batch(&step.mark);
    let (runs, next) = step.selection.page(&client, step.limit).await?;
    let send = |run: &RunInfo| match command {
        // A purge takes its receipts with it.
        Command::Purge => client.by_info(run).purge().map_ok(|()| true).left_future(),
        _ => {
            client.by_info(run).command_once(command.clone(), mark.clone(), run.key).right_future()
        }
    };
    let answers: Vec<_> = runs.iter().map(send).collect();
    let mut report = BatchReport::default();
    for (run, answer) in runs.iter().zip(answers) {
        match answer.await {
            Ok(true) => report.add_done(run),
            Ok(false) => {}
            // It went with a later run of its id.
            Err(Error::NotFound(_)) if matches!(command, Command::Purge) => report.add_done(run),
            Err(error) if error.may_pass() => return Err(error.into()),
            Err(error) => {
                report.refused += 1;
                report.refusals.push(format!("{}: {error}", run.id));
                report.refusals.truncate(EXAMPLES_MAX);
            }
        }
    }
    Ok((report, next))
}

impl Selection {
    async fn survey(mut self, client: &Client) -> Result<BatchReport, Error> {
        let mut report = BatchReport::default();
        loop {
            let (runs, next) = self.page(client, 10 * PAGE).await?;
            runs.iter().for_each(|run| report.add_done(run));
            self.filter.after = next;
            if self.filter.after.is_none() {
                return Ok(BatchReport { matched: report.done, done: 0, ..report });
            }
        }
    }

    async fn page(
        &self,
        client: &Client,
        limit: u32,
    ) -> Result<(Vec<RunInfo>, Option<Cursor>), Error> {
        let page = client.list(self.filter.clone(), limit as usize).await?;
        let mut runs = Vec::new();
        for run in page.runs {
            match self.includes(client, &run).await {
                Ok(true) => runs.push(run),
                Ok(false) | Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok((runs, page.next))
    }

    /// A command goes to the newest run of a chain, so an earlier one does not count. A chain that
    /// was started in time counts even if it has continued since.
    async fn includes(&self, client: &Client, run: &RunInfo) -> Result<bool, Error> {
        let is_builtin =
            run.workflow.starts_with("musher.") || run.workflow.split('.').next() == Some("oozie");
        if run.status == Status::Continued
            || (is_builtin && self.filter.workflow.is_none())
            || (run.workflow == BATCH_NAME && run.status.is_open())
        {
            return Ok(false);
        }
        if !run.status.is_open() && client.by_info(run).info().await?.key != run.key {
            return Ok(false);
        }
        if run.started_at <= self.began_at || run.origin == run.key {
            return Ok(run.started_at <= self.began_at);
        }
        match client.info(run.origin).await {
            Err(Error::NotFound(_)) => Ok(true),
            first => Ok(first?.started_at <= self.began_at),
        }
    }
}

impl BatchReport {
    fn add_done(&mut self, run: &RunInfo) {
        self.done += 1;
        self.examples.extend((self.examples.len() < EXAMPLES_MAX).then(|| run.id.clone()));
    }

    fn add(&mut self, page: Self) {
        (self.done, self.refused) = (self.done + page.done, self.refused + page.refused);
        for (all, more) in
            [(&mut self.examples, page.examples), (&mut self.refusals, page.refusals)]
        {
            all.extend(more);
            all.truncate(EXAMPLES_MAX);
        }
    }
}

impl fmt::Display for BatchReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} runs matched, {} done, {} refused", self.matched, self.done, self.refused)?;
        if !self.examples.is_empty() {
            write!(f, "\n  such as {}", self.examples.join(", "))?;
        }
        self.refusals.iter().try_for_each(|refusal| write!(f, "\n  refused by {refusal}"))
    }
}
