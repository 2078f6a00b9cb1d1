//! Airflow's DAGs, from YAML in dag-factory's shape.
//!
//! ```
//! use musher::{Engine, Timestamp};
//! use musher_flows::Workspace;
//! use musher_flows::dag::{DAG, DagFile, Dags, ReadOptions};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/dags/hello.yml");
//! let builder = Engine::builder().enable_schedules();
//! let engine = Dags::new(Workspace::new(&folder)).register(builder).test()?;
//! let file = DagFile::read(path, &ReadOptions::default());
//! let run = file.choose(None)?.manual_run("2021-03-07T00:00:00Z".parse()?, Timestamp::now());
//! engine.run(DAG, "first", run).wait()?;
//! # Ok::<(), Box<dyn std::error::Error + Send + Sync>>(())
//! ```
//!
//! To run one on its timetable, register its [`schedule`](Dag::schedule), or watch a [`Folder`].

mod connections;
mod data;
mod folder;
mod model;
mod read;
mod rule;
mod run;
mod scalar;
mod template;
mod variables;

use std::time::Duration;

use musher::schedule::{RunKind, Schedule, ScheduledRun, Timetable};
use musher::{Builder, Error, Queue, Timestamp};

pub use self::folder::{Change, Folder};
pub use self::model::Dag;
pub use self::read::{DagFile, ReadOptions};
use self::rule::TriggerRule;
pub(crate) use self::run::attempt::task_of;
pub use self::run::{DAG, Plan, rerun};
use self::run::{attempt, pool, programs};
use crate::Workspace;

/// The label that names a DAG's file, on its schedule and on its scheduled runs.
const FILE_LABEL: &str = "dag_file";

/// How long the runs that keep pools are kept once they have ended.
const POOL_RETENTION: Duration = Duration::from_secs(86_400);

/// What an engine needs to run DAGs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Dags {
    workspace: Workspace,
    parallelism: usize,
}

impl Dags {
    /// Tasks' programs will work, and leave their logs, in this workspace.
    pub fn new(workspace: Workspace) -> Self {
        Self { workspace, parallelism: 32 }
    }

    /// Limits the Bash and Python tasks that run at once, across all DAGs. The default is 32.
    pub fn parallelism(self, parallelism: usize) -> Self {
        Self { parallelism, ..self }
    }

    /// Registers [`DAG`] and its helpers. Timetables need [`Builder::enable_schedules`] as well,
    /// and Oozie tasks need [`Oozie::register`](crate::oozie::Oozie::register).
    pub fn register(self, builder: Builder) -> Builder {
        self.workspace
            .remove_on_purge(builder)
            .workflow(DAG, run::run_dag)
            .resume_on_cancel(DAG)
            .workflow(pool::POOL, pool::keep_pool)
            .workflow(pool::LEASE, pool::lease)
            .retention(pool::POOL, POOL_RETENTION)
            .retention(pool::LEASE, POOL_RETENTION)
            .job(programs::PROGRAM, programs::job(self.workspace.clone()))
            .activity(programs::AWAIT_STOP, move |attempt, log| {
                programs::await_stop(&self.workspace, attempt, &log)
            })
            .activity(attempt::RENDER, |attempt, scope| attempt::render(attempt, &scope))
            .queue(Queue::new(attempt::PROGRAMS_QUEUE).concurrency(self.parallelism))
    }
}

impl Dag {
    /// Its id, which also names its schedule.
    pub fn id(&self) -> &str {
        &self.about.id
    }

    /// When it runs.
    pub fn timetable(&self) -> &Timetable {
        &self.timetable
    }

    /// Its schedule, to [define](musher::Client::define_schedule) at `now`.
    ///
    /// If it has a backlog and its file does not say `catchup`, it begins paused.
    pub fn schedule(&self, now: Timestamp) -> Schedule {
        let mut schedule =
            Schedule::new(self.id(), self.timetable.clone(), DAG, self.clone().into())
                .max_active_runs(self.max_active_runs)
                .label(FILE_LABEL, self.about.file.to_string_lossy());
        if self.depends_on_past {
            schedule = schedule.depends_on_past();
        }
        let asked = self.begins_paused.then(|| "its file says `is_paused_upon_creation`".into());
        self.doubt_about_backlog(now).or(asked).into_iter().fold(schedule, Schedule::begin_paused)
    }

    /// The input of a run for this logical date, apart from any schedule.
    pub fn manual_run(&self, logical_date: Timestamp, now: Timestamp) -> ScheduledRun<Plan> {
        let (timetable, dates) = (&self.timetable, self.timetable.manual(logical_date));
        ScheduledRun::new(self.id(), timetable, RunKind::Manual, dates, now)
            .with_input(self.clone().into())
    }

    /// The same DAG with one task alone, which is tried once and waits for no pool.
    pub fn only(&self, task: &str) -> Result<Self, Error> {
        let Some(found) = self.tasks.iter().find(|it| it.id == task) else {
            let remedy = crate::offer(task, self.tasks.iter().map(|it| it.id.as_str()));
            return Err(Error::Invalid(format!("`{}` has no task `{task}`; {remedy}", self.id())));
        };
        let mut task = model::Task { upstream: Vec::new(), pool: None, ..found.clone() };
        task.retries.count = 0;
        if let model::Operator::Python(python) = &mut task.operator {
            python.steering = model::Steering::None;
        }
        Ok(Self { tasks: vec![task], ..self.clone() })
    }

    /// The same DAG as its file now has it, or as it is if the file is gone.
    pub(super) fn read_again(&self) -> Result<Self, Error> {
        if !self.about.file.exists() {
            return Ok(self.clone());
        }
        let options = ReadOptions { root: self.about.root.clone(), ..ReadOptions::default() };
        DagFile::read(&self.about.file, &options).choose(Some(self.id())).cloned()
    }

    /// Airflow 2 would run a backlog, and Airflow 3 would not.
    fn doubt_about_backlog(&self, now: Timestamp) -> Option<String> {
        let backlog = (!self.states_catchup).then(|| self.timetable.due(None, now).total());
        backlog.filter(|runs| *runs > 1).map(|runs| {
            format!(
                "{runs} runs are overdue, and the file does not say `catchup`. Add `catchup: true` \
                 to run them all, or `catchup: false` to run only the latest; or run them all with \
                 `musher schedules resume {}`",
                self.id()
            )
        })
    }
}
