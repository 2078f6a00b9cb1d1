//! `ExternalTaskSensor` and `TriggerDagRunOperator`, which deal with other DAGs' runs.

use std::time::Duration;

use musher::schedule::{NAME_LABEL, Zone, logical_date_of, parse_time, run_id};
use musher::{Attempt, Client, Error, Failure, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use siphasher::sip::SipHasher13;

use super::time::shifted;
use super::{Done, Next, Scope, Target, Texts, texts};
use crate::dag::airflow::runs::{Cause, Details, Found, Known, Order, iso};
use crate::dag::run::attempt::without_secrets;
use crate::dag::run::contract::INSTANCES;

#[derive(Deserialize)]
pub(super) struct Sense {
    external_dag_id: String,
    #[serde(alias = "external_task_id")]
    external_task_ids: Option<Texts>,
    external_task_group_id: Option<String>,
    /// In seconds.
    #[serde(default)]
    execution_delta: f64,
    #[serde(default)]
    check_existence: bool,
    #[serde(flatten)]
    states: States,
}

#[derive(Deserialize)]
pub(super) struct Trigger {
    trigger_dag_id: String,
    trigger_run_id: Option<String>,
    #[serde(default)]
    conf: Value,
    #[serde(alias = "execution_date")]
    logical_date: Option<String>,
    #[serde(default)]
    reset_dag_run: bool,
    #[serde(default)]
    skip_when_already_exists: bool,
    #[serde(flatten)]
    states: States,
}

/// Under Airflow's names for states.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct States {
    allowed_states: Vec<String>,
    skipped_states: Vec<String>,
    failed_states: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Awaited {
    dag: String,
    date: Timestamp,
    /// With no task and no group, it is the run itself.
    tasks: Vec<String>,
    group: Option<String>,
    states: States,
}

pub(super) fn sense(attempt: &Attempt, scope: &Scope, sense: Sense) -> Result<Next, Failure> {
    if sense.check_existence {
        known(&attempt.client(), scope, &sense.external_dag_id)?;
    }
    let awaited = Awaited {
        dag: sense.external_dag_id,
        date: shifted(scope.run.logical_date, -sense.execution_delta),
        tasks: texts(sense.external_task_ids),
        group: sense.external_task_group_id,
        states: sense.states,
    };
    Ok(awaited.into())
}

pub(super) fn trigger(
    attempt: &Attempt,
    scope: &Scope,
    trigger: Trigger,
    now: Timestamp,
) -> Result<Next, Failure> {
    let (client, dag) = (attempt.client(), trigger.trigger_dag_id);
    let given = trigger.logical_date.map(|text| parse_time(&text, &Zone::utc(), now)).transpose();
    let given = given.map_err(|cause| Failure::permanent(format!("in `logical_date`, {cause}")))?;
    let (known, key) = (known(&client, scope, &dag)?, attempt.idempotency_key());
    let conf = conf(without_secrets(scope, "conf", trigger.conf)?)?;
    let details = Details {
        cause: Some(Cause::Task),
        parent: Some(attempt.run_id().into()),
        request: Some(key.clone()),
        ..Details::default()
    };
    // Tasks that begin together have the same `now`, so each steps aside by an amount of its own.
    let step = Duration::from_micros(1 + SipHasher13::new().hash(key.as_bytes()) % 1000);
    let mut date = given.unwrap_or(now);
    loop {
        let name = trigger.trigger_run_id.clone();
        let name = name.unwrap_or_else(|| format!("manual__{}", iso(date)));
        let (conf, details) = (conf.clone(), details.clone());
        let order = Order { name: name.clone(), date, interval: None, conf, details };
        if known.start(&client, order)? {
            break;
        }
        let holder = holder_of(&client, &dag, date)?;
        // An attempt that a crash has cut short may have started it.
        if holder.as_ref().is_some_and(|it| it.request.as_ref() == Some(&key)) {
            break;
        }
        if holder.is_some() && given.is_none() {
            date = date + step;
            continue;
        }
        date = if holder.is_some() { date } else { date_of(&client, &dag, &name)?.unwrap_or(date) };
        match (trigger.reset_dag_run, trigger.skip_when_already_exists) {
            (true, _) => break clear(&client, &run_id(&dag, date))?,
            (_, true) => return Ok(Next::End(Done::Skipped)),
            _ => {
                return Err(Failure::permanent(format!(
                    "`{dag}` has a run for {date} or named `{name}` already; set `reset_dag_run` or \
                     `skip_when_already_exists`"
                )));
            }
        }
    }
    let failed_states = trigger.states.failed_states.clone().or(Some(vec!["failed".into()]));
    let states = States { failed_states, ..trigger.states };
    Ok(Awaited { dag, date, tasks: Vec::new(), group: None, states }.into())
}

fn known(client: &Client, scope: &Scope, dag: &str) -> Result<Known, Failure> {
    let missing =
        || Failure::permanent(format!("no DAG `{dag}` is served, or in this DAG's folder"));
    Known::find(client, &scope.dag, dag)?.ok_or_else(missing)
}

fn conf(given: Value) -> Result<Map<String, Value>, Failure> {
    let parsed = match given {
        Value::Null => Ok(Map::new()),
        Value::String(json) => serde_json::from_str(&json),
        other => serde_json::from_value(other),
    };
    parsed.map_err(|_| Failure::permanent("`conf` is neither a map nor the JSON of one"))
}

/// A date's run, whether it has started or waits in line.
fn holder_of(client: &Client, dag: &str, date: Timestamp) -> Result<Option<Details>, Error> {
    let waiting = client.schedule(dag).unstarted().wait().unwrap_or_default();
    if let Some(run) = waiting.iter().find(|run| run.logical_date == date) {
        return Ok(Some(Details::of(run)));
    }
    let (asker, id) = (client.clone(), run_id(dag, date));
    let started = client.in_steps(async move {
        let Some(run) = Found::by_id(&asker, &id).await? else { return Ok(None) };
        Ok(Some(Details::of(&run.about().await?)))
    });
    started.wait()
}

fn date_of(client: &Client, dag: &str, name: &str) -> Result<Option<Timestamp>, Error> {
    let named = client.list(client.schedule(dag).runs().label(NAME_LABEL, name), 1).wait()?;
    Ok(named.runs.first().and_then(|run| logical_date_of(&run.id)))
}

fn clear(client: &Client, id: &str) -> Result<(), Error> {
    let instances = client.by_id(id).query(INSTANCES, None).wait()?;
    let mut tasks: Vec<_> = instances.into_iter().map(|it| it.id.task).collect();
    tasks.dedup();
    crate::dag::rerun(client, id, tasks).wait().map(drop)
}

impl From<Awaited> for Next {
    fn from(awaited: Awaited) -> Self {
        let words = awaited.words();
        Self::LookFor(Target::Run(awaited), words)
    }
}

impl Awaited {
    fn words(&self) -> String {
        let parts: Vec<_> =
            self.tasks.iter().chain(&self.group).map(|it| format!("`{it}`")).collect();
        let parts = if parts.is_empty() { String::new() } else { parts.join(", ") + " in " };
        format!("{parts}the run of `{}` for {}", self.dag, self.date)
    }

    pub(super) fn look(&self, attempt: &Attempt, is_soft: bool) -> Result<Option<Done>, Failure> {
        // A run that cannot answer now, as when it is stalled, has not got there.
        let Ok(Some(states)) = self.states(&attempt.client()) else { return Ok(None) };
        if states.is_empty() {
            return Err(Failure::permanent(format!(
                "there is no {}; check the names",
                self.words()
            )));
        }
        let States { allowed_states, skipped_states, failed_states } = &self.states;
        let first_in = |listed: &[String]| states.iter().find(|it| listed.contains(it));
        if let Some(state) = first_in(failed_states.as_deref().unwrap_or_default()) {
            let failure = Failure::new(format!("{} has the state `{state}`", self.words()));
            return if is_soft { Ok(Some(Done::Skipped)) } else { Err(failure) };
        }
        let is_allowed = |it: &String| {
            allowed_states.contains(it) || allowed_states.is_empty() && it == "success"
        };
        Ok(match first_in(skipped_states) {
            Some(_) => Some(Done::Skipped),
            None => states.iter().all(is_allowed).then(|| Done::returning(Value::Null)),
        })
    }

    /// `None` until there is a run. It is empty if that run lacks one of the tasks.
    fn states(&self, client: &Client) -> Result<Option<Vec<String>>, Error> {
        let (asker, dag, date) = (client.clone(), self.dag.clone(), self.date);
        let found = client.in_steps(async move { Found::of_date(&asker, &dag, date).await });
        let Some(run) = found.wait()? else { return Ok(None) };
        if self.tasks.is_empty() && self.group.is_none() {
            return Ok(Some(vec![run.state().into()]));
        }
        let prefix = self.group.as_ref().map(|group| format!("{group}."));
        let mut all =
            run.handle.query(INSTANCES, prefix.is_none().then(|| self.tasks.clone())).wait()?;
        all.retain(|it| prefix.as_ref().is_none_or(|prefix| it.id.task.starts_with(prefix)));
        let has_all = self.tasks.iter().all(|task| all.iter().any(|it| it.id.task == *task));
        Ok(Some(
            all.into_iter()
                .filter(|_| has_all)
                .map(|it| it.state.unwrap_or("none".into()))
                .collect(),
        ))
    }
}
