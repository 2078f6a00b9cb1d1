//! The settings that every task has, and the choice of its operator.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::dates::Dates;
use super::keys::{Keys, Setting};
use super::priority::WeightRule;
use super::signature::Signature;
use super::standard::{self, SENSOR_KEYS, SHAPES, Shape};
use super::unsupported::{self, THROUGH_AIRFLOW, warn_if_retired};
use super::values::truth;
use super::{callbacks, mapping, params, python};
use crate::dag::TriggerRule;
use crate::dag::model::{About, Bash, Operator, Retries, Steering, Task};
use crate::dag::template::Checker;
use crate::pool::PoolUse;
use crate::{FileLimits, closest, offer};

const OPERATORS: [&str; 10] = [
    "BashOperator",
    "BashSensor",
    "PythonSensor",
    "EmptyOperator",
    "PythonOperator",
    "BranchPythonOperator",
    "ShortCircuitOperator",
    "musher.Activity",
    "musher.Workflow",
    "musher.Oozie",
];

/// The keys that a task of any operator may have, besides those that `unsupported` covers.
const COMMON_KEYS: &str = "operator decorator task_id dependencies task_group_name default_args \
    trigger_rule retries retry_delay retry_delay_sec retry_exponential_backoff max_retry_delay \
    execution_timeout execution_timeout_secs pool pool_slots priority_weight weight_rule owner \
    params do_xcom_push multiple_outputs start_date end_date depends_on_past wait_for_downstream \
    max_active_tis_per_dag task_concurrency max_active_tis_per_dagrun email email_on_failure \
    email_on_retry expand expand_kwargs partial inlets doc doc_md doc_json doc_yaml doc_rst \
    task_display_name map_index_template logger_name ignore_first_depends_on_past \
    wait_for_past_depends_before_skipping show_return_value_in_logs";

/// The keys that only some operators have, and so may be defaults that a DAG has no use for.
const OPERATORS_KEYS: &str = "bash_command env append_env cwd skip_on_exit_code op_args op_kwargs \
    templates_dict python_callable python_callable_file python_callable_name activity workflow \
    input application config properties ignore_downstream_trigger_rules pool_slots";

const SLOTS_MAX: u32 = 1_000_000;

/// What the tasks of one DAG are read against.
pub(super) struct TaskReader<'a> {
    pub(super) about: &'a About,
    pub(super) limits: &'a FileLimits,
    /// Where modules and scripts are looked for.
    pub(super) folders: &'a [PathBuf],
    pub(super) script_folders: Vec<PathBuf>,
    /// By file and function.
    pub(super) signatures: RefCell<HashMap<PathBuf, HashMap<String, Signature>>>,
    /// The Oozie applications that have been checked.
    pub(super) applications: RefCell<HashSet<PathBuf>>,
    dates: &'a Dates,
    args: &'a Keys<'a>,
    pools: BTreeMap<String, u32>,
    templates: Checker<'a>,
}

/// A task, and what it says that bears on the others.
pub(super) struct Draft<'a> {
    pub(super) task: Task,
    pub(super) weight_rule: WeightRule,
    /// The setting that makes it depend on its past.
    pub(super) past: Option<Setting<'a>>,
}

pub(super) fn is_common_key(name: &str) -> bool {
    COMMON_KEYS.split(' ').any(|key| key == name)
        || callbacks::KEYS.split(' ').any(|key| key == name)
        || unsupported::covers(name)
}

/// The `default_args` of a DAG, a group or a task.
pub(super) fn default_args<'a>(owner: &Keys<'a>) -> Keys<'a> {
    let args = owner.nested("default_args");
    // Each is read, so that it is not reported where every task has its own, or needs none.
    let lists = [COMMON_KEYS, OPERATORS_KEYS, SENSOR_KEYS, callbacks::KEYS];
    let keys = lists.into_iter().flat_map(|list| list.split(' '));
    let is_inherited = |key: &&str| !["task_id", "dependencies", "task_group_name"].contains(key);
    if args.names().next().is_some() {
        keys.filter(is_inherited).for_each(|key| _ = args.find(key));
    }
    args
}

impl<'a> TaskReader<'a> {
    pub(super) fn new(
        about: &'a About,
        [dag, args]: [&'a Keys<'a>; 2],
        dates: &'a Dates,
        folders: &'a [PathBuf],
        limits: &'a FileLimits,
    ) -> Self {
        let pools = dag.get("pools").into_iter().flat_map(|pools| pools.members());
        let pools = pools.filter_map(|it| Some((it.of_key().text()?, it.number(1..=SLOTS_MAX)?)));
        let more = dag.get("template_searchpath").into_iter().flat_map(|paths| paths.items());
        let more = more.filter_map(|path| Some(about.folder().join(path.text()?)));
        Self {
            about,
            limits,
            folders,
            script_folders: folders.iter().cloned().chain(more).collect(),
            signatures: RefCell::default(),
            applications: RefCell::default(),
            dates,
            args,
            pools: pools.collect(),
            templates: Checker::new(about),
        }
    }

    /// `own` is what the task says itself, and `of_groups` is the `default_args` of its groups.
    pub(super) fn read(
        &self,
        id: &str,
        own: &Keys<'a>,
        of_groups: &Keys<'a>,
        is_task: &dyn Fn(&str) -> bool,
    ) -> Option<Draft<'a>> {
        let near_args = default_args(own).over(of_groups);
        let args = near_args.clone().over(self.args);
        let named = own.clone().over(&args).any(&["operator", "decorator"]);
        let named = named.or_else(|| own.require("operator", &format!("task `{id}`")))?;
        let (class, own) = (class_of(&named)?, &mapping::with_partial(own));
        let call = if class == "task" { Some(self.call(id, own, &args)?) } else { None };
        let own = call.as_ref().map_or(own.clone(), |call| call.settings.clone());
        let keys = own.clone().over(&args);

        let mut task = self.common(id, &keys);
        let span = self.dates.of_task(&own.clone().over(&near_args));
        (task.start, task.end) = (span.start, span.end);
        task.params = params::params(&own, &near_args);
        unsupported::check_task(&keys);
        task.mapped = self.mapped(&task, &class, &own)?;
        (task.reactions, task.sensor) = (self.reactions(&keys), standard::sensor(&class, &keys));
        if task.sensor.is_some() {
            let frees_slots = standard::frees_slots(&keys);
            task.pool.take_if(|_| frees_slots);
            task.pushes_result &= class != "BashSensor";
        }
        task.operator = match call {
            Some(call) => {
                task.multiple_outputs = own.flag("multiple_outputs");
                Operator::Python(self.decorated(&task, call, &keys, is_task)?)
            }
            None => self.operator(&task, &named, &class, &keys)?,
        };
        let past = ["depends_on_past", "wait_for_downstream"].map(|name| keys.get(name));
        let past = past.into_iter().flatten().find(|it| it.flag() == Some(true));
        Some(Draft { task, weight_rule: WeightRule::read(&keys)?, past })
    }

    fn common(&self, id: &str, keys: &Keys<'_>) -> Task {
        let priority = keys.get("priority_weight").and_then(|it| it.number(i32::MIN..=i32::MAX));
        let active_max = keys.any(&["max_active_tis_per_dag", "task_concurrency"]);
        let timeout = keys.any(&["execution_timeout", "execution_timeout_secs"]);
        Task {
            id: id.into(),
            operator: Operator::Empty,
            upstream: Vec::new(),
            rule: keys.get("trigger_rule").and_then(rule).unwrap_or(TriggerRule::AllSuccess),
            retries: retries(keys),
            timeout: timeout.and_then(|it| warn_if_retired(it).timeout()),
            expansion: None,
            role: Default::default(),
            past: None,
            active_max: active_max.and_then(|it| it.number(1..=SLOTS_MAX)),
            active_in_run_max: keys
                .get("max_active_tis_per_dagrun")
                .and_then(|it| it.number(1..=SLOTS_MAX)),
            sensor: None,
            mapped: Vec::new(),
            reactions: None,
            active_in_dag_max: None,
            pool: self.pool(keys),
            priority: priority.unwrap_or(1),
            owner: keys.get("owner").and_then(|it| it.text()).unwrap_or("airflow".into()),
            params: Default::default(),
            pushes_result: keys.flag("do_xcom_push").unwrap_or(true),
            multiple_outputs: keys.flag("multiple_outputs"),
            start: None,
            end: None,
        }
    }

    fn operator(
        &self,
        task: &Task,
        named: &Setting<'_>,
        class: &str,
        keys: &Keys<'_>,
    ) -> Option<Operator> {
        let require = |name| keys.require(name, &format!("task `{}`", task.id));
        let input = || match keys.get("input") {
            Some(input) => Some(self.templated(task, input)?.data()?.encode()),
            None => Some(Value::Null),
        };
        let python = |steering| self.python(task, keys, steering).map(Operator::Python);
        match class {
            "EmptyOperator" | "DummyOperator" => Some(Operator::Empty),
            "BashOperator" => self.bash(task, keys, require("bash_command")?).map(Operator::Bash),
            "BashSensor" => {
                let bash = self.bash(task, keys, require("bash_command")?)?;
                Some(Operator::Bash(Bash { skip_codes: Vec::new(), ..bash }))
            }
            "PythonSensor" => python(Steering::Sense),
            "PythonOperator" => python(Steering::None),
            "BranchPythonOperator" => python(Steering::Branch),
            "ShortCircuitOperator" => python(python::short_circuit(keys)),
            "Activity" => {
                Some(Operator::Activity { name: require("activity")?.text()?, input: input()? })
            }
            "Workflow" => {
                Some(Operator::Workflow { name: require("workflow")?.text()?, input: input()? })
            }
            "Oozie" => self.oozie(task, keys, &require("application")?),
            _ if let Some(shape) = Shape::of(class) => self.standard(task, shape, keys),
            _ => {
                let message = format!("Musher has no operator `{}` of its own", named.text()?);
                let remedy = match closest(class, operators()) {
                    Some(near) if !named.text()?.contains(".providers.") => {
                        format!("did you mean `{near}`?")
                    }
                    _ => THROUGH_AIRFLOW.into(),
                };
                named.refuse("unknown-operator", message, remedy)
            }
        }
    }

    fn pool(&self, keys: &Keys<'_>) -> Option<PoolUse> {
        let (pool, slots) = (keys.get("pool")?, keys.get("pool_slots"));
        let name = pool.text()?;
        let size = self.pools.get(&name).copied();
        let most = size.unwrap_or(SLOTS_MAX);
        let slots = slots.map_or(Some(1), |slots| slots.number(1..=most))?;
        if size.is_none() && name == "default_pool" {
            return None;
        }
        super::check_name(pool.reader, pool.place, &name)?;
        if size.is_none() {
            let message = format!("the pool `{name}` has no size, so it runs one task at a time");
            let remedy = format!("add `pools: {{{name}: 4}}` to the DAG, or to defaults.yml");
            pool.warn("unknown-pool", message, remedy);
        }
        Some(PoolUse { name, size: size.unwrap_or(slots), slots })
    }

    pub(super) fn path(&self, setting: &Setting<'_>) -> Option<PathBuf> {
        let path = self.about.folder().join(setting.text()?);
        if !setting.reader.finds(&path) && !path.is_dir() {
            let remedy = "give a path from the folder of this file, or an absolute one";
            setting.warn("missing-file", format!("{} is not there", path.display()), remedy);
        }
        Some(path)
    }

    pub(super) fn texts(
        &self,
        task: &Task,
        keys: &Keys<'_>,
        name: &'static str,
    ) -> Option<BTreeMap<String, String>> {
        self.templated(task, keys.get(name)?)?.texts()
    }

    /// Checks every template in a setting.
    pub(super) fn templated<'s>(&self, task: &Task, setting: Setting<'s>) -> Option<Setting<'s>> {
        let inner = if setting.node.scalar().is_some() {
            self.check_template(task, &setting, &setting.expanded()?);
            Vec::new()
        } else if setting.node.items().is_some() {
            setting.items()
        } else {
            setting.members()
        };
        inner.into_iter().try_for_each(|it| self.templated(task, it).map(drop))?;
        Some(setting)
    }

    pub(super) fn check_template(&self, task: &Task, setting: &Setting<'_>, text: &str) {
        let is_command = setting.name() == "bash_command";
        // Only a block of text has its lines where the file has them.
        let is_block = setting.node.place.line > setting.place.line
            && setting.node.scalar().is_some_and(|it| it.lines().count() == text.lines().count());
        for (lines_down, mut problem) in self.templates.check(task, text, is_command) {
            let mut place = setting.node.place;
            place.line += if is_block { lines_down } else { 0 };
            problem.message = setting.without_values(&problem.message);
            setting.reader.note(place, problem);
        }
    }
}

fn operators() -> impl Iterator<Item = &'static str> {
    OPERATORS.into_iter().chain(SHAPES.iter().map(|shape| shape.name))
}

/// The last part of the operator's path.
fn class_of(operator: &Setting<'_>) -> Option<String> {
    let path = operator.text()?;
    let Some((module, class)) = path.rsplit_once('.') else { return Some(path) };
    let is_known = operators().any(|known| known.ends_with(class)) || class == "task";
    if is_known && !["airflow", "musher"].contains(&module.split('.').next()?) {
        let message =
            format!("this runs as the usual `{class}`, with none of the code in `{module}`");
        operator.differs(message, "name Airflow's operator, or call that code from a function");
    }
    Some(class.into())
}

fn rule(setting: Setting<'_>) -> Option<TriggerRule> {
    let name = setting.text()?.to_lowercase();
    serde_json::from_value(name.as_str().into()).ok().or_else(|| {
        let known = "all_success all_failed all_done all_done_min_one_success all_skipped one_success \
                     one_failed one_done none_failed none_failed_min_one_success none_skipped always";
        let message = format!("`{name}` is not a trigger rule");
        setting.refuse("bad-value", message, offer(&name, known.split(' ')))
    })
}

fn retries(keys: &Keys<'_>) -> Retries {
    let delay = keys.any(&["retry_delay", "retry_delay_sec"]);
    let delay = delay.and_then(|it| warn_if_retired(it).duration());
    let backoff = |it: Setting<'_>| match truth(&it.text()?) {
        Some(doubles) => doubles.then_some(2.0),
        None => it.number(0.0..=1000.0).filter(|factor| *factor > 0.0),
    };
    Retries {
        count: keys.get("retries").and_then(|it| it.number(0..=10_000)).unwrap_or(0),
        delay: delay.unwrap_or(Duration::from_secs(300)),
        backoff: keys.get("retry_exponential_backoff").and_then(backoff),
        delay_max: keys.get("max_retry_delay").and_then(|it| it.duration()),
    }
}
