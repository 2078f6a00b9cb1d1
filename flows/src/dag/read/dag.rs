//! One DAG's settings.

use std::path::{Path, PathBuf};

use musher::Timestamp;
use musher::schedule::Cadence;

use super::dates::Dates;
use super::groups::Members;
use super::keys::{Keys, Setting};
use super::task::{Draft, TaskReader, default_args};
use super::unsupported::{self, warn_if_retired};
use super::{ReadOptions, order, params, priority, timetable};
use crate::dag::TriggerRule;
use crate::dag::model::{About, Dag, Task};
use crate::{FileLimits, Problem};

/// Airflow's default for both runs and tasks.
const ACTIVE_MAX: usize = 16;

pub(super) fn read(
    id: String,
    [file, root]: [&Path; 2],
    keys: &Keys<'_>,
    options: &ReadOptions,
) -> Option<Dag> {
    let folders: Vec<PathBuf> = file.parent().into_iter().chain([root]).map(Into::into).collect();
    let args = default_args(keys);
    let about = About {
        id,
        file: file.into(),
        description: keys.get("description").and_then(|it| it.text()),
        tags: tags(keys),
        params: params::params(keys, &args),
        constants: params::macros(keys, &folders),
        root: Some(root.into()),
        keeps_references: true,
        airflow: None,
    };
    unsupported::check_dag(keys);
    let task_limit = keys.get("concurrency").or_else(|| keys.get("max_active_tasks"));
    let limit =
        |it: Option<&Setting<'_>>| it.and_then(|it| it.number(1..=10_000)).unwrap_or(ACTIVE_MAX);
    let max_active_runs = limit(keys.get("max_active_runs").as_ref());
    let max_active_tasks = limit(task_limit.as_ref());
    let time_limit = keys.any(&["dagrun_timeout", "dagrun_timeout_sec"]).map(warn_if_retired);
    let timeout = time_limit.as_ref().and_then(Setting::timeout);
    let begins_paused = keys.flag("is_paused_upon_creation") == Some(true);

    let dates = Dates::read(keys, &args, options.now.unwrap_or_else(Timestamp::now));
    let reader = TaskReader::new(&about, [keys, &args], &dates, &folders, &options.limits);
    let mut read = read_tasks(keys, &reader, &options.limits);
    let span = dates.settle(read.as_mut().map_or(&mut [], |(tasks, _)| tasks));
    let timetable = timetable::read(keys, &args, &dates, span, &options.local_zone)?;
    let (tasks, past) = read?;

    let runs_overlap = max_active_runs > 1 && timetable.cadence != Cadence::Never;
    if let Some(limit) = task_limit.filter(|_| runs_overlap && past.is_none()) {
        let message = "this limits each run, as in Airflow 3; Airflow 2 counts all runs together";
        limit.differs(message, "add `max_active_runs: 1`, or give the tasks a `pool`");
    }
    if let Some(past) = past.as_ref().filter(|_| tasks.len() > 1) {
        let message = "each run waits until the whole run before it has succeeded; in Airflow, \
                       each task waits for its own past";
        past.differs(message, "move the tasks that must not wait into another DAG");
    }
    time_limit.iter().for_each(|limit| warn_of_lost_alert(limit, &tasks));
    let dag = Dag {
        about: about.clone(),
        timetable,
        states_catchup: keys.get("catchup").is_some(),
        begins_paused,
        max_active_runs,
        max_active_tasks,
        depends_on_past: past.is_some(),
        fails_fast: false,
        checks_params: false,
        param_defaults: Default::default(),
        callbacks: reader.callbacks_of_dag(keys),
        deadline: keys.get("deadline").and_then(|it| it.timeout()),
        links: Default::default(),
        failures_max: 0,
        timeout,
        tasks,
    };
    if let Some(doubt) = dag.doubt_about_backlog(dates.now) {
        let problem = Problem::warning("backlog", format!("it begins paused: {doubt}"));
        keys.reader.note(keys.place, problem);
    }
    Some(dag)
}

/// Also gives the first setting that makes a task depend on its past.
fn read_tasks<'a>(
    dag: &Keys<'a>,
    reader: &TaskReader<'a>,
    limits: &FileLimits,
) -> Option<(Vec<Task>, Option<Setting<'a>>)> {
    let members = Members::read(dag, limits)?;
    let is_task = |name: &str| members.position(name).is_some();
    let mut drafts = Vec::new();
    for task in &members.all[..members.task_count] {
        (!dag.reader.has_given_up()).then_some(())?;
        drafts.push(reader.read(&task.id, &task.keys, &members.args_around(task), &is_task));
    }
    let dependencies = order::dependencies(&members);
    let drafts: Vec<Draft<'_>> = drafts.into_iter().collect::<Option<_>>()?;
    let past = drafts.iter().find_map(|draft| draft.past.clone());
    let (mut tasks, rules): (Vec<_>, Vec<_>) =
        drafts.into_iter().map(|draft| (draft.task, draft.weight_rule)).unzip();
    let order = order::connect(&members, &dependencies, &mut tasks, limits)?;
    priority::add_up(&mut tasks, &rules, &order);
    Some((tasks, past))
}

/// dag-factory adds one of its own.
fn tags(keys: &Keys<'_>) -> Vec<String> {
    let given = keys.get("tags").into_iter().flat_map(|tags| tags.items());
    let mut tags: Vec<_> = given.filter_map(|tag| tag.text()).collect();
    if !tags.iter().any(|tag| tag == "dagfactory") {
        tags.push("dagfactory".into());
    }
    tags
}

fn warn_of_lost_alert(limit: &Setting<'_>, tasks: &[Task]) {
    let is_alert =
        |task: &&Task| matches!(task.rule, TriggerRule::OneFailed | TriggerRule::AllFailed);
    if let Some(alert) = tasks.iter().find(is_alert) {
        let message =
            format!("as in Airflow, a run that is out of time does not run `{}`", alert.id);
        limit.warn(
            "no-alert",
            message,
            "use `on_failure_callback`, or give `musher serve` somewhere to send alerts",
        );
    }
}
