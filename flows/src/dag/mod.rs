//! Airflow's DAGs, from Python files or from YAML in dag-factory's shape.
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

mod airflow;
mod connections;
mod data;
mod folder;
mod model;
mod read;
mod rule;
mod run;
mod scalar;
pub(crate) mod template;
mod variables;

use std::collections::BTreeMap;

use musher::schedule::{Question, RunKind, Schedule, ScheduledRun, Timetable};
use musher::{Builder, Client, Error, Queue, Timestamp};

pub use self::airflow::helper::set_default_python;
pub(crate) use self::airflow::runs::start_by_hand;
pub use self::airflow::runs::wait_for_triggered;
pub use self::airflow::timetable::calendar;
pub use self::folder::{Change, Folder};
pub use self::model::Dag;
pub use self::read::{AirflowVersion, DagFile, ReadOptions};
use self::rule::TriggerRule;
pub(crate) use self::run::attempt::task_of;
pub use self::run::{DAG, Plan, rerun};
pub(crate) use self::run::{TIMEOUT_MESSAGE, mark};
use self::run::{attempt, past, programs, reactions, standard};
use crate::pipeline::DEADLINE_LABEL;
use crate::{Mailer, Workspace, served};

/// The label that names a DAG's file, on its schedule and on its scheduled runs.
const FILE_LABEL: &str = "dag_file";

/// What an engine needs to run DAGs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Dags {
    workspace: Workspace,
    parallelism: usize,
    mailer: Mailer,
    console_url: Option<String>,
}

impl Dags {
    /// Tasks' programs will work, and leave their logs, in this workspace.
    pub fn new(workspace: Workspace) -> Self {
        Self { workspace, parallelism: 32, mailer: Mailer::default(), console_url: None }
    }

    /// Limits the Bash and Python tasks that run at once, across all DAGs. The default is 32.
    pub fn parallelism(self, parallelism: usize) -> Self {
        Self { parallelism, ..self }
    }

    /// How YAML files' `EmailOperator` and `email_on_failure` send mail.
    pub fn mailer(self, mailer: Mailer) -> Self {
        Self { mailer, ..self }
    }

    /// The console that such mail links to, as does `ti.log_url` in those files' functions.
    pub fn console_url(self, url: impl Into<String>) -> Self {
        Self { console_url: Some(url.into()), ..self }
    }

    /// Registers [`DAG`] and its helpers. Timetables need [`Builder::enable_schedules`] as well,
    /// and Oozie tasks need [`Oozie::register`](crate::oozie::Oozie::register).
    pub fn register(self, builder: Builder) -> Builder {
        let builder = airflow::jobs::register(served::register(builder), &self.workspace);
        let builder = programs::register(&self, standard::register(&self, builder));
        let builder = reactions::register(&self, run::POOLS.register(builder));
        self.workspace
            .remove_on_purge(airflow::assets::register(builder))
            .calendar(airflow::timetable::CALENDAR, airflow::timetable::served_calendar)
            .workflow(DAG, run::run_dag)
            .resume_on_cancel(DAG)
            .activity(past::FIND_PAST, past::find)
            .job(past::AWAIT_PAST, past::job())
            .activity(attempt::RENDER, |attempt, scope| attempt::render(attempt, &scope))
            .activity(run::contract::CHECK_PARAMS, airflow::params::check)
            .queue(Queue::new(attempt::PROGRAMS_QUEUE).concurrency(self.parallelism))
    }
}

impl Dag {
    /// Its id, which also names its schedule.
    pub fn id(&self) -> &str {
        &self.about.id
    }

    /// Its file, and the defaults of its own and its tasks' `params`.
    pub(crate) fn outline(
        plan: Plan,
    ) -> (std::path::PathBuf, serde_json::Map<String, serde_json::Value>) {
        let Self { about, tasks, param_defaults: mut params, .. } = plan.dag;
        for encoded in tasks.into_iter().map(|task| task.params).chain([about.params]) {
            if let serde_json::Value::Object(plain) = data::Data::decode(&encoded.into()).to_json()
            {
                params.extend(plain);
            }
        }
        (about.file, params)
    }

    /// For each task's id, the ids of those that come straight after it, in order.
    pub fn downstream(&self) -> BTreeMap<&str, Vec<&str>> {
        let of_task = |(task, after): (usize, Vec<usize>)| {
            let mut after: Vec<_> = after.into_iter().map(|it| &*self.tasks[it].id).collect();
            after.sort_unstable();
            (&*self.tasks[task].id, after)
        };
        model::downstream(&self.tasks).into_iter().enumerate().map(of_task).collect()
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
                .pause_after_failures(self.failures_max)
                .details(serde_json::json!(airflow::runs::Entry::of_dag(self)))
                .label(FILE_LABEL, self.about.file.to_string_lossy());
        if let Some((name, value)) = self.deadline_label() {
            schedule = schedule.label(name, value);
        }
        if self.depends_on_past {
            schedule = schedule.depends_on_past();
        }
        let asked = self.begins_paused.then(|| "its file says `is_paused_upon_creation`".into());
        self.doubt_about_backlog(now).or(asked).into_iter().fold(schedule, Schedule::begin_paused)
    }

    /// The input of a run for this logical date, apart from any schedule.
    ///
    /// If a Python file's own timetable fails, the run's interval is empty.
    /// [`try_manual_run`](Self::try_manual_run) gives the error.
    pub fn manual_run(&self, logical_date: Timestamp, now: Timestamp) -> ScheduledRun<Plan> {
        let run = self.try_manual_run(logical_date, now);
        run.unwrap_or_else(|_| self.manual_run_by(&self.timetable, logical_date, now))
    }

    /// Like [`manual_run`](Self::manual_run), but fails if the timetable does.
    pub fn try_manual_run(
        &self,
        logical_date: Timestamp,
        now: Timestamp,
    ) -> Result<ScheduledRun<Plan>, Error> {
        let timetable = self.timetable.consult(&calendar, Question::Manual(logical_date))?;
        Ok(self.manual_run_by(&timetable, logical_date, now))
    }

    fn manual_run_by(
        &self,
        table: &Timetable,
        date: Timestamp,
        now: Timestamp,
    ) -> ScheduledRun<Plan> {
        ScheduledRun::new(self.id(), table, RunKind::Manual, table.manual(date), now)
            .with_input(self.clone().into())
    }

    /// The same DAG with one task alone, which is tried once and waits for no pool. A task
    /// that is mapped over a literal runs for its first index.
    pub fn only(&self, task: &str) -> Result<Self, Error> {
        let Some(found) = self.tasks.iter().find(|it| it.id == task) else {
            let remedy = crate::offer(task, self.tasks.iter().map(|it| it.id.as_str()));
            return Err(Error::Invalid(format!("`{}` has no task `{task}`; {remedy}", self.id())));
        };
        let mut task = model::Task { upstream: Vec::new(), pool: None, ..found.clone() };
        (task.retries.count, task.past, task.active_max, task.active_in_dag_max) =
            (0, None, None, None);
        if let Some(model::Expansion { length, sources, .. }) = &mut task.expansion {
            if let Some(source) = sources.first() {
                return Err(Error::Invalid(format!(
                    "`{}` is mapped over the result of `{source}`, so it cannot run alone; run the DAG",
                    task.id
                )));
            }
            *length = model::Length::Fixed(1);
        }
        task.reactions = None;
        if let (model::Operator::Python(python), None) = (&mut task.operator, task.sensor) {
            python.steering = model::Steering::None;
        }
        Ok(Self { tasks: vec![task], callbacks: Default::default(), ..self.clone() })
    }

    fn deadline_label(&self) -> Option<(&'static str, String)> {
        self.deadline.map(|limit| (DEADLINE_LABEL, limit.as_secs().to_string()))
    }

    /// The same DAG as its file now has it, or as it is if the file is gone.
    pub(super) fn read_again(&self, client: &Client) -> Result<Self, Error> {
        if !self.about.file.exists() {
            return Ok(self.clone());
        }
        let variables = airflow::read::Stored::of_engine(client);
        let options = ReadOptions { variables, ..self.about.read_options() };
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

impl model::About {
    /// Reads a file as this DAG's was read.
    fn read_options(&self) -> ReadOptions {
        let runtime = self.airflow.as_ref();
        let version =
            |is_legacy| if is_legacy { AirflowVersion::Two } else { AirflowVersion::Three };
        ReadOptions {
            root: self.root.clone(),
            python: runtime.map(|it| it.python.clone()).filter(|python| python.exists()),
            airflow: runtime.map(|it| version(it.is_legacy)),
            by_hand: true,
            ..ReadOptions::default()
        }
    }
}
