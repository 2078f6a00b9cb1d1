//! Giving a definition's run to an engine that has not been told of the definition.

use musher::schedule::ScheduledRun;
use musher::{Client, Pending};
use serde::{Deserialize, Serialize};

use crate::dag::{Plan, start_by_hand};
use crate::oozie::{Coordinator, CoordinatorFile, HandedJob};

/// An Oozie job, its coordinators or a DAG's run, with all that an engine on this machine needs to start it.
///
/// It names files and programs, so take one only from those whom you would give a shell.
/// [`Oozie::hand_over`](crate::oozie::Oozie::hand_over) makes one too.
#[derive(Clone, Serialize, Deserialize)]
pub struct Handover(Run);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Run {
    Oozie(Box<HandedJob>),
    Coordinators(Vec<Coordinator>),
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

    /// Packs a coordinator, or those of a bundle.
    pub fn of_coordinators(file: CoordinatorFile) -> Self {
        Self(Run::Coordinators(file.coordinators))
    }

    /// Starts it [under this id](CoordinatorFile::with_id), and says whether it is new.
    pub fn start(self, client: &Client, id: &str) -> Pending<bool> {
        let started = match self.0 {
            Run::Oozie(job) => job.start(client, id),
            Run::Dag(run) => start_by_hand(client, id, *run),
            Run::Coordinators(all) => {
                let define = |it: Coordinator| client.define_schedule(it.with_id(id).schedule());
                let defined = futures_util::future::try_join_all(all.into_iter().map(define));
                return client.in_steps(async move { defined.await.map(|_| true) });
            }
        };
        client.in_steps(async move { Ok(started.await?.is_new()) })
    }
}

impl std::fmt::Debug for Handover {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Handover").finish_non_exhaustive()
    }
}
