//! The names that a template can use.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{Error, ErrorKind, State, Value};
use musher::schedule::ScheduledRun;
use musher::{Failure, Timestamp};

use super::arguments::{bind, split};
use super::invalid;
use super::macros::Macro;
use super::time::Time;
use super::values::{of_data, of_json, parse_json};
use crate::dag::connections::{Connection, variable};
use crate::dag::data::Data;
use crate::dag::model::{About, RESULT_KEY, Task};
use crate::dag::variables::Variables;

/// Fetches what a task has passed on under a key. With no task or no key, it is the newest of any.
pub(in crate::dag) type Pull =
    Arc<dyn Fn(Option<&str>, Option<&str>) -> Result<Option<Data>, Failure> + Send + Sync>;

/// Counts what a template reads that its author did not write.
#[derive(Clone, Debug, Default)]
pub(super) struct Reads(Arc<(AtomicU64, AtomicBool)>);

impl Reads {
    /// Notes a value from a trigger or from another task.
    fn note_outside(&self) {
        self.0.0.fetch_add(1, Relaxed);
        self.note_uncertain();
    }

    /// Notes a value that may be another when the task runs.
    fn note_uncertain(&self) {
        self.0.1.store(true, Relaxed);
    }

    pub(super) fn outside_count(&self) -> u64 {
        self.0.0.load(Relaxed)
    }

    pub(super) fn any_uncertain(&self) -> bool {
        self.0.1.load(Relaxed)
    }
}

impl Object for Reads {}

/// What is the same for every task of a run.
#[derive(Debug)]
pub(super) struct Shared {
    dag_id: String,
    params: IndexMap<String, Value>,
    conf: IndexMap<String, Value>,
    /// The dates, `dag`, `macros`, and the DAG's own macros.
    names: BTreeMap<String, Value>,
    run: ScheduledRun,
    /// Whether `dag_run.conf` has a value under every name, so that a check can see where each goes.
    pub(super) makes_up_conf: bool,
}

impl Shared {
    pub(super) fn new(run: ScheduledRun, dag: &About) -> Self {
        let mut names: BTreeMap<_, _> =
            run.macros().into_iter().map(|(name, it)| (name, it.into())).collect();
        for (name, time) in run_times(&run) {
            names.insert(name.into(), time_value(time, "UTC"));
            names.insert(format!("local_{name}"), time_value(time, &run.zone.to_string()));
        }
        let about_dag = [
            ("dag_id", Value::from(&dag.id)),
            ("description", dag.description.as_deref().into()),
            ("tags", dag.tags.iter().map(Value::from).collect::<Vec<_>>().into()),
            ("timezone", run.zone.to_string().into()),
            ("fileloc", dag.file.to_string_lossy().into()),
            ("folder", dag.folder().to_string_lossy().into()),
        ];
        names.insert("dag".into(), Record::new(format!("<DAG: {}>", dag.id), about_dag).into());
        names.insert("macros".into(), Value::from_object(Macro::default()));
        names.extend(members(dag, &dag.constants));
        let conf = run.conf.iter().map(|(name, value)| (name.clone(), of_json(value))).collect();
        let (dag_id, params) = (dag.id.clone(), members(dag, &dag.params));
        Self { dag_id, params, conf, names, run, makes_up_conf: false }
    }
}

fn members(
    dag: &About,
    stored: &serde_json::Map<String, serde_json::Value>,
) -> IndexMap<String, Value> {
    Variables::of(dag).members(stored).into_iter().map(|(name, it)| (name, of_data(&it))).collect()
}

/// The run's times, by Airflow's names.
pub(in crate::dag) fn run_times(run: &ScheduledRun) -> [(&'static str, Option<Timestamp>); 6] {
    [
        ("logical_date", Some(run.logical_date)),
        ("execution_date", Some(run.logical_date)),
        ("prev_execution_date", run.previous_date),
        ("next_execution_date", run.next_date),
        ("data_interval_start", Some(run.interval_start)),
        ("data_interval_end", Some(run.interval_end)),
    ]
}

fn time_value(time: Option<Timestamp>, zone: &str) -> Value {
    time.map(|time| Time::at(time, zone).map_or_else(Value::from, Value::from)).into()
}

/// All the names of one try of a task.
#[derive(Debug)]
pub(super) struct Names {
    shared: Arc<Shared>,
    own: BTreeMap<&'static str, Value>,
    pub(super) reads: Reads,
}

impl Names {
    pub(super) fn new(
        shared: Arc<Shared>,
        dag: &About,
        task: &Task,
        (try_number, map_index): (u32, Option<u32>),
        pull: Pull,
    ) -> Self {
        let (reads, run, dag_id) = (Reads::default(), &shared.run, &shared.dag_id);
        let same = |name| (name, shared.names.get(name).cloned().unwrap_or_default());
        let ids = [("dag_id", Value::from(dag_id)), ("task_id", Value::from(&task.id))];
        let dates = ["run_id", "logical_date", "execution_date"].map(same);
        let params =
            |own| Value::from_object(Params { shared: shared.clone(), own, reads: reads.clone() });
        let retries = Value::from(task.retries.count);

        let about_task = [("owner", (&task.owner).into()), ("retries", retries.clone())];
        let about_task = ids.clone().into_iter().chain(about_task);
        let about_try = [
            ("try_number", try_number.into()),
            ("max_tries", retries),
            ("map_index", map_index.map_or(-1, i64::from).into()),
        ];
        let about_try = ids.clone().into_iter().chain(dates.clone()).chain(about_try);
        let about_run = dates.into_iter().chain([
            ids[0].clone(),
            same("data_interval_start"),
            same("data_interval_end"),
            ("run_type", run.kind.to_string().into()),
            ("run_after", time_value(Some(run.run_after), "UTC")),
            ("start_date", time_value(Some(run.started_at), "UTC")),
            ("conf", params(None)),
        ]);
        let mut instance = Record::new(format!("<TaskInstance: {dag_id}.{}>", task.id), about_try);
        instance.pull = Some((pull, reads.clone()));
        let instance = Value::from(instance);
        let lookup = |find| Value::from_object(Lookup { find, reads: reads.clone() });
        let variables = [("value", lookup(text_variable)), ("json", lookup(json_variable))];
        let key = format!("{dag_id}__{}__{}", task.id, run.ds().replace('-', ""));
        let own = [
            ("task", Record::new(format!("<Task: {}>", task.id), about_task).into()),
            ("dag_run", Record::new(format!("<DagRun: {dag_id}>"), about_run).into()),
            ("ti", instance.clone()),
            ("task_instance", instance),
            ("task_instance_key_str", key.into()),
            ("params", params(Some(members(dag, &task.params)))),
            ("var", Record::new("<var>".into(), variables).into()),
            ("conn", lookup(connection)),
        ];
        Self { own: own.into(), reads, shared }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &str> {
        self.shared.names.keys().map(String::as_str).chain(self.own.keys().copied())
    }
}

impl Object for Names {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        self.shared.names.get(name).or_else(|| self.own.get(name)).cloned()
    }
}

/// `params`, which is the DAG's under the task's under the trigger's, or else the trigger's alone.
#[derive(Debug)]
struct Params {
    shared: Arc<Shared>,
    /// The task's, unless this is `dag_run.conf`.
    own: Option<IndexMap<String, Value>>,
    reads: Reads,
}

impl Object for Params {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        self.reads.note_uncertain();
        let is_method = ["get", "items", "keys", "values"].contains(&name);
        let is_made_up = self.shared.makes_up_conf && self.own.is_none() && !is_method;
        if let Some(given) = self.shared.conf.get(name).cloned().or(is_made_up.then(|| "1".into()))
        {
            self.reads.note_outside();
            return Some(given);
        }
        self.own.as_ref()?.get(name).or_else(|| self.shared.params.get(name)).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.reads.note_uncertain();
        if !self.shared.conf.is_empty() {
            self.reads.note_outside();
        }
        let authored = self.own.iter().flat_map(|own| self.shared.params.keys().chain(own.keys()));
        let names: indexmap::IndexSet<_> = authored.chain(self.shared.conf.keys()).collect();
        Enumerator::Values(names.into_iter().map(Value::from).collect())
    }
}

/// An object with a few fields, such as `task` or `ti`.
pub(super) struct Record {
    /// How it prints.
    title: String,
    fields: BTreeMap<&'static str, Value>,
    pull: Option<(Pull, Reads)>,
}

impl Record {
    fn new(title: String, fields: impl IntoIterator<Item = (&'static str, Value)>) -> Self {
        Self { title, fields: fields.into_iter().collect(), pull: None }
    }

    pub(super) fn members(&self) -> impl Iterator<Item = &'static str> {
        self.fields.keys().copied().chain(self.pull.as_ref().map(|_| "xcom_pull"))
    }

    fn xcom_pull(&self, pull: &Pull, args: &[Value]) -> Result<Value, Error> {
        let names = ["task_ids", "dag_id", "key", "include_prior_dates", "default"];
        let [tasks, dag_id, key, includes_prior_dates, default] = bind(args, names)?;
        let is_of_other_dag = dag_id.value.is_some_and(|id| Some(&id) != self.fields.get("dag_id"));
        if is_of_other_dag || includes_prior_dates.is_true() {
            return Err(invalid("`xcom_pull` reads only this run; keep the value in a file"));
        }
        let takes_any_key = split(args).1.iter().any(|(name, it)| name == "key" && it.is_none());
        let key = Some(key.text_or(RESULT_KEY)?).filter(|_| !takes_any_key);
        let pull = |task: Option<&str>| {
            let pulled = pull(task, key).map_err(|failure| invalid(failure.message()))?;
            Ok::<_, Error>(pulled.as_ref().map(of_data))
        };
        match &tasks.value {
            Some(many) if many.as_str().is_none() => {
                let all = many.try_iter()?.map(|task| pull(Some(&task.to_string())));
                all.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>().map(Value::from)
            }
            one => Ok(pull(one.as_ref().and_then(Value::as_str))?.or(default.value).into()),
        }
    }
}

impl From<Record> for Value {
    fn from(record: Record) -> Self {
        Self::from_object(record)
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.title)
    }
}

impl Object for Record {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.fields.get(key.as_str()?).cloned()
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        method: &str,
        args: &[Value],
    ) -> Result<Value, Error> {
        let (Some((pull, reads)), "xcom_pull") = (&self.pull, method) else {
            return Err(ErrorKind::UnknownMethod.into());
        };
        reads.note_outside();
        self.xcom_pull(pull, args)
    }
}

/// `var.value`, `var.json` or `conn`, which Airflow too can take from the environment.
#[derive(Debug)]
struct Lookup {
    find: fn(&str) -> Option<Result<Value, Error>>,
    reads: Reads,
}

fn text_variable(name: &str) -> Option<Result<Value, Error>> {
    variable(name).map(|text| Ok(text.into()))
}

fn json_variable(name: &str) -> Option<Result<Value, Error>> {
    variable(name).map(|text| parse_json(&text))
}

fn connection(id: &str) -> Option<Result<Value, Error>> {
    let as_value = |found: Connection| serde_json::to_value(found).map(|json| of_json(&json));
    Some(Connection::named(id)?.map_err(invalid).and_then(|it| as_value(it).map_err(invalid)))
}

impl Object for Lookup {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.reads.note_uncertain();
        Some((self.find)(key.as_str()?)?.unwrap_or_else(Value::from))
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        method: &str,
        args: &[Value],
    ) -> Result<Value, Error> {
        if method != "get" {
            return Err(ErrorKind::UnknownMethod.into());
        }
        self.reads.note_uncertain();
        let [name, default] = bind(args, ["key", "default"])?;
        let (name, (positional, named)) = (name.text()?, split(args));
        let default = (positional.len() + named.len() > 1).then(|| Ok(default.value.into()));
        let missing = || Err(invalid(format!("the environment does not define `{name}`")));
        (self.find)(name).or(default).unwrap_or_else(missing)
    }
}
