//! What one DAG's tasks can know of other DAGs.
//!
//! A served DAG tells of itself through its schedule. Any other is looked for in the asker's folder.

use std::collections::BTreeMap;

use musher::schedule::ScheduleStatus;
use musher::{Client, Error};
use serde::{Deserialize, Serialize};
use serde_json::Map;

use crate::dag::airflow::assets::{Asset, Condition};
use crate::dag::airflow::read::Stored;
use crate::dag::model::{About, is_default};
use crate::dag::{Dag, DagFile, Folder};

/// What ties a Python DAG to others. The environment's secrets are concealed in it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::dag) struct Links {
    /// Those in its inlets, its outlets and its schedule.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) assets: Vec<Asset>,
    /// The events that start it.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) condition: Option<Condition>,
    /// Whether it has a run for each partition of those events.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) is_partitioned: bool,
    /// Each group's tasks, or `None` if they are those that have its id in front.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) groups: BTreeMap<String, Option<Vec<String>>>,
    /// Whether its `allowed_run_types` keep tasks from triggering it.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::dag) refuses_tasks: bool,
}

/// A DAG without its tasks. It is kept as its schedule's details.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::dag) struct Entry {
    pub(in crate::dag) about: About,
    pub(in crate::dag) owners: Vec<String>,
    pub(in crate::dag) links: Links,
    /// The console shows these two of any schedule's details.
    #[serde(default)]
    description: Option<String>,
    #[serde(default)]
    tags: Vec<String>,
}

/// A DAG that has been found.
pub(in crate::dag) enum Known {
    Served(Box<ScheduleStatus>),
    Read(Box<Dag>),
}

impl About {
    /// Without what only its own tasks need.
    pub(in crate::dag) fn in_brief(&self) -> Self {
        Self { description: None, params: Map::new(), constants: Map::new(), ..self.clone() }
    }
}

impl Entry {
    pub(in crate::dag) fn of_dag(dag: &Dag) -> Self {
        let mut owners: Vec<_> = dag.tasks.iter().map(|task| task.owner.clone()).collect();
        owners.sort();
        owners.dedup();
        let (description, tags) = (dag.about.description.clone(), dag.about.tags.clone());
        Self { about: dag.about.in_brief(), owners, links: dag.links.clone(), description, tags }
    }

    pub(in crate::dag) fn of_schedule(schedule: &ScheduleStatus) -> Option<Self> {
        Self::deserialize(&schedule.details).ok()
    }
}

impl Known {
    /// It blocks.
    pub(in crate::dag) fn find(
        client: &Client,
        asker: &About,
        id: &str,
    ) -> Result<Option<Self>, Error> {
        match client.schedule(id).status().wait() {
            Ok(status) if status.workflow != crate::dag::DAG.name() => Ok(None),
            Ok(status) => Ok(Some(Self::Served(status.into()))),
            Err(Error::Unknown(_)) => Ok(neighbours(client, asker, id)?
                .find(|dag| dag.id() == id)
                .map(|dag| Self::Read(dag.into()))),
            Err(error) => Err(error),
        }
    }

    pub(in crate::dag) fn entry(&self) -> Option<Entry> {
        match self {
            Self::Served(schedule) => Entry::of_schedule(schedule),
            Self::Read(dag) => Some(Entry::of_dag(dag)),
        }
    }
}

/// The DAGs of a DAG's file, and then of its folder, where files that have `word` in them go first.
/// Each file is read only once it is needed.
pub(in crate::dag) fn neighbours<'a>(
    client: &Client,
    about: &'a About,
    word: &'a str,
) -> Result<impl Iterator<Item = Dag> + use<'a>, Error> {
    let mut options = about.read_options();
    options.variables = Stored::of_engine(client);
    let folder = Folder::new(about.root.clone().unwrap_or_else(|| about.folder()), options.clone());
    let others = folder.into_iter().flat_map(move |folder| {
        let mut files = folder.files();
        files.retain(|file| *file != about.file);
        files.sort_by_cached_key(|it| {
            !std::fs::read_to_string(it).is_ok_and(|it| it.contains(word))
        });
        files
    });
    let files = std::iter::once(about.file.clone()).chain(others);
    Ok(files.flat_map(move |file| DagFile::read(file, &options).dags))
}
