//! One task's settings.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::keys::{Keys, Setting};
use super::values::truth;
use super::yaml::Shape;
use crate::dag::TriggerRule;
use crate::dag::model::{About, Bash, Operator, PoolUse, Python, Retries, Steering, Task};
use crate::dag::template::Checker;
use crate::{FileLimits, Problem, Source, offer};

const OPERATORS: [&str; 8] = [
    "BashOperator",
    "EmptyOperator",
    "PythonOperator",
    "BranchPythonOperator",
    "ShortCircuitOperator",
    "musher.Activity",
    "musher.Workflow",
    "musher.Oozie",
];

const SLOTS_MAX: u32 = 1_000_000;

/// What the tasks of one DAG are read against.
pub(super) struct TaskReader<'a> {
    about: &'a About,
    limits: &'a FileLimits,
    pools: BTreeMap<String, u32>,
    templates: Checker<'a>,
}

impl<'a> TaskReader<'a> {
    pub(super) fn new(about: &'a About, dag: &Keys<'_>, limits: &'a FileLimits) -> Self {
        let pools = dag.all(&["pools"]).into_iter().rev().flat_map(|pools| pools.members());
        let pools = pools.filter_map(|it| Some((it.name.to_string(), it.number(1..=SLOTS_MAX)?)));
        Self { about, limits, pools: pools.collect(), templates: Checker::new(about) }
    }

    /// `own` is what the task says itself, and `keys` is that over its defaults.
    pub(super) fn read(&self, id: &str, own: &Keys<'_>, keys: &Keys<'_>) -> Option<Task> {
        let flag = |name, default| keys.get(name).and_then(|it| it.flag()).unwrap_or(default);
        let priority = keys.get("priority_weight").and_then(|it| it.number(i32::MIN..=i32::MAX));
        let mut task = Task {
            id: id.into(),
            operator: Operator::Empty,
            upstream: Vec::new(),
            rule: keys.get("trigger_rule").and_then(rule).unwrap_or(TriggerRule::AllSuccess),
            retries: retries(keys),
            timeout: keys
                .any(&["execution_timeout", "execution_timeout_secs"])
                .and_then(|it| it.timeout()),
            pool: self.pool(keys),
            priority: priority.unwrap_or(1),
            owner: keys.get("owner").and_then(|it| it.text()).unwrap_or("airflow".into()),
            params: params(keys),
            pushes_result: flag("do_xcom_push", true),
            multiple_outputs: keys.get("multiple_outputs").and_then(|it| it.flag()),
            start: None,
            end: None,
        };
        task.operator = self.operator(&task, own, keys)?;
        Some(task)
    }

    fn operator(&self, task: &Task, own: &Keys<'_>, keys: &Keys<'_>) -> Option<Operator> {
        let owner = format!("task `{}`", task.id);
        // Unlike other keys, these cannot be passed over: the task would do part of its work.
        if let Some(mapping) = keys.any(&["expand", "expand_kwargs", "partial"]) {
            let message = "Musher does not map a task over a list";
            let remedy = "write a task for each item, or loop in the command or the function";
            return mapping.refuse("unknown-operator", message, remedy);
        }
        let named =
            keys.any(&["operator", "decorator"]).or_else(|| keys.require("operator", &owner))?;
        let (path, require) = (named.text()?, |name| keys.require(name, &owner));
        let input =
            || keys.get("input").map_or(Some(Value::Null), |it| self.templated(task, it)?.json());
        let python = |steering| self.python(task, keys, steering);
        Some(match path.rsplit('.').next().unwrap_or_default() {
            "EmptyOperator" | "DummyOperator" => Operator::Empty,
            "BashOperator" => Operator::Bash(self.bash(task, keys, require("bash_command")?)?),
            "PythonOperator" => Operator::Python(python(Steering::None)?),
            "BranchPythonOperator" => Operator::Python(python(Steering::Branch)?),
            "ShortCircuitOperator" => {
                let stops_all =
                    keys.get("ignore_downstream_trigger_rules").and_then(|it| it.flag());
                Operator::Python(python(match stops_all {
                    Some(false) => Steering::StopNext,
                    _ => Steering::StopAll,
                })?)
            }
            "task" => Operator::Python(self.with_other_keys(task, own, python(Steering::None)?)?),
            "Activity" => {
                Operator::Activity { name: require("activity")?.text()?, input: input()? }
            }
            "Workflow" => {
                Operator::Workflow { name: require("workflow")?.text()?, input: input()? }
            }
            "Oozie" => Operator::Oozie {
                application: self.path(&require("application")?)?,
                config: keys.get("config").and_then(|it| self.config(&it)),
                properties: self.texts(task, keys, "properties").unwrap_or_default(),
            },
            class => {
                let message = format!("Musher has no operator `{path}`");
                return named.refuse("unknown-operator", message, offer(class, OPERATORS));
            }
        })
    }

    fn bash(&self, task: &Task, keys: &Keys<'_>, command: Setting<'_>) -> Option<Bash> {
        // The shell expands variables, so their values stay out of the run's history.
        let mut text = command.verbatim()?;
        let script = self.about.folder().join(&text);
        if (text.ends_with(".sh") || text.ends_with(".bash")) && script.is_file() {
            let read = Source::read(&script, self.limits).map(|source| source.text().to_owned());
            text =
                read.map_or_else(|it| command.refuse("unreadable", it, "mend the script"), Some)?;
            command.reader.spend(command.place, text.len())?;
        }
        self.check_template(task, &command, &text);
        let skips = keys.all(&["skip_on_exit_code", "skip_exit_code"]).into_iter().next();
        let skips = skips.map(|it| if it.node.is_null() { Vec::new() } else { it.items() });
        Some(Bash {
            is_from_file: command.node.scalar() != Some(&text),
            command: text,
            env: self.texts(task, keys, "env"),
            appends_env: keys.get("append_env").and_then(|it| it.flag()).unwrap_or(false),
            folder: keys.get("cwd").and_then(|it| self.templated(task, it)?.text()),
            skip_codes: skips
                .map_or(vec![99], |all| all.iter().filter_map(|it| it.number(1..=255)).collect()),
        })
    }

    fn python(&self, task: &Task, keys: &Keys<'_>, steering: Steering) -> Option<Python> {
        let owner = format!("task `{}`", task.id);
        let (file, function) = match keys.get("python_callable") {
            Some(dotted) if dotted.text()?.contains('.') => (None, dotted.text()?),
            Some(other) => return other.expected("`module.function`"),
            None => (
                Some(self.path(&keys.require("python_callable_file", &owner)?)?),
                keys.require("python_callable_name", &owner)?.text()?,
            ),
        };
        let given = |name| keys.get(name).and_then(|it| self.templated(task, it));
        let args = given("op_args").map(|it| it.items()).unwrap_or_default();
        let arguments = json!({
            "op_args": args.iter().filter_map(Setting::json).collect::<Vec<_>>(),
            "op_kwargs": given("op_kwargs").and_then(|it| it.object()).unwrap_or_default(),
            "templates_dict": given("templates_dict").and_then(|it| it.object()),
        });
        Some(Python {
            file,
            function,
            arguments,
            results: BTreeMap::new(),
            result_keys: BTreeMap::new(),
            steering,
            is_decorated: false,
        })
    }

    /// A decorated function takes the task's other keys, and `+name` is that task's result.
    fn with_other_keys(&self, task: &Task, own: &Keys<'_>, mut python: Python) -> Option<Python> {
        python.is_decorated = true;
        for (name, setting) in own.rest() {
            match setting.node.scalar().and_then(|text| text.strip_prefix('+')) {
                Some(other) => _ = python.results.insert(name.to_string(), other.into()),
                None => {
                    python.arguments["op_kwargs"][&*name] = self.templated(task, setting)?.json()?
                }
            }
        }
        Some(python)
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
            pool.reader.note(pool.place, Problem::warning("unknown-pool", message).suggest(remedy));
        }
        Some(PoolUse { name, size: size.unwrap_or(slots), slots })
    }

    fn path(&self, setting: &Setting<'_>) -> Option<PathBuf> {
        let path = self.about.folder().join(setting.text()?);
        if !path.exists() {
            let problem =
                Problem::warning("missing-file", format!("{} is not there", path.display()));
            let remedy = "give a path from the folder of this file, or an absolute one";
            setting.reader.note(setting.place, problem.suggest(remedy));
        }
        Some(path)
    }

    fn config(&self, setting: &Setting<'_>) -> Option<PathBuf> {
        let path = self.about.folder().join(setting.text()?);
        match crate::oozie::read_properties(&path) {
            Ok(_) => Some(path),
            Err(report) => setting.refuse("unreadable", report, "mend that file, or its path"),
        }
    }

    fn texts(
        &self,
        task: &Task,
        keys: &Keys<'_>,
        name: &'static str,
    ) -> Option<BTreeMap<String, String>> {
        self.templated(task, keys.get(name)?)?.texts()
    }

    /// Checks every template in a setting.
    fn templated<'s>(&self, task: &Task, setting: Setting<'s>) -> Option<Setting<'s>> {
        let inner = match &setting.node.shape {
            Shape::Scalar { .. } => {
                self.check_template(task, &setting, &setting.verbatim()?);
                Vec::new()
            }
            Shape::List(_) => setting.items(),
            Shape::Map(_) => setting.members(),
        };
        inner.into_iter().try_for_each(|it| self.templated(task, it).map(drop))?;
        Some(setting)
    }

    fn check_template(&self, task: &Task, setting: &Setting<'_>, text: &str) {
        for (lines_down, problem) in self.templates.check(task, text) {
            // Only a block of text has its lines where the file has them.
            let is_block = setting.node.place.line > setting.place.line;
            let mut place = setting.node.place;
            place.line +=
                if is_block && setting.node.scalar() == Some(text) { lines_down } else { 0 };
            setting.reader.note(place, problem);
        }
    }
}

/// Of a `Param`, only the default counts.
pub(super) fn params(keys: &Keys<'_>) -> Map<String, Value> {
    let layers = keys.all(&["params"]).into_iter().rev().filter(|it| !it.node.is_null());
    let param = |it: Setting<'_>| {
        let value = match it.typed().filter(|typed| typed.class == "Param") {
            Some(param) => param.argument(0, "default").map_or(Some(Value::Null), |it| it.json()),
            None => it.json(),
        };
        Some((it.name.to_string(), value?))
    };
    layers.flat_map(|layer| layer.members()).filter_map(param).collect()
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
    let delay = keys.any(&["retry_delay", "retry_delay_sec"]).and_then(|it| it.duration());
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
