//! The API's requests and their answers.
//!
//! Each request is an [`Endpoint`]. The routes, the OpenAPI description and the command line are
//! all made from these types. Any text can be an id, `..` included, so ids travel in the query or
//! the body, never in the path.

mod batches;
mod build_check;
mod events;
mod feeds;
#[cfg(feature = "flows")]
mod files;
#[cfg(feature = "flows")]
mod graphs;
#[cfg(feature = "flows")]
mod handover;
mod listing;
mod messages;
#[cfg(feature = "flows")]
mod pipelines;
#[cfg(feature = "flows")]
mod rerun;
mod runs;
mod schedules;
mod steering;
mod timeline;
pub(crate) mod values;

pub use batches::{Action, BatchProgress, DryRunBatch, GetBatch, StartBatch};
pub use build_check::{BuildCheck, GetBuildCheck, StallCause};
pub use events::{Event, EventPage, ExportHistory, ListEvents};
pub use feeds::{FeedItem, FeedPage, ListStreams, ReadFeed, Streams};
#[cfg(feature = "flows")]
pub use files::{File, FileProblem, Files, ListFiles};
#[cfg(feature = "flows")]
pub use graphs::{Edge, GetGraph, GetLog, Graph, Log, Node};
#[cfg(feature = "flows")]
pub use handover::HandOver;
pub use listing::{ListRuns, RunPage};
pub use messages::{
    Answer, Debounce, SendQuery, SendSignal, SendUpdate, StartRun, StartSignal, Started,
};
#[cfg(feature = "flows")]
pub(crate) use pipelines::TaskCache;
#[cfg(feature = "flows")]
pub use pipelines::{
    GetPipeline, GetSource, GetTaskGrid, Pipeline, SourceText, TaskCell, TaskGrid, TaskRow,
};
#[cfg(feature = "flows")]
pub use rerun::{Mark, Rerun, RerunStarted};
pub use runs::{About, CountRuns, Counts, GetAbout, GetRun, Run, RunDetails};
pub use schedules::{
    Backfill, BackfillProgress, CancelBackfill, Cell, Coming, DefineSchedule, DryRun,
    DryRunBackfill, GetGrid, GetSchedule, Grid, ListSchedules, PauseSchedule, PlannedDate,
    RemoveSchedule, ResumeSchedule, Schedule, SchedulePage, Trigger,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use steering::{
    Cancel, Done, Fork, Pause, Purge, Resume, Retry, Rewind, RewindPoint, SkipSignal, SupplyResult,
    Terminate,
};
pub use timeline::{Explain, GetTimeline, Timeline};
pub use values::Json;

use crate::{Console, Problem};
pub use musher::explain::{Attempt, Explanation, Finding, Remedy, State, Step, StepKind};

/// Where to `POST` for a backup, which comes as the body of the response.
pub const BACKUP_PATH: &str = "/api/backup";

/// A request that a console answers, over HTTP or in the same process.
pub trait Endpoint: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    /// Its path, below wherever the console is mounted.
    const PATH: &'static str;
    /// How it is sent, and by whom.
    const KIND: Kind;
    /// What it answers with.
    type Answer: Serialize + DeserializeOwned + JsonSchema + Send;

    /// Carries it out, on a tokio runtime. Access has been checked already.
    fn answer(
        self,
        console: &Console,
    ) -> impl Future<Output = Result<Self::Answer, Problem>> + Send;

    /// The field that an `Idempotency-Key` header fills, if a repeat could otherwise do harm.
    fn request_key(&mut self) -> Option<&mut Option<String>> {
        None
    }
}

/// How an [`Endpoint`] is sent, and by whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `GET`, with its fields in the query.
    Read,
    /// `POST`, with a JSON body. It changes nothing, so a reader may send it.
    Ask,
    /// Like `Ask`, but its answer holds secrets, so it takes an operator.
    Export,
    /// `POST`, with a JSON body, from an operator.
    Steer,
}

/// Something to do for every endpoint.
pub(crate) trait Visitor {
    fn visit<E: Endpoint>(&mut self);
}

pub(crate) fn visit_all(visitor: &mut impl Visitor) {
    visitor.visit::<GetAbout>();
    visitor.visit::<GetBuildCheck>();
    visitor.visit::<ListRuns>();
    visitor.visit::<CountRuns>();
    visitor.visit::<GetRun>();
    visitor.visit::<ListEvents>();
    visitor.visit::<GetTimeline>();
    visitor.visit::<Explain>();
    visitor.visit::<ExportHistory>();
    visitor.visit::<ListStreams>();
    visitor.visit::<ReadFeed>();
    visitor.visit::<StartRun>();
    visitor.visit::<Debounce>();
    visitor.visit::<SendSignal>();
    visitor.visit::<SendQuery>();
    visitor.visit::<SendUpdate>();
    visitor.visit::<Cancel>();
    visitor.visit::<Terminate>();
    visitor.visit::<Pause>();
    visitor.visit::<Resume>();
    visitor.visit::<SkipSignal>();
    visitor.visit::<Retry>();
    visitor.visit::<SupplyResult>();
    visitor.visit::<Fork>();
    visitor.visit::<Rewind>();
    visitor.visit::<Purge>();
    visitor.visit::<DryRunBatch>();
    visitor.visit::<StartBatch>();
    visitor.visit::<GetBatch>();
    visitor.visit::<ListSchedules>();
    visitor.visit::<GetSchedule>();
    visitor.visit::<GetGrid>();
    visitor.visit::<DefineSchedule>();
    visitor.visit::<PauseSchedule>();
    visitor.visit::<ResumeSchedule>();
    visitor.visit::<Trigger>();
    visitor.visit::<DryRunBackfill>();
    visitor.visit::<Backfill>();
    visitor.visit::<CancelBackfill>();
    visitor.visit::<RemoveSchedule>();
    #[cfg(feature = "flows")]
    {
        visitor.visit::<GetGraph>();
        visitor.visit::<GetLog>();
        visitor.visit::<HandOver>();
        visitor.visit::<Rerun>();
        visitor.visit::<Mark>();
        visitor.visit::<ListFiles>();
        visitor.visit::<GetPipeline>();
        visitor.visit::<GetSource>();
        visitor.visit::<GetTaskGrid>();
    }
}

const PAGE_DEFAULT: usize = 100;
const PAGE_MAX: usize = 1000;

fn page_size(limit: Option<usize>) -> Result<usize, Problem> {
    match limit.unwrap_or(PAGE_DEFAULT) {
        limit @ 1..=PAGE_MAX => Ok(limit),
        limit => Err(Problem::invalid(format!("`limit` is {limit}; ask for 1 to {PAGE_MAX}"))),
    }
}
