//! A scheduled DAG or coordinator: its file, and its tasks by dates.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use musher::Timestamp;
use musher_flows::{GRAPH, Outline};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Endpoint, File, GetGraph, GetGrid, Graph, Grid, Kind, ListFiles, Node, Run, page_size, values,
};
use crate::console::blocking;
use crate::{Console, Problem};

/// How long one request replays runs for. The next goes on from there.
const PATIENCE: Duration = Duration::from_millis(700);
const CACHED_CELLS_MAX: usize = 500_000;
const DATES_MAX: usize = 100;

/// Describes the DAG or coordinator of a schedule.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetPipeline {
    /// The schedule's name.
    pub name: String,
}

/// A scheduled DAG or coordinator.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Pipeline {
    /// The path of its file.
    pub path: String,
    /// The values that a trigger can set, each with its default. Passwords are masked.
    pub params: serde_json::Map<String, serde_json::Value>,
    /// Its file as that was last read, if it has an error or a warning.
    pub trouble: Option<File>,
}

impl Endpoint for GetPipeline {
    const PATH: &'static str = "/api/pipeline";
    const KIND: Kind = Kind::Read;
    type Answer = Pipeline;

    async fn answer(self, console: &Console) -> Result<Pipeline, Problem> {
        let Outline { file, params, .. } = console.outline(&self.name).await?;
        let (path, troubled) =
            (file.display().to_string(), ListFiles { troubled: true }.answer(console).await?);
        let trouble = troubled
            .files
            .into_iter()
            .find(|it| it.path == path || it.dags.contains_key(&self.name));
        Ok(Pipeline { path, params, trouble })
    }
}

/// Gives the file of a schedule's DAG or coordinator. It takes an operator, since masking cannot find
/// every secret in a program.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetSource {
    /// The schedule's name.
    pub name: String,
}

/// A file as it is now.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SourceText {
    /// Its text, with passwords masked.
    pub text: String,
}

impl Endpoint for GetSource {
    const PATH: &'static str = "/api/pipeline/source";
    const KIND: Kind = Kind::Export;
    type Answer = SourceText;

    async fn answer(self, console: &Console) -> Result<SourceText, Problem> {
        let outline = console.outline(&self.name).await?;
        let unread = |report: musher_flows::Report| {
            Problem::not_found(report.errors().next().map_or("", |it| &it.message))
        };
        blocking(move || Ok(SourceText { text: outline.source().map_err(unread)? })).await
    }
}

/// Gives the tasks of a schedule's latest runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetTaskGrid {
    /// The schedule's name.
    pub name: String,
    /// The latest date to give.
    #[schemars(with = "Option<values::Time>")]
    pub until: Option<Timestamp>,
    /// How many dates. Default: 25.
    #[schemars(range(min = 1, max = 100))]
    pub dates: Option<usize>,
    /// Keeps the tasks that have this in their names.
    pub search: Option<String>,
    /// The index of the first task.
    pub from: Option<usize>,
    /// How many tasks. Default: 100.
    #[schemars(range(min = 1, max = 1000))]
    pub limit: Option<usize>,
}

/// Tasks by dates.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TaskGrid {
    /// The dates.
    pub grid: Grid,
    /// The tasks, in the order of the newest run that has each.
    pub tasks: Vec<TaskRow>,
    /// How many tasks match.
    pub total: usize,
    /// Whether some runs are yet to be read, so that asking again gives more.
    pub is_partial: bool,
}

/// One task.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TaskRow {
    /// Its name.
    pub name: String,
    /// One for each date, unless that date's run has no such task.
    pub cells: Vec<Option<TaskCell>>,
}

/// One task of one run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TaskCell {
    /// Where it stands.
    pub state: String,
    /// How long it took, or has taken so far.
    pub seconds: Option<f64>,
    /// How many instances it is mapped into.
    pub instances: usize,
}

type Column = Arc<Vec<(String, TaskCell)>>;

/// By run key, the tasks of runs that have ended.
#[derive(Debug, Default)]
pub(crate) struct TaskCache(Mutex<(HashMap<u64, Column>, usize)>);

impl Endpoint for GetTaskGrid {
    const PATH: &'static str = "/api/pipeline/tasks";
    const KIND: Kind = Kind::Read;
    type Answer = TaskGrid;

    async fn answer(self, console: &Console) -> Result<TaskGrid, Problem> {
        let Self { name, until, dates, search, from, limit } = self;
        let (limit, dates) = (page_size(limit)?, dates.unwrap_or(25).min(DATES_MAX));
        let grid = GetGrid { name, until, limit: Some(dates) }.answer(console).await?;
        let (began, mut columns, mut is_partial) = (Instant::now(), Vec::new(), false);
        for run in grid.cells.iter().rev().map(|cell| cell.run.as_ref()) {
            let mut column = run.and_then(|run| console.tasks.get(run.key));
            if let Some(run) = run.filter(|_| column.is_none()) {
                is_partial |= began.elapsed() > PATIENCE;
                column = if is_partial { None } else { console.column(run).await };
            }
            columns.push(column.unwrap_or_default());
        }
        let search = search.unwrap_or_default().to_lowercase();
        blocking(move || {
            let mut seen = HashSet::new();
            let names = columns.iter().flat_map(|it| it.iter()).map(|(name, _)| name);
            let names: Vec<_> = names
                .filter(|it| seen.insert(*it) && it.to_lowercase().contains(&search))
                .collect();
            let shown = names.iter().skip(from.unwrap_or(0)).take(limit);
            let row = |name: &&String| TaskRow {
                name: (*name).clone(),
                cells: vec![None; columns.len()],
            };
            let places: HashMap<_, _> =
                shown.clone().zip(0..).map(|(name, at)| (*name, at)).collect();
            let mut tasks: Vec<_> = shown.map(row).collect();
            for (date, column) in columns.iter().rev().enumerate() {
                for (at, cell) in
                    column.iter().filter_map(|(name, it)| Some((places.get(name)?, it)))
                {
                    let row: &mut TaskRow = &mut tasks[*at];
                    row.cells[date] = Some(cell.clone());
                }
            }
            Ok(TaskGrid { grid, tasks, total: names.len(), is_partial })
        })
        .await
    }
}

impl Console {
    async fn outline(&self, name: &str) -> Result<Outline, Problem> {
        let other = || Problem::not_found(format!("`{name}` runs no DAG or coordinator"));
        musher_flows::outline(&self.client, name).await?.ok_or_else(other)
    }

    /// Gives `None` for a run that has no graph, or none as yet.
    async fn column(&self, run: &Run) -> Option<Column> {
        let graph = match run.closed_at {
            Some(_) => GetGraph { id: run.id.clone(), key: Some(run.key), as_of: None }
                .answer(self)
                .await
                .ok(),
            None => Some(Graph::of(self.client.by_id(&run.id).query(GRAPH, ()).await.ok()?, None)),
        };
        let cell = |node: Node| {
            let took = node
                .started_at
                .map(|start| node.ended_at.unwrap_or_else(Timestamp::now).since(start));
            let seconds = took.map(|it| it.as_secs_f64());
            (node.name, TaskCell { state: node.state, seconds, instances: node.instances.len() })
        };
        let nodes = graph.into_iter().flat_map(|graph| graph.nodes);
        let tasks = nodes.filter(|it| !["start", "end", "fork", "join"].contains(&&*it.kind));
        let column = Column::new(tasks.map(cell).collect());
        if run.closed_at.is_some() {
            self.tasks.insert(run.key, column.clone());
        }
        Some(column)
    }
}

impl TaskCache {
    fn get(&self, key: u64) -> Option<Column> {
        self.0.lock().ok()?.0.get(&key).cloned()
    }

    fn insert(&self, key: u64, column: Column) {
        let Ok(mut cache) = self.0.lock() else { return };
        if cache.1 + column.len() > CACHED_CELLS_MAX {
            *cache = Default::default();
        }
        cache.1 += column.len().max(1);
        cache.0.insert(key, column);
    }
}
