//! Running a finished job again.

use std::collections::BTreeMap;

use musher::schedule::ScheduledRun;
use musher::{
    Activity, Attempt, Client, Error, EventKind, Failure, History, Launch, Pending, Query, Reuse,
    RunHandle, RunInfo, Signal, Status, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::coordinator::{Actions, Coordinator, Times};
use super::load::Origin;
use super::outcome::{OVERRULED, Outcome, error};
use super::run::{ACTION, Again, CLEANER, Decision, HOLD, Order};
use super::{ActionOutput, Oozie, Properties, Submission, WORKFLOW};
use crate::{GRAPH, Mark, Node, NodeState, Report, offer};

/// Recorded with the start of a rerun or a handover. It names a file and programs, which no start's
/// input may do.
pub(super) const ORIGIN: Signal<Option<Origin>> = Signal::new("oozie.rerun");
pub(super) const RECORD: Query<(), Record> = Query::new("oozie.record");
pub(super) const RECALL: Activity<String, Plan> = Activity::new("oozie.recall");
const SKIP_NODES: &str = "oozie.wf.rerun.skip.nodes";
const FAIL_NODES: &str = "oozie.wf.rerun.failnodes";

/// How to [`rerun`] a job. By default, it skips the actions that succeeded, in sub-workflows too.
///
/// ```
/// # use musher_flows::oozie::{self, Rerun};
/// # fn mend(client: &musher::Client) -> Result<(), musher::Error> {
/// let how = Rerun::new().skip_nodes(["extract"]).property("day", "2021-03-08");
/// oozie::rerun(client, "nightly-7", how).wait()?.result().wait()
/// # }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Rerun {
    properties: Properties,
    skip_nodes: Option<Vec<String>>,
    /// An action that is skipped, with the outcome that an operator has given it.
    marked: Option<(String, Outcome)>,
    cleans_up: bool,
    pub(super) refreshes: bool,
}

impl Rerun {
    /// A rerun of what did not succeed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Skips just these nodes, which keep their output and transition. With none, all run again.
    pub fn skip_nodes(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { skip_nodes: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Lays a property over the earlier run's. Oozie's two `oozie.wf.rerun` properties count too.
    pub fn property(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties([(name.into(), value.into())])
    }

    /// Like [`property`](Self::property), for several.
    pub fn properties(mut self, properties: impl IntoIterator<Item = (String, String)>) -> Self {
        self.properties.extend(properties);
        self
    }

    /// Has a coordinator's action delete its outputs first, but for those marked `nocleanup`. Then
    /// it skips no node.
    pub fn clean_up(self) -> Self {
        Self { cleans_up: true, skip_nodes: Some(Vec::new()), ..self }
    }

    /// Takes out the nodes to skip, or `None` for those that succeeded.
    fn take_skipped(&mut self) -> Result<Option<Vec<String>>, Error> {
        let mut named = self.skip_nodes.take();
        if let Some(listed) = self.properties.remove(SKIP_NODES) {
            let names = listed.split(',').map(str::trim).filter(|name| !name.is_empty());
            named.get_or_insert_default().extend(names.map(String::from));
        }
        match self.properties.remove(FAIL_NODES).map(|it| it.trim().eq_ignore_ascii_case("true")) {
            Some(true) if named.as_ref().is_some_and(|names| !names.is_empty()) => {
                Err(refuse("E0404", "either skip some nodes or rerun the failed ones, not both"))
            }
            Some(true) => Ok(None),
            Some(false) => Ok(Some(named.unwrap_or_default())),
            None => Ok(named),
        }
    }
}

/// What a run tells of itself.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) number: u32,
    /// The nodes that it reached or was to skip, each with its outcome if it came to one.
    pub(super) nodes: BTreeMap<String, Option<Outcome>>,
    /// The ids of its sub-workflows, by node.
    pub(super) children: BTreeMap<String, String>,
    /// What it was to hand to its sub-workflows, whether or not it reached them.
    pub(super) plans: BTreeMap<String, Plan>,
    /// Where each decision led.
    pub(super) decisions: BTreeMap<String, String>,
    pub(super) job_id: Option<String>,
    /// The run that it was to resume, if it ended before it had looked at that.
    pub(super) resumes: Option<String>,
}

/// What a run takes over from the one before.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) number: u32,
    pub(super) skipped: BTreeMap<String, Outcome>,
    pub(super) children: BTreeMap<String, Plan>,
    /// Where the decisions that are skipped led.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) decisions: BTreeMap<String, String>,
    /// What `wf:id()` gives, if that does not come from the run's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) job_id: Option<String>,
}

/// Runs a finished job again, under the same id, from its definition as that is now. If its
/// application is not installed, that is the file which it last ran from.
///
/// # Errors
/// [`Error::Invalid`], with Oozie's code, if the job has not ended or a node cannot be skipped.
pub fn rerun(client: &Client, id: &str, how: Rerun) -> Pending<RunHandle<()>> {
    let (sender, id) = (client.clone(), id.to_owned());
    client.in_steps(async move { start_again(&sender, &id, how).await })
}

/// Runs finished actions of the coordinator with this schedule again, and gives their runs' ids. Those
/// that have no run are left out.
///
/// Each goes by the coordinator as it is now defined, and keeps its `coord:actualTime()`. One that
/// had succeeded runs in full.
///
/// # Errors
/// [`Error::Invalid`], with Oozie's code, if one has not ended. Then none is run again.
pub fn rerun_actions(
    client: &Client,
    schedule: &str,
    actions: Actions,
    how: Rerun,
) -> Pending<Vec<String>> {
    let (sender, schedule) = (client.clone(), schedule.to_owned());
    client.in_steps(async move {
        let runs =
            Coordinator::of_schedule(&sender, &schedule).await?.choose(&sender, &actions).await?;
        if runs.is_empty() {
            return Err(refuse(
                "E1018",
                &format!("none of those actions of `{schedule}` has run; backfill them"),
            ));
        }
        let runs: Vec<_> = runs.into_iter().map(|(_, run)| run).collect();
        start_all_again(&sender, &runs, &how).await?;
        Ok(runs.into_iter().map(|run| run.id).collect())
    })
}

/// All outputs go before any action starts, or one could read what another is about to replace.
pub(super) async fn start_all_again(
    client: &Client,
    actions: &[RunInfo],
    how: &Rerun,
) -> Result<(), Error> {
    if let Some(open) = actions.iter().find(|run| run.status.is_open()) {
        let message = format!("`{}` has not ended; wait for it, or cancel it", open.id);
        return Err(refuse("E1018", &message));
    }
    let mut prepared = Vec::new();
    for run in actions {
        prepared.push(prepare(client, &run.id, how.clone()).await?);
    }
    for (run, (_, outputs)) in actions.iter().zip(&mut prepared) {
        clean_up(client, &run.id, outputs.take()).await?;
    }
    for (launch, _) in prepared {
        launch.start().await?;
    }
    Ok(())
}

async fn start_again(client: &Client, id: &str, how: Rerun) -> Result<RunHandle<()>, Error> {
    let (launch, outputs) = prepare(client, id, how).await?;
    clean_up(client, id, outputs).await?;
    launch.start().await
}

async fn clean_up(client: &Client, id: &str, action: Option<Times>) -> Result<(), Error> {
    let Some(action) = action else { return Ok(()) };
    let launch = client.launch(CLEANER, format!("clean-up:{id}"), action);
    let cleaned = launch.reuse(Reuse::IfFinished).start().await?.result().await;
    cleaned.map_err(|cause| refuse("E1018", &format!("the outputs of `{id}` stay: {cause}")))
}

/// Also gives the action whose outputs are to be deleted first.
async fn prepare<'a>(
    client: &'a Client,
    id: &str,
    mut how: Rerun,
) -> Result<(Launch<'a, ()>, Option<Times>), Error> {
    let (skipped, run) = (how.take_skipped()?, client.by_id(id));
    let history = run.history().await?;
    let info = history.info()?;
    let earlier =
        (info.workflow != ACTION.name()).then(|| Submission::of_history(&history)).transpose()?;
    if info.status.is_open() {
        return Err(refuse("E0805", &format!("`{id}` has not ended; wait for it, or cancel it")));
    }
    let record = run.query(RECORD, ()).await?;
    let is_whole = earlier.is_none() && info.status == Status::Completed && how.marked.is_none();
    let mut plan = match skipped.or(is_whole.then(Vec::new)) {
        None => skip_successes(client, record).await?,
        Some(names) => skip_named(&record, names)?,
    };
    plan.skipped.extend(how.marked.take());
    let (launch, outputs) = match earlier {
        None => {
            let cleans_up = how.cleans_up;
            let run = action_again(client, &history, plan, how).await?;
            let outputs = cleans_up.then(|| Times::of(&run));
            (client.launch(ACTION, id, run), outputs)
        }
        Some(_) if how.cleans_up => {
            return Err(refuse("E1018", "only a coordinator's action has outputs to clean up"));
        }
        Some(earlier) => {
            let earlier = earlier.properties(how.properties);
            let next = Submission { rerun: Some(plan), awaits_start: false, ..earlier };
            (client.launch(WORKFLOW, id, next).signal(ORIGIN, origin(&history)), None)
        }
    };
    let launch = info.labels.into_iter().fold(launch, |it, (name, value)| it.label(name, value));
    Ok((launch.reuse(Reuse::IfFinished), outputs))
}

async fn action_again(
    client: &Client,
    history: &History,
    plan: Plan,
    how: Rerun,
) -> Result<ScheduledRun<Order>, Error> {
    let Some(EventKind::Started(start)) = history.events().first().map(|it| &it.kind) else {
        return Err(Error::NotFound(history.id().into()));
    };
    let mut run: ScheduledRun<Order> = start.input.decode()?;
    match Coordinator::of_schedule(client, &run.schedule).await {
        // Its schedule has been removed, so it goes by the definition that it had.
        Err(Error::Unknown(_)) => {}
        current => run.input.coordinator = current?,
    }
    let mut properties = run.input.again.take().map(|it| it.properties).unwrap_or_default();
    properties.extend(how.properties);
    run.input.again = Some(Again { plan, properties });
    if how.refreshes {
        run.started_at = Timestamp::now();
    }
    Ok(run)
}

pub(crate) async fn mark(
    client: &Client,
    run: &RunInfo,
    node: &str,
    mark: Mark,
) -> Result<(), Error> {
    let (id, handle) = (&run.id, client.by_info(run));
    let graph = handle.query(GRAPH, ()).await?;
    let is_action = |it: &&Node| {
        graph.edges.iter().any(|edge| edge.from == it.name && edge.label.as_deref() == Some("ok"))
    };
    let mut actions = graph.nodes.iter().filter(is_action);
    if !actions.clone().any(|it| it.name == node) {
        let remedy = offer(node, actions.map(|it| &*it.name));
        return Err(Error::Invalid(format!("`{id}` has no action `{node}`; {remedy}")));
    }
    let (decision, outcome) = match mark {
        Mark::Success => (Decision::Ok, Ok(ActionOutput::default())),
        Mark::Failed => (Decision::Error, Err(error(OVERRULED, "an operator marked it as failed"))),
    };
    if !run.status.is_open() {
        let how = Rerun { marked: Some((node.into(), outcome)), ..Rerun::new() };
        return start_again(client, id, how).await.map(drop);
    }
    let (history, is_held) =
        (handle.history().await?, actions.any(|it| it.name == node && it.state == NodeState::Held));
    let hold = history.events().iter().rev().find_map(|event| match &event.kind {
        EventKind::ActivityCalled { op, name, input, .. } if **name == *HOLD.name() => {
            input.decode::<String>().ok()?.starts_with(&format!("`{node}` ")).then_some(*op)
        }
        _ => None,
    });
    match hold.filter(|_| is_held) {
        Some(op) => handle.supply_result(op, decision).await,
        None => Err(refuse(
            "E0805",
            &format!("`{id}` is open, and `{node}` is not held; cancel the job first"),
        )),
    }
}

impl Oozie {
    /// Like [`check_job`](Self::check_job), for a rerun of the job with this history.
    pub fn check_rerun(&self, history: &History, properties: &Properties) -> Result<Report, Error> {
        let job = Submission::of_history(history)?.properties(properties.clone());
        let found = self.find(&job.application, origin(history).as_ref());
        let (reader, path) = found.map_err(|failure| refuse("E0504", failure.message()))?;
        Ok(reader.check_job(path, &job.properties))
    }
}

/// What a task's next job takes over from its last: nothing, if that succeeded or was purged.
pub(super) fn recall(attempt: &Attempt, id: &str) -> Result<Plan, Failure> {
    let (client, mut id) = (attempt.client(), id.to_owned());
    loop {
        let run = client.by_id(&id);
        match run.info().wait() {
            Ok(info) if info.status != Status::Completed => {}
            Ok(_) | Err(Error::NotFound(_)) => return Ok(Plan::default()),
            Err(error) => return Err(error.into()),
        }
        let mut record = run.query(RECORD, ()).wait()?;
        if let Some(earlier) = record.resumes.take() {
            id = earlier;
            continue;
        }
        // Skipped actions may have left files under the job's id, so the next job keeps it.
        let job_id = record.job_id.take().or(Some(id));
        let asker = client.clone();
        let plan = client.in_steps(async move { skip_successes(&asker, record).await }).wait()?;
        return Ok(Plan { job_id, ..plan });
    }
}

/// What a run loaded, or else what it was handed.
fn origin(history: &History) -> Option<Origin> {
    history.events().iter().rev().find_map(|event| match &event.kind {
        EventKind::OperationCompleted { op: 0, output, .. } => output.decode().ok(),
        EventKind::SignalReceived { name, value, .. } if **name == *ORIGIN.name() => {
            value.decode().ok()?
        }
        _ => None,
    })
}

fn skip_named(record: &Record, names: Vec<String>) -> Result<Plan, Error> {
    let skip = |name: String| match record.nodes.get(&name) {
        Some(Some(outcome)) => Ok((name, outcome.clone())),
        Some(None) => Err(refuse("E0806", &format!("`{name}` did not finish; do not skip it"))),
        None => Err(refuse("E0807", &format!("`{name}` did not run; do not skip it"))),
    };
    let mut decisions = record.decisions.clone();
    decisions.retain(|name, _| names.contains(name));
    let skipped = names.into_iter().map(skip).collect::<Result<_, _>>()?;
    Ok(Plan { number: record.number + 1, skipped, decisions, ..Plan::default() })
}

async fn skip_successes(client: &Client, record: Record) -> Result<Plan, Error> {
    let success = |(name, outcome): (_, Option<Outcome>)| Some((name, Ok(outcome?.ok()?)));
    let skipped = record.nodes.into_iter().filter_map(success).collect();
    let (number, children, decisions) = (record.number + 1, record.plans, record.decisions);
    let mut plan = Plan { number, skipped, children, decisions, job_id: None };
    for (node, id) in record.children.into_iter().filter(|it| !plan.skipped.contains_key(&it.0)) {
        let record = match client.by_id(id).query(RECORD, ()).await {
            // One that was purged runs again from its start.
            Err(Error::NotFound(_)) => continue,
            record => record?,
        };
        plan.children.insert(node, Box::pin(skip_successes(client, record)).await?);
    }
    Ok(plan)
}

fn refuse(code: &str, message: &str) -> Error {
    Error::Invalid(format!("{code}: {message}"))
}
