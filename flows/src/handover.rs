//! Giving a definition's run to an engine that has not been told of the definition.

use musher::schedule::ScheduledRun;
use musher::{Client, Pending, RunHandle};
use serde::{Deserialize, Serialize};

use crate::dag::{DAG, Plan};
use crate::oozie::HandedJob;

/// An Oozie job or a DAG's run, with all that an engine on this machine needs to start it.
///
/// It names files and programs, so take one only from those whom you would give a shell.
/// [`Oozie::hand_over`](crate::oozie::Oozie::hand_over) makes one too.
#[derive(Clone, Serialize, Deserialize)]
pub struct Handover(Run);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Run {
    Oozie(Box<HandedJob>),
    Dag(Box<ScheduledRun<Plan>>),
}

impl Handover {
    /// Packs what [`Dag::manual_run`](crate::dag::Dag::manual_run) gave.
    pub fn of_dag(run: ScheduledRun<Plan>) -> Self {
        Self(Run::Dag(run.into()))
    }

    pub(crate) fn of_job(job: HandedJob) -> Self {
        Self(Run::Oozie(job.into()))
    }

    /// Starts it under this id.
    pub fn start(self, client: &Client, id: &str) -> Pending<RunHandle<()>> {
        match self.0 {
            Run::Oozie(job) => job.start(client, id),
            Run::Dag(run) => client.start(DAG, id, *run),
        }
    }
}

impl std::fmt::Debug for Handover {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Handover").finish_non_exhaustive()
    }
}
