//! Acting on every run that matches a filter.

use musher::{Batch, BatchReport, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Json, Kind, ListRuns, RewindPoint, Started, values};
use crate::builtin::check_takes_values;
use crate::{Console, Problem};

/// What a batch does to each run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Action {
    /// Asks it to cancel.
    Cancel,
    /// Ends it at once, for this reason.
    Terminate(String),
    /// Holds it back.
    Pause,
    /// Lets it go on.
    Resume,
    /// Retries each of its calls that waits for its next attempt or for a decision.
    Retry,
    /// Carries it on from an earlier point.
    Rewind(RewindPoint),
    /// Sends it a signal. The filter must name a workflow.
    Signal {
        /// The signal's name.
        name: String,
        /// Its value.
        value: Json,
    },
    /// Deletes it, with the earlier runs of its id.
    Purge,
}

/// Says which runs a batch would act on, and changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DryRunBatch {
    /// The runs. It takes no `limit`.
    pub filter: ListRuns,
    /// What to do to each.
    pub action: Action,
}

/// Starts a run that acts on every run which matches now. It survives restarts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartBatch {
    /// The batch's own id, by which it can be followed, paused or cancelled.
    pub id: String,
    /// The runs. It takes no `limit`.
    pub filter: ListRuns,
    /// What to do to each.
    pub action: Action,
    /// Acts on at most this many runs in a second.
    #[schemars(range(min = 1))]
    pub per_second: Option<u32>,
}

/// Says how far a batch has got.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetBatch {
    /// The batch's id.
    pub id: String,
}

/// How far a batch has got.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct BatchProgress {
    /// The status of the batch's own run. A dry run has none.
    #[schemars(with = "Option<values::Status>")]
    pub status: Option<Status>,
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

impl BatchProgress {
    fn of(report: BatchReport, status: Option<Status>) -> Self {
        let BatchReport { matched, done, refused, examples, refusals, .. } = report;
        Self { status, matched, done, refused, examples, refusals }
    }
}

async fn prepare(
    console: &Console,
    mut filter: ListRuns,
    action: Action,
) -> Result<Batch<'_>, Problem> {
    if filter.limit.is_some() {
        return Err(Problem::invalid("a batch acts on every run that matches; leave out `limit`"));
    }
    // To name a schedule is to name its workflow, without which a batch leaves DAGs' runs alone.
    let schedule = filter.label.iter().find_map(|it| it.strip_prefix("schedule="));
    if let Some(name) = schedule.filter(|_| filter.workflow.is_none()) {
        filter.workflow = console.client.schedule(name).status().await.ok().map(|it| it.workflow);
    }
    let workflow = filter.workflow.as_deref();
    let action = match action {
        Action::Cancel => musher::BatchAction::Cancel,
        Action::Terminate(reason) => musher::BatchAction::Terminate(reason),
        Action::Pause => musher::BatchAction::Pause,
        Action::Resume => musher::BatchAction::Resume,
        Action::Retry => musher::BatchAction::Retry,
        Action::Rewind(to) => {
            workflow.map(check_takes_values).transpose()?;
            musher::BatchAction::Rewind(to.into())
        }
        Action::Signal { name, value } => {
            let unnamed =
                || Problem::invalid("a signal is for one workflow; name it in the filter");
            check_takes_values(workflow.ok_or_else(unnamed)?)?;
            musher::BatchAction::signal(musher::Signal::named(name), value)?
        }
        Action::Purge => musher::BatchAction::Purge,
    };
    Ok(console.client.batch(filter.filter()?, action))
}

impl Endpoint for DryRunBatch {
    const PATH: &'static str = "/api/batch/dry-run";
    const KIND: Kind = Kind::Ask;
    type Answer = BatchProgress;

    async fn answer(self, console: &Console) -> Result<BatchProgress, Problem> {
        let report = prepare(console, self.filter, self.action).await?.dry_run();
        Ok(BatchProgress::of(report.await?, None))
    }
}

impl Endpoint for StartBatch {
    const PATH: &'static str = "/api/batch/start";
    const KIND: Kind = Kind::Steer;
    type Answer = Started;

    async fn answer(self, console: &Console) -> Result<Started, Problem> {
        if self.per_second == Some(0) {
            return Err(Problem::invalid("`per_second` is zero; leave it out for no limit"));
        }
        let batch = prepare(console, self.filter, self.action).await?;
        let started = batch.per_second(self.per_second.unwrap_or(0)).start(self.id);
        Ok(started.await?.into())
    }
}

impl Endpoint for GetBatch {
    const PATH: &'static str = "/api/batch";
    const KIND: Kind = Kind::Read;
    type Answer = BatchProgress;

    async fn answer(self, console: &Console) -> Result<BatchProgress, Problem> {
        let run = console.find(&self.id, None).await?;
        if run.workflow != "musher.batch" {
            return Err(Problem::not_found(format!("`{}` is a run, but not a batch", self.id)));
        }
        let report = console.client.by_info(&run).query(Batch::PROGRESS, ()).await?;
        Ok(BatchProgress::of(report, Some(run.status)))
    }
}
