//! Runs that tasks and assets start.

use std::collections::BTreeSet;

use musher::schedule::{self, NAME_LABEL, Question, RunKind, Timetable, Trigger};
use musher::{Client, Error, Filter, Pending, Timestamp};
use serde_json::{Map, Value};

use super::{Details, Found, Known};
use crate::dag::airflow::timetable::calendar;
use crate::dag::{DAG, Dag};

const RUNS_PER_READ: usize = 1000;

/// A run to start.
pub(in crate::dag) struct Order {
    /// Its id in Airflow.
    pub(in crate::dag) name: String,
    pub(in crate::dag) date: Timestamp,
    pub(in crate::dag) interval: Option<(Timestamp, Timestamp)>,
    pub(in crate::dag) conf: Map<String, Value>,
    pub(in crate::dag) details: Details,
}

impl Known {
    fn timetable(&self) -> &Timetable {
        match self {
            Self::Served(schedule) => &schedule.timetable,
            Self::Read(dag) => &dag.timetable,
        }
    }

    /// The interval of a run that is triggered at this time. It blocks.
    pub(in crate::dag) fn interval_at(
        &self,
        time: Timestamp,
    ) -> Result<(Timestamp, Timestamp), Error> {
        let dates = self.timetable().consult(&calendar, Question::Manual(time))?.manual(time);
        Ok((dates.interval_start, dates.interval_end))
    }

    /// Gives false, and starts nothing, if the order's name or date has a run. It blocks.
    pub(in crate::dag) fn start(&self, client: &Client, order: Order) -> Result<bool, Error> {
        let started = match self {
            Self::Served(schedule) => trigger(client, &schedule.name, order),
            Self::Read(dag) => launch(client, dag, order),
        };
        match started {
            Err(Error::Conflict { .. }) => Ok(false),
            started => started,
        }
    }
}

fn trigger(client: &Client, dag: &str, order: Order) -> Result<bool, Error> {
    let mut trigger = Trigger::new().logical_date(order.date);
    (trigger.name, trigger.interval) = (Some(order.name.clone()), order.interval);
    (trigger.conf, trigger.details) = (order.conf, order.details.to_map());
    let schedule = client.schedule(dag);
    match schedule.trigger(trigger).wait() {
        Err(refusal @ Error::Rejected(_)) => {
            let is_taken = has_run_named(client, dag, &order.name)?
                || schedule.unstarted().wait()?.iter().any(|run| run.logical_date == order.date)
                || client.by_id(schedule::run_id(dag, order.date)).info().wait().is_ok();
            if is_taken { Ok(false) } else { Err(refusal) }
        }
        triggered => triggered.map(|_| true),
    }
}

/// Whether a served DAG has a run of this name, started or not. It blocks.
pub(in crate::dag) fn has_run_named(client: &Client, dag: &str, name: &str) -> Result<bool, Error> {
    let schedule = client.schedule(dag);
    Ok(schedule.unstarted().wait()?.iter().any(|run| run.name.as_deref() == Some(name))
        || client.count(schedule.runs().label(NAME_LABEL, name)).wait()? > 0)
}

/// Gives the run the id and the labels that a schedule would, so that one may follow.
fn launch(client: &Client, dag: &Dag, order: Order) -> Result<bool, Error> {
    let mut run = dag.try_manual_run(order.date, Timestamp::now())?;
    if let Some(interval) = order.interval {
        (run.occurrence.interval_start, run.occurrence.interval_end) = interval;
    }
    (run.name, run.conf) = (Some(order.name.clone()), order.conf);
    run.details = order.details.to_map();
    let launch = client.launch(DAG, schedule::run_id(dag.id(), order.date), run);
    let labels = client.schedule(dag.id()).runs().labels.into_iter();
    let launch = labels.fold(launch, |launch, (name, value)| launch.label(name, value));
    let launch = launch
        .label(NAME_LABEL, order.name)
        .label(schedule::KIND_LABEL, RunKind::Manual.to_string());
    Ok(launch.start().wait()?.is_new())
}

/// Waits for the end of the runs that this run's tasks have triggered, and then of theirs. It does
/// not follow a chain that comes back to a DAG, which may never end. It gives their ids.
#[doc(hidden)]
pub fn wait_for_triggered(client: &Client, id: &str) -> Pending<Vec<String>> {
    let (asker, id) = (client.clone(), id.to_owned());
    client.in_steps(async move {
        let Some(first) = Found::by_id(&asker, &id).await? else { return Ok(Vec::new()) };
        let since = first.info.started_at;
        let mut passed = BTreeSet::from([first.about().await?.schedule]);
        let (mut parents, mut all) = (BTreeSet::from([id]), Vec::new());
        while !parents.is_empty() {
            let mut runs = triggered_by(&asker, &parents, since).await?;
            runs.retain(|(_, dag)| !passed.contains(dag));
            parents.clear();
            for (run, dag) in runs {
                // How it ends is its own affair.
                _ = run.handle.result().await;
                passed.insert(dag);
                parents.insert(run.info.id.clone());
                all.push(run.info.id);
            }
        }
        Ok(all)
    })
}

/// Each with its DAG's id.
async fn triggered_by(
    client: &Client,
    parents: &BTreeSet<String>,
    since: Timestamp,
) -> Result<Vec<(Found, String)>, Error> {
    let (mut filter, mut runs) =
        (Filter::all().workflow(DAG.name()).started_from(since), Vec::new());
    loop {
        let page = client.list(filter.clone(), RUNS_PER_READ).await?;
        for info in page.runs.into_iter().filter(|run| run.labels.contains_key(NAME_LABEL)) {
            let found = Found::new(client, info);
            let run = found.about().await?;
            if Details::of(&run).parent.is_some_and(|parent| parents.contains(&parent)) {
                runs.push((found, run.schedule));
            }
        }
        let Some(cursor) = page.next else { return Ok(runs) };
        filter.after = Some(cursor);
    }
}
