//! Views of a whole history: its timeline, and an explanation.

use musher::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Explanation, Kind, Run, Step, page_size, values};
use crate::builtin::is_offered;
use crate::{Console, Problem};

/// Gives a run as steps in time: calls with their attempts, timers, children and messages.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetTimeline {
    /// The run's id.
    pub id: String,
    /// Chooses an earlier run of that id.
    pub key: Option<u64>,
    /// Shows the run as it was just after the event at this position.
    pub as_of: Option<u32>,
    /// The index of the first step. By default, the page holds the latest steps.
    pub from: Option<usize>,
    /// The size of the page. Default: 100.
    #[schemars(range(min = 1, max = 1000))]
    pub limit: Option<usize>,
}

/// One page of a run's steps.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Timeline {
    /// Where the run stands, or stood.
    pub run: Run,
    /// The time that this describes.
    #[schemars(with = "values::Time")]
    pub now: Timestamp,
    /// The number of events in the whole history.
    pub events: usize,
    /// The number of steps so far.
    pub total: usize,
    /// The index of this page's first step.
    pub from: usize,
    /// The steps, in order of start.
    pub steps: Vec<Step>,
}

impl Endpoint for GetTimeline {
    const PATH: &'static str = "/api/run/timeline";
    const KIND: Kind = Kind::Read;
    type Answer = Timeline;

    async fn answer(self, console: &Console) -> Result<Timeline, Problem> {
        let Self { id, key, as_of, from, limit } = self;
        let limit = page_size(limit)?;
        let page = console.with_history(&id, key, move |history, mask| {
            let events = history.events().len();
            let history = history.as_of(as_of.unwrap_or(u32::MAX));
            let (run, steps) = (Run::from(history.info()?), history.steps(mask.style()));
            let now = match history.events().last() {
                Some(last) if as_of.is_some() || !run.status.is_open() => last.at,
                _ => Timestamp::now(),
            };
            let total = steps.len();
            let from = from.unwrap_or(total.saturating_sub(limit)).min(total);
            let steps = steps.into_iter().skip(from).take(limit).collect();
            Ok(Timeline { run, now, events, total, from, steps })
        });
        page.await
    }
}

/// Says in plain sentences what a run is waiting for, and why an activity ran more than once.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Explain {
    /// The run's id.
    pub id: String,
    /// Chooses an earlier run of that id.
    pub key: Option<u64>,
    /// Explains the run as it was just after the event at this position.
    pub as_of: Option<u32>,
}

impl Endpoint for Explain {
    const PATH: &'static str = "/api/run/explain";
    const KIND: Kind = Kind::Read;
    type Answer = Explanation;

    async fn answer(self, console: &Console) -> Result<Explanation, Problem> {
        let replayer = console.replayer();
        let explanation = console.with_history(&self.id, self.key, move |history, mask| {
            let history = history.as_of(self.as_of.unwrap_or(u32::MAX));
            let (run, mut explanation) = (history.info()?, mask.explain(&replayer, &history)?);
            for wait in &mut explanation.waits {
                wait.remedies.retain(|remedy| is_offered(remedy, &run));
            }
            Ok(explanation)
        });
        explanation.await
    }
}
