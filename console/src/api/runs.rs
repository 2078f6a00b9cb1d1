//! The engine, and where a run stands.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use musher::{Ending, Error, EventKind, RunInfo, StallKind, Status, Timestamp, Workflow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Json, Kind, values};
use crate::builtin::{check_startable, is_pipeline};
use crate::{Console, Problem};

const WAIT_SECONDS_MAX: u64 = 30;

/// Where a run stands.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Run {
    /// The id that it was started under.
    pub id: String,
    /// The workflow's name.
    pub workflow: String,
    /// Its status.
    #[schemars(with = "values::Status")]
    pub status: Status,
    /// Tells apart the runs of an id that has continued as new or been reused.
    pub key: u64,
    /// Why it is retrying or stalled, or why it failed or was terminated.
    pub reason: Option<String>,
    /// The kind of stall, such as `diverged` or `interrupted`.
    #[schemars(with = "Option<String>")]
    pub stall: Option<StallKind>,
    /// The labels that it was started with.
    pub labels: BTreeMap<String, String>,
    /// When it was accepted.
    #[schemars(with = "values::Time")]
    pub started_at: Timestamp,
    /// When it ended.
    #[schemars(with = "Option<values::Time>")]
    pub closed_at: Option<Timestamp>,
    /// The key of the run that had this id before it.
    pub previous: Option<u64>,
    /// How many of its activities' successes reached no code. Its explanation has their values.
    pub dropped_results: u32,
    /// How many signals it accepted and will never read.
    pub unread_signals: u32,
    /// What it waits for, in a few words each, if a list was asked for that and had the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits: Option<Vec<String>>,
}

impl From<RunInfo> for Run {
    fn from(run: RunInfo) -> Self {
        Self {
            id: run.id,
            workflow: run.workflow,
            status: run.status,
            key: run.key.0,
            reason: run.reason,
            stall: run.stall,
            labels: run.labels,
            started_at: run.started_at,
            closed_at: run.closed_at,
            previous: run.previous.map(|key| key.0),
            dropped_results: run.dropped_results,
            unread_signals: run.unread_signals,
            waits: None,
        }
    }
}

/// Describes the engine.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetAbout {}

/// What an engine is, and what it can start.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct About {
    /// Musher's version.
    pub version: String,
    /// The workflows that callers can start.
    pub workflows: Vec<String>,
    /// Whether it runs DAGs or Oozie files.
    #[serde(default)]
    pub has_pipelines: bool,
    /// Why the engine has stopped, if it has.
    pub failure: Option<String>,
    /// What holds some of its work back, while the rest goes on.
    #[serde(default)]
    pub warning: Option<String>,
}

impl Endpoint for GetAbout {
    const PATH: &'static str = "/api/about";
    const KIND: Kind = Kind::Read;
    type Answer = About;

    async fn answer(self, console: &Console) -> Result<About, Problem> {
        let (failure, warning) = match console.client.health() {
            Ok(()) => (None, None),
            Err(warning @ (Error::HungThreads { .. } | Error::BlockedThreads { .. })) => {
                (None, Some(warning.to_string()))
            }
            Err(failure) => (Some(failure.to_string()), None),
        };
        Ok(About {
            version: env!("CARGO_PKG_VERSION").into(),
            workflows: console
                .client
                .workflows()
                .into_iter()
                .filter(|it| check_startable(it).is_ok())
                .collect(),
            has_pipelines: cfg!(feature = "flows")
                && console.client.workflows().iter().any(|it| is_pipeline(it)),
            failure,
            warning,
        })
    }
}

/// Counts the open runs, without Musher's own helpers that are running. A count of 100 or more is reused for 200 times as long as it took.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CountRuns {}

/// How many runs there are.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Counts {
    /// The number with each open status.
    pub open: BTreeMap<String, u64>,
}

impl Endpoint for CountRuns {
    const PATH: &'static str = "/api/counts";
    const KIND: Kind = Kind::Read;
    type Answer = Counts;

    async fn answer(self, console: &Console) -> Result<Counts, Problem> {
        let counts = console.counts.take(&console.client).await?.into_iter();
        Ok(Counts { open: counts.map(|(status, runs)| (status.to_string(), runs)).collect() })
    }
}

/// Gives a run with its input and result.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetRun {
    /// The run's id.
    pub id: String,
    /// Chooses an earlier run of that id.
    pub key: Option<u64>,
    /// First waits up to this many seconds for the run to end or stall.
    #[schemars(range(max = 30))]
    pub wait_seconds: Option<u64>,
}

/// A run with its input and result.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunDetails {
    /// Where it stands.
    pub run: Run,
    /// Its input.
    pub input: Json,
    /// Its result, once it has completed.
    pub result: Option<Json>,
    /// The id of the run that it is a child of.
    pub parent: Option<String>,
}

impl Endpoint for GetRun {
    const PATH: &'static str = "/api/run";
    const KIND: Kind = Kind::Read;
    type Answer = RunDetails;

    async fn answer(self, console: &Console) -> Result<RunDetails, Problem> {
        if let Some(seconds) = self.wait_seconds {
            wait_for_end(console, &self.id, seconds).await?;
        }
        let run = console.find(&self.id, self.key).await?;
        let mask = console.mask(&run).await?;
        let event_at = async |position| {
            let event = console.client.events(run.key, position, 1).await?.pop();
            Ok::<_, Error>(event.map(|event| event.kind))
        };
        let Some(EventKind::Started(start)) = event_at(0).await? else {
            return Err(Error::NotFound(self.id).into());
        };
        let result = match run.closing_position() {
            Some(position) => match event_at(position).await? {
                Some(EventKind::Closed(Ending::Completed(result))) => Some(mask.json(&result)?),
                _ => None,
            },
            None => None,
        };
        let parent = start.parent.map(|parent| parent.id.to_string());
        Ok(RunDetails { run: run.into(), input: mask.json(&start.input)?, result, parent })
    }
}

pub(super) fn patience(seconds: u64) -> Result<Duration, Problem> {
    if seconds > WAIT_SECONDS_MAX {
        let problem =
            format!("`wait_seconds` is {seconds}; wait at most {WAIT_SECONDS_MAX}, then ask again");
        return Err(Problem::invalid(problem));
    }
    Ok(Duration::from_secs(seconds))
}

async fn wait_for_end(console: &Console, id: &str, seconds: u64) -> Result<(), Problem> {
    let patience = patience(seconds)?;
    // Those who wait must not take every place from those who steer.
    let _place = console.streams.try_acquire().map_err(|_| Problem::busy("waits and streams"))?;
    let run = console.client.handle(Workflow::<(), Json>::new(""), id);
    let (result, ended) = (pin!(run.result()), pin!(console.streams_ended()));
    match tokio::time::timeout(patience, select(result, ended)).await {
        Ok(Either::Left((Err(Error::Unsuccessful { .. } | Error::Stalled { .. }), _))) => Ok(()),
        Ok(Either::Left((Err(error), _))) => Err(error.into()),
        _ => Ok(()),
    }
}
