//! Finding runs.

use std::time::{Duration, Instant};

use musher::explain::{Plain, State, StepKind};
use musher::{Cursor, Filter, RunInfo, RunKey, Status, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Kind, Run, page_size, values};
use crate::builtin::is_helper;
use crate::{Console, Problem};

/// How long one page looks into runs, for conditions that the store cannot check.
const PATIENCE: Duration = Duration::from_millis(500);
/// To learn what a longer history waits for would hold up a list.
const EVENTS_MAX: u32 = 20_000;
const WAITS_MAX: usize = 20;

/// Lists runs: newest first, or by id when `id_prefix` is given. With `latest`, `without_helpers` or
/// `waits_for`, a page that has a `next` may be short, or empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListRuns {
    /// Keeps the runs of this workflow.
    pub workflow: Option<String>,
    /// Keeps runs with any of these statuses.
    #[schemars(with = "Vec<values::Status>")]
    pub status: Vec<Status>,
    /// Keeps runs whose id begins with this.
    pub id_prefix: Option<String>,
    /// Keeps runs with all of these labels, each as `NAME=VALUE`.
    #[schemars(inner(pattern("=")))]
    pub label: Vec<String>,
    /// Keeps runs started at or after this time.
    #[schemars(with = "Option<values::Time>")]
    pub from: Option<Timestamp>,
    /// Keeps runs started before this time.
    #[schemars(with = "Option<values::Time>")]
    pub before: Option<Timestamp>,
    /// Keeps runs that have a result or a signal which reached no code.
    pub dropped_outcomes: bool,
    /// Keeps the runs of this queue.
    pub queue: Option<String>,
    /// Keeps runs that the build of this name has started or worked on. It reads their histories.
    pub build: Option<String>,
    /// Keeps runs that failed with this code, or are retrying after it. It reads their histories.
    pub failure_code: Option<String>,
    /// Leaves out runs whose id has been run again since.
    pub latest: bool,
    /// Leaves out the runs that keep schedules, pools and alerts, unless they are in trouble.
    pub without_helpers: bool,
    /// Says of each running run what it waits for.
    pub with_waits: bool,
    /// Keeps running runs with this text in one of their waits, such as `signal approval`.
    pub waits_for: Option<String>,
    /// Reverses the order by age.
    pub oldest_first: bool,
    /// The previous page's `next`.
    pub after: Option<String>,
    /// The size of the page. Default: 100.
    #[schemars(range(min = 1, max = 1000))]
    pub limit: Option<usize>,
}

/// One page of runs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunPage {
    /// The runs, in order.
    pub runs: Vec<Run>,
    /// Pass it as `after` for the next page. The last page has none.
    pub next: Option<String>,
}

impl Endpoint for ListRuns {
    const PATH: &'static str = "/api/runs";
    const KIND: Kind = Kind::Read;
    type Answer = RunPage;

    async fn answer(self, console: &Console) -> Result<RunPage, Problem> {
        let (limit, began) = (page_size(self.limit)?, Instant::now());
        let (mut filter, mut runs) = (self.clone().for_store()?, Vec::new());
        if self.waits_for.is_some() && filter.statuses.is_empty() {
            filter.statuses = vec![Status::Running, Status::Retrying];
        }
        let next = 'pages: loop {
            let page = console.client.list(filter.clone(), limit).await?;
            let mut found = page.runs.into_iter().peekable();
            while let Some(run) = found.next() {
                let cursor = Cursor::new(&*run.id, run.key);
                runs.extend(self.examine(console, run, began.elapsed() < PATIENCE).await?);
                let is_late = self.waits_for.is_some() && began.elapsed() >= PATIENCE;
                if (runs.len() == limit || is_late) && found.peek().is_some() {
                    break 'pages Some(cursor);
                }
            }
            if page.next.is_none() || runs.len() == limit || began.elapsed() >= PATIENCE {
                break page.next;
            }
            filter.after = page.next;
        };
        Ok(RunPage { runs, next: next.map(|Cursor { id, key, .. }| format!("{key}:{id}")) })
    }
}

impl ListRuns {
    /// Gives the run if it meets the conditions that the store cannot check.
    async fn examine(
        &self,
        console: &Console,
        run: RunInfo,
        has_time: bool,
    ) -> Result<Option<Run>, Problem> {
        let is_well = matches!(
            run.status,
            Status::Running | Status::Completed | Status::Continued | Status::Cancelled
        );
        if self.without_helpers && is_well && is_helper(&run.workflow) {
            return Ok(None);
        }
        let is_newest =
            async || console.client.by_id(&run.id).info().await.is_ok_and(|it| it.key == run.key);
        if self.latest && !run.status.is_open() && !is_newest().await {
            return Ok(None);
        }
        let is_asked = self.waits_for.is_some() || self.with_waits && has_time;
        let mut waits = None;
        if is_asked && matches!(run.status, Status::Running | Status::Retrying) {
            waits = console.waits_of(&run).await;
        }
        if let Some(text) = self.waits_for.as_ref().map(|it| it.to_lowercase()) {
            waits.iter_mut().for_each(|all| all.retain(|it| it.to_lowercase().contains(&text)));
            if waits.as_ref().is_none_or(Vec::is_empty) {
                return Ok(None);
            }
        }
        waits.iter_mut().for_each(|all| all.truncate(WAITS_MAX));
        Ok(Some(Run { waits, ..run.into() }))
    }

    pub(super) fn filter(self) -> Result<Filter, Problem> {
        if self.latest || self.without_helpers || self.waits_for.is_some() {
            return Err(Problem::invalid(
                "a batch takes no `latest`, `without_helpers` or `waits_for`",
            ));
        }
        self.for_store()
    }

    fn for_store(self) -> Result<Filter, Problem> {
        let mut filter = Filter::all();
        for label in &self.label {
            let malformed = || Problem::invalid(format!("the label `{label}` is not NAME=VALUE"));
            let (name, value) = label.split_once('=').ok_or_else(malformed)?;
            filter = filter.label(name, value);
        }
        if self.dropped_outcomes {
            filter = filter.dropped_outcomes();
        }
        filter = self.queue.into_iter().fold(filter, Filter::queue);
        (filter.build, filter.failure_code) = (self.build, self.failure_code);
        filter.after = self.after.as_deref().map(parse_cursor).transpose()?;
        (filter.workflow, filter.statuses) = (self.workflow, self.status);
        (filter.id_prefix, filter.oldest_first) = (self.id_prefix, self.oldest_first);
        (filter.started_from, filter.started_before) = (self.from, self.before);
        Ok(filter)
    }
}

fn parse_cursor(text: &str) -> Result<Cursor, Problem> {
    let parts = text.split_once(':').and_then(|(key, id)| Some((key.parse().ok()?, id)));
    let (key, id) = parts.ok_or_else(|| Problem::invalid("`after` is not a page's `next`"))?;
    Ok(Cursor::new(id, RunKey(key)))
}

impl Console {
    async fn waits_of(&self, run: &RunInfo) -> Option<Vec<String>> {
        #[cfg(feature = "flows")]
        if crate::builtin::is_pipeline(&run.workflow) {
            let graph = self.client.by_info(run).query(musher_flows::GRAPH, ()).await.ok()?;
            return Some(graph.instances().filter_map(super::graphs::wait_of).collect());
        }
        self.client.events(run.key, EVENTS_MAX, 1).await.ok().filter(Vec::is_empty)?;
        let replayer = self.replayer();
        let waits = self.with_history(&run.id, Some(run.key.0), move |history, _| {
            let open = history.steps(&Plain).into_iter().filter(|step| step.end.is_none());
            let steps = open.filter_map(|step| match (step.kind, step.state) {
                (StepKind::Activity, State::Retrying) => Some(format!("retry of {}", step.name)),
                (StepKind::Activity, _) => Some(format!("activity {}", step.name)),
                (StepKind::Child, _) => Some(format!("child {}", step.name)),
                (StepKind::Timer, _) => Some("timer".into()),
                _ => None,
            });
            let signals = replayer.interests(&history).unwrap_or_default().signals.into_iter();
            let mut waits: Vec<_> =
                steps.chain(signals.map(|name| format!("signal {name}"))).collect();
            waits.sort();
            waits.dedup();
            Ok(waits)
        });
        waits.await.ok()
    }
}
